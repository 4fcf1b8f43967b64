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

// With NaNs gone, an infinity's rank is the only one whose exponent is all ones: this makes it 0.
.macro ZERO_IF_INFINITE rank, exponent_bits
  shrs \rank, \rank, 32 - \exponent_bits
  add \rank, \rank, 1
.endm

// Deals with infinities, given the operands' ranks in $m4 and $m6. Leaves the first's sign in $m5.
.macro EXTREME_SUMS exponent_bits, width
  ZERO_IF_INFINITE $m4, \exponent_bits
  ZERO_IF_INFINITE $m6, \exponent_bits
  brnz $m6, .Lsecond_finite\@
  SIGN_OF $m5, $m3
  brnz $m4, infinite_\width
  cmpeq $m4, $m1, $m3
  brz $m4, nan_\width
  bri infinite_\width
.Lsecond_finite\@:
  SIGN_OF $m5, $m1
  brz $m4, infinite_\width
.endm

.macro SIGN_OF_PRODUCT
  xor $m5, $m1, $m3
  SIGN_OF $m5, $m5
.endm

// Deals with zeros and infinities, once $m4 and $m6 are 0 for an operand that makes the result
// zero, and a rank of infinity for one that makes it infinite.
.macro EXTREME_PRODUCTS exponent_bits, width
  cmpult $m5, $m6, $m4
  brnz $m5, .Lgreater_first\@
  mov $m5, $m4
  mov $m4, $m6
  mov $m6, $m5
.Lgreater_first\@:
  SIGN_OF_PRODUCT
  ZERO_IF_INFINITE $m4, \exponent_bits
  brnz $m4, .Lfinite\@
  brz $m6, nan_\width
  bri infinite_\width
.Lfinite\@:
  brz $m6, zero_\width
.endm

// The exact product of the singles in $m1 and $m3, with a single's exponent. Uses $m8.
.macro MULTIPLY_SINGLES
  SIGN_OF_PRODUCT
  UNPACK_SINGLE $m1, $m4, $m8
  UNPACK_SINGLE $m3, $m6, $m8
  add $m4, $m4, $m6
  add $m4, $m4, -126
  // The 48-bit product, a byte of one factor at a time.
  shr $m2, $m1, 8
  setzi $m0, 0
  setzi $m1, 0
  .irp byte, 1, 2, 3
    roll8r $m0, $m0, $m1
    shr $m1, $m1, 8
    shr $m8, $m3, 8 * \byte
    and $m8, $m8, 0xff
    mul $m8, $m8, $m2
    add $m1, $m1, $m8
  .endr
.endm

// Normalises, and goes to `zero` or `infinite`, or shifts a subnormal into place and falls through
// with one less than the exponent field in $m4: adding the leading one to it completes it.
.macro FIT_EXPONENT limit, zero, infinite
  or $m2, $m0, $m1
  brz $m2, \zero
  NORMALISE $m1, $m0, $m4, $m2, $m3
  cmpslt $m2, $m4, \limit
  brz $m2, \infinite
  sub $m2, 1, $m4
  max $m2, $m2, 0
  SHIFT_RIGHT_STICKY $m1, $m0, $m2, $m3
  add $m4, $m4, -1
  max $m4, $m4, 0
.endm

// Turns the `bits` dropped from `kept`, in $m2, into 1 if they round it up, else 0.
.macro ROUNDS_UP kept, bits
  and $m3, \kept, 1
  add $m2, $m2, $m3
  add $m2, $m2, (1 << (\bits - 1)) - 1
  shr $m2, $m2, \bits
.endm

// Rounds to a single or a half in $m0. The exponent must have that format's bias.
.macro PACK_NARROW exponent_bits, fraction_bits
  FIT_EXPONENT (1 << \exponent_bits) - 1, .Lpacked\@, .Loverflow\@
  setzi $m2, 32 + 23 - \fraction_bits
  SHIFT_RIGHT_STICKY $m1, $m0, $m2, $m3
  and $m2, $m0, 0xff
  shr $m0, $m0, 8
  shl $m4, $m4, \fraction_bits
  add $m0, $m0, $m4
  ROUNDS_UP $m0, 8
  add $m0, $m0, $m2
  bri .Lpacked\@
.Loverflow\@:
  ldconst $m0, ((1 << \exponent_bits) - 1) << \fraction_bits
.Lpacked\@:
  shr $m5, $m5, 31 - \exponent_bits - \fraction_bits
  or $m0, $m0, $m5
.endm

// Unpacks the integer in $m0, and goes on to `pack`.
.macro FROM_INTEGER signed, bias, pack
  .if \signed
    shrs $m5, $m0, 31
    xor $m0, $m0, $m5
    sub $m0, $m0, $m5
    shl $m5, $m5, 31
  .else
    setzi $m5, 0
  .endif
  setzi $m1, 0
  setzi $m4, \bias + 63
  bri \pack
.endm

// Returns the number rounded toward zero, negated if $m5 is all ones. C leaves the result
// undefined where it does not fit.
.macro TO_INTEGER high, bias
  sub $m4, \bias + 31, $m4
  shr $m0, \high, $m4
  shr $m4, $m4, 5
  movnz $m0, $m4, $mzero
  xor $m0, $m0, $m5
  sub $m0, $m0, $m5
  br $lr
.endm
