/* Decides when a gang runs ahead, spreads its groups over the lanes of an episode, and forms groups
 * again afterwards. */
#include "episode.h"

#include "../engine.h"
#include "../groups.h"
#include "../scratch.h"

/* Fewer groups than this, or fewer workers of a lone tile, are as quick on the barrel. */
enum { MIN_GROUPS = 3, MIN_WORKERS = 4 };

/* An episode that is cut short leaves its lanes out of step, and a long one may be wasted. */
enum { MIN_CYCLES = 1 << 14, MAX_CYCLES = 1 << 18 };

/* These are the host's costs, in cycles of one lane on the barrel. When an episode costs more than
 * it saves, the barrel runs for several times the loss before the next. */
enum { EPISODE_COST = 500, OP_COST = 2, ABREAST_OP_COST = 4, BACKOFF = 4 };

static bool takes_part(const Group *group) {
    return group->status == STATUS_RUNNING && !group->needs_barrel && !group->exchange;
}

INLINE uint32_t not_before(int64_t cycle, int64_t earliest) {
    return (uint32_t)(cycle > earliest ? cycle : earliest);
}

static void spread_group(Gang *gang, const Group *group, int64_t cycles) {
    Ahead *ahead = gang->ahead;
    int64_t now = slot_of(group->now), base = group->now - now;
    EACH_LANE_OF (lane, group->lanes) {
        ahead->origin[lane] = gang->clock_offset[lane] + base;
        int64_t deadline = tile_field(gang, TILE_DEADLINE)[lane] - ahead->origin[lane];
        ahead->limit[lane] = not_before(deadline < now + cycles ? deadline : now + cycles, now);
        ahead->now[lane] = (uint32_t)now;
        ahead->supervisor_ready[lane] = not_before(group->supervisor_ready - base, now);
        ahead->last_issue[lane] = not_before(group->last_issue - base, -TIMING_SYNC_QUIET);
        for (int row = 0; row < GENERAL_M; row++)
            ahead->readable_at[row][lane] = not_before(group->readable_at[row] - base, 0);
        ahead->contexts[SUPERVISOR][lane].op = group->contexts[SUPERVISOR].op;
        EACH_LANE_OF (id, group->active_workers) {
            ahead->contexts[id][lane] = group->contexts[id];
            ahead->contexts[id][lane].started -= base;
        }
    }
    EACH_LANE_OF (id, group->active_workers)
        ahead->active[id] |= group->lanes;
    ahead->lanes |= group->lanes;
    ahead->syncing |= group->syncing ? group->lanes : 0;
}

static void spread_groups(Gang *gang, int64_t cycles) {
    Ahead *ahead = gang->ahead;
    memset(ahead->active, 0, sizeof ahead->active);
    memset(ahead->false_exit_at, 0, sizeof ahead->false_exit_at);
    memset(ahead->free_at, 0, sizeof ahead->free_at);
    ahead->lanes = ahead->unsynced = ahead->synced = ahead->syncing = ahead->needs_barrel = 0;
    ahead->ops = ahead->lane_ops = 0;
    for (const Group *group = gang->groups; group < gang->groups + gang->group_count; group++)
        if (takes_part(group))
            spread_group(gang, group, cycles);
}

INLINE bool is_race(Use use) {
    Use contexts = use & (USE_WRITTEN - 1);
    return (use >= USE_WRITTEN) & ((Use)(contexts & (contexts - 1)) != 0);
}

/* Tests whether the order of the contexts could have mattered to a word that was written. */
static bool is_shared(const Gang *gang, size_t word) {
    const Use *uses = gang->ahead->uses;
    if (4 * word < gang->data_base)
        return true; /* it may be code */
    if (is_lone_tile(gang))
        return is_race(uses[word]);
    Use races = 0;
    for (int lane = 0; lane < GANG_LANES; lane++)
        races |= is_race(uses[word * GANG_LANES + lane]);
    return races;
}

static bool has_race(const Gang *gang) {
    for (uint32_t at = 0; at < gang->checkpoint->logged; at++)
        if (is_shared(gang, gang->checkpoint->words[at]))
            return true;
    return false;
}

static void forget_uses(Ahead *ahead) {
    bool *used = ahead->is_block_used, *end = used + sizeof ahead->is_block_used;
    while ((used = memchr(used, true, end - used))) {
        memset(ahead->uses + (used - ahead->is_block_used) * BLOCK_USES, 0, BLOCK_USES);
        *used = false;
    }
}

/* Describes one lane's barrel, leaving out whatever can no longer matter. So lanes that can share a
 * group give the same bytes. */
static void describe_lane(Gang *gang, uint32_t lane, Group *group) {
    const Ahead *ahead = gang->ahead;
    int64_t stopped = ahead->now[lane], now = slot_of(stopped), base = stopped - now;
    int64_t last_issue = (int32_t)ahead->last_issue[lane];
    bool is_late = ahead->origin[lane] + stopped >= tile_field(gang, TILE_DEADLINE)[lane];
    memset(group, 0, sizeof *group);
    group->status = is_late ? STATUS_TIMED_OUT : STATUS_RUNNING;
    group->syncing = ahead->syncing >> lane & 1;
    group->needs_barrel = ahead->needs_barrel >> lane & 1;
    group->has_launched = tile_field(gang, TILE_FIRST_WORKER_ISSUE)[lane] >= 0;
    for (int mark = 0; mark < 2; mark++)
        group->marks_passed |= (tile_field(gang, TILE_FIRST_MARK + mark)[lane] >= 0) << mark;
    for (int id = 0; id < WORKERS; id++) {
        int64_t free_at = ahead->free_at[id][lane];
        if (free_at == NEVER) {
            group->active_workers |= 1 << id;
            memcpy(&group->contexts[id], &ahead->contexts[id][lane], sizeof(Context));
            group->contexts[id].started -= base;
        } else if (free_at - TIMING_SLOTS > last_issue) {
            last_issue = free_at - TIMING_SLOTS;
        }
    }
    group->now = now;
    group->supervisor_ready = not_before(ahead->supervisor_ready[lane] - base, now);
    group->last_issue = (int32_t)not_before(last_issue - base, now - TIMING_SYNC_QUIET);
    for (int row = 0; row < GENERAL_M; row++)
        group->readable_at[row] = not_before(ahead->readable_at[row][lane] - base, now);
    group->contexts[SUPERVISOR].op = ahead->contexts[SUPERVISOR][lane].op;
    group->contexts[SUPERVISOR].id = SUPERVISOR;
    group->contexts[SUPERVISOR].notes_jumps = true;
    gang->clock_offset[lane] = ahead->origin[lane] + base;
}

/* Replaces the groups that took part. Returns the most cycles that any lane has gone on. */
static int64_t form_groups(Gang *gang) {
    const Ahead *ahead = gang->ahead;
    int64_t total = 0, longest = 0;
    for (const Group *group = gang->groups; group < gang->groups + gang->group_count; group++)
        EACH_LANE_OF (lane, group->lanes & ahead->lanes) {
            int64_t cycles = ahead->now[lane] - slot_of(group->now);
            total += cycles, longest = cycles > longest ? cycles : longest;
        }
    tile_field(gang, TILE_CYCLES)[0] += total;
    tile_field(gang, TILE_GANGED_CYCLES)[0] += is_lone_tile(gang) ? 0 : total;
    tile_field(gang, TILE_AHEAD_CYCLES)[0] += total;

    ipu_drop_lanes(gang, ahead->lanes);
    Group *first = gang->groups + gang->group_count;
    EACH_LANE_OF (lane, ahead->lanes) {
        Group *own = gang->groups + gang->group_count, *same = first;
        is_idle_at(gang, lane, ahead->now[lane]);
        describe_lane(gang, lane, own);
        while (memcmp(&same->status, &own->status, sizeof(Group) - offsetof(Group, status)))
            same++;
        same->lanes |= 1u << lane;
        gang->group_count += same == own;
    }
    return longest;
}

static bool is_worth_trying(const Gang *gang) {
    const Chip *chip = gang->chip;
    if (gang->barrel_debt > 0 || chip->watch || !chip->lockstep)
        return false;
    int groups = 0;
    for (int at = 0; at < gang->group_count; at++)
        groups += takes_part(&gang->groups[at]);
    if (groups && is_lone_tile(gang) &&
        (gang->has_gained || __builtin_popcount(gang->groups->active_workers) >= MIN_WORKERS))
        return true;
    return groups >= (chip->is_eager ? 1 : MIN_GROUPS);
}

int64_t ipu_run_ahead(Gang *gang, int64_t budget) {
    Scratch *scratch = is_worth_trying(gang) ? borrow_scratch(gang) : NULL;
    if (!scratch)
        return 0;
    bool is_eager = gang->chip->is_eager;
    int64_t cycles = budget < MIN_CYCLES && !is_eager ? MIN_CYCLES : budget;
    Ahead *ahead = gang->ahead = &scratch->ahead;
    spread_groups(gang, cycles < MAX_CYCLES ? cycles : MAX_CYCLES);
    enter_group(gang, &ahead->group, 0);
    gang->is_abreast = is_lone_tile(gang);

    bool stands = ipu_gang_engine(gang->chip)->run_ahead(gang) && !has_race(gang);
    if (stands)
        cycles = form_groups(gang);
    else
        ipu_roll_back(gang);
    int64_t loss = EPISODE_COST + (is_lone_tile(gang) ? ABREAST_OP_COST : OP_COST) * ahead->ops -
                   (stands ? ahead->lane_ops : 0);
    gang->has_gained = loss < 0;
    gang->barrel_debt = is_eager ? !stands : BACKOFF * loss;
    int64_t spent = 1 + (stands && cycles > ahead->ops ? cycles : ahead->ops);
    forget_uses(ahead);
    gang->ahead = NULL, gang->is_abreast = false;
    return_scratch(gang);
    return spent;
}
