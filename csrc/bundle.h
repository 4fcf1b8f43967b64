/* Issues one op: how the halves of a bundle combine, and what a trap cancels. */
#pragma once

#include "instructions/amp.h"
#include "instructions/compare.h"
#include "instructions/control.h"
#include "instructions/fp8.h"
#include "instructions/half.h"
#include "instructions/integer.h"
#include "instructions/memory.h"
#include "instructions/system.h"

#if defined(WATCHED) && LANES > 1
/* This build is only a barrel with hooks, which borrows the handlers of the host's gang engine. */
#define HANDLERS (gang->handlers)
#else
#include "handlers.gen.h"
#endif

INLINE void copy_row(char *to, const char *from) { memcpy(to, from, LANES * sizeof(uint32_t)); }

INLINE const Op *perform(Gang *gang, Context *context, const Instruction *in, const Op *next) {
#ifdef WATCHED
    if (!watch_instruction(gang, context, in))
        return NULL;
#endif
    return HANDLERS[in->form](gang, context, in, next);
}

INLINE const Op *perform_halves(Gang *gang, Context *context, const Op *op) {
    if (likely(!op->bundled))
        return perform(gang, context, &op->first, op + 1);
    char *staged = context->rows + op->staged_first * sizeof(Row);
    for (int count = op->staged_count; count; count--, staged += sizeof(Row)) {
        copy_row(staged + ROW_STAGED * sizeof(Row), staged + ROW_A * sizeof(Row));
        __asm__(""); /* keeps this from becoming a call to memcpy */
    }
    const Op *next = op + 2;
    if (!(op->idle_halves & IDLE_MAIN))
        next = perform(gang, context, &op->first, next);
    if (likely(next) && !(op->idle_halves & IDLE_AUX))
        next = perform(gang, context, &op->aux, next);
    return next;
}

/* Returns the op that comes next, or NULL with the gang's event set. */
INLINE const Op *issue(Gang *gang, Context *context, const Op *op) {
#ifdef WATCHED
    if (!watch_op(gang, context, op))
        return NULL;
    return watch_issued(gang, context, op, perform_halves(gang, context, op));
#else
    return perform_halves(gang, context, op);
#endif
}

INLINE unsigned traits_of(const Op *op) {
    return ipu_forms[op->first.form].traits | (op->bundled ? ipu_forms[op->aux.form].traits : 0);
}

INLINE void copy_rows(Gang *gang, Context *context, int first, int count, bool back) {
    for (int row = first; row < first + count; row++) {
        char *live = context->rows + row * sizeof(Row), *saved = (char *)gang->saved[row];
        copy_row(back ? live : saved, back ? saved : live);
    }
}

/* Saves, or puts back, everything that a trap cancels. */
static void copy_results(Gang *gang, Context *context, const Op *op, bool back) {
    EACH_LANE_OF (row, op->writes)
        copy_rows(gang, context, (int)row, 1, back);
    copy_rows(gang, context, ROW_TAS, 1, back);
    char *shared = gang->group->contexts[SUPERVISOR].rows + ROW_DBG_DATA * sizeof(Row);
    copy_row(back ? shared : (char *)gang->saved[ROWS], back ? (char *)gang->saved[ROWS] : shared);
    if (traits_of(op) & TRAIT_ACC)
        copy_rows(gang, context, ROW_ACC, 2 * MAX_UNITS, back);
}

/* Saves, or puts back, what even a trapping instruction changes. */
static void copy_side_effects(Gang *gang, Context *context, bool back) {
    copy_rows(gang, context, ROW_PRNG, 4, back);
    copy_rows(gang, context, ROW_FP_STS, 1, back);
}

/* Returns the lanes that trap for the first enabled flag that any lane has raised. */
static LaneMask trapping_lanes(Issue x, Reason *reason) {
    for (int bit = 0; bit < 3; bit++) {
        uint32_t flag = x.context->fp_ctl & 1u << bit;
        LaneMask lanes = flag ? LANES_WHERE(x, get_row(x, ROW_FP_STS) & flag) : 0;
        *reason = REASON_FP_INVALID + bit;
        if (lanes)
            return lanes;
    }
    return 0;
}

/* Issues an op whose aux half may fault or diverge after the main half has run. A store stands, as
 * on the chip; trying the op again repeats it harmlessly. */
static const Op *issue_speculatively(Gang *gang, Context *context, const Op *op) {
    Issue x = begin(gang, context, 1);
    Context before = *context;
    bool may_trap = traits_of(op) & TRAIT_FLOAT;
    copy_results(gang, context, op, false);
    copy_side_effects(gang, context, false);
    if (may_trap) {
        EACH_VECTOR (x)
            put_row(x, ROW_FP_STS, splat(0));
    }
    const Op *next = issue(gang, context, op);
    bool results_stand = next != NULL;
    if (may_trap) {
        Reason reason;
        LaneMask trapping = trapping_lanes(x, &reason);
        EACH_VECTOR (x)
            raise_flags(x, FP_FLAGS, load(gang->saved[ROW_FP_STS] + x.lane));
        if (trapping) {
            next = is_convergent(x, trapping) ? fault(gang, context, reason) : NULL;
            results_stand = gang->event == EVENT_STOPPED && reason == REASON_FP_OVERFLOW &&
                            traits_of(op) & TRAIT_LATE_OVERFLOW;
        }
    }
    if (!results_stand)
        copy_results(gang, context, op, true);
    if (!next) {
        *context = before;
        if (gang->event == EVENT_DIVERGED)
            copy_side_effects(gang, context, true);
    }
    return next;
}
