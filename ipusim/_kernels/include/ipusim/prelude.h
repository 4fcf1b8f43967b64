// What popc knows with no #include. Every C and C++ file starts with this.
#pragma once
#pragma clang system_header

#define __IPUSIM_INLINE static inline __attribute__((always_inline))

// Where the C++ library would throw, as in std::array::at, the tile stops.
#define _LIBCPP_VERBOSE_ABORT(...) __builtin_abort()

typedef __fp16 half;
typedef __SIZE_TYPE__ size_t;

// <ipudef.h> gives these their public names, which a file is free to define for itself.
#define __IPUSIM_VECTOR(name, element, lanes)                                              \
  typedef element __ipu_##name##lanes __attribute__((                                      \
      vector_size(lanes * sizeof(element)),                                                \
      aligned(lanes * sizeof(element) < 8 ? lanes * sizeof(element) : 8)));
#define __IPUSIM_VECTORS(name, element) \
  __IPUSIM_VECTOR(name, element, 2) __IPUSIM_VECTOR(name, element, 4)

__IPUSIM_VECTORS(half, half)
__IPUSIM_VECTOR(half, half, 8)
__IPUSIM_VECTORS(float, float)
__IPUSIM_VECTORS(char, char)
__IPUSIM_VECTORS(uchar, unsigned char)
__IPUSIM_VECTORS(short, short)
__IPUSIM_VECTORS(ushort, unsigned short)
__IPUSIM_VECTORS(int, int)
__IPUSIM_VECTORS(uint, unsigned)
__IPUSIM_VECTORS(long, long)
__IPUSIM_VECTOR(longlong, long long, 2)

// One builtin for each instruction that computes a value, made from the instruction table.
#include <ipusim/instruction_builtins.h>

// The rest differ from their instructions in their types or in the order of their operands.
#define __IPUSIM_PURE(mnemonic) __asm__("ipu." mnemonic) __attribute__((const))

void *__builtin_ipu_get_vertex_base(void) __IPUSIM_PURE("vertex_base");
__ipu_uint2 __builtin_ipu_tapack(const void *, const void *, const void *) __IPUSIM_PURE("tapack");

unsigned __builtin_ipu_get(unsigned) __asm__("ipu.get");
unsigned __builtin_ipu_uget(unsigned) __asm__("ipu.uget");
float __builtin_ipu_ugetf(unsigned) __asm__("ipu.uget");
void __ipu_put(unsigned, unsigned) __asm__("ipu.put");
void __ipu_uput(unsigned, unsigned) __asm__("ipu.uput");
void __ipu_uputf(unsigned, float) __asm__("ipu.uput");
unsigned __ipu_get_fixed(unsigned) __IPUSIM_PURE("get");

__IPUSIM_INLINE void __builtin_ipu_put(unsigned value, unsigned index) { __ipu_put(index, value); }
__IPUSIM_INLINE void __builtin_ipu_uputf(float value, unsigned index) { __ipu_uputf(index, value); }

// A float goes to the register as its bits.
#define __builtin_ipu_uput(value, index) \
  _Generic((value), float: __ipu_uputf, default: __ipu_uput)(index, value)

__IPUSIM_INLINE unsigned __builtin_ipu_get_scount_l(void) { return __builtin_ipu_get(__ipu_COUNT_L); }
__IPUSIM_INLINE unsigned __builtin_ipu_get_scount_u(void) { return __builtin_ipu_get(__ipu_COUNT_U); }
__IPUSIM_INLINE unsigned __builtin_ipu_get_worker_id(void) { return __ipu_get_fixed(__ipu_WSR) & 7; }

// As under popc, this is register 3, which holds the tile's number only for the supervisor.
__IPUSIM_INLINE unsigned __builtin_ipu_get_tile_id(void) { return __ipu_get_fixed(3); }

// The instruction scales its first source by $TAS, and the builtin its second.
__ipu_float2 __ipu_f32v2axpy(__ipu_float2, __ipu_float2) __asm__("ipu.f32v2axpy");
__IPUSIM_INLINE __ipu_float2 __builtin_ipu_f32v2axpy(__ipu_float2 y, __ipu_float2 x) {
  return __ipu_f32v2axpy(x, y);
}

// These are uniform between -0.5 and 0.5.
__IPUSIM_INLINE float __builtin_ipu_urand_f32(void) {
  return __builtin_ipu_f32sufromui(__builtin_bit_cast(float, __builtin_ipu_urand32()));
}
__IPUSIM_INLINE half __builtin_ipu_urand_f16(void) {
  return __builtin_ipu_f16v2sufromui(__builtin_bit_cast(__ipu_half2, __builtin_ipu_urand32()))[0];
}

#define __IPUSIM_LOGIC(name)                                                     \
  int __builtin_ipu_##name##_i32(int, int) __IPUSIM_PURE(#name);                 \
  float __builtin_ipu_##name##_f32(float, float) __IPUSIM_PURE(#name);           \
  __ipu_float2 __builtin_ipu_##name##_v2f32(__ipu_float2, __ipu_float2) __IPUSIM_PURE(#name "64");
__IPUSIM_LOGIC(and)
__IPUSIM_LOGIC(andc)
__IPUSIM_LOGIC(or)
float __builtin_ipu_not_f32(float) __IPUSIM_PURE("not");
__ipu_float2 __builtin_ipu_not_v2f32(__ipu_float2) __IPUSIM_PURE("not64");

// The class instructions give one byte for each lane.
unsigned __ipu_f16v2class(__ipu_half2) __IPUSIM_PURE("f16v2class");
unsigned __ipu_f16v4class(__ipu_half4) __IPUSIM_PURE("f16v4class");
unsigned __ipu_f32v2class(__ipu_float2) __IPUSIM_PURE("f32v2class");
int __builtin_ipu_f32class(float) __IPUSIM_PURE("f32class");

__IPUSIM_INLINE __ipu_short4 __ipu_bytes(unsigned word) {
  return __builtin_convertvector(__builtin_bit_cast(__ipu_uchar4, word), __ipu_short4);
}
__IPUSIM_INLINE __ipu_short2 __ipu_low_bytes(unsigned word) {
  return (__ipu_short2){__ipu_bytes(word)[0], __ipu_bytes(word)[1]};
}
__IPUSIM_INLINE __ipu_short2 __builtin_ipu_f16v2class(__ipu_half2 x) {
  return __ipu_low_bytes(__ipu_f16v2class(x));
}
__IPUSIM_INLINE __ipu_short4 __builtin_ipu_f16v4class(__ipu_half4 x) {
  return __ipu_bytes(__ipu_f16v4class(x));
}
__IPUSIM_INLINE __ipu_short2 __builtin_ipu_f32v2class(__ipu_float2 x) {
  return __ipu_low_bytes(__ipu_f32v2class(x));
}

// These look at the bits alone, so that a NaN raises no flag. A true lane of a vector is all ones.
#define __IPUSIM_TESTS(suffix, type, bits, magnitude, infinity)   \
  __IPUSIM_INLINE bits __builtin_ipu_isfinite_##suffix(type x) {  \
    return (__builtin_bit_cast(bits, x) & magnitude) < infinity;  \
  }                                                               \
  __IPUSIM_INLINE bits __builtin_ipu_isinf_##suffix(type x) {     \
    return (__builtin_bit_cast(bits, x) & magnitude) == infinity; \
  }                                                               \
  __IPUSIM_INLINE bits __builtin_ipu_isnan_##suffix(type x) {     \
    return (__builtin_bit_cast(bits, x) & magnitude) > infinity;  \
  }
__IPUSIM_TESTS(f32, float, int, 0x7fffffff, 0x7f800000)
__IPUSIM_TESTS(v2f32, __ipu_float2, __ipu_int2, 0x7fffffff, 0x7f800000)
__IPUSIM_TESTS(v2f16, __ipu_half2, __ipu_short2, 0x7fff, 0x7c00)
__IPUSIM_TESTS(v4f16, __ipu_half4, __ipu_short4, 0x7fff, 0x7c00)
