/* Implements control registers, starting workers, sync and trap. */
#pragma once

#include "ahead/state.h"
#include "instructions/exchange.h"
#include "instructions/random.h"

enum {
    CSR_PC = 0,
    CSR_WSR = 1,
    CSR_VERTEX_BASE = 2,
    CSR_WORKER_BASE = 3,
    CSR_REPEAT_COUNT = 4,
    CSR_REPEAT_FIRST = 5,
    CSR_REPEAT_END = 6,
    CSR_COUNT_L = 96,
    CSR_COUNT_U = 97,
    CSR_DBG_DATA = 112,
    CSR_DBG_BRK_ID = 113,
    CSR_STRAP = 255,
    /* The supervisor's own numbers are offset, because they overlap the workers'. */
    CSR_SUPERVISOR = 256,
    CSR_TILE_ID = CSR_SUPERVISOR + 3,
    CSR_FP_ICTL = CSR_SUPERVISOR + 32,
    CSR_FP_INFMT = CSR_SUPERVISOR + 49,
    CSR_FP_ISCL = CSR_SUPERVISOR + 51,
    CSR_CCCSLOAD = CSR_SUPERVISOR + 80,
    CSR_CTXT_STS = CSR_SUPERVISOR + 114,
    CSR_INCOMING_BASE = CSR_SUPERVISOR + 164,
    CSR_OUTGOING_BASE = CSR_SUPERVISOR + 167,
    CSR_CR = CSR_SUPERVISOR + 254 /* the real number is not public */
};

enum {
    UPPER_FP_STS,
    UPPER_FP_CLR,
    UPPER_FP_CTL,
    UPPER_PRNG_0_0,
    UPPER_PRNG_SEED = UPPER_PRNG_0_0 + 4,
    UPPER_TAS,
    UPPER_FP_NFMT,
    UPPER_FP_SCL
};

enum { ROW_WORKER_BASE = ROW_M + 12, ROW_VERTEX_BASE = ROW_M + 13 };
enum { CR_CLEAR_WEIGHTS = 4 };

/* A register holds 20 bits of an address, or 21 on a variant whose memory needs them. */
INLINE uint32_t address_mask(const Gang *gang) {
    return gang->chip->memory_end > 1 << 20 ? 0x1FFFFF : 0xFFFFF;
}

static uint32_t csr_named(const Context *context, uint32_t number) {
    bool is_common = number == CSR_PC || number == CSR_COUNT_L || number == CSR_COUNT_U ||
                     number == CSR_DBG_DATA || number == CSR_DBG_BRK_ID || number == CSR_STRAP;
    return context->id == SUPERVISOR && !is_common ? CSR_SUPERVISOR + number : number;
}

static Vec read_counter(Issue x, int shift) {
    const int64_t *offsets = x.gang->clock_offset + (LANES == 1 ? x.gang->leader : x.lane);
    Lanes counter;
    for (int lane = 0; lane < VECTOR; lane++)
        counter.lane[lane] = (uint32_t)((uint64_t)(x.gang->group->now + offsets[lane]) >> shift);
    return counter.bits;
}

INLINE Vec context_id(Issue x) {
    return runs_ahead(x.gang) ? load(x.gang->ahead->context_id + x.lane) : splat(x.context->id);
}

static uint32_t context_statuses(const Group *group) {
    uint32_t statuses = 1;
    EACH_LANE_OF (worker, group->active_workers)
        statuses |= 4u << 2 * worker;
    return statuses;
}

INLINE uint32_t *shared_debug_data(Issue x) {
    return lanes_of(x, x.gang->rows[SUPERVISOR][ROW_DBG_DATA]);
}

/* clang-format off */
static bool read_csr(Issue x, uint32_t csr, Vec *value) {
    switch (csr) {
    case CSR_PC: *value = splat(address_of(x.gang, x.context->op)); return true;
    case CSR_WSR: *value = context_id(x); return true;
    case CSR_VERTEX_BASE: *value = get_row(x, ROW_VERTEX_BASE); return true;
    case CSR_WORKER_BASE: *value = get_row(x, ROW_WORKER_BASE); return true;
    case CSR_REPEAT_FIRST: *value = splat(x.context->repeat_first); return true;
    case CSR_REPEAT_END: *value = splat(x.context->repeat_end); return true;
    case CSR_COUNT_L: *value = read_counter(x, 0); return true;
    case CSR_COUNT_U: *value = read_counter(x, 32); return true;
    case CSR_DBG_DATA: *value = load(shared_debug_data(x)); return true;
    case CSR_TILE_ID: *value = get_row(x, ROW_TILE_ID); return true;
    case CSR_FP_ICTL: *value = get_row(x, ROW_FP_CTL); return true;
    case CSR_FP_INFMT: *value = get_row(x, ROW_FP_NFMT); return has_fp8(x.gang);
    case CSR_FP_ISCL: *value = get_row(x, ROW_FP_SCL); return has_fp8(x.gang);
    case CSR_CCCSLOAD: *value = get_row(x, ROW_CCCSLOAD); return true;
    case CSR_INCOMING_BASE: *value = get_row(x, ROW_INCOMING_BASE); return true;
    case CSR_OUTGOING_BASE: *value = get_row(x, ROW_OUTGOING_BASE); return true;
    case CSR_CTXT_STS: *value = splat(context_statuses(x.gang->group)); return true;
    case CSR_REPEAT_COUNT: /* `get` is barred from a rpt body */
    case CSR_DBG_BRK_ID:
    case CSR_CR: *value = splat(0); return true;
    default: return false;
    }
}
/* clang-format on */

/* The list of a worker's registers is public in full; the supervisor's is not. */
static const Op *unknown_csr(Issue x, uint32_t csr) {
    return fault(x.gang, x.context, csr >= CSR_STRAP ? REASON_PRIVATE_CSR : REASON_NO_SUCH_CSR);
}

BEHAVIOUR const Op *do_get(Issue x, const Op *next, Argument d, Argument number) {
    uint32_t csr = csr_named(x.context, number.value);
    EACH_VECTOR (x) {
        Vec value;
        if (!read_csr(x, csr, &value))
            return unknown_csr(x, csr);
        put(x, d.to, 0, value);
    }
    return next;
}

static void clear_rows(Issue x, Row *rows, size_t count, Vec where) {
    for (size_t row = 0; row < count; row++)
        commit(x, lanes_of(x, rows[row]), load(lanes_of(x, rows[row])) & ~where);
}

static void clear_weights(Issue x, Vec where) {
    clear_rows(x, (Row *)x.gang->weights, sizeof x.gang->weights / sizeof(Row), where);
    clear_rows(x, (Row *)x.gang->wide_weights, sizeof x.gang->wide_weights / sizeof(Row), where);
    clear_rows(x, (Row *)x.gang->invalid_weights, WEIGHT_COLUMNS * MAX_UNITS, where);
}

/* A write to a read-only register is ignored. */
BEHAVIOUR const Op *do_put(Issue x, const Op *next, Argument number, Argument s) {
    uint32_t csr = csr_named(x.context, number.value);
    if (csr == CSR_PC && x.context->id == SUPERVISOR)
        return fault(x.gang, x.context, REASON_PRIVATE_CSR);
    EACH_VECTOR (x) {
        Vec value = get(x, s.from, 0);
        if (csr == CSR_DBG_DATA)
            commit(x, shared_debug_data(x), value);
        else if (csr == CSR_FP_ICTL)
            put_row(x, ROW_FP_CTL, value & FP_CTL_FIELDS);
        else if (csr == CSR_FP_INFMT && has_fp8(x.gang))
            put_row(x, ROW_FP_NFMT, value & NFMT_FIELDS);
        else if (csr == CSR_FP_ISCL && has_fp8(x.gang))
            put_row(x, ROW_FP_SCL, value & SCALE_FIELD);
        else if (csr == CSR_CCCSLOAD)
            put_row(x, ROW_CCCSLOAD, value & address_mask(x.gang));
        else if (csr == CSR_INCOMING_BASE)
            put_row(x, ROW_INCOMING_BASE, value & (address_mask(x.gang) & ~3u));
        else if (csr == CSR_OUTGOING_BASE)
            put_row(x, ROW_OUTGOING_BASE, value & (address_mask(x.gang) & ~3u));
        else if (csr == CSR_CR)
            clear_weights(x, ~is_zero(value & CR_CLEAR_WEIGHTS));
        else if (!read_csr(x, csr, &value))
            return unknown_csr(x, csr);
    }
    note_put(x.gang->group);
    return next;
}

/* Returns the row behind an upper control register, or -1 for one that only acts and reads as
 * zero. */
static int upper_row(uint32_t csr) {
    static const int8_t rows[] = {ROW_FP_STS,   -1,           ROW_FP_CTL,   ROW_PRNG,
                                  ROW_PRNG + 1, ROW_PRNG + 2, ROW_PRNG + 3, -1,
                                  ROW_TAS,      ROW_FP_NFMT,  ROW_FP_SCL};
    return rows[csr];
}

INLINE bool has_upper_csr(Issue x, uint32_t csr) {
    return csr <= (has_fp8(x.gang) ? UPPER_FP_SCL : UPPER_TAS);
}

BEHAVIOUR const Op *do_uget(Issue x, const Op *next, Argument d, Argument number) {
    if (!has_upper_csr(x, number.value))
        return fault(x.gang, x.context, REASON_NO_SUCH_CSR);
    int row = upper_row(number.value);
    EACH_VECTOR (x)
        put(x, d.to, 0, row < 0 ? splat(0) : get_row(x, row));
    return next;
}

static void clear_float_state(Issue x, Vec request) {
    put_row(x, ROW_FP_STS, get_row(x, ROW_FP_STS) & ~request);
    if (any(request & FP_ZAACC))
        clear_rows(x, &x.gang->rows[x.context->id][ROW_ACC], 2 * MAX_UNITS,
                   ~is_zero(request & FP_ZAACC));
}

/* $FP_CTL is part of a group's schedule, so that instructions can branch on it. */
BEHAVIOUR const Op *do_uput(Issue x, const Op *next, Argument number, Argument s) {
    uint32_t csr = number.value, fp_ctl;
    if (!has_upper_csr(x, csr))
        return fault(x.gang, x.context, REASON_NO_SUCH_CSR);
    if (csr == UPPER_FP_CTL) {
        if (!uniform_value(x, s, FP_CTL_FIELDS, &fp_ctl))
            return NULL;
        x.context->fp_ctl = fp_ctl;
    }
    EACH_VECTOR (x) {
        Vec value = get(x, s.from, 0);
        if (csr == UPPER_FP_CLR)
            clear_float_state(x, value);
        else if (csr == UPPER_PRNG_SEED)
            seed_generator(x, value);
        else if (csr == UPPER_FP_NFMT) /* Only the supervisor chooses the weights' format. */
            put_row(x, ROW_FP_NFMT,
                    (get_row(x, ROW_FP_NFMT) & NFMT_WEIGHTS) | (value & NFMT_REGISTERS));
        else if (csr == UPPER_FP_SCL)
            put_row(x, ROW_FP_SCL, value & SCALE_FIELD);
        else if (csr != UPPER_FP_STS)
            put_row(x, upper_row(csr), csr == UPPER_FP_CTL ? value & FP_CTL_FIELDS : value);
    }
    return next;
}

static void record_first_issue(Gang *gang, int64_t cycle) {
    int64_t *firsts = tile_field(gang, TILE_FIRST_WORKER_ISSUE);
    EACH_LANE_OF (lane, gang->lanes)
        firsts[lane] = firsts[lane] < 0 ? cycle + gang->clock_offset[lane] : firsts[lane];
}

/* Worker n's vertex base is `state` + `offset` + n * `spacing`. General registers survive. */
static const Op *launch(Issue x, const Op *next, unsigned workers, Argument entry, Argument state,
                        uint32_t offset, uint32_t spacing) {
    Group *group = x.gang->group;
    uint32_t pc, misalignment, fp_ctl;
    if (!uniform_value(x, entry, ~0u, &pc) || !uniform_value(x, state, 3, &misalignment) ||
        !uniform_value(x, row_argument(ROW_FP_CTL), FP_CTL_FIELDS, &fp_ctl))
        return NULL;
    if (misalignment || !is_executable(x.gang, pc))
        return fault(x.gang, x.context, misalignment ? REASON_LAUNCH_STATE : REASON_LAUNCH_ENTRY);
    EACH_LANE_OF (id, workers) {
        Context *context = &group->contexts[id];
        *context = (Context){op_at(x.gang, pc), .rows = context->rows, .fp_ctl = fp_ctl,
                             .id = (uint8_t)id};
        context->started = next_in_slots(1u << id, group->now + 1);
        refresh_mode(context);
        Issue worker = begin(x.gang, context, 1);
        EACH_VECTOR (x) {
            worker.lane = x.lane;
            Vec base = get(x, state.from, 0) + offset + id * spacing;
            put_row(worker, ROW_VERTEX_BASE, base & address_mask(x.gang));
            put_row(worker, ROW_FP_STS, splat(0));
            put_row(worker, ROW_LAST_BR, splat(0));
            put_row(worker, ROW_FP_CTL, splat(fp_ctl));
            if (has_fp8(x.gang)) {
                put_row(worker, ROW_FP_NFMT, get_row(x, ROW_FP_NFMT));
                put_row(worker, ROW_FP_SCL, get_row(x, ROW_FP_SCL));
            }
            put_row(worker, ROW_LAUNCHES, get_row(worker, ROW_LAUNCHES) + 1);
        }
    }
    if (!group->has_launched)
        record_first_issue(x.gang, next_in_slots(workers, group->now + 1));
    group->has_launched = true;
    group->active_workers |= workers;
    return next;
}

/* The worker takes the slot that `run` issued in, which is therefore free. */
BEHAVIOUR const Op *do_run(Issue x, const Op *next, Argument entry, Argument state, Argument i) {
    unsigned worker = 1u << slot_of(x.gang->group->now);
    return launch(x, next, worker, entry, state, x.gang->memory_base + 4 * i.value, 0);
}

BEHAVIOUR const Op *do_runall(Issue x, const Op *next, Argument entry, Argument state, Argument i) {
    if (x.gang->group->active_workers)
        return fault(x.gang, x.context, REASON_WORKERS_ACTIVE);
    return launch(x, next, ALL_WORKERS, entry, state, 0, 4 * i.value);
}

/* The barrel completes a local sync. Any other zone hands the tile back to the host. */
BEHAVIOUR const Op *do_sync(Issue x, const Op *next, Argument zone) {
    if (zone.value != SYNC_LOCAL)
        return sync_with_others(x, zone.value);
    x.gang->group->syncing = true;
    x.gang->event = EVENT_RESCHEDULE;
    return NULL;
}

BEHAVIOUR const Op *do_trap(Issue x, const Op *next, Argument code) {
    return fault(x.gang, x.context, code.value & 1 ? REASON_TRAP_ODD : REASON_TRAP_EVEN);
}
