/* Implements each worker's generator, xoroshiro128aox, and the instructions that draw from it. */
#pragma once

#include "issue.h"

typedef struct {
    Vec low, high;
} Wide;

/* Every use of the generator takes two outputs, however few bits it needs. */
typedef struct {
    Wide first, second;
} Draw;

INLINE Wide rotate_left(Wide value, int count) {
    if (count > 32)
        value = (Wide){value.high, value.low}, count -= 32;
    return (Wide){value.low << count | value.high >> (32 - count),
                  value.high << count | value.low >> (32 - count)};
}

INLINE Wide step_generator(Wide *s0, Wide *s1) {
    Wide either = {s0->low ^ s1->low, s0->high ^ s1->high};
    Wide both = {s0->low & s1->low, s0->high & s1->high};
    Wide once = rotate_left(both, 1), twice = rotate_left(both, 2), turned = rotate_left(*s0, 55);
    s0->low = turned.low ^ either.low ^ either.low << 14;
    s0->high = turned.high ^ either.high ^ (either.high << 14 | either.low >> 18);
    *s1 = rotate_left(either, 36);
    return (Wide){either.low ^ (once.low | twice.low), either.high ^ (once.high | twice.high)};
}

INLINE void put_generator(Issue x, Wide s0, Wide s1) {
    put_row(x, ROW_PRNG, s0.low), put_row(x, ROW_PRNG + 1, s0.high);
    put_row(x, ROW_PRNG + 2, s1.low), put_row(x, ROW_PRNG + 3, s1.high);
}

INLINE void seed_generator(Issue x, Vec seed) {
    Wide s0 = {seed, ~seed};
    put_generator(x, s0, rotate_left(s0, 13));
}

RARE Draw draw(Issue x) {
    Wide s0 = {get_row(x, ROW_PRNG), get_row(x, ROW_PRNG + 1)};
    Wide s1 = {get_row(x, ROW_PRNG + 2), get_row(x, ROW_PRNG + 3)};
    Draw outputs;
    outputs.first = step_generator(&s0, &s1);
    outputs.second = step_generator(&s0, &s1);
    put_generator(x, s0, s1);
    return outputs;
}

BEHAVIOUR void do_urand(Issue x, Vec d[]) {
    Wide bits = draw(x).first;
    d[0] = bits.low;
    if (x.width == 2)
        d[1] = bits.high;
}

/* Returns the centred sum of twelve 5-bit fields. */
INLINE Real nearly_gaussian(Wide bits) {
    Vec upper = bits.low >> 30 | bits.high << 2, sum = splat(0);
    UNROLLED
    for (int shift = 0; shift < 30; shift += 5) {
        sum += (bits.low >> shift & 31) + (upper >> shift & 31);
    }
    return CONVERT((Signed)sum - 186, Real) / 32;
}

BEHAVIOUR void do_f32v2grand(Issue x, Vec d[]) {
    Draw bits = draw(x);
    d[0] = as_bits(nearly_gaussian(bits.first)), d[1] = as_bits(nearly_gaussian(bits.second));
}

BEHAVIOUR void do_f16v2grand(Issue x, Vec d[]) {
    Draw bits = draw(x);
    d[0] = narrow((Pair){nearly_gaussian(bits.first), nearly_gaussian(bits.second)});
}

/* With bit 16 of the probability set, every lane is kept. */
INLINE Vec is_kept(Vec bits, Vec probability) {
    return less_signed(bits & 0xFFFF, probability & 0x1FFFF);
}

INLINE Vec kept_halves(Vec bits, Vec probability) {
    return (is_kept(bits, probability) & 0xFFFF) | is_kept(bits >> 16, probability) << 16;
}

BEHAVIOUR void do_f16v4rmask(Issue x, Vec d[], const Vec s[], const Vec t[]) {
    Wide bits = draw(x).first;
    d[0] = s[0] & kept_halves(bits.low, t[0]), d[1] = s[1] & kept_halves(bits.high, t[0]);
}

BEHAVIOUR void do_f32v2rmask(Issue x, Vec d[], const Vec s[], const Vec t[]) {
    Wide bits = draw(x).first;
    d[0] = s[0] & is_kept(bits.low, t[0]), d[1] = s[1] & is_kept(bits.high, t[0]);
}
