// Comparisons of the doubles in $m0:1 and $m2:3. The caller tests $m0 against 0.

#include "routine.h"
#include "wide.h"
#include "unpacked.h"

// Sign and magnitude become a signed integer of the same order, with one zero.
.macro ORDINAL high, low
  shrs $m4, \high, 31
  shl \high, \high, 1
  shr \high, \high, 1
  APPLY_SIGN \high, \low, $m4, $m6
.endm

// Gives -1, 0 or 1 as the first is less, equal or greater, or $m5 if either is a NaN.
HELPER compare_doubles
  IF_NAN $m1, $m0, 1f
  IF_NAN $m3, $m2, 1f
  ORDINAL $m1, $m0
  ORDINAL $m3, $m2
  cmpslt $m5, $m3, $m1
  cmpslt $m4, $m1, $m3
  sub $m5, $m5, $m4
  brnz $m5, 1f
  cmpult $m5, $m2, $m0
  cmpult $m4, $m0, $m2
  sub $m5, $m5, $m4
1:
  mov $m0, $m5
  br $lr
END compare_doubles

ESTIMATED __eqdf2
  add $m5, $mzero, 1
  bri compare_doubles
END __eqdf2

ESTIMATED __nedf2
  add $m5, $mzero, 1
  bri compare_doubles
END __nedf2

ESTIMATED __ltdf2
  add $m5, $mzero, 1
  bri compare_doubles
END __ltdf2

ESTIMATED __ledf2
  add $m5, $mzero, 1
  bri compare_doubles
END __ledf2

ESTIMATED __gtdf2
  add $m5, $mzero, -1
  bri compare_doubles
END __gtdf2

ESTIMATED __gedf2
  add $m5, $mzero, -1
  bri compare_doubles
END __gedf2

ESTIMATED __unorddf2
  IF_NAN $m1, $m0, 1f
  IF_NAN $m3, $m2, 1f
1:
  mov $m0, $m6
  br $lr
END __unorddf2
