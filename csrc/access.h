/* Performs memory accesses, with the address rules, bank clashes, and lanes whose addresses
 * differ. */
#pragma once

#include "ahead/state.h"
#include "issue.h"

/* A Shape says what a form does to memory. At most one access stores, and it is the last. */
typedef struct {
    uint8_t count;
    uint8_t size[MAX_ACCESSES];
    bool stores;
} Shape;

typedef struct {
    uint32_t address[MAX_ACCESSES][LANES] __attribute__((aligned(4 * VECTOR)));
} Addresses;

/* This says where the words of each access are: memory itself, or rows gathered from it. */
typedef struct {
    char *row[MAX_ACCESSES];
} Reached;

#include "watch/hooks.h"

/* 128-bit loads use both banks of a pair, and the second of three addresses has no port to
 * executable memory. */
INLINE bool needs_interleaved(Shape shape, int access) {
    return shape.size[access] == 16 || (shape.count == 3 && access == 1);
}

static Reason check_address(const Gang *gang, Shape shape, int access, uint32_t address) {
    if (address < gang->memory_base || address >= gang->chip->memory_end)
        return REASON_UNMAPPED;
    if (address & (shape.size[access] - 1u))
        return REASON_MISALIGNED;
    if (needs_interleaved(shape, access) && address < gang->interleaved_base)
        return REASON_NOT_INTERLEAVED;
    return REASON_NONE;
}

static bool clashes_with_fetch(const Gang *gang, const Context *context, uint32_t address) {
    uint32_t pc = address_of(gang, context->op);
    uint32_t first = pc + 4;
    uint32_t last = pc + (context->id == SUPERVISOR ? SUPERVISOR_FETCH_BYTES : WORKER_FETCH_BYTES);
    if (context->repeat_count)
        first = context->repeat_first, last = context->repeat_end;
    uint32_t bank = address / BANK_BYTES;
    return address < gang->interleaved_base && bank >= first / BANK_BYTES &&
           bank <= last / BANK_BYTES;
}

static int access_in_same_bank(const Gang *gang, Shape shape, int access,
                               const uint32_t address[]) {
    for (int other = 0; other < shape.count; other++)
        if (other != access && bank_of(gang, address[other]) == bank_of(gang, address[access]))
            return other;
    return -1;
}

static Reason check_clash(const Gang *gang, const Context *context, Shape shape, int access,
                          const uint32_t address[]) {
    if (access_in_same_bank(gang, shape, access, address) >= 0)
        return REASON_BANK_CLASH;
    return clashes_with_fetch(gang, context, address[access]) ? REASON_FETCH_CLASH : REASON_NONE;
}

/* Applies the whole address rule to one lane. Every address is checked before any clash. */
static Reason check_lane(const Gang *gang, const Context *context, Shape shape,
                         const uint32_t address[], int *culprit) {
    Reason reason;
    for (*culprit = 0; *culprit < shape.count; ++*culprit)
        if ((reason = check_address(gang, shape, *culprit, address[*culprit])))
            return reason;
    for (*culprit = shape.count - 1; *culprit >= 0; --*culprit)
        if ((reason = check_clash(gang, context, shape, *culprit, address)))
            return reason;
    return REASON_NONE;
}

/* This cheap test gives 0 for most accesses, and for no faulty one. It has no branches, so
 * that a loop over lanes becomes vector code. */
INLINE uint32_t doubts_about(const Gang *gang, Shape shape, const uint32_t address[]) {
    uint32_t doubts = 0;
    UNROLLED
    for (int access = 0; access < shape.count; access++) {
        doubts |= address[access] - gang->data_base >= gang->data_bytes;
        doubts |= address[access] & (shape.size[access] - 1u);
        doubts |= needs_interleaved(shape, access) & (address[access] < gang->interleaved_base);
        UNROLLED
        for (int other = 0; other < access; other++) {
            doubts |= bank_of(gang, address[other]) == bank_of(gang, address[access]);
        }
    }
    return doubts;
}

INLINE bool is_plain(const Gang *gang, Shape shape, const uint32_t address[]) {
    return !doubts_about(gang, shape, address);
}

INLINE uint32_t *memory_at(const Gang *gang, uint32_t address) {
    return (uint32_t *)(gang->memory + (size_t)(address / 4) * sizeof(Row));
}

INLINE void addresses_of_lane(const Addresses *at, Shape shape, uint32_t lane, uint32_t address[]) {
    UNROLLED
    for (int access = 0; access < shape.count; access++) {
        address[access] = at->address[access][lane];
    }
}

INLINE bool is_abreast(const Gang *gang) { return LANES > 1 && gang->is_abreast; }
INLINE Checkpoint *checkpoint_of(const Gang *gang) { return LANES > 1 ? gang->checkpoint : NULL; }
INLINE bool is_store(Shape shape, int access) { return shape.stores && access == shape.count - 1; }
INLINE int words_of(Shape shape, int access) { return (shape.size[access] + 3) / 4; }

/* A host page holds only 128 bytes of each tile, and the host's own prefetcher stops at its end.
 * The distance has to pass the shares of the other five workers, where they interleave. */
enum { PREFETCH_ROWS = 96, LANE_PREFETCH_ROWS = 24 };

/* Does one lane's part of a valid access. A load goes to `rows`, and a store comes from them. */
INLINE void access_lane(Gang *gang, uint32_t *memory, Checkpoint *checkpoint, bool is_abreast,
                        uint32_t lane, uint32_t address, int words, bool stores, Row *rows) {
    uint32_t *first = memory + (size_t)(address / 4) * GANG_LANES + (is_abreast ? 0 : lane);
    UNROLLED
    for (int word = 0; word < words; word++) {
        if (stores && checkpoint)
            save_word(gang, checkpoint, address + 4 * word);
        if (stores)
            first[word * GANG_LANES] = rows[word][lane];
        else
            rows[word][lane] = first[word * GANG_LANES];
    }
}

/* No exception cancels a store that has a valid address. */
static void fault_access(Gang *gang, Context *context, Shape shape, const Addresses *at,
                         const char *source, Reason reason) {
    int last = shape.count - 1, culprit;
    EACH_LANE_OF (lane, running_lanes(gang)) {
        uint32_t address[MAX_ACCESSES] = {0};
        addresses_of_lane(at, shape, lane, address);
        check_lane(gang, context, shape, address, &culprit);
        uint32_t tile = LANES == 1 ? gang->leader : lane;
        tile_field(gang, TILE_FAULT_ADDRESS)[tile] = address[culprit];
        if (reason == REASON_BANK_CLASH)
            tile_field(gang, TILE_CLASHING_ADDRESS)[tile] =
                address[access_in_same_bank(gang, shape, culprit, address)];
        if (reason == REASON_FETCH_CLASH)
            tile_field(gang, TILE_CLASHING_ADDRESS)[tile] = address_of(gang, context->op);
        if (shape.stores && !check_address(gang, shape, last, address[last])) {
            note_write(gang, address[last], shape.size[last]);
            access_lane(gang, memory_at(gang, 0), checkpoint_of(gang), is_abreast(gang), lane,
                        address[last], words_of(shape, last), true, (Row *)source);
        }
    }
    fault(gang, context, reason);
}

/* Checks every lane's accesses. If all are illegal the group faults; if some are, they diverge. */
RARE bool check_each_lane(Gang *gang, Context *context, Shape shape, const Addresses *at,
                          const char *source) {
    LaneMask faulting = 0;
    Reason first_reason = REASON_NONE;
    EACH_LANE_OF (lane, running_lanes(gang)) {
        uint32_t address[MAX_ACCESSES] = {0};
        int culprit;
        addresses_of_lane(at, shape, lane, address);
        Reason reason = check_lane(gang, context, shape, address, &culprit);
        first_reason = first_reason ? first_reason : reason;
        faulting |= (LaneMask)(reason && reason == first_reason) << lane;
    }
    if (faulting == running_lanes(gang))
        fault_access(gang, context, shape, at, source, first_reason);
    else if (faulting)
        diverge(gang, faulting);
    EACH_LANE_OF (lane, shape.stores && !faulting ? running_lanes(gang) : 0)
        note_write(gang, at->address[shape.count - 1][lane], shape.size[shape.count - 1]);
    return !faulting;
}

INLINE bool are_lanes_plain(const Gang *gang, Shape shape, const Addresses *at, int count) {
    Row doubts ALIGNED;
    for (int lane = 0; lane < count; lane++) {
        uint32_t address[MAX_ACCESSES] = {0};
        addresses_of_lane(at, shape, lane, address);
        doubts[lane] = doubts_about(gang, shape, address) & (LANES == 1 ? ~0u : gang->active[lane]);
    }
    Vec all = splat(0);
    UNROLLED
    for (int lane = 0; lane < count; lane += VECTOR) {
        all |= load(doubts + lane);
    }
    return !any(all);
}

/* Does the loads of workers that run abreast. They fill a vector in registers, because the host
 * stalls when it loads one from words that it has just stored one by one. */
INLINE void load_abreast(Gang *gang, const uint32_t addresses[], int words, Row *rows) {
    Ahead *ahead = gang->ahead;
    const uint32_t *memory = memory_at(gang, 0);
    uint32_t leaders = addresses[leading_lane(gang)];
    LaneMask lanes = gang->lanes;
    Vec loaded[4][NARROW_LANES / VECTOR] = {0};
    UNROLLED
    for (int lane = 0; lane < WORKERS; lane++) {
        bool is_running = likely(lanes >> lane & 1);
        size_t first = (is_running ? addresses[lane] : leaders) / 4;
        UNROLLED
        for (int word = 0; word < words; word++) {
            set_lane(&loaded[word][lane / VECTOR], lane % VECTOR,
                     memory[(first + word) * GANG_LANES]);
            __builtin_prefetch(memory + (first + word + LANE_PREFETCH_ROWS) * GANG_LANES);
        }
        if (is_running)
            note_lane_use(ahead, first, 1, words, false, (uint32_t)lane);
    }
    UNROLLED
    for (int word = 0; word < words; word++) {
        for (int lane = 0; lane < NARROW_LANES; lane += VECTOR)
            store(rows[word] + lane, loaded[word][lane / VECTOR]);
    }
}

INLINE void access_each_lane(Gang *gang, Ahead *ahead, bool is_abreast, Shape shape,
                             const Addresses *at, const char *source) {
    uint32_t *memory = memory_at(gang, 0);
    Checkpoint *checkpoint = checkpoint_of(gang);
    UNROLLED
    for (int access = 0; access < shape.count; access++) {
        int words = words_of(shape, access);
        bool stores = is_store(shape, access);
        Row *rows = stores ? (Row *)source : gang->gathered[access];
        if (is_abreast && !stores) {
            load_abreast(gang, at->address[access], words, rows);
            continue;
        }
        EACH_LANE_OF (lane, running_lanes(gang)) {
            uint32_t address = at->address[access][lane];
            access_lane(gang, memory, checkpoint, is_abreast, lane, address, words, stores, rows);
            for (int word = 0; ahead && word < words; word++)
                __builtin_prefetch(memory +
                                   (size_t)(address / 4 + LANE_PREFETCH_ROWS + word) * GANG_LANES +
                                   (is_abreast ? 0 : lane));
            if (is_abreast)
                note_lane_use(ahead, address / 4, 1, words, stores, lane);
            else if (ahead)
                note_lane_use(ahead, (size_t)(address / 4) * GANG_LANES + lane, GANG_LANES, words,
                              stores, lane);
        }
    }
}

/* Gathers each lane's loads into `gang->gathered`, and does its store. */
INLINE bool reach_each_lane(Gang *gang, Context *context, Shape shape, const Addresses *at,
                            const char *source) {
    bool are_plain = is_narrow(gang) ? are_lanes_plain(gang, shape, at, NARROW_LANES)
                                     : are_lanes_plain(gang, shape, at, LANES);
    if (!are_plain && !check_each_lane(gang, context, shape, at, source))
        return false;
    /* Each case gets a loop with no tests in it. */
    if (is_abreast(gang)) {
        access_each_lane(gang, gang->ahead, true, shape, at, source);
    } else if (runs_ahead(gang)) {
        gang->ahead->is_scattered = true;
        access_each_lane(gang, gang->ahead, false, shape, at, source);
    } else {
        access_each_lane(gang, NULL, false, shape, at, source);
    }
    return true;
}

/* Prepares a gang that has a checkpoint for accesses to whole rows. */
INLINE void note_rows(Gang *gang, Shape shape, const Addresses *at) {
    uint32_t address[MAX_ACCESSES] = {0};
    addresses_of_lane(at, shape, leading_lane(gang), address);
    UNROLLED
    for (int access = 0; access < shape.count; access++) {
        int words = words_of(shape, access);
        for (int word = 0; is_store(shape, access) && word < words; word++)
            save_word(gang, gang->checkpoint, address[access] + 4 * word);
        if (gang->ahead)
            note_row_use(gang, address[access], words, is_store(shape, access));
    }
    if (!gang->ahead)
        ipu_watch_rows(gang, shape, address);
}

typedef bool ReachEachLane(Gang *, Context *, const Addresses *, const char *source);
typedef void NoteRows(Gang *, const Addresses *);

#define DEFINE_SHAPE(name, ...)                                                                    \
    static const Shape name = {__VA_ARGS__};                                                       \
    RARE bool reach_each_##name(Gang *gang, Context *context, const Addresses *at,                 \
                                const char *source) {                                              \
        return reach_each_lane(gang, context, name, at, source);                                   \
    }                                                                                              \
    RARE void note_##name(Gang *gang, const Addresses *at) { note_rows(gang, name, at); }

INLINE void prefetch_ahead(const char *row, int size) {
    enum { AHEAD = PREFETCH_ROWS * sizeof(Row), LINE = 64 };
    UNROLLED
    for (int line = 0; line < (size + 3) / 4 * LANES * 4 / LINE; line++) {
        __builtin_prefetch(row + AHEAD + line * LINE);
    }
}

/* When all lanes have the same plain addresses, each word of an access is one row of memory. */
INLINE bool reach(Issue x, Shape shape, const Addresses *at, const char *source,
                  ReachEachLane *otherwise, NoteRows *note, Reached *reached) {
    uint32_t address[MAX_ACCESSES] = {0};
    addresses_of_lane(at, shape, leading_lane(x.gang), address);
#if defined(WATCHED) && LANES == 1
    if (!x.gang->watched)
        return reach_in_probe(x.gang, shape, address, reached);
    if (!watch_access(x.gang, x.context, shape, address))
        return false;
#endif
    bool is_scattered =
        is_abreast(x.gang) ||
        LANES_WHERE(x, ({
                        Vec difference = splat(0);
                        UNROLLED
                        for (int access = 0; access < shape.count; access++) {
                            difference |= load(at->address[access] + x.lane) ^ address[access];
                        }
                        difference;
                    }));
    bool is_uniform = likely(!is_scattered && is_plain(x.gang, shape, address));
    if (!is_uniform && !otherwise(x.gang, x.context, at, source))
        return false;
    if (is_uniform && checkpoint_of(x.gang))
        note(x.gang, at);
    UNROLLED
    for (int access = 0; access < shape.count; access++) {
        reached->row[access] =
            (char *)(is_uniform ? memory_at(x.gang, address[access]) : x.gang->gathered[access][0]);
        if (is_uniform)
            prefetch_ahead(reached->row[access], shape.size[access]);
    }
    return true;
}

/* Reads the data of a load. One of less than a word comes at the bottom, with junk above it. */
INLINE void read_access(Issue x, const char *row, int size, Vec address, Vec data[4]) {
    UNROLLED
    for (int word = 0; word < 4; word++) {
        data[word] = word * 4 < size ? load(((const Row *)row)[word] + x.lane) : splat(0);
    }
    if (size < 4)
        data[0] >>= (address & 3) * 8;
}

INLINE void write_access(Issue x, char *row, int size, const Vec data[]) {
    UNROLLED
    for (int word = 0; word * 4 < size; word++) {
        commit(x, ((Row *)row)[word] + x.lane, data[word]);
    }
}
