// Faster loops for the operations that are one instruction on two vectors.
//
// An instruction can make two or three accesses at once, but only to different banks. So each
// worker looks at its addresses and takes the best loop that cannot clash:
//
//   ld2xst64pace             1 turn a pack   all three streams differ, and an input is interleaved
//   ld2x64pace, st64pace     2 turns         x and y differ
//   ld64step, ldst64pace     2 turns         y and out differ
//   the ordinary loop        3 turns
//
// No loop reads past its operands.

#define POINTERS $m6:7
#define PASSES $m5
#define LOW $m8
#define HIGH $m9

// With fewer packs, the tests cost more than they save.
#define FEWEST_PACKS 16

// Two banks, and the few packs by which a store trails its loads.
#define FAR_APART (2 * TMEM_ELEMSIZE + 32)

// Branches to `clash` unless the streams from p and q always lie in different banks. `parity` is 8
// if q is stored, since each store trails its loads by an odd number of packs.
.macro TEST_STREAMS p, q, parity, clash
  min LOW, \p, \q
  max HIGH, \p, \q
  sub TEMP, HIGH, LOW
  cmpult TEMP, TEMP, FAR_APART
  brz TEMP, 2f
  setzi SPARE, INTERLEAVED_BASE
  cmpult TEMP, LOW, SPARE
  brnz TEMP, 1f
  xor TEMP, LOW, HIGH               // interleaved: odd and even packs are in different banks
  and TEMP, TEMP, 8
  cmpeq TEMP, TEMP, \parity
  brz TEMP, 2f
1:
  cmpult SPARE, HIGH, SPARE         // the lower stream must end before the other's element begins
  sub SPARE, 15, SPARE
  shr HIGH, HIGH, SPARE
  shl HIGH, HIGH, SPARE
  shl TEMP, COUNT, 3
  add LOW, LOW, TEMP
  cmpult TEMP, HIGH, LOW
  brnz TEMP, \clash
2:
.endm

.macro COMBINE operation, result, first, second
  .if OUT_TYPE == FLOAT16
    f16v4\operation \result, \first, \second
  .else
    f32v2\operation \result, \first, \second
  .endif
.endm

// A bundle of the access and the operation.
.macro BESIDE operation, result, first, second, access:vararg
  .if OUT_TYPE == FLOAT16
    { \access; f16v4\operation \result, \first, \second }
  .else
    { \access; f32v2\operation \result, \first, \second }
  .endif
.endm

// 3 + 2 * PASSES packs. `upper` is interleaved; the packs that hold x and y follow it.
.macro ONE_TURN lower, upper, x, y
  tapack POINTERS, \lower, \upper, OUT_POINTER
  shr PASSES, PASSES, 1
  sub PASSES, PASSES, 1
  ld2x64pace $a0:1, $a2:3, POINTERS+=, $mzero, 0
  BESIDE OPERATION, $a4:5, \x, \y, ld2x64pace $a0:1, $a2:3, POINTERS+=, $mzero, 0
  BESIDE OPERATION, $a6:7, \x, \y, ld2x64pace $a0:1, $a2:3, POINTERS+=, $mzero, 0
  REPEAT PASSES
    BESIDE OPERATION, $a4:5, \x, \y, ld2xst64pace $a0:3, $a4:5, POINTERS+=, $mzero, 0
    BESIDE OPERATION, $a6:7, \x, \y, ld2xst64pace $a0:3, $a6:7, POINTERS+=, $mzero, 0
  END_REPEAT PASSES
  BESIDE OPERATION, $a4:5, \x, \y, st64pace $a4:5, POINTERS+=, $mzero, 0
  st64pace $a6:7, POINTERS+=, $mzero, 0
  bri .Llast_store
.endm

// Does an odd number of the COUNT packs, all or all but one, or else none.
.macro PACED_UNITS
  cmpult TEMP, COUNT, FEWEST_PACKS
  brnz TEMP, .Lunpaced
  sub PASSES, COUNT, 1
  andc PASSES, PASSES, 1            // the packs after the first
  TEST_STREAMS X_POINTER, Y_POINTER, 0, .Linputs_clash
  TEST_STREAMS X_POINTER, OUT_POINTER, 8, .Lloads_together
  TEST_STREAMS Y_POINTER, OUT_POINTER, 8, .Lloads_together
  setzi SPARE, INTERLEAVED_BASE
  cmpult TEMP, X_POINTER, SPARE
  brnz TEMP, .Lx_is_linear
  ONE_TURN Y_POINTER, X_POINTER, $a2:3, $a0:1
.Lx_is_linear:
  cmpult TEMP, Y_POINTER, SPARE
  brnz TEMP, .Lloads_together
  ONE_TURN X_POINTER, Y_POINTER, $a0:1, $a2:3

.Lloads_together:
  tapack POINTERS, X_POINTER, Y_POINTER, OUT_POINTER
  ld2x64pace X_PACK, Y_PACK, POINTERS+=, $mzero, 0
  REPEAT PASSES
    BESIDE OPERATION, RESULT_PACK, X_PACK, Y_PACK, ld2x64pace X_PACK, Y_PACK, POINTERS+=, $mzero, 0
    MAIN st64pace RESULT_PACK, POINTERS+=, $mzero, 0
  END_REPEAT PASSES
  bri .Llast_pack

.Linputs_clash:
  TEST_STREAMS Y_POINTER, OUT_POINTER, 8, .Lunpaced
  add TEMP, Y_POINTER, 8
  tapack POINTERS, TEMP, $mzero, OUT_POINTER
  mov LOW, X_POINTER
  ld64step X_PACK, $mzero, LOW+=, 1
  ld64 Y_PACK, Y_POINTER, $mzero, 0
  REPEAT PASSES
    BESIDE OPERATION, RESULT_PACK, X_PACK, Y_PACK, ld64step X_PACK, $mzero, LOW+=, 1
    MAIN ldst64pace Y_PACK, RESULT_PACK, POINTERS+=, $mzero, 0
  END_REPEAT PASSES

.Llast_pack:
  COMBINE OPERATION, RESULT_PACK, X_PACK, Y_PACK
.Llast_store:
  st64pace RESULT_PACK, POINTERS+=, $mzero, 0
  sub TEMP, COUNT, 1
  or TEMP, TEMP, 1
  sub COUNT, COUNT, TEMP
  shl TEMP, TEMP, 3
  add X_POINTER, X_POINTER, TEMP
  add Y_POINTER, Y_POINTER, TEMP
  add OUT_POINTER, OUT_POINTER, TEMP
.Lunpaced:
.endm
