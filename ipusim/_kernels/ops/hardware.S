// Vertices that read and write the tile's own state. Each has one field, a pointer.

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"

// The supervisor has no names for these registers.
#define COUNTER_LOW 96
#define COUNTER_HIGH 97

.macro VERTEX name
  DEF_STACK_SIZE_OWN 0 \name
  .section .text.\name, "ax", @progbits
  .globl \name
  .type \name, @function
  .p2align 2
\name:
.endm

// Stores the cycle counter, low word first. If the low word is so near its end that it may wrap
// before the high one is read, it tries again. Each stall of a `get` hides a dependency.
.supervisor
VERTEX __ipusim_cycle_count
  add $m3, $mzero, -16
  ld32 $m4, $m0, $mzero, 0
  get $m1, COUNTER_LOW
  cmpult $m3, $m3, $m1
  get $m2, COUNTER_HIGH
  brnz $m3, __ipusim_cycle_count
  st32 $m1, $m4, $mzero, 0
  st32 $m2, $m4, $mzero, 1
  br $lr

// The seeds are four words for each worker.
.macro FIND_SEED
  ld32 $m0, $mvertex_base, $mzero, 0
  get $m1, $WSR
  and $m1, $m1, CSR_W_WSR__CTXTID_M1__MASK
  shl $m1, $m1, 4
.endm

.worker
VERTEX __ipusim_get_seeds
  FIND_SEED
  .irp word, 0_0, 0_1, 1_0, 1_1
    uget $a0, $PRNG_\word
    st32step $a0, $m1, $m0+=, 1
  .endr
  exitz $mzero

VERTEX __ipusim_set_seeds
  FIND_SEED
  .irp word, 0_0, 0_1, 1_0, 1_1
    ld32step $a0, $m1, $m0+=, 1
    uput $PRNG_\word, $a0
  .endr
  exitz $mzero
