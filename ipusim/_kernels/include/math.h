// Adds to the C library's header what the SDK's has for half.
#pragma once

// `const double pi = acos(-1)` needs clang to fold the call. It folds these only as plain calls,
// which a label makes them.
#ifdef __cplusplus
extern "C" {
double acos(double) __asm__("acos"), asin(double) __asm__("asin");
float acosf(float) __asm__("acosf"), asinf(float) __asm__("asinf");
double atan2(double, double) __asm__("atan2");
float atan2f(float, float) __asm__("atan2f");
}
#define __builtin_acos(x) ::acos(x)
#define __builtin_acosf(x) ::acosf(x)
#define __builtin_asin(x) ::asin(x)
#define __builtin_asinf(x) ::asinf(x)
#define __builtin_atan2(y, x) ::atan2(y, x)
#define __builtin_atan2f(y, x) ::atan2f(y, x)
#endif

#include_next <math.h>

#define __IPUSIM_EXTREMES(type)                                               \
  __IPUSIM_INLINE __ipu_##type type##_fmax(__ipu_##type x, __ipu_##type y) {  \
    return __builtin_elementwise_maxnum(x, y);                                \
  }                                                                           \
  __IPUSIM_INLINE __ipu_##type type##_fmin(__ipu_##type x, __ipu_##type y) {  \
    return __builtin_elementwise_minnum(x, y);                                \
  }
__IPUSIM_EXTREMES(half2)
__IPUSIM_EXTREMES(half4)
__IPUSIM_EXTREMES(float2)

#ifdef __cplusplus
extern "C++" {

// A half converts to float and to double equally well, so a call would be ambiguous without these.
// They are templates so that nothing else converts to half.
template <typename Value> struct __ipu_if_half {};
template <> struct __ipu_if_half<half> { typedef half type; };

#define __IPUSIM_HALF_TEMPLATE \
  template <typename Value, typename = typename __ipu_if_half<Value>::type> __IPUSIM_INLINE
#define __IPUSIM_HALF_1(name, function) \
  __IPUSIM_HALF_TEMPLATE half name(Value x) { return function(x); }
#define __IPUSIM_HALF_2(name, function) \
  __IPUSIM_HALF_TEMPLATE half name(Value x, Value y) { return function(x, y); }

__IPUSIM_HALF_1(ceil, __builtin_elementwise_ceil)
__IPUSIM_HALF_1(exp, __builtin_elementwise_exp)
__IPUSIM_HALF_1(exp2, __builtin_elementwise_exp2)
__IPUSIM_HALF_1(floor, __builtin_elementwise_floor)
__IPUSIM_HALF_1(log, __builtin_elementwise_log)
__IPUSIM_HALF_1(log2, __builtin_elementwise_log2)
__IPUSIM_HALF_1(nearbyint, __builtin_elementwise_nearbyint)
__IPUSIM_HALF_1(rint, __builtin_elementwise_rint)
__IPUSIM_HALF_1(round, __builtin_elementwise_round)
__IPUSIM_HALF_1(sqrt, __builtin_elementwise_sqrt)
__IPUSIM_HALF_1(tanh, __builtin_elementwise_tanh)
__IPUSIM_HALF_1(trunc, __builtin_elementwise_trunc)
__IPUSIM_HALF_1(fabs, __builtin_elementwise_abs)
__IPUSIM_HALF_1(abs, __builtin_elementwise_abs)
__IPUSIM_HALF_1(acos, acosf)
__IPUSIM_HALF_1(acosh, acoshf)
__IPUSIM_HALF_1(asin, asinf)
__IPUSIM_HALF_1(asinh, asinhf)
__IPUSIM_HALF_1(atan, atanf)
__IPUSIM_HALF_1(atanh, atanhf)
__IPUSIM_HALF_1(cbrt, cbrtf)
__IPUSIM_HALF_1(cos, cosf)
__IPUSIM_HALF_1(cosh, coshf)
__IPUSIM_HALF_1(erf, erff)
__IPUSIM_HALF_1(erfc, erfcf)
__IPUSIM_HALF_1(expm1, expm1f)
__IPUSIM_HALF_1(lgamma, lgammaf)
__IPUSIM_HALF_1(log10, log10f)
__IPUSIM_HALF_1(log1p, log1pf)
__IPUSIM_HALF_1(sin, sinf)
__IPUSIM_HALF_1(sinh, sinhf)
__IPUSIM_HALF_1(tan, tanf)
__IPUSIM_HALF_1(tgamma, tgammaf)
__IPUSIM_HALF_2(copysign, __builtin_elementwise_copysign)
__IPUSIM_HALF_2(fmax, __builtin_elementwise_maxnum)
__IPUSIM_HALF_2(fmin, __builtin_elementwise_minnum)
__IPUSIM_HALF_2(atan2, atan2f)
__IPUSIM_HALF_2(fdim, fdimf)
__IPUSIM_HALF_2(fmod, fmodf)
__IPUSIM_HALF_2(hypot, hypotf)
__IPUSIM_HALF_2(pow, powf)
__IPUSIM_HALF_2(remainder, remainderf)

#define __IPUSIM_HALF_TEST(name) \
  __IPUSIM_HALF_TEMPLATE bool name(Value x) { return __builtin_##name(float(x)); }
__IPUSIM_HALF_TEST(isfinite)
__IPUSIM_HALF_TEST(isinf)
__IPUSIM_HALF_TEST(isnan)
__IPUSIM_HALF_TEST(signbit)

__IPUSIM_HALF_TEMPLATE half pow(Value x, int y) { return powf(x, y); }
__IPUSIM_HALF_TEMPLATE half ldexp(Value x, int exponent) { return ldexpf(x, exponent); }
__IPUSIM_HALF_TEMPLATE half fma(Value x, Value y, Value z) {
  return __builtin_elementwise_fma(x, y, z);
}
__IPUSIM_HALF_TEMPLATE long lround(Value x) { return lroundf(x); }
__IPUSIM_HALF_TEMPLATE long lrint(Value x) { return lrintf(x); }
}
#endif
