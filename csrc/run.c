/* Runs a gang for a budget of cycles: picks a group, picks an engine, and reports to the host. */
#include "engine.h"
#include "groups.h"

#ifdef __SSE2__
#include <xmmintrin.h>
typedef unsigned FloatMode;
enum { DEFAULT_MXCSR = 0x1F80 };
static void enter_default_float_mode(FloatMode *old) {
    *old = _mm_getcsr();
    _mm_setcsr(DEFAULT_MXCSR);
}
static void restore_float_mode(const FloatMode *old) { _mm_setcsr(*old); }
#else
#include <fenv.h>
typedef fenv_t FloatMode;
static void enter_default_float_mode(FloatMode *old) {
    fegetenv(old);
    fesetenv(FE_DFL_ENV);
}
static void restore_float_mode(const FloatMode *old) { fesetenv(old); }
#endif

/* Diverging or reconverging costs the host about as much as this many cycles of one lane. Groups
 * wait to reconverge at loops only while the cycles that ganging saves pay for them. */
enum { REGROUPING_COST = 200, FIRST_CREDIT = 100 * REGROUPING_COST };

#define MAX_BUDGET ((int64_t)1 << 48)

static void enter(Gang *gang, Group *group) {
    gang->group = group;
    gang->event = EVENT_NONE;
    gang->leader = (uint32_t)__builtin_ctz(group->lanes);
    bool is_single_lane = group->lanes == 1u << gang->leader;
    if (!is_single_lane && gang->masked != group->lanes) {
        EACH_LANE_OF (lane, gang->masked ^ group->lanes)
            gang->active[lane] = ~gang->active[lane];
        gang->masked = group->lanes;
    }
    gang->lanes = group->lanes;
    size_t first = is_single_lane ? gang->leader : 0;
    gang->memory = (char *)((uintptr_t)(gang->sram + first) - gang->memory_base / 4 * sizeof(Row));
    for (int id = 0; id < CONTEXTS; id++)
        group->contexts[id].rows = (char *)(gang->rows[id][0] + first);
}

/* Stops the lanes that are at their deadline. Otherwise gives the group's nearest one. */
static bool check_deadlines(Gang *gang, Group *group, int64_t *nearest) {
    const int64_t *deadlines = tile_field(gang, TILE_DEADLINE);
    LaneMask late = 0;
    EACH_LANE_OF (lane, group->lanes) {
        int64_t deadline = deadlines[lane] - gang->clock_offset[lane];
        late |= (LaneMask)(deadline <= group->now) << lane;
        *nearest = deadline < *nearest ? deadline : *nearest;
    }
    if (late)
        ipu_split(gang, group, late)->status = STATUS_TIMED_OUT;
    return !late;
}

/* Returns the next op of the only worker of a group that waits at a loop. */
static const Op *waiting_pc(const Group *group) {
    return group->contexts[__builtin_ctz(group->active_workers)].op;
}

/* Once every group waits, those that can are merged. Then the one with the lowest PC goes
 * first, as it is the likeliest to catch up with another. */
static Group *release_waiting_groups(Gang *gang) {
    ipu_reconverge(gang);
    Group *lowest_pc = NULL, *end = gang->groups + gang->group_count;
    for (Group *group = gang->groups; group < end; group++)
        if (group->reconvergence == RECONVERGE_AT_LOOP &&
            (!lowest_pc || waiting_pc(group) < waiting_pc(lowest_pc)))
            lowest_pc = group;
    Group *released = lowest_pc;
    for (Group *group = gang->groups; group < end; group++)
        if (lowest_pc ? group == lowest_pc : group->reconvergence == RECONVERGE_AT_SYNC) {
            group->reconvergence = RECONVERGE_NONE;
            released = group;
        }
    return released;
}

static Group *next_group(Gang *gang) {
    for (int at = 0; at < gang->group_count; at++)
        if (gang->groups[at].status == STATUS_RUNNING && !gang->groups[at].reconvergence)
            return &gang->groups[at];
    return release_waiting_groups(gang);
}

static bool is_diverged(const Gang *gang, const Group *group) {
    for (int at = 0; runs_in_gangs(gang->chip) && at < gang->group_count; at++)
        if (gang->groups[at].status == STATUS_RUNNING && &gang->groups[at] != group)
            return true;
    return false;
}

static void publish(Gang *gang) {
    for (const Group *group = gang->groups; group < gang->groups + gang->group_count; group++) {
        int64_t *clocks = tile_field(gang, TILE_CLOCK);
        EACH_LANE_OF (lane, group->lanes)
            clocks[lane] = group->now + gang->clock_offset[lane];
        set_tile_field(gang, TILE_STATUS, group->lanes, group->status);
        set_tile_field(gang, TILE_FAULT_REASON, group->lanes, group->fault_reason);
        set_tile_field(gang, TILE_FAULT_CONTEXT, group->lanes, group->fault_context);
        const Op *last_br = group->contexts[group->fault_context].last_br;
        if (group->status == STATUS_FAULTED)
            set_tile_field(gang, TILE_LAST_BR, group->lanes,
                           last_br ? address_of(gang, last_br) : 0);
        for (int id = 0; id < CONTEXTS; id++) {
            bool is_active = id == SUPERVISOR || group->active_workers >> id & 1;
            set_tile_field(gang, TILE_PC + id, group->lanes,
                           is_active ? address_of(gang, group->contexts[id].op) : 0);
        }
    }
}

/* Runs one group until something changes, and returns the cycles that it went on. */
static int64_t advance(Gang *gang, Group *group, int64_t budget, int64_t *credit) {
    const Chip *chip = gang->chip;
    int lanes = __builtin_popcount(group->lanes);
    if (lanes > 1 && lanes < ipu_gang_engine(chip)->min_lanes) {
        ipu_split(gang, group, group->lanes & (group->lanes - 1));
        return 0;
    }
    int64_t start = group->now, until = start + budget;
    if (!check_deadlines(gang, group, &until))
        return 0;
    enter(gang, group);
    gang->reconverges_at_syncs = is_diverged(gang, group);
    gang->reconverges_at_loops = gang->reconverges_at_syncs && *credit > 0;
    (lanes == 1 ? ipu_lane_engine(chip) : ipu_gang_engine(chip))->run_group(gang, until);
    int64_t cycles = group->now - start;
    tile_field(gang, TILE_CYCLES)[0] += cycles * lanes;
    tile_field(gang, TILE_GANGED_CYCLES)[0] += lanes > 1 ? cycles * lanes : 0;
    if (gang->reconverges_at_loops)
        *credit += cycles * (lanes - 1) - REGROUPING_COST;
    if (gang->event == EVENT_DIVERGED)
        ipu_split(gang, group, gang->diverging);
    return cycles;
}

int64_t ipu_run(Chip *chip, int64_t index, int64_t budget) {
    Gang *gang = gang_of(chip, index);
    Group *group = next_group(gang);
    if (!group)
        return 0;
    /* Other libraries in the process may have changed rounding, or turned subnormals off. */
    FloatMode float_mode;
    enter_default_float_mode(&float_mode);
    int64_t credit = FIRST_CREDIT;
    budget = budget < MAX_BUDGET ? budget : MAX_BUDGET;
    for (; group && budget > 0; group = next_group(gang))
        budget -= advance(gang, group, budget, &credit) + (gang->event >= EVENT_DIVERGED);
    restore_float_mode(&float_mode);
    publish(gang);
    return group != NULL;
}
