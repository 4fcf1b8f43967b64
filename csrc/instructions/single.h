/* Implements single-precision arithmetic, and conversions to and from integers. */
#pragma once

#include "floats.h"
#include "transcendental.h"

BEHAVIOUR Vec do_f32add(Issue x, Vec s, Vec t) {
    return single_result(x, flushed(s) + flushed(t), s, t);
}

BEHAVIOUR Vec do_f32mul(Issue x, Vec s, Vec t) {
    return single_result(x, flushed(s) * flushed(t), s, t);
}

BEHAVIOUR Vec do_f32div(Issue x, Vec s, Vec t) {
    return single_result(x, flushed(s) / flushed(t), s, t);
}

BEHAVIOUR Vec do_f32sub(Issue x, Vec s, Vec t) { return do_f32add(x, s, t ^ SIGN); }
BEHAVIOUR Vec do_f32oox(Issue x, Vec s) { return do_f32div(x, splat(0x3F800000), s); }

BEHAVIOUR Vec do_f32absadd(Issue x, Vec s, Vec t) {
    return do_f32add(x, magnitude(s), magnitude(t));
}

BEHAVIOUR Vec do_f32max(Issue x, Vec s, Vec t) {
    return extreme(x, SINGLE, true, flush(s), flush(t));
}

BEHAVIOUR Vec do_f32min(Issue x, Vec s, Vec t) {
    return extreme(x, SINGLE, false, flush(s), flush(t));
}

BEHAVIOUR Vec do_f32absmax(Issue x, Vec s, Vec t) {
    return do_f32max(x, magnitude(s), magnitude(t));
}

BEHAVIOUR void do_f32clamp(Issue x, Vec d[], const Vec s[], const Vec limits[]) {
    d[0] = clamp(x, SINGLE, flush(s[0]), flush(limits[0]), flush(limits[1]));
}

BEHAVIOUR void do_f32v2clamp(Issue x, Vec d[], const Vec s[], const Vec limits[]) {
    do_f32clamp(x, d, s, limits);
    do_f32clamp(x, d + 1, s + 1, limits);
}

BEHAVIOUR void do_f32class(Issue x, Vec d[], const Vec s[]) {
    d[0] = classify(SINGLE, flush(s[0]));
    if (x.width == 2)
        d[0] |= classify(SINGLE, flush(s[1])) << 8;
}

INLINE Real evaluate(Issue x, Function function, Real argument, bool for_half) {
    Lanes values = {.real = argument};
    LaneMask wanted = running_lanes(x.gang) >> x.lane & ((1u << VECTOR) - 1);
    ipu_evaluate(function, values.lane, wanted, for_half);
    return values.real;
}

RARE Vec single_function(Issue x, Function function, Vec s) {
    return single_result(x, evaluate(x, function, flushed(s), false), s, s);
}

BEHAVIOUR Vec do_f32exp(Issue x, Vec s) { return single_function(x, FUNCTION_EXP, s); }
BEHAVIOUR Vec do_f32exp2(Issue x, Vec s) { return single_function(x, FUNCTION_EXP2, s); }
BEHAVIOUR Vec do_f32ln(Issue x, Vec s) { return single_function(x, FUNCTION_LN, s); }
BEHAVIOUR Vec do_f32log2(Issue x, Vec s) { return single_function(x, FUNCTION_LOG2, s); }
BEHAVIOUR Vec do_f32tanh(Issue x, Vec s) { return single_function(x, FUNCTION_TANH, s); }
BEHAVIOUR Vec do_f32sigm(Issue x, Vec s) { return single_function(x, FUNCTION_SIGM, s); }
BEHAVIOUR Vec do_f32sqrt(Issue x, Vec s) { return single_function(x, FUNCTION_SQRT, s); }
BEHAVIOUR Vec do_f32oorx(Issue x, Vec s) { return single_function(x, FUNCTION_OORX, s); }

enum { ROUND_EVEN, ROUND_UP, ROUND_DOWN, ROUND_TO_ZERO, ROUND_AWAY };

INLINE Real one_where(Vec mask) { return as_real(mask & 0x3F800000); }

INLINE Real integral(Vec s, uint32_t mode) {
    Real size = as_real(magnitude(flush(s)));
    Real whole =
        as_real(choose(MASK(size < 0x1p23f), as_bits(size + 0x1p23f - 0x1p23f), as_bits(size)));
    if (mode >= ROUND_UP && mode <= ROUND_AWAY) {
        whole -= one_where(MASK(whole > size));
        if (mode == ROUND_AWAY)
            whole += one_where(MASK(size - whole >= 0.5f));
        else if (mode != ROUND_TO_ZERO)
            whole += one_where(MASK(size > whole) & is_negative(mode == ROUND_UP ? ~s : s));
    }
    return as_real(as_bits(whole) | (s & SIGN));
}

BEHAVIOUR Vec do_f32int(Issue x, Vec s, uint32_t mode) {
    return single_result(x, integral(s, mode & 7), s, s);
}

/* The conversions to integers round to nearest even, and do not saturate. */
BEHAVIOUR Vec do_f32toi32(Issue x, Vec s) {
    Real whole = integral(s, ROUND_EVEN);
    Vec fits = MASK(whole >= -0x1p31f) & MASK(whole < 0x1p31f);
    raise_flags(x, FP_INV, ~fits);
    return (Vec)CONVERT(as_real(as_bits(whole) & fits), Signed) | (~fits & SIGN);
}

BEHAVIOUR Vec do_f32toui32(Issue x, Vec s) {
    Real whole = integral(s, ROUND_EVEN);
    Vec fits = MASK(whole >= 0.0f) & MASK(whole < 0x1p32f);
    raise_flags(x, FP_INV, ~fits);
    return CONVERT(as_real(as_bits(whole) & fits), Vec);
}

BEHAVIOUR Vec do_f32fromi32(Issue x, Vec s) { return as_bits(CONVERT((Signed)s, Real)); }

/* Both parts are exact, so the sum is the only rounding. */
INLINE Real sum_of_parts(Vec upper, Vec s, float nudge) {
    return CONVERT((Signed)upper, Real) * 0x1p16f + (CONVERT((Signed)(s & 0xFFFF), Real) + nudge);
}

BEHAVIOUR Vec do_f32fromui32(Issue x, Vec s) { return as_bits(sum_of_parts(s >> 16, s, 0)); }

/* Spreads the integers evenly over (-1/2, 1/2), missing zero. */
BEHAVIOUR Vec do_f32sufromui(Issue x, Vec s) {
    return as_bits(sum_of_parts((s >> 16) - 0x8000, s, 0.5f) * 0x1p-32f);
}
