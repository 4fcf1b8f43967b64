/* Implements the tools that only observe: the profile, the trace and the debugger's pauses. */
#pragma once

#include "tile.h"

INLINE int64_t *counts_at(const Gang *gang, int context, uint32_t pc) {
    size_t words = word_of(gang, gang->interleaved_base) + 2;
    size_t word = gang->first_tile / GANG_LANES * words + word_of(gang, pc);
    return gang->watched->watch->counts + (word * CONTEXTS + context) * COUNTS;
}

static void add_to_trace(const Gang *gang, const Record *record) {
    Watch *watch = gang->watched->watch;
    if (!watch->trace || !watch->traced_tiles[record->tile] || record->cycle >= watch->trace_stop ||
        record->cycle + record->cycles <= watch->trace_start ||
        code_flags(gang, record->pc) & CODE_LAUNCHER)
        return;
    int64_t at = ipu_claim(&watch->traced);
    if (at < watch->trace_capacity)
        watch->trace[at] = *record;
}

/* Accounts for a context's next cycles, as an issue or as a stall. */
static void account(const Gang *gang, Record *record) {
    TileWatch *tile = gang->watched;
    record->tile = (uint32_t)tile->index;
    record->word = is_executable(gang, record->pc) ? sram_row(gang, record->pc)[gang->leader] : 0;
    record->cycle = cycle_of(gang, tile->accounted[record->context]);
    tile->accounted[record->context] += record->cycles;
    if (tile->is_replaying || record->cycles <= 0)
        return;
    if (tile->watch->counts)
        counts_at(gang, (int)record->context, record->pc)[record->count] +=
            tile->lanes * (record->count == COUNT_ISSUES ? 1 : record->cycles);
    add_to_trace(gang, record);
}

/* Time that nothing else explains is a worker's first turn, or the supervisor's wait. */
static void catch_up(const Gang *gang, const Context *context) {
    TileWatch *tile = gang->watched;
    int64_t *accounted = &tile->accounted[context->id], now = gang->group->now;
    bool was_sync = context->id == SUPERVISOR && tile->sync_pc;
    if (context->id == SUPERVISOR && *accounted >= 0 && now > *accounted)
        account(gang, &(Record){.cycles = now - *accounted,
                                .context = SUPERVISOR,
                                .pc = was_sync ? tile->sync_pc : address_of(gang, context->op),
                                .count = was_sync ? COUNT_SYNC : COUNT_SLOT});
    tile->sync_pc = was_sync ? 0 : tile->sync_pc;
    *accounted = now;
}

static void watch_stall(Gang *gang, const Context *context, int count, int64_t cycles) {
    if (!gang->watched->is_recorded)
        return;
    if (count == COUNT_FETCH || count == COUNT_DEPENDENCY)
        catch_up(gang, context); /* these come before the issue */
    account(gang, &(Record){.cycles = cycles,
                            .context = context->id,
                            .pc = address_of(gang, context->op),
                            .count = (uint32_t)count});
}

static __attribute__((noinline)) void record_issue(Gang *gang, const Context *context,
                                                   const Op *op) {
    TileWatch *tile = gang->watched;
    if (context->id != SUPERVISOR && !tile->is_debugged && !tile->watch->trace) {
        if (!tile->is_replaying)
            counts_at(gang, context->id, tile->pc)[COUNT_ISSUES] += tile->lanes;
        return;
    }
    Record record = {.cycles = context->id == SUPERVISOR ? 1 : TIMING_SLOTS,
                     .context = context->id,
                     .pc = tile->pc,
                     .writes = op->writes};
    memcpy(record.addresses, tile->addresses, sizeof record.addresses);
    int written = 0;
    EACH_LANE_OF (row, op->writes)
        record.values[written++ % 8] = *value_at(context, (int)row);
    account(gang, &record);
    if (tile->is_debugged)
        tile->watch->debugging->history[tile->watch->debugging->issues++ % HISTORY] = record;
    if (context->id != SUPERVISOR)
        return;
    bool is_timed = gang->group->supervisor_ready > tile->now;
    if (FLOWS[op->first.form].flow == FLOW_SYNC || is_timed)
        tile->sync_pc = tile->pc;
    else if (context->jumped)
        watch_stall(gang, context, COUNT_BRANCH, TIMING_TAKEN_BRANCH - 1);
    else
        watch_stall(gang, context, COUNT_CONTROL_REGISTER, ipu_forms[op->first.form].gap - 1);
}

static void time_exiting_worker(const Gang *gang, const Context *context) {
    int64_t *cycles = gang->watched->watch->worker_cycles;
    size_t words = memory_words(gang->chip);
    EACH_LANE_OF (lane, cycles && !gang->watched->is_replaying ? gang->lanes : 0) {
        uint32_t word = word_of(gang, gang->rows[context->id][ROW_VERTEX_BASE][lane]);
        if (word < words)
            cycles[(gang->first_tile + lane) * words + word] =
                gang->watched->now - context->started + TIMING_SLOTS;
    }
}

/* Counts a call's cycles, from the end of its own turn to the end of the return's. */
static void count_call(const Gang *gang, const Context *context, const Call *call) {
    const TileWatch *tile = gang->watched;
    if (tile->watch->counts && !tile->is_replaying)
        counts_at(gang, context->id, call->pc)[COUNT_CALLED] +=
            tile->lanes * (tile->now - call->cycle);
}

static void ask_for_pause(TileWatch *tile, int pause, const Context *context) {
    Debugging *debugging = tile->watch->debugging;
    if (!debugging->pause && !tile->is_replaying)
        debugging->pause = (uint32_t)pause, debugging->context = context->id,
        debugging->pc = tile->pc;
}

/* Tests whether the tile stops before this issue. */
static __attribute__((noinline)) bool pauses(Gang *gang, const Context *context) {
    TileWatch *tile = gang->watched;
    Debugging *debugging = tile->watch->debugging;
    if (tile->is_replaying)
        return false;
    bool is_stepping = debugging->stepping >> context->id & 1;
    if (debugging->breakpoints[word_of(gang, tile->pc)] >> context->id & 1 &&
        cycle_of(gang, tile->now) != debugging->resumed_at)
        ask_for_pause(tile, PAUSE_BREAKPOINT, context);
    if (is_stepping && !debugging->pause && debugging->steps-- <= 0)
        ask_for_pause(tile, PAUSE_STEP, context);
    if (!debugging->pause)
        return false;
    gang->group->status = STATUS_TIMED_OUT;
    gang->event = EVENT_STOPPED;
    return true;
}

static void check_watchpoints(TileWatch *tile, const Context *context, Shape shape) {
    Debugging *debugging = tile->watch->debugging;
    for (int access = shape.count - 1; access >= 0; access--) {
        bool is_write = shape.stores && access == shape.count - 1;
        uint32_t start = tile->addresses[access], end = start + shape.size[access];
        for (uint32_t at = 0; at < debugging->watchpoint_count && !debugging->pause; at++) {
            const Watchpoint *point = &debugging->watchpoints[at];
            if (start < point->end && point->start < end &&
                (is_write ? point->on_write : point->on_read)) {
                ask_for_pause(tile, PAUSE_WATCHPOINT, context);
                debugging->watchpoint = at, debugging->was_write = is_write;
            }
        }
    }
}
