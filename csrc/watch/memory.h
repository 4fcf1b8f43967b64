/* Checks loads and stores, and follows uninitialised bits through them. */
#pragma once

#include "flow.h"
#include "races.h"

/* Rights are the bits of one word that a context may touch. */
typedef struct {
    uint32_t readable, writable, flags;
} Rights;

/* Returns the first range that starts at or above an address. */
INLINE const Range *first_from(const Range *first, const Range *last, uint32_t address) {
    for (size_t count = last - first; count;) {
        bool is_below = first[count / 2].start < address;
        first += is_below ? count / 2 + 1 : 0;
        count = is_below ? (count - 1) / 2 : count / 2;
    }
    return first;
}

INLINE bool overlaps_any(const Range *first, const Range *last, uint32_t start, uint32_t end) {
    const Range *after = first_from(first, last, end);
    return after > first && after[-1].reach > start;
}

INLINE void add_rights(Rights *rights, const Range *first, const Range *last, uint32_t word) {
    const Range *after = first_from(first, last, word + 4);
    while (after-- > first && after->reach > word) {
        uint32_t bits = bits_within(word, after->start, after->end);
        rights->readable |= bits;
        rights->writable |= after->flags & RANGE_WRITABLE ? bits : 0;
        rights->flags |= bits ? after->flags : 0;
    }
}

/* Returns the context whose stack or scratch area holds an address, or CONTEXTS or more. */
INLINE uint32_t stack_owner(const Watch *watch, uint32_t address) {
    uint32_t offset = address - watch->stack_start,
             size = watch->stack_bytes + watch->scratch_bytes;
    return offset < CONTEXTS * size ? offset / size : CONTEXTS;
}

/* A supervisor may hand its workers a state, or room for results, on its own stack. */
static Rights rights_at(const TileWatch *tile, int context, uint32_t word) {
    const Watch *watch = tile->watch;
    uint32_t owner = stack_owner(watch, word);
    if (owner < CONTEXTS) {
        bool is_lent = owner == SUPERVISOR &&
                       word >= stack_base(watch, SUPERVISOR) - *stack_depth(tile, SUPERVISOR);
        return (Rights){~0u, whole(owner == (uint32_t)context || context == SUPERVISOR || is_lent),
                        RANGE_WRITABLE};
    }
    const Vertex *vertex = vertex_of(tile, context);
    Rights rights = {0};
    add_rights(&rights, watch->ranges + vertex->first_range, watch->ranges + vertex->last_range,
               word);
    if (!rights.readable)
        add_rights(&rights, watch->ranges, watch->ranges + watch->common_ranges, word);
    return rights;
}

/* Either party to a race can silence it. */
RARE bool is_race_silenced(const Gang *gang, const Context *context, const Cell *cell) {
    return is_silenced(gang, context, CAUSE_RACE) || silenced_at(gang, cell->pc) & CAUSE_RACE;
}

/* Records a load from outside the fields, unless it is in the padding that follows one. */
RARE void note_outside_read(Gang *gang, const Context *context, uint32_t address) {
    const TileWatch *tile = gang->watched;
    const Watch *watch = tile->watch;
    const Vertex *vertex = vertex_of(tile, context->id);
    FarRead *far = &watch->far_reads[tile->index];
    uint32_t start = address - watch->read_ahead_bytes, end = address + watch->read_ahead_bytes;
    if ((far->pc && !is_sharing(gang)) ||
        overlaps_any(watch->ranges + vertex->first_range, watch->ranges + vertex->last_range, start,
                     end) ||
        overlaps_any(watch->ranges, watch->ranges + watch->common_ranges, start, end) ||
        is_silenced(gang, context, CAUSE_FAR_READ))
        return;
    if (is_sharing(gang)) {
        stop_sharing(gang);
        return;
    }
    *far =
        (FarRead){users_pc(gang, context), address, tile->shadow.vertex[context->id], context->id};
    for (int row = 0; row < GENERAL_M; row++)
        far->registers[row] = *value_at(context, ROW_M + row);
}

/* Returns what a load gets from one word, of which it wants these bits. */
static Taint load_taint(Gang *gang, const Context *context, uint32_t address, uint32_t wanted) {
    TileWatch *tile = gang->watched;
    uint32_t word = word_of(gang, address);
    Rights rights = rights_at(tile, context->id, address);
    Cell *cell = &tile->cells[word];
    bool may_race = (rights.flags & (RANGE_WRITABLE | RANGE_SHARED)) == RANGE_WRITABLE;
    uint32_t racing = may_race ? note_read(tile, cell, context->id) & wanted : 0;
    if (unlikely(racing) && is_race_silenced(gang, context, cell))
        racing = 0;
    if (unlikely(racing) && is_sharing(gang))
        stop_sharing(gang);
    if (unlikely(!rights.readable))
        note_outside_read(gang, context, address);
    uint32_t unset = ~tile->defined[word] & rights.readable & wanted;
    Taint taint = {racing | unset | (~rights.readable & wanted)};
    if (likely(!taint.bits))
        return taint;
    uint32_t first = __builtin_ctz(racing ? racing : unset ? unset : taint.bits) / 8;
    int of_unset = rights.flags & RANGE_CHECKED ? SOURCE_RESULT : SOURCE_MEMORY;
    int source = racing ? SOURCE_RACE : unset ? of_unset : SOURCE_OUTSIDE;
    taint.origin = (Origin){address + first, users_pc(gang, context), context->id, source};
    if (!racing && unset && cell->epoch >= tile->first_epoch && cell->origin.source) {
        taint.origin = cell->origin;
        if (~rights.writable & wanted)
            taint.origin.fate = FATE_MIXED;
    }
    return taint;
}

/* Tests whether junk is known not to be this word's own, even if it happens to have the same
 * bits. */
INLINE bool is_foreign(Origin origin, uint32_t address) {
    return origin.fate == FATE_COMPUTED ||
           (origin.fate == FATE_MOVED && origin.address / 4 != address / 4);
}

/* A store is a whole word, so it may put back the bytes beside a field exactly as it found them. */
static bool check_store(Gang *gang, const Context *context, uint32_t address, int row) {
    TileWatch *tile = gang->watched;
    uint32_t word = word_of(gang, address);
    Rights rights = rights_at(tile, context->id, address);
    Taint taint = taints_of(gang, context)[row];
    Cell *cell = &tile->cells[word];
    uint32_t *defined = &tile->defined[word];
    /* A change in any lane of a group can only cause a finding or a race, which ends the sharing.
     */
    uint32_t changed = is_sharing(gang) ? bits_that_differ(gang, sram_row(gang, address),
                                                           gang->rows[context->id][row])
                                        : *memory_at(gang, address) ^ *value_at(context, row);
    changed |= ~taint.bits & ~(*defined & rights.readable);
    uint32_t foreign = unlikely(taint.bits) && is_foreign(taint.origin, address) ? taint.bits : 0;
    uint32_t stray = rights.writable ? (changed | foreign) & ~rights.writable : ~0u;
    bool is_input = !rights.writable && rights.flags & RANGE_INPUT;
    if (unlikely(stray) &&
        !is_silenced(gang, context, is_input ? CAUSE_INPUT_WRITE : CAUSE_OVERRUN)) {
        find(gang, context, CHECK_STRAY_WRITE, address + __builtin_ctz(stray) / 8);
        return false;
    }
    if (unlikely(rivals(tile, cell, context->id)) && !(rights.flags & RANGE_SHARED) &&
        (tile->is_replaying ? taint.bits && cell->writers >> context->id & 1
                            : taint.bits || changed || cell->varied) &&
        !is_race_silenced(gang, context, cell)) {
        name_rival(gang, find(gang, context, CHECK_TWO_WRITERS, address), address, context->id);
        return false;
    }
    note_store(gang, context, address, changed);
    if (unlikely(taint.bits) && is_use_silenced(gang, context, taint.origin))
        taint.bits = 0;
    *defined = (*defined & ~rights.writable) | (~taint.bits & rights.writable);
    cell->origin = taint.bits ? taint.origin : (Origin){0};
    return true;
}

INLINE bool is_pointer(const OperandInfo *operand, int at, Shape shape) {
    return operand->kind == KIND_M && operand->reads && !(shape.stores && at == 0);
}

/* An Outcome is what one run of a load or a store on the probe gave. */
typedef struct {
    uint32_t address[MAX_ACCESSES], result[MAX_RESULTS][MAX_WORDS];
} Outcome;

/* Runs it with the real pointers and zeros for data, or else with every unknown bit flipped. */
static Outcome try_access(const Gang *gang, const Context *context, Shape shape,
                          const Taint loaded[][MAX_WORDS], uint32_t flip) {
    const Instruction *in = gang->watched->instruction;
    const Taint *taints = taints_of(gang, context);
    Gang *probe_gang = gang->watched->probe;
    Context probe = probe_context(gang, context);
    EACH_OPERAND (operand, at, &ipu_forms[in->form]) {
        for (int word = 0; operand->reads && word < operand->words; word++) {
            int row = row_of(in->from[at]) + word;
            uint32_t value = operand->kind == KIND_M ? *value_at(context, row) : 0;
            *value_at(&probe, row) = value ^ (taints[row].bits & flip);
        }
    }
    for (int access = 0; access < shape.count; access++)
        for (int word = 0; word < MAX_WORDS; word++)
            probe_gang->gathered[access][word][0] = loaded[access][word].bits & flip;
    run_probe(gang, &probe, in);
    Outcome outcome = {0};
    int result = 0;
    for (int access = 0; access < shape.count; access++)
        outcome.address[access] = probe_gang->noise[access][0];
    EACH_OPERAND (operand, at, &ipu_forms[in->form]) {
        for (int word = 0; operand->writes && word < operand->words; word++)
            outcome.result[result][word] = *value_at(&probe, row_of(in->to[result]) + word);
        result += operand->writes;
    }
    return outcome;
}

/* Packed pointers and strides may have junk in the parts that the instruction does not use. */
static bool check_addresses(Gang *gang, const Context *context, Shape shape, Origin origin) {
    static const Taint nothing[MAX_ACCESSES][MAX_WORDS];
    Outcome plain = try_access(gang, context, shape, nothing, 0);
    Outcome flipped = try_access(gang, context, shape, nothing, ~0u);
    if (!memcmp(plain.address, flipped.address, sizeof plain.address) ||
        is_use_silenced(gang, context, origin))
        return true;
    explain(gang, find(gang, context, CHECK_ADDRESS, 0), origin);
    return false;
}

static void follow_results(const Gang *gang, const Context *context, Shape shape,
                           const Taint loaded[][MAX_WORDS], Origin of_data, Origin of_pointers) {
    const Instruction *in = gang->watched->instruction;
    Taint *taints = taints_of(gang, context);
    Outcome plain = {0}, flipped = {0};
    if (of_data.source || of_pointers.source) {
        plain = try_access(gang, context, shape, loaded, 0);
        flipped = try_access(gang, context, shape, loaded, ~0u);
    }
    int result = 0;
    EACH_OPERAND (operand, at, &ipu_forms[in->form]) {
        for (int word = 0; operand->writes && word < operand->words; word++) {
            Taint *taint = &taints[row_of(in->to[result]) + word];
            bool is_stepped = is_pointer(operand, at, shape);
            taint->bits = plain.result[result][word] ^ flipped.result[result][word];
            taint->lineage = 0;
            taint->anchor = is_stepped ? taint->anchor : ANCHOR_NONE;
            taint->origin = is_stepped && of_pointers.source ? of_pointers : of_data;
            if (shape.count == 1 && !is_stepped && loaded[0][word].bits)
                taint->origin = loaded[0][word].origin;
        }
        result += operand->writes;
    }
}

static void follow_weights(const Gang *gang, const Context *context, const Taint loaded[],
                           Origin origin) {
    TileWatch *tile = gang->watched;
    Context probe = probe_context(gang, context);
    for (int word = 0; word < MAX_WORDS; word++)
        tile->probe->gathered[0][word][0] = spoilt_halves(loaded[word].bits);
    run_probe(gang, &probe, tile->instruction);
    tile->shadow.weights_origin = likelier(origin, tile->shadow.weights_origin);
}

static bool check_anchor(Gang *gang, const Context *context, Shape shape, uint32_t address,
                         unsigned anchor) {
    const TileWatch *tile = gang->watched;
    if (shape.stores) {
        bool is_own = stack_owner(tile->watch, address) == context->id;
        return !(is_own || anchor == ANCHOR_STACK) || check_stack(gang, context, address);
    }
    uint32_t end = vertex_of(tile, context->id)->state_end;
    uint32_t last_word = address + ((shape.size[shape.count - 1] - 1u) & ~3u);
    if (anchor != ANCHOR_STATE || last_word < end ||
        is_silenced(gang, context, CAUSE_STATE_OVERRUN))
        return true;
    find(gang, context, CHECK_PAST_STATE, address < end ? last_word : address);
    return false;
}

static bool check_access(Gang *gang, Context *context, Shape shape, const uint32_t address[]) {
    TileWatch *tile = gang->watched;
    const Instruction *in = tile->instruction;
    const FormInfo *form = &ipu_forms[in->form];
    const Taint *taints = taints_of(gang, context);
    Origin of_pointers = {0}, of_data = {0};
    unsigned anchor = ANCHOR_NONE;
    int stored_row = 0, culprit;
    EACH_OPERAND (operand, at, form) {
        for (int word = 0; operand->reads && word < operand->words; word++) {
            const Taint *taint = &taints[row_of(in->from[at]) + word];
            if (is_pointer(operand, at, shape)) {
                anchor |= taint->anchor;
                of_pointers = taint->bits ? likelier(of_pointers, taint->origin) : of_pointers;
            } else if (shape.stores) {
                stored_row = row_of(in->from[at]);
            } else if (taint->bits) {
                of_data = taint->origin;
            }
        }
    }
    if (of_pointers.source && !check_addresses(gang, context, shape, of_pointers))
        return false;
    bool loads_weights = form->traits & TRAIT_WEIGHTS;
    if (loads_weights && !require_defined(gang, context, CHECK_ADDRESS, &taints[ROW_CCCSLOAD], ~0u))
        return false;
    if (!is_plain(gang, shape, address) && check_lane(gang, context, shape, address, &culprit))
        return true; /* the hardware's own exception follows */

    Taint loaded[MAX_ACCESSES][MAX_WORDS];
    UNROLLED
    for (int access = 0; access < MAX_ACCESSES; access++) {
        if (access < shape.count) /* clearing all of it at once is far slower */
            memset(loaded[access], 0, sizeof loaded[access]);
    }
    if (code_flags(gang, tile->pc) & CODE_LAUNCHER) {
        follow_results(gang, context, shape, loaded, of_data, of_pointers);
        return true;
    }
    if (!check_anchor(gang, context, shape, address[shape.count - 1], anchor))
        return false;
    for (int access = 0; access < shape.count; access++) {
        uint32_t start = address[access], end = start + shape.size[access];
        for (uint32_t at = start & ~3u, word = 0; at < end; at += 4, word++) {
            if (shape.stores && access == shape.count - 1) {
                if (!check_store(gang, context, at, stored_row + (int)word))
                    return false;
                continue;
            }
            loaded[access][word] = load_taint(gang, context, at, bits_within(at, start, end));
            of_data = likelier(of_data, loaded[access][word].origin);
        }
    }
    if (loads_weights)
        follow_weights(gang, context, loaded[0], of_data);
    else
        follow_results(gang, context, shape, loaded, of_data, of_pointers);
    return true;
}
