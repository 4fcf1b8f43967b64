// 32-bit division of $m0 by $m1, into $m0. As on the chip, x / 0 is 0 and x % 0 is x.

#include "routine.h"

// Leaves the quotient in $m2 and the remainder in $m0, after one pass for each bit of the quotient.
.macro DIVIDE
  setzi $m2, 0
  brz $m1, 2f
  clz $m3, $m1
  clz $m4, $m0
  sub $m3, $m3, $m4
  brneg $m3, 2f
  shl $m1, $m1, $m3
1:
  cmpult $m4, $m0, $m1
  add $m4, $m4, -1                  // all ones if the divisor fits
  shl $m2, $m2, 1
  sub $m2, $m2, $m4
  and $m4, $m4, $m1
  sub $m0, $m0, $m4
  shr $m1, $m1, 1
  brnzdec $m3, 1b
2:
.endm

// Negates if `sign` is all ones. The `abs` instruction would turn the least integer into 0.
.macro APPLY_SIGN result, value, sign
  xor \result, \value, \sign
  sub \result, \result, \sign
.endm

.macro DIVIDE_MAGNITUDES
  shrs $m5, $m0, 31
  shrs $m6, $m1, 31
  APPLY_SIGN $m0, $m0, $m5
  APPLY_SIGN $m1, $m1, $m6
  DIVIDE
.endm

.macro UNSIGNED_QUOTIENT
  DIVIDE
  mov $m0, $m2
  br $lr
.endm

.macro UNSIGNED_REMAINDER
  DIVIDE
  br $lr
.endm

.macro SIGNED_QUOTIENT
  DIVIDE_MAGNITUDES
  xor $m5, $m5, $m6
  APPLY_SIGN $m0, $m2, $m5
  br $lr
.endm

.macro SIGNED_REMAINDER
  DIVIDE_MAGNITUDES
  APPLY_SIGN $m0, $m0, $m5
  br $lr
.endm

ESTIMATED __udivsi3
  UNSIGNED_QUOTIENT
END __udivsi3

ESTIMATED __umodsi3
  UNSIGNED_REMAINDER
END __umodsi3

ESTIMATED __divsi3
  SIGNED_QUOTIENT
END __divsi3

ESTIMATED __modsi3
  SIGNED_REMAINDER
END __modsi3

.supervisor

ESTIMATED __supervisor_udivsi3
  UNSIGNED_QUOTIENT
END __supervisor_udivsi3

ESTIMATED __supervisor_umodsi3
  UNSIGNED_REMAINDER
END __supervisor_umodsi3

ESTIMATED __supervisor_divsi3
  SIGNED_QUOTIENT
END __supervisor_divsi3

ESTIMATED __supervisor_modsi3
  SIGNED_REMAINDER
END __supervisor_modsi3
