/* Checks control and system instructions, and keeps each context's chain of calls. */
#pragma once

#include "observe.h"
#include "vertices.h"

static const uint8_t PRESERVED_ROWS[PRESERVED] = {ROW_STACK, ROW_M + 9, ROW_LINK, ROW_M + 7,
                                                  ROW_M + 8, ROW_A + 6, ROW_A + 7};

/* These bits index PRESERVED_ROWS. Hand-written code may call hand-written code as it likes. */
enum { KEPT_BY_SUPERVISOR_VERTICES = 0x07, KEPT_BY_FUNCTIONS = 0x7B };

/* Returns where a group keeps each lane's preserved registers for a call. */
INLINE Row *preserved_rows(const Gang *gang, const Context *context, const Call *call) {
    return sharing_of(gang)->preserved[context->id][call - gang->watched->calls[context->id].calls];
}

static void push_call(Gang *gang, const Context *context, uint32_t target,
                      uint32_t return_address) {
    TileWatch *tile = gang->watched;
    Calls *calls = &tile->calls[context->id];
    unsigned caller = code_flags(gang, tile->pc);
    bool is_conventional = caller & CODE_COMPILED || code_flags(gang, target) & CODE_CONVENTIONAL;
    Call *call = &calls->calls[calls->depth++ % CALL_DEPTH];
    calls->lost += calls->depth - calls->lost > CALL_DEPTH;
    *call = (Call){tile->now, tile->pc, target, return_address,
                   is_conventional ? KEPT_BY_FUNCTIONS : 0};
    call->had_stack = taints_of(gang, context)[ROW_STACK].anchor == ANCHOR_STACK;
    for (int at = 0; at < PRESERVED; at++)
        call->preserved[at] = *value_at(context, PRESERVED_ROWS[at]);
    for (int at = 0; is_sharing(gang) && at < PRESERVED; at++)
        memcpy(preserved_rows(gang, context, call)[at], gang->rows[context->id][PRESERVED_ROWS[at]],
               sizeof(Row));
    if (caller & CODE_LAUNCHER) {
        call->checked = KEPT_BY_SUPERVISOR_VERTICES;
        if (tile->defined)
            begin_vertex(gang, (1u << CONTEXTS) - 1);
    }
}

/* Tests whether every lane of a group gives back the registers that the caller may count on. */
static bool do_all_preserve(const Gang *gang, const Context *context, const Call *call) {
    EACH_LANE_OF (at, call->checked | call->had_stack) {
        if (bits_that_differ(gang, preserved_rows(gang, context, call)[at],
                             gang->rows[context->id][PRESERVED_ROWS[at]]))
            return false;
    }
    return true;
}

/* The launcher needs its registers at once. For any other caller, a damaged one becomes junk, which
 * is a finding only if it is used. */
static bool check_preserved(Gang *gang, const Context *context, const Call *call) {
    if (is_sharing(gang))
        return do_all_preserve(gang, context, call) || stop_sharing(gang);
    /* Whatever its convention, a routine gives back the stack that it took. */
    bool keeps_frame = call->had_stack &&
                       taints_of(gang, context)[ROW_STACK].anchor == ANCHOR_STACK &&
                       *value_at(context, ROW_STACK) < call->preserved[0];
    EACH_LANE_OF (at, call->checked | keeps_frame) {
        int row = PRESERVED_ROWS[at];
        uint32_t value = *value_at(context, row);
        Taint *taint = &taints_of(gang, context)[row];
        if (value == call->preserved[at] || is_silenced(gang, context, CAUSE_PRESERVED_REGISTER))
            continue;
        if (code_flags(gang, call->pc) & CODE_LAUNCHER) {
            Finding *finding = find(gang, context, CHECK_PRESERVED, 0);
            finding->detail = row, finding->other_pc = call->target;
            finding->value = value, finding->old_value = call->preserved[at];
            return false;
        }
        if (!taint->bits || taint->origin.source != SOURCE_DAMAGED)
            *taint = (Taint){~0u, .origin = {row, gang->watched->pc, context->id, SOURCE_DAMAGED}};
    }
    return true;
}

/* A branch is a return if it goes where a call expects, and a call if $lr holds what follows it. */
static bool follow_branch(Gang *gang, Context *context, const Op *op, const Op *next) {
    TileWatch *tile = gang->watched;
    Calls *calls = &tile->calls[context->id];
    int flow = FLOWS[op->first.form].flow;
    uint32_t target = address_of(gang, next), after = tile->pc + (op->bundled ? 8 : 4);
    for (uint32_t depth = calls->depth; flow == FLOW_BR && depth > calls->lost; depth--) {
        const Call *call = &calls->calls[(depth - 1) % CALL_DEPTH];
        if (call->return_address != target)
            continue;
        if (tile->defined && !check_preserved(gang, context, call))
            return false;
        count_call(gang, context, call);
        calls->depth = depth - 1;
        return true;
    }
    uint32_t link = *value_at(context, ROW_LINK);
    if (code_flags(gang, tile->pc) & CODE_LAUNCHER) {
        if (!(code_flags(gang, target) & CODE_LAUNCHER))
            push_call(gang, context, target, link);
    } else if (flow == FLOW_CALL || link == after) {
        push_call(gang, context, target, after);
    }
    return true;
}

static void follow_upper_register(Gang *gang, const Context *context, const Instruction *in) {
    Taint *taints = taints_of(gang, context);
    Context probe = probe_context(gang, context);
    if (FLOWS[in->form].flow == FLOW_UGET) {
        bool is_tas = in->immediate == UPPER_TAS;
        taints[row_of(in->to[0])] =
            (Taint){is_tas ? whole_halves(*value_at(&probe, ROW_TAS)) : 0,
                    .origin = likelier((Origin){.source = SOURCE_UNITS}, taints[ROW_TAS].origin)};
        return;
    }
    int row = row_of(in->from[1]);
    if (in->immediate == UPPER_TAS) {
        *value_at(&probe, ROW_TAS) = whole_halves(taints[row].bits);
        taints[ROW_TAS].origin = taints[row].bits ? taints[row].origin : (Origin){0};
    } else if (in->immediate == UPPER_FP_CLR && *value_at(context, row) & FP_ZAACC) {
        *value_at(&probe, row) = FP_ZAACC;
        run_probe(gang, &probe, in);
        taints[ROW_ACC] = (Taint){0};
    }
}

static void follow_put(Gang *gang, const Context *context, const Instruction *in) {
    Taint *taints = taints_of(gang, context);
    int row = row_of(in->from[1]);
    uint32_t csr = csr_named(context, in->immediate);
    if (csr == CSR_CCCSLOAD)
        taints[ROW_CCCSLOAD] = taints[row];
    if (csr == CSR_CR) {
        Context probe = probe_context(gang, context);
        *value_at(&probe, row) = *value_at(context, row);
        run_probe(gang, &probe, in);
    }
}

static bool check_repeat_count(Gang *gang, const Context *context, const Instruction *in) {
    if (!ipu_forms[in->form].operands[0].words)
        return true;
    int row = row_of(in->from[0]);
    if (!require_defined(gang, context, CHECK_BRANCH, &taints_of(gang, context)[row], ~0u))
        return false;
    uint32_t count = *value_at(context, row);
    if (!(count >> gang->chip->repeat_bits) || is_silenced(gang, context, CAUSE_RPT_COUNT))
        return true;
    find(gang, context, CHECK_REPEAT_COUNT, 0)->value = count;
    return false;
}

INLINE bool check_control(Gang *gang, Context *context, const Instruction *in) {
    Taint *taints = taints_of(gang, context), *first = &taints[row_of(in->from[0])];
    switch (FLOWS[in->form].flow) {
    case FLOW_BRZ:
    case FLOW_BRNZ:
    case FLOW_EXITZ:
    case FLOW_EXITNZ:
        /* One bit that is known to be set decides it. */
        return *value_at(context, row_of(in->from[0])) & ~first->bits ||
               require_defined(gang, context, CHECK_BRANCH, first, ~0u);
    case FLOW_BRNEG:
    case FLOW_BRPOS:
    case FLOW_EXITNEG:
    case FLOW_EXITPOS:
        return require_defined(gang, context, CHECK_BRANCH, first, SIGN);
    case FLOW_BR:
    case FLOW_BRNZDEC:
        return require_defined(gang, context, CHECK_BRANCH, first, ~0u);
    case FLOW_RPT:
        return check_repeat_count(gang, context, in);
    case FLOW_CALL:
    case FLOW_GET:
        taints[row_of(in->to[0])] = (Taint){0};
        if (FLOWS[in->form].flow == FLOW_GET && context->id != SUPERVISOR &&
            (in->immediate == CSR_VERTEX_BASE || in->immediate == CSR_WORKER_BASE))
            taints[row_of(in->to[0])] =
                taints[in->immediate == CSR_VERTEX_BASE ? ROW_VERTEX_BASE : ROW_WORKER_BASE];
        return true;
    case FLOW_PUT:
        follow_put(gang, context, in);
        return true;
    case FLOW_UGET:
    case FLOW_UPUT:
        follow_upper_register(gang, context, in);
        return true;
    case FLOW_RUN:
    case FLOW_RUNALL:
        open_window(gang);
        return require_defined(gang, context, CHECK_BRANCH, first, ~0u) &&
               require_defined(gang, context, CHECK_ADDRESS, &taints[row_of(in->from[1])], ~0u);
    case FLOW_SYNC:
        return in->immediate == SYNC_LOCAL ||
               !(code_flags(gang, gang->watched->pc) & CODE_LAUNCHER) ||
               check_outputs(gang, context);
    default:
        return true;
    }
}
