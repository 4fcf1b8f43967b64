/* Turns the words in simulated memory into ready-to-issue ops. */
#include "decode.h"

#include "forms.gen.h"

/* This records the general registers that an instruction touches, with a bit for each row. */
typedef struct {
    uint32_t reads, writes;
    Reason decode_fault;
    unsigned traits, turns;
} Summary;

static int find_form(uint32_t word) {
    unsigned bucket = word >> 24 & 0x7F;
    for (int at = BUCKET_STARTS[bucket]; at < BUCKET_STARTS[bucket + 1]; at++) {
        const FormInfo *form = &ipu_forms[BUCKETED_FORMS[at]];
        if ((word & form->mask) == form->match)
            return BUCKETED_FORMS[at];
    }
    return -1;
}

static uint32_t field_value(const OperandInfo *operand, uint32_t word) {
    uint32_t value = 0;
    for (int bit = 0; bit < operand->width; bit++)
        value |= (word >> operand->bits[bit] & 1) << bit;
    if (operand->kind == KIND_SIGNED && value >> (operand->width - 1))
        return value - (1u << operand->width);
    return operand->kind == KIND_HIGH ? value << 20 : value;
}

static bool loads_missing_weight(const Chip *chip, const FormInfo *form, uint32_t index) {
    uint32_t registers = form->first_access_bytes / 8;
    return form->traits & TRAIT_WEIGHTS && registers &&
           (index % registers || index >= chip->amp_sets * UNITS_PER_SET * WEIGHT_COLUMNS);
}

static Summary decode_word(const Chip *chip, uint32_t word, Instruction *instruction) {
    int index = find_form(word);
    if (index < 0)
        return (Summary){.decode_fault = REASON_UNDEFINED};
    const FormInfo *form = &ipu_forms[index];
    if (form->since > chip->architecture)
        return (Summary){.decode_fault = REASON_LATER_ARCHITECTURE};
    Summary summary = {.traits = form->traits, .turns = form->turns};
    instruction->form = (uint16_t)index;
    int results = 0;
    for (int at = 0; at < form->operand_count; at++) {
        const OperandInfo *operand = &form->operands[at];
        uint32_t value = field_value(operand, word);
        if (!operand->words) {
            if (at == form->widest_immediate)
                instruction->immediate = value;
            else
                instruction->from[at] = (uint16_t)value;
            continue;
        }
        /* The hardware ignores the low bits of a misaligned group. */
        uint32_t number = value & -(uint32_t)operand->words;
        bool is_general = number < (operand->kind == KIND_M ? GENERAL_M : GENERAL_A);
        uint32_t row = (operand->kind == KIND_M ? ROW_M : ROW_A) + number;
        uint32_t rows = is_general ? ((1u << operand->words) - 1) << row : 0;
        instruction->from[at] = (uint16_t)(row * sizeof(Row));
        if (operand->reads)
            summary.reads |= rows;
        if (operand->writes) {
            instruction->to[results++] = (uint16_t)((is_general ? row : ROW_DROPPED) * sizeof(Row));
            if (summary.writes & rows)
                summary.decode_fault = REASON_WRITTEN_TWICE;
            summary.writes |= rows;
        }
    }
    if (loads_missing_weight(chip, form, instruction->immediate))
        summary.decode_fault = REASON_NO_SUCH_WEIGHT;
    return summary;
}

/* Both halves of a bundle read before either writes. The main half runs first, so the aux half
 * reads a copy of any operand that the main half loads. */
static void stage_operands(Op *op, uint32_t main_writes) {
    const FormInfo *form = &ipu_forms[op->aux.form];
    uint32_t staged = 0;
    for (int at = 0; at < form->operand_count; at++) {
        const OperandInfo *operand = &form->operands[at];
        uint32_t rows = ((1u << operand->words) - 1) << op->aux.from[at] / sizeof(Row);
        if (operand->reads && rows & main_writes) {
            staged |= rows >> ROW_A;
            op->aux.from[at] += (ROW_STAGED - ROW_A) * sizeof(Row);
        }
    }
    if (staged) {
        op->staged_first = (uint8_t)__builtin_ctz(staged);
        op->staged_count = (uint8_t)(32 - __builtin_clz(staged) - op->staged_first);
    }
}

static uint32_t leaders_word(const Gang *gang, uint32_t address) {
    return sram_row(gang, address)[gang->is_abreast ? 0 : gang->leader];
}

static LaneMask lanes_like_leader(const Gang *gang, uint32_t address) {
    if (is_lone_tile(gang))
        return ~0u; /* its workers may come to use the other lanes */
    const uint32_t *row = sram_row(gang, address);
    LaneMask lanes = 0;
    for (int lane = 0; lane < GANG_LANES; lane++)
        lanes |= (LaneMask)(row[lane] == row[gang->leader]) << lane;
    return lanes;
}

/* `nop` and `fnop` are such instructions. */
static bool is_idle(Summary summary) { return summary.traits & TRAIT_PURE && !summary.writes; }

static Summary add_aux_half(Gang *gang, Op *op, uint32_t address, Summary main) {
    if (!is_executable(gang, address))
        return (Summary){.decode_fault = REASON_FETCH_OUTSIDE};
    uint32_t word = leaders_word(gang, address);
    Summary aux = decode_word(gang->chip, word, &op->aux);
    op->lanes &= lanes_like_leader(gang, address);
    op->bundled = true;
    if (!(word & BUNDLE_BIT) || main.traits & TRAIT_AUX ||
        !(aux.decode_fault || aux.traits & TRAIT_AUX))
        return (Summary){.decode_fault = REASON_MALFORMED_BUNDLE};
    if (main.writes & aux.writes)
        return (Summary){.decode_fault = REASON_BUNDLE_WRITES_TWICE};
    if (main.decode_fault || aux.decode_fault)
        return main.decode_fault ? main : aux;
    stage_operands(op, main.writes);
    op->idle_halves = is_idle(main) * IDLE_MAIN | is_idle(aux) * IDLE_AUX;
    main.writes |= aux.writes;
    main.traits |= aux.traits;
    main.turns = aux.turns > main.turns ? aux.turns : main.turns;
    return main;
}

static uint8_t fast_modes(const Op *op, Summary summary) {
    if (summary.decode_fault || summary.turns > 1 ||
        summary.traits & (TRAIT_SUPERVISOR | TRAIT_SYSTEM | TRAIT_SOLO))
        return 0;
    uint8_t modes = MODE_PLAIN;
    if (op->bundled && !(summary.traits & TRAIT_CONTROL))
        modes |= MODE_REPEATING;
    return summary.traits & TRAIT_FLOAT ? modes : modes | modes * MODE_TRAPPING;
}

void ipu_decode(Gang *gang, Op *op) {
    uint32_t address = address_of(gang, op);
    if (!is_executable(gang, address)) {
        *op = (Op){.lanes = ~0u, .decode_fault = REASON_FETCH_OUTSIDE};
        return;
    }
    ipu_note_fetch(gang, address + SUPERVISOR_FETCH_BYTES);
    *op = (Op){.lanes = lanes_like_leader(gang, address)};
    uint32_t word = leaders_word(gang, address);
    Summary summary = decode_word(gang->chip, word, &op->first);
    if (word & BUNDLE_BIT && !(summary.traits & TRAIT_SOLO))
        summary = add_aux_half(gang, op, address + 4, summary);
    op->decode_fault = (uint8_t)summary.decode_fault;
    op->writes = summary.writes;
    op->main_reads = (uint16_t)summary.reads;
    /* Where tiles hold different code, every issue checks whose op this is. */
    if (!(gang->present & ~op->lanes))
        op->fast_modes = fast_modes(op, summary);
}

void ipu_note_fetch(Gang *gang, uint32_t address) {
    uint32_t bank_end = (address | (BANK_BYTES - 1)) + 1;
    if (bank_end > gang->data_base && bank_end <= gang->interleaved_base) {
        gang->data_base = bank_end;
        gang->data_bytes = gang->chip->memory_end - bank_end;
    } else if (bank_end > gang->interleaved_base) {
        ipu_note_fetch(gang, gang->interleaved_base - 1);
    }
}

void ipu_invalidate_decoded(Gang *gang, uint32_t address, uint32_t size) {
    uint32_t end = address + size < gang->data_base ? address + size : gang->data_base;
    /* The word before may start a bundle. */
    Op *op = op_at(gang, address) - (address >= gang->memory_base + 4);
    for (; op < op_at(gang, end + 3); op++)
        if (op->lanes) /* writing to every entry would map the whole cache */
            op->lanes = op->fast_modes = 0;
}
