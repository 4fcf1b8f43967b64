/* Runs random words as code on every engine, the instrumented one too, and checks that gangs give
 * what lone tiles do. Build it with AddressSanitizer: tests/fuzz/core.py.
 *
 * Usage: core SEED ROUNDS */
#include <stdio.h>
#include <stdlib.h>

#include "decode.h"
#include "watch/api.h"

enum { CODE_WORDS = 512, RANGES = 4 };

static uint64_t state;

static uint32_t below(uint64_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((state >> 32) % limit);
}

static uint32_t any_word(void) { return below(1ull << 32); }

static uint32_t code_address(const Chip *chip) {
    uint32_t block = below(8) ? chip->memory_base : chip->interleaved_base - 4 * CODE_WORDS;
    return block + 4 * below(CODE_WORDS);
}

/* Values near the edges of memory find more than uniform ones do. */
static uint32_t telling_value(const Chip *chip) {
    uint32_t edges[] = {0, chip->memory_base, chip->interleaved_base, chip->memory_end};
    switch (below(6)) {
    case 0:
        return any_word();
    case 1:
        return edges[below(4)] + below(64) - 32;
    case 2:
        return code_address(chip);
    case 3:
        return chip->memory_base + 16 * below((chip->memory_end - chip->memory_base) / 16);
    default:
        return below(2) * below(9);
    }
}

/* Mostly a real form with arbitrary operands, whose branches mostly land in the code. */
static uint32_t instruction(const Chip *chip, unsigned unwanted, unsigned wanted) {
    if (!below(100))
        return any_word();
    const FormInfo *form;
    do
        form = &ipu_forms[below(FORM_COUNT)];
    while (form->traits & unwanted || ~form->traits & wanted);
    uint32_t word = (form->match | (any_word() & ~form->mask)) & 0x7FFFFFFF;
    int last_width = form->operands[form->operand_count - 1].width;
    if (form->traits & TRAIT_CONTROL && last_width >= 19)
        return (word & ~0x7FFFFu) | code_address(chip) / 4;
    return last_width == 8 && below(4) ? word & (~0xF8u | form->mask) : word;
}

static void write_code(Chip *chip, uint32_t address) {
    uint32_t code[CODE_WORDS];
    unsigned unwanted = 0, wanted = 0;
    for (int at = 0; at < CODE_WORDS; at++) {
        if (at % 32 == 0) {
            unwanted = at < 64 ? TRAIT_WORKER : TRAIT_SUPERVISOR;
            wanted = at == 0 ? TRAIT_SUPERVISOR | TRAIT_SOLO : 0;
        }
        code[at] = instruction(chip, unwanted, wanted);
        if (at >= 64 && at + 1 < CODE_WORDS && below(2)) {
            code[at] = instruction(chip, unwanted | TRAIT_AUX, 0) | 1u << 31;
            code[++at] = instruction(chip, 0, TRAIT_AUX) | 1u << 31;
        }
    }
    for (int tile = 0; tile < chip->tiles; tile++) {
        if (!below(60))
            code[below(CODE_WORDS)] = any_word();
        ipu_write_spans(chip, (int64_t[]){tile, address, sizeof code, 0}, 1, (uint8_t *)code);
    }
}

static void set_registers(Chip *chip) {
    for (int gang = 0; gang < chip->gangs; gang++)
        for (int context = 0; context < CONTEXTS; context++)
            for (int row = 0; row < ROW_A + GENERAL_A; row++) {
                bool launches = context == SUPERVISOR && below(2), varies = !below(6);
                uint32_t value = launches ? code_address(chip) : telling_value(chip);
                for (int lane = 0; lane < GANG_LANES; lane++)
                    gang_of(chip, gang)->rows[context][row][lane] =
                        varies ? telling_value(chip) : value;
            }
}

static void *zeros(int64_t size) { return memset(aligned_alloc(64, size), 0, size); }

/* Every tool at once, with stacks at the top of memory and any ranges at all. */
static Watch *new_watch(const Chip *chip) {
    int64_t code_words = (chip->interleaved_base - chip->memory_base) / 4 + 2;
    Watch *watch = malloc(sizeof *watch);
    *watch = (Watch){.code = calloc(code_words, 1),
                     .silenced = calloc(code_words, sizeof(uint16_t)),
                     .far_reads = calloc(chip->tiles, sizeof(FarRead)),
                     .tile_state = calloc(chip->tiles, ipu_watch_tile_bytes()),
                     .defined = calloc(chip->tiles, chip->memory_end - chip->memory_base),
                     .gang_state = zeros(2 * ipu_watch_gang_bytes()),
                     .workspaces = calloc(chip->tiles, ipu_watch_workspace_bytes(chip)),
                     .stack_start = chip->memory_end - CONTEXTS * 128,
                     .stack_bytes = 64,
                     .scratch_bytes = 64,
                     .ranges = calloc(RANGES, sizeof(Range)),
                     .vertices = calloc(chip->tiles, sizeof(Vertex)),
                     .first_vertex = calloc(chip->tiles + 1, sizeof(uint32_t)),
                     .findings = calloc(chip->tiles, sizeof(Finding)),
                     .stack_depths = calloc(chip->tiles * CONTEXTS, sizeof(uint32_t)),
                     .counts = calloc(2 * code_words * CONTEXTS * COUNTS, sizeof(int64_t)),
                     .trace = calloc(100, sizeof(Record)),
                     .trace_capacity = 100,
                     .trace_stop = 1000,
                     .traced_tiles = memset(malloc(chip->tiles), 1, chip->tiles),
                     .debugging = calloc(1, sizeof(Debugging))};
    watch->debugging->breakpoints = calloc(code_words, 1);
    return watch;
}

static void free_watch(Watch *watch) {
    void *parts[] = {watch->code,         watch->silenced,
                     watch->far_reads,    watch->tile_state,
                     watch->defined,      watch->gang_state,
                     watch->workspaces,   watch->ranges,
                     watch->vertices,     watch->first_vertex,
                     watch->findings,     watch->stack_depths,
                     watch->counts,       watch->trace,
                     watch->traced_tiles, watch->debugging->breakpoints,
                     watch->debugging,    watch};
    for (size_t at = 0; at < sizeof parts / sizeof *parts; at++)
        free(parts[at]);
}

static void set_tools(Chip *chip, Watch *watch) {
    watch->launch++, watch->traced = 0;
    watch->inherits = below(4) != 0, watch->forgets = !below(8);
    /* Registers stay uninitialised once they are, and then few programs get far. */
    if (below(2))
        memset(watch->tile_state, 0, chip->tiles * ipu_watch_tile_bytes());
    for (int at = 0; at < 8; at++)
        watch->code[(code_address(chip) - chip->memory_base) / 4] = below(2) * below(16);
    watch->ranges[0] =
        (Range){chip->memory_base, chip->memory_end, chip->memory_end, RANGE_WRITABLE};
    watch->common_ranges = below(8) != 0;
    for (int at = 1; at < RANGES; at++) {
        uint32_t start = telling_value(chip), end = start + below(200);
        watch->ranges[at] = (Range){start, end, end, below(16)};
    }
    for (int tile = 0; tile < chip->tiles; tile++) {
        watch->vertices[tile] = (Vertex){
            1, 1 + below(RANGES), telling_value(chip), telling_value(chip), below(128), below(256)};
        watch->first_vertex[tile + 1] = tile + 1;
        ipu_watch_define(chip, (int64_t[]){tile, telling_value(chip), below(20000), 0}, 1,
                         below(8));
    }
    Debugging *debugging = watch->debugging;
    debugging->tile = below(chip->tiles), debugging->pause = PAUSE_NONE;
    debugging->stepping = below(128), debugging->steps = below(100);
    debugging->watchpoint_count = 1;
    debugging->watchpoints[0] = (Watchpoint){telling_value(chip), telling_value(chip), 1, 1};
}

/* Gangs are watched as one only under the profile alone, or the sanitizer alone. */
static Watch *choose_tools(const Watch *all, Watch *chosen) {
    int choice = (int)below(3);
    *chosen = *all;
    if (choice)
        chosen->trace = NULL, chosen->debugging = NULL;
    if (choice == 1)
        chosen->defined = NULL;
    if (choice == 2)
        chosen->counts = NULL;
    return chosen;
}

static void run_round(Chip *chip, bool lockstep) {
    int64_t pcs[2 * GANG_LANES], cycles[2 * GANG_LANES], arguments[2 * GANG_LANES] = {0};
    int64_t pc = below(4) ? chip->memory_base + 4 * below(32) : telling_value(chip);
    bool phases_differ = !below(4);
    for (int tile = 0; tile < 2 * GANG_LANES; tile++) {
        pcs[tile] = pc, cycles[tile] = phases_differ ? below(12) : 0;
        chip->tile_fields[TILE_DEADLINE * 2 * GANG_LANES + tile] = 2000;
    }
    chip->instruction_set = below(ipu_best_instruction_set() + 1);
    chip->lockstep = lockstep, chip->is_eager = below(4) != 0;
    set_registers(chip);
    for (int gang = 0; gang < chip->gangs; gang++) {
        ipu_start(chip, gang, pcs, cycles, arguments);
        gang_of(chip, gang)->barrel_debt = 0;
        gang_of(chip, gang)->rows[SUPERVISOR][ROW_FP_CTL][0] = any_word();
        for (int attempt = 0; attempt < 2; attempt++) {
            /* Random code soon faults, so only a short episode is likely to stand. */
            int64_t budget = 1 + below(below(2) ? 20 : 500);
            while (ipu_run(chip, gang, budget))
                continue;
            ipu_resume(chip, gang, any_word());
        }
    }
}

static uint64_t mix(uint64_t digest, uint64_t value) { return (digest ^ value) * 0x100000001B3u; }

/* Hashes the tiles' registers, cycles and faults, and now and then their memory too. */
static uint64_t digest_of(const Chip *chip, bool with_memory) {
    uint64_t digest = 0, words = (chip->memory_end - chip->memory_base) / 4;
    for (int tile = 0; tile < chip->tiles; tile++) {
        const Gang *gang = gang_of(chip, tile / GANG_LANES);
        int lane = tile % GANG_LANES;
        for (int context = 0; context < CONTEXTS; context++)
            for (int row = 0; row < ROWS; row += row == ROW_DROPPED - 1 ? ROW_TAS - row : 1)
                digest = mix(digest, gang->rows[context][row][lane]);
        for (int field = 0; field < TILE_FIELDS; field++)
            if (field < TILE_CYCLES || field >= TILE_PC)
                digest = mix(digest, tile_field(gang, field)[lane]);
    }
    for (uint64_t at = 0; with_memory && at < chip->gangs * GANG_LANES * words; at++)
        digest = mix(digest, chip->sram[at]);
    return digest;
}

static int64_t total_of(const Chip *chip, int field) {
    return tile_field(gang_of(chip, 0), field)[0] + tile_field(gang_of(chip, 1), field)[0];
}

/* Fills in a digest for each round, and returns the cycles that ran ahead. */
static int64_t fuzz(Chip chip, long rounds, bool lockstep, uint64_t digests[]) {
    chip.gangs = 2;
    chip.sram = zeros(2 * GANG_LANES * (chip.memory_end - chip.memory_base));
    chip.gang_state = zeros(2 * ipu_gang_bytes());
    chip.decoded = zeros(2 * ipu_decoded_bytes(&chip));
    chip.tile_fields = zeros(2 * GANG_LANES * TILE_FIELDS * sizeof(int64_t));
    chip.scratch = zeros(ipu_scratch_bytes()), chip.scratch_count = 1;
    ipu_prepare(&chip);
    Watch *watch = new_watch(&chip), chosen;
    for (long round = 0; round < rounds; round++) {
        chip.watch = below(3) ? NULL : watch;
        if (chip.watch) {
            set_tools(&chip, watch);
            chip.watch = choose_tools(watch, &chosen);
        }
        if (round % 8 == 0) {
            write_code(&chip, chip.memory_base);
            write_code(&chip, chip.interleaved_base - 4 * CODE_WORDS);
        }
        run_round(&chip, lockstep);
        digests[round] = digest_of(&chip, round % 256 == 255);
    }
    int64_t ahead = total_of(&chip, TILE_AHEAD_CYCLES);
    free_watch(watch);
    free(chip.sram), free(chip.gang_state), free(chip.decoded), free(chip.tile_fields);
    free(chip.scratch);
    return ahead;
}

static bool gangs_match_lone_tiles(Chip chip, long rounds) {
    uint64_t seed = state, *alone = calloc(rounds, 8), *ganged = calloc(rounds, 8);
    fuzz(chip, rounds, false, alone);
    state = seed;
    int64_t ahead = fuzz(chip, rounds, true, ganged);
    long agreed = 0;
    while (agreed < rounds && alone[agreed] == ganged[agreed])
        agreed++;
    printf("%ld of %ld rounds agree; %ld cycles ran ahead\n", agreed, rounds, (long)ahead);
    free(alone), free(ganged);
    return agreed == rounds && ahead > 0;
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    state = strtoull(arguments[1], NULL, 0);
    long rounds = atol(arguments[2]);
    return !(
        gangs_match_lone_tiles((Chip){0x4C000, 0x80000, 0xE8000, 1, 2, 16, .tiles = 37}, rounds) &&
        gangs_match_lone_tiles((Chip){0x40000, 0x60000, 0x80000, 0, 1, 12, .tiles = 33},
                               rounds / 4));
}
