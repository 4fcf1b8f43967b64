// out = x @ w.T in half precision, on both sets of the AMP unit. A supervisor vertex.
//
// State:  x    half[n][16]
//         w    half[16][16], one row for each output column; interleaved, 16-byte aligned
//         out  half[n][16], in other memory elements than x
//         n    uint32
//
// With FP8 defined, on ipu21, a row of x or w is 32 values in the format 1-4-3.
//
// A row is four AMP steps of one worker, so six rows take 24 cycles. Nothing outside the arrays
// is read or written.

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"

#ifdef FP8
#define AMP f8v8hihov4amp
#else
#define AMP f16v4hihov4amp
#endif

#define STATE_X 0
#define STATE_W 1
#define STATE_OUT 2
#define STATE_N 3

DEF_STACK_USAGE 0 amp_matmul
.section .text.amp_matmul, "ax", @progbits
.globl amp_matmul
.type amp_matmul, @function
.supervisor
amp_matmul:
  ld32 $m1, $m0, $mzero, STATE_W
  setzi $m2, multiply_rows
#ifdef FP8
  setzi $m3, 0b11
  put $FP_ISCL, $mzero
  put $FP_INFMT, $m3
#endif
  put $CCCSLOAD, $m1
  // Each step delivers two columns from each set, so pairs of columns alternate between the sets.
  .irp unit, 0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15
    ld128putcs 4 * \unit
    ld128putcs 4 * \unit + 2
  .endr
  runall $m2, $m0, 0
  sync TEXCH_SYNCZONE_LOCAL
  br $lr
.size amp_matmul, . - amp_matmul

#define first m0
#define rows m1
#define x m2
#define out m3
#define both m4:5
#define skip m6
#define quarter a0:1
#define sums a2:3

// Stride selectors: the pointer that has finished a row skips the other five workers' rows.
#define SKIP_LOAD 0b0001
#define SKIP_STORE 0b0100
#define SKIP (5 * 4 + 1)

// A row's sums leave the unit while the next row, or a row of zeros, goes in.
#define FEED(phase) AMP $sums, $quarter, $azeros, TAMP_F16V4_E4_P##phase
#define FLUSH(phase) AMP $sums, $azeros, $azeros, TAMP_F16V4_E4_P##phase

DEF_STACK_USAGE 0 multiply_rows
.section .text.multiply_rows, "ax", @progbits
.type multiply_rows, @function
.worker
.align 8
// Worker i takes rows i, i + 6, i + 12...
multiply_rows:
  get $first, $WSR
  and $first, $first, CSR_W_WSR__CTXTID_M1__MASK
  ld32 $rows, $mvertex_base, $mzero, STATE_N
  sub $rows, $rows, $first
  add $rows, $rows, 5
  mul $rows, $rows, 21846           // with the shift, divides any count that fits a tile by 6
  shr $rows, $rows, 17
  brz $rows, .Ldone
  { add $rows, $rows, -2                      ; setzi $a0, 1 << CSR_W_FP_CLR__ZAACC__SHIFT }
  { shl $first, $first, 5                     ; uput $FP_CLR, $a0 }
  ld32 $x, $mvertex_base, $mzero, STATE_X
  ld32 $out, $mvertex_base, $mzero, STATE_OUT
  add $x, $x, $first
  add $out, $out, $first
  setzi $skip, SKIP

  ld64step $quarter, $mzero, $x+=, 1
  { ld64step $quarter, $mzero, $x+=, 1        ; FEED(0) }
  { ld64step $quarter, $mzero, $x+=, 1        ; FEED(1) }
  { ld64step $quarter, $mzero, $x+=, SKIP     ; FEED(2) }
  brneg $rows, .Lonly_row
  { ld64step $quarter, $mzero, $x+=, 1        ; FEED(3) }
  { ld64step $quarter, $mzero, $x+=, 1        ; FEED(0) }
  tapack $both, $x, $mzero, $out
  { rpt $rows, (2f - 1f) / 8 - 1              ; fnop }
1:
  { ldst64pace $quarter, $sums, $both+=, $skip, 0          ; FEED(1) }
  { ldst64pace $quarter, $sums, $both+=, $skip, SKIP_LOAD  ; FEED(2) }
  { ldst64pace $quarter, $sums, $both+=, $skip, 0          ; FEED(3) }
  { ldst64pace $quarter, $sums, $both+=, $skip, SKIP_STORE ; FEED(0) }
2:
  { ldst64pace $quarter, $sums, $both+=, $skip, 0          ; FEED(1) }
  { ldst64pace $quarter, $sums, $both+=, $skip, 0          ; FEED(2) }
  { st64pace $sums, $both+=, $skip, 0         ; FEED(3) }
  { st64pace $sums, $both+=, $skip, 1         ; FLUSH(0) }
.Llast_row:
  { st64pace $sums, $both+=, $skip, 0         ; FLUSH(1) }
  { st64pace $sums, $both+=, $skip, 0         ; FLUSH(2) }
  { st64pace $sums, $both+=, $skip, 0         ; FLUSH(3) }
  st64pace $sums, $both+=, $skip, 0
.Ldone:
  exitz $mzero

.Lonly_row:
  tapack $both, $x, $mzero, $out
  FEED(3)
  FLUSH(0)
  bri .Llast_row
.size multiply_rows, . - multiply_rows
