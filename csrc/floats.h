/* Implements the tile's floating-point rules: NaNs, flushing, flags, overflow, rounding and
 * ordering.
 *
 * Instructions compute with the host's IEEE arithmetic, then test the result. Only a vector that
 * holds an infinity or a NaN takes the RARE path, where the tile departs from the host. */
#pragma once

#include "instructions/random.h"

#define SIGN 0x80000000u
#define HALF_SIGNS 0x80008000u

/* A half is handled at the top of a word, where it orders like a single. */
typedef struct {
    uint32_t infinity, quiet_bit, nan, least_normal;
} Format;

static const Format SINGLE = {0x7F800000, 0x00400000, 0x7FD9C07E, 0x00800000};
static const Format HALF = {0x7C000000, 0x02000000, 0x7ECE0000, 0x04000000};

INLINE Vec low_half(Vec word) { return word << 16; }
INLINE Vec high_half(Vec word) { return word & 0xFFFF0000u; }
INLINE Vec pack_halves(Vec low, Vec high) { return low >> 16 | high_half(high); }

INLINE Vec is_nan(Format format, Vec a) {
    return less_signed(splat(format.infinity), magnitude(a));
}
INLINE Vec is_infinite(Format format, Vec a) { return MASK(magnitude(a) == format.infinity); }
INLINE Vec is_special(Format format, Vec a) { return is_zero(~a & format.infinity); }

INLINE Vec is_signalling(Format format, Vec a) {
    return is_nan(format, a) & is_zero(a & format.quiet_bit);
}

/* Returns a value that is not zero where either half is an infinity or a NaN. */
INLINE Vec special_halves(Vec word) { return ((word & 0x7C007C00u) + 0x04000400u) & HALF_SIGNS; }

/* To arithmetic, a half-precision infinity is a signalling NaN. */
INLINE Vec has_invalid_half(Vec word) { return ~is_zero(special_halves(word) & ~(word << 6)); }

INLINE Vec fixed_nan(Vec single) {
    return choose(is_nan(SINGLE, single), splat(SINGLE.nan), single);
}

INLINE Vec flush(Vec single) {
    return choose(is_zero(single & SINGLE.infinity), single & SIGN, single);
}

INLINE Real flushed(Vec single) { return as_real(flush(single)); }

INLINE void raise_flags(Issue x, uint32_t flags, Vec where) {
    put_row(x, ROW_FP_STS, get_row(x, ROW_FP_STS) | (where & flags));
}

/* Raises INV for a signalling operand, or for a NaN that neither operand brought. */
INLINE void raise_invalid(Issue x, Vec result, Vec s, Vec t) {
    Vec is_new = is_nan(SINGLE, result) & ~is_nan(SINGLE, s) & ~is_nan(SINGLE, t);
    raise_flags(x, FP_INV, is_new | is_signalling(SINGLE, s) | is_signalling(SINGLE, t));
}

RARE Vec settle_single(Issue x, Vec result, Vec s, Vec t) {
    Vec is_new = is_infinite(SINGLE, result) & ~is_special(SINGLE, s) & ~is_special(SINGLE, t);
    Vec is_pole = is_zero(t & SINGLE.infinity);
    raise_invalid(x, result, s, t);
    raise_flags(x, FP_DIV0, is_new & is_pole);
    raise_flags(x, FP_OFLO, is_new & ~is_pole);
    return fixed_nan(result);
}

/* Returns the result of an operation on `s` and `t`. A function of one operand passes it twice. */
INLINE Vec single_result(Issue x, Real value, Vec s, Vec t) {
    Vec result = flush(as_bits(value));
    return unlikely(any(is_special(SINGLE, result))) ? settle_single(x, result, s, t) : result;
}

/* An instruction draws once, for its first word. A half's noise is 16 bits of the first output
 * under 8 bits of the second. */
static void draw_noise(Issue x) {
    Draw bits = draw(x);
    for (int half = 0; half < 4; half++) {
        Vec low = (half < 2 ? bits.first.low : bits.first.high) >> 16 * (half % 2) & 0xFFFF;
        store(x.gang->noise[half] + x.lane, low | (bits.second.low >> 8 * half & 0xFF) << 16);
    }
}

/* Returns the magnitude as a half's bits, which run past 0x7BFF on overflow. */
static Vec round_stochastically(Vec single, Vec noise) {
    Vec exponent = magnitude(single) >> 23, significand = (single & 0x7FFFFF) | 0x800000;
    Vec is_normal = less_signed(splat(112), exponent), is_tiny = less_signed(exponent, splat(102));
    Vec dropped = choose(is_normal | is_tiny, splat(13), 126 - exponent);
    Vec kept = (significand + (noise & ((splat(1) << dropped) - 1))) >> dropped;
    return ~is_tiny & (kept + (is_normal & (exponent - 113) << 10));
}

/* Finishes one half from its rounded magnitude. No result is infinite. */
static Vec settle_half(Issue x, Vec single, Vec size, uint32_t infinity_flags) {
    bool nanoo = x.context->fp_ctl & FP_NANOO;
    Vec special = is_special(SINGLE, single);
    Vec overflows = ~special & less_signed(splat(0x7BFF), size);
    raise_flags(x, infinity_flags, is_infinite(SINGLE, single));
    raise_flags(x, nanoo ? FP_OFLO | FP_INV : FP_OFLO, overflows);
    Vec half = choose(overflows, splat(0x7BFF), size) << 16 | (single & SIGN);
    return choose(nanoo ? special | overflows : special, splat(HALF.nan), half);
}

RARE Vec settle_halves(Issue x, Pair value, bool stochastic, uint32_t infinity_flags) {
    Vec low = as_bits(value.low), high = as_bits(value.high), nearest = narrow(value);
    Vec low_size = nearest & 0x7FFF, high_size = nearest >> 16 & 0x7FFF;
    if (stochastic) {
        if (x.word == 0)
            draw_noise(x);
        low_size = round_stochastically(low, load(x.gang->noise[2 * x.word] + x.lane));
        high_size = round_stochastically(high, load(x.gang->noise[2 * x.word + 1] + x.lane));
    }
    return pack_halves(settle_half(x, low, low_size, infinity_flags),
                       settle_half(x, high, high_size, infinity_flags));
}

INLINE bool rounds_stochastically(Issue x) { return x.context->fp_ctl & FP_ESR; }

/* Tests whether rounding to nearest has already given the answer. */
INLINE bool is_settled(Issue x, Vec nearest) {
    return likely(!rounds_stochastically(x) && !any(special_halves(nearest)));
}

RARE Pair settle_half_operands(Issue x, Vec word) {
    Pair value = widen(word);
    raise_flags(x, FP_INV, has_invalid_half(word));
    Vec low = choose(is_special(HALF, low_half(word)), splat(SINGLE.nan), as_bits(value.low));
    Vec high = choose(is_special(HALF, word), splat(SINGLE.nan), as_bits(value.high));
    return (Pair){as_real(low), as_real(high)};
}

/* Widens two halves for single-precision arithmetic. */
INLINE Pair half_operands(Issue x, Vec word) {
    return unlikely(any(special_halves(word))) ? settle_half_operands(x, word) : widen(word);
}

/* The functions below compare and select in either format. Singles must be flushed first. */

typedef struct {
    Vec less, equal, greater;
} Relation;

/* Any NaN, even a quiet one, raises INV. The zeros are equal. */
INLINE Relation relate(Issue x, Format format, Vec a, Vec b) {
    Vec unordered = is_nan(format, a) | is_nan(format, b);
    if (unlikely(any(unordered)))
        raise_flags(x, FP_INV, unordered);
    a = choose(is_negative(a), SIGN - a, a), b = choose(is_negative(b), SIGN - b, b);
    return (Relation){less_signed(a, b) & ~unordered, MASK(a == b) & ~unordered,
                      less_signed(b, a) & ~unordered};
}

/* Here -0 is below +0. */
INLINE Vec is_below(Vec a, Vec b) {
    return less_signed(a ^ is_negative(a) >> 1, b ^ is_negative(b) >> 1);
}

/* One quiet NaN yields to the other operand. */
RARE Vec settle_extreme(Issue x, Format format, Vec result, Vec a, Vec b) {
    Vec signalling = is_signalling(format, a) | is_signalling(format, b);
    raise_flags(x, FP_INV, signalling);
    result = choose(is_nan(format, a), b, choose(is_nan(format, b), a, result));
    return choose(signalling | is_nan(format, result), splat(format.nan), result);
}

INLINE Vec extreme(Issue x, Format format, bool largest, Vec a, Vec b) {
    Vec result = choose(largest ? is_below(a, b) : is_below(b, a), b, a);
    if (unlikely(any(is_nan(format, a) | is_nan(format, b))))
        return settle_extreme(x, format, result, a, b);
    return result;
}

RARE Vec clamp(Issue x, Format format, Vec a, Vec least, Vec most) {
    Vec is_over = is_below(most, a) & ~is_zero(magnitude(a | most));
    Vec result = choose(is_over, most, choose(is_below(a, least), least, a));
    Vec has_nan = is_nan(format, a) | is_nan(format, least) | is_nan(format, most);
    if (unlikely(any(has_nan)))
        raise_flags(x, FP_INV,
                    is_signalling(format, a) | is_signalling(format, least) |
                        is_signalling(format, most));
    return choose(has_nan, splat(format.nan), result);
}

/* Each class that has a sign is numbered for its negative, and the positive follows. */
enum { CLASS_SIGNALLING = 1, CLASS_QUIET, CLASS_INFINITY, CLASS_ZERO = 5, CLASS_SUBNORMAL = 7 };
enum { CLASS_NORMAL = 9 };

RARE Vec classify(Format format, Vec a) {
    Vec kind = choose(less_signed(magnitude(a), splat(format.least_normal)), splat(CLASS_SUBNORMAL),
                      splat(CLASS_NORMAL));
    kind = choose(is_zero(magnitude(a)), splat(CLASS_ZERO), kind);
    kind = choose(is_infinite(format, a), splat(CLASS_INFINITY), kind) + (~a >> 31);
    kind = choose(is_nan(format, a), splat(CLASS_QUIET), kind);
    return choose(is_signalling(format, a), splat(CLASS_SIGNALLING), kind);
}
