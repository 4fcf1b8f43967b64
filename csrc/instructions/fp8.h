/* Implements ipu21's FP8: conversions, classes, and products on the AMP unit.
 *
 * A quarter is a sign over seven bits of size, in the format 1-5-2 or 1-4-3. It has no infinity,
 * and the error code stands where -0 would be. Each lane has its own formats and scale, so
 * `fraction_bits`, which is 2 or 3, names a format here. */
#pragma once

#include "instructions/amp.h"

enum { QUARTER_ERROR = 0x80, QUARTER_LARGEST = 0x7F };

INLINE Vec fraction_bits_of(Issue x, uint32_t format_bit) {
    return choose(is_zero(get_row(x, ROW_FP_NFMT) & format_bit), splat(2), splat(3));
}

/* Returns the exponent field of the single that equals a format's least normal number. */
INLINE Vec least_normal_exponent(Vec fraction_bits) { return 96 + 8 * fraction_bits; }

INLINE Real power_of_two(Vec exponent_field) { return as_real(exponent_field << 23); }

INLINE Real scale_factor(Issue x) { return power_of_two(127 - 32 + (get_row(x, ROW_FP_SCL) ^ 32)); }

INLINE Vec quarter_at(const Vec words[], int index) {
    return words[index / 4] >> 8 * (index % 4) & 0xFF;
}

/* This is exact, and gives a NaN for the error code. */
INLINE Real widen_quarter(Vec quarter, Vec fraction_bits) {
    Vec size = quarter & QUARTER_LARGEST, least = least_normal_exponent(fraction_bits);
    Vec normal = (size << (23 - fraction_bits)) + ((least - 1) << 23);
    Vec subnormal = as_bits(CONVERT((Signed)size, Real) * power_of_two(least - fraction_bits));
    Vec bits = choose(is_zero(size >> fraction_bits), subnormal, normal) | (quarter >> 7) << 31;
    return as_real(choose(MASK(quarter == QUARTER_ERROR), splat(SINGLE.nan), bits));
}

/* Widens and scales the first `count` quarters of a register operand. */
RARE void quarter_operands(Issue x, const Vec s[], int count, Real values[]) {
    Vec fraction_bits = fraction_bits_of(x, NFMT_REGISTERS), is_error = splat(0);
    Real scale = scale_factor(x);
    for (int index = 0; index < count; index++) {
        values[index] = widen_quarter(quarter_at(s, index), fraction_bits) * scale;
        is_error |= MASK(quarter_at(s, index) == QUARTER_ERROR);
    }
    raise_flags(x, FP_INV, is_error);
}

BEHAVIOUR void do_f8tof16(Issue x, Vec d[], const Vec s[]) {
    Real values[4];
    quarter_operands(x, s, 2 * x.width, values);
    for (int word = 0; word < x.width; word++)
        d[word] = settle_halves(x, (Pair){values[2 * word], values[2 * word + 1]}, false, 0);
}

/* Rounds a single that is a scaled half. `noise` lines up with that half's significand. */
RARE Vec narrow_to_quarter(Issue x, Vec single, Vec noise) {
    Vec fraction_bits = fraction_bits_of(x, NFMT_REGISTERS);
    Vec binades = (magnitude(single) >> 23) - least_normal_exponent(fraction_bits);
    Vec dropped = 23 - fraction_bits - (binades & is_negative(binades));
    Vec is_tiny = less_signed(splat(24), dropped);
    dropped = choose(is_tiny, splat(24), dropped);

    Vec significand = (single & 0x7FFFFF) | 0x800000, below = (splat(1) << dropped) - 1;
    Vec to_even = (below >> 1) + (significand >> dropped & 1);
    Vec kept =
        (significand + (rounds_stochastically(x) ? noise << 13 & below : to_even)) >> dropped;
    Vec size = ~is_tiny & (kept + ((binades & ~is_negative(binades)) << fraction_bits));

    bool nanoo = x.context->fp_ctl & FP_NANOO;
    Vec is_error = is_nan(SINGLE, single);
    Vec overflows = ~is_error & less_signed(splat(QUARTER_LARGEST), size);
    raise_flags(x, nanoo ? FP_OFLO | FP_INV : FP_OFLO, overflows);
    Vec quarter = choose(overflows, splat(QUARTER_LARGEST), size) | (single >> 31) << 7;
    return choose(nanoo ? is_error | overflows : is_error, splat(QUARTER_ERROR),
                  quarter & ~is_zero(size));
}

/* A lane's noise is a byte of the first output, under three bits of the same byte of the second. */
RARE void narrow_halves(Issue x, Vec d[], const Vec s[]) {
    Draw bits = rounds_stochastically(x) ? draw(x) : (Draw){0};
    Vec first[2] = {bits.first.low, bits.first.high};
    Vec second[2] = {bits.second.low, bits.second.high};
    for (int index = 0; index < 2 * x.width; index++) {
        Pair halves = half_operands(x, s[index / 2]);
        Vec single = as_bits((index % 2 ? halves.high : halves.low) * scale_factor(x));
        Vec noise = quarter_at(first, index) | (quarter_at(second, index) & 7) << 8;
        d[index / 4] |= narrow_to_quarter(x, single, noise) << 8 * (index % 4);
    }
}

BEHAVIOUR void do_f16v2tof8(Issue x, Vec d[], const Vec s[]) {
    d[0] = splat(0);
    narrow_halves(x, d, s);
    d[0] = twice_low(d[0]);
}

BEHAVIOUR void do_f16v8tof8(Issue x, Vec d[], const Vec s[]) {
    d[0] = d[1] = splat(0);
    narrow_halves(x, d, s);
}

BEHAVIOUR void do_f8v4class(Issue x, Vec d[], const Vec s[]) {
    Vec fraction_bits = fraction_bits_of(x, NFMT_REGISTERS);
    d[0] = splat(0);
    for (int index = 0; index < 4; index++) {
        Vec quarter = quarter_at(s, index), size = quarter & QUARTER_LARGEST;
        Vec kind =
            choose(is_zero(size >> fraction_bits), splat(CLASS_SUBNORMAL), splat(CLASS_NORMAL));
        kind = choose(is_zero(size), splat(CLASS_ZERO), kind) + (~quarter >> 7 & 1);
        d[0] |= choose(MASK(quarter == QUARTER_ERROR), splat(CLASS_SIGNALLING), kind) << 8 * index;
    }
}

RARE void widen_weights(Issue x, WidenedQuarters *widened, const Vec source[3]) {
    for (int index = 0; index < 8; index++)
        store(lanes_of(x, widened->values[index]),
              as_bits(widen_quarter(quarter_at(source, index), source[2])));
    for (int word = 0; word < 3; word++)
        store(lanes_of(x, widened->source[word]), source[word]);
}

/* A weight takes its format when it is used, so it is widened then, unless that is done already. */
INLINE Row *quarter_weights(Issue x, int column, int unit, Vec fraction_bits) {
    Row *raw = x.gang->weights[column][unit];
    WidenedQuarters *widened = &x.gang->quarter_weights[column][unit];
    Vec source[3] = {load(lanes_of(x, raw[0])), load(lanes_of(x, raw[1])), fraction_bits};
    Vec changed = splat(0);
    UNROLLED
    for (int word = 0; word < 3; word++) {
        changed |= source[word] ^ load(lanes_of(x, widened->source[word]));
    }
    if (unlikely(any(changed)))
        widen_weights(x, widened, source);
    return widened->values;
}

/* The inside of the dot product is not public: we add exact products in order, as for halves. */
INLINE void step_quarter_set(Issue x, Step step, int set, const Real input[8],
                             const Vec partials[2]) {
    Vec fraction_bits = fraction_bits_of(x, NFMT_WEIGHTS);
    for (int u = 0; u < step.units; u++) {
        int unit = set * UNITS_PER_SET + u;
        Row *weights = quarter_weights(x, step.column, unit, fraction_bits);
        Real term = input[0] * as_real(load(lanes_of(x, weights[0])));
        UNROLLED
        for (int index = 1; index < 8; index++) {
            term =
                add_exact_product(term, input[index], as_real(load(lanes_of(x, weights[index]))));
        }
        Real sum = as_real(advance_unit(x, step, unit, u, partials)) + term;
        if (unlikely(any(either_is_nan(sum, sum)))) {
            /* Only an error code makes a term NaN. */
            raise_flags(x, FP_INV, is_nan(SINGLE, as_bits(term)));
            sum = as_real(fixed_nan(as_bits(sum)));
        }
        put_row(x, E(unit), as_bits(sum));
    }
}

RARE void quarter_engine(Issue x, Step step, Vec d[], const Vec s[], const Vec p[]) {
    if (unlikely(!x.context->sums_are_normal))
        flush_addends(x, step, 2);
    Real input[8];
    quarter_operands(x, s, 8, input);
    for (int set = 0; set < 2; set++) {
        Pair wide = half_operands(x, p[set]);
        Vec out[2];
        take_results(x, step, set, out);
        step_quarter_set(x, step, set, input, (Vec[]){as_bits(wide.low), as_bits(wide.high)});
        d[set] = read_out_products(x, set, out);
    }
}

BEHAVIOUR void do_f8v8hihov4amp(Issue x, Vec d[], const Vec s[], const Vec p[], uint32_t flags) {
    quarter_engine(x, half_amp_step(flags), d, s, p);
}

BEHAVIOUR void do_f8v8hihov4slic(Issue x, Vec d[], const Vec s[], const Vec p[], uint32_t flags) {
    quarter_engine(x, half_slic_step(flags), d, s, p);
}
