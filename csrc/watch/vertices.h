/* Defines what the sanitizer does when a vertex starts, and when a tile has run all of its own. */
#pragma once

#include "memory.h"

static void undefine_registers(TileWatch *tile, int context) {
    for (int row = ROW_M; row < ROW_A + GENERAL_A; row++)
        if (row < ROW_M + GENERAL_M || row >= ROW_A)
            tile->shadow.registers[context][row] =
                (Taint){~0u, .origin = {row, .context = context, .source = SOURCE_REGISTER}};
}

static void undefine_stack(Gang *gang, int context) {
    const TileWatch *tile = gang->watched;
    uint32_t base = stack_base(tile->watch, context);
    define_bytes(gang, base - *stack_depth(tile, context), base + tile->watch->scratch_bytes,
                 false);
}

/* Restores the state of a tile that has never run anything. The weights are left as they are after
 * a reset, zeros, because real code loads only those that are not zero. */
static void undefine_everything(Gang *gang) {
    TileWatch *tile = gang->watched;
    for (int context = 0; context < CONTEXTS; context++) {
        undefine_registers(tile, context);
        tile->shadow.registers[context][ROW_ACC].bits = ~0u;
        tile->probe->rows[context][ROW_TAS][gang->leader] = ~0u;
        for (int row = ROW_ACC; row < ROW_ACC + 2 * MAX_UNITS; row++)
            tile->probe->rows[context][row][gang->leader] = ~0u;
    }
    tile->shadow.registers[SUPERVISOR][ROW_CCCSLOAD] =
        (Taint){~0u, .origin = {ROW_CCCSLOAD, .context = SUPERVISOR, .source = SOURCE_REGISTER}};
}

INLINE GangWatch *gang_watch(const Gang *gang) {
    return (GangWatch *)gang->watched->watch->gang_state + gang->first_tile / GANG_LANES;
}

static void take_workspace(Gang *gang) {
    TileWatch *tile = gang->watched;
    GangWatch *shared = gang_watch(gang);
    if (shared->launch != tile->launch)
        shared->launch = tile->launch, shared->busy_workspaces = 0;
    tile->workspace_index = __builtin_ctz(~shared->busy_workspaces);
    shared->busy_workspaces |= 1u << tile->workspace_index;
    int64_t index = gang->first_tile + tile->workspace_index;
    tile->workspace =
        (Workspace *)(tile->watch->workspaces + index * ipu_watch_workspace_bytes(gang->chip));
    tile->cells = (Cell *)(tile->workspace + 1);
    tile->undo = (Undo *)(tile->cells + memory_words(gang->chip));
    /* Cells of earlier uses are in the past, so nothing needs clearing. */
    tile->first_epoch = tile->shadow.epoch = ++tile->workspace->uses << 32;
}

static void release_workspace(const Gang *gang) {
    gang_watch(gang)->busy_workspaces &= ~(1u << gang->watched->workspace_index);
}

#define EACH_RANGE(range, index, tile)                                                             \
    for (uint32_t index = (tile)->watch->first_vertex[(tile)->index];                              \
         index < (tile)->watch->first_vertex[(tile)->index + 1]; index++)                          \
        for (const Range *range =                                                                  \
                 (tile)->watch->ranges + (tile)->watch->vertices[index].first_range;               \
             range < (tile)->watch->ranges + (tile)->watch->vertices[index].last_range; range++)

static void begin_sanitizing(Gang *gang) {
    TileWatch *tile = gang->watched;
    const Watch *watch = tile->watch;
    tile->defined = watch->defined + tile->index * memory_words(gang->chip);
    tile->probe = &gang_watch(gang)->probe;
    tile->probe->chip = gang->chip;
    take_workspace(gang);
    if (!tile->is_ready && !watch->inherits)
        undefine_everything(gang);
    tile->is_ready = true;
    tile->window = NO_WINDOW;
    watch->findings[tile->index].check = CHECK_NONE;
    tile->shadow.vertices_started = watch->first_vertex[tile->index];
    for (int context = 0; context < CONTEXTS; context++) {
        tile->shadow.vertex[context] = tile->shadow.vertices_started;
        for (Taint *taint = tile->shadow.registers[context] + ROW_M;
             taint < tile->shadow.registers[context] + ROW_A; taint++)
            taint->anchor = ANCHOR_NONE;
        tile->shadow.registers[context][ROW_WORKER_BASE].anchor =
            context == SUPERVISOR ? ANCHOR_NONE : ANCHOR_STACK;
    }
    /* The host has set these. */
    Taint *supervisor = tile->shadow.registers[SUPERVISOR];
    supervisor[ROW_M] = supervisor[ROW_M + 1] = (Taint){0};
    supervisor[ROW_STACK] = (Taint){.anchor = ANCHOR_STACK};
    EACH_RANGE (range, index, tile) {
        if (range->flags & RANGE_FRESH)
            define_bytes(gang, range->start, range->end, false);
    }
}

/* The launcher has started the tile's next vertex on these contexts. */
static void begin_vertex(Gang *gang, unsigned contexts) {
    TileWatch *tile = gang->watched;
    uint32_t vertex = tile->shadow.vertices_started++;
    EACH_LANE_OF (context, contexts) {
        tile->shadow.vertex[context] = vertex;
        if (tile->watch->forgets)
            undefine_stack(gang, (int)context);
        if (tile->watch->forgets && context != SUPERVISOR)
            undefine_registers(tile, (int)context);
    }
    if (contexts >> SUPERVISOR)
        tile->shadow.registers[SUPERVISOR][ROW_M].anchor = ANCHOR_STATE;
}

static void begin_workers(Gang *gang, unsigned workers) {
    TileWatch *tile = gang->watched;
    if (code_flags(gang, tile->pc) & CODE_LAUNCHER)
        begin_vertex(gang, workers);
    tile->shadow.epoch++;
    EACH_LANE_OF (worker, workers) {
        const Vertex *vertex = vertex_of(tile, (int)worker);
        uint32_t state = gang->rows[worker][ROW_VERTEX_BASE][gang->leader];
        bool is_in_state =
            state == vertex->state || (state > vertex->state && state < vertex->state_end);
        tile->shadow.launched[worker] = tile->shadow.epoch;
        tile->shadow.registers[worker][ROW_VERTEX_BASE].anchor =
            is_in_state ? ANCHOR_STATE : ANCHOR_NONE;
    }
}

/* Tests whether junk was stored here, rather than merely put back beside a value that was merged
 * in. */
static bool holds_junk(const Gang *gang, uint32_t word) {
    const TileWatch *tile = gang->watched;
    const Cell *cell = &tile->cells[word];
    bool is_own =
        cell->origin.source == SOURCE_RESULT && word_of(gang, cell->origin.address) == word;
    return cell->epoch >= tile->first_epoch && cell->origin.source &&
           !(is_own && tile->defined[word]);
}

static bool check_output(Gang *gang, const Context *context, uint32_t vertex, const Range *range) {
    const TileWatch *tile = gang->watched;
    if (range->start < gang->memory_base || range->end > gang->chip->memory_end)
        return true;
    if (!share_bytes(gang, range->start, range->end))
        return false;
    Finding *finding = NULL;
    for (uint32_t at = range->start & ~3u; at < range->end; at += 4) {
        uint32_t word = word_of(gang, at);
        uint32_t unset = ~tile->defined[word] & bits_within(at, range->start, range->end);
        if (likely(!unset))
            continue;
        uint32_t check = holds_junk(gang, word) ? CHECK_OUTPUT : CHECK_UNWRITTEN;
        if (check == CHECK_UNWRITTEN && !(range->flags & RANGE_WHOLE))
            continue;
        if (!finding) {
            finding = find(gang, context, (int)check, at + __builtin_ctz(unset) / 8);
            finding->vertex = vertex;
            if (check == CHECK_OUTPUT) {
                const Cell *cell = &tile->cells[word];
                finding->context = cell->writer, finding->pc = cell->pc,
                finding->cycle = cell->cycle;
                explain(gang, finding, cell->origin);
            }
        }
        finding->detail += check == finding->check ? __builtin_popcount(bytes_of_bits(unset)) : 0;
    }
    return !finding;
}

/* Pipelined loops may store junk and overwrite it later, so only what is left at the end counts. */
static bool check_outputs(Gang *gang, const Context *context) {
    EACH_RANGE (range, index, gang->watched) {
        if (range->flags & RANGE_CHECKED && !check_output(gang, context, index, range))
            return false;
    }
    return true;
}
