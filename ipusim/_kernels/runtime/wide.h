// Arithmetic on 64-bit integers in two registers, for routines that also need $m7 to $m9.

#define WIDE_FRAME 32               // the three registers, then four free words
#define FREE_WORD 4

.macro ENTER
  add $sp, $sp, -WIDE_FRAME
  st32 $m7, $sp, $mzero, 0
  st32 $m8, $sp, $mzero, 1
  st32 $m9, $sp, $mzero, 2
.endm

.macro LEAVE
  ld32 $m7, $sp, $mzero, 0
  ld32 $m8, $sp, $mzero, 1
  ld32 $m9, $sp, $mzero, 2
  add $sp, $sp, WIDE_FRAME
.endm

// By a constant from 1 to 31.
.macro SHIFT_LEFT high, low, by, scratch
  shl \high, \high, \by
  shr \scratch, \low, 32 - \by
  or \high, \high, \scratch
  shl \low, \low, \by
.endm

.macro SUBTRACT high, low, other_high, other_low, scratch
  cmpult \scratch, \low, \other_low
  sub \low, \low, \other_low
  sub \high, \high, \other_high
  sub \high, \high, \scratch
.endm

// Negates if `sign` is all ones, and does nothing if it is 0.
.macro APPLY_SIGN high, low, sign, scratch
  xor \high, \high, \sign
  xor \low, \low, \sign
  SUBTRACT \high, \low, \sign, \sign, \scratch
.endm

// One step of long division by $m3:$m2: if that fits, takes it off and sets bit 0 of `quotient`.
.macro TRY_DIVISOR high, low, quotient, scratch
  cmpult \scratch, \high, $m3
  brnz \scratch, .Ltoo_small\@
  cmpne \scratch, \high, $m3
  brnz \scratch, .Lfits\@
  cmpult \scratch, \low, $m2
  brnz \scratch, .Ltoo_small\@
.Lfits\@:
  SUBTRACT \high, \low, $m3, $m2, \scratch
  or \quotient, \quotient, 1
.Ltoo_small\@:
.endm
