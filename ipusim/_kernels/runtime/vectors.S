// libm for halves and vectors: the function for floats, lane by lane. That call takes over $m10,
// and marks the cycles as an estimate.

#include "routine.h"

#define FRAME 40
#define FIRST 0
#define SECOND 8
#define RESULTS 16
#define LINK 32

.macro LOAD_LANE register, operand, lane, bytes
  .if \bytes == 2
    ldb16 \register, $sp, $mzero, \operand / 2 + \lane
    f16tof32 \register, \register
  .else
    ld32 \register, $sp, $mzero, \operand / 4 + \lane
  .endif
.endm

.macro EACH_LANE function, operands, lanes, bytes
  add $sp, $sp, -FRAME
  st32 $lr, $sp, $mzero, LINK / 4
  st64 $a0:1, $sp, $mzero, FIRST / 8
  .if \operands == 2 && \lanes * \bytes == 8
    st64 $a2:3, $sp, $mzero, SECOND / 8
  .elseif \operands == 2
    st32 $a1, $sp, $mzero, SECOND / 4
  .endif
  .irp lane, 0, 1, 2, 3
    .if \lane < \lanes
      LOAD_LANE $a0, FIRST, \lane, \bytes
      .if \operands == 2
        LOAD_LANE $a1, SECOND, \lane, \bytes
      .endif
      call $lr, \function
      st32 $a0, $sp, $mzero, RESULTS / 4 + \lane
    .endif
  .endr
  .if \lanes == 1
    f32tof16 $a0, $a0
  .else
    ld64 $a0:1, $sp, $mzero, RESULTS / 8
    .if \lanes == 4
      ld64 $a2:3, $sp, $mzero, RESULTS / 8 + 1
      f32v4tof16 $a0:1, $a0:3
    .elseif \bytes == 2
      f32v2tof16 $a0, $a0:1
    .endif
  .endif
  ld32 $lr, $sp, $mzero, LINK / 4
  add $sp, $sp, FRAME
  br $lr
.endm

ROUTINE half_sin, FRAME
  EACH_LANE sinf, 1, 1, 2
END half_sin

ROUTINE half2_sin, FRAME
  EACH_LANE sinf, 1, 2, 2
END half2_sin

ROUTINE half4_sin, FRAME
  EACH_LANE sinf, 1, 4, 2
END half4_sin

ROUTINE float2_sin, FRAME
  EACH_LANE sinf, 1, 2, 4
END float2_sin

ROUTINE half_cos, FRAME
  EACH_LANE cosf, 1, 1, 2
END half_cos

ROUTINE half2_cos, FRAME
  EACH_LANE cosf, 1, 2, 2
END half2_cos

ROUTINE half4_cos, FRAME
  EACH_LANE cosf, 1, 4, 2
END half4_cos

ROUTINE float2_cos, FRAME
  EACH_LANE cosf, 1, 2, 4
END float2_cos

ROUTINE half_tan, FRAME
  EACH_LANE tanf, 1, 1, 2
END half_tan

ROUTINE half2_tan, FRAME
  EACH_LANE tanf, 1, 2, 2
END half2_tan

ROUTINE half4_tan, FRAME
  EACH_LANE tanf, 1, 4, 2
END half4_tan

ROUTINE float2_tan, FRAME
  EACH_LANE tanf, 1, 2, 4
END float2_tan

ROUTINE half_log10, FRAME
  EACH_LANE log10f, 1, 1, 2
END half_log10

ROUTINE half2_log10, FRAME
  EACH_LANE log10f, 1, 2, 2
END half2_log10

ROUTINE half4_log10, FRAME
  EACH_LANE log10f, 1, 4, 2
END half4_log10

ROUTINE float2_log10, FRAME
  EACH_LANE log10f, 1, 2, 4
END float2_log10

ROUTINE half_pow, FRAME
  EACH_LANE powf, 2, 1, 2
END half_pow

ROUTINE half2_pow, FRAME
  EACH_LANE powf, 2, 2, 2
END half2_pow

ROUTINE half4_pow, FRAME
  EACH_LANE powf, 2, 4, 2
END half4_pow

ROUTINE float2_pow, FRAME
  EACH_LANE powf, 2, 2, 4
END float2_pow

ROUTINE half_fmod, FRAME
  EACH_LANE fmodf, 2, 1, 2
END half_fmod

ROUTINE half2_fmod, FRAME
  EACH_LANE fmodf, 2, 2, 2
END half2_fmod

ROUTINE half4_fmod, FRAME
  EACH_LANE fmodf, 2, 4, 2
END half4_fmod

ROUTINE float2_fmod, FRAME
  EACH_LANE fmodf, 2, 2, 4
END float2_fmod
