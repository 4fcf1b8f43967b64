/* Implements branches, rpt and exits. Lanes that disagree about where to go diverge first. */
#pragma once

#include "ahead/state.h"
#include "issue.h"

INLINE const Op *jump(Issue x, uint32_t address) {
    const Op *target = op_at(x.gang, address);
    /* A bundle that straddles two fetches costs a turn. An op on the slow path may be one. */
    bool may_straddle = address & 4 && (target->bundled || !target->fast_modes);
    if (unlikely(x.context->notes_jumps || may_straddle))
        x.context->jumped = true, x.context->mode = 0;
    return target;
}

/* The target is checked even when the branch is not taken. */
INLINE const Op *branch(Issue x, LaneMask taken, uint32_t address, const Op *next) {
    if (unlikely(!is_executable(x.gang, address)))
        return fault(x.gang, x.context, REASON_BRANCH_TARGET);
    if (!is_convergent(x, taken))
        return NULL;
    return taken ? jump(x, address) : next;
}

INLINE LaneMask nonzero(Issue x, Argument s) { return LANES_WHERE(x, get(x, s.from, 0)); }
INLINE LaneMask negative(Issue x, Argument s) { return LANES_WHERE(x, get(x, s.from, 0) >> 31); }
INLINE LaneMask all_but(Issue x, LaneMask lanes) { return running_lanes(x.gang) ^ lanes; }

BEHAVIOUR const Op *do_bri(Issue x, const Op *next, Argument j) {
    return branch(x, all_but(x, 0), j.value * 4, next);
}

BEHAVIOUR const Op *do_br(Issue x, const Op *next, Argument s) {
    uint32_t address;
    EACH_VECTOR (x)
        put_row(x, ROW_LAST_BR, splat(address_of(x.gang, x.context->op)));
    return uniform_value(x, s, ~0u, &address) ? branch(x, all_but(x, 0), address, next) : NULL;
}

BEHAVIOUR const Op *do_brz(Issue x, const Op *next, Argument s, Argument j) {
    return branch(x, all_but(x, nonzero(x, s)), j.value * 4, next);
}

BEHAVIOUR const Op *do_brnz(Issue x, const Op *next, Argument s, Argument j) {
    return branch(x, nonzero(x, s), j.value * 4, next);
}

BEHAVIOUR const Op *do_brneg(Issue x, const Op *next, Argument s, Argument j) {
    return branch(x, negative(x, s), j.value * 4, next);
}

BEHAVIOUR const Op *do_brpos(Issue x, const Op *next, Argument s, Argument j) {
    return branch(x, all_but(x, negative(x, s)), j.value * 4, next);
}

/* A count of zero stays zero. */
BEHAVIOUR const Op *do_brnzdec(Issue x, const Op *next, Argument s, Argument j) {
    LaneMask taken = nonzero(x, s);
    const Op *target = branch(x, taken, j.value * 4, next);
    if (target && taken) {
        EACH_VECTOR_UNROLLED (x)
            put(x, s.to, 0, get(x, s.from, 0) - 1);
    }
    return target;
}

/* The immediate's top bit is ignored. */
BEHAVIOUR const Op *do_call(Issue x, const Op *next, Argument d, Argument j) {
    const Op *target = branch(x, all_but(x, 0), (j.value & 0x7FFFF) * 4, next);
    if (target) {
        EACH_VECTOR (x)
            put(x, d.to, 0, splat(address_of(x.gang, next)));
    }
    return target;
}

/* Lanes that run ahead keep their own counts, so only those that skip the body diverge. */
RARE bool count_each_lane(Issue x, Argument count, uint32_t mask, uint32_t first, uint32_t end,
                          uint32_t *passes) {
    Ahead *ahead = x.gang->ahead;
    EACH_VECTOR (x)
        commit(x, ahead->passes + x.lane,
               (count.is_register ? get(x, count.from, 0) : splat(count.value)) & mask);
    LaneMask repeating = LANES_WHERE(x, load(ahead->passes + x.lane));
    if (!is_convergent(x, repeating))
        return false;
    *passes = repeating != 0;
    for (x.lane = 0; repeating && x.lane < LANES; x.lane += VECTOR) {
        commit(x, ahead->repeat_first + x.lane, splat(first));
        commit(x, ahead->repeat_end + x.lane, splat(end));
    }
    return true;
}

/* A count too large for the counter is silently cut. */
BEHAVIOUR const Op *do_rpt(Issue x, const Op *next, Argument count, Argument last_bundle) {
    uint32_t first = address_of(x.gang, next), end = first + 8 * (last_bundle.value + 1), passes;
    if (first & 7 || !is_executable(x.gang, end))
        return fault(x.gang, x.context, REASON_REPEAT_MISPLACED);
    uint32_t mask = (1u << x.gang->chip->repeat_bits) - 1;
    if (runs_ahead(x.gang) ? !count_each_lane(x, count, mask, first, end, &passes)
                           : !uniform_value(x, count, mask, &passes))
        return NULL;
    if (!passes)
        return op_at(x.gang, end);
    if (end >= x.gang->data_base)
        ipu_note_fetch(x.gang, end);
    x.context->repeat_count = passes;
    x.context->repeat_first = first;
    x.context->repeat_end = end;
    x.context->repeat_end_op = op_at(x.gang, end);
    refresh_mode(x.context);
    return next;
}

/* Returns where a worker goes from the end of its rpt body. */
INLINE const Op *finish_pass(const Gang *gang, Context *context, const Op *end) {
    if (likely(--context->repeat_count))
        return op_at(gang, context->repeat_first);
    context->repeat_end_op = NULL;
    refresh_mode(context);
    return end;
}

/* An exit always ends the worker; its condition is only a status. */
RARE const Op *exit_worker(Issue x, LaneMask successes) {
    Group *group = x.gang->group;
    uint32_t *statuses = register_at(x, 0, ROW_EXIT_STATUS);
    EACH_LANE_OF (lane, running_lanes(x.gang))
        statuses[lane] = successes >> lane & 1;
    x.gang->event = EVENT_RESCHEDULE;
    if (runs_ahead(x.gang))
        return NULL;
    LaneMask failures = running_lanes(x.gang) & ~successes;
    if (unlikely(failures))
        set_tile_field(x.gang, TILE_FALSE_EXIT, LANES == 1 ? group->lanes : failures,
                       address_of(x.gang, x.context->op));
    add_worker_turns(x.gang, group->lanes, (group->now - x.context->started) / TIMING_SLOTS + 1);
    group->active_workers &= ~(1 << x.context->id);
    group->last_issue = group->now++;
    if (!group->active_workers)
        record_cycle(x.gang, TILE_LAST_SLOT_FREE, group->last_issue + TIMING_SLOTS);
    return NULL;
}

BEHAVIOUR const Op *do_exitz(Issue x, const Op *next, Argument s) {
    return exit_worker(x, ~nonzero(x, s));
}

BEHAVIOUR const Op *do_exitnz(Issue x, const Op *next, Argument s) {
    return exit_worker(x, nonzero(x, s));
}

BEHAVIOUR const Op *do_exitpos(Issue x, const Op *next, Argument s) {
    return exit_worker(x, ~negative(x, s));
}

BEHAVIOUR const Op *do_exitneg(Issue x, const Op *next, Argument s) {
    return exit_worker(x, negative(x, s));
}
