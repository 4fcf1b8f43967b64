// out = x @ w.T for 32-bit integers, which the AMP unit does not take: a multi-vertex with the
// state of product.h and groups of two columns. Worker i computes rows i, i + 6, ...

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"
#include "product.h"

#define x m0
#define w m1
#define left m2
#define right m3
#define sum m4
#define x_jump m5 // from the end of a panel to the next, in words
#define w_jump m6
#define out m7
#define column m8
#define row m9
#define batch m10
#define panels m11

.macro TERM x_step, w_step
  { ld32step $left, $mzero, $x+=, \x_step; fnop }
  { ld32step $right, $mzero, $w+=, \w_step; fnop }
  { mul $left, $left, $right; fnop }
  { add $sum, $sum, $left; fnop }
.endm

// The address of item `index` of `bytes` each, in a field of the state.
.macro LOCATE address, field, index, bytes
  mul \index, \index, \bytes
  ld32 \address, $mvertex_base, $mzero, \field
  add \address, \address, \index
.endm

.text
.align 8
.worker
.globl __ipusim_product_int32
.type __ipusim_product_int32, @function
DEF_STACK_USAGE 0 __ipusim_product_int32
__ipusim_product_int32:
  ld32 $panels, $mvertex_base, $mzero, STATE_PANELS
  ld32 $x_jump, $mvertex_base, $mzero, STATE_PANEL_STRIDE
  shl $x_jump, $x_jump, 1
  add $x_jump, $x_jump, -7
  ld32 $w_jump, $mvertex_base, $mzero, STATE_GROUPS
  shl $w_jump, $w_jump, 4
  add $w_jump, $w_jump, -7
  ld32 $batch, $mvertex_base, $mzero, STATE_BATCHES
  add $batch, $batch, -1
.Lbatch:
  get $row, $WSR
  and $row, $row, CSR_W_WSR__CTXTID_M1__MASK
.Lrow:
  ld32 $left, $mvertex_base, $mzero, STATE_ROWS
  cmpult $right, $row, $left
  brz $right, .Lnext_batch
  mul $left, $left, $batch
  add $left, $left, $row
  ld32 $column, $mvertex_base, $mzero, STATE_GROUPS
  mul $left, $left, $column
  LOCATE $out, STATE_OUT, $left, 8
  shl $column, $column, 1
  add $column, $column, -1
.Lcolumn:
  ld32 $left, $mvertex_base, $mzero, STATE_ROWS
  mul $sum, $batch, $panels
  mul $left, $left, $sum
  shl $left, $left, 2
  ld32 $right, $mvertex_base, $mzero, STATE_ROW_STRIDE
  mul $right, $right, $row
  add $left, $left, $right
  LOCATE $x, STATE_X, $left, 8
  ld32 $left, $mvertex_base, $mzero, STATE_GROUPS
  mul $left, $left, $sum
  shl $left, $left, 1
  add $left, $left, $column
  LOCATE $w, STATE_W, $left, 32
  ld32 $sum, $mvertex_base, $mzero, STATE_ACCUMULATE
  brz $sum, .Lsum
  ld32 $sum, $out, $mzero, $column
  .align 8
.Lsum:
  { rpt $panels, 31; fnop }
  .rept 7
    TERM 1, 1
  .endr
  TERM $x_jump, $w_jump
  stm32 $sum, $out, $column
  brnzdec $column, .Lcolumn
  add $row, $row, 6
  bri .Lrow
.Lnext_batch:
  brnzdec $batch, .Lbatch
  exitz $mzero
.size __ipusim_product_int32, . - __ipusim_product_int32
