// Converts between FP8 and halves, or from singles to FP8, on ipu21. A multi-vertex.
//
// The state is `in`, `out` and the number of elements. Worker i takes groups i, i + 6, ... of four
// elements, and worker 5 also takes the few that are left.
//
// Define FROM_BYTES and TO_BYTES, the FP8 side's FORMAT_BIT and the entry's NAME.

#include "common.h"

#ifndef NAME
#define NAME __ipusim_fp8_cast
#define FROM_BYTES 4
#define TO_BYTES 1
#define FORMAT_BIT 1
#endif

#define in m0
#define out m1
#define count m2
#define groups m3
#define worker m4
#define word m5
#define left m6
#define bits m7 // that are still to be loaded or stored

// Of a single's fraction, five bits and a sticky one decide its FP8 value. They fit a half even
// where that is subnormal, so going through a half rounds only once.
#define STICKY (1 << 17)
#define below_sticky a6
#define sticky a7

.macro ROUND_TO_ODD single
  AUX andc $a4, \single, $below_sticky
  AUX f32cmpne $a5, \single, $a4
  AUX and $a5, $a5, $sticky
  AUX or \single, $a4, $a5
.endm

// Converts one group, and moves both pointers on by `step` groups.
.macro CONVERT step
#if FROM_BYTES == 1
  MAIN ld32step $a0, $mzero, $in+=, \step
  AUX f8v4tof16 $a0:1, $a0
  MAIN st64step $a0:1, $mzero, $out+=, \step
#else
#if FROM_BYTES == 4
  MAIN ld64step $a0:1, $mzero, $in+=, 1
  MAIN ld64step $a2:3, $mzero, $in+=, 2 * \step - 1
  .irp single, $a0, $a1, $a2, $a3
    ROUND_TO_ODD \single
  .endr
  AUX f32v4tof16 $a0:1, $a0:3
  AUX zero $a2:3
#else
  { ld64step $a0:1, $mzero, $in+=, \step; zero $a2:3 }
#endif
  AUX f16v8tof8 $a0:1, $a0:3
  MAIN st32step $a0, $mzero, $out+=, \step
#endif
.endm

BEGIN_KERNEL
  { ld32 $in, STATE(0); setzi $a0, FORMAT_BIT << CSR_W_FP_NFMT__ARF_FMT__SHIFT }
  { ld32 $out, STATE(1); uput $FP_NFMT, $a0 }
  { ld32 $count, STATE(2); uput $FP_SCL, $azero }
#if FROM_BYTES == 4
  setzi $below_sticky, STICKY - 1
  setzi $sticky, STICKY
#endif
  GET_WORKER $worker
  mul $word, $worker, 4 * FROM_BYTES
  add $in, $in, $word
  mul $word, $worker, 4 * TO_BYTES
  add $out, $out, $word

  // This worker has (count / 4 + 5 - worker) / 6 groups. Halving first keeps the product in range.
  shr $groups, $count, 2
  add $groups, $groups, 5
  sub $groups, $groups, $worker
  shr $groups, $groups, 1
  setzi $word, 43691
  mul $groups, $groups, $word
  shr $groups, $groups, 17
  REPEAT $groups
    CONVERT 6
  END_REPEAT $groups

  cmpeq $word, $worker, 5
  and $left, $count, 3
  mul $left, $left, $word
  brz $left, .Ldone

  // The last elements go through scratch memory, with zeros after them.
  andc $count, $count, 3
  ld32 $in, STATE(0)
  mul $word, $count, FROM_BYTES
  add $in, $in, $word
  mul $bits, $left, 8 * FROM_BYTES
  .set .Lword, 0
  .rept FROM_BYTES
    zero $word
    cmpslt TEMP, $mzero, $bits
    brz TEMP, 1f
    ld32 $word, $in, $mzero, .Lword
    sub TEMP, 32, $bits
    max TEMP, TEMP, 0
    shl $word, $word, TEMP
    shr $word, $word, TEMP
1:  st32 $word, SCRATCH(.Lword)
    sub $bits, $bits, 32
    .set .Lword, .Lword + 1
  .endr
  mov $in, $mworker_base
  mov $out, $mworker_base
  CONVERT 0
  ld32 $out, STATE(1)
  mul $word, $count, TO_BYTES
  add $out, $out, $word
  mul $bits, $left, 8 * TO_BYTES
  .set .Lword, 0
  .rept TO_BYTES
    cmpslt TEMP, $mzero, $bits
    brz TEMP, .Ldone
    ld32 $word, SCRATCH(.Lword)
    cmpslt TEMP, $bits, 32
    brz TEMP, 1f
    ld32 TEMP, $out, $mzero, .Lword // The rest of this word is not ours, and stays as it is.
    shr TEMP, TEMP, $bits
    shl TEMP, TEMP, $bits
    or $word, $word, TEMP
1:  st32 $word, $out, $mzero, .Lword
    sub $bits, $bits, 32
    .set .Lword, .Lword + 1
  .endr
.Ldone:
END_KERNEL
