/* Implements loads and stores.
 *
 * An addressing mode, at_NAME, takes the pointer operands, gives the address of each access and
 * updates the pointers. A behaviour takes the data operands, then the data of each access. */
#pragma once

#include "access.h"

BEHAVIOUR void at_indexed(Issue x, Shape shape, Vec at[], const Vec base[], const Vec delta[],
                          const Vec offset[]) {
    at[0] = base[0] + delta[0] + offset[0] * (uint32_t)shape.size[0];
}

BEHAVIOUR void at_stepped(Issue x, Shape shape, Vec at[], const Vec base[], Vec delta[],
                          const Vec stride[]) {
    at[0] = base[0] + delta[0];
    delta[0] += stride[0] * (uint32_t)shape.size[0];
}

BEHAVIOUR void at_offset(Issue x, Shape shape, Vec at[], const Vec base[], const Vec offset[]) {
    at[0] = base[0] + offset[0] * 4;
}

BEHAVIOUR void at_walked(Issue x, Shape shape, Vec at[], Vec base[], const Vec stride[]) {
    at[0] = base[0];
    base[0] += stride[0] * 4;
}

BEHAVIOUR void do_ld(Issue x, Vec d[], const Vec data[]) {
    UNROLLED
    for (int word = 0; word < x.width; word++) {
        d[word] = data[word];
    }
}

BEHAVIOUR void do_st(Issue x, const Vec s[], Vec data[]) { do_ld(x, data, s); }
BEHAVIOUR void do_ldz8(Issue x, Vec d[], const Vec data[]) { d[0] = data[0] & 0xFF; }
BEHAVIOUR void do_ldz16(Issue x, Vec d[], const Vec data[]) { d[0] = data[0] & 0xFFFF; }
BEHAVIOUR void do_ldb8(Issue x, Vec d[], const Vec data[]) { d[0] = (data[0] & 0xFF) * 0x01010101; }
BEHAVIOUR void do_ldb16(Issue x, Vec d[], const Vec data[]) { d[0] = twice_low(data[0]); }

INLINE Vec sign_extend(Vec value, int bits) {
    return (Vec)((Signed)(value << (32 - bits)) >> (32 - bits));
}

BEHAVIOUR void do_lds8(Issue x, Vec d[], const Vec data[]) { d[0] = sign_extend(data[0], 8); }
BEHAVIOUR void do_lds16(Issue x, Vec d[], const Vec data[]) { d[0] = sign_extend(data[0], 16); }

/* A delta load makes one access at a 16-bit distance from a base, and one through a walking
 * pointer. */

BEHAVIOUR void at_low_delta(Issue x, Shape shape, Vec at[], Vec pointer[], const Vec base[],
                            const Vec deltas[]) {
    at[0] = base[0] + (deltas[0] & 0xFFFF);
    at[1] = pointer[0];
    pointer[0] += (uint32_t)shape.size[1];
}

BEHAVIOUR void at_high_delta(Issue x, Shape shape, Vec at[], Vec pointer[], const Vec base[],
                             const Vec deltas[]) {
    at_low_delta(x, shape, at, pointer, base, (Vec[]){deltas[0] >> 16});
}

BEHAVIOUR void at_both_deltas(Issue x, Shape shape, Vec at[], const Vec base[], Vec deltas[],
                              Vec mini[]) {
    at[0] = base[0] + (deltas[0] >> 16);
    at[1] = base[0] + (deltas[0] & 0xFFFF);
    Vec low = deltas[0] + 2 * ((mini[0] & 15) + 1);
    deltas[0] = ((deltas[0] + 0x20000) & 0xFFFF0000u) | (low & 0xFFFF);
    mini[0] >>= 4;
}

BEHAVIOUR void do_ldd16(Issue x, Vec d[], Vec deltas[], const Vec data[], const Vec next[]) {
    do_ld(x, d, data);
    do_ldz16(x, deltas, next);
}

BEHAVIOUR void do_ldd16b16(Issue x, Vec d[], Vec deltas[], const Vec data[], const Vec next[]) {
    do_ldb16(x, d, data);
    do_ldz16(x, deltas, next);
}

BEHAVIOUR void do_ldd16v2a32(Issue x, Vec d[], Vec deltas[], const Vec data[], const Vec next[]) {
    d[0] = data[0], deltas[0] = next[0];
}

BEHAVIOUR void do_ld64a32(Issue x, Vec d[], const Vec single[], const Vec pair[]) {
    d[1] = single[0], d[2] = pair[0], d[3] = pair[1];
}

BEHAVIOUR void do_ldb16b16(Issue x, Vec d[], const Vec first[], const Vec second[]) {
    d[0] = twice_low(first[0]), d[1] = twice_low(second[0]);
}

/* Packed addresses are three 21-bit pointers in a register pair. */

enum { POINTER_BITS = 21, POINTER_MASK = (1 << POINTER_BITS) - 1 };

INLINE void pack_pointers(Vec packed[], Vec first, Vec second, Vec third) {
    packed[0] = (first & POINTER_MASK) | third << POINTER_BITS;
    packed[1] = (second & POINTER_MASK) | (third & POINTER_MASK) >> 11 << POINTER_BITS;
}

BEHAVIOUR void do_tapack(Issue x, Vec d[], const Vec s[], const Vec t[], const Vec u[]) {
    pack_pointers(d, s[0], t[0], u[0]);
}

/* `used` has a bit for each pointer. Two bits of `selectors` give each one's step: 0 is one
 * element, and 1 to 3 pick a signed 10-bit field of `strides`. */
INLINE void pace(Shape shape, Vec at[], Vec packed[], Vec strides, uint32_t selectors, int used) {
    Vec pointer[3] = {packed[0] & POINTER_MASK, packed[1] & POINTER_MASK,
                      (packed[0] >> POINTER_BITS | packed[1] >> POINTER_BITS << 11) & POINTER_MASK};
    UNROLLED
    for (int index = 0; index < 3; index++) {
        if (!(used >> index & 1))
            continue;
        int access = __builtin_popcount(used & ((1 << index) - 1));
        uint32_t field = selectors >> 2 * access & 3;
        Vec step = field ? sign_extend(strides >> (10 * field - 10), 10) : splat(1);
        at[access] = pointer[index];
        pointer[index] += step * (uint32_t)shape.size[access];
    }
    pack_pointers(packed, pointer[0], pointer[1], pointer[2]);
}

#define PACE_MODE(name, used)                                                                      \
    BEHAVIOUR void at_##name(Issue x, Shape shape, Vec at[], Vec packed[], const Vec strides[],    \
                             uint32_t selectors) {                                                 \
        pace(shape, at, packed, strides[0], selectors, used);                                      \
    }

PACE_MODE(pace01, 1 | 2)
PACE_MODE(pace02, 1 | 4)
PACE_MODE(pace012, 1 | 2 | 4)
PACE_MODE(pace2, 4)

BEHAVIOUR void do_ld2x64pace(Issue x, Vec d[], Vec e[], const Vec first[], const Vec second[]) {
    do_ld(x, d, first);
    do_ld(x, e, second);
}

BEHAVIOUR void do_ld64a32pace(Issue x, Vec d[], Vec e[], const Vec first[], const Vec second[]) {
    do_ld(x, d, first);
    e[0] = second[0];
}

BEHAVIOUR void do_ld64b16pace(Issue x, Vec d[], Vec e[], const Vec first[], const Vec second[]) {
    do_ld(x, d, first);
    do_ldb16(x, e, second);
}

BEHAVIOUR void do_ldst64pace(Issue x, Vec d[], const Vec s[], const Vec loaded[], Vec stored[]) {
    do_ld(x, d, loaded);
    do_st(x, s, stored);
}

BEHAVIOUR void do_ld2xst64pace(Issue x, Vec d[], const Vec s[], const Vec first[],
                               const Vec second[], Vec stored[]) {
    d[0] = first[0], d[1] = first[1], d[2] = second[0], d[3] = second[1];
    stored[0] = s[0], stored[1] = s[1];
}
