// 64-bit division of $m0:1 by $m2:3, into $m0:1. x / 0 is 0 and x % 0 is x, as for 32 bits.

#include "routine.h"
#include "wide.h"

// Leaves the quotient in $m0:1 and the remainder in $m4:5.
.macro DIVIDE
  mov $m4, $m0
  mov $m5, $m1
  or $m7, $m2, $m3
  cmpeq $m7, $m7, 0
  movnz $m0, $m7, $mzero
  movnz $m1, $m7, $mzero
  brnz $m7, 2f
  setzi $m4, 0
  setzi $m5, 0
  setzi $m6, 63
1:
  SHIFT_LEFT $m5, $m4, 1, $m7
  shr $m7, $m1, 31
  or $m4, $m4, $m7
  SHIFT_LEFT $m1, $m0, 1, $m7
  TRY_DIVISOR $m5, $m4, $m0, $m7
  brnzdec $m6, 1b
2:
.endm

.macro DIVISION signed, remainder
  ENTER
  .if \signed
    shrs $m8, $m1, 31
    shrs $m9, $m3, 31
    APPLY_SIGN $m1, $m0, $m8, $m7
    APPLY_SIGN $m3, $m2, $m9, $m7
  .endif
  DIVIDE
  .if \remainder
    mov $m0, $m4
    mov $m1, $m5
  .elseif \signed
    xor $m8, $m8, $m9
  .endif
  .if \signed
    APPLY_SIGN $m1, $m0, $m8, $m7
  .endif
  LEAVE
  br $lr
.endm

ESTIMATED __udivdi3, WIDE_FRAME
  DIVISION 0, 0
END __udivdi3

ESTIMATED __umoddi3, WIDE_FRAME
  DIVISION 0, 1
END __umoddi3

ESTIMATED __divdi3, WIDE_FRAME
  DIVISION 1, 0
END __divdi3

ESTIMATED __moddi3, WIDE_FRAME
  DIVISION 1, 1
END __moddi3
