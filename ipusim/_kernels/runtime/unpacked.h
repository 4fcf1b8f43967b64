// Floats taken apart. An unpacked number is a 64-bit significand, a sign in bit 31 of a register,
// and the exponent that a double would have if bit 63 were the leading one. Bit 0 is sticky: it
// stands for all that was shifted out. The first operand and the result are $m1:$m0, $m4 and $m5.

#define SIGN 0x80000000
#define SINGLE_TO_DOUBLE (1023 - 127)

.macro SIGN_OF sign, word
  shr \sign, \word, 31
  shl \sign, \sign, 31
.endm

.macro DOUBLE_EXPONENT exponent, high
  shr \exponent, \high, 20
  and \exponent, \exponent, 0x7ff
.endm

// Sets the leading one, or gives a subnormal the least exponent.
.macro REVEAL high, exponent, scratch
  cmpne \scratch, \exponent, $mzero
  shl \scratch, \scratch, 31
  shl \high, \high, 1
  shr \high, \high, 1
  or \high, \high, \scratch
  max \exponent, \exponent, 1
.endm

.macro UNPACK_DOUBLE high, low, exponent, scratch
  DOUBLE_EXPONENT \exponent, \high
  SHIFT_LEFT \high, \low, 11, \scratch
  REVEAL \high, \exponent, \scratch
.endm

// Leaves the exponent as a single's.
.macro UNPACK_SINGLE word, exponent, scratch
  shr \exponent, \word, 23
  and \exponent, \exponent, 0xff
  shl \word, \word, 8
  REVEAL \word, \exponent, \scratch
.endm

// Brings the leading one of a significand that is not zero to bit 63.
.macro NORMALISE high, low, exponent, count, scratch
  brnz \high, .Lhigh_word\@
  mov \high, \low
  setzi \low, 0
  add \exponent, \exponent, -32
.Lhigh_word\@:
  clz \count, \high
  brz \count, .Lnormal\@
  sub \exponent, \exponent, \count
  shl \high, \high, \count
  sub \scratch, 32, \count
  shr \scratch, \low, \scratch
  or \high, \high, \scratch
  shl \low, \low, \count
.Lnormal\@:
.endm

// By the register `count`, which is lost.
.macro SHIFT_RIGHT_STICKY high, low, count, scratch
  min \count, \count, 63
  cmpult \scratch, \count, 32
  brnz \scratch, .Lwithin_word\@
  cmpne \scratch, \low, $mzero
  or \low, \high, \scratch
  setzi \high, 0
  add \count, \count, -32
.Lwithin_word\@:
  brz \count, .Lshifted\@
  sub \scratch, 32, \count
  shl \scratch, \low, \scratch
  cmpne \scratch, \scratch, $mzero
  shr \low, \low, \count
  or \low, \low, \scratch
  sub \scratch, 32, \count
  shl \scratch, \high, \scratch
  or \low, \low, \scratch
  shr \high, \high, \count
.Lshifted\@:
.endm

.macro SWAP first, second
  mov $m8, \first
  mov \first, \second
  mov \second, $m8
.endm

// Adds $m3:$m2, with exponent $m6 and sign $m7, to the first operand. Uses $m8.
.macro ADD_UNPACKED
  cmpslt $m8, $m4, $m6
  brz $m8, .Lordered\@
  SWAP $m0, $m2
  SWAP $m1, $m3
  SWAP $m4, $m6
  SWAP $m5, $m7
.Lordered\@:
  // Two bits of room, for a carry and a sign.
  add $m4, $m4, 2
  sub $m6, $m4, $m6
  SHIFT_RIGHT_STICKY $m3, $m2, $m6, $m8
  setzi $m6, 2
  SHIFT_RIGHT_STICKY $m1, $m0, $m6, $m8
  xnor $m6, $m5, $m7
  shrs $m6, $m6, 31
  APPLY_SIGN $m3, $m2, $m6, $m8
  SUBTRACT $m1, $m0, $m3, $m2, $m8
  or $m8, $m0, $m1
  brnz $m8, .Lnot_zero\@
  and $m5, $m5, $m7
.Lnot_zero\@:
  shrs $m6, $m1, 31
  APPLY_SIGN $m1, $m0, $m6, $m8
  shl $m6, $m6, 31
  xor $m5, $m5, $m6
.endm

// A word that orders magnitudes against 0 and INFINITE: the high word without its sign, with a
// last bit for the low word.
#define INFINITE 0xffe00000
.macro RANK rank, high, low, scratch
  shl \rank, \high, 1
  cmpne \scratch, \low, $mzero
  or \rank, \rank, \scratch
.endm

.macro IF_NAN high, low, then
  RANK $m4, \high, \low, $m6
  or $m6, $mzero, INFINITE
  cmpult $m6, $m6, $m4
  brnz $m6, \then
.endm
