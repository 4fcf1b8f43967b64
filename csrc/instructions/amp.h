/* Implements the AMP unit: its weights, matrix products and sliding windows (SLIC).
 *
 * A set is a chain of eight units, in four engines of two. Partial sums enter at the highest
 * enabled engine, and results leave from the lowest. */
#pragma once

#include "access.h"
#include "instructions/accumulate.h"

BEHAVIOUR void at_weights(Issue x, Shape shape, Vec at[], uint32_t index) {
    at[0] = get_row(x, ROW_CCCSLOAD);
}

RARE void put_weight(Issue x, uint32_t index, Vec low, Vec high) {
    int unit = index / WEIGHT_COLUMNS, column = index % WEIGHT_COLUMNS;
    Row *wide = x.gang->wide_weights[column][unit];
    Vec words[2] = {low, high};
    UNROLLED
    for (int word = 0; word < 2; word++) {
        /* This may set flags in the supervisor's row, which nothing reads. */
        Pair value = half_operands(x, words[word]);
        commit(x, lanes_of(x, x.gang->weights[column][unit][word]), words[word]);
        commit(x, lanes_of(x, wide[2 * word]), as_bits(value.low));
        commit(x, lanes_of(x, wide[2 * word + 1]), as_bits(value.high));
    }
    commit(x, lanes_of(x, x.gang->invalid_weights[column][unit]),
           has_invalid_half(low) | has_invalid_half(high));
}

BEHAVIOUR void do_ld64putcs(Issue x, uint32_t index, const Vec data[]) {
    put_weight(x, index, data[0], data[1]);
    put_row(x, ROW_CCCSLOAD, get_row(x, ROW_CCCSLOAD) + 8);
}

BEHAVIOUR void do_ld128putcs(Issue x, uint32_t index, const Vec data[]) {
    do_ld64putcs(x, index, data);
    do_ld64putcs(x, index + 1, data + 2);
}

/* This says how a set's registers move while each unit adds its term. */
typedef enum {
    MOVE_START, /* sums start from O, and the finished ones begin to leave through it */
    MOVE_DRAIN, /* sums stay, and O shifts */
    MOVE_NONE,
    MOVE_SLIDE /* sums pass to the next engine */
} Movement;

typedef struct {
    Movement movement;
    int units;
    int column;     /* of weights */
    int word;       /* of a column, in the single-precision forms */
    bool gives_odd; /* the result is O(0), O(1) and not E(0), E(1) */
} Step;

INLINE int units_of(uint32_t flags) { return 2 * (flags >> 4 & 3) + 2; }

INLINE Step half_amp_step(uint32_t flags) {
    int phase = flags & 3;
    return (Step){phase ? MOVE_DRAIN : MOVE_START, units_of(flags), phase, 0, phase != 0};
}

INLINE Step single_amp_step(uint32_t flags, int lag) {
    int phase = (flags - lag) & 7;
    Movement movement = phase & 1 ? MOVE_NONE : phase ? MOVE_DRAIN : MOVE_START;
    return (Step){movement, units_of(flags), phase / 2, phase & 1, phase != 0};
}

INLINE Step half_slic_step(uint32_t flags) {
    return (Step){MOVE_SLIDE, units_of(flags), flags >> 1 & 3, 0, false};
}

INLINE Step single_slic_step(uint32_t flags, int lag) {
    int phase = (flags - lag) & 1;
    return (Step){phase ? MOVE_NONE : MOVE_SLIDE, units_of(flags), flags >> 1 & 3, phase, false};
}

/* Returns what unit `u` of a set takes from two places up the chain. */
INLINE Vec from_above(Issue x, Step step, int row, int u, const Vec partials[2]) {
    return u + 2 < step.units ? get_row(x, row + 4) : partials[u & 1];
}

/* Moves one unit's O, and gives the value that its term is added to. Units go lowest first. */
INLINE Vec advance_unit(Issue x, Step step, int unit, int u, const Vec partials[2]) {
    if (step.movement == MOVE_SLIDE)
        return from_above(x, step, E(unit), u, partials);
    bool starts = step.movement == MOVE_START;
    Vec sum = get_row(x, starts ? O(unit) : E(unit));
    if (step.movement != MOVE_NONE)
        put_row(x, O(unit), from_above(x, step, starts ? E(unit) : O(unit), u, partials));
    return sum;
}

INLINE void take_results(Issue x, Step step, int set, Vec out[2]) {
    int row = E(set * UNITS_PER_SET) + step.gives_odd;
    out[0] = get_row(x, row), out[1] = get_row(x, row + 2);
}

RARE void settle_half_sums(Issue x, int first_unit, int units, int column) {
    for (int unit = first_unit; unit < first_unit + units; unit++) {
        put_row(x, E(unit), fixed_nan(get_row(x, E(unit))));
        raise_flags(x, FP_INV, load(lanes_of(x, x.gang->invalid_weights[column][unit])));
    }
}

/* No sum here can become subnormal: a term is zero or a multiple of 2^-48. */
INLINE void step_half_units(Issue x, Step step, int set, const Pair input[2],
                            const Vec partials[2]) {
    Row(*weights)[4] = x.gang->wide_weights[step.column] + set * UNITS_PER_SET;
    const uint32_t *first = lanes_of(x, weights[0][0]);
    Real even = {0};
    Vec has_nan = splat(0);
    UNROLLED
    for (int u = 0; u < UNITS_PER_SET; u++) {
        if (u == step.units)
            break;
        const uint32_t *weight = first + u * 4 * GANG_LANES;
        Real term = input[0].low * as_real(load(weight));
        term = add_exact_product(term, input[0].high, as_real(load(weight + GANG_LANES)));
        term = add_exact_product(term, input[1].low, as_real(load(weight + 2 * GANG_LANES)));
        term = add_exact_product(term, input[1].high, as_real(load(weight + 3 * GANG_LANES)));
        Real sum = as_real(advance_unit(x, step, set * UNITS_PER_SET + u, u, partials)) + term;
        put_row(x, E(set * UNITS_PER_SET + u), as_bits(sum));
        if (u & 1)
            has_nan |= either_is_nan(even, sum);
        even = sum;
    }
    if (unlikely(any(has_nan)))
        settle_half_sums(x, set * UNITS_PER_SET, step.units, step.column);
}

/* The usual case, all four engines on a whole gang, gets code with no tests in it: the
 * assignments only tell the compiler what is known. */
INLINE void step_half_set(Issue x, Step step, int set, const Pair input[2], const Vec partials[2],
                          Vec out[2]) {
    take_results(x, step, set, out);
    if (unlikely(!x.full || step.units != UNITS_PER_SET)) {
        step_half_units(x, step, set, input, partials);
        return;
    }
    x.full = true, step.units = UNITS_PER_SET;
    if (step.movement == MOVE_START) {
        step.movement = MOVE_START;
        step_half_units(x, step, set, input, partials);
    } else {
        step.movement = step.movement == MOVE_SLIDE ? MOVE_SLIDE : MOVE_DRAIN;
        step_half_units(x, step, set, input, partials);
    }
}

/* Only istacc can leave a subnormal in an accumulator. So the half-precision forms flush what they
 * add to only until a worker's accumulators have been seen to hold none. */
RARE void flush_addends(Issue x, Step step, int sets) {
    for (int set = 0; set < sets; set++)
        for (int u = step.movement == MOVE_SLIDE ? 2 : 0; u < step.units; u++) {
            int row = E(set * UNITS_PER_SET + u) + (step.movement == MOVE_START);
            put_row(x, row, flush(get_row(x, row)));
        }
    if (has_lanes_from(x, x.lane + VECTOR))
        return;
    LaneMask subnormal = 0;
    for (int row = E(0); row < E(MAX_UNITS); row++)
        subnormal |= LANES_WHERE(x, get_row(x, row) ^ flush(get_row(x, row)));
    x.context->sums_are_normal = !subnormal;
}

/* On ipu21 these results are never rounded stochastically. */
INLINE Vec read_out_products(Issue x, int word, const Vec sums[2]) {
    if (unlikely(rounds_stochastically(x)) && has_fp8(x.gang))
        return settle_halves(x, (Pair){as_real(sums[0]), as_real(sums[1])}, false,
                             FP_OFLO | FP_INV);
    return read_out_halves(x, word, sums[0], sums[1]);
}

/* Partials and results are each singles or halves. Only the form with two sets has four halves. */
INLINE void half_engine(Issue x, Step step, int sets, bool single_in, bool single_out, Vec d[],
                        const Vec s[], const Vec p[]) {
    if (unlikely(!x.context->sums_are_normal))
        flush_addends(x, step, sets);
    Pair input[2] = {half_operands(x, s[0]), half_operands(x, s[1])};
    UNROLLED
    for (int set = 0; set < sets; set++) {
        Vec partials[2], out[2];
        if (single_in) {
            partials[0] = single_operand(x, p[0]), partials[1] = single_operand(x, p[1]);
        } else if (!any(p[set])) { /* as in the first pass over any product */
            partials[0] = partials[1] = splat(0);
        } else {
            Pair wide = half_operands(x, p[set]);
            partials[0] = as_bits(wide.low), partials[1] = as_bits(wide.high);
        }
        step_half_set(x, step, set, input, partials, out);
        if (single_out)
            d[0] = read_out_single(x, out[0]), d[1] = read_out_single(x, out[1]);
        else
            d[set] = read_out_products(x, set, out);
    }
}

#define HALF_FORMS(types, sets, single_in, single_out)                                             \
    BEHAVIOUR void do_f16v4##types##amp(Issue x, Vec d[], const Vec s[], const Vec p[],            \
                                        uint32_t flags) {                                          \
        half_engine(x, half_amp_step(flags), sets, single_in, single_out, d, s, p);                \
    }                                                                                              \
    BEHAVIOUR void do_f16v4##types##slic(Issue x, Vec d[], const Vec s[], const Vec p[],           \
                                         uint32_t flags) {                                         \
        half_engine(x, half_slic_step(flags), sets, single_in, single_out, d, s, p);               \
    }

HALF_FORMS(siso, 1, true, true)
HALF_FORMS(siho, 1, true, false)
HALF_FORMS(hiho, 1, false, false)
HALF_FORMS(hihov4, 2, false, false)

RARE void step_single_set(Issue x, Step step, int set, Vec input, const Vec partials[2],
                          Vec out[2]) {
    take_results(x, step, set, out);
    for (int u = 0; u < step.units; u++) {
        int unit = set * UNITS_PER_SET + u;
        Real term =
            product(x, input, load(lanes_of(x, x.gang->weights[step.column][unit][step.word])));
        put_row(x, E(unit), sum_of(advance_unit(x, step, unit, u, partials), term));
    }
}

/* The second set runs one instruction behind the first, with the input that $TAS kept. It owns the
 * partials and the result in odd phases. */
INLINE void single_engine(Issue x, const Step steps[], int sets, Vec d[], Vec input,
                          const Vec p[]) {
    Vec partials[2] = {single_operand(x, p[0]), single_operand(x, p[1])}, out[2][2];
    step_single_set(x, steps[0], 0, input, partials, out[0]);
    if (sets == 2) {
        step_single_set(x, steps[1], 1, get_row(x, ROW_TAS), partials, out[1]);
        put_row(x, ROW_TAS, flush(input));
    }
    const Vec *result = out[sets == 2 ? steps[0].word : 0];
    d[0] = read_out_single(x, result[0]), d[1] = read_out_single(x, result[1]);
}

#define SINGLE_FORM(name, step_of, sets)                                                           \
    BEHAVIOUR void do_##name(Issue x, Vec d[], const Vec s[], const Vec p[], uint32_t flags) {     \
        single_engine(x, (Step[]){step_of(flags, 0), step_of(flags, 1)}, sets, d, s[0], p);        \
    }

SINGLE_FORM(f32sisoamp, single_amp_step, 1)
SINGLE_FORM(f32sisov2amp, single_amp_step, 2)
SINGLE_FORM(f32sisoslic, single_slic_step, 1)
SINGLE_FORM(f32sisov2slic, single_slic_step, 2)
