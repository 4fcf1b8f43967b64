/* Computes the transcendental unit's functions, with the same bits on every host. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    FUNCTION_EXP,
    FUNCTION_EXP2,
    FUNCTION_LN,
    FUNCTION_LOG2,
    FUNCTION_TANH,
    FUNCTION_SIGM,
    FUNCTION_SQRT,
    FUNCTION_OORX
} Function;

/* Replaces the singles in the chosen lanes with their results, rounded to nearest even. With
 * `for_half`, they are rounded to odd and never overflow, so that rounding them again is safe. */
void ipu_evaluate(Function function, uint32_t *singles, uint32_t lanes, bool for_half);
