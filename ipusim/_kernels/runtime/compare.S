// Comparisons of $a0 with $a1 that raise no flag for a quiet NaN, as the tile's own would. $m0
// becomes all ones or 0. They change only $m1, $m2, $a0 and $a2, and take 8 turns with a NaN,
// otherwise 9, or 10 where the answer is the opposite of an instruction's.

#include "routine.h"

.macro COMPARE with_nan, instruction, second, opposite=0
  f32class $a2, $a0
  { atom $m1, $a2 ; f32class $a2, $a1 }
  atom $m2, $a2
  min $m1, $m1, $m2
  cmpult $m1, $m1, TFPU_CLASS_QNAN + 1
  brnz $m1, 1f
  \instruction $a0, $a0, \second
  .if \opposite
    not $a0, $a0
  .endif
  atom $m0, $a0
  br $lr
1:
  add $m0, $mzero, -\with_nan
  { br $lr ; f32min $a0, $a0, $a1 }   // a signalling NaN still raises its flag
.endm

ROUTINE __strict_f32cmp_oeq
  COMPARE 0, f32cmpeq, $a1
END __strict_f32cmp_oeq

ROUTINE __strict_f32cmp_ogt
  COMPARE 0, f32cmpgt, $a1
END __strict_f32cmp_ogt

ROUTINE __strict_f32cmp_oge
  COMPARE 0, f32cmpge, $a1
END __strict_f32cmp_oge

ROUTINE __strict_f32cmp_olt
  COMPARE 0, f32cmplt, $a1
END __strict_f32cmp_olt

ROUTINE __strict_f32cmp_ole
  COMPARE 0, f32cmple, $a1
END __strict_f32cmp_ole

ROUTINE __strict_f32cmp_one
  COMPARE 0, f32cmpeq, $a1, 1
END __strict_f32cmp_one

ROUTINE __strict_f32cmp_ord
  COMPARE 0, f32cmpeq, $a0
END __strict_f32cmp_ord

ROUTINE __strict_f32cmp_ueq
  COMPARE 1, f32cmpne, $a1, 1
END __strict_f32cmp_ueq

ROUTINE __strict_f32cmp_ugt
  COMPARE 1, f32cmple, $a1, 1
END __strict_f32cmp_ugt

ROUTINE __strict_f32cmp_uge
  COMPARE 1, f32cmplt, $a1, 1
END __strict_f32cmp_uge

ROUTINE __strict_f32cmp_ult
  COMPARE 1, f32cmpge, $a1, 1
END __strict_f32cmp_ult

ROUTINE __strict_f32cmp_ule
  COMPARE 1, f32cmpgt, $a1, 1
END __strict_f32cmp_ule

ROUTINE __strict_f32cmp_une
  COMPARE 1, f32cmpne, $a1
END __strict_f32cmp_une

ROUTINE __strict_f32cmp_uno
  COMPARE 1, f32cmpne, $a0
END __strict_f32cmp_uno
