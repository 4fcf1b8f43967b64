/* Sanitizes a whole group of tiles with its leader's shadow.
 *
 * Tiles that start with the same shadow and take the same path through the same addresses end with
 * the same shadow, except where a rule looks at their values. There every lane is tried. So the
 * leader stands for the group through a launch, and its shadow is copied to the others at the end.
 * If they turn out to differ, or the group stops for any other reason, the gang rolls back and each
 * tile is sanitized alone. A finding therefore always comes from a lone tile. */
#pragma once

#include "control.h"

INLINE TileWatch *tile_at(const Gang *gang, uint32_t lane) {
    return (TileWatch *)((Watch *)gang->chip->watch)->tile_state + gang->first_tile + lane;
}

static bool is_same_vertex(const Watch *watch, const Vertex *a, const Vertex *b) {
    uint32_t ranges = a->last_range - a->first_range;
    return ranges == b->last_range - b->first_range &&
           !memcmp(&a->state, &b->state, sizeof(Vertex) - offsetof(Vertex, state)) &&
           !memcmp(watch->ranges + a->first_range, watch->ranges + b->first_range,
                   ranges * sizeof(Range));
}

static bool has_leaders_vertices(const Gang *gang, const Watch *watch, uint32_t lane) {
    const uint32_t *own = watch->first_vertex + gang->first_tile + lane;
    const uint32_t *leaders = watch->first_vertex + gang->first_tile + gang->leader;
    if (own[1] - own[0] != leaders[1] - leaders[0])
        return false;
    for (uint32_t at = 0; at < own[1] - own[0]; at++)
        if (!is_same_vertex(watch, &watch->vertices[own[0] + at],
                            &watch->vertices[leaders[0] + at]))
            return false;
    return true;
}

INLINE uint32_t *depths_of(const Gang *gang, const Watch *watch, uint32_t lane) {
    return watch->stack_depths + (gang->first_tile + lane) * CONTEXTS;
}

/* This part of a shadow lasts from one launch to the next. */
enum { LASTING_BYTES = sizeof(Shadow) - offsetof(Shadow, lineages) };

static bool has_leaders_shadow(const Gang *gang, const Watch *watch, uint32_t lane) {
    const TileWatch *own = tile_at(gang, lane), *leaders = tile_at(gang, gang->leader);
    return own->launch != watch->launch && own->is_ready == leaders->is_ready &&
           !memcmp(depths_of(gang, watch, lane), depths_of(gang, watch, gang->leader),
                   CONTEXTS * sizeof(uint32_t)) &&
           (!own->is_ready ||
            !memcmp(&own->shadow.lineages, &leaders->shadow.lineages, LASTING_BYTES));
}

INLINE Gang *probe_of(const Gang *gang, const Watch *watch) {
    return &((GangWatch *)watch->gang_state)[gang->first_tile / GANG_LANES].probe;
}

/* Returns the lanes of the group that cannot share its leader's shadow. */
static LaneMask lanes_unlike_leader(const Gang *gang, const Watch *watch) {
    Gang *probe = probe_of(gang, watch);
    LaneMask unlike = lanes_that_differ(gang, weight_rows(probe), WEIGHT_ROWS);
    for (int id = 0; id < CONTEXTS; id++)
        unlike |= lanes_that_differ(gang, probe->rows[id] + ROW_TAS, 1) |
                  lanes_that_differ(gang, probe->rows[id] + ROW_ACC, 2 * MAX_UNITS);
    EACH_LANE_OF (lane, followers(gang) & ~unlike) {
        if (!has_leaders_vertices(gang, watch, lane) || !has_leaders_shadow(gang, watch, lane))
            unlike |= 1u << lane;
    }
    return unlike;
}

static void spread_column(Row *rows, int count, uint32_t from, LaneMask lanes) {
    Row mask;
    for (int lane = 0; lane < GANG_LANES; lane++)
        mask[lane] = -(lanes >> lane & 1);
    for (int row = 0; row < count; row++) {
        uint32_t value = rows[row][from];
        for (int lane = 0; lane < GANG_LANES; lane++)
            rows[row][lane] ^= (rows[row][lane] ^ value) & mask[lane];
    }
}

/* Gives these lanes all that lasts of another's shadow. */
static void copy_shadow(const Gang *gang, uint32_t from, LaneMask lanes) {
    const Watch *watch = gang->chip->watch;
    const Sharing *sharing = sharing_of(gang);
    const TileWatch *source = tile_at(gang, from);
    Gang *probe = probe_of(gang, watch);
    spread_column(weight_rows(probe), WEIGHT_ROWS, from, lanes);
    for (int id = 0; id < CONTEXTS; id++)
        spread_column(probe->rows[id] + ROW_TAS, ROWS - ROW_TAS, from, lanes);
    EACH_LANE_OF (lane, lanes) {
        TileWatch *tile = tile_at(gang, lane);
        tile->is_ready = source->is_ready;
        memcpy(&tile->shadow.lineages, &source->shadow.lineages, LASTING_BYTES);
        memcpy(depths_of(gang, watch, lane), depths_of(gang, watch, from),
               CONTEXTS * sizeof(uint32_t));
        watch->findings[gang->first_tile + lane].check = CHECK_NONE;
        for (uint32_t at = 0; at < sharing->block_count; at++)
            memcpy(defined_block(gang, lane, sharing->blocks[at]),
                   defined_block(gang, from, sharing->blocks[at]), SHARED_BLOCK_BYTES);
    }
}

static bool begin_sharing(Gang *gang) {
    if (!borrow_scratch(gang))
        return false;
    ipu_save_contexts(gang, (1u << CONTEXTS) - 1);
    ipu_save_weights(gang);
    Sharing *sharing = sharing_of(gang);
    sharing->group = *gang->group, sharing->awaits_access = false;
    for (; sharing->block_count; sharing->block_count--)
        sharing->is_block_shared[sharing->blocks[sharing->block_count - 1]] = false;
    return true;
}

static void finish_sharing(Gang *gang) {
    copy_shadow(gang, gang->leader, followers(gang));
    release_workspace(gang);
    return_scratch(gang);
}

/* The followers' shadows have not changed, so any of them has what the leader's was. */
static void undo_sharing(Gang *gang) {
    copy_shadow(gang, (uint32_t)__builtin_ctz(followers(gang)), 1u << gang->leader);
    release_workspace(gang);
    gang->watched->launch = 0;
    *gang->group = sharing_of(gang)->group;
    ipu_roll_back(gang);
    return_scratch(gang);
}

/* Tests whether the registers that an instruction reads are the same in every lane. */
static bool has_common_sources(const Gang *gang, const Context *context, const Instruction *in) {
    EACH_OPERAND (operand, at, &ipu_forms[in->form]) {
        if (operand->reads && !is_common(gang, context, row_of(in->from[at]), operand->words))
            return false;
    }
    return true;
}

/* Junk in a pointer is followed by trying the values of all the pointers. This tests whether that
 * would give the same in every lane. */
INLINE bool has_common_pointers(const Gang *gang, const Context *context, Shape shape) {
    const Instruction *in = gang->watched->instruction;
    const Flow *flow = &FLOWS[in->form];
    uint32_t pointers = 0, unknown = 0;
    for (int read = 0; read < flow->read_count; read++) {
        int at = flow->reads[read].operand, row = row_of(in->from[at]) + flow->reads[read].word;
        if (is_pointer(&ipu_forms[in->form].operands[at], at, shape))
            pointers |= 1u << row, unknown |= taints_of(gang, context)[row].bits;
    }
    EACH_LANE_OF (row, unknown ? pointers : 0) {
        if (!is_common(gang, context, (int)row, 1))
            return false;
    }
    return true;
}

/* Tests whether the rule for an instruction may look at the values of its sources. */
INLINE bool depends_on_values(const Gang *gang, const Context *context, const Instruction *in) {
    const Flow *flow = &FLOWS[in->form];
    switch (flow->flow) {
    case FLOW_WORD:
    case FLOW_HALF:
    case FLOW_SUMS:
    case FLOW_MEMORY: /* see has_common_pointers */
        return false;
    case FLOW_UPUT:
        return in->immediate == UPPER_FP_CLR;
    case FLOW_PUT:
    case FLOW_RPT:
    case FLOW_RUN:
    case FLOW_RUNALL:
        return true;
    default:
        for (int read = 0; read < flow->read_count; read++) {
            int row = row_of(in->from[flow->reads[read].operand]) + flow->reads[read].word;
            if (taints_of(gang, context)[row].bits || taints_of(gang, context)[row].anchor)
                return true;
        }
        return false;
    }
}

/* An Effect is all that the rule for an instruction on registers may change. */
typedef struct {
    Taint taints[ROW_TAS];
    uint32_t stack_depth, lineages;
} Effect;

static void copy_effect(const Gang *gang, const Context *context, Effect *effect, bool back) {
    TileWatch *tile = gang->watched;
    copy_either_way(taints_of(gang, context), effect->taints, sizeof effect->taints, back);
    copy_either_way(stack_depth(tile, context->id), &effect->stack_depth, sizeof(uint32_t), back);
    if (back)
        tile->shadow.lineages = (uint16_t)effect->lineages;
    else
        effect->lineages = tile->shadow.lineages;
}

/* Follows an instruction with each lane's values, and tests whether all give one shadow. */
static bool follow_each_lane(Gang *gang, const Context *context, const Instruction *in) {
    Effect before, first, own;
    copy_effect(gang, context, &before, false);
    EACH_LANE_OF (lane, gang->lanes) {
        Context view = {.rows = (char *)&gang->rows[context->id][0][lane], .id = context->id};
        copy_effect(gang, context, &before, true);
        if (!follow_registers(gang, &view, in))
            return false;
        copy_effect(gang, context, lane == gang->leader ? &first : &own, false);
        if (lane != gang->leader && memcmp(&own, &first, sizeof own))
            return false;
    }
    return true;
}
