// 64-bit multiplication and shifts of $m0:1, into $m0:1.

#include "routine.h"

// By $m2:3. mul keeps 32 bits, so the carry out of the low words is made from their halves.
ESTIMATED __muldi3
  mul $m1, $m1, $m2
  mul $m3, $m3, $m0
  add $m1, $m1, $m3
  shr $m3, $m0, 16
  sort4x16lo $m4, $m0, $mzero
  shr $m5, $m2, 16
  mul $m0, $m0, $m2
  sort4x16lo $m2, $m2, $mzero
  mul $m6, $m4, $m2                 // low by low
  shr $m6, $m6, 16
  mul $m2, $m3, $m2                 // high by low
  add $m6, $m6, $m2
  mul $m3, $m3, $m5                 // high by high
  add $m1, $m1, $m3
  shr $m3, $m6, 16
  add $m1, $m1, $m3
  sort4x16lo $m6, $m6, $mzero
  mul $m4, $m4, $m5                 // low by high
  add $m6, $m6, $m4
  shr $m6, $m6, 16
  add $m1, $m1, $m6
  br $lr
END __muldi3

// By $m2, from 0 to 63. Bits leave the word `from` by `shift`, and enter the word `to`.
.macro SHIFT from, to, shift, along, against
  and $m3, $m2, 32
  and $m2, $m2, 31
  brz $m3, 1f
  \shift \to, \from, $m2
  \shift \from, \from, 16
  \shift \from, \from, 16
  br $lr
1:
  sub $m3, 31, $m2                  // two steps, since one cannot be by 32
  \against $m3, \from, $m3
  \against $m3, $m3, 1
  \along \to, \to, $m2
  or \to, \to, $m3
  \shift \from, \from, $m2
  br $lr
.endm

ESTIMATED __ashldi3
  SHIFT $m0, $m1, shl, shl, shr
END __ashldi3

ESTIMATED __lshrdi3
  SHIFT $m1, $m0, shr, shr, shl
END __lshrdi3

ESTIMATED __ashrdi3
  SHIFT $m1, $m0, shrs, shr, shl
END __ashrdi3
