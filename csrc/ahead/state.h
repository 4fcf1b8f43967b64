/* Defines the state of a gang whose contexts run ahead of the barrel.
 *
 * The barrel interleaves a tile's contexts, so two lanes share its work only while all seven agree.
 * But a worker's timing does not depend on the others. So in an episode each context runs alone,
 * across all the lanes, and each lane has its own PC and its own clock. That gives the barrel's
 * result unless contexts share a word that one of them writes. Then, or at anything else that an
 * episode leaves to the barrel, such as a fault, the gang rolls back.
 *
 * Cycles here count from each lane's `origin`, a multiple of six. */
#pragma once

#include "../checkpoint.h"

enum { NEVER = 1 << 30 };

/* A Path is a set of lanes whose context waits at one op, in the same mode. */
typedef struct {
    const Op *op, *repeat_end_op;
    LaneMask lanes;
    uint32_t fp_ctl;
} Path;

/* The paths fall by PC, after a sentinel. The lowest runs first, as it is the likeliest to catch up
 * with another. */
typedef struct {
    Path *lowest;
    Path paths[GANG_LANES + 1];
} Paths;

/* A Use says what has happened to one tile's word. It has a bit for each context that touched it.
 * Uses lie as the words of memory do, except that a lone tile's have no gaps between them. */
typedef uint8_t Use;
enum { USE_WRITTEN = 1 << CONTEXTS, USES = ADDRESSABLE_WORDS * GANG_LANES, BLOCK_USES = 2048 };

typedef struct Ahead {
    /* These describe the context that is running. It may be a different worker in each lane. */
    Row cycle ALIGNED; /* of its next turn */
    Row context_id;
    Row passes, repeat_first, repeat_end; /* of its last rpt */
    Row use;                              /* the bit that it sets, or 0 where it cannot race */
    LaneMask running;                     /* the lanes in which it has not stopped */
    Paths worker_paths;
    bool is_scattered; /* an access has had different addresses in different lanes */

    /* The lanes that are left in a rpt body may rest there, until the others come round to it. */
    Path resting;
    int64_t rest_ends; /* at this count of ops */
    bool may_rest;

    /* These describe each lane's barrel. */
    Row limit ALIGNED;    /* the first cycle that the episode leaves out */
    Row now;              /* where the supervisor has stopped */
    Row free_at[WORKERS]; /* the turn after an exit, or NEVER */
    Row false_exit_at;    /* the turn after the last exit whose condition was false */
    Row supervisor_ready, last_issue, readable_at[GENERAL_M];
    int64_t origin[GANG_LANES];
    Context contexts[CONTEXTS][GANG_LANES];
    Paths supervisor_paths;
    LaneMask lanes;
    LaneMask active[WORKERS];
    LaneMask unsynced; /* the lanes that have had workers since their last sync */
    LaneMask synced;   /* those that have since come to one */
    LaneMask syncing, needs_barrel;

    Group group; /* stands in for the lanes' own groups, for the handlers */

    int64_t ops, lane_ops; /* issued for a whole path, and for each lane in it */

    bool is_block_used[USES / BLOCK_USES] ALIGNED;
    Use uses[USES] ALIGNED;
} Ahead;

/* Returns what an access adds to a use, given the bit of its context. */
INLINE Use use_of(uint32_t bit, bool stores) {
    return (Use)(stores ? bit | ((bit + 127) & USE_WRITTEN) : bit);
}

/* These record an access of so many words by the running context: on one lane, from one use up, or
 * on whole rows. */

INLINE void note_lane_use(Ahead *ahead, size_t first, int stride, int words, bool stores,
                          uint32_t lane) {
    Use use = use_of(ahead->use[lane], stores);
    ahead->is_block_used[first / BLOCK_USES] = true;
    for (int word = 0; word < words; word++)
        ahead->uses[first + word * stride] |= use;
}

INLINE void note_row_use(const Gang *gang, uint32_t address, int words, bool stores) {
    Ahead *ahead = gang->ahead;
    size_t first = (size_t)(address / 4) * GANG_LANES;
    Use row[GANG_LANES];
    for (int lane = 0; lane < GANG_LANES; lane++)
        row[lane] = use_of(ahead->use[lane] & gang->active[lane], stores);
    ahead->is_block_used[first / BLOCK_USES] = true;
    for (int word = 0; word < words; word++)
        for (int lane = 0; lane < GANG_LANES; lane++)
            ahead->uses[first + word * GANG_LANES + lane] |= row[lane];
}

/* Returns the turn after the last exit in a lane: 0 if there was none, or NEVER. */
INLINE uint32_t all_free_at(const Ahead *ahead, uint32_t lane) {
    uint32_t latest = 0;
    for (int id = 0; id < WORKERS; id++)
        latest = ahead->free_at[id][lane] > latest ? ahead->free_at[id][lane] : latest;
    return latest;
}

/* Tests whether every worker of a lane has exited before a cycle. If so, records when. */
INLINE bool is_idle_at(Gang *gang, uint32_t lane, uint32_t cycle) {
    uint32_t free_at = all_free_at(gang->ahead, lane);
    if (free_at >= cycle + TIMING_SLOTS)
        return false;
    if (free_at)
        tile_field(gang, TILE_LAST_SLOT_FREE)[lane] = gang->ahead->origin[lane] + free_at;
    return true;
}
