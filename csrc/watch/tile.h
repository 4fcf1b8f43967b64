/* Provides the few things that every tool asks of a watched tile. */
#pragma once

#include "followers.h"

enum { BROADCAST_NONE, BROADCAST_BL, BROADCAST_BU };

/* This holds a form's `flow` in the table, and the register words that it reads. */
typedef struct {
    uint8_t flow, broadcast;
    uint8_t singles; /* a bit for each operand */
    uint8_t uses_tas, is_bitwise, result_words, read_count;
    struct {
        uint8_t operand, word;
    } reads[8];
} Flow;

#include "flows.gen.h"

#define EACH_OPERAND(operand, at, form)                                                            \
    for (int at = 0; at < (form)->operand_count; at++)                                             \
        for (const OperandInfo *operand = &(form)->operands[at]; operand; operand = NULL)

INLINE int row_of(uint32_t offset) { return (int)(offset / sizeof(Row)); }

INLINE uint32_t *value_at(const Context *context, int row) {
    return (uint32_t *)(context->rows + row * sizeof(Row));
}

INLINE Taint *taints_of(const Gang *gang, const Context *context) {
    return gang->watched->shadow.registers[context->id];
}

INLINE uint32_t word_of(const Gang *gang, uint32_t address) {
    return (address - gang->memory_base) / 4;
}

INLINE unsigned code_flags(const Gang *gang, uint32_t pc) {
    return is_executable(gang, pc) ? gang->watched->watch->code[word_of(gang, pc)] : 0;
}

/* Returns the tile's own counter, at a cycle of its group. */
INLINE int64_t cycle_of(const Gang *gang, int64_t now) {
    return now + gang->clock_offset[gang->leader];
}

/* Returns the address of the present instruction, or of the user's call if that is in a runtime
 * routine. */
static uint32_t users_pc(const Gang *gang, const Context *context) {
    const Calls *calls = &gang->watched->calls[context->id];
    uint32_t pc = gang->watched->pc;
    for (uint32_t depth = calls->depth; depth > calls->lost && code_flags(gang, pc) & CODE_RUNTIME;)
        pc = calls->calls[--depth % CALL_DEPTH].pc;
    return code_flags(gang, pc) & CODE_LAUNCHER ? gang->watched->pc : pc;
}

INLINE unsigned silenced_at(const Gang *gang, uint32_t pc) {
    return is_executable(gang, pc) ? gang->watched->watch->silenced[word_of(gang, pc)] : 0;
}

/* Tests whether the user has silenced a cause at the present instruction. */
RARE bool is_silenced(const Gang *gang, const Context *context, unsigned cause) {
    return silenced_at(gang, users_pc(gang, context)) & cause;
}

/* An untrusted value can be silenced where it is used, or where it came from. */
RARE bool is_use_silenced(const Gang *gang, const Context *context, Origin origin) {
    unsigned cause = origin.source == SOURCE_RACE      ? CAUSE_RACE
                     : origin.source == SOURCE_DAMAGED ? CAUSE_PRESERVED_REGISTER
                                                       : CAUSE_UNINITIALISED;
    return is_silenced(gang, context, cause) || silenced_at(gang, origin.pc) & cause;
}

INLINE const Vertex *vertex_of(const TileWatch *tile, int context) {
    static const Vertex none;
    uint32_t index = tile->shadow.vertex[context];
    return index < tile->watch->first_vertex[tile->index + 1] ? &tile->watch->vertices[index]
                                                              : &none;
}

INLINE uint32_t stack_base(const Watch *watch, int context) {
    return watch->stack_start + context * (watch->stack_bytes + watch->scratch_bytes) +
           watch->stack_bytes;
}

INLINE uint32_t *stack_depth(const TileWatch *tile, int context) {
    return &tile->watch->stack_depths[tile->index * CONTEXTS + context];
}

static void define_bytes(Gang *gang, uint32_t start, uint32_t end, bool is_defined) {
    if (start >= gang->memory_base && start < end && end <= gang->chip->memory_end &&
        share_bytes(gang, start, end))
        memset((char *)gang->watched->defined + (start - gang->memory_base), -is_defined,
               end - start);
}

/* Stops the tile at the present op, and gives the finding for the caller to complete. */
RARE Finding *find(Gang *gang, const Context *context, int check, uint32_t address) {
    TileWatch *tile = gang->watched;
    Finding *finding = &tile->watch->findings[tile->index];
    *finding = (Finding){cycle_of(gang, tile->now),
                         check,
                         tile->shadow.vertex[context->id],
                         context->id,
                         tile->pc,
                         address};
    fault(gang, context, REASON_FINDING);
    return finding;
}

/* Says who a context races with. */
static void name_rival(const Gang *gang, Finding *finding, uint32_t address, uint32_t context) {
    const Cell *cell = &gang->watched->cells[word_of(gang, address)];
    unsigned others = cell->writers & ~(1u << context);
    finding->other_context =
        cell->writer != context || !others ? cell->writer : __builtin_ctz(others);
    finding->other_pc = cell->pc;
}

RARE void explain(const Gang *gang, Finding *finding, Origin origin) {
    finding->source = origin.source, finding->source_context = origin.context;
    finding->source_pc = origin.pc, finding->source_address = origin.address;
    if (origin.source == SOURCE_RACE)
        name_rival(gang, finding, origin.address, origin.context);
}

/* Tests whether these bits are initialised. If not, the tile stops. */
INLINE bool require_defined(Gang *gang, const Context *context, int check, const Taint *taint,
                            uint32_t bits) {
    if (likely(!(taint->bits & bits)) || is_use_silenced(gang, context, taint->origin))
        return true;
    explain(gang, find(gang, context, check, 0), taint->origin);
    return false;
}

INLINE Origin likelier(Origin a, Origin b) {
    Origin chosen = b.source > a.source ? b : a;
    if (unlikely(a.source && b.source) && (a.fate != b.fate || a.address / 4 != b.address / 4))
        chosen.fate = FATE_MIXED;
    return chosen;
}

INLINE Origin computed(Origin origin) {
    origin.fate = FATE_COMPUTED;
    return origin;
}

/* Returns the probe's registers for a context. Its general registers are only scratch. */
INLINE Context probe_context(const Gang *gang, const Context *context) {
    return (Context){.rows = (char *)&gang->watched->probe->rows[context->id][0][gang->leader],
                     .id = context->id,
                     .sums_are_normal = true};
}

/* Runs the instruction's own behaviour on whatever is in the probe's registers. */
INLINE void run_probe(const Gang *gang, Context *probe, const Instruction *in) {
    HANDLERS[in->form](gang->watched->probe, probe, in, NULL);
}
