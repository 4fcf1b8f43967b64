/* This is the core's interface. cffi reads this file too, so it holds declarations alone. */

/* A gang is this many tiles, with their memories interleaved word by word. */
enum { GANG_LANES = 32 };

enum { WORKERS = 6, SUPERVISOR = 6, CONTEXTS = 7 };

/* Each of a context's registers is a row with one word for every lane. */
enum Row {
    ROW_M = 0,
    ROW_A = 16,
    ROW_DROPPED = 32, /* takes the writes to registers that ignore them */
    ROW_STAGED = 36,  /* $a0..7 as they were before a bundle's load */
    ROW_TAS = 44,
    ROW_PRNG = 45,
    ROW_FP_STS = 49,
    ROW_FP_CTL = 50, /* the supervisor's is $FP_ICTL */
    ROW_ACC = 51,
    ROW_EXIT_STATUS = 83,
    ROW_LAUNCHES = 84,
    ROW_LAST_BR = 85, /* to blame if control goes astray */
    ROW_FP_NFMT = 86, /* the supervisor's two are $FP_INFMT and $FP_ISCL */
    ROW_FP_SCL = 87,
    ROWS = 88,
    /* The supervisor has no accumulators, and keeps these in their place. */
    ROW_TILE_ID = 51,
    ROW_CCCSLOAD = 52,
    ROW_DBG_DATA = 53,
    ROW_INCOMING_BASE = 54,
    ROW_OUTGOING_BASE = 55
};

/* The core shares each tile's status and counters with the host. Each field is an int64 for every
 * tile. */
enum TileField {
    TILE_STATUS,
    TILE_CLOCK,
    TILE_DEADLINE,
    TILE_FIRST_WORKER_ISSUE,
    TILE_LAST_SLOT_FREE,
    TILE_FIRST_MARK,
    TILE_SECOND_MARK,
    TILE_FAULT_REASON,
    TILE_FAULT_CONTEXT,
    TILE_FAULT_ADDRESS,
    TILE_CLASHING_ADDRESS,
    TILE_SYNCS_TO_SIT_OUT,
    TILE_SANS_CYCLE,
    TILE_WORKER_TURNS,
    TILE_LAST_BR,    /* the faulting context's last branch through a register, or 0 */
    TILE_FALSE_EXIT, /* the last exit whose condition was false; the host clears it */
    TILE_CYCLES,     /* these four are totals for a gang, kept at its first tile */
    TILE_GANGED_CYCLES,
    TILE_AHEAD_CYCLES,
    TILE_ROLL_BACKS,
    TILE_PC, /* one for each context */
    TILE_FIELDS = TILE_PC + CONTEXTS
};

enum Status {
    STATUS_IDLE,
    STATUS_RUNNING,
    STATUS_SYNCED,
    STATUS_FAULTED,
    STATUS_TIMED_OUT,
    /* From here on, a tile waits for the exchange. */
    STATUS_AT_BARRIER,
    STATUS_SITS_OUT,
    STATUS_AWAITS_DELIVERY
};

enum InstructionSet { SET_BASELINE, SET_AVX2, SET_AVX512 };

/* The host fills this in and owns all the memory, which starts as zeros. */
typedef struct Chip {
    uint32_t memory_base, interleaved_base, memory_end;
    uint32_t architecture, amp_sets, repeat_bits;
    uint32_t instruction_set, lockstep;
    uint32_t is_eager; /* run ahead whenever that is sound, even at a loss: for tests */
    uint32_t marks[2];
    int64_t tiles;
    int64_t gangs;
    uint32_t *sram;       /* [gang][word][lane] */
    char *gang_state;     /* ipu_gang_bytes() for each gang, starting with its register rows */
    char *decoded;        /* ipu_decoded_bytes() for each gang */
    int64_t *tile_fields; /* [TILE_FIELDS][gangs * GANG_LANES] */
    void *watch;          /* selects the instrumented build, and holds its state */
    char *scratch;        /* ipu_scratch_bytes() for each gang that may run at once */
    int64_t scratch_count;
    struct Port *ports; /* one for each tile, or NULL if the exchange cannot be executed */
    int64_t traffic;    /* how much the ports hold */
} Chip;

/* Returns the widest instruction set that both this build and this host have. */
int ipu_best_instruction_set(void);
int64_t ipu_gang_bytes(void);
int64_t ipu_scratch_bytes(void);
int64_t ipu_decoded_bytes(const Chip *chip);

/* Call once, when the chip has its memory. */
void ipu_prepare(Chip *chip);

/* Names an exception and explains it, or gives NULL past the last reason. */
const char *ipu_reason_cause(int reason);
const char *ipu_reason_text(int reason);

/* The arrays have an entry for every tile of the chip. A tile whose pc is 0 is left alone. */
void ipu_start(Chip *chip, int64_t gang, const int64_t *pcs, const int64_t *cycles,
               const int64_t *arguments);

/* Simulates about `budget` cycles. Returns 1 while any tile of the gang is still running. */
int64_t ipu_run(Chip *chip, int64_t gang, int64_t budget);

/* Lets the chosen lanes go on from their deadline, or from after their `trap`. */
void ipu_resume(Chip *chip, int64_t gang, uint32_t lanes);

/* Makes every tile idle, whatever it was doing. */
void ipu_abandon(Chip *chip);

/* A Move copies bytes from one tile to another. A large graph has millions of them. */
typedef struct {
    int32_t source, source_address, destination, destination_address, size;
} Move;

/* These return the number of rows done, which falls short only at a row outside tile memory.
 * A span is (tile, address, size, offset in the buffer). */
int64_t ipu_write_spans(Chip *chip, const int64_t *spans, int64_t count, const uint8_t *buffer);
int64_t ipu_read_spans(Chip *chip, const int64_t *spans, int64_t count, uint8_t *buffer);
int64_t ipu_move(Chip *chip, const Move *moves, int64_t count);

/* Repeats a word over a range of every tile. Returns 0 if that is outside tile memory. */
int64_t ipu_fill(Chip *chip, int64_t address, int64_t size, uint32_t word);

/* Hands out 0, 1, 2... to any number of threads. */
int64_t ipu_claim(int64_t *counter);
