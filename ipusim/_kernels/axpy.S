// y = a * x + y in half precision, rounded after each operation as NumPy does. Run on all six
// workers.
//
// State:  x  half[n], 8-byte aligned
//         y  half[n], 8-byte aligned
//         n  uint32
//         a  half
//
// Four elements take three turns of one worker. The arrays may lie anywhere.

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"

#define id m0
#define x m1
#define y m2
#define n m3
#define count m4
#define offset m5
#define scratch m6
#define xs a0:1
#define ys a2:3
#define sums a4:5
#define scale a6

DEF_STACK_USAGE 0 axpy
.section .text.axpy, "ax", @progbits
.globl axpy
.type axpy, @function
.worker
.align 8
axpy:
  get $id, $WSR
  and $id, $id, CSR_W_WSR__CTXTID_M1__MASK
  ld32 $x, $mvertex_base, $mzero, 0
  ld32 $y, $mvertex_base, $mzero, 1
  ld32 $n, $mvertex_base, $mzero, 2
  ldb16 $scale, $mvertex_base, $mzero, 6

  // Worker i takes the groups of four numbered i, i + 6, i + 12...
  shr $count, $n, 2
  sub $count, $count, $id
  add $count, $count, 5
  setzi $scratch, 43691             // with the shift, divides any count that fits a tile by 6
  mul $count, $count, $scratch
  shr $count, $count, 18
  brz $count, .Lleftovers
  add $count, $count, -1
  shl $offset, $id, 3
  ld64 $xs, $x, $offset, 0
  { rpt $count, (2f - 1f) / 8 - 1       ; fnop }
1:
  { ld64 $ys, $y, $offset, 0            ; f16v4mul $sums, $scale:BL, $xs }
  { ld64 $xs, $x, $offset, 6            ; f16v4add $sums, $sums, $ys }
  { st64step $sums, $y, $offset+=, 6    ; fnop }
2:
  { ld64 $ys, $y, $offset, 0            ; f16v4mul $sums, $scale:BL, $xs }
  f16v4add $sums, $sums, $ys
  st64 $sums, $y, $offset, 0

  // The last worker never has the most groups, so the final one to three elements are its.
.Lleftovers:
  cmpeq $scratch, $id, 5
  brz $scratch, .Ldone
  andc $offset, $n, 3
  shl $offset, $offset, 1
  and $scratch, $n, 2
  brz $scratch, .Lodd_element
  ld32 $a0, $x, $offset, 0
  { ld32 $a2, $y, $offset, 0            ; f16v2mul $a0, $scale, $a0 }
  f16v2add $a0, $a0, $a2
  st32step $a0, $y, $offset+=, 1
.Lodd_element:
  and $scratch, $n, 1
  brz $scratch, .Ldone
  ldb16 $a0, $x, $offset, 0
  { ldb16 $a2, $y, $offset, 0           ; f16v2mul $a0, $scale, $a0 }
  { ldb16 $a2, $y, $offset, 1           ; f16v2add $a0, $a0, $a2 }
  sort4x16lo $a0, $a0, $a2
  st32 $a0, $y, $offset, 0
.Ldone:
  exitz $mzero
.size axpy, . - axpy
