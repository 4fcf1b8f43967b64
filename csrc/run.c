/* Runs a gang for a budget of cycles: picks a group, picks an engine, and reports to the host. */
#include "ahead/episode.h"
#include "engine.h"
#include "groups.h"
#include "scratch.h"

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

/* A lone tile never diverges, so the barrel offers it to an episode this often, in cycles. */
enum { LONE_SLICE = 2048 };

#define MAX_BUDGET ((int64_t)1 << 48)

static void enter(Gang *gang, Group *group) {
    gang->leader = (uint32_t)__builtin_ctz(group->lanes);
    bool is_single_lane = group->lanes == 1u << gang->leader;
    if (!is_single_lane && gang->masked != group->lanes) {
        EACH_LANE_OF (lane, gang->masked ^ group->lanes)
            gang->active[lane] = ~gang->active[lane];
        gang->masked = group->lanes;
    }
    gang->lanes = group->lanes;
    enter_group(gang, group, is_single_lane ? gang->leader : 0);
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

/* The largest goes first, since it is the likeliest to diverge again and so start an episode. */
static Group *largest_ready_group(Gang *gang) {
    Group *largest = NULL;
    int most = 0;
    for (Group *group = gang->groups; group < gang->groups + gang->group_count; group++) {
        if (group->status != STATUS_RUNNING || group->awaits_others)
            continue;
        int lanes = __builtin_popcount(group->lanes);
        if (lanes > most)
            largest = group, most = lanes;
    }
    return largest;
}

static Group *next_group(Gang *gang) {
    /* No other group may run while this one can roll the whole gang back. */
    Group *group = gang->checkpoint ? gang->group : largest_ready_group(gang);
    if (group)
        return group;
    ipu_reconverge(gang);
    return largest_ready_group(gang);
}

static bool is_diverged(const Gang *gang, const Group *group) {
    /* Watched tiles that have parted differ in more than their schedule. */
    if (!gang->chip->lockstep || gang->chip->watch)
        return false;
    for (int at = 0; at < gang->group_count; at++)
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
        const uint32_t *last_br = gang->rows[group->fault_context][ROW_LAST_BR];
        EACH_LANE_OF (lane, group->status == STATUS_FAULTED ? group->lanes : 0)
            tile_field(gang, TILE_LAST_BR)[lane] = last_br[lane];
        for (int id = 0; id < CONTEXTS; id++) {
            bool is_active = id == SUPERVISOR || group->active_workers >> id & 1;
            set_tile_field(gang, TILE_PC + id, group->lanes,
                           is_active ? address_of(gang, group->contexts[id].op) : 0);
        }
    }
}

/* Runs one group until something changes, and returns the cycles that it went on. */
static int64_t advance(Gang *gang, Group *group, int64_t budget) {
    const Chip *chip = gang->chip;
    int lanes = __builtin_popcount(group->lanes);
    if (lanes > 1 && lanes < ipu_gang_engine(chip)->min_lanes) {
        ipu_split(gang, group, group->lanes & (group->lanes - 1));
        return 0;
    }
    if (is_lone_tile(gang) && budget > LONE_SLICE)
        budget = LONE_SLICE;
    int64_t start = group->now, until = start + budget;
    if (!check_deadlines(gang, group, &until))
        return 0;
    enter(gang, group);
    gang->reconverges = is_diverged(gang, group);
    ipu_engine_for(chip, lanes)->run_group(gang, until);
    int64_t cycles = group->now - start; /* negative after a roll-back */
    group->needs_barrel &= cycles <= 0;
    tile_field(gang, TILE_CYCLES)[0] += cycles * lanes;
    tile_field(gang, TILE_GANGED_CYCLES)[0] += lanes > 1 ? cycles * lanes : 0;
    if (gang->event == EVENT_DIVERGED)
        ipu_split(gang, group, gang->diverging);
    if (cycles < 0)
        return 0;
    gang->barrel_debt -= cycles;
    return cycles;
}

int64_t ipu_run(Chip *chip, int64_t index, int64_t budget) {
    Gang *gang = gang_of(chip, index);
    if (gang->checkpoint && !chip->watch)
        return_scratch(gang); /* the sanitizer that took it has been detached */
    Group *group = next_group(gang);
    if (!group)
        return 0;
    /* Other libraries in the process may have changed rounding, or turned subnormals off. */
    FloatMode float_mode;
    enter_default_float_mode(&float_mode);
    budget = budget < MAX_BUDGET ? budget : MAX_BUDGET;
    for (; group && budget > 0; group = next_group(gang)) {
        int64_t spent = ipu_run_ahead(gang, budget);
        budget -= spent ? spent : advance(gang, group, budget) + (gang->event >= EVENT_DIVERGED);
    }
    restore_float_mode(&float_mode);
    publish(gang);
    return group != NULL;
}
