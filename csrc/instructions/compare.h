/* Implements the six floating-point comparisons, in both formats. Each gives a mask for every
 * lane. */
#pragma once

#include "floats.h"

#define COMPARISON(name, holds)                                                                    \
    INLINE Vec name(Relation is) { return holds; }                                                 \
    BEHAVIOUR Vec do_f32##name(Issue x, Vec s, Vec t) {                                            \
        return name(relate(x, SINGLE, flush(s), flush(t)));                                        \
    }                                                                                              \
    RARE Vec do_f16##name(Issue x, Vec s, Vec t) {                                                 \
        return pack_halves(name(relate(x, HALF, low_half(s), low_half(t))),                        \
                           name(relate(x, HALF, high_half(s), high_half(t))));                     \
    }

COMPARISON(cmpeq, is.equal)
COMPARISON(cmpne, ~is.equal)
COMPARISON(cmplt, is.less)
COMPARISON(cmple, is.less | is.equal)
COMPARISON(cmpgt, is.greater)
COMPARISON(cmpge, is.greater | is.equal)
