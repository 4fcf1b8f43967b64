/* The barrel scheduler decides which context issues in each cycle. The rule numbers are those of
 * docs/reference/fidelity.md. */
#pragma once

#include "bundle.h"

/* Makes sure that `op` is decoded, and that every lane holds it. */
INLINE bool fetch(Gang *gang, const Op *op) {
    if (likely(!(gang->lanes & ~op->lanes)))
        return true;
    ipu_decode(gang, (Op *)op);
    if (gang->lanes & ~op->lanes)
        diverge(gang, gang->lanes & ~op->lanes);
    return !(gang->lanes & ~op->lanes);
}

static Reason worker_fault(const Context *context, const Op *op) {
    if (op->decode_fault)
        return op->decode_fault;
    unsigned traits = traits_of(op);
    if (traits & TRAIT_SUPERVISOR)
        return REASON_SUPERVISOR_ONLY;
    if (context->repeat_count && (!op->bundled || traits & (TRAIT_CONTROL | TRAIT_SYSTEM)))
        return REASON_IN_REPEAT;
    return REASON_NONE;
}

/* Returns the turns that an op takes (rule 2), or 0 if the lanes disagree, and so diverge. */
static int turns_of(Gang *gang, Context *context, const Op *op) {
    const Instruction *last = op->bundled ? &op->aux : &op->first;
    int turns = ipu_forms[last->form].turns, main_turns = 1;
    if (op->bundled)
        main_turns = ipu_forms[op->first.form].turns;
    if (ipu_forms[last->form].traits & TRAIT_QUICK_ON_ZERO) {
        Issue x = begin(gang, context, 1);
        size_t operand = last->from[1];
        if (operand >= ROW_STAGED * sizeof(Row))
            operand -= (ROW_STAGED - ROW_A) * sizeof(Row);
        LaneMask slow = LANES_WHERE(x, get(x, operand, 0) & ~HALF_SIGNS);
        if (!is_convergent(x, slow))
            return 0;
        turns = slow ? turns : 1;
    }
    return turns > main_turns ? turns : main_turns;
}

/* Takes one turn of a worker, with every check that the fast path leaves out. NULL with no event is
 * a turn in which nothing issues. */
static __attribute__((noinline)) const Op *take_slow_turn(Gang *gang, Context *context) {
    const Op *op = context->op;
    if (context->stall) {
        context->stall--;
        refresh_mode(context);
        return NULL;
    }
    if (!fetch(gang, op))
        return NULL;
    if (context->jumped) {
        context->jumped = false;
        refresh_mode(context);
        if (op->bundled && address_of(gang, op) & 4) {
            WHEN_WATCHED(watch_stall(gang, context, COUNT_FETCH, TIMING_SLOTS));
            return NULL;
        }
    }
    Reason reason = worker_fault(context, op);
    if (reason)
        return fault(gang, context, reason);
    int turns = turns_of(gang, context, op);
    if (!turns)
        return NULL;
    unsigned traits = traits_of(op);
    bool may_cancel = (traits & TRAIT_FLOAT && context->fp_ctl & FP_FLAGS) ||
                      (op->bundled && ipu_forms[op->aux.form].traits & TRAIT_SYSTEM);
    const Op *next = may_cancel ? issue_speculatively(gang, context, op) : issue(gang, context, op);
    if (next) {
        /* A bundle takes as long as its slower half, so a slow one hides a branch's extra turn. */
        context->stall = (uint8_t)(turns - 1);
        WHEN_WATCHED(watch_stall(gang, context, COUNT_SLOW, context->stall * TIMING_SLOTS));
        context->jumped &= turns < TIMING_STRADDLING_BRANCH;
        refresh_mode(context);
    }
    return next;
}

/* Rule 1: links the active workers in slot order, so that idle slots cost nothing. */
INLINE void link_workers(Group *group) {
    unsigned active = group->active_workers;
    EACH_LANE_OF (id, active) {
        Context *context = &group->contexts[id];
        context->gap = 1 + __builtin_ctz((active | active << WORKERS) >> (id + 1));
        context->following = &group->contexts[(id + context->gap) % WORKERS];
    }
}

/* Runs the workers' turns up to `until`, or up to an event. */
static void run_workers(Gang *gang, Group *group, int64_t until) {
    int64_t now = next_in_slots(group->active_workers, group->now);
    Context *context = &group->contexts[slot_of(now)];
    for (; now < until; now += context->gap, context = context->following) {
        const Op *op = context->op, *next;
        WHEN_WATCHED(group->now = now);
        if (likely(op->fast_modes & context->mode)) {
            next = issue(gang, context, op);
            if (unlikely(!next)) {
                group->now = now;
                return;
            }
        } else {
            group->now = now;
            next = take_slow_turn(gang, context);
            if (!next && gang->event)
                return;
            if (!next)
                continue; /* a stall */
        }
        if (next == context->repeat_end_op)
            next = finish_pass(gang, context, next);
        context->op = next;
    }
    group->now = until;
}

static void note_marks(Gang *gang, Group *group, uint32_t pc) {
    for (int mark = 0; mark < 2; mark++)
        if (pc == gang->chip->marks[mark] && !(group->marks_passed >> mark & 1)) {
            group->marks_passed |= 1 << mark;
            record_cycle(gang, TILE_FIRST_MARK + mark, group->now);
        }
}

INLINE Reason supervisor_fault(const Op *op) {
    if (op->decode_fault)
        return op->decode_fault;
    bool is_workers = op->bundled || ipu_forms[op->first.form].traits & TRAIT_WORKER;
    return is_workers ? REASON_WORKER_ONLY : REASON_NONE;
}

/* Tests whether the supervisor reads a register before its result is ready (rule 6). */
INLINE bool reads_too_soon(const Group *group, const Op *op) {
    EACH_LANE_OF (row, op->main_reads) {
        if (group->now < group->readable_at[row])
            return true;
    }
    return false;
}

/* Runs one slot of the supervisor, at the group's present cycle. */
static void step_supervisor(Gang *gang, Group *group) {
    Context *context = &group->contexts[SUPERVISOR];
    const Op *op = context->op;
    int64_t now = group->now;
    note_marks(gang, group, address_of(gang, op));
    if (!fetch(gang, op))
        return;
    if (supervisor_fault(op)) {
        fault(gang, context, supervisor_fault(op));
        return;
    }
    if (reads_too_soon(group, op)) {
        WHEN_WATCHED(watch_stall(gang, context, COUNT_DEPENDENCY, TIMING_REPLAY));
        group->supervisor_ready = now + TIMING_REPLAY;
        return;
    }
    if (unlikely(needs_delivery(group, op))) {
        wait_for_host(gang, STATUS_AWAITS_DELIVERY);
        return;
    }
    context->jumped = false;
    const Op *next = issue(gang, context, op);
    if (!next)
        return;
    EACH_LANE_OF (row, op->writes)
        group->readable_at[row] = now + TIMING_RESULT_READY;
    /* A branch or a slow instruction holds the supervisor back (rule 5), unless it timed itself. */
    if (likely(group->supervisor_ready <= now))
        group->supervisor_ready =
            now + (context->jumped ? TIMING_TAKEN_BRANCH : ipu_forms[op->first.form].gap);
    group->last_issue = now;
    group->now = now + 1;
    context->op = next;
}

/* Ends a local sync (rule 7). */
static void complete_sync(Gang *gang, Group *group) {
    int64_t quiet = group->last_issue + TIMING_SYNC_QUIET;
    group->supervisor_ready = (group->now > quiet ? group->now : quiet) + TIMING_SYNC_RESUME;
    group->contexts[SUPERVISOR].op++;
    group->syncing = false;
    if (gang->reconverges) {
        group->awaits_others = true;
        gang->event = EVENT_STOPPED;
    }
}

/* Rules 1 and 8: a wait ends at the first slot, on or after its time, that no worker holds. */
INLINE int64_t next_supervisor_slot(const Group *group) {
    if (group->syncing || group->active_workers == ALL_WORKERS)
        return INT64_MAX;
    int64_t earliest = group->now > group->supervisor_ready ? group->now : group->supervisor_ready;
    return group->active_workers ? next_in_slots(ALL_WORKERS ^ group->active_workers, earliest)
                                 : earliest;
}

/* Runs the gang's present group up to `until`, or until it diverges or stops. */
static void run_group(Gang *gang, int64_t until) {
    Group *group = gang->group;
    unsigned linked = 0;
    while (group->now < until && gang->event <= EVENT_RESCHEDULE) {
        if (group->active_workers != linked || gang->event)
            link_workers(group);
        linked = group->active_workers;
        gang->event = EVENT_NONE;
        if (group->syncing && !group->active_workers) {
            complete_sync(gang, group);
            continue;
        }
        int64_t slot = next_supervisor_slot(group), stop = slot < until ? slot : until;
        if (group->active_workers)
            run_workers(gang, group, stop);
        else
            group->now = stop;
        if (!gang->event && slot < until)
            step_supervisor(gang, group);
    }
}
