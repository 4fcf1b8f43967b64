/* Watches a group of several tiles through its leader. The watched gang engine calls these hooks,
 * which give the one-lane hooks the leader's view of the registers and the memory.
 *
 * The profile counts each event once for every lane. The sanitizer needs more: see sharing.h. */
#pragma once

#include "engine.h"
#include "sharing.h"

INLINE void shift_view(Gang *gang, Context *context, int lanes) {
    context->rows += lanes * (ptrdiff_t)sizeof(uint32_t);
    gang->memory += lanes * (ptrdiff_t)sizeof(uint32_t);
}

#define AS_LEADER(gang, context, call)                                                             \
    ({                                                                                             \
        shift_view(gang, context, (int)gang->leader);                                              \
        __auto_type result_ = call;                                                                \
        shift_view(gang, context, -(int)gang->leader);                                             \
        result_;                                                                                   \
    })

/* Returns the lanes in which $lr says something else about a branch than it does in the leader. */
static LaneMask lanes_with_other_link(const Gang *gang, const Context *context, const Op *op) {
    const uint32_t *links = gang->rows[context->id][ROW_LINK];
    uint32_t pc = address_of(gang, op), after = pc + (op->bundled ? 8 : 4);
    if (code_flags(gang, pc) & CODE_LAUNCHER || links[gang->leader] == after)
        return lanes_that_differ(gang, gang->rows[context->id] + ROW_LINK, 1);
    LaneMask lanes = 0;
    for (int lane = 0; lane < GANG_LANES; lane++)
        lanes |= (LaneMask)(links[lane] == after) << lane;
    return lanes & gang->lanes;
}

/* Tests whether an instruction may reach beyond the gang, where no roll-back could follow it. */
INLINE bool may_exchange(const Instruction *in) {
    const FormInfo *form = &ipu_forms[in->form];
    return (form->traits & (TRAIT_SUPERVISOR | TRAIT_WEIGHTS)) == TRAIT_SUPERVISOR &&
           form->does != DOES_RUN && form->does != DOES_RUNALL && form->does != DOES_SYNC;
}

bool ipu_watch_op(Gang *gang, Context *context, const Op *op) {
    int flow = FLOWS[op->first.form].flow;
    LaneMask apart = 0;
    /* A floating-point trap makes lanes diverge only after their op has been counted. */
    if (unlikely(context->fp_ctl & FP_FLAGS))
        apart = followers(gang);
    else if (unlikely(flow == FLOW_BR || flow == FLOW_BRI || flow == FLOW_CALL))
        apart = lanes_with_other_link(gang, context, op);
    if (unlikely(apart))
        return diverge(gang, apart);
    return AS_LEADER(gang, context, watch_op(gang, context, op));
}

bool ipu_watch_instruction(Gang *gang, Context *context, const Instruction *in) {
    Sharing *sharing = sharing_of(gang);
    if (context->id == SUPERVISOR && may_exchange(in))
        return stop_sharing(gang);
    sharing->context = context;
    sharing->awaits_access |= FLOWS[in->form].flow == FLOW_MEMORY;
    if (likely(!depends_on_values(gang, context, in)) || has_common_sources(gang, context, in))
        return AS_LEADER(gang, context, watch_instruction(gang, context, in));
    if (FLOWS[in->form].flow < FLOW_MEMORY && follow_each_lane(gang, context, in))
        return true;
    stop_sharing(gang);
    return false;
}

void ipu_watch_rows(Gang *gang, Shape shape, const uint32_t address[]) {
    Sharing *sharing = sharing_of(gang);
    Context *context = sharing->context;
    sharing->awaits_access = false;
    for (int access = 0; access < shape.count; access++)
        if (!share_bytes(gang, address[access], address[access] + 1))
            return;
    if (!has_common_pointers(gang, context, shape) ||
        !AS_LEADER(gang, context, check_access(gang, context, shape, address)) ||
        gang->watched->needs_replay)
        stop_sharing(gang);
}

const Op *ipu_watch_issued(Gang *gang, Context *context, const Op *op, const Op *next) {
    /* An access that has not come to ipu_watch_rows had scattered or doubtful addresses. */
    if (is_sharing(gang) && (sharing_of(gang)->awaits_access || has_stopped_sharing(gang)))
        return stop_sharing(gang);
    if (unlikely(gang->event == EVENT_DIVERGED))
        return NULL;
    return AS_LEADER(gang, context, watch_issued(gang, context, op, next));
}

void ipu_watch_stall(Gang *gang, const Context *context, int count, int64_t cycles) {
    watch_stall(gang, context, count, cycles);
}

static void split_into_lanes(Gang *gang) {
    EACH_LANE_OF (lane, followers(gang))
        ipu_split(gang, gang->group, 1u << lane);
    gang->event = EVENT_STOPPED;
}

/* Returns the lanes that must leave the group before it can be watched as one. */
static LaneMask lanes_to_leave(const Gang *gang, const Watch *watch) {
    LaneMask traced = 0;
    EACH_LANE_OF (lane, watch->trace ? gang->lanes : 0)
        traced |= (LaneMask)(watch->traced_tiles[gang->first_tile + lane] != 0) << lane;
    if (traced)
        return traced & -traced;
    return watch->defined ? lanes_unlike_leader(gang, watch) : 0;
}

bool ipu_watch_enter(Gang *gang) {
    Watch *watch = gang->chip->watch;
    gang->watched = tile_at(gang, gang->leader);
    if (is_sharing(gang))
        return true;
    bool has_begun = gang->watched->launch == watch->launch;
    /* A roll-back could not take back what the profile has counted. */
    if (watch->debugging || (watch->defined && (watch->counts || has_begun))) {
        split_into_lanes(gang);
        return false;
    }
    LaneMask leaving = lanes_to_leave(gang, watch);
    if (leaving)
        return diverge(gang, leaving);
    if (watch->defined && !begin_sharing(gang)) {
        split_into_lanes(gang);
        return false;
    }
    enter_tile(gang);
    return true;
}

/* Gives each follower its own copy of where the leader is, in its calls and in its profile. */
static void catch_up_followers(const Gang *gang) {
    const TileWatch *leader = gang->watched;
    EACH_LANE_OF (lane, followers(gang)) {
        TileWatch *tile = tile_at(gang, lane);
        memcpy(tile, leader, offsetof(TileWatch, is_ready));
        tile->index = gang->first_tile + lane, tile->defined = NULL;
        for (int id = 0; id < CONTEXTS; id++) {
            uint32_t depth = leader->calls[id].depth;
            memcpy(&tile->calls[id], &leader->calls[id],
                   offsetof(Calls, calls) +
                       (depth < CALL_DEPTH ? depth : CALL_DEPTH) * sizeof(Call));
        }
    }
}

static bool has_late_lane(const Gang *gang) {
    EACH_LANE_OF (lane, gang->lanes) {
        if (tile_field(gang, TILE_DEADLINE)[lane] <= gang->group->now + gang->clock_offset[lane])
            return true;
    }
    return false;
}

void ipu_watch_leave(Gang *gang) {
    bool has_ended =
        gang->group->status == STATUS_SYNCED && code_flags(gang, gang->watched->pc) & CODE_LAUNCHER;
    if (!is_sharing(gang)) {
        if (!has_ended)
            catch_up_followers(gang);
    } else if (has_ended) {
        finish_sharing(gang);
    } else if (gang->event >= EVENT_DIVERGED || has_stopped_sharing(gang) || has_late_lane(gang)) {
        undo_sharing(gang);
        split_into_lanes(gang);
    }
}
