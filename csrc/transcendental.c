/* Sums series in double precision, from IEEE operations alone: the hosts' libm results differ. */
#include "transcendental.h"

#include "state.h"

#define LN2 0x1.62e42fefa39efp-1
/* This is ln 2 in two parts, of which the first has an exact product with any exponent. */
#define LN2_HEAD 0x1.62e42feep-1
#define LN2_TAIL 0x1.a39ef35793c76p-33

/* Beyond this, every exponential has left the range of a single. */
#define EXPONENT_LIMIT 200.0

typedef union {
    double value;
    uint64_t bits;
} Double;

static double power_of_two(double exponent) {
    return (Double){.bits = (uint64_t)((int64_t)exponent + 1023) << 52}.value;
}

static double nearest_integer(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

static double limited(double x) {
    return x > EXPONENT_LIMIT ? EXPONENT_LIMIT : x < -EXPONENT_LIMIT ? -EXPONENT_LIMIT : x;
}

/* Returns e^r - 1, for |r| up to ln 2 / 2. Even and odd terms are summed apart, to overlap on the
 * host. */
static double small_expm1(double r) {
    static const double inverse_factorials[] = {1.0 / 2,        1.0 / 6,         1.0 / 24,
                                                1.0 / 120,      1.0 / 720,       1.0 / 5040,
                                                1.0 / 40320,    1.0 / 362880,    1.0 / 3628800,
                                                1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
    double square = r * r, even = 0, odd = 0;
    UNROLLED
    for (int term = 10; term >= 0; term -= 2) {
        even = even * square + inverse_factorials[term];
        odd = odd * square + inverse_factorials[term + 1];
    }
    return r + square * (even + r * odd);
}

/* Returns e^x - `less`, which keeps its precision when both are near 1. */
static double exp_less(double x, double less) {
    x = limited(x);
    double twos = nearest_integer(x * (1 / LN2)), scale = power_of_two(twos);
    return scale * small_expm1(x - twos * LN2_HEAD - twos * LN2_TAIL) + (scale - less);
}

static double two_to(double x) {
    x = limited(x);
    double twos = nearest_integer(x);
    return power_of_two(twos) * (1 + small_expm1((x - twos) * LN2));
}

/* Splits off the power of two, and sums the series of atanh for the rest. */
static double logarithm(double x, bool base_two) {
    if (x <= 0 || x == __builtin_inf())
        return x == 0 ? -__builtin_inf() : x < 0 ? __builtin_nan("") : x;
    double twos = (double)(int)((Double){.value = x * 0x1.6a09e667f3bcdp0}.bits >> 52) - 1023;
    double rest = x * power_of_two(-twos), ratio = (rest - 1) / (rest + 1), series = 0;
    UNROLLED
    for (int odd = 21; odd >= 1; odd -= 2) {
        series = series * (ratio * ratio) + 2.0 / odd;
    }
    return base_two ? twos + ratio * series / LN2 : twos * LN2 + ratio * series;
}

static double hyperbolic_tangent(double x) {
    double rise = exp_less(2 * __builtin_fabs(x), 1);
    return __builtin_copysign(rise / (rise + 2), x);
}

static double evaluate(Function function, double x) {
    if (x != x)
        return x;
    switch (function) {
    case FUNCTION_EXP:
        return exp_less(x, 0);
    case FUNCTION_EXP2:
        return two_to(x);
    case FUNCTION_LN:
    case FUNCTION_LOG2:
        return logarithm(x, function == FUNCTION_LOG2);
    case FUNCTION_TANH:
        return hyperbolic_tangent(x);
    case FUNCTION_SIGM:
        return 1 / (1 + exp_less(-x, 0));
    case FUNCTION_SQRT:
        return __builtin_sqrt(x);
    default:
        return 1 / __builtin_sqrt(x);
    }
}

void ipu_evaluate(Function function, uint32_t *singles, uint32_t lanes, bool for_half) {
    EACH_LANE_OF (lane, lanes) {
        float single;
        memcpy(&single, &singles[lane], sizeof single);
        double exact = evaluate(function, single);
        single = (float)exact;
        memcpy(&singles[lane], &single, sizeof single);
        if (for_half && single != exact && exact == exact)
            singles[lane] = (singles[lane] - (__builtin_fabsf(single) > __builtin_fabs(exact))) | 1;
    }
}
