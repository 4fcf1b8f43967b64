/* Forms a gang's lanes into groups that share a schedule, splits them, and reconverges them. */
#include "groups.h"

#include "scratch.h"

Group *ipu_split(Gang *gang, Group *group, LaneMask lanes) {
    if (lanes == group->lanes)
        return group;
    Group *split = &gang->groups[gang->group_count++];
    *split = *group;
    split->lanes = lanes;
    group->lanes &= ~lanes;
    return split;
}

/* The last group takes its place. */
static void remove_group(Gang *gang, int at) {
    if (at != --gang->group_count)
        gang->groups[at] = gang->groups[gang->group_count];
}

void ipu_drop_lanes(Gang *gang, LaneMask lanes) {
    for (int at = gang->group_count - 1; at >= 0; at--) {
        gang->groups[at].lanes &= ~lanes;
        if (!gang->groups[at].lanes)
            remove_group(gang, at);
    }
}

/* Tests whether two groups would issue the same things from now on, a whole number of turns apart.
 * A sync outlasts every worker, and every hazard of the supervisor. */
static bool can_reconverge(const Group *a, const Group *b) {
    return a->awaits_others && b->awaits_others &&
           a->contexts[SUPERVISOR].op == b->contexts[SUPERVISOR].op &&
           a->marks_passed == b->marks_passed && a->has_launched == b->has_launched &&
           a->exchange == b->exchange && slot_of(a->now) == slot_of(b->now) &&
           a->supervisor_ready - a->now == b->supervisor_ready - b->now;
}

static void merge_group(Gang *gang, Group *group, const Group *other) {
    EACH_LANE_OF (lane, other->lanes)
        gang->clock_offset[lane] += other->now - group->now;
    group->lanes |= other->lanes;
}

void ipu_reconverge(Gang *gang) {
    for (int at = 0; at < gang->group_count; at++) {
        Group *group = &gang->groups[at];
        for (int other = gang->group_count - 1; group->awaits_others && other > at; other--) {
            if (!can_reconverge(group, &gang->groups[other]))
                continue;
            merge_group(gang, group, &gang->groups[other]);
            remove_group(gang, other);
        }
        group->awaits_others = false;
    }
}

/* A sanitized group keeps its checkpoint until it ends, so an interrupted one still has it. */
static void abandon_checkpoint(Gang *gang) {
    if (!gang->checkpoint)
        return;
    ipu_drop_lanes(gang, gang->lanes);
    set_tile_field(gang, TILE_STATUS, gang->lanes, STATUS_IDLE);
    return_scratch(gang);
}

static void begin_group(Gang *gang, LaneMask lanes, int64_t pc, int64_t now) {
    /* An entry point outside executable memory faults at the first fetch. */
    bool is_valid = pc == (uint32_t)pc && is_executable(gang, (uint32_t)pc);
    Group *group = &gang->groups[gang->group_count++];
    *group = (Group){.lanes = lanes,
                     .status = STATUS_RUNNING,
                     .now = now,
                     .last_issue = now - TIMING_SYNC_QUIET};
    group->contexts[SUPERVISOR] =
        (Context){.op = op_at(gang, is_valid ? (uint32_t)pc : gang->interleaved_base),
                  .id = SUPERVISOR,
                  .notes_jumps = true};
}

void ipu_start(Chip *chip, int64_t index, const int64_t *pcs, const int64_t *cycles,
               const int64_t *arguments) {
    Gang *gang = gang_of(chip, index);
    pcs += gang->first_tile, cycles += gang->first_tile, arguments += gang->first_tile;
    LaneMask waiting = 0;
    int phases[GANG_LANES];
    EACH_LANE_OF (lane, gang->present) {
        if (!pcs[lane])
            continue;
        waiting |= 1u << lane;
        phases[lane] = slot_of(cycles[lane]);
        gang->clock_offset[lane] = cycles[lane] - phases[lane];
        gang->rows[SUPERVISOR][ROW_M][lane] = (uint32_t)arguments[lane];
        gang->rows[SUPERVISOR][ROW_LAST_BR][lane] = 0;
    }
    if (waiting)
        abandon_checkpoint(gang);
    for (int field = TILE_FIRST_WORKER_ISSUE; field <= TILE_CLASHING_ADDRESS; field++)
        set_tile_field(gang, field, waiting, -1);
    set_tile_field(gang, TILE_WORKER_TURNS, waiting, 0);
    set_tile_field(gang, TILE_STATUS, waiting, STATUS_RUNNING);
    ipu_drop_lanes(gang, waiting);
    while (waiting) {
        int leader = __builtin_ctz(waiting);
        LaneMask lanes = 0;
        EACH_LANE_OF (lane, chip->lockstep ? waiting : 1u << leader) {
            lanes |= (LaneMask)(pcs[lane] == pcs[leader] && phases[lane] == phases[leader]) << lane;
        }
        begin_group(gang, lanes, pcs[leader], phases[leader]);
        waiting &= ~lanes;
    }
}

/* The trap has taken its turn. Its op may since have been decoded from another lane's code. */
static void step_past_trap(const Gang *gang, Group *group) {
    Context *context = &group->contexts[group->fault_context];
    uint32_t word = sram_row(gang, address_of(gang, context->op))[__builtin_ctz(group->lanes)];
    context->op += word & BUNDLE_BIT ? 2 : 1;
    if (group->fault_context == SUPERVISOR)
        group->last_issue = group->now;
    group->now++;
}

void ipu_resume(Chip *chip, int64_t index, uint32_t lanes) {
    Gang *gang = gang_of(chip, index);
    for (int at = gang->group_count - 1; at >= 0; at--) {
        Group *group = &gang->groups[at];
        bool is_at_trap =
            group->status == STATUS_FAULTED &&
            (group->fault_reason == REASON_TRAP_EVEN || group->fault_reason == REASON_TRAP_ODD);
        if (!(group->lanes & lanes) || !(is_at_trap || group->status == STATUS_TIMED_OUT))
            continue;
        group = ipu_split(gang, group, group->lanes & lanes);
        if (is_at_trap)
            step_past_trap(gang, group);
        group->status = STATUS_RUNNING;
        group->fault_reason = REASON_NONE;
        set_tile_field(gang, TILE_STATUS, group->lanes, STATUS_RUNNING);
    }
}

void ipu_abandon(Chip *chip) {
    for (int64_t index = 0; index < chip->gangs; index++) {
        Gang *gang = gang_of(chip, index);
        abandon_checkpoint(gang);
        gang->group_count = 0;
        set_tile_field(gang, TILE_STATUS, gang->present, STATUS_IDLE);
    }
}
