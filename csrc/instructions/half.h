/* Implements half-precision arithmetic, and conversions between the formats.
 *
 * A single has more than twice a half's precision, so a sum or product rounded first to a single
 * and then to a half is still correctly rounded. */
#pragma once

#include "instructions/single.h"

typedef enum { SUM, PRODUCT } Arithmetic;

INLINE Pair combine(Arithmetic arithmetic, Pair a, Pair b) {
    return arithmetic == SUM ? (Pair){a.low + b.low, a.high + b.high}
                             : (Pair){a.low * b.low, a.high * b.high};
}

RARE Vec settle_arithmetic(Issue x, Arithmetic arithmetic, Vec s, Vec t) {
    raise_flags(x, FP_INV, has_invalid_half(s) | has_invalid_half(t));
    return settle_halves(x, combine(arithmetic, widen(s), widen(t)), rounds_stochastically(x), 0);
}

INLINE Vec half_arithmetic(Issue x, Arithmetic arithmetic, Vec s, Vec t) {
    Vec nearest = narrow_anyhow(combine(arithmetic, widen_anyhow(s), widen_anyhow(t)));
    return is_settled(x, nearest) ? nearest : settle_arithmetic(x, arithmetic, s, t);
}

BEHAVIOUR Vec do_f16add(Issue x, Vec s, Vec t) { return half_arithmetic(x, SUM, s, t); }
BEHAVIOUR Vec do_f16mul(Issue x, Vec s, Vec t) { return half_arithmetic(x, PRODUCT, s, t); }
BEHAVIOUR Vec do_f16sub(Issue x, Vec s, Vec t) { return do_f16add(x, s, t ^ HALF_SIGNS); }

BEHAVIOUR Vec do_f16absadd(Issue x, Vec s, Vec t) {
    return do_f16add(x, s & ~HALF_SIGNS, t & ~HALF_SIGNS);
}

BEHAVIOUR Vec do_f16sum(Issue x, Vec s) {
    Pair a = half_operands(x, s);
    return fixed_nan(as_bits(a.low + a.high));
}

RARE Vec extreme_halves(Issue x, bool largest, Vec s, Vec t) {
    return pack_halves(extreme(x, HALF, largest, low_half(s), low_half(t)),
                       extreme(x, HALF, largest, high_half(s), high_half(t)));
}

BEHAVIOUR Vec do_f16max(Issue x, Vec s, Vec t) { return extreme_halves(x, true, s, t); }
BEHAVIOUR Vec do_f16min(Issue x, Vec s, Vec t) { return extreme_halves(x, false, s, t); }

BEHAVIOUR Vec do_f16absmax(Issue x, Vec s, Vec t) {
    return do_f16max(x, s & ~HALF_SIGNS, t & ~HALF_SIGNS);
}

BEHAVIOUR void do_f16maxc(Issue x, Vec d[], const Vec s[]) {
    d[0] = extreme(x, HALF, true, low_half(s[0]), high_half(s[0])) >> 16;
    if (x.width == 2)
        d[0] |= extreme(x, HALF, true, low_half(s[1]), high_half(s[1]));
}

BEHAVIOUR void do_f16clamp(Issue x, Vec d[], const Vec s[], const Vec limits[]) {
    Vec least = low_half(limits[0]), most = high_half(limits[0]);
    UNROLLED
    for (int word = 0; word < x.width; word++) {
        d[word] = pack_halves(clamp(x, HALF, low_half(s[word]), least, most),
                              clamp(x, HALF, high_half(s[word]), least, most));
    }
}

BEHAVIOUR void do_f16class(Issue x, Vec d[], const Vec s[]) {
    d[0] = splat(0);
    UNROLLED
    for (int word = 0; word < x.width; word++) {
        Vec classes = classify(HALF, low_half(s[word])) | classify(HALF, high_half(s[word])) << 8;
        d[0] |= classes << 16 * word;
    }
}

BEHAVIOUR Vec do_f16sufromui(Issue x, Vec s) {
    Real low = CONVERT((Signed)(s & 0xFFFF), Real), high = CONVERT((Signed)(s >> 16), Real);
    return narrow((Pair){(low - 32767.5f) * 0x1p-16f, (high - 32767.5f) * 0x1p-16f});
}

/* The only infinite result is the logarithm of zero, which saturates without overflowing. */
static Real half_function_of(Issue x, Function function, Real argument) {
    Vec result = as_bits(evaluate(x, function, argument, true));
    Vec is_pole = is_infinite(SINGLE, result);
    raise_invalid(x, result, as_bits(argument), as_bits(argument));
    raise_flags(x, FP_DIV0, is_pole);
    if (x.context->fp_ctl & FP_NANOO)
        return as_real(result);
    return as_real(choose(is_pole, as_bits((Real){0} - 65504.0f), result));
}

RARE Vec half_function(Issue x, Function function, Vec s) {
    Pair a = half_operands(x, s);
    Pair value = {half_function_of(x, function, a.low), half_function_of(x, function, a.high)};
    return settle_halves(x, value, false, 0);
}

BEHAVIOUR Vec do_f16exp(Issue x, Vec s) { return half_function(x, FUNCTION_EXP, s); }
BEHAVIOUR Vec do_f16exp2(Issue x, Vec s) { return half_function(x, FUNCTION_EXP2, s); }
BEHAVIOUR Vec do_f16ln(Issue x, Vec s) { return half_function(x, FUNCTION_LN, s); }
BEHAVIOUR Vec do_f16log2(Issue x, Vec s) { return half_function(x, FUNCTION_LOG2, s); }
BEHAVIOUR Vec do_f16tanh(Issue x, Vec s) { return half_function(x, FUNCTION_TANH, s); }
BEHAVIOUR Vec do_f16sigm(Issue x, Vec s) { return half_function(x, FUNCTION_SIGM, s); }

/* Here an infinity stays one. The scalar form reads the low half alone. */
BEHAVIOUR void do_f16tof32(Issue x, Vec d[], const Vec s[]) {
    Vec word = x.width == 2 ? s[0] : s[0] & 0xFFFF;
    Pair value = widen(word);
    if (unlikely(any(special_halves(word))))
        raise_flags(x, FP_INV,
                    is_signalling(HALF, low_half(word)) | is_signalling(HALF, high_half(word)));
    d[0] = fixed_nan(as_bits(value.low));
    if (x.width == 2)
        d[1] = fixed_nan(as_bits(value.high));
}

INLINE Vec cast_to_halves(Issue x, Vec low, Vec high) {
    Pair value = {as_real(low), as_real(high)};
    Vec nearest = narrow(value);
    if (is_settled(x, nearest))
        return nearest;
    raise_flags(x, FP_INV, is_signalling(SINGLE, low) | is_signalling(SINGLE, high));
    return settle_halves(x, value, rounds_stochastically(x), FP_INV);
}

/* The scalar form rounds once, and writes both halves. */
BEHAVIOUR void do_f32tof16(Issue x, Vec d[], const Vec s[]) {
    if (x.width == 1)
        d[0] = twice_low(cast_to_halves(x, s[0], splat(0)));
    UNROLLED
    for (x.word = 0; x.word < x.width / 2; x.word++) {
        d[x.word] = cast_to_halves(x, s[2 * x.word], s[2 * x.word + 1]);
    }
}
