// popops::checkAccuracyWhenCastComputeImpl<float, half>, which PopLibs' assembly calls: is the error
// of rounding $a0 to half below abs($a0) * $a1? It leaves $FP_CTL zero, for its caller to restore.

#include "routine.h"

ESTIMATED _ZN6popops32checkAccuracyWhenCastComputeImplIfDhEEbT_f
  uput $FP_CTL, $azero
  f32tof16 $a2, $a0
  f16tof32 $a2, $a2
  f32sub $a2, $a2, $a0
  f32absadd $a2, $a2, $azero
  f32absadd $a0, $a0, $azero
  f32mul $a0, $a0, $a1
  f32cmplt $a0, $a2, $a0
  atom $m0, $a0
  and $m0, $m0, 1
  br $lr
END _ZN6popops32checkAccuracyWhenCastComputeImplIfDhEEbT_f
