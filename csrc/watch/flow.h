/* Follows uninitialised bits through the instructions that touch only registers.
 *
 * Where it can, a rule learns what an instruction does by running it on a probe: bits that change
 * when the unknown ones are flipped are unknown, and so is a sum that a NaN reaches. */
#pragma once

#include "tile.h"

enum { MAX_WORDS = 4, FURTHEST_STEP = 1 << 18 };

/* This holds the sources of an instruction, by operand. */
typedef struct {
    uint32_t bits[MAX_OPERANDS][MAX_WORDS];
    Origin origin[MAX_OPERANDS];
} Sources;

INLINE uint32_t whole(uint32_t bits) { return bits ? ~0u : 0; }

INLINE uint32_t whole_halves(uint32_t bits) {
    return (bits & 0xFFFF ? 0xFFFF : 0) | (bits >> 16 ? 0xFFFF0000u : 0);
}

INLINE uint32_t whole_bytes(uint32_t bits) {
    return ((((bits & 0x7F7F7F7F) + 0x7F7F7F7F) | bits) >> 7 & 0x01010101) * 0xFF;
}

/* Returns a whole byte for each of four halves that has an unknown bit. */
INLINE uint32_t bytes_of_halves(uint32_t first, uint32_t second) {
    return (first & 0xFFFF ? 0xFF : 0) | (first >> 16 ? 0xFF00 : 0) |
           (second & 0xFFFF ? 0xFF0000 : 0) | (second >> 16 ? 0xFF000000u : 0);
}

/* Each unknown half becomes a NaN that also holds FP8's error code, and so spoils either sum. */
INLINE uint32_t spoilt_halves(uint32_t bits) { return whole_halves(bits) & 0xFF80FF80u; }

static Sources sources_of(const Taint *taints, const Instruction *in) {
    Sources sources = {0};
    EACH_OPERAND (operand, at, &ipu_forms[in->form]) {
        for (int word = 0; operand->reads && word < operand->words; word++) {
            const Taint *taint = &taints[row_of(in->from[at]) + word];
            sources.bits[at][word] = taint->bits;
            if (taint->bits)
                sources.origin[at] = likelier(sources.origin[at], taint->origin);
        }
    }
    return sources;
}

static Origin likeliest(const Sources *sources) {
    Origin origin = {0};
    for (int at = 0; at < MAX_OPERANDS; at++)
        origin = likelier(origin, sources->origin[at]);
    return origin;
}

/* Computes the result when the unknown bits of the operands in `raised` are ones, and the others
 * zeros. */
static void try_corner(const Gang *gang, const Context *context, const Instruction *in,
                       const Sources *sources, unsigned raised, uint32_t result[2]) {
    const FormInfo *form = &ipu_forms[in->form];
    Context probe = probe_context(gang, context);
    EACH_OPERAND (operand, at, form) {
        for (int word = 0; operand->reads && word < operand->words; word++) {
            int row = row_of(in->from[at]) + word;
            uint32_t value = *value_at(context, row), unknown = sources->bits[at][word];
            *value_at(&probe, row) = raised >> at & 1 ? value | unknown : value & ~unknown;
        }
    }
    run_probe(gang, &probe, in);
    for (int word = 0; word < form->operands[0].words; word++)
        result[word] = *value_at(&probe, row_of(in->to[0]) + word);
}

/* This is exact wherever a result bit depends on at most one bit of each operand. */
static void follow_bits(const Gang *gang, const Context *context, const Instruction *in,
                        const Sources *sources, Taint result[]) {
    unsigned unknown = 0;
    uint32_t corners[1 << MAX_WORDS][2] = {0};
    for (int at = 0; at < MAX_WORDS; at++)
        unknown |= (sources->bits[at][0] || sources->bits[at][1]) << at;
    for (unsigned raised = 0; raised <= unknown; raised++) {
        if (raised & ~unknown)
            continue;
        try_corner(gang, context, in, sources, raised, corners[raised]);
        EACH_LANE_OF (at, raised) {
            for (int word = 0; word < 2; word++) {
                uint32_t changed = corners[raised][word] ^ corners[raised ^ 1u << at][word];
                result[word].bits |= changed;
                if (changed)
                    result[word].origin = likelier(result[word].origin, sources->origin[at]);
            }
        }
    }
}

static uint32_t operand_value(const Context *context, const Instruction *in, int at) {
    bool is_register = ipu_forms[in->form].operands[at].words;
    return is_register ? *value_at(context, row_of(in->from[at])) : in->immediate;
}

/* Returns the unknown bits of one word of a result that is made lane by lane. */
static uint32_t follow_lanes(const Context *context, const Instruction *in, const Sources *sources,
                             int word) {
    const FormInfo *form = &ipu_forms[in->form];
    const uint32_t *s = sources->bits[1], *t = sources->bits[2];
    uint32_t own = s[form->operands[1].words > 1 ? word : 0];
    if (FLOWS[in->form].broadcast)
        own = FLOWS[in->form].broadcast == BROADCAST_BL ? twice_low(own) : twice_high(own);
    switch (FLOWS[in->form].flow) {
    case FLOW_HALF:
        return whole_halves(own | t[word]);
    case FLOW_CLAMP16:
        return whole_halves(own) | whole(t[0]);
    case FLOW_CLAMP32:
        return whole(own | t[0] | t[1]);
    case FLOW_CLASS16:
        return bytes_of_halves(s[0], s[1]);
    case FLOW_CLASS32:
        return (s[0] ? 0xFF : 0) | (s[1] ? 0xFF00 : 0);
    case FLOW_CLASS8:
        return whole_bytes(s[0]);
    case FLOW_WIDEN8:
        return (s[0] >> 16 * word & 0xFF ? 0xFFFF : 0) |
               (s[0] >> 16 * word & 0xFF00 ? 0xFFFF0000u : 0);
    case FLOW_NARROW8:
        if (form->operands[1].words == 1)
            return bytes_of_halves(s[0], s[0]);
        return bytes_of_halves(s[2 * word], s[2 * word + 1]);
    case FLOW_WIDEN:
        return whole(s[0] >> 16 * word & 0xFFFF);
    case FLOW_NARROW:
        if (form->operands[1].words == 1)
            return whole(s[0]);
        return (s[2 * word] ? 0xFFFF : 0) | (s[2 * word + 1] ? 0xFFFF0000u : 0);
    case FLOW_EQUAL: {
        uint32_t difference = operand_value(context, in, 1) ^ operand_value(context, in, 2);
        bool is_itself = form->operands[2].words && in->from[1] == in->from[2];
        return !(difference & ~(own | t[0])) && !is_itself;
    }
    default:
        return whole(own | t[word]);
    }
}

static void commit_taints(Taint *taints, const Instruction *in, const Taint result[]) {
    const OperandInfo *first = &ipu_forms[in->form].operands[0];
    for (int word = 0; first->writes && word < first->words; word++)
        taints[row_of(in->to[0]) + word] = result[word];
}

/* Follows a bitwise instruction whose unknown bits all have one lineage, and says whether they do.
 * They are then right or wrong together, so that `old ^ ((old ^ new) & mask)` is a clean merge. */
static bool follow_lineage(const Gang *gang, const Context *context, const Instruction *in,
                           const Sources *sources, Taint *result) {
    const Flow *flow = &FLOWS[in->form];
    Taint *taints = taints_of(gang, context);
    Context probe = probe_context(gang, context);
    uint32_t results[2];
    uint16_t lineage = 0, *count = &gang->watched->shadow.lineages;
    for (int read = 0; read < flow->read_count; read++) {
        Taint *taint = &taints[row_of(in->from[flow->reads[read].operand])];
        while (taint->bits && !taint->lineage)
            taint->lineage = ++*count;
        if (taint->bits && lineage && taint->lineage != lineage)
            return false;
        lineage = taint->bits ? taint->lineage : lineage;
    }
    for (int flips = 0; flips < 2; flips++) {
        for (int read = 0; read < flow->read_count; read++) {
            int row = row_of(in->from[flow->reads[read].operand]);
            *value_at(&probe, row) = *value_at(context, row) ^ (flips ? taints[row].bits : 0);
        }
        run_probe(gang, &probe, in);
        results[flips] = *value_at(&probe, row_of(in->to[0]));
    }
    if (results[0] != results[1])
        *result =
            (Taint){results[0] ^ results[1], .lineage = lineage, .origin = likeliest(sources)};
    return true;
}

static __attribute__((noinline)) void follow_unknown(const Gang *gang, const Context *context,
                                                     const Instruction *in) {
    Taint *taints = taints_of(gang, context), result[2] = {0};
    Sources sources = sources_of(taints, in);
    int flow = FLOWS[in->form].flow;
    bool is_bitwise = FLOWS[in->form].is_bitwise && FLOWS[in->form].result_words == 1;
    if (is_bitwise && follow_lineage(gang, context, in, &sources, result)) {
        commit_taints(taints, in, result);
        return;
    }
    if (flow == FLOW_SHIFT && sources.bits[2][0] & 31) {
        result[0] = (Taint){~0u, .origin = likeliest(&sources)};
    } else if (flow == FLOW_BITS || flow == FLOW_SHIFT || flow == FLOW_CARRY) {
        follow_bits(gang, context, in, &sources, result);
        if (flow == FLOW_CARRY)
            result[0].bits |= -result[0].bits;
    } else {
        for (int word = 0; word < 2; word++)
            result[word] = (Taint){follow_lanes(context, in, &sources, word),
                                   .origin = computed(likeliest(&sources))};
    }
    commit_taints(taints, in, result);
}

INLINE uint32_t whole_lanes(const Flow *flow, int operand, uint32_t bits) {
    return flow->singles >> operand & 1 ? whole(bits) : whole_halves(bits);
}

INLINE uint32_t spoilt_lanes(const Flow *flow, int operand, uint32_t bits) {
    return flow->singles >> operand & 1 ? whole(bits) : spoilt_halves(bits);
}

/* Follows the accumulators and the AMP unit. The taint of ROW_ACC sums up all of the
 * accumulators. */
static __attribute__((noinline)) void follow_units(const Gang *gang, const Context *context,
                                                   const Instruction *in) {
    const Flow *flow = &FLOWS[in->form];
    Taint *taints = taints_of(gang, context), *sums = &taints[ROW_ACC], result[2] = {0};
    Context probe = probe_context(gang, context);
    for (int read = 0; read < flow->read_count; read++) {
        int row = row_of(in->from[flow->reads[read].operand]) + flow->reads[read].word;
        *value_at(&probe, row) = spoilt_lanes(flow, flow->reads[read].operand, taints[row].bits);
        if (taints[row].bits)
            *sums = (Taint){~0u, .origin = likelier(sums->origin, taints[row].origin)};
    }
    if (flow->uses_tas && *value_at(&probe, ROW_TAS)) {
        *value_at(&probe, ROW_TAS) = whole_lanes(flow, 1, *value_at(&probe, ROW_TAS));
        *sums = (Taint){~0u, .origin = likelier(sums->origin, taints[ROW_TAS].origin)};
    }
    Origin of_weights = gang->watched->shadow.weights_origin;
    if (ipu_forms[in->form].traits & TRAIT_WEIGHTS && of_weights.source)
        *sums = (Taint){~0u, .origin = likelier(sums->origin, of_weights)};
    if (sums->bits) {
        run_probe(gang, &probe, in);
        for (int word = 0; word < flow->result_words; word++)
            result[word] = (Taint){
                whole_lanes(flow, 0, *value_at(&probe, row_of(in->to[0]) + word)),
                .origin = computed(likelier((Origin){.source = SOURCE_UNITS}, sums->origin))};
        uint32_t left = 0;
        for (int row = ROW_ACC; row < ROW_ACC + 2 * MAX_UNITS; row++)
            left |= *value_at(&probe, row);
        if (!left)
            *sums = (Taint){0};
    }
    commit_taints(taints, in, result);
}

static bool check_stack(Gang *gang, const Context *context, uint32_t address) {
    TileWatch *tile = gang->watched;
    int32_t depth = (int32_t)(stack_base(tile->watch, context->id) - address);
    const Vertex *vertex = vertex_of(tile, context->id);
    /* Our runtime's frames may be larger than those that the declaration allows for. */
    bool is_declared = vertex->declared_contexts >> context->id & 1 &&
                       !(code_flags(gang, tile->pc) & CODE_RUNTIME);
    uint32_t size = is_declared ? vertex->declared_bytes : tile->watch->stack_bytes;
    if (depth > (int32_t)size && !is_silenced(gang, context, CAUSE_STACK_OVERFLOW)) {
        Finding *finding = find(gang, context, CHECK_STACK, address);
        finding->detail = (uint32_t)depth, finding->value = size;
        return false;
    }
    if (depth > (int32_t)*stack_depth(tile, context->id) &&
        depth <= (int32_t)tile->watch->stack_bytes)
        *stack_depth(tile, context->id) = (uint32_t)depth;
    return true;
}

/* A pointer keeps its anchor through a small step. The difference of two pointers is no such
 * step. */
static __attribute__((noinline)) bool follow_anchor(Gang *gang, const Context *context,
                                                    const Instruction *in, int at) {
    Taint *taints = taints_of(gang, context);
    uint32_t result[2];
    try_corner(gang, context, in, &(Sources){0}, 0, result);
    uint32_t step = result[0] - operand_value(context, in, at);
    Taint moved = {.anchor = step + FURTHEST_STEP - 1 < 2 * FURTHEST_STEP - 1
                                 ? taints[row_of(in->from[at])].anchor
                                 : ANCHOR_NONE};
    taints[row_of(in->to[0])] = moved;
    return row_of(in->to[0]) != ROW_STACK || moved.anchor != ANCHOR_STACK ||
           check_stack(gang, context, result[0]);
}

INLINE bool follow_registers(Gang *gang, const Context *context, const Instruction *in) {
    const Flow *flow = &FLOWS[in->form];
    Taint *taints = taints_of(gang, context);
    uint32_t unknown = 0, anchored = 0;
    for (int read = 0; read < flow->read_count; read++) {
        int operand = flow->reads[read].operand;
        const Taint *taint = &taints[row_of(in->from[operand]) + flow->reads[read].word];
        unknown |= taint->bits;
        anchored = taint->anchor ? (uint32_t)operand : anchored;
    }
    if (unlikely(unknown)) {
        follow_unknown(gang, context, in);
        return true;
    }
    if (unlikely(anchored) && flow->result_words == 1 &&
        (flow->flow == FLOW_CARRY || flow->flow == FLOW_BITS))
        return follow_anchor(gang, context, in, (int)anchored);
    Taint *result = &taints[row_of(in->to[0])];
    result[0] = result[flow->result_words - 1] = (Taint){0};
    return true;
}
