// sinf, cosf and tanf of $a0, over the whole range of a float.

#include "routine.h"

#define SINE 0
#define COSINE 1
#define TANGENT 2

ESTIMATED sinf
  setzi $m0, SINE
  bri circular_function
END sinf

ESTIMATED cosf
  setzi $m0, COSINE
  bri circular_function
END cosf

ESTIMATED tanf
  setzi $m0, TANGENT
  bri circular_function
END tanf

#define FRAME 16
#define FUNCTION 2
#define ARGUMENT 3
#define quadrant m2

// Writes |x| as r + quadrant * pi/2, with |r| at most pi/4, and takes the sine and cosine of r.
HELPER circular_function, FRAME
  add $sp, $sp, -FRAME
  st32 $m0, $sp, $mzero, FUNCTION
  { atom $m0, $a0 ; f32absadd $a0, $a0, $azero }
  st32 $m0, $sp, $mzero, ARGUMENT
  shr $m1, $m0, 23
  and $m1, $m1, 0xff
  cmpult $m2, $m1, 127 + 7
  brz $m2, .Llarge

  // Below 128 the quadrant has 7 bits, so its products with 17-bit pieces of pi/2 are exact.
  ldconst $a1, 0x3f22f983           // 2/pi
  f32mul $a1, $a1, $a0
  f32int $a1, $a1, TFPU_ROUND_EVEN
  f32toui32 $a2, $a1
  atom $quadrant, $a2
  .irp piece, 0x3fc90f80, 0x37354400, 0x2e85a309
    ldconst $a2, \piece
    f32mul $a2, $a2, $a1
    f32sub $a0, $a0, $a2
  .endr

.Lreduced:
  { setzi $m0, circular_series ; f32mul $a1, $a0, $a0 }
  ld64 $a2:3, $m0, $mzero, 0
  .irp term, 1, 2, 3
    { ld64 $a4:5, $m0, $mzero, \term ; f32v2mul $a2:3, $a1:B, $a2:3 }
    f32v2add $a2:3, $a2:3, $a4:5
  .endr
  { ld32 $m0, $sp, $mzero, FUNCTION ; f32v2mul $a2:3, $a1:B, $a2:3 }
  { ld32 $m1, $sp, $mzero, ARGUMENT ; or $a1, $azero, 0x3f800000 }
  { cmpeq $m3, $m0, TANGENT ; f32v2mul $a2:3, $a2:3, $a0:1 }
  { brnz $m3, .Ltangent ; f32v2add $a0:1, $a0:1, $a2:3 }

  // The cosine is the sine a quadrant later, and ignores the argument's sign.
  st64 $a0:1, $sp, $mzero, 0
  add $quadrant, $quadrant, $m0
  movnz $m1, $m0, $mzero
  and $m3, $quadrant, 1
  ld32 $m3, $sp, $mzero, $m3
  shl $quadrant, $quadrant, 30
.Lapply_sign:
  xor $m1, $m1, $quadrant
  shr $m1, $m1, 31
  shl $m1, $m1, 31
  xor $m3, $m3, $m1
  st32 $m3, $sp, $mzero, 0
  ld32 $a0, $sp, $mzero, 0
.Lreturn:
  add $sp, $sp, FRAME
  br $lr

.Ltangent:
  shl $quadrant, $quadrant, 31
  brz $quadrant, 1f
  roll32 $a0:1, $a0:1, $a0:1
1:
  f32div $a0, $a0, $a1
  atom $m3, $a0
  bri .Lapply_sign

.Lnot_finite:
  f32sub $a0, $a0, $a0
  bri .Lreturn

  // Multiplies the significand by the eleven bytes of 2/pi that matter at this exponent, lowest
  // first, and keeps 64 bits of the fraction of a full turn in $m6 and $m5.
.Llarge:
  cmpeq $m2, $m1, 0xff
  brnz $m2, .Lnot_finite
  shl $m0, $m0, 8
  or $m0, $m0, 0x80000000
  shr $m0, $m0, 8
  add $m1, $m1, -120
  st32 $m1, $sp, $mzero, 0
  shr $m1, $m1, 3
  setzi $m2, two_over_pi
  add $m1, $m1, $m2
  setzi $m2, 0
  setzi $m3, 10
  setzi $m5, 0
  setzi $m6, 0
1:
  ldz8 $m4, $m1, $mzero, $m3
  mul $m4, $m4, $m0
  shr $m2, $m2, 8
  add $m2, $m2, $m4
  roll8r $m5, $m5, $m6
  roll8r $m6, $m6, $m2
  brnzdec $m3, 1b

  // Shift by the rest of the exponent. The top two bits, rounded, are the quadrant.
  ld32 $m1, $sp, $mzero, 0
  and $m1, $m1, 7
  shl $quadrant, $m6, $m1
  shr $quadrant, $quadrant, 29
  add $quadrant, $quadrant, 1
  shr $quadrant, $quadrant, 1
  add $m1, $m1, 2
  shl $m6, $m6, $m1
  sub $m3, 32, $m1
  shr $m3, $m5, $m3
  or $m6, $m6, $m3
  shl $m5, $m5, $m1
  st32 $m6, $sp, $mzero, 0
  st32 $m5, $sp, $mzero, 1
  { ld64 $a0:1, $sp, $mzero, 0 ; or $a2, $azero, 0x2f800000 }   // 2^-32
  f32fromi32 $a0, $a0
  f32fromui32 $a1, $a1
  f32mul $a1, $a1, $a2
  f32add $a0, $a0, $a1
  ldconst $a2, 0x2fc90fdb           // pi/2 * 2^-32
  f32mul $a0, $a0, $a2
  bri .Lreduced
END circular_function

.section .rodata.circular_function, "a", @progbits
.p2align 3
// Least-squares fits of sin(r)/r - 1 and cos(r) - 1, from the term in r^8 down to that in r^2.
circular_series:
  .long 0x363662b9, 0x37cc8d06
  .long 0xb95007a6, 0xbab60406
  .long 0x3c088884, 0x3d2aaa9e
  .long 0xbe2aaaab, 0xbf000000
// Four bytes before the binary point, and 24 after it.
two_over_pi:
  .byte 0, 0, 0, 0, 0xa2, 0xf9, 0x83, 0x6e, 0x4e, 0x44, 0x15, 0x29, 0xfc, 0x27
  .byte 0x57, 0xd1, 0xf5, 0x34, 0xdd, 0xc0, 0xdb, 0x62, 0x95, 0x99, 0x3c, 0x43, 0x90, 0x41
