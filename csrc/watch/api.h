/* This is the interface of the instrumented build: the sanitizer, the profile, traces and pauses.
 * cffi reads this file too, after the core's own. */

/* These flags say what the host knows about each word of code. */
enum CodeFlag {
    CODE_LAUNCHER = 1,    /* starts the vertices, and is trusted */
    CODE_RUNTIME = 2,     /* findings here are blamed on the user's call */
    CODE_COMPILED = 4,    /* what it calls must keep the calling convention */
    CODE_CONVENTIONAL = 8 /* a function that starts here must keep it */
};

enum RangeFlag {
    RANGE_WRITABLE = 1,
    RANGE_FRESH = 2,   /* starts uninitialised */
    RANGE_CHECKED = 4, /* what is written here must be initialised */
    RANGE_SHARED = 8,  /* any context may write it at any time */
    RANGE_WHOLE = 16,  /* must be written in full */
    RANGE_INPUT = 32
};

/* The user can silence each of these causes at any word of code. */
enum Cause {
    CAUSE_OVERRUN = 1,
    CAUSE_INPUT_WRITE = 2,
    CAUSE_STATE_OVERRUN = 4,
    CAUSE_RACE = 8,
    CAUSE_UNINITIALISED = 16,
    CAUSE_UNWRITTEN = 32,
    CAUSE_STACK_OVERFLOW = 64,
    CAUSE_PRESERVED_REGISTER = 128,
    CAUSE_RPT_COUNT = 256,
    CAUSE_FAR_READ = 512
};

/* A Range is a run of readable bytes. A list rises by `start`, and `reach` is its greatest `end` so
 * far. */
typedef struct {
    uint32_t start, end, reach, flags;
} Range;

typedef struct {
    uint32_t first_range, last_range, state, state_end;
    /* Outside the runtime, these contexts may use only so much of their stacks. */
    uint32_t declared_contexts, declared_bytes;
} Vertex;

enum Check {
    CHECK_NONE,
    CHECK_STRAY_WRITE,
    CHECK_PAST_STATE,
    CHECK_TWO_WRITERS,
    CHECK_ADDRESS,
    CHECK_BRANCH,
    CHECK_OUTPUT,
    CHECK_UNWRITTEN,
    CHECK_STACK,
    CHECK_PRESERVED,
    CHECK_REPEAT_COUNT
};

/* A taint source says why a value cannot be trusted. Where several apply, the last in this list is
 * reported. */
enum TaintSource {
    SOURCE_NONE,
    SOURCE_RESULT,   /* a load of a result that is not written yet, often only to merge with it */
    SOURCE_UNITS,    /* the accumulators or $TAS */
    SOURCE_OUTSIDE,  /* a load from outside the vertex's fields */
    SOURCE_REGISTER, /* `source_address` is its row */
    SOURCE_MEMORY,
    SOURCE_RACE,   /* a load of what another context writes */
    SOURCE_DAMAGED /* a preserved register that a callee changed; `source_pc` is its return */
};

/* `detail` is the row of a damaged register, or the bytes that are at fault. `other_*` is the other
 * party to a race, or the function that damaged a register. */
typedef struct {
    int64_t cycle;
    uint32_t check, vertex, context, pc, address, detail, value, old_value;
    uint32_t source, source_context, source_pc, source_address, other_context, other_pc;
} Finding;

/* A FarRead is a tile's first load from beyond every field and the padding that follows it. */
typedef struct {
    uint32_t pc, address, vertex, context, registers[12];
} FarRead;

/* A profile has these for each context at each word of code. The stalls are in cycles. */
enum Count {
    COUNT_ISSUES,
    COUNT_SLOW,
    COUNT_FETCH,
    COUNT_DEPENDENCY,
    COUNT_BRANCH,
    COUNT_CONTROL_REGISTER,
    COUNT_SYNC,
    COUNT_SLOT,
    COUNT_CALLED, /* cycles from a call to its return */
    COUNTS
};

/* A Record is an issue or a stall. `values` are those of the rows in `writes`, lowest first. */
typedef struct {
    int64_t cycle, cycles;
    uint32_t tile, context, pc, count, writes, addresses[3], values[8];
    uint32_t word, padding; /* the word at `pc`, which the tile may have written itself */
} Record;

enum { HISTORY = 256, WATCHPOINTS = 16, CALL_DEPTH = 64 };

typedef struct {
    uint32_t start, end, on_read, on_write;
} Watchpoint;

enum PauseReason { PAUSE_NONE, PAUSE_STEP, PAUSE_BREAKPOINT, PAUSE_WATCHPOINT, PAUSE_EXIT };

/* A paused tile has the status of one at its deadline. */
typedef struct {
    int64_t tile;
    int64_t resumed_at;   /* breakpoints let this cycle pass */
    uint8_t *breakpoints; /* a bit for each context, at each word of code */
    uint32_t stepping;    /* a bit for each context whose issues use up `steps` */
    int64_t steps;
    uint32_t watchpoint_count;
    Watchpoint watchpoints[WATCHPOINTS];
    uint32_t pause, context, pc, watchpoint, was_write;
    int64_t issues;
    Record history[HISTORY]; /* issue n is at n % HISTORY */
} Debugging;

/* The host owns all the memory, which starts as zeros. A tool is off while its pointer is NULL. */
typedef struct {
    int64_t launch;     /* the host adds one before it starts tiles */
    uint8_t *code;      /* CodeFlag, for each word of executable memory and two more */
    uint16_t *silenced; /* Cause, for the same words */
    char *tile_state;   /* ipu_watch_tile_bytes() for each tile */

    uint32_t *defined; /* [tile][word]: the bits that are initialised */
    char *gang_state;  /* ipu_watch_gang_bytes() for each gang */
    char *workspaces;  /* ipu_watch_workspace_bytes() for each lane of each gang */
    uint32_t inherits; /* registers start initialised */
    uint32_t forgets;  /* each vertex starts with uninitialised registers and stacks */
    uint32_t stack_start, stack_bytes, scratch_bytes;
    uint32_t common_ranges; /* the first so many ranges belong to every vertex */
    Range *ranges;
    Vertex *vertices;
    uint32_t *first_vertex; /* of each tile, which starts its vertices in order; and one more */
    Finding *findings;      /* one for each tile */
    FarRead *far_reads;     /* one for each tile; its `pc` is 0 until there is one */
    uint32_t read_ahead_bytes;
    uint32_t *stack_depths; /* [tile][context] */
    uint32_t guards_reads;  /* the host's reads of uninitialised bytes go in `bad_read` */
    int64_t bad_read;       /* tile << 32 | address, or 0 */

    int64_t *counts;        /* [gang][word of code][context][COUNTS] */
    int64_t *worker_cycles; /* [tile][word]: how long the last worker with its state there ran */

    Record *trace;
    uint8_t *traced_tiles;
    int64_t trace_start, trace_stop, trace_capacity;
    int64_t traced; /* goes on counting when the trace is full */

    Debugging *debugging;
} Watch;

int64_t ipu_watch_tile_bytes(void);
int64_t ipu_watch_gang_bytes(void);
int64_t ipu_watch_workspace_bytes(const Chip *chip);

/* Makes bytes initialised or not. Spans are as for ipu_write_spans; those outside are ignored. */
void ipu_watch_define(Chip *chip, const int64_t *spans, int64_t count, int64_t is_defined);

/* Gives the depth of a context's calls, and the address of up to CALL_DEPTH, innermost first. */
int64_t ipu_watch_calls(const Chip *chip, int64_t tile, int64_t context, uint32_t *calls);

/* Carries what is initialised along moves that have been made, which lie in tile memory. */
void ipu_watch_move(Chip *chip, const Move *moves, int64_t count);
