/* Provides what workers and the supervisor both need to run ahead: paths, masks and clocks. */
#pragma once

#include "../barrel.h"
#include "state.h"

INLINE void clear_paths(Paths *paths) {
    paths->lowest = paths->paths;
    paths->lowest->op = (const Op *)UINTPTR_MAX;
}

INLINE bool has_paths(const Paths *paths) { return paths->lowest != paths->paths; }
INLINE Path take_lowest(Paths *paths) { return *paths->lowest--; }

/* Lanes reconverge here, when they come to where others wait. */
INLINE void add_path(Paths *paths, Path path) {
    Path *above = paths->lowest;
    while (above->op < path.op)
        above--;
    for (Path *same = above; same->op == path.op; same--)
        if (same->fp_ctl == path.fp_ctl && same->repeat_end_op == path.repeat_end_op) {
            same->lanes |= path.lanes;
            return;
        }
    for (Path *moved = paths->lowest++; moved > above; moved--) {
        moved[1] = moved[0];
        __asm__(""); /* keeps this from becoming a call to memmove */
    }
    above[1] = path;
}

/* Has the handlers work on these lanes, of which there is at least one. */
INLINE void select_lanes(Gang *gang, LaneMask lanes) {
    gang->lanes = gang->masked = lanes;
    gang->leader = (uint32_t)__builtin_ctz(lanes);
    UNROLLED
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        store(gang->active + lane, mask_from(lanes, lane));
    }
}

/* Returns the lanes that diverged from the selected ones, if that is why an op did not issue. */
INLINE LaneMask take_diverging(Gang *gang) {
    if (gang->event != EVENT_DIVERGED)
        return 0;
    gang->event = EVENT_NONE;
    return gang->diverging;
}

/* Returns the selected lanes in which one row of cycles is before another. */
INLINE LaneMask lanes_before(const Gang *gang, const Row cycles, const Row others) {
    LaneMask lanes = 0;
    UNROLLED
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        lanes |= nonzero_lanes(less_signed(load(cycles + lane), load(others + lane))) << lane;
    }
    return lanes & gang->lanes;
}

/* Sets a row to another plus a constant, in the selected lanes. */
INLINE void set_cycles(const Gang *gang, Row row, const Row cycles, uint32_t later) {
    UNROLLED
    for (int lane = 0; lane < LANES; lane += VECTOR) {
        store(row + lane,
              choose(load(gang->active + lane), load(cycles + lane) + later, load(row + lane)));
    }
}

/* Lets a handler tell the time, which is this slot of the barrel plus each lane's offset. */
static void lend_clocks(Gang *gang, int slot) {
    const Ahead *ahead = gang->ahead;
    gang->group->now = slot;
    EACH_LANE_OF (lane, gang->lanes)
        gang->clock_offset[lane] = ahead->origin[lane] + ahead->cycle[lane] - slot;
}

/* Tests whether a control register is beyond the reach of the other contexts. */
static bool is_own_csr(uint32_t csr) {
    return csr <= CSR_REPEAT_COUNT || csr == CSR_COUNT_L || csr == CSR_COUNT_U ||
           csr == CSR_TILE_ID || csr == CSR_FP_ICTL || csr == CSR_FP_INFMT || csr == CSR_FP_ISCL ||
           csr == CSR_CCCSLOAD;
}

/* Tests whether an op sees and changes nothing but memory and its own context. Such an op may read
 * the counter, so this lends it the clocks. */
static bool prepare_alone(Gang *gang, const Context *context, const Op *op) {
    const FormInfo *form = &ipu_forms[op->first.form];
    if (form->does == DOES_GET || form->does == DOES_PUT) {
        uint32_t csr = csr_named(context, op->first.immediate);
        if (csr == CSR_COUNT_L || csr == CSR_COUNT_U)
            lend_clocks(gang, 0);
        return is_own_csr(csr);
    }
    return form->traits & TRAIT_AUX || !(form->traits & (TRAIT_SYSTEM | TRAIT_SUPERVISOR));
}
