/* Implements the exchange instructions, and the syncs that wait for other tiles. Each timed
 * instruction lasts k + 1 cycles. */
#pragma once

#include "exchange/ports.h"
#include "issue.h"

enum { SEND_WIDE = 4, SETS_SOURCE = 0, SETS_POINTER = 2 };

/* Hands the group to the host, which decides when it goes on. */
RARE const Op *wait_for_host(Gang *gang, int status) {
    gang->group->status = (uint8_t)status;
    gang->event = EVENT_STOPPED;
    return NULL;
}

/* `is_wide` says that an operand asks for 64-bit transfers. */
static __attribute__((noinline)) const Op *issue_timed(Gang *gang, const Op *next, bool is_wide,
                                                       Timed timed) {
    Group *group = gang->group;
    int64_t start = group->now;
    if (group->exchange & EXCHANGE_AFTER_PUT)
        start += TIMING_TIMED_AFTER_PUT;
    Reason reason = is_wide ? REASON_WIDE_EXCHANGE : REASON_NONE;
    if (!reason && (timed.sends || timed.source != UNCHANGED || timed.pointer != UNCHANGED))
        reason = ipu_note_timed(gang, &timed, start);
    if (reason)
        return fault(gang, &group->contexts[SUPERVISOR], reason);
    if (group->exchange & EXCHANGE_OPEN)
        group->exchange = (group->exchange | EXCHANGE_TIMED) & ~EXCHANGE_AFTER_PUT;
    group->supervisor_ready = start + timed.cycles;
    return next;
}

INLINE void note_put(Group *group) {
    if (group->exchange & EXCHANGE_TIMED)
        group->exchange |= EXCHANGE_AFTER_PUT;
}

INLINE Timed idling(Argument k) {
    return (Timed){k.value + 1, false, UNCHANGED, UNCHANGED, 0, UNCHANGED, UNCHANGED, false};
}

INLINE Timed sending(Argument k, int32_t send_from, int32_t direction) {
    return (Timed){k.value + 1, true, send_from, direction, 0, UNCHANGED, UNCHANGED, false};
}

BEHAVIOUR const Op *do_delay(Issue x, const Op *next, Argument k) {
    return issue_timed(x.gang, next, false, idling(k));
}

BEHAVIOUR const Op *do_delaypic(Issue x, const Op *next, Argument k, Argument wide, Argument v) {
    Timed timed = idling(k);
    timed.pointer = (int32_t)v.value;
    return issue_timed(x.gang, next, wide.value, timed);
}

BEHAVIOUR const Op *do_delayxpic(Issue x, const Op *next, Argument k, Argument wide, Argument v) {
    Timed timed = idling(k);
    timed.source = (int32_t)v.value;
    return issue_timed(x.gang, next, wide.value, timed);
}

BEHAVIOUR const Op *do_send(Issue x, const Op *next, Argument k, Argument w, Argument f) {
    return issue_timed(x.gang, next, f.value & SEND_WIDE,
                       sending(k, (int32_t)w.value, (int32_t)f.value));
}

BEHAVIOUR const Op *do_sendoff(Issue x, const Op *next, Argument k, Argument skip, Argument f) {
    Timed timed = sending(k, UNCHANGED, (int32_t)f.value);
    timed.skip = skip.value;
    return issue_timed(x.gang, next, f.value & SEND_WIDE, timed);
}

/* The odd selectors set the 64-bit controls. Real code writes 0 to them as a filler. */
BEHAVIOUR const Op *do_sendpic(Issue x, const Op *next, Argument k, Argument f, Argument v) {
    Timed timed = sending(k, UNCHANGED, UNCHANGED);
    if (f.value == SETS_SOURCE)
        timed.source = (int32_t)v.value;
    if (f.value == SETS_POINTER)
        timed.pointer = (int32_t)v.value;
    return issue_timed(x.gang, next, f.value % 2 && v.value, timed);
}

BEHAVIOUR const Op *do_sendpicp(Issue x, const Op *next, Argument k, Argument w, Argument f,
                                Argument wide) {
    if (address_of(x.gang, x.context->op) % 8)
        return fault(x.gang, x.context, REASON_SENDPICP_MISPLACED);
    Timed timed = sending(k, (int32_t)w.value, (int32_t)f.value);
    timed.has_inline_word = true;
    return issue_timed(x.gang, next + 1, wide.value || f.value & SEND_WIDE, timed);
}

BEHAVIOUR const Op *do_sans(Issue x, const Op *next, Argument k) {
    int64_t *syncs = tile_field(x.gang, TILE_SYNCS_TO_SIT_OUT);
    EACH_LANE_OF (lane, x.gang->lanes)
        syncs[lane] += k.value + 1;
    record_cycle(x.gang, TILE_SANS_CYCLE, x.gang->group->now);
    x.gang->group->exchange |= EXCHANGE_SITS_OUT;
    return next;
}

/* Any other sync than these two ends the launch. */
static const Op *sync_with_others(Issue x, uint32_t zone) {
    const Group *group = x.gang->group;
    bool sits_out = zone == SYNC_SAT_OUT && group->exchange & EXCHANGE_SITS_OUT;
    if (!x.gang->chip->ports || (zone != SYNC_CHIP && !sits_out))
        return wait_for_host(x.gang, STATUS_SYNCED);
    if (group->active_workers)
        return fault(x.gang, x.context, REASON_WORKERS_IN_EXCHANGE);
    return wait_for_host(x.gang, sits_out ? STATUS_SITS_OUT : STATUS_AT_BARRIER);
}
