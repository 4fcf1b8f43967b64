/* Runs the workers of a lone tile abreast: worker n takes lane n, which no tile is using.
 *
 * Those lanes stand in for the tile while they run. They share its memory, in lane 0, and have
 * copies of everything else. */
#pragma once

#include "worker.h"

static void copy_lane(Row *rows, int count, int to, int from) {
    for (int row = 0; row < count; row++)
        rows[row][to] = rows[row][from];
}

static void lend_lane(Gang *gang, int id) {
    Ahead *ahead = gang->ahead;
    copy_lane(gang->rows[id], ROWS, id, 0);
    ahead->contexts[id][id] = ahead->contexts[id][0];
    ahead->origin[id] = ahead->origin[0], ahead->limit[id] = ahead->limit[0];
    ahead->false_exit_at[id] = 0;
    tile_field(gang, TILE_WORKER_TURNS)[id] = 0;
}

static void take_back_lane(Gang *gang, int id) {
    Ahead *ahead = gang->ahead;
    copy_lane(gang->rows[id], ROWS, 0, id);
    ahead->contexts[id][0] = ahead->contexts[id][id];
    ahead->free_at[id][0] = ahead->free_at[id][id];
    tile_field(gang, TILE_WORKER_TURNS)[0] += tile_field(gang, TILE_WORKER_TURNS)[id];
    if (ahead->false_exit_at[id] > ahead->false_exit_at[0]) {
        ahead->false_exit_at[0] = ahead->false_exit_at[id];
        tile_field(gang, TILE_FALSE_EXIT)[0] = tile_field(gang, TILE_FALSE_EXIT)[id];
    }
}

static bool run_abreast(Gang *gang, unsigned ids, uint32_t from) {
    LaneMask workers[WORKERS] = {0};
    Row froms, *weights = weight_rows(gang);
    for (int row = 0; row < WEIGHT_ROWS; row++)
        for (int lane = 0; lane < NARROW_LANES; lane += VECTOR)
            store(weights[row] + lane, splat(weights[row][0]));
    ipu_save_contexts(gang, ids);
    EACH_LANE_OF (id, ids)
        workers[id] = 1u << id, froms[id] = from;
    EACH_LANE_OF (id, ids & ~1u)
        lend_lane(gang, (int)id);
    gang->present = ids;
    bool goes_on = run_workers_ahead(gang, workers, froms);
    gang->present = 1;
    gang->ahead->unsynced = 1;
    EACH_LANE_OF (id, ids & ~1u)
        take_back_lane(gang, (int)id);
    return goes_on;
}

/* Runs each worker in its lanes, from the first turn on or after `from`. */
static bool run_each_worker(Gang *gang, const LaneMask workers[WORKERS], const Row from) {
    unsigned ids = 0;
    for (int id = 0; id < WORKERS; id++)
        ids |= (unsigned)(workers[id] != 0) << id;
    if (ids && is_lone_tile(gang))
        return run_abreast(gang, ids, from[0]);
    EACH_LANE_OF (id, ids) {
        LaneMask one[WORKERS] = {0};
        one[id] = workers[id];
        if (!run_workers_ahead(gang, one, from))
            return false;
    }
    return true;
}
