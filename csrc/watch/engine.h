/* The instrumented build's hooks share each event out among the tools. */
#pragma once

#include "control.h"

INLINE bool watch_op(Gang *gang, Context *context, const Op *op) {
    TileWatch *tile = gang->watched;
    tile->now = gang->group->now, tile->pc = address_of(gang, op);
    tile->workers_before = gang->group->active_workers;
    if (unlikely(tile->is_syncing)) {
        tile->is_syncing = context->id != SUPERVISOR;
        if (!tile->is_syncing && !close_window(gang)) {
            if (tile->is_debugged)
                tile->watch->debugging->issues = 0;
            return false;
        }
    }
    if (unlikely(tile->is_debugged) && pauses(gang, context))
        return false;
    if (unlikely(tile->is_recorded))
        catch_up(gang, context);
    if (unlikely(op->staged_count)) {
        Taint *taints = taints_of(gang, context) + op->staged_first;
        memcpy(taints + ROW_STAGED, taints + ROW_A, op->staged_count * sizeof(Taint));
    }
    return true;
}

INLINE bool watch_instruction(Gang *gang, Context *context, const Instruction *in) {
    TileWatch *tile = gang->watched;
    int flow = FLOWS[in->form].flow;
    tile->instruction = in;
    if (!tile->defined || flow == FLOW_MEMORY)
        return true;
    if (flow > FLOW_MEMORY)
        return check_control(gang, context, in);
    if (flow != FLOW_SUMS)
        return follow_registers(gang, context, in);
    follow_units(gang, context, in);
    return true;
}

static bool watch_access(Gang *gang, Context *context, Shape shape, const uint32_t address[]) {
    TileWatch *tile = gang->watched;
    memcpy(tile->addresses, address, sizeof tile->addresses);
    if (tile->is_debugged)
        check_watchpoints(tile, context, shape);
    return !tile->defined || check_access(gang, context, shape, address);
}

/* An exit, a sync and a trap issue, but have no next op. */
static __attribute__((noinline)) void watch_halted(Gang *gang, Context *context, const Op *op) {
    TileWatch *tile = gang->watched;
    const Group *group = gang->group;
    if (group->status == STATUS_FAULTED) {
        if (group->fault_reason != REASON_TRAP_EVEN && group->fault_reason != REASON_TRAP_ODD)
            return;
        tile->trapped = tile->defined ? context->id + 1 : 0;
    } else if (context->id == SUPERVISOR) {
        tile->is_syncing = tile->defined && group->syncing;
    } else {
        time_exiting_worker(gang, context);
        if (tile->is_debugged && tile->watch->debugging->stepping >> context->id & 1)
            ask_for_pause(tile, PAUSE_EXIT, context);
    }
    if (tile->is_recorded)
        record_issue(gang, context, op);
}

INLINE const Op *watch_issued(Gang *gang, Context *context, const Op *op, const Op *next) {
    TileWatch *tile = gang->watched;
    if (unlikely(!next)) {
        watch_halted(gang, context, op);
        return NULL;
    }
    int flow = FLOWS[op->first.form].flow;
    if (unlikely(flow == FLOW_BR || flow == FLOW_BRI || flow == FLOW_CALL) &&
        !follow_branch(gang, context, op, next))
        return NULL;
    if (unlikely(flow == FLOW_RUN || flow == FLOW_RUNALL)) {
        unsigned started = gang->group->active_workers & ~tile->workers_before;
        EACH_LANE_OF (worker, started)
            tile->calls[worker].depth = tile->calls[worker].lost = 0;
        if (tile->defined)
            begin_workers(gang, started);
    }
    if (unlikely(tile->is_recorded))
        record_issue(gang, context, op);
    return next;
}

static void begin_launch(Gang *gang, Watch *watch, int64_t index) {
    TileWatch *tile = gang->watched;
    tile->watch = watch, tile->index = index, tile->launch = watch->launch;
    tile->is_debugged = watch->debugging && watch->debugging->tile == index;
    tile->is_recorded =
        tile->is_debugged || watch->counts || (watch->trace && watch->traced_tiles[index]);
    tile->is_syncing = tile->is_replaying = tile->needs_replay = false;
    tile->trapped = 0, tile->sync_pc = 0, tile->defined = NULL;
    for (int context = 0; context < CONTEXTS; context++) {
        tile->accounted[context] = -1;
        tile->calls[context].depth = tile->calls[context].lost = 0;
    }
    if (watch->defined)
        begin_sanitizing(gang);
}

static TileWatch *enter_tile(Gang *gang) {
    Watch *watch = gang->chip->watch;
    int64_t index = gang->first_tile + gang->leader;
    TileWatch *tile = gang->watched = (TileWatch *)watch->tile_state + index;
    if (tile->launch != watch->launch)
        begin_launch(gang, watch, index);
    tile->lanes = __builtin_popcount(gang->lanes);
    if (tile->defined)
        tile->probe->leader = gang->leader;
    return tile;
}

static void run_watched_group(Gang *gang, int64_t until) {
    TileWatch *tile = enter_tile(gang);
    /* The debugger may have set a worker's $FP_CTL, of which its context has a copy. */
    EACH_LANE_OF (id, tile->is_debugged ? gang->group->active_workers : 0) {
        gang->group->contexts[id].fp_ctl = gang->rows[id][ROW_FP_CTL][gang->leader];
        refresh_mode(&gang->group->contexts[id]);
    }
    if (tile->trapped)
        take_answer(gang);
    run_group(gang, until);
    if (tile->trapped && tile->is_replaying)
        take_answer(gang);
    if (tile->defined && gang->group->status == STATUS_SYNCED)
        release_workspace(gang);
}
