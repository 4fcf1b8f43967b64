// out = x @ w.T on the AMP unit: a supervisor vertex with the state of product.h.
//
// The supervisor loads one block of weights at a time (a panel of a group), and the workers stream
// their rows of x and of out past it. Nothing outside the three fields is read.
//
// w and out lie in interleaved memory, w on a 16-byte boundary, and x in another element than out.
// A row of x or out is at most 4096 bytes, which is as far as a packed stride reaches.
//
// Define INPUT_BYTES and PARTIAL_BYTES (2 or 4), SETS (of AMP engines) and the entry's NAME. For
// FP8, INPUT_BYTES is 1, and FORMATS is the value of $FP_NFMT.

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"
#include "product.h"

#ifndef NAME
#define NAME __ipusim_product
#define INPUT_BYTES 2
#define PARTIAL_BYTES 4
#define SETS 1
#endif

// The steps that one row takes, and the steps that one 8-byte word of x or of out lasts.
#if INPUT_BYTES == 4
#define PHASES 8
#else
#define PHASES 4
#endif
#define X_STEPS (PHASES / 4)
#define OUT_WORDS (SETS * PARTIAL_BYTES)
#define OUT_STEPS (PHASES / OUT_WORDS)

// Stride selectors of the pace instructions.
#define NEXT_WORD 0
#define NEXT_X_ROW 1
#define NEXT_OUT_ROW 2
#define STAY 3

// Worker registers. They keep their values from one block of weights to the next.
#define pointers m0:1
#define strides m2
#define loops m3 // this worker's rows, less 3
#define x_start m4
#define out_start m5
#define x_batch m6
#define out_batch m7
#define panel_bytes m8
#define scratch m9
#define row_bytes m10
#define first_row m11

// One AMP step. Each register pair is given as its two numbers.
.macro AMP d0, d1, x0, x1, p0, p1
#if INPUT_BYTES == 1
  f8v8hihov4amp $a\d0:\d1, $a\x0:\x1, $a\p0:\p1, TAMP_F8V8_E4_P0 + .Lphase
#elif INPUT_BYTES == 2 && PARTIAL_BYTES == 4
  f16v4sisoamp $a\d0:\d1, $a\x0:\x1, $a\p0:\p1, TAMP_F16V4_E4_P0 + .Lphase
#elif INPUT_BYTES == 2 && SETS == 2
  f16v4hihov4amp $a\d0:\d1, $a\x0:\x1, $a\p0:\p1, TAMP_F16V4_E4_P0 + .Lphase
#elif INPUT_BYTES == 2
  .if .Lphase & 1
    f16v4hihoamp $a\d1, $a\x0:\x1, $a\p1, TAMP_F16V4_E4_P0 + .Lphase
  .else
    f16v4hihoamp $a\d0, $a\x0:\x1, $a\p0, TAMP_F16V4_E4_P0 + .Lphase
  .endif
#elif SETS == 2
  .if .Lphase & 1
    f32sisov2amp $a\d0:\d1, $a\x1, $a\p0:\p1, TAMP_F32_E4_P0 + .Lphase
  .else
    f32sisov2amp $a\d0:\d1, $a\x0, $a\p0:\p1, TAMP_F32_E4_P0 + .Lphase
  .endif
#else
  .if .Lphase & 1
    f32sisoamp $a6:7, $a\x1, $azeros, TAMP_F32_E4_P0 + .Lphase // no result in odd phases
  .else
    f32sisoamp $a\d0:\d1, $a\x0, $a\p0:\p1, TAMP_F32_E4_P0 + .Lphase
  .endif
#endif
.endm

// Step .Lt of a stream whose products end at step .Lend. Row r is multiplied in the steps from
// r * PHASES; its partial sums enter during the row before, and its results leave during the row
// after. Loads come one step early. Stores come two steps late, which puts the load and the store
// of out an odd number of words apart, and so in different banks.
.macro STEP adds, d0, d1
  .set .Lphase, (.Lt + 2 * PHASES) % PHASES
  .set .Lload, .Lphase + 1 + OUT_STEPS
  .set .Lloads, \adds && .Lload % OUT_STEPS == 0 && .Lt + PHASES + 1 < .Lend
  .set .Lstore, .Lphase - 2 + PHASES + OUT_STEPS
  .set .Lstores, .Lstore % OUT_STEPS == 0 && .Lt >= PHASES + 2

  .if .Lt < -1 || .Lphase % X_STEPS
    .set .Lx_pace, STAY
  .elseif .Lphase == PHASES - 2
    .set .Lx_pace, NEXT_X_ROW
  .else
    .set .Lx_pace, NEXT_WORD
  .endif
  // A load that is only there to fill the instruction stays among this worker's own rows.
  .if .Lloads == 0 || .Lt + PHASES + 1 + OUT_STEPS >= .Lend
    .set .Lload_pace, STAY
  .elseif .Lload % PHASES
    .set .Lload_pace, NEXT_WORD
  .else
    .set .Lload_pace, NEXT_OUT_ROW
  .endif
  .if .Lstore % PHASES
    .set .Lstore_pace, NEXT_WORD
  .else
    .set .Lstore_pace, NEXT_OUT_ROW
  .endif

  {
  .if .Lloads && .Lstores
    ld2xst64pace $a0:3, $a\d0:\d1, $pointers+=, $strides, .Lx_pace + 4 * .Lload_pace + 16 * .Lstore_pace
  .elseif .Lloads
    ld2x64pace $a0:1, $a2:3, $pointers+=, $strides, .Lx_pace + 4 * .Lload_pace
  .elseif .Lt + 1 < .Lend && .Lstores
    ldst64pace $a0:1, $a\d0:\d1, $pointers+=, $strides, .Lx_pace + 4 * .Lstore_pace
  .elseif .Lt + 1 < .Lend
    ld2x64pace $a0:1, $azeros, $pointers+=, $strides, .Lx_pace + 4 * STAY
  .elseif .Lstores
    st64pace $a\d0:\d1, $pointers+=, $strides, .Lstore_pace
  .else
    nop
  .endif
  .if .Lt == .Lbegin || .Lt >= .Lend + PHASES
    fnop
  .elseif .Lt < 0
    AMP \d0, \d1, 14, 15, 2, 3
  .elseif \adds && .Lt + PHASES < .Lend
    AMP \d0, \d1, 0, 1, 2, 3
  .elseif .Lt < .Lend
    AMP \d0, \d1, 0, 1, 14, 15
  .else
    AMP \d0, \d1, 14, 15, 14, 15
  .endif
  }
.endm

// Steps `from` up to `to` of a stream of `rows` rows.
.macro STEPS adds, rows, from, to
  .set .Lend, \rows * PHASES
  .set .Lt, \from
  .rept \to - \from
    .if OUT_STEPS == 1 && (.Lt & 1)
      STEP \adds, 6, 7
    .else
      STEP \adds, 4, 5
    .endif
    .set .Lt, .Lt + 1
  .endr
.endm

.macro FINISH adds, rows, from
  .set .Lfinish, (\rows + 1) * PHASES + 3 - OUT_STEPS
  STEPS \adds, \rows, \from, .Lfinish
  exitz $mzero
.endm

// A worker's rows against one block of weights; three instructions lead up to the first bundle.
// Draining the pipeline leaves zeros as the partial sums of a stream that adds to nothing.
.macro BLOCK adds
  .set .Lbegin, -1 - \adds * PHASES
  .set .Lsteady, PHASES + 3 - OUT_STEPS
  .set .Lsteady_end, .Lsteady + PHASES
  tapack $pointers, $x_start, $out_start, $out_start
  add $out_start, $out_start, 8 * OUT_WORDS
  brneg $loops, .Lfew_rows\@
  STEPS \adds, 3, .Lbegin, .Lsteady
  { rpt $loops, PHASES - 1; fnop }
  STEPS \adds, 4, .Lsteady, .Lsteady_end
  FINISH \adds, 3, .Lsteady
.Lfew_rows\@:
  add $scratch, $loops, 2
  brneg $scratch, .Lidle
  brz $scratch, .Lone_row\@
  FINISH \adds, 2, .Lbegin
  .align 8
.Lone_row\@:
  FINISH \adds, 1, .Lbegin
.endm

.text
.align 8
.worker

.Lidle:
  exitz $mzero

.Lnext_batch:
  ld32 $m0, $mvertex_base, $mzero, STATE_ROWS
  mul $m1, $m0, $row_bytes
  add $out_batch, $out_batch, $m1
  ld32 $m1, $mvertex_base, $mzero, STATE_PANELS
  mul $m1, $m1, $m0
  shl $m1, $m1, 5
  add $x_batch, $x_batch, $m1
  bri .Lbatch

  .align 8
#if INPUT_BYTES != 4 || SETS != 2
  nop
#endif
.Lfirst_batch:
  // Each worker takes its share of the rows, until none are left.
  get $first_row, $WSR
  and $first_row, $first_row, CSR_W_WSR__CTXTID_M1__MASK
  ld32 $loops, $mvertex_base, $mzero, STATE_SHARE
  mul $first_row, $first_row, $loops
  ld32 $m0, $mvertex_base, $mzero, STATE_ROWS
  sub $m0, $m0, $first_row
  min $loops, $loops, $m0
  add $loops, $loops, -3

  ld32 $m0, $mvertex_base, $mzero, STATE_X_ROW_BYTES
  mul $m0, $m0, $first_row
  ld32 $x_batch, $mvertex_base, $mzero, STATE_X
  add $x_batch, $x_batch, $m0
  ld32 $panel_bytes, $mvertex_base, $mzero, STATE_PANEL_BYTES
  ld32 $strides, $mvertex_base, $mzero, STATE_PACKED_STRIDES

  ld32 $row_bytes, $mvertex_base, $mzero, STATE_OUT_ROW_BYTES
#if INPUT_BYTES == 4 && SETS == 2
  { mul $m0, $row_bytes, $first_row; uput $TAS, $azero }
#else
  mul $m0, $row_bytes, $first_row
#endif
  { ld32 $out_batch, $mvertex_base, $mzero, STATE_OUT; setzi $a0, 1 << CSR_W_FP_CLR__ZAACC__SHIFT }
  { add $out_batch, $out_batch, $m0; uput $FP_CLR, $a0 }
.Lbatch:
  mov $x_start, $x_batch
  mov $out_start, $out_batch
  ld32 $m0, $mvertex_base, $mzero, STATE_ACCUMULATE
  brnz $m0, .Ladding_block
.Lfresh_block:
  BLOCK 0

  .align 8
  nop
.Lnext_panel:
  add $x_start, $x_start, $panel_bytes
  mov $out_start, $out_batch
.Ladding_block:
  BLOCK 1

#define entry m1 // where the workers start for this block
#define later_entry m2 // and for the rest of this panel
#define first_panel_entry m3
#define batches_left m4
#define panels_left m5
#define groups_left m6
#define last_panel m7
#define last_group m8

.supervisor
.globl NAME
.type NAME, @function
DEF_STACK_USAGE 0 NAME
NAME:
#if INPUT_BYTES == 1
  setzi $m5, FORMATS
  put $FP_ISCL, $mzero
  put $FP_INFMT, $m5
#endif
  ld32 $m5, $m0, $mzero, STATE_W
  ld32 $m6, $m0, $mzero, STATE_ACCUMULATE
  ld32 $batches_left, $m0, $mzero, STATE_BATCHES
  ld32 $last_panel, $m0, $mzero, STATE_PANELS
  ld32 $last_group, $m0, $mzero, STATE_GROUPS
  setzi $first_panel_entry, .Lfresh_block
  setzi $m2, .Ladding_block
  setzi $entry, .Lfirst_batch
  put $CCCSLOAD, $m5
  movnz $first_panel_entry, $m6, $m2
  add $last_group, $last_group, -1
  add $last_panel, $last_panel, -1
  add $batches_left, $batches_left, -1
.Leach_batch:
  mov $later_entry, $first_panel_entry
  mov $panels_left, $last_panel
.Leach_panel:
  mov $groups_left, $last_group
.Leach_group:
  sync TEXCH_SYNCZONE_LOCAL
  // Pairs of columns alternate between the sets, and fill the engines in order.
  .set .Lcolumn, 0
  .rept 8 * SETS
    .set .Lunit, 8 * (.Lcolumn / 2 % SETS) + 2 * (.Lcolumn / (2 * SETS)) + .Lcolumn % 2
    ld128putcs 4 * .Lunit
    ld128putcs 4 * .Lunit + 2
    .set .Lcolumn, .Lcolumn + 1
  .endr
  runall $entry, $m0, 0
  mov $entry, $later_entry
  brnzdec $groups_left, .Leach_group
  setzi $entry, .Lnext_panel
  setzi $later_entry, .Ladding_block
  brnzdec $panels_left, .Leach_panel
  setzi $entry, .Lnext_batch
  brnzdec $batches_left, .Leach_batch
  sync TEXCH_SYNCZONE_LOCAL
  br $lr
.size NAME, . - NAME
