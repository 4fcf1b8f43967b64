// Floats in software, for the supervisor, which has no floating-point unit. They travel in $m0 and
// $m1, round to nearest even, keep subnormals and raise no flags.

#include "routine.h"
#include "wide.h"
#include "unpacked.h"

#define INFINITY 0x7f800000
#define INFINITE_RANK 0xff000000

.supervisor

HELPER pack_single
  PACK_NARROW 8, 23
  br $lr
END pack_single

HELPER infinite_single
  or $m0, $m5, INFINITY
  br $lr
END infinite_single

HELPER zero_single
  mov $m0, $m5
  br $lr
END zero_single

HELPER nan_single
  or $m0, $mzero, 0x7fc00000
  br $lr
END nan_single

// Moves the operands to $m1 and $m3, and their bits without the sign to $m4 and $m6.
.macro TAKE_OPERANDS if_nan
  mov $m3, $m1
  mov $m1, $m0
  shl $m4, $m1, 1
  shl $m6, $m3, 1
  or $m2, $mzero, INFINITE_RANK
  cmpult $m0, $m2, $m4
  cmpult $m2, $m2, $m6
  or $m0, $m0, $m2
  brnz $m0, \if_nan
.endm

ESTIMATED __subsf3
  or $m2, $mzero, SIGN
  xor $m1, $m1, $m2
  bri add_singles
END __subsf3

ESTIMATED __addsf3
  bri add_singles
END __addsf3

HELPER add_singles, WIDE_FRAME
  TAKE_OPERANDS nan_single
  EXTREME_SUMS 8, single
  ENTER
  SIGN_OF $m7, $m3
  UNPACK_SINGLE $m1, $m4, $m8
  UNPACK_SINGLE $m3, $m6, $m8
  setzi $m0, 0
  setzi $m2, 0
  ADD_UNPACKED
  LEAVE
  bri pack_single
END add_singles

ESTIMATED __mulsf3, WIDE_FRAME
  TAKE_OPERANDS nan_single
  EXTREME_PRODUCTS 8, single
  ENTER
  MULTIPLY_SINGLES
  LEAVE
  bri pack_single
END __mulsf3

// Unpacks, and brings the leading one to bit 30.
.macro DIVISION_OPERAND word, exponent
  UNPACK_SINGLE \word, \exponent, $m2
  clz $m2, \word
  sub \exponent, \exponent, $m2
  shl \word, \word, $m2
  shr \word, \word, 1
.endm

ESTIMATED __divsf3
  TAKE_OPERANDS nan_single
  or $m5, $mzero, INFINITE_RANK     // a divisor of zero acts as a factor of infinity, and back
  sub $m6, $m5, $m6
  EXTREME_PRODUCTS 8, single
  DIVISION_OPERAND $m1, $m4
  DIVISION_OPERAND $m3, $m6
  sub $m4, $m4, $m6
  add $m4, $m4, 127 + 31 - 26
  mov $m0, $m1
  setzi $m1, 0
  setzi $m6, 26
1:
  shl $m1, $m1, 1
  cmpult $m2, $m0, $m3
  brnz $m2, 2f
  sub $m0, $m0, $m3
  or $m1, $m1, 1
2:
  shl $m0, $m0, 1
  brnzdec $m6, 1b
  cmpne $m0, $m0, $mzero
  bri pack_single
END __divsf3

ESTIMATED __floatunsisf
  FROM_INTEGER 0, 127, pack_single
END __floatunsisf

ESTIMATED __floatsisf
  FROM_INTEGER 1, 127, pack_single
END __floatsisf

HELPER single_to_integer
  shrs $m5, $m0, 31
  UNPACK_SINGLE $m0, $m4, $m2
  TO_INTEGER $m0, 127
END single_to_integer

ESTIMATED __fixsfsi
  bri single_to_integer
END __fixsfsi

ESTIMATED __fixunssfsi
  bri single_to_integer
END __fixunssfsi

ESTIMATED __gnu_h2f_ieee
  shl $m1, $m0, 16
  SIGN_OF $m5, $m1
  shr $m4, $m0, 10
  and $m4, $m4, 0x1f
  shl $m1, $m0, 22
  cmpeq $m2, $m4, 0x1f
  brz $m2, 1f
  brnz $m1, nan_single
  bri infinite_single
1:
  shr $m1, $m1, 1
  REVEAL $m1, $m4, $m2
  setzi $m0, 0
  add $m4, $m4, 127 - 15
  bri pack_single
END __gnu_h2f_ieee

ESTIMATED __gnu_f2h_ieee
  setzi $m1, 0
  TAKE_OPERANDS 1f
  SIGN_OF $m5, $m1
  UNPACK_SINGLE $m1, $m4, $m2
  add $m4, $m4, 15 - 127
  PACK_NARROW 5, 10
  br $lr
1:
  setzi $m0, 0x7e00
  br $lr
END __gnu_f2h_ieee

// Sign and magnitude become a signed integer of the same order, with one zero.
.macro ORDINAL word, rank
  shrs \word, \word, 31
  shr \rank, \rank, 1
  xor \rank, \rank, \word
  sub \word, \rank, \word
.endm

// Gives -1, 0 or 1 as the first is less, equal or greater, or $m5 if either is a NaN.
HELPER compare_singles
  TAKE_OPERANDS 1f
  ORDINAL $m1, $m4
  ORDINAL $m3, $m6
  cmpslt $m5, $m3, $m1
  cmpslt $m4, $m1, $m3
  sub $m5, $m5, $m4
1:
  mov $m0, $m5
  br $lr
END compare_singles

ESTIMATED __eqsf2
  add $m5, $mzero, 1
  bri compare_singles
END __eqsf2

ESTIMATED __nesf2
  add $m5, $mzero, 1
  bri compare_singles
END __nesf2

ESTIMATED __ltsf2
  add $m5, $mzero, 1
  bri compare_singles
END __ltsf2

ESTIMATED __lesf2
  add $m5, $mzero, 1
  bri compare_singles
END __lesf2

ESTIMATED __gtsf2
  add $m5, $mzero, -1
  bri compare_singles
END __gtsf2

ESTIMATED __gesf2
  add $m5, $mzero, -1
  bri compare_singles
END __gesf2

ESTIMATED __unordsf2
  TAKE_OPERANDS 1f
1:
  br $lr
END __unordsf2
