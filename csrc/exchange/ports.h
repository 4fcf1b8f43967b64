/* Declares how the exchange instructions reach a tile's port. */
#pragma once

#include "../decode.h"

/* These bits of a group's `exchange` say how far it has come since its last chip-wide sync. */
enum {
    EXCHANGE_OPEN = 1,      /* it may issue exchange instructions */
    EXCHANGE_PENDING = 2,   /* its ports hold events, so memory is not up to date */
    EXCHANGE_TIMED = 4,     /* it has issued a timed instruction */
    EXCHANGE_AFTER_PUT = 8, /* and a `put` since then */
    EXCHANGE_SITS_OUT = 16  /* it has issued a `sans`, and not the sync that waits for it */
};

enum { UNCHANGED = -1, INLINE_SOURCE_SHIFT = 18 };

/* A Timed is what one exchange instruction does. Addresses are in words. */
typedef struct {
    uint32_t cycles;
    bool sends;
    int32_t send_from, direction; /* if UNCHANGED, the last send goes on, after `skip` words */
    uint32_t skip;
    int32_t source, pointer; /* these are set in the first cycle of a send, or else in the last */
    bool has_inline_word;    /* the word after the instruction holds the source and the pointer */
} Timed;

/* Adds the instruction's events to the port of each lane of the running group, from the cycle
 * `start` on. Returns why it cannot, or REASON_NONE. */
Reason ipu_note_timed(Gang *gang, const Timed *timed, int64_t start);

/* Tests whether the supervisor must wait until the fabric has delivered before it issues `op`. */
INLINE bool needs_delivery(const Group *group, const Op *op) {
    const FormInfo *form = &ipu_forms[op->first.form];
    return group->exchange & EXCHANGE_PENDING &&
           (form->first_access_bytes || form->does == DOES_RUN || form->does == DOES_RUNALL);
}
