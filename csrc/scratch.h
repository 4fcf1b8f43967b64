/* Scratch is the large working memory that a gang borrows from its chip while it has a checkpoint.
 * A gang takes the first that is free, so each host thread keeps using one. */
#pragma once

#include "ahead/state.h"
#include "checkpoint.h"
#include "watch/state.h"

typedef struct {
    Checkpoint checkpoint;
    Ahead ahead;
    Sharing sharing;
    bool is_borrowed;
} Scratch;

/* Gives the gang a checkpoint in free scratch, or returns NULL if there is none. */
INLINE Scratch *borrow_scratch(Gang *gang) {
    Scratch *scratch = (Scratch *)gang->chip->scratch;
    for (int64_t left = gang->chip->scratch_count; left; left--, scratch++)
        if (!__atomic_test_and_set(&scratch->is_borrowed, __ATOMIC_ACQUIRE)) {
            ipu_take_checkpoint(gang, &scratch->checkpoint);
            return scratch;
        }
    return NULL;
}

INLINE void return_scratch(Gang *gang) {
    Scratch *scratch = (Scratch *)gang->checkpoint;
    ipu_drop_checkpoint(gang);
    __atomic_clear(&scratch->is_borrowed, __ATOMIC_RELEASE);
}
