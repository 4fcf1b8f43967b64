/* Defines a host vector of lanes. The rest of the engine is written in these terms, so one source
 * serves a single lane (LANES == 1) and a gang, on every instruction set.
 *
 * A comparison gives a mask: all ones in the lanes where it holds. */
#pragma once

#include "state.h"

#if defined(__SSE2__)
#include <immintrin.h>
#endif

#if LANES == 1
#define VECTOR 1
#elif defined(__AVX512F__)
#define VECTOR 16
#elif defined(__AVX2__)
#define VECTOR 8
#else
#define VECTOR 4
#endif

#if VECTOR == 1
typedef uint32_t Vec;
typedef int32_t Signed;
typedef float Real;
#define MASK(comparison) (-(Vec)(comparison))
#define CONVERT(value, Type) ((Type)(value))
#else
typedef uint32_t Vec __attribute__((vector_size(4 * VECTOR)));
typedef int32_t Signed __attribute__((vector_size(4 * VECTOR)));
typedef float Real __attribute__((vector_size(4 * VECTOR)));
#define MASK(comparison) ((Vec)(comparison))
#define CONVERT(value, Type) __builtin_convertvector(value, Type)
#endif

typedef union {
    Vec bits;
    Real real;
    uint32_t lane[VECTOR];
} Lanes;

/* Rows are arrays of uint32_t, which a vector of uint32_t may alias. */
INLINE Vec load(const void *from) { return *(const Vec *)from; }
INLINE void store(void *to, Vec value) { *(Vec *)to = value; }

INLINE void set_lane(Vec *vector, int lane, uint32_t value) {
#if VECTOR == 1
    *vector = value;
#else
    (*vector)[lane] = value;
#endif
}

INLINE Vec splat(uint32_t value) { return (Vec){0} + value; }
INLINE Real as_real(Vec bits) { return (Lanes){.bits = bits}.real; }
INLINE Vec as_bits(Real real) { return (Lanes){.real = real}.bits; }
INLINE Vec magnitude(Vec bits) { return bits & 0x7FFFFFFFu; }
INLINE Vec is_zero(Vec value) { return MASK(value == 0); }
INLINE Vec is_negative(Vec value) { return (Vec)((Signed)value >> 31); }
INLINE Vec less_signed(Vec a, Vec b) { return MASK((Signed)a < (Signed)b); }

INLINE Vec choose(Vec mask, Vec yes, Vec no) {
#if VECTOR == 1
    return mask ? yes : no;
#elif VECTOR == 8
    return (Vec)_mm256_blendv_epi8((__m256i)no, (__m256i)yes, (__m256i)mask);
#else
    return (mask & yes) | (~mask & no);
#endif
}

/* Returns a bit for each lane that is not zero. */
INLINE LaneMask nonzero_lanes(Vec value) {
#if VECTOR == 1
    return value != 0;
#elif VECTOR == 16
    return _mm512_test_epi32_mask((__m512i)value, (__m512i)value);
#elif VECTOR == 8
    return 0xFF ^ (LaneMask)_mm256_movemask_ps((__m256)is_zero(value));
#elif defined(__SSE2__)
    return 0xF ^ (LaneMask)_mm_movemask_ps((__m128)is_zero(value));
#else
    Vec bits = ~is_zero(value) & (Vec){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

/* Does the same for all of this build's lanes. */
INLINE LaneMask all_nonzero_lanes(const Vec values[LANES / VECTOR]) {
#if VECTOR == 8 && LANES == 32
    /* Narrowing with saturation keeps a word from becoming zero. */
    __m256i low = _mm256_packs_epi32((__m256i)values[0], (__m256i)values[1]);
    __m256i high = _mm256_packs_epi32((__m256i)values[2], (__m256i)values[3]);
    __m256i bytes = _mm256_permutevar8x32_epi32(_mm256_packs_epi16(low, high),
                                                _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return ~(LaneMask)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_setzero_si256()));
#else
    LaneMask lanes = 0;
    UNROLLED
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        lanes |= nonzero_lanes(values[lane / VECTOR]) << lane;
    }
    return lanes;
#endif
}

/* Returns the mask of the vector that starts at lane `first`. */
INLINE Vec mask_from(LaneMask lanes, int first) {
    Lanes bits;
    UNROLLED
    for (int lane = 0; lane < VECTOR; lane++) {
        bits.lane[lane] = 1u << (first + lane);
    }
    return MASK((bits.bits & lanes) == bits.bits);
}

INLINE bool any(Vec value) {
#if VECTOR == 8
    return !_mm256_testz_si256((__m256i)value, (__m256i)value);
#else
    return nonzero_lanes(value) != 0;
#endif
}

INLINE Vec either_is_nan(Real a, Real b) {
#if VECTOR == 16
    return (Vec)_mm512_movm_epi32(_mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q));
#elif VECTOR == 8
    return (Vec)_mm256_cmp_ps(a, b, _CMP_UNORD_Q);
#else
    return MASK(a != a) | MASK(b != b);
#endif
}

/* Returns a * b + c. The product must be exact, so that hosts with and without FMA agree. */
INLINE Real add_exact_product(Real c, Real a, Real b) {
#if VECTOR == 16
    return _mm512_fmadd_ps(a, b, c);
#elif VECTOR == 8
    return _mm256_fmadd_ps(a, b, c);
#else
    return a * b + c;
#endif
}

/* A Pair holds the two halves of a word, as single-precision values. */
typedef struct {
    Real low, high;
} Pair;

/* `widen` is exact. `narrow` rounds to nearest even, and overflows to infinity. Neither says which
 * NaN it gives. */
#if VECTOR == 16
INLINE Pair widen(Vec halves) {
    return (Pair){_mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)halves)),
                  _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)(halves >> 16)))};
}

INLINE Vec narrow(Pair pair) {
    return (Vec)_mm512_cvtepu16_epi32(_mm512_cvtps_ph(pair.low, 0)) |
           (Vec)_mm512_cvtepu16_epi32(_mm512_cvtps_ph(pair.high, 0)) << 16;
}
#elif VECTOR == 8
INLINE Pair widen(Vec halves) {
    __m256i lows_first = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    __m256i sorted =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8((__m256i)halves, lows_first), 0xD8);
    return (Pair){_mm256_cvtph_ps(_mm256_castsi256_si128(sorted)),
                  _mm256_cvtph_ps(_mm256_extracti128_si256(sorted, 1))};
}

INLINE Vec narrow(Pair pair) {
    __m128i low = _mm256_cvtps_ph(pair.low, 0), high = _mm256_cvtps_ph(pair.high, 0);
    return (Vec)_mm256_set_m128i(_mm_unpackhi_epi16(low, high), _mm_unpacklo_epi16(low, high));
}
#elif defined(__F16C__)
INLINE Pair widen(Vec halves) {
    __m128 both = _mm_cvtph_ps(_mm_cvtsi32_si128((int)halves));
    return (Pair){both[0], both[1]};
}

INLINE Vec narrow(Pair pair) {
    return (Vec)_mm_cvtsi128_si32(_mm_cvtps_ph(_mm_setr_ps(pair.low, pair.high, 0, 0), 0));
}
#else
INLINE Real widen_one(Vec half) {
    Vec size = half & 0x7FFF;
    Vec tiny = as_bits(CONVERT((Signed)size, Real) * 0x1p-24f);
    Vec bits = ((size << 13) + (112u << 23)) | (less_signed(splat(0x7BFF), size) & 0x7F800000u);
    return as_real(choose(less_signed(size, splat(0x400)), tiny, bits) | (half & 0x8000) << 16);
}

INLINE Vec narrow_one(Real value) {
    Vec size = magnitude(as_bits(value));
    /* Adding 0.5 leaves a subnormal half, rounded, in the lowest bits. */
    Vec tiny = as_bits(as_real(size) + 0.5f) - (126u << 23);
    Vec normal = (size - (112u << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    Vec half = choose(less_signed(size, splat(113u << 23)), tiny, normal);
    half = choose(less_signed(size, splat(143u << 23)), half, splat(0x7C00));
    return half | (as_bits(value) >> 16 & 0x8000);
}

INLINE Pair widen(Vec halves) { return (Pair){widen_one(halves), widen_one(halves >> 16)}; }
INLINE Vec narrow(Pair pair) { return narrow_one(pair.low) | narrow_one(pair.high) << 16; }
#endif

/* These do the same, but with the halves in whatever places are quickest, which is all that
 * arithmetic on each half alone needs. */
#if VECTOR == 16
INLINE Pair widen_anyhow(Vec halves) {
    return (Pair){_mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)halves)),
                  _mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)halves, 1))};
}

INLINE Vec narrow_anyhow(Pair pair) {
    __m256i low = _mm512_cvtps_ph(pair.low, 0), high = _mm512_cvtps_ph(pair.high, 0);
    return (Vec)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}
#elif VECTOR == 8
INLINE Pair widen_anyhow(Vec halves) {
    return (Pair){_mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)halves)),
                  _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)halves, 1))};
}

INLINE Vec narrow_anyhow(Pair pair) {
    return (Vec)_mm256_set_m128i(_mm256_cvtps_ph(pair.high, 0), _mm256_cvtps_ph(pair.low, 0));
}
#else
INLINE Pair widen_anyhow(Vec halves) { return widen(halves); }
INLINE Vec narrow_anyhow(Pair pair) { return narrow(pair); }
#endif
