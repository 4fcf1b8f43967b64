// The frame of every runtime routine. The linker finds a routine by the ROUTINE or ESTIMATED line
// that names it, so write each name out in full at the start of a line.
//
// Unless its comment says otherwise, a routine may change $m0 to $m6 and $a0 to $a5, and leaves the
// link in $m10 throughout, so that a fault can name the user's call.

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"

// Opens code that only other routines reach.
.macro HELPER name, frame=0
  DEF_STACK_SIZE_OWN \frame \name
  .section .text.\name, "ax", @progbits
  .type \name, @function
  .p2align 2
\name:
.endm

// Opens a routine that takes as many turns as Graphcore's.
.macro ROUTINE name, frame=0
  .globl \name
  HELPER \name, \frame
.endm

// Opens a routine whose real cost is unknown. It sets a word that the host reads after the run.
.macro ESTIMATED name, frame=0
  .section .data.__ipusim_used.\name, "aw", @progbits
  .globl __ipusim_used.\name
  .p2align 2
__ipusim_used.\name:
  .long 0
  ROUTINE \name, \frame
  setzi $m6, __ipusim_used.\name
  st32 $m6, $m6, $mzero, 0
.endm

.macro END name
  .size \name, . - \name
.endm
