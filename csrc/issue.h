/* Defines how an instruction reaches its operands, commits its results and stops its group.
 *
 * A handler returns the next op, or NULL with `gang->event` set. A main-pipeline handler that
 * returns NULL to diverge or to fault has changed nothing, so each new group can simply try
 * again. */
#pragma once

#include "decode.h"
#include "lanes.h"

#define BEHAVIOUR INLINE

/* An Issue is one instruction, on one host vector of lanes. */
typedef struct {
    Gang *gang;
    Context *context;
    char *rows;
    int lane;  /* the vector's first lane */
    int word;  /* which word of the result is being made */
    int width; /* the words in the widest operand */
    bool full; /* every lane of the gang takes part */
    bool is_narrow;
} Issue;

#define DEFINE_HANDLER(name)                                                                       \
    static const Op *name(Gang *gang, Context *context, const Instruction *restrict in,            \
                          const Op *next)

/* A narrow gang has no tile beyond its first few lanes, so handlers stop there. */
enum { NARROW_LANES = VECTOR > 8 ? VECTOR : 8 };

INLINE bool is_narrow(const Gang *gang) { return LANES > 1 && gang->present < 1u << NARROW_LANES; }

INLINE bool has_lanes_from(Issue x, int lane) {
    return lane < LANES && !(lane == NARROW_LANES && x.is_narrow);
}

#define EACH_VECTOR(x) for (x.lane = 0; has_lanes_from(x, x.lane); x.lane += VECTOR)

#if LANES / VECTOR <= 4
#define EACH_VECTOR_UNROLLED(x)                                                                    \
    UNROLLED                                                                                       \
    for (x.lane = 0; x.lane < LANES; x.lane += VECTOR)                                             \
        if (x.lane < NARROW_LANES || !x.is_narrow)
#else
#define EACH_VECTOR_UNROLLED(x) EACH_VECTOR (x)
#endif

INLINE Issue begin(Gang *gang, Context *context, int width) {
    bool full = LANES == 1 || !(gang->present & ~gang->lanes);
    return (Issue){gang,           context,      context->rows,
                   .width = width, .full = full, .is_narrow = is_narrow(gang)};
}

/* These two index the lanes that this build works on: the whole gang, or the leader alone. */
INLINE uint32_t leading_lane(const Gang *gang) { return LANES == 1 ? 0 : gang->leader; }
INLINE LaneMask running_lanes(const Gang *gang) { return LANES == 1 ? 1 : gang->lanes; }

INLINE bool runs_ahead(const Gang *gang) { return LANES > 1 && gang->ahead; }

/* Returns this vector's part of one of the gang's own rows. */
INLINE uint32_t *lanes_of(Issue x, Row row) { return row + (LANES == 1 ? x.gang->leader : x.lane); }

/* This is the one place where registers and memory change. */
INLINE void commit(Issue x, void *to, Vec value) {
    if (unlikely(!x.full))
        value = choose(load(x.gang->active + x.lane), value, load(to));
    store(to, value);
}

INLINE uint32_t *register_at(Issue x, size_t offset, int word) {
    return (uint32_t *)(x.rows + offset + word * sizeof(Row)) + x.lane;
}

INLINE Vec get(Issue x, size_t offset, int word) { return load(register_at(x, offset, word)); }

INLINE void put(Issue x, size_t offset, int word, Vec value) {
    commit(x, register_at(x, offset, word), value);
}

INLINE Vec get_row(Issue x, int row) { return get(x, 0, row); }
INLINE void put_row(Issue x, int row, Vec value) { put(x, 0, row, value); }

INLINE Vec twice_low(Vec word) { return (word & 0xFFFF) | word << 16; }
INLINE Vec twice_high(Vec word) { return word >> 16 | (word & 0xFFFF0000u); }

/* An Argument is an operand of a control or system instruction, which sees the whole group at
 * once. */
typedef struct {
    bool is_register;
    uint32_t from, to, value;
} Argument;

#define LANES_WHERE(x, test)                                                                       \
    ({                                                                                             \
        Vec tests_[LANES / VECTOR] = {0};                                                          \
        EACH_VECTOR_UNROLLED (x)                                                                   \
            tests_[x.lane / VECTOR] = test;                                                        \
        all_nonzero_lanes(tests_) & running_lanes(x.gang);                                         \
    })

RARE const Op *diverge(Gang *gang, LaneMask lanes) {
    gang->event = EVENT_DIVERGED;
    gang->diverging = lanes;
    return NULL;
}

/* Stops every lane of the group. */
RARE const Op *fault(Gang *gang, const Context *context, Reason reason) {
    gang->event = EVENT_STOPPED;
    gang->group->status = STATUS_FAULTED;
    gang->group->fault_reason = (uint8_t)reason;
    gang->group->fault_context = context->id;
    return NULL;
}

/* Tests whether `lanes` is none or all of the group. If not, they diverge from it. */
INLINE bool is_convergent(Issue x, LaneMask lanes) {
    if (likely(LANES == 1 || !lanes || lanes == x.gang->lanes))
        return true;
    diverge(x.gang, lanes);
    return false;
}

/* Gives the masked value that every lane holds. Lanes that differ from the leader diverge. */
INLINE bool uniform_value(Issue x, Argument argument, uint32_t mask, uint32_t *value) {
    if (!argument.is_register) {
        *value = argument.value & mask;
        return true;
    }
    uint32_t leader = ((uint32_t *)(x.rows + argument.from))[leading_lane(x.gang)] & mask;
    *value = leader;
    return is_convergent(x, LANES_WHERE(x, (get(x, argument.from, 0) & mask) ^ leader));
}

INLINE Argument row_argument(int row) {
    return (Argument){true, row * sizeof(Row), row * sizeof(Row), 0};
}

/* Stores a cycle of the group in a field of each of its tiles, by that tile's clock. */
RARE void record_cycle(Gang *gang, int field, int64_t cycle) {
    int64_t *values = tile_field(gang, field);
    EACH_LANE_OF (lane, gang->lanes)
        values[lane] = cycle + gang->clock_offset[lane];
}
