/* Implements integer arithmetic, logic and permutes. */
#pragma once

#include "issue.h"

BEHAVIOUR Vec do_copy(Issue x, Vec s) { return s; }
BEHAVIOUR Vec do_add(Issue x, Vec s, Vec t) { return s + t; }
BEHAVIOUR Vec do_sub(Issue x, Vec s, Vec t) { return s - t; }
BEHAVIOUR Vec do_mul(Issue x, Vec s, Vec t) { return s * t; }
BEHAVIOUR Vec do_max(Issue x, Vec s, Vec t) { return choose(less_signed(s, t), t, s); }
BEHAVIOUR Vec do_min(Issue x, Vec s, Vec t) { return choose(less_signed(s, t), s, t); }

/* The most negative number gives 0. */
BEHAVIOUR Vec do_abs(Issue x, Vec s) { return magnitude(choose(is_negative(s), -s, s)); }

BEHAVIOUR Vec do_cmpeq(Issue x, Vec s, Vec t) { return MASK(s == t) & 1; }
BEHAVIOUR Vec do_cmpne(Issue x, Vec s, Vec t) { return MASK(s != t) & 1; }
BEHAVIOUR Vec do_cmpslt(Issue x, Vec s, Vec t) { return less_signed(s, t) & 1; }
BEHAVIOUR Vec do_cmpult(Issue x, Vec s, Vec t) { return MASK(s < t) & 1; }

BEHAVIOUR Vec do_shl(Issue x, Vec s, Vec t) { return s << (t & 31); }
BEHAVIOUR Vec do_shr(Issue x, Vec s, Vec t) { return s >> (t & 31); }
BEHAVIOUR Vec do_shrs(Issue x, Vec s, Vec t) { return (Vec)((Signed)s >> (Signed)(t & 31)); }

BEHAVIOUR Vec do_and(Issue x, Vec s, Vec t) { return s & t; }
BEHAVIOUR Vec do_andc(Issue x, Vec s, Vec t) { return s & ~t; }
BEHAVIOUR Vec do_or(Issue x, Vec s, Vec t) { return s | t; }
BEHAVIOUR Vec do_xor(Issue x, Vec s, Vec t) { return s ^ t; }
BEHAVIOUR Vec do_xnor(Issue x, Vec s, Vec t) { return ~(s ^ t); }
BEHAVIOUR Vec do_not(Issue x, Vec s) { return ~s; }

BEHAVIOUR Vec do_popc(Issue x, Vec s) {
    s -= s >> 1 & 0x55555555u;
    s = (s & 0x33333333u) + (s >> 2 & 0x33333333u);
    return ((s + (s >> 4)) & 0x0F0F0F0Fu) * 0x01010101u >> 24;
}

BEHAVIOUR Vec do_clz(Issue x, Vec s) {
    UNROLLED
    for (int shift = 1; shift < 32; shift *= 2) {
        s |= s >> shift;
    }
    return do_popc(x, ~s);
}

BEHAVIOUR Vec do_cms(Issue x, Vec s) { return do_clz(x, s ^ is_negative(s)) - 1; }

INLINE Vec swap_fields(Vec s, uint32_t lower, int width) {
    return (s & lower) << width | (s >> width & lower);
}

BEHAVIOUR Vec do_bitrev8(Issue x, Vec s) {
    return swap_fields(swap_fields(swap_fields(s, 0x55555555u, 1), 0x33333333u, 2), 0x0F0F0F0Fu, 4);
}

/* Despite its name, it moves when the condition is not zero. */
BEHAVIOUR void do_movz(Issue x, Vec d[], const Vec s[], const Vec t[]) {
    d[0] = choose(is_zero(s[0]), d[0], t[0]);
}

BEHAVIOUR Vec do_roll16(Issue x, Vec s, Vec t) { return s >> 16 | t << 16; }
BEHAVIOUR Vec do_roll8r(Issue x, Vec s, Vec t) { return s >> 8 | t << 24; }
BEHAVIOUR Vec do_roll8l(Issue x, Vec s, Vec t) { return s >> 24 | t << 8; }
BEHAVIOUR Vec do_sort4x16lo(Issue x, Vec s, Vec t) { return (s & 0xFFFF) | t << 16; }
BEHAVIOUR Vec do_sort4x16hi(Issue x, Vec s, Vec t) { return s >> 16 | (t & 0xFFFF0000u); }
BEHAVIOUR Vec do_swap8(Issue x, Vec s) { return swap_fields(s, 0x00FF00FFu, 8); }
BEHAVIOUR Vec do_sort8(Issue x, Vec s) { return (s & 0xFF0000FFu) | swap_fields(s, 0xFF00, 8); }
BEHAVIOUR Vec do_shuf8x8lo(Issue x, Vec s, Vec t) { return do_sort8(x, do_sort4x16lo(x, s, t)); }
BEHAVIOUR Vec do_shuf8x8hi(Issue x, Vec s, Vec t) { return do_sort8(x, do_sort4x16hi(x, s, t)); }

BEHAVIOUR Vec do_sort8x8lo(Issue x, Vec s, Vec t) {
    return do_sort4x16lo(x, do_sort8(x, s), do_sort8(x, t));
}

BEHAVIOUR Vec do_sort8x8hi(Issue x, Vec s, Vec t) {
    return do_sort4x16hi(x, do_sort8(x, s), do_sort8(x, t));
}

BEHAVIOUR void do_roll32(Issue x, Vec d[], const Vec s[], const Vec t[]) {
    d[0] = s[1], d[1] = t[0];
}

BEHAVIOUR void do_sort4x32lo(Issue x, Vec d[], const Vec s[], const Vec t[]) {
    d[0] = s[0], d[1] = t[0];
}

BEHAVIOUR void do_sort4x32hi(Issue x, Vec d[], const Vec s[], const Vec t[]) {
    d[0] = s[1], d[1] = t[1];
}
