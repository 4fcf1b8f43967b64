/* Implements the accumulators. Unit u has an even register E(u), its sum, and an odd one O(u).
 *
 * Nothing is fused. Overflow inside an accumulator raises no flag until the value is read out. */
#pragma once

#include "floats.h"

#define E(unit) (ROW_ACC + 2 * (unit))
#define O(unit) (E(unit) + 1)

RARE Vec settle_nan(Issue x, Vec result, Vec s, Vec t) {
    raise_invalid(x, result, s, t);
    return fixed_nan(result);
}

/* Prepares a single for an accumulator. */
INLINE Vec single_operand(Issue x, Vec s) {
    return unlikely(any(is_nan(SINGLE, s))) ? settle_nan(x, flush(s), s, s) : flush(s);
}

INLINE Real product(Issue x, Vec s, Vec t) {
    Vec result = flush(as_bits(flushed(s) * flushed(t)));
    return as_real(unlikely(any(is_nan(SINGLE, result))) ? settle_nan(x, result, s, t) : result);
}

INLINE Vec sum_of(Vec total, Real term) { return fixed_nan(flush(as_bits(flushed(total) + term))); }

INLINE void accumulate(Issue x, int unit, Real term) {
    put_row(x, E(unit), sum_of(get_row(x, E(unit)), term));
}

INLINE void accumulate_magnitude(Issue x, int unit, Real term) {
    put_row(x, E(unit), sum_of(magnitude(get_row(x, E(unit))), as_real(magnitude(as_bits(term)))));
}

/* The inside of a half-precision dot product is not public: we add exact products in order. */
INLINE Real dot(Pair a, Pair b) { return add_exact_product(a.low * b.low, a.high, b.high); }

INLINE Vec read_out_single(Issue x, Vec sum) {
    if (unlikely(any(is_special(SINGLE, sum)))) {
        raise_flags(x, FP_OFLO, is_infinite(SINGLE, sum));
        sum = fixed_nan(sum);
    }
    return flush(sum);
}

INLINE Vec read_out_halves(Issue x, int word, Vec low, Vec high) {
    Pair value = {as_real(low), as_real(high)};
    Vec nearest = narrow(value);
    x.word = word;
    if (is_settled(x, nearest))
        return nearest;
    return settle_halves(x, value, rounds_stochastically(x), FP_OFLO | FP_INV);
}

BEHAVIOUR void do_f32mac(Issue x, const Vec s[], const Vec t[]) {
    UNROLLED
    for (int k = 0; k < x.width; k++) {
        accumulate(x, k, product(x, s[k], t[k]));
    }
}

BEHAVIOUR void do_f32v4sqacc(Issue x, const Vec s[]) { do_f32mac(x, s, s); }

BEHAVIOUR void do_f32v2aop(Issue x, const Vec s[], const Vec t[], uint32_t ignored) {
    UNROLLED
    for (int k = 0; k < 4; k++) {
        accumulate(x, k, product(x, s[k % 2], t[k / 2]));
    }
}

BEHAVIOUR void do_f32v4acc(Issue x, const Vec s[]) {
    UNROLLED
    for (int k = 0; k < 4; k++) {
        accumulate(x, k, as_real(single_operand(x, s[k])));
    }
}

BEHAVIOUR void do_f32v4absacc(Issue x, const Vec s[]) {
    UNROLLED
    for (int k = 0; k < 4; k++) {
        accumulate_magnitude(x, k, as_real(single_operand(x, s[k])));
    }
}

BEHAVIOUR void do_f16cmac(Issue x, const Vec s[], const Vec t[]) {
    UNROLLED
    for (int k = 0; k < x.width; k++) {
        accumulate(x, k, dot(half_operands(x, s[k]), half_operands(x, t[k])));
    }
}

BEHAVIOUR void do_f16acc(Issue x, const Vec s[]) {
    for (int k = 0; k < x.width; k++) {
        Pair a = half_operands(x, s[k]);
        accumulate(x, 2 * k, a.low), accumulate(x, 2 * k + 1, a.high);
    }
}

BEHAVIOUR void do_f16absacc(Issue x, const Vec s[]) {
    for (int k = 0; k < x.width; k++) {
        Pair a = half_operands(x, s[k]);
        accumulate_magnitude(x, 2 * k, a.low), accumulate_magnitude(x, 2 * k + 1, a.high);
    }
}

BEHAVIOUR void do_f16v8sqacc(Issue x, const Vec s[]) {
    for (int k = 0; k < 4; k++) {
        Pair a = half_operands(x, s[k]);
        accumulate(x, 2 * k, a.low * a.low), accumulate(x, 2 * k + 1, a.high * a.high);
    }
}

BEHAVIOUR void do_f16v4gacc(Issue x, Vec d[]) {
    d[0] = read_out_halves(x, 0, get_row(x, E(0)), get_row(x, E(1)));
    d[1] = read_out_halves(x, 1, get_row(x, E(2)), get_row(x, E(3)));
}

/* axpy and mix give the result of the instruction before, and overwrite it. */
BEHAVIOUR void do_f32v2axpy(Issue x, Vec d[], const Vec s[], const Vec t[]) {
    UNROLLED
    for (int k = 0; k < 2; k++) {
        d[k] = read_out_single(x, get_row(x, E(k)));
        put_row(x, E(k), sum_of(single_operand(x, t[k]), product(x, get_row(x, ROW_TAS), s[k])));
    }
}

BEHAVIOUR void do_f16v4mix(Issue x, Vec d[], const Vec s[], const Vec t[]) {
    Pair scales = half_operands(x, get_row(x, ROW_TAS));
    do_f16v4gacc(x, d);
    UNROLLED
    for (int k = 0; k < 2; k++) {
        Pair a = half_operands(x, s[k]), b = half_operands(x, t[k]);
        put_row(x, E(2 * k), fixed_nan(as_bits(dot(scales, (Pair){a.low, b.low}))));
        put_row(x, E(2 * k + 1), fixed_nan(as_bits(dot(scales, (Pair){a.high, b.high}))));
    }
}

/* Shifts the even or odd registers of a set down by two, and gives the two that fall out. */
INLINE void shift_through(Issue x, uint32_t flags, Vec out[2], Vec first_in, Vec second_in) {
    int set = flags >> 1 & (x.gang->chip->amp_sets - 1);
    int row = E(set * UNITS_PER_SET) + (flags & 1);
    out[0] = get_row(x, row), out[1] = get_row(x, row + 2);
    UNROLLED
    for (int k = 0; k < 6; k++) {
        put_row(x, row + 2 * k, get_row(x, row + 2 * k + 4));
    }
    put_row(x, row + 12, first_in), put_row(x, row + 14, second_in);
}

BEHAVIOUR void do_f32v2gina(Issue x, Vec d[], const Vec s[], uint32_t flags) {
    Vec out[2];
    shift_through(x, flags, out, single_operand(x, s[0]), single_operand(x, s[1]));
    d[0] = read_out_single(x, out[0]), d[1] = read_out_single(x, out[1]);
}

BEHAVIOUR void do_f16v2gina(Issue x, Vec d[], const Vec s[], uint32_t flags) {
    Vec out[2];
    Pair in = half_operands(x, s[0]);
    shift_through(x, flags, out, as_bits(in.low), as_bits(in.high));
    d[0] = read_out_halves(x, 0, out[0], out[1]);
}

/* stacc and istacc move raw bits. Together they transpose a 4 x 4 block of halves. */
BEHAVIOUR void do_f16v4stacc(Issue x, Vec d[], uint32_t flags) {
    int phase = flags & 1;
    d[0] = get_row(x, E(0) + phase), d[1] = get_row(x, E(1) + phase);
    for (int k = 0; k < (phase ? 4 : 6); k++)
        put_row(x, O(k), get_row(x, E(k + 2) + phase));
}

BEHAVIOUR void do_f16v4istacc(Issue x, Vec d[], const Vec s[], const Vec t[], uint32_t flags) {
    int phase = flags & 1;
    x.context->sums_are_normal = false;
    d[0] = get_row(x, O(0)), d[1] = get_row(x, O(1));
    if (!phase)
        put_row(x, O(0), get_row(x, O(2))), put_row(x, O(1), get_row(x, O(3)));
    UNROLLED
    for (int word = 0; word < 2; word++) {
        put_row(x, E(4 * word + phase), pack_halves(low_half(s[word]), low_half(t[word])));
        put_row(x, E(4 * word + 2 + phase), pack_halves(s[word], t[word]));
    }
}
