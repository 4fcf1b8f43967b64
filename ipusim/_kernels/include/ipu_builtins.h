// Stands in for the SDK header of this name: builtins that choose their instruction by type.
#pragma once

#include <ipudef.h>

#ifdef __cplusplus

// __builtin_ipu_max, __builtin_ipu_cmplt and the like, made from the instruction table.
#include <ipusim/overloaded_builtins.h>

__IPUSIM_INLINE float2 __builtin_ipu_axpy(float2 y, float2 x) { return __builtin_ipu_f32v2axpy(y, x); }

#define __IPUSIM_LOGIC_OVERLOADS(name)                               \
  int __builtin_ipu_##name(int, int) __IPUSIM_PURE(#name);           \
  float __builtin_ipu_##name(float, float) __IPUSIM_PURE(#name);     \
  float2 __builtin_ipu_##name(float2, float2) __IPUSIM_PURE(#name "64");
__IPUSIM_LOGIC_OVERLOADS(and)
__IPUSIM_LOGIC_OVERLOADS(andc)
__IPUSIM_LOGIC_OVERLOADS(or)
float __builtin_ipu_not(float) __IPUSIM_PURE("not");
float2 __builtin_ipu_not(float2) __IPUSIM_PURE("not64");

#define __IPUSIM_TEST_OVERLOADS(name)                                                         \
  __IPUSIM_INLINE int __builtin_ipu_##name(float x) { return __builtin_ipu_##name##_f32(x); } \
  __IPUSIM_INLINE int2 __builtin_ipu_##name(float2 x) { return __builtin_ipu_##name##_v2f32(x); } \
  __IPUSIM_INLINE short2 __builtin_ipu_##name(half2 x) { return __builtin_ipu_##name##_v2f16(x); } \
  __IPUSIM_INLINE short4 __builtin_ipu_##name(half4 x) { return __builtin_ipu_##name##_v4f16(x); }
__IPUSIM_TEST_OVERLOADS(isfinite)
__IPUSIM_TEST_OVERLOADS(isinf)
__IPUSIM_TEST_OVERLOADS(isnan)

#endif
