// What code written for the Poplar SDK expects its headers to define.
#pragma once

// CTXT_WORKERS, the memory map (TMEM_*), the control registers' numbers and fields (CSR_*), and
// the flags of the AMP and SLIC instructions (TAMP_*, TSLIC_*), made from the target's data.
#ifdef __ASSEMBLER__
#pragma ipusim target_constants
#else
#include <ipusim/target_constants.h>
#endif

#define CTXT_TOTAL_BITWIDTH 3
#define MRF_GP_REGISTERS 12
#define ARF_GP_REGISTERS 8
#define TMEM_NUM_REGIONS 2
#define TMEM_ATOMSIZE 64
#define TMEM_BYTE_MAX_ADDRESS_WIDTH 21
#define TMEM_FULL_ADDRESS_MASK 0x1fffff
#define TREG_CCCS_WEIGHT_GROUP_SIZE 4
#define TFPU_AMP_UNITS_PER_SET 8
#define TFPU_AACC_PER_AMP_UNIT 2

// The real number is not public.
#define TEXCH_SYNCZONE_LOCAL 0

// The three strides that the pace instructions take in one register.
#define LSU_PACKED_X3_STRIDES__STRIDE0__SHIFT 0
#define LSU_PACKED_X3_STRIDES__STRIDE1__SHIFT 10
#define LSU_PACKED_X3_STRIDES__STRIDE2__SHIFT 20
#define LSU_PACKED_X3_STRIDES__STRIDE0__MASK 0x3ff
#define LSU_PACKED_X3_STRIDES__STRIDE1__MASK 0x3ff
#define LSU_PACKED_X3_STRIDES__STRIDE2__MASK 0x3ff

// The phases of f16v4stacc and f16v4istacc.
#define TSTACC_P0 0
#define TSTACC_P1 1
#define TISTACC_P0 0
#define TISTACC_P1 1

// Exceptions, as $WSR reports them.
#define TEXCPT_NONE 0
#define TEXCPT_RBRK 1
#define TEXCPT_PBRK0 2
#define TEXCPT_PBRK1 3
#define TEXCPT_BOS 4
#define TEXCPT_FP 5
#define TEXCPT_CONFLICT 6
#define TEXCPT_EXCONF 7
#define TEXCPT_INVALID_ADDR 8
#define TEXCPT_INVALID_OP 9
#define TEXCPT_INVALID_PC 10
#define TEXCPT_DBRK 11
#define TEXCPT_INVALID_INSTR 12
#define TEXCPT_EXERR 13
#define TEXCPT_MEMERR 14
#define TEXCPT_ENUM_BITWIDTH 4

// The states of a context.
#define TCTXT_STATUS_INACTIVE 0
#define TCTXT_STATUS_ACTIVE 1
#define TCTXT_STATUS_EXCEPTED_DBG 2
#define TCTXT_STATUS_EXCEPTED_NDBG 3
#define TRUNM_INACTIVE 0
#define TRUNM_EXECUTING 1
#define TRUNM_EXCEPTED 2
#define TRUNM_REPEATING 3

// Floating point: flags, the modes of f32int, the results of compares, and NaNs.
#define TFPEXCPT_NONE 0
#define TFPEXCPT_INV 1
#define TFPEXCPT_DIV0 2
#define TFPEXCPT_OFLO 4
#define TFPU_ROUND_EVEN 0
#define TFPU_ROUND_POSINF 1
#define TFPU_ROUND_NEGINF 2
#define TFPU_ROUND_ZERO 3
#define TFPU_ROUND_AWAY 4
#define TFPU_FP32_FALSE 0
#define TFPU_FP32_TRUE 0xffffffff
#define TFPU_FP16_FALSE 0
#define TFPU_FP16_TRUE 0xffff
#define TFPU_F32_GEN_QNAN 0x7fd9c07e
#define HALF_GCNAN 0x7ece

// The results of the class instructions.
#define TFPU_CLASS_UNC 0
#define TFPU_CLASS_SNAN 1
#define TFPU_CLASS_QNAN 2
#define TFPU_CLASS_NEG_INF 3
#define TFPU_CLASS_POS_INF 4
#define TFPU_CLASS_NEG_ZERO 5
#define TFPU_CLASS_POS_ZERO 6
#define TFPU_CLASS_NEG_DENORM 7
#define TFPU_CLASS_POS_DENORM 8
#define TFPU_CLASS_NEG_NORM 9
#define TFPU_CLASS_POS_NORM 10

// Code tests these with #ifdef. The short pointers reach only the smaller memory of ipu1.
#define VECTOR_AVAIL_SHORT_SPAN 1
#define VECTOR_AVAIL_SCALED_PTR128 1
#if __IPU_ARCH_VERSION__ == 1
#define VECTOR_AVAIL_SCALED_PTR32 1
#define VECTOR_AVAIL_SCALED_PTR64 1
#define VECTORLIST_AVAIL_DELTAN 1
#else
#define VECTORLIST_AVAIL_DELTANELEMENTS 1
#endif

#ifdef __ASSEMBLER__

// These stand where a section's flags go.
#define FUNCTION_IS_WORKER "ax"
#define FUNCTION_IS_SUPERVISOR "ax"

// The bytes of stack that a function, or a section, uses together with all that it calls.
.macro DEF_STACK_USAGE bytes_, function_
  .pushsection .stack_usage
  .long "\function_"
  .uleb128 \bytes_
  .popsection
.endm

// The bytes of its own frame alone.
.macro DEF_STACK_SIZE_OWN bytes_, function_
  .pushsection .stack_sizes
  .long "\function_"
  .uleb128 \bytes_
  .popsection
.endm

#else

// The number that uget and uput take is a register's index under this mask.
#define CSR_UPPER_MASK 0xff
#define NUM_STRIDE_BITS 10

// Every function is aligned as rpt needs, so a class need not ask for it.
#define WORKER_ALIGN

// The function's symbol may be written with or without quotation marks.
#define __IPUSIM_STACK_SIZE(section, bytes, function) \
  __asm__(".pushsection " section "\n.long " #function "\n.uleb128 " #bytes "\n.popsection")
#define DEF_STACK_USAGE(bytes, function) __IPUSIM_STACK_SIZE(".stack_usage", bytes, function);
#define DEF_STACK_SIZE_OWN(bytes, function) __IPUSIM_STACK_SIZE(".stack_sizes", bytes, function);

// Stacks are sized without a call graph, so the targets of indirect calls are not needed.
#define DEF_FUNC_CALL_PTRS(caller, callees)

#endif
