// What the element-wise, window and slice kernels share.
//
// Each of those files is a template. Definitions choose one variant, and NAME names its entry,
// which runs on all six workers. The defaults at the top of a file make a typical variant.

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"

// A type is its class above its size in bytes.
#define FLOAT16 0x12
#define FLOAT32 0x14
#define INT8 0x21
#define INT16 0x22
#define INT32 0x24
#define UINT8 0x31
#define UINT16 0x32
#define UINT32 0x34
#define BOOL 0x41

#define BYTES(type) ((type) & 15)
#define IS_FLOAT(type) (((type) >> 4) == 1)
#define IS_SIGNED(type) (((type) >> 4) == 2)

// A word of the vertex state or of the worker's scratch memory, as the operands of a load.
#define STATE(word) $mvertex_base, $mzero, word
#define SCRATCH(word) $mworker_base, $mzero, word

#define TEMP $m10
#define SPARE $m11

.set in_repeat, 0

.macro BEGIN_KERNEL
  DEF_STACK_SIZE_OWN 0 NAME
  .section .text.NAME, "ax", @progbits
  .worker
  .globl NAME
  .type NAME, @function
  .p2align 3
NAME:
.endm

.macro END_KERNEL
  exitz $mzero
  .size NAME, . - NAME
.endm

.macro GET_WORKER register
  get \register, $WSR
  and \register, \register, CSR_W_WSR__CTXTID_M1__MASK
.endm

// Repeats the bundles up to END_REPEAT `count` times, and leaves 0 in `count`. The outer loop is
// for counts that do not fit the hardware's counter. Changes TEMP, and uses the labels 7 to 9.
.macro REPEAT count
7:
  min TEMP, \count, CSR_W_REPEAT_COUNT__VALUE__MASK
  sub \count, \count, TEMP
  .if (. - NAME) & 4
    rpt TEMP, (9f - 8f) / 8 - 1
  .else
    { rpt TEMP, (9f - 8f) / 8 - 1; fnop }
  .endif
8:
  .set in_repeat, 1
.endm

.macro END_REPEAT count
  .set in_repeat, 0
9:
  brnz \count, 7b
.endm

// One instruction of either pipeline, as a bundle where REPEAT needs one.
.macro MAIN instruction:vararg
  .if in_repeat
    { \instruction; fnop }
  .else
    \instruction
  .endif
.endm

.macro AUX instruction:vararg
  .if in_repeat
    { nop; \instruction }
  .else
    \instruction
  .endif
.endm

// Loads an integer of any type, and moves `pointer` on by `step` elements.
.macro LOAD_INTEGER type, register, pointer, step
  .if BYTES(\type) == 4
    MAIN ld32step \register, $mzero, \pointer+=, \step
  .elseif \type == INT16
    MAIN lds16step \register, $mzero, \pointer+=, \step
  .elseif BYTES(\type) == 2
    MAIN ldz16step \register, $mzero, \pointer+=, \step
  .elseif \type == INT8
    MAIN lds8step \register, $mzero, \pointer+=, \step
  .else
    MAIN ldz8step \register, $mzero, \pointer+=, \step
  .endif
.endm

// Shifts an element of 1 or 2 bytes into the top of `word`. Stores are never smaller than a word.
.macro SHIFT_IN bytes, word, element
  .if \bytes == 2
    MAIN roll16 \word, \word, \element
  .else
    MAIN roll8r \word, \word, \element
  .endif
.endm

.macro LESS type, result, left, right
  .if IS_SIGNED(\type)
    MAIN cmpslt \result, \left, \right
  .else
    MAIN cmpult \result, \left, \right
  .endif
.endm

// These keep the greater or the lesser of two integers in the first. They may change SPARE.
.macro KEEP_max type, kept, other
  .if \type == UINT32
    MAIN cmpult SPARE, \kept, \other
    MAIN movnz \kept, SPARE, \other
  .else
    MAIN max \kept, \kept, \other
  .endif
.endm

.macro KEEP_min type, kept, other
  .if \type == UINT32
    MAIN cmpult SPARE, \other, \kept
    MAIN movnz \kept, SPARE, \other
  .else
    MAIN min \kept, \kept, \other
  .endif
.endm
