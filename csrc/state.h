/* Defines the state of a gang of tiles. Every build of the engine shares this layout. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "api.h"
#include "architectures.gen.h"
#include "exchange/api.h"
#include "reasons.h"
#include "timing.gen.h"

#define INLINE static inline __attribute__((always_inline))
#define RARE static __attribute__((noinline, unused))
#define ALIGNED __attribute__((aligned(64)))
#define UNROLLED _Pragma("GCC unroll 16")
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define EACH_LANE_OF(lane, lanes)                                                                  \
    for (uint32_t rest_ = (lanes), lane; rest_ && (lane = __builtin_ctz(rest_), 1);                \
         rest_ &= rest_ - 1)

#define BUNDLE_BIT 0x80000000u

typedef uint32_t LaneMask;
typedef uint32_t Row[GANG_LANES];

enum { ALL_WORKERS = (1 << WORKERS) - 1, GENERAL_M = 12, GENERAL_A = 8 };
enum { BANK_BYTES = 16384, SUPERVISOR_FETCH_BYTES = 64, WORKER_FETCH_BYTES = 16 };
enum { WEIGHT_COLUMNS = 4, UNITS_PER_SET = 8, MAX_UNITS = 16 };
enum { MAX_OPERANDS = 5, MAX_RESULTS = 3, MAX_ACCESSES = 3 };

/* These are the bits of $FP_STS, $FP_CLR and $FP_CTL. */
enum {
    FP_INV = 1,
    FP_DIV0 = 2,
    FP_OFLO = 4,
    FP_FLAGS = 7,
    FP_ZAACC = 8,
    FP_ESR = 1 << 19,
    FP_NANOO = 1 << 20,
    FP_CTL_FIELDS = FP_FLAGS | FP_ESR | FP_NANOO
};

/* These are the bits of $FP_NFMT, each set for 1-4-3 and clear for 1-5-2, and of $FP_SCL. */
enum { NFMT_WEIGHTS = 1, NFMT_REGISTERS = 2, NFMT_FIELDS = 3, SCALE_FIELD = 63 };

/* An Instruction is one decoded word. Registers are byte offsets into a context's rows. */
typedef struct {
    uint16_t form;
    uint16_t from[MAX_OPERANDS]; /* by operand; an immediate other than the widest lies here */
    uint16_t to[MAX_RESULTS];    /* by written operand */
    uint32_t immediate;
} Instruction;

/* A worker is in one of these modes, or in none while it needs the slow path. */
enum { MODE_PLAIN = 1, MODE_REPEATING = 2, MODE_TRAPPING = 4, MODE_REPEATING_TRAPPING = 8 };

enum { IDLE_MAIN = 1, IDLE_AUX = 2 };

/* An Op is what issues in one turn: an instruction or a bundle. All zeros means "not decoded". */
typedef struct {
    uint8_t fast_modes; /* the modes in which a worker can issue it with no further checks */
    uint8_t bundled;
    uint8_t idle_halves;                /* those of a bundle that change nothing */
    uint8_t staged_first, staged_count; /* $a registers that `aux` reads and `first` writes */
    uint8_t decode_fault;               /* the Reason why no context can issue it */
    uint16_t main_reads;
    LaneMask lanes;  /* the lanes whose memory holds these words */
    uint32_t writes; /* general registers, a bit for each row */
    Instruction first, aux;
} Op;

typedef struct Context {
    const Op *op;
    const Op *repeat_end_op; /* NULL outside a rpt body */
    char *rows;
    struct Context *following; /* the next active worker round the barrel, `gap` cycles on */
    int64_t started;           /* the cycle of its first turn */
    int32_t gap;
    uint32_t fp_ctl;
    uint32_t repeat_count, repeat_first, repeat_end;
    uint8_t mode;
    uint8_t id;
    uint8_t stall;           /* turns still owed to a slow instruction */
    uint8_t jumped;          /* `op` was reached by a branch whose cost is not settled yet */
    uint8_t notes_jumps;     /* every taken branch sets `jumped` */
    uint8_t sums_are_normal; /* no accumulator is subnormal, as far as is known */
} Context;

/* A Group is a set of lanes that share a schedule. A lane's cycle counter is `now` plus its own
 * multiple of six. */
typedef struct {
    LaneMask lanes;
    uint8_t status;
    uint8_t awaits_others; /* to reconverge, after a local sync */
    uint8_t needs_barrel;  /* its next op cannot run ahead */
    uint8_t active_workers;
    uint8_t syncing;
    uint8_t fault_reason, fault_context;
    uint8_t marks_passed;
    uint8_t has_launched;
    uint8_t exchange; /* the EXCHANGE bits */
    int64_t now;      /* the first cycle that has not been simulated */
    int64_t supervisor_ready;
    int64_t last_issue; /* of the supervisor, or of an exit */
    int64_t readable_at[GENERAL_M];
    Context contexts[CONTEXTS];
} Group;

/* An event says why the engine stopped running a group. */
typedef enum {
    EVENT_NONE,
    EVENT_RESCHEDULE, /* the set of running contexts has changed */
    EVENT_DIVERGED, /* the lanes in `diverging` disagree with the rest; nothing has happened yet */
    EVENT_STOPPED   /* the group has a new status, or waits to reconverge */
} Event;

/* This is a cache of one weight register as eight singles. `source` has the two words that they
 * were made from and then the format, so nothing that changes the weights needs to know of it. */
typedef struct {
    Row source[3];
    Row values[8];
} WidenedQuarters;

struct Gang;
typedef const Op *Handler(struct Gang *, Context *, const Instruction *, const Op *next);

typedef struct Gang {
    Row rows[CONTEXTS][ROWS] ALIGNED;

    /* $CWEI is kept as it was loaded, and widened once for the half-precision forms. */
    Row weights[WEIGHT_COLUMNS][MAX_UNITS][2] ALIGNED;
    Row wide_weights[WEIGHT_COLUMNS][MAX_UNITS][4];
    Row invalid_weights[WEIGHT_COLUMNS][MAX_UNITS];

    /* These describe the group being run. When it is one lane, `memory` and each context's rows
     * point at it. */
    Row active; /* all ones in the lanes of `masked`, the last group of several lanes */
    LaneMask masked;
    Group *group;
    LaneMask lanes;
    uint32_t leader;
    char *memory; /* biased, so that an address indexes it as it is */
    Event event;
    LaneMask diverging;
    bool reconverges;
    bool is_abreast; /* every lane works for the tile in lane 0: see ahead/abreast.h */

    struct Checkpoint *checkpoint; /* NULL unless the gang may roll back */
    struct Ahead *ahead;           /* NULL unless its contexts are running ahead */
    int64_t barrel_debt;           /* cycles to simulate before they try that again */
    bool has_gained;               /* the last try saved more than it cost */

    /* Data from here up shares no bank with any code decoded so far. */
    uint32_t data_base, data_bytes;
    uint32_t memory_base, interleaved_base;

    const Chip *chip;
    int64_t first_tile;
    LaneMask present;
    uint32_t *sram;
    Op *ops;                   /* one for each word of executable memory, and two past its end */
    struct TileWatch *watched; /* the leader's, in the instrumented builds */
    Handler *const *handlers;  /* that the instrumented gang engine has borrowed */

    int64_t clock_offset[GANG_LANES];
    int group_count;
    Group groups[GANG_LANES];

    /* These are scratch space within one instruction. */
    Row gathered[MAX_ACCESSES][4] ALIGNED;
    Row noise[4];
    Row saved[ROWS + 1]; /* a context, then $DBG_DATA */

    WidenedQuarters quarter_weights[WEIGHT_COLUMNS][MAX_UNITS];
} Gang;

enum { WEIGHT_ROWS = WEIGHT_COLUMNS * MAX_UNITS * (2 + 4 + 1) };

/* The three arrays of weights lie end to end. */
INLINE Row *weight_rows(Gang *gang) { return (Row *)((char *)gang + offsetof(Gang, weights)); }

_Static_assert(offsetof(Gang, active) - offsetof(Gang, weights) == WEIGHT_ROWS * sizeof(Row),
               "a checkpoint must hold all of the weights");

INLINE Gang *gang_of(const Chip *chip, int64_t index) { return (Gang *)chip->gang_state + index; }

INLINE bool is_lone_tile(const Gang *gang) { return gang->chip->tiles - gang->first_tile == 1; }

INLINE bool has_fp8(const Gang *gang) { return gang->chip->architecture >= ARCHITECTURE_IPU21; }

INLINE int64_t *tile_field(const Gang *gang, int field) {
    return gang->chip->tile_fields + field * gang->chip->gangs * GANG_LANES + gang->first_tile;
}

INLINE void set_tile_field(Gang *gang, int field, LaneMask lanes, int64_t value) {
    int64_t *values = tile_field(gang, field);
    if (lanes == ~0u)
        for (int lane = 0; lane < GANG_LANES; lane++)
            values[lane] = value;
    else
        EACH_LANE_OF (lane, lanes)
            values[lane] = value;
}

INLINE void add_worker_turns(Gang *gang, LaneMask lanes, int64_t turns) {
    int64_t *values = tile_field(gang, TILE_WORKER_TURNS);
    EACH_LANE_OF (lane, lanes)
        values[lane] += turns;
}

INLINE uint32_t address_of(const Gang *gang, const Op *op) {
    return gang->memory_base + 4 * (uint32_t)(op - gang->ops);
}

INLINE bool is_executable(const Gang *gang, uint32_t address) {
    return !(address & 3) &&
           address - gang->memory_base < gang->interleaved_base - gang->memory_base;
}

INLINE Op *op_at(const Gang *gang, uint32_t address) {
    return gang->ops + (address - gang->memory_base) / 4;
}

/* Returns lane 0 of the word that holds a mapped address. */
INLINE uint32_t *sram_row(const Gang *gang, uint32_t address) {
    return gang->sram + (size_t)((address - gang->memory_base) / 4) * GANG_LANES;
}

INLINE uint32_t bank_of(const Gang *gang, uint32_t address) {
    uint32_t bank = address / BANK_BYTES;
    return address < gang->interleaved_base ? bank : (bank & ~1u) | (address >> 3 & 1);
}

INLINE void refresh_mode(Context *context) {
    int shift = (context->repeat_count != 0) + 2 * ((context->fp_ctl & FP_FLAGS) != 0);
    context->mode = context->stall || context->jumped ? 0 : MODE_PLAIN << shift;
}

/* Returns the barrel's slot at a cycle, which is never negative. */
INLINE int slot_of(int64_t cycle) { return (int)((uint64_t)cycle % TIMING_SLOTS); }

/* Returns the first cycle, from `earliest` on, that falls in one of these slots. */
INLINE int64_t next_in_slots(unsigned slots, int64_t earliest) {
    return earliest + __builtin_ctz((slots | slots << TIMING_SLOTS) >> slot_of(earliest));
}
