/* Runs the supervisor ahead, by the rules of barrel.h but with a clock for each lane.
 *
 * A worker runs to its exit as soon as it is launched, so the supervisor always knows which slots
 * are free. It stops at its first launch after a sync, because uses of memory are not ordered.
 *
 * The functions that return a bool say whether the episode can go on. */
#pragma once

#include "abreast.h"

INLINE Vec later_of(Vec a, Vec b) { return choose(less_signed(a, b), b, a); }

/* Rules 1 and 8: sets each lane's cycle to the first free slot once the supervisor is ready. */
static void find_slots(Gang *gang) {
    Ahead *ahead = gang->ahead;
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        Vec ready = load(ahead->supervisor_ready + lane), first = ready;
        if (gang->lanes & ahead->unsynced) {
            Vec round = ready - ready % TIMING_SLOTS;
            first = splat(NEVER);
            for (uint32_t id = 0; id < WORKERS; id++) {
                Vec slot = round + id + (less_signed(round + id, ready) & TIMING_SLOTS);
                slot = later_of(slot, load(ahead->free_at[id] + lane));
                first = choose(less_signed(slot, first), slot, first);
            }
        }
        store(ahead->cycle + lane, first);
    }
}

static void pass_marks(Gang *gang, uint32_t pc, LaneMask lanes) {
    const Ahead *ahead = gang->ahead;
    for (int mark = 0; mark < 2; mark++) {
        int64_t *cycles = tile_field(gang, TILE_FIRST_MARK + mark);
        EACH_LANE_OF (lane, pc == gang->chip->marks[mark] ? lanes : 0)
            cycles[lane] =
                cycles[lane] < 0 ? ahead->origin[lane] + ahead->cycle[lane] : cycles[lane];
    }
}

/* Sets the cycle at which each selected lane issues an op, after any replays (rule 6). Returns the
 * lanes in which that is within the episode. */
static LaneMask schedule(Gang *gang, const Op *op) {
    Ahead *ahead = gang->ahead;
    for (;;) {
        find_slots(gang);
        LaneMask in_time = lanes_before(gang, ahead->cycle, ahead->limit), too_soon = 0;
        pass_marks(gang, address_of(gang, op), in_time);
        EACH_LANE_OF (row, op->main_reads)
            too_soon |= lanes_before(gang, ahead->cycle, ahead->readable_at[row]) & in_time;
        if (!too_soon)
            return in_time;
        EACH_LANE_OF (lane, too_soon)
            ahead->supervisor_ready[lane] = ahead->cycle[lane] + TIMING_REPLAY;
    }
}

static void stop_at(Ahead *ahead, const Op *op, LaneMask lanes, const Row cycles) {
    EACH_LANE_OF (lane, lanes) {
        ahead->contexts[SUPERVISOR][lane].op = op;
        ahead->now[lane] = cycles[lane];
    }
}

static bool are_idle(Gang *gang, LaneMask lanes) {
    bool are_all = true;
    EACH_LANE_OF (lane, lanes & gang->ahead->unsynced)
        are_all &= is_idle_at(gang, lane, gang->ahead->cycle[lane]);
    return are_all;
}

/* Leaves an op to the barrel, which cannot start behind a worker that has run ahead. */
static bool leave_to_barrel(Gang *gang, const Op *op) {
    stop_at(gang->ahead, op, gang->lanes, gang->ahead->cycle);
    gang->ahead->needs_barrel |= gang->lanes;
    return are_idle(gang, gang->lanes);
}

/* Rule 7: completes a local sync that was issued at these cycles. */
static void sync_ahead(Gang *gang, const Op *op, LaneMask lanes, const Row cycles) {
    Ahead *ahead = gang->ahead;
    LaneMask late = 0;
    EACH_LANE_OF (lane, lanes) {
        int32_t last_exit = (int32_t)all_free_at(ahead, lane) - TIMING_SLOTS;
        int32_t last_issue = (int32_t)ahead->last_issue[lane], now = (int32_t)cycles[lane];
        int32_t quiet = (last_exit > last_issue ? last_exit : last_issue) + TIMING_SYNC_QUIET;
        now = last_exit < now ? now : last_exit + 1;
        if (now < (int32_t)ahead->limit[lane])
            ahead->supervisor_ready[lane] =
                (uint32_t)(now > quiet ? now : quiet) + TIMING_SYNC_RESUME;
        else
            late |= 1u << lane;
    }
    stop_at(ahead, op, late, ahead->limit);
    ahead->syncing = (ahead->syncing & ~lanes) | late;
    ahead->synced |= lanes & ahead->unsynced;
    ahead->unsynced &= ~lanes;
    if (lanes != late)
        add_path(&ahead->supervisor_paths, (Path){op + 1, .lanes = lanes & ~late});
}

/* Rule 5: accounts for an op that the selected lanes have issued, and puts them on its path. */
static void go_on(Gang *gang, const Op *op, const Op *next) {
    Ahead *ahead = gang->ahead;
    bool jumped = gang->group->contexts[SUPERVISOR].jumped;
    EACH_LANE_OF (row, op->writes)
        set_cycles(gang, ahead->readable_at[row], ahead->cycle, TIMING_RESULT_READY);
    set_cycles(gang, ahead->supervisor_ready, ahead->cycle,
               jumped ? TIMING_TAKEN_BRANCH : ipu_forms[op->first.form].gap);
    set_cycles(gang, ahead->last_issue, ahead->cycle, 0);
    add_path(&ahead->supervisor_paths, (Path){next, .lanes = gang->lanes});
    ahead->ops++, ahead->lane_ops += __builtin_popcount(gang->lanes);
}

/* Records the workers that the selected lanes have launched, in `launched`. */
static void note_launch(Gang *gang, LaneMask launched[WORKERS]) {
    Ahead *ahead = gang->ahead;
    const Group *group = gang->group;
    EACH_LANE_OF (id, group->active_workers) {
        launched[id] |= gang->lanes;
        EACH_LANE_OF (lane, gang->lanes) {
            ahead->contexts[id][lane] = group->contexts[id];
            ahead->contexts[id][lane].started += ahead->cycle[lane] - group->now;
        }
    }
}

/* Issues an op for these lanes, in as many parts as they diverge into. */
static bool issue_ahead(Gang *gang, const Op *op, LaneMask lanes, LaneMask launched[WORKERS]) {
    Context *context = &gang->group->contexts[SUPERVISOR];
    for (LaneMask part = lanes; lanes;) {
        select_lanes(gang, part);
        context->op = op, context->jumped = false;
        gang->group->active_workers = gang->group->has_launched = 0;
        const Op *next = issue(gang, context, op);
        if (!next) {
            if (!(part = take_diverging(gang)))
                return false;
            continue;
        }
        go_on(gang, op, next);
        note_launch(gang, launched);
        part = lanes &= ~part;
    }
    return true;
}

/* A `run` takes the slot that it issues in, so one vertex may get a different worker in each lane.
 * All of those run together. */
static bool launch_ahead(Gang *gang, const Op *op, bool starts_all) {
    Ahead *ahead = gang->ahead;
    LaneMask lanes = gang->lanes & ~ahead->synced;
    LaneMask in_slot[TIMING_SLOTS] = {0}, launched[WORKERS] = {0};
    Row from;
    stop_at(ahead, op, gang->lanes & ahead->synced, ahead->cycle);
    if (!lanes)
        return true;
    if (!are_idle(gang, lanes) && starts_all)
        return false;
    EACH_LANE_OF (lane, lanes) {
        in_slot[slot_of(ahead->cycle[lane])] |= 1u << lane;
        from[lane] = ahead->cycle[lane] + 1;
    }
    for (int slot = 0; slot < TIMING_SLOTS; slot++) {
        if (!in_slot[slot])
            continue;
        ipu_save_contexts(gang, starts_all ? ALL_WORKERS : 1u << slot);
        select_lanes(gang, in_slot[slot]);
        lend_clocks(gang, slot);
        if (!issue_ahead(gang, op, in_slot[slot], launched))
            return false;
    }
    return starts_all ? run_each_worker(gang, launched, from)
                      : run_workers_ahead(gang, launched, from);
}

/* The supervisor's accesses can race only while it has workers. */
static void use_memory_as_supervisor(Ahead *ahead) {
    for (int lane = 0; lane < LANES; lane += VECTOR)
        store(ahead->use + lane, mask_from(ahead->unsynced, lane) & 1u << SUPERVISOR);
}

static bool step_supervisor_ahead(Gang *gang, const Op *op, LaneMask lanes) {
    Ahead *ahead = gang->ahead;
    select_lanes(gang, lanes);
    if (!fetch(gang, op)) {
        LaneMask others = take_diverging(gang);
        return step_supervisor_ahead(gang, op, lanes & ~others) &&
               step_supervisor_ahead(gang, op, others);
    }
    if (supervisor_fault(op))
        return false;
    LaneMask in_time = schedule(gang, op);
    stop_at(ahead, op, lanes & ~in_time, ahead->limit);
    if (!in_time)
        return true;
    select_lanes(gang, in_time);

    const FormInfo *form = &ipu_forms[op->first.form];
    if (form->does == DOES_RUN || form->does == DOES_RUNALL)
        return launch_ahead(gang, op, form->does == DOES_RUNALL);
    if (form->does == DOES_SYNC && op->first.immediate == SYNC_LOCAL) {
        sync_ahead(gang, op, in_time, ahead->cycle);
        return true;
    }
    if (form->traits & TRAIT_WEIGHTS) {
        if (!are_idle(gang, in_time))
            return false;
        ipu_save_weights(gang);
    } else if (!prepare_alone(gang, &gang->group->contexts[SUPERVISOR], op)) {
        return leave_to_barrel(gang, op);
    }
    if (form->first_access_bytes)
        use_memory_as_supervisor(ahead);
    return issue_ahead(gang, op, in_time, NULL);
}

/* Runs the workers that are already active, and then the supervisor. */
static bool run_ahead(Gang *gang) {
    Ahead *ahead = gang->ahead;
    if (!run_each_worker(gang, ahead->active, ahead->now))
        return false;
    ipu_save_contexts(gang, 1u << SUPERVISOR);
    gang->group->contexts[SUPERVISOR].id = SUPERVISOR;
    gang->group->contexts[SUPERVISOR].notes_jumps = true;
    clear_paths(&ahead->supervisor_paths);
    EACH_LANE_OF (lane, ahead->lanes) {
        const Op *op = ahead->contexts[SUPERVISOR][lane].op;
        if (ahead->syncing >> lane & 1)
            sync_ahead(gang, op, 1u << lane, ahead->now);
        else
            add_path(&ahead->supervisor_paths, (Path){op, .lanes = 1u << lane});
    }
    while (has_paths(&ahead->supervisor_paths)) {
        Path path = take_lowest(&ahead->supervisor_paths);
        if (!step_supervisor_ahead(gang, path.op, path.lanes))
            return false;
    }
    return true;
}
