// Doubles in software, rounded to nearest even, and fmaf, which needs their width. Doubles travel
// in $m0:1 and $m2:3, and raise no flags. A float is in $a0, or in $m0 on the supervisor, whose
// $mworker_base reads 0.

#include "routine.h"
#include "wide.h"
#include "unpacked.h"

#define INFINITY_HIGH 0x7ff00000

HELPER pack_double
  FIT_EXPONENT 0x7ff, 1f, infinite_double
  and $m2, $m0, 0x7ff
  shr $m0, $m0, 11
  shl $m3, $m1, 21
  or $m0, $m0, $m3
  shr $m1, $m1, 11
  shl $m4, $m4, 20
  add $m1, $m1, $m4
  ROUNDS_UP $m0, 11
  add $m0, $m0, $m2
  cmpult $m2, $m0, $m2
  add $m1, $m1, $m2
1:
  or $m1, $m1, $m5
  br $lr
END pack_double

HELPER infinite_double
  setzi $m0, 0
  or $m1, $m5, INFINITY_HIGH
  br $lr
END infinite_double

HELPER zero_double
  setzi $m0, 0
  mov $m1, $m5
  br $lr
END zero_double

HELPER nan_double
  setzi $m0, 0
  ldconst $m1, 0x7ff80000
  br $lr
END nan_double

HELPER pack_float
  PACK_NARROW 8, 23
  bri return_float
END pack_float

HELPER return_float, 8
  brz $mworker_base, 1f
  add $sp, $sp, -8
  st32 $m0, $sp, $mzero, 0
  ld32 $a0, $sp, $mzero, 0
  add $sp, $sp, 8
1:
  br $lr
END return_float

// Leaves the operands' ranks in $m4 and $m6, unless one is a NaN.
.macro RANK_OPERANDS
  IF_NAN $m3, $m2, nan_double
  IF_NAN $m1, $m0, nan_double
  RANK $m6, $m3, $m2, $m5
.endm

ESTIMATED __subdf3
  or $m4, $mzero, SIGN
  xor $m3, $m3, $m4
  bri add_doubles
END __subdf3

ESTIMATED __adddf3
  bri add_doubles
END __adddf3

HELPER add_doubles, WIDE_FRAME
  RANK_OPERANDS
  EXTREME_SUMS 11, double
  ENTER
  SIGN_OF $m7, $m3
  UNPACK_DOUBLE $m1, $m0, $m4, $m8
  UNPACK_DOUBLE $m3, $m2, $m6, $m8
  ADD_UNPACKED
  LEAVE
  bri pack_double
END add_doubles

.macro UNPACK_AND_NORMALISE
  UNPACK_DOUBLE $m1, $m0, $m4, $m8
  NORMALISE $m1, $m0, $m4, $m7, $m8
  UNPACK_DOUBLE $m3, $m2, $m6, $m8
  NORMALISE $m3, $m2, $m6, $m7, $m8
.endm

ESTIMATED __muldf3, WIDE_FRAME
  RANK_OPERANDS
  EXTREME_PRODUCTS 11, double
  ENTER
  UNPACK_AND_NORMALISE
  add $m4, $m4, $m6
  add $m4, $m4, -1022
  .irp word, 0, 1, 2, 3
    st32 $m\word, $sp, $mzero, FREE_WORD + \word
  .endr
  // Long multiplication in 16-bit digits. $m2 sums a column, $m3 the next, $m6 the dropped ones.
  setzi $m2, 0
  setzi $m6, 0
  .irp column, 0, 1, 2, 3, 4, 5, 6, 7
    setzi $m3, 0
    .irp digit, 0, 1, 2, 3
      .if (\column >= \digit) && (\column - \digit <= 3)
        ldz16 $m7, $sp, $mzero, 2 * FREE_WORD + \digit
        ldz16 $m8, $sp, $mzero, 2 * FREE_WORD + 4 + \column - \digit
        mul $m7, $m7, $m8
        sort4x16lo $m8, $m7, $mzero
        add $m2, $m2, $m8
        shr $m7, $m7, 16
        add $m3, $m3, $m7
      .endif
    .endr
    .if \column < 4
      or $m6, $m6, $m2
    .else
      roll16 $m0, $m0, $m1
      roll16 $m1, $m1, $m2
    .endif
    shr $m2, $m2, 16
    add $m2, $m2, $m3
  .endr
  shl $m6, $m6, 16
  cmpne $m6, $m6, $mzero
  or $m0, $m0, $m6
  LEAVE
  bri pack_double
END __muldf3

ESTIMATED __divdf3, WIDE_FRAME
  RANK_OPERANDS
  or $m5, $mzero, INFINITE          // a divisor of zero acts as a factor of infinity, and back
  sub $m6, $m5, $m6
  EXTREME_PRODUCTS 11, double
  ENTER
  UNPACK_AND_NORMALISE
  sub $m4, $m4, $m6
  add $m4, $m4, 1023 + 63 - 56
  setzi $m6, 1
  SHIFT_RIGHT_STICKY $m3, $m2, $m6, $m7
  setzi $m6, 1
  SHIFT_RIGHT_STICKY $m1, $m0, $m6, $m7
  mov $m8, $m0
  mov $m9, $m1
  setzi $m0, 0
  setzi $m1, 0
  setzi $m6, 56
1:
  SHIFT_LEFT $m1, $m0, 1, $m7
  TRY_DIVISOR $m9, $m8, $m0, $m7
  SHIFT_LEFT $m9, $m8, 1, $m7
  brnzdec $m6, 1b
  or $m8, $m8, $m9
  cmpne $m8, $m8, $mzero
  or $m0, $m0, $m8
  LEAVE
  bri pack_double
END __divdf3

ESTIMATED __extendsfdf2
  mov $m1, $m0
  brz $mworker_base, 1f
  atom $m1, $a0
1:
  shl $m2, $m1, 1
  or $m3, $mzero, 0xff000000
  cmpult $m2, $m3, $m2
  brnz $m2, nan_double
  SIGN_OF $m5, $m1
  UNPACK_SINGLE $m1, $m4, $m2
  cmpeq $m2, $m4, 0xff
  brnz $m2, infinite_double
  setzi $m0, 0
  add $m4, $m4, SINGLE_TO_DOUBLE
  bri pack_double
END __extendsfdf2

ESTIMATED __truncdfsf2
  IF_NAN $m1, $m0, 1f
  SIGN_OF $m5, $m1
  UNPACK_DOUBLE $m1, $m0, $m4, $m2
  add $m4, $m4, -SINGLE_TO_DOUBLE
  bri pack_float
1:
  or $m0, $mzero, 0x7fc00000
  bri return_float
END __truncdfsf2

ESTIMATED __floatunsidf
  FROM_INTEGER 0, 1023, pack_double
END __floatunsidf

ESTIMATED __floatsidf
  FROM_INTEGER 1, 1023, pack_double
END __floatsidf

HELPER double_to_integer
  shrs $m5, $m1, 31
  UNPACK_DOUBLE $m1, $m0, $m4, $m2
  TO_INTEGER $m1, 1023
END double_to_integer

ESTIMATED __fixdfsi
  bri double_to_integer
END __fixdfsi

ESTIMATED __fixunsdfsi
  bri double_to_integer
END __fixunsdfsi

// Rounds a * b + c once.
ESTIMATED fmaf, WIDE_FRAME
  f32v2class $a3, $a0:1
  { atom $m0, $a3 ; f32class $a3, $a2 }
  atom $m2, $a3
  and $m1, $m0, 0xff
  shr $m0, $m0, 8
  min $m0, $m0, $m1
  cmpult $m0, $m0, TFPU_CLASS_NEG_NORM
  brnz $m0, 1f
  cmpult $m0, $m2, TFPU_CLASS_NEG_ZERO
  brnz $m0, 2f
  cmpult $m0, $m2, TFPU_CLASS_NEG_NORM
  brnz $m0, 3f
  ENTER
  atom $m1, $a0
  atom $m3, $a1
  MULTIPLY_SINGLES
  atom $m3, $a2
  setzi $m2, 0
  SIGN_OF $m7, $m3
  UNPACK_SINGLE $m3, $m6, $m8
  ADD_UNPACKED
  LEAVE
  bri pack_float
1:                                  // the product is zero, infinite or NaN, and so exact
  f32mul $a0, $a0, $a1
  f32add $a0, $a0, $a2
  br $lr
2:                                  // c is infinite or NaN
  f32add $a0, $a2, $a2
  br $lr
3:                                  // c is zero
  f32mul $a0, $a0, $a1
  br $lr
END fmaf
