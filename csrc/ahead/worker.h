/* Runs one worker of each lane ahead, to its exit or to the end of the episode.
 *
 * The functions that return a bool say whether the episode can go on. */
#pragma once

#include "paths.h"

/* With fewer turns than this left in some lane, each path counts its own. */
enum { FEW_TURNS = 64 };

/* Resting lanes wait for this many ops. If the others are not back by then, none rests again. */
enum { REST_OPS = 48 };

INLINE void spend_turns(Gang *gang, uint32_t turns) {
    Ahead *ahead = gang->ahead;
    UNROLLED
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        store(ahead->cycle + lane,
              load(ahead->cycle + lane) + (load(gang->active + lane) & turns * TIMING_SLOTS));
    }
    ahead->ops += turns;
}

/* Returns the least of a row of values below NEVER, over these lanes. */
INLINE int32_t least_of(const Row values, LaneMask lanes) {
    Lanes least = {splat(NEVER)};
    UNROLLED
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        Vec value = load(values + lane);
        least.bits =
            choose(mask_from(lanes, lane) & less_signed(value, least.bits), value, least.bits);
    }
    int32_t result = NEVER;
    for (int lane = 0; lane < VECTOR; lane++)
        result = (int32_t)least.lane[lane] < result ? (int32_t)least.lane[lane] : result;
    return result;
}

/* Returns the turns that all of these lanes can still take. */
static int32_t turns_left(const Ahead *ahead, LaneMask lanes) {
    Row cycles ALIGNED;
    for (int lane = 0; lane < LANES; lane += VECTOR)
        store(cycles + lane, load(ahead->limit + lane) - load(ahead->cycle + lane));
    return (least_of(cycles, lanes) + TIMING_SLOTS - 1) / TIMING_SLOTS;
}

/* A path has no room for a stall, or for a place within a rpt body. */
INLINE bool can_wait(const Gang *gang, const Context *context) {
    return context->mode &&
           (!context->repeat_count || context->op == op_at(gang, context->repeat_first));
}

INLINE void wait_at(Gang *gang, const Context *context, const Op *op, LaneMask lanes) {
    add_path(&gang->ahead->worker_paths,
             (Path){op, context->repeat_end_op, lanes, context->fp_ctl});
}

INLINE void leave_repeat(Context *context) {
    context->repeat_count = 0, context->repeat_end_op = NULL;
    refresh_mode(context);
}

/* Counts off passes of the selected lanes, and returns those that have no more. */
INLINE LaneMask finish_passes(Gang *gang, uint32_t passes) {
    uint32_t *left = gang->ahead->passes;
    LaneMask unfinished = 0;
    UNROLLED
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        store(left + lane, load(left + lane) - (load(gang->active + lane) & passes));
        unfinished |= nonzero_lanes(load(left + lane)) << lane;
    }
    return gang->lanes & ~unfinished;
}

/* Leaves the context, as it is, to the next episode or the barrel. */
static void suspend(Ahead *ahead, const Context *context, LaneMask lanes) {
    EACH_LANE_OF (lane, lanes) {
        uint8_t id = (uint8_t)ahead->context_id[lane];
        Context *kept = &ahead->contexts[id][lane];
        int64_t started = kept->started;
        memset(kept, 0, sizeof *kept);
        kept->op = context->op, kept->repeat_end_op = context->repeat_end_op;
        kept->started = started, kept->id = id, kept->fp_ctl = context->fp_ctl;
        kept->stall = context->stall, kept->jumped = context->jumped;
        kept->repeat_count = context->repeat_count ? ahead->passes[lane] : 0;
        kept->repeat_first = ahead->repeat_first[lane], kept->repeat_end = ahead->repeat_end[lane];
        refresh_mode(kept);
        ahead->free_at[id][lane] = NEVER;
    }
    ahead->running &= ~lanes;
}

/* Ends the worker in the selected lanes, if an exit is why an op has no next. */
static bool take_exit(Gang *gang, const Context *context) {
    Ahead *ahead = gang->ahead;
    if (gang->event != EVENT_RESCHEDULE)
        return false;
    gang->event = EVENT_NONE;
    spend_turns(gang, 1);
    int64_t *turns = tile_field(gang, TILE_WORKER_TURNS);
    EACH_LANE_OF (lane, gang->lanes) {
        uint32_t id = ahead->context_id[lane];
        ahead->free_at[id][lane] = ahead->cycle[lane];
        turns[lane] += (ahead->cycle[lane] - ahead->contexts[id][lane].started) / TIMING_SLOTS;
        if (!gang->rows[context->id][ROW_EXIT_STATUS][lane] &&
            ahead->cycle[lane] > ahead->false_exit_at[lane]) {
            ahead->false_exit_at[lane] = ahead->cycle[lane];
            tile_field(gang, TILE_FALSE_EXIT)[lane] = address_of(gang, context->op);
        }
    }
    ahead->running &= ~gang->lanes;
    return true;
}

/* Takes turns with every check, at least one, until the lanes can wait or have stopped. */
static bool take_slow_turns(Gang *gang, Context context, LaneMask lanes) {
    Ahead *ahead = gang->ahead;
    for (;;) {
        select_lanes(gang, lanes);
        LaneMask in_time = lanes_before(gang, ahead->cycle, ahead->limit);
        if (in_time != lanes) {
            suspend(ahead, &context, lanes & ~in_time);
            if (!(lanes = in_time))
                return true;
            continue;
        }
        const Op *next = NULL;
        if (context.stall || fetch(gang, context.op)) {
            if (!context.stall && !prepare_alone(gang, &context, context.op))
                return false;
            next = take_slow_turn(gang, &context);
        }
        LaneMask others = take_diverging(gang);
        if (others) {
            lanes &= ~others;
            if (!take_slow_turns(gang, context, others))
                return false;
            continue;
        }
        if (gang->event)
            return take_exit(gang, &context);
        spend_turns(gang, 1);
        context.op = next ? next : context.op;
        LaneMask finished = 0;
        if (next && next == context.repeat_end_op) {
            finished = finish_passes(gang, 1);
            context.op = op_at(gang, context.repeat_first);
        }
        if (finished) {
            Context after = context;
            after.op = next;
            leave_repeat(&after);
            if (can_wait(gang, &after))
                wait_at(gang, &after, next, finished);
            else if (!take_slow_turns(gang, after, finished))
                return false;
            if (!(lanes &= ~finished))
                return true;
        }
        if (can_wait(gang, &context)) {
            wait_at(gang, &context, context.op, lanes);
            return true;
        }
    }
}

static bool is_fast_body(const Context *context) {
    for (const Op *op = context->op; op < context->repeat_end_op; op += 2)
        if (!(op->fast_modes & context->mode))
            return false;
    return true;
}

/* Once half of the lanes have left a rpt body, it runs half empty. If their addresses differ
 * anyway, they lose nothing by going on, and those in an outer loop soon come back to fill it. */
INLINE bool should_rest(const Ahead *ahead, LaneMask left, LaneMask all) {
    return ahead->is_scattered && ahead->may_rest && !ahead->resting.lanes && left &&
           2 * __builtin_popcount(left) <= __builtin_popcount(all);
}

/* Runs a rpt body from its start, for ever fewer lanes as their counts run out. */
static __attribute__((noinline)) bool run_repeat(Gang *gang, Context *context) {
    Ahead *ahead = gang->ahead;
    const Op *first = context->op, *end = context->repeat_end_op;
    LaneMask all = gang->lanes, lanes = all;
    int32_t length = (int32_t)(end - first) / 2, allowed = turns_left(ahead, all) / length;
    if (!allowed || !is_fast_body(context))
        return take_slow_turns(gang, *context, all);
    ahead->is_scattered = false;
    while (lanes && allowed && !should_rest(ahead, lanes, all)) {
        int32_t passes = least_of(ahead->passes, lanes);
        passes = passes < allowed ? passes : allowed;
        select_lanes(gang, lanes);
        for (int32_t pass = 0; pass < passes; pass++)
            for (const Op *op = first; op < end; op += 2)
                if (unlikely(!issue(gang, context, context->op = op)))
                    return false;
        spend_turns(gang, (uint32_t)(passes * length));
        allowed -= passes;
        lanes &= ~finish_passes(gang, (uint32_t)passes);
    }
    if (lanes && allowed) {
        ahead->resting = (Path){first, end, lanes, context->fp_ctl};
        ahead->rest_ends = ahead->ops + REST_OPS;
    } else if (lanes) {
        wait_at(gang, context, first, lanes);
    }
    leave_repeat(context);
    if (lanes != all)
        wait_at(gang, context, end, all & ~lanes);
    return true;
}

/* A branch that is not taken does nothing, so those lanes can wait at once. Returns where the
 * others go. */
INLINE const Op *take_both_ways(Gang *gang, Context *context, const Op *op, LaneMask taken) {
    const Op *after = op + 1 + op->bundled;
    if (op->bundled)
        perform(gang, context, &op->aux, after);
    wait_at(gang, context, after, gang->lanes & ~taken);
    select_lanes(gang, taken);
    return perform(gang, context, &op->first, after);
}

/* Runs the selected lanes until they pass another path, need the slow path, or have taken so many
 * turns. Returns the turns that they took. */
INLINE int32_t take_fast_turns(Gang *gang, Context *context, int32_t allowed) {
    const Paths *paths = &gang->ahead->worker_paths;
    const Op *op = context->op, *waiting = paths->lowest->op;
    uint8_t mode = context->mode;
    int32_t turns = 0, spent = 0;
    while (likely(turns < allowed && op->fast_modes & context->mode & mode)) {
        const Op *next = issue(gang, context, op);
        if (unlikely(!next)) {
            if (gang->event != EVENT_DIVERGED || !(ipu_forms[op->first.form].traits & TRAIT_FORKS))
                break;
            spend_turns(gang, (uint32_t)(turns + 1 - spent));
            spent = turns + 1;
            next = take_both_ways(gang, context, op, take_diverging(gang));
            waiting = paths->lowest->op;
        }
        turns++;
        context->op = op = next;
        if (op >= waiting)
            break;
    }
    spend_turns(gang, (uint32_t)(turns - spent));
    return turns;
}

INLINE bool run_path(Gang *gang, Context *context, int32_t allowed) {
    if (likely(take_fast_turns(gang, context, allowed) && !gang->event &&
               can_wait(gang, context))) {
        wait_at(gang, context, context->op, gang->lanes);
        return true;
    }
    /* Lanes that diverged will do so again on the slow path, which takes each part in turn. */
    return (!gang->event || take_diverging(gang)) && take_slow_turns(gang, *context, gang->lanes);
}

INLINE void enter_path(Gang *gang, Context *context, Path path) {
    select_lanes(gang, path.lanes);
    context->op = path.op, context->fp_ctl = path.fp_ctl;
    context->stall = context->jumped = context->sums_are_normal = false;
    context->repeat_end_op = path.repeat_end_op;
    context->repeat_count = path.repeat_end_op != NULL;
    if (unlikely(path.repeat_end_op)) {
        context->repeat_first = address_of(gang, path.op);
        context->repeat_end = address_of(gang, path.repeat_end_op);
    }
    refresh_mode(context);
}

/* Ends a rest that is over, and returns the turns that another path may take meanwhile. */
static int32_t check_rest(Ahead *ahead) {
    const Path *lowest = ahead->worker_paths.lowest;
    int32_t turns = (int32_t)(ahead->rest_ends - ahead->ops);
    if (turns > 0 && has_paths(&ahead->worker_paths) && !lowest->repeat_end_op)
        return turns;
    ahead->may_rest = lowest->op == ahead->resting.op;
    add_path(&ahead->worker_paths, ahead->resting);
    ahead->resting.lanes = 0;
    return NEVER;
}

static bool run_paths(Gang *gang, Context *context) {
    Ahead *ahead = gang->ahead;
    int32_t allowed = 0; /* the turns that every running lane can take, or fewer */
    ahead->resting.lanes = 0, ahead->may_rest = true;
    for (;;) {
        int32_t most = unlikely(ahead->resting.lanes) ? check_rest(ahead) : NEVER;
        if (!has_paths(&ahead->worker_paths))
            return true;
        enter_path(gang, context, take_lowest(&ahead->worker_paths));
        int64_t before = ahead->ops;
        if (unlikely(allowed < FEW_TURNS))
            allowed = turns_left(ahead, ahead->running);
        int32_t turns = likely(allowed >= FEW_TURNS) ? allowed : turns_left(ahead, gang->lanes);
        if (unlikely(context->repeat_count) ? !run_repeat(gang, context)
                                            : !run_path(gang, context, turns < most ? turns : most))
            return false;
        allowed -= (int32_t)(ahead->ops - before);
    }
}

INLINE bool is_same_place(const Context *a, const Context *b) {
    return a->op == b->op && a->repeat_end_op == b->repeat_end_op && a->fp_ctl == b->fp_ctl &&
           a->stall == b->stall && a->jumped == b->jumped &&
           (!a->repeat_count || a->repeat_first == b->repeat_first);
}

/* Puts each lane's worker on a path. All of them use the registers of `context`. */
static bool form_paths(Gang *gang, const Context *context) {
    Ahead *ahead = gang->ahead;
    clear_paths(&ahead->worker_paths);
    for (LaneMask left = ahead->running; left;) {
        uint32_t leader = (uint32_t)__builtin_ctz(left);
        Context first = ahead->contexts[ahead->context_id[leader]][leader];
        LaneMask lanes = 0;
        EACH_LANE_OF (lane, left) {
            const Context *own = &ahead->contexts[ahead->context_id[lane]][lane];
            lanes |= (LaneMask)is_same_place(own, &first) << lane;
        }
        left &= ~lanes;
        first.rows = context->rows, first.id = context->id, first.sums_are_normal = false;
        if (can_wait(gang, &first))
            wait_at(gang, &first, first.op, lanes);
        else if (!take_slow_turns(gang, first, lanes))
            return false;
    }
    return true;
}

static void swap_rows(Row *one, Row *other, int count, LaneMask lanes) {
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        Vec mask = mask_from(lanes, lane);
        for (int row = 0; any(mask) && row < count; row++) {
            Vec a = load(one[row] + lane), b = load(other[row] + lane);
            store(one[row] + lane, choose(mask, b, a));
            store(other[row] + lane, choose(mask, a, b));
        }
    }
}

/* Exchanges the registers of each lane's worker with those of `host`. */
static void swap_workers(Gang *gang, const LaneMask workers[WORKERS], int host) {
    for (int id = 0; id < WORKERS; id++)
        if (id != host && workers[id]) {
            swap_rows(gang->rows[id], gang->rows[host], ROW_A + GENERAL_A, workers[id]);
            swap_rows(gang->rows[id] + ROW_TAS, gang->rows[host] + ROW_TAS, ROWS - ROW_TAS,
                      workers[id]);
        }
}

/* Runs each worker in its own lanes, from the first turn on or after `from`. No lane has two. */
static bool run_workers_ahead(Gang *gang, const LaneMask workers[WORKERS], const Row from) {
    Ahead *ahead = gang->ahead;
    int host = 0;
    int64_t cycles = 0;
    ahead->running = 0;
    for (int id = 0; id < WORKERS; id++) {
        EACH_LANE_OF (lane, workers[id]) {
            const Context *own = &ahead->contexts[id][lane];
            ahead->context_id[lane] = (uint32_t)id, ahead->use[lane] = 1u << id;
            ahead->cycle[lane] = (uint32_t)next_in_slots(1u << id, from[lane]);
            ahead->passes[lane] = own->repeat_count;
            ahead->repeat_first[lane] = own->repeat_first,
            ahead->repeat_end[lane] = own->repeat_end;
            cycles -= ahead->cycle[lane];
        }
        ipu_save_contexts(gang, workers[id] ? 1u << id : 0);
        host = __builtin_popcount(workers[id]) > __builtin_popcount(workers[host]) ? id : host;
        ahead->running |= workers[id];
    }
    LaneMask lanes = ahead->running;
    ahead->unsynced |= lanes;

    Context context = {.rows = (char *)gang->rows[host], .id = (uint8_t)host};
    swap_workers(gang, workers, host);
    bool goes_on = form_paths(gang, &context) && run_paths(gang, &context);
    swap_workers(gang, workers, host);
    EACH_LANE_OF (lane, lanes)
        cycles += ahead->cycle[lane];
    ahead->lane_ops += cycles / TIMING_SLOTS;
    return goes_on;
}
