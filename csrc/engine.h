/* An engine is one build of the instructions and the barrel: a width, on one host instruction
 * set. */
#pragma once

#include "state.h"

typedef struct {
    void (*run_group)(Gang *gang, int64_t until);
    Handler *const *handlers;
    /* Runs the gang's episode. If this returns false, the gang must roll back. */
    bool (*run_ahead)(Gang *gang);
    /* Copy whole words between each chosen lane's own buffer and rows of interleaved memory. */
    void (*write_rows)(Row *rows, size_t words, const uint8_t *const from[], LaneMask lanes);
    void (*read_rows)(const Row *rows, size_t words, uint8_t *const to[], LaneMask lanes);
    /* Lane l of `to` gets the words of the lane that from[l] points into. */
    void (*move_rows)(Row *to, size_t words, const uint32_t *const from[], LaneMask lanes);
    /* Fewer lanes than this are quicker one at a time. */
    int min_lanes;
} Engine;

const Engine *ipu_gang_engine(const Chip *chip);

/* Returns the engine that runs a group of so many lanes, which is instrumented if need be. */
const Engine *ipu_engine_for(const Chip *chip, int lanes);
