// Adds up the partial sums that several tiles made: out[i] = in[0][i] + in[1][i] + ...
//
// Multi-vertices. The state is `in`, `out`, `parts` and `units`; a unit is four floats or halves,
// or one integer. Worker i takes units i, i + 6, ... Floats are added in the f32 accumulators.

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"

#define first m0
#define out m1
#define other_parts m2
#define row m3 // in units
#define unit m4
#define in m5
#define step m6
#define count m7

.macro SUM name, in_bytes, out_bytes, add_parts, store
.section .text.\name, "ax"
.align 8
.worker
.globl \name
.type \name, @function
DEF_STACK_USAGE 0 \name
\name:
  get $unit, $WSR
  and $unit, $unit, CSR_W_WSR__CTXTID_M1__MASK
  ld32 $row, $mvertex_base, $mzero, 3
  sub $count, $row, $unit
  add $count, $count, -1
  brneg $count, .Lend\@
  // count / 6, exact for any number of units that a tile holds.
  shr $count, $count, 1
  setzi $step, 43691
  mul $count, $count, $step
  shr $count, $count, 17
  ld32 $first, $mvertex_base, $mzero, 0
  mul $step, $unit, \in_bytes
  add $first, $first, $step
  ld32 $out, $mvertex_base, $mzero, 1
  mul $step, $unit, \out_bytes
  add $out, $out, $step
  ld32 $other_parts, $mvertex_base, $mzero, 2
  add $other_parts, $other_parts, -1
  { mul $step, $row, (\in_bytes + 7) / 8; setzi $a4, 1 << CSR_W_FP_CLR__ZAACC__SHIFT }
  .align 8
.Lunit\@:
  { mov $in, $mzero; uput $FP_CLR, $a4 }
  \add_parts
  \store
  brnzdec $count, .Lunit\@
.Lend\@:
  exitz $mzero
.size \name, . - \name
.endm

.macro ADD_HALVES
  { ld64step $a0:1, $first, $in+=, $step; fnop }
  { rpt $other_parts, 0; fnop }
  { ld64step $a0:1, $first, $in+=, $step; f16v4acc $a0:1 }
  { add $first, $first, 6 * 8; f16v4acc $a0:1 }
.endm

.macro ADD_FLOATS
  { ld64 $a2:3, $first, $in, 1; fnop }
  { ld64step $a0:1, $first, $in+=, $step; fnop }
  { rpt $other_parts, 1; fnop }
  { ld64 $a2:3, $first, $in, 1; f32v4acc $a0:3 }
  { ld64step $a0:1, $first, $in+=, $step; fnop }
  { add $first, $first, 6 * 16; f32v4acc $a0:3 }
.endm

.macro ADD_INTEGERS
  { ld32step $m8, $first, $in+=, $step; fnop }
  { rpt $other_parts, 1; fnop }
  { ld32step $m9, $first, $in+=, $step; fnop }
  { add $m8, $m8, $m9; fnop }
  add $first, $first, 6 * 4
.endm

.macro STORE_HALVES
  f16v4gacc $a0:1
  st64step $a0:1, $mzero, $out+=, 6
.endm

.macro STORE_FLOATS
  f32v2gina $a0:1, $azeros, 0
  { st64step $a0:1, $mzero, $out+=, 1; f32v2gina $a0:1, $azeros, 0 }
  st64step $a0:1, $mzero, $out+=, 6 * 2 - 1
.endm

.macro STORE_INTEGER
  st32step $m8, $mzero, $out+=, 6
.endm

SUM __ipusim_sum_partials_float16_float16, 8, 8, ADD_HALVES, STORE_HALVES
SUM __ipusim_sum_partials_float16_float32, 8, 16, ADD_HALVES, STORE_FLOATS
SUM __ipusim_sum_partials_float32_float16, 16, 8, ADD_FLOATS, STORE_HALVES
SUM __ipusim_sum_partials_float32_float32, 16, 16, ADD_FLOATS, STORE_FLOATS
SUM __ipusim_sum_partials_int32_int32, 4, 4, ADD_INTEGERS, STORE_INTEGER
