// powf, __powisf2, log10f and fmodf. Arguments are in $a0 and $a1, and the result in $a0.

#include "routine.h"

#define ONE 0x3f800000
#define SIGN 0x80000000

// Splits the bits of a float into its exponent field, and its magnitude shifted left by one.
.macro FIELDS exponent, magnitude, bits
  shl \magnitude, \bits, 1
  shr \exponent, \magnitude, 24
.endm

// The top 12 bits of a significand. The product of two such floats is exact.
.macro HEAD head, value
  andc \head, \value, 0xfff
.endm

// x^y = 2^(y * log2 x). The exponent can reach 128, so the logarithm needs more bits than a float
// has, and is carried as a head and a tail.
ESTIMATED powf, 8
  add $sp, $sp, -8
  { atom $m0, $a0 ; or $a5, $azero, ONE }
  { atom $m1, $a1 ; f32absadd $a2, $a0, $azero }
  FIELDS $m2, $m4, $m0
  FIELDS $m3, $m5, $m1
  or $m6, $mzero, ONE
  cmpeq $m6, $m6, $m0
  brnz $m6, .Lone
  brz $m3, .Lone
  or $m6, $mzero, 0xff000000
  cmpult $m4, $m6, $m4
  cmpult $m5, $m6, $m5
  or $m4, $m4, $m5
  brnz $m4, .Lnan_argument

  // From here $m0 is negative if the result is: x must be, and y odd.
  brpos $m0, .Lmagnitude
  f32int $a3, $a1, TFPU_ROUND_ZERO
  f32cmpeq $a3, $a3, $a1
  { atom $m4, $a3 ; or $a3, $azero, 0x3f000000 }
  brz $m4, .Lfraction_of_negative
  f32mul $a3, $a3, $a1
  f32int $a4, $a3, TFPU_ROUND_ZERO
  f32cmpne $a3, $a3, $a4
  atom $m0, $a3

.Lmagnitude:
  // Past 2^40, y overflows or underflows every x but 1.
  or $a4, $azero, 0xd3800000
  or $a5, $azero, 0x53800000
  f32clamp $a1, $a1, $a4:5
  brz $m2, .Lzero_or_infinite
  cmpeq $m4, $m2, 0xff
  brnz $m4, .Lzero_or_infinite

  // x = 2^k * m, with m within a factor sqrt(2) of 1.
  st32 $a1, $sp, $mzero, 1
  atom $m1, $a2
  ldconst $m2, 0x3f3504f3
  sub $m2, $m1, $m2
  shrs $m2, $m2, 23
  shl $m3, $m2, 23
  sub $m1, $m1, $m3
  st32 $m1, $sp, $mzero, 0
  { ld32 $a0, $sp, $mzero, 0 ; or $a5, $azero, ONE }
  st32 $m2, $sp, $mzero, 0

  // s = (m - 1) / (m + 1): whole in $a3, head in $a4, tail in $a0.
  f32sub $a1, $a0, $a5
  f32add $a2, $a0, $a5
  f32div $a3, $a1, $a2
  HEAD $a4, $a2
  f32sub $a5, $a4, $a5
  f32sub $a0, $a0, $a5              // what the head of m + 1 lacks
  mov $a5, $a4
  HEAD $a4, $a3
  f32mul $a5, $a5, $a4
  f32sub $a1, $a1, $a5
  f32mul $a0, $a0, $a4
  f32sub $a0, $a1, $a0
  f32div $a0, $a0, $a2

  // ln(m) / 2 = s + s^3/3 + ... + s^11/11: head in $a1, tail in $a0.
  f32mul $a1, $a3, $a3
  ldconst $a2, 0x3dba2e8c
  .irp reciprocal, 0x3de38e39, 0x3e124925, 0x3e4ccccd, 0x3eaaaaab
    f32mul $a2, $a2, $a1
    ldconst $a5, \reciprocal
    f32add $a2, $a2, $a5
  .endr
  f32mul $a2, $a2, $a1
  f32mul $a2, $a2, $a3
  f32add $a0, $a0, $a2
  f32add $a1, $a4, $a0
  HEAD $a1, $a1
  f32sub $a4, $a4, $a1
  f32add $a0, $a0, $a4

  // log2 x = k + that * 2/ln(2): head in $a3, tail in $a0.
  ldconst $a2, 0x4038aa3b
  f32mul $a0, $a0, $a2
  HEAD $a2, $a2
  ldconst $a3, 0x3a23b296           // the tail of 2/ln(2)
  f32v2mul $a2:3, $a1:B, $a2:3
  { ld64 $a4:5, $sp, $mzero, 0 ; f32add $a0, $a0, $a3 }
  f32fromi32 $a4, $a4
  f32add $a3, $a2, $a0
  f32add $a3, $a3, $a4
  HEAD $a3, $a3
  f32sub $a4, $a4, $a3
  f32add $a4, $a4, $a2
  f32add $a0, $a0, $a4

  // Times y, as a whole number in $a1 and a fraction in $a0.
  f32mul $a0, $a0, $a5
  HEAD $a4, $a5
  f32sub $a5, $a5, $a4
  f32v2mul $a2:3, $a3:B, $a4:5
  f32add $a0, $a0, $a3
  f32add $a1, $a2, $a0
  f32int $a1, $a1, TFPU_ROUND_EVEN
  f32sub $a2, $a2, $a1
  f32add $a0, $a0, $a2
  or $a4, $azero, 0xc3400000        // +-192 keeps junk in range; the result is then 0 or infinite
  or $a5, $azero, 0x43400000
  f32clamp $a1, $a1, $a4:5
  or $a4, $azero, SIGN | ONE
  or $a5, $azero, ONE
  f32clamp $a0, $a0, $a4:5

  // Scale in two steps, since 2^128 is no float.
  f32exp2 $a0, $a0
  or $a2, $azero, 0x3f000000
  f32mul $a2, $a2, $a1
  f32int $a2, $a2, TFPU_ROUND_ZERO
  f32sub $a1, $a1, $a2
  f32exp2 $a1, $a1
  f32exp2 $a2, $a2
  f32mul $a0, $a0, $a1
  f32mul $a0, $a0, $a2
.Lapply_sign:
  brpos $m0, .Lreturn
  or $a0, $a0, SIGN
.Lreturn:
  add $sp, $sp, 8
  br $lr

.Lzero_or_infinite:
  mov $a0, $a2
  brpos $m1, .Lapply_sign
  f32oox $a0, $a0
  bri .Lapply_sign

.Lfraction_of_negative:
  setzi $m0, 0
  brz $m2, .Lmagnitude
  cmpeq $m4, $m2, 0xff
  brnz $m4, .Lmagnitude
  f32sqrt $a0, $a0                  // NaN, with its flag
  bri .Lreturn

.Lnan_argument:
  f32add $a0, $a0, $a1
  bri .Lreturn

.Lone:
  mov $a0, $a5
  bri .Lreturn
END powf

// $a0 to the power of the integer $m0, by squaring.
ESTIMATED __powisf2
  { shrs $m1, $m0, 31 ; mov $a1, $a0 }
  { xor $m0, $m0, $m1 ; or $a0, $azero, ONE }
  sub $m0, $m0, $m1
1:
  and $m2, $m0, 1
  brz $m2, 2f
  f32mul $a0, $a0, $a1
2:
  shr $m0, $m0, 1
  brz $m0, 3f
  f32mul $a1, $a1, $a1
  bri 1b
3:
  brz $m1, 4f
  f32oox $a0, $a0
4:
  br $lr
END __powisf2

ESTIMATED log10f
  f32log2 $a0, $a0
  ldconst $a1, 0x3e9a209b           // log10(2)
  f32mul $a0, $a0, $a1
  br $lr
END log10f

// Exact: long division of the significands, one pass for each step of the exponent.
ESTIMATED fmodf, 8
  atom $m0, $a0
  atom $m1, $a1
  FIELDS $m2, $m4, $m0
  FIELDS $m3, $m5, $m1
  brz $m3, .Lno_remainder
  cmpeq $m6, $m2, 0xff
  brnz $m6, .Lno_remainder
  or $m6, $mzero, 0xff000000
  cmpult $m6, $m6, $m5
  brnz $m6, .Lno_remainder
  cmpult $m6, $m4, $m5
  brnz $m6, 3f
  .irp significand, $m4, $m5
    shl \significand, \significand, 7
    or \significand, \significand, SIGN
    shr \significand, \significand, 8
  .endr
  sub $m2, $m2, $m3
1:
  sub $m1, $m4, $m5
  shr $m6, $m1, 31
  movnz $m1, $m6, $m4
  shl $m4, $m1, 1
  brnzdec $m2, 1b

  // The remainder counts in the last place of y.
  shr $m0, $m0, 31
  shl $m0, $m0, 31
  brz $m1, 2f
  clz $m2, $m1
  add $m2, $m2, -8
  sub $m3, $m3, $m2
  add $m3, $m3, -1
  brneg $m3, 2f                     // subnormal, so zero
  shl $m1, $m1, $m2
  shl $m3, $m3, 23
  add $m1, $m1, $m3
  or $m0, $m0, $m1
2:
  add $sp, $sp, -8
  st32 $m0, $sp, $mzero, 0
  ld32 $a0, $sp, $mzero, 0
  add $sp, $sp, 8
3:
  br $lr
.Lno_remainder:
  f32mul $a0, $a0, $a1
  f32div $a0, $a0, $a0              // NaN, with its flag unless an argument was one
  br $lr
END fmodf
