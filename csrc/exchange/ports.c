/* Records what the exchange instructions do, and lets tiles go on after they have waited.
 *
 * Tiles run on their own clocks, so an instruction only adds events to its tile's port. The tile
 * stops before it next uses memory, and fabric.c moves the words once every tile has stopped. */
#include "ports.h"

#include <stdlib.h>

#include "../groups.h"

/* The traffic between two syncs is limited, so that an endless loop cannot fill the host's memory.
 * It counts in words sent, and the limit is several times what a chip holds. */
enum { EVENT_TRAFFIC = 64, MAX_TRAFFIC_PER_CHIP = 1 << 30 };

static bool add_event(Chip *chip, Port *port, PortEvent event) {
    int64_t chips = (chip->tiles + FABRIC_TILES - 1) / FABRIC_TILES;
    if (__atomic_add_fetch(&chip->traffic, EVENT_TRAFFIC + event.words, __ATOMIC_RELAXED) >
        chips * MAX_TRAFFIC_PER_CHIP)
        return false;
    if (port->count == port->capacity) {
        int64_t capacity = 2 * port->capacity + 8;
        PortEvent *events = realloc(port->events, (size_t)capacity * sizeof(PortEvent));
        if (!events)
            return false;
        port->events = events, port->capacity = capacity;
    }
    port->events[port->count++] = event;
    return true;
}

static bool note_lane(Gang *gang, uint32_t lane, Timed timed, int64_t start) {
    Chip *chip = (Chip *)gang->chip;
    Port *port = &chip->ports[gang->first_tile + lane];
    const Row *rows = gang->rows[SUPERVISOR];
    uint32_t pc = address_of(gang, gang->group->contexts[SUPERVISOR].op);
    int64_t cycle = start + gang->clock_offset[lane] - port->origin;
    if (timed.has_inline_word) {
        uint32_t word = sram_row(gang, pc + 4)[lane];
        timed.source = (int32_t)(word >> INLINE_SOURCE_SHIFT);
        timed.pointer = (int32_t)(word % (1u << INLINE_SOURCE_SHIFT));
    }
    bool fits = true;
    if (timed.sends) {
        if (timed.send_from != UNCHANGED)
            port->next_word = (uint32_t)timed.send_from;
        if (timed.direction != UNCHANGED)
            port->direction = (uint32_t)timed.direction;
        port->next_word += timed.skip;
        uint32_t address = rows[ROW_OUTGOING_BASE][lane] + 4 * port->next_word;
        port->next_word += timed.cycles;
        if (port->direction)
            fits &= add_event(chip, port,
                              (PortEvent){cycle, pc, address, (uint16_t)timed.cycles, PORT_SEND,
                                          (uint8_t)port->direction});
    } else {
        cycle += timed.cycles - 1;
    }
    if (timed.source != UNCHANGED)
        fits &= add_event(chip, port,
                          (PortEvent){cycle, pc, (uint32_t)timed.source, .kind = PORT_SELECT});
    if (timed.pointer != UNCHANGED) {
        uint32_t address = rows[ROW_INCOMING_BASE][lane] + 4 * (uint32_t)timed.pointer;
        fits &= add_event(chip, port, (PortEvent){cycle, pc, address, .kind = PORT_POINT});
    }
    return fits;
}

Reason ipu_note_timed(Gang *gang, const Timed *timed, int64_t start) {
    Group *group = gang->group;
    if (!(group->exchange & EXCHANGE_OPEN))
        return REASON_OUTSIDE_EXCHANGE;
    if (group->active_workers)
        return REASON_WORKERS_IN_EXCHANGE;
    EACH_LANE_OF (lane, gang->lanes) {
        if (!note_lane(gang, lane, *timed, start))
            return REASON_EXCHANGE_TOO_LONG;
    }
    group->exchange |= EXCHANGE_PENDING;
    return REASON_NONE;
}

void ipu_clear_ports(Chip *chip) {
    for (Port *port = chip->ports; port < chip->ports + chip->tiles; port++) {
        free(port->events);
        *port = (Port){0};
    }
    chip->traffic = 0;
}

/* Sets the clocks of some lanes, which must lie whole turns apart, and starts them. */
static void release_group(Gang *gang, Group *group, const int64_t *cycles) {
    int leader = __builtin_ctz(group->lanes);
    group->now = cycles[leader] - gang->clock_offset[leader];
    EACH_LANE_OF (lane, group->lanes)
        gang->clock_offset[lane] = cycles[lane] - group->now;
    if (group->status != STATUS_AWAITS_DELIVERY)
        group->contexts[SUPERVISOR].op++;
    if (group->status == STATUS_AT_BARRIER) {
        group->exchange = EXCHANGE_OPEN;
        EACH_LANE_OF (lane, group->lanes)
            gang->chip->ports[gang->first_tile + lane].origin = cycles[lane];
    } else {
        group->exchange &= group->status == STATUS_SITS_OUT ? 0 : EXCHANGE_SITS_OUT;
    }
    group->status = STATUS_RUNNING;
    set_tile_field(gang, TILE_STATUS, group->lanes, STATUS_RUNNING);
}

void ipu_release(Chip *chip, const int64_t *cycles) {
    for (int64_t index = 0; index < chip->gangs; index++, cycles += GANG_LANES) {
        Gang *gang = gang_of(chip, index);
        LaneMask by_slot[TIMING_SLOTS] = {0};
        EACH_LANE_OF (lane, gang->present) {
            if (cycles[lane] >= 0)
                by_slot[slot_of(cycles[lane])] |= 1u << lane;
        }
        for (int at = gang->group_count - 1; at >= 0; at--) {
            Group *group = &gang->groups[at];
            for (int slot = 0; slot < TIMING_SLOTS && group->status >= STATUS_AT_BARRIER; slot++)
                if (group->lanes & by_slot[slot])
                    release_group(gang, ipu_split(gang, group, group->lanes & by_slot[slot]),
                                  cycles);
        }
    }
}
