/* A checkpoint lets a gang try a quicker way to simulate, and roll back if that proves unsound.
 *
 * Nothing is saved until it is about to change. Groups are not saved at all. */
#pragma once

#include "state.h"

enum { ADDRESSABLE_WORDS = 1 << 19, SAVED_FIELDS = TILE_CYCLES - TILE_FIRST_WORKER_ISSUE };

typedef struct Checkpoint {
    Row rows[CONTEXTS][ROWS] ALIGNED;
    Row weights[WEIGHT_ROWS];
    int64_t fields[SAVED_FIELDS][GANG_LANES];
    int64_t clock_offset[GANG_LANES];
    unsigned saved_contexts;
    bool has_weights;

    /* The undo log holds each row of memory as it was before its first store. A word's number is
     * its address over four. */
    uint32_t logged;
    uint32_t words[ADDRESSABLE_WORDS];
    bool is_logged[ADDRESSABLE_WORDS];
    union {
        Row rows[ADDRESSABLE_WORDS] ALIGNED;
        uint32_t words[ADDRESSABLE_WORDS]; /* of a lone tile */
    } old;
} Checkpoint;

void ipu_take_checkpoint(Gang *gang, Checkpoint *checkpoint);

/* Call these before the registers of these contexts, or the weights, may change. */
void ipu_save_contexts(Gang *gang, unsigned contexts);
void ipu_save_weights(Gang *gang);

void ipu_log_word(Gang *gang, uint32_t address);

/* Call this before a store, while the gang has a checkpoint. */
INLINE void save_word(Gang *gang, Checkpoint *checkpoint, uint32_t address) {
    if (!checkpoint->is_logged[address / 4])
        ipu_log_word(gang, address);
}

void ipu_roll_back(Gang *gang);
void ipu_drop_checkpoint(Gang *gang);
