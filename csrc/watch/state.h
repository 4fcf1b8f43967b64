/* Defines what the instrumented build keeps beside each tile. */
#pragma once

#include "../checkpoint.h"
#include "api.h"

enum { ROW_LINK = ROW_M + 10, ROW_STACK = ROW_M + 11, PRESERVED = 7, MOST_ANSWERS = 1 << 15 };

/* A Fate says what has become of junk since: only moved, used in arithmetic, or merged with other
 * junk. */
enum Fate { FATE_MOVED, FATE_COMPUTED, FATE_MIXED };

/* This records where a value stopped being trustworthy. */
typedef struct {
    uint64_t address : 24, pc : 24, context : 8, source : 6, fate : 2;
} Origin;

/* An Anchor says what a register points into, as far as small steps from a known pointer tell. */
enum Anchor { ANCHOR_NONE, ANCHOR_STATE, ANCHOR_STACK };

typedef struct {
    uint32_t bits; /* those that are uninitialised */
    uint16_t anchor;
    /* Unless it is 0, values of one lineage hold the same unknown bits, some perhaps inverted. */
    uint16_t lineage;
    Origin origin;
} Taint;

typedef struct {
    int64_t cycle;
    uint32_t pc, target, return_address;
    uint32_t checked; /* a bit for each of `preserved` */
    uint32_t preserved[PRESERVED];
    bool had_stack; /* $m11 was a stack pointer, and no mere variable */
} Call;

/* This holds the innermost calls: number n is at n % CALL_DEPTH. Those below `lost` have been
 * overwritten. */
typedef struct {
    uint32_t depth, lost;
    Call calls[CALL_DEPTH];
} Calls;

/* This is all that a replay winds back, apart from the tile itself. */
typedef struct {
    int64_t epoch; /* rises at each launch of workers and each sync */
    int64_t launched[CONTEXTS];
    uint32_t vertices_started, vertex[CONTEXTS];
    uint16_t lineages;
    Origin weights_origin;
    Taint registers[CONTEXTS][ROWS];
} Shadow;

/* A Cell records the last write to a word, and who has used it in the present window. */
typedef struct {
    int64_t epoch, cycle, read_in;
    Origin origin;
    uint32_t pc;
    uint8_t writer;
    uint8_t readers, writers, writers_so_far; /* a bit for each context */
    uint8_t changed;                          /* a bit for each byte */
    bool varied;                              /* its writers have given it more than one value */
} Cell;

typedef struct {
    uint32_t word, value, defined;
    Origin origin;
} Undo;

typedef struct {
    uint32_t rows[CONTEXTS * ROWS], weights[WEIGHT_ROWS];
} Lane;

/* A workspace holds what a tile needs only while it runs. The tiles of a gang mostly run one after
 * another, so they mostly share one. Two arrays follow it, with a Cell and an Undo for each word of
 * memory. */
typedef struct {
    int64_t uses;
    uint32_t undo_count, answer_count, answers_replayed;
    Group group;
    int64_t worker_turns;
    Lane real, probe;
    Shadow shadow;
    Calls calls;
    uint32_t answers[MOST_ANSWERS]; /* $m0 after each trap that the host served */
} Workspace;

typedef struct {
    /* Runs instructions on shadow values. Its accumulators, $TAS and weights last from one
     * instruction to the next, and hold NaN where the real ones are uninitialised. */
    Gang probe;
    int64_t launch;
    LaneMask busy_workspaces;
} GangWatch;

typedef struct TileWatch {
    Watch *watch;
    int64_t index, launch;
    int64_t lanes; /* the tiles that it stands for, itself included */

    /* These describe the op that is being issued. */
    const Instruction *instruction;
    int64_t now;
    uint32_t pc, addresses[MAX_ACCESSES];
    uint8_t workers_before;

    bool is_recorded, is_debugged, is_syncing, is_replaying, needs_replay;
    uint8_t trapped; /* one more than the context that waits for the host */
    uint32_t sync_pc;
    int64_t accounted[CONTEXTS]; /* the first cycle that the profile has not counted, or -1 */

    /* The rest is the sanitizer's, apart from the calls. */
    bool is_ready;
    uint32_t *defined; /* NULL without the sanitizer */
    Gang *probe;
    Workspace *workspace;
    int workspace_index;
    Cell *cells;
    Undo *undo;
    int64_t first_epoch;
    int64_t window; /* the epoch since which workers have run with no sync, or NO_WINDOW */
    Shadow shadow;
    Calls calls[CONTEXTS];
} TileWatch;

enum { SHARED_BLOCK_BYTES = 1024, SHARED_BLOCKS = 4 * ADDRESSABLE_WORDS / SHARED_BLOCK_BYTES };

/* This is what a group keeps while its leader's shadow stands for all of it. */
typedef struct {
    Group group;      /* as it started */
    Context *context; /* that is issuing */
    bool awaits_access;
    Row preserved[CONTEXTS][CALL_DEPTH][PRESERVED];
    /* In these blocks of memory, all the tiles started with the same bits initialised. */
    uint32_t block_count, blocks[SHARED_BLOCKS];
    bool is_block_shared[SHARED_BLOCKS];
} Sharing;

#define NO_WINDOW INT64_MAX

INLINE size_t memory_words(const Chip *chip) { return (chip->memory_end - chip->memory_base) / 4; }

/* Returns the bits of the word at `word` that lie in a range. */
INLINE uint32_t bits_within(uint32_t word, uint32_t start, uint32_t end) {
    if (start >= word + 4 || end <= word)
        return 0;
    return (start > word ? ~0u << 8 * (start - word) : ~0u) &
           (end < word + 4 ? ~0u >> 8 * (word + 4 - end) : ~0u);
}

/* This follows the host's reads, whose rows are known to lie in tile memory. */
void ipu_watch_read(Chip *chip, const int64_t *spans, int64_t count);
