// A plane rotation of two rows of floats: u = c x - s y and v = s x + c y.
//
// Each worker has `share` pairs of elements. $TAS holds c, and f32v2axpy gives the result of the
// f32v2axpy before it.

#ifndef NAME
#define NAME rotation
#endif

#include "common.h"

#define STATE_COSINE_AND_SINE 0
#define STATE_X 1
#define STATE_Y 2
#define STATE_U 3
#define STATE_V 4
#define STATE_PAIRS 5
#define STATE_SHARE 6

#define X $m0
#define Y $m1
#define U $m2
#define V $m3
#define COUNT $m4
#define OFFSET $m5

BEGIN_KERNEL
  GET_WORKER OFFSET
  ld32 SPARE, STATE(STATE_SHARE)
  mul OFFSET, OFFSET, SPARE
  ld32 COUNT, STATE(STATE_PAIRS)
  sub COUNT, COUNT, OFFSET
  min COUNT, COUNT, SPARE
  sub COUNT, COUNT, 1
  brneg COUNT, .Ldone
  shl OFFSET, OFFSET, 3
  ld32 X, STATE(STATE_COSINE_AND_SINE)
  ld64 $a6:7, X, $mzero, 0
  { ld32 X, STATE(STATE_X); uput $TAS, $a6 }
  { ld32 Y, STATE(STATE_Y); f32sub $a6, $azero, $a7 }
  ld64step $a2:3, OFFSET, Y+=, 1
  { ld64step $a0:1, OFFSET, X+=, 1; f32v2mul $a4:5, $a6:B, $a2:3 }
  { ld32 U, STATE(STATE_U); f32v2axpy $azeros, $a0:1, $a4:5 }
  { ld32 V, STATE(STATE_V); f32v2mul $a0:1, $a7:B, $a0:1 }
  REPEAT COUNT
    { ld64step $a0:1, OFFSET, X+=, 1; f32v2axpy $a4:5, $a2:3, $a0:1 }
    { ld64step $a2:3, OFFSET, Y+=, 1; fnop }
    { st64step $a4:5, OFFSET, U+=, 1; f32v2mul $a4:5, $a6:B, $a2:3 }
    { nop; f32v2axpy $a4:5, $a0:1, $a4:5 }
    { st64step $a4:5, OFFSET, V+=, 1; f32v2mul $a0:1, $a7:B, $a0:1 }
  END_REPEAT COUNT
  f32v2axpy $a4:5, $a2:3, $a0:1
  { st64 $a4:5, OFFSET, U, 0; f32v2axpy $a4:5, $azeros, $azeros }
  st64 $a4:5, OFFSET, V, 0
.Ldone:
END_KERNEL
