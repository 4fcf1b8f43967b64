/* Runs the fabric cycle by cycle: senders put words on their wires, and receivers store whatever
 * passes the source that they selected. Each tile counts cycles from its own release. */
#include <stdlib.h>

#include "../decode.h"
#include "../watch/state.h"
#include "routes.h"

/* No word arrives within a window of the cycle that sent it, so tiles can take a window in turn. */
enum { WINDOW = MIN_LATENCY, WIRE_CYCLES = 256 };
_Static_assert(WIRE_CYCLES > MAX_LATENCY + 2 * WINDOW, "a wire must hold every word in flight");

#define NEVER INT64_MAX

typedef struct {
    int64_t cycle;
    uint32_t value, defined; /* `defined` is the sanitizer's shadow of the value */
    uint32_t direction;
} Word;

/* An Endpoint replays one port. The multiplexer lies before the memory, so a selection takes effect
 * there `lag` cycles later, and has a cursor of its own. */
typedef struct {
    Gang *gang;
    int32_t tile, physical, lag;
    uint32_t *defined;
    const PortEvent *first, *end, *next, *next_selection;
    const PortEvent *send, *selection, *latest;
    int32_t sender, latency, direction; /* of the selected route; the sender is -1 for none */
    uint32_t pointer;
    bool has_pointer;
    int64_t wakes, leaves;
    Word *wire;
} Endpoint;

typedef struct {
    Endpoint *endpoints;
    int16_t logical[FABRIC_TILES]; /* by physical number, and -1 for a tile that is not in use */
    Mishap *mishap;
} Fabric;

static bool fail(Fabric *fabric, const Endpoint *at, int kind, int64_t cycle,
                 const PortEvent *event, uint32_t address, uint32_t other_address) {
    int32_t sender = at->sender < 0 ? -1 : fabric->endpoints[at->sender].tile;
    *fabric->mishap =
        (Mishap){kind, at->tile, cycle, event->pc, address, other_address, sender, -1};
    if (at->selection)
        fabric->mishap->selection = at->selection - at->first;
    return false;
}

static bool check_address(Fabric *fabric, const Endpoint *at, int64_t cycle, const PortEvent *event,
                          uint32_t address) {
    const Gang *gang = at->gang;
    if (address < gang->memory_base || address >= gang->chip->memory_end)
        return fail(fabric, at, MISHAP_UNMAPPED, cycle, event, address, 0);
    uint32_t bank = address / BANK_BYTES, pc = at->latest->pc;
    if (address < gang->interleaved_base && bank >= pc / BANK_BYTES &&
        bank <= (pc + SUPERVISOR_FETCH_BYTES) / BANK_BYTES)
        return fail(fabric, at, MISHAP_FETCH_CLASH, cycle, at->latest, address, 0);
    return true;
}

static bool select_source(Fabric *fabric, Endpoint *at, const PortEvent *event) {
    at->selection = event, at->sender = -1;
    if (event->value == NO_SOURCE)
        return true;
    if (event->value >= FABRIC_TILES || fabric->logical[event->value] < 0)
        return fail(fabric, at, MISHAP_NO_SUCH_SOURCE, event->cycle, event, 0, 0);
    at->sender = fabric->logical[event->value];
    at->latency = send_to_select((int)event->value, at->physical) + at->lag;
    at->direction = direction_to((int)event->value, at->physical);
    return true;
}

/* Applies the events that take effect in this cycle. */
static bool take_events(Fabric *fabric, Endpoint *at, int64_t cycle) {
    for (; at->next < at->end && at->next->cycle <= cycle; at->next++) {
        at->latest = at->next;
        if (at->next->kind == PORT_SEND)
            at->send = at->next;
        else if (at->next->kind == PORT_POINT)
            at->pointer = at->next->value, at->has_pointer = true;
    }
    for (; at->next_selection < at->end; at->next_selection++) {
        if (at->next_selection->kind != PORT_SELECT)
            continue;
        if (at->next_selection->cycle + at->lag > cycle)
            break;
        if (!select_source(fabric, at, at->next_selection))
            return false;
    }
    if (at->send && cycle >= at->send->cycle + at->send->words)
        at->send = NULL;
    return true;
}

INLINE uint32_t *word_at(const Endpoint *at, uint32_t address) {
    return sram_row(at->gang, address) + at->tile % GANG_LANES;
}

INLINE uint32_t *shadow_at(const Endpoint *at, uint32_t address) {
    return at->defined + (address - at->gang->memory_base) / 4;
}

static bool receive(Fabric *fabric, Endpoint *at, int64_t cycle, uint32_t sent_address) {
    const Word *wire = fabric->endpoints[at->sender].wire;
    int64_t sent = cycle - at->latency;
    const Word *word = wire && sent >= 0 ? &wire[sent % WIRE_CYCLES] : NULL;
    if (!word || word->cycle != sent || !word->direction)
        return fail(fabric, at, MISHAP_NOTHING_SENT, cycle - at->lag, at->selection, 0, 0);
    if (!(word->direction & (uint32_t)at->direction))
        return fail(fabric, at, MISHAP_WRONG_DIRECTION, cycle - at->lag, at->selection, 0, 0);
    if (!at->has_pointer)
        return fail(fabric, at, MISHAP_NO_POINTER, cycle, at->selection, 0, 0);
    if (cycle >= at->leaves)
        return fail(fabric, at, MISHAP_LEFT_EARLY, cycle, at->latest, 0, 0);
    if (!check_address(fabric, at, cycle, at->selection, at->pointer))
        return false;
    if (at->send && bank_of(at->gang, sent_address) == bank_of(at->gang, at->pointer))
        return fail(fabric, at, MISHAP_BANK_CLASH, cycle, at->send, at->pointer, sent_address);
    note_write(at->gang, at->pointer, 4);
    *word_at(at, at->pointer) = word->value;
    if (at->defined)
        *shadow_at(at, at->pointer) = word->defined;
    at->pointer += 4;
    return true;
}

static bool run_cycle(Fabric *fabric, Endpoint *at, int64_t cycle) {
    if (!take_events(fabric, at, cycle))
        return false;
    uint32_t address = 0;
    if (at->send) {
        address = at->send->value + 4 * (uint32_t)(cycle - at->send->cycle);
        if (!check_address(fabric, at, cycle, at->send, address))
            return false;
        uint32_t defined = at->defined ? *shadow_at(at, address) : 0;
        at->wire[cycle % WIRE_CYCLES] =
            (Word){cycle, *word_at(at, address), defined, at->send->direction};
    }
    return at->sender < 0 || receive(fabric, at, cycle, address);
}

/* Returns the next cycle in which an endpoint has anything to do. */
static int64_t next_wake(const Endpoint *at, int64_t cycle) {
    if (at->send || at->sender >= 0)
        return cycle + 1;
    int64_t event = at->next < at->end ? at->next->cycle : NEVER;
    int64_t selection = at->next_selection < at->end ? at->next_selection->cycle + at->lag : NEVER;
    return event < selection ? event : selection;
}

static Endpoint connect(Chip *chip, int64_t tile, int physical) {
    const Port *port = &chip->ports[tile];
    const Watch *watch = chip->watch;
    Endpoint at = {gang_of(chip, tile / GANG_LANES), (int32_t)tile, physical,
                   select_to_store(physical),        .sender = -1,  .wakes = NEVER};
    if (!port->count)
        return at;
    at.first = at.next = at.next_selection = port->events, at.end = port->events + port->count;
    at.wakes = at.first->cycle;
    if (watch && watch->defined)
        at.defined = watch->defined + tile * memory_words(chip);
    /* Words may still land while a tile waits at the next sync, which outlasts any route. */
    int64_t status = tile_field(at.gang, TILE_STATUS)[tile % GANG_LANES];
    int64_t clock = tile_field(at.gang, TILE_CLOCK)[tile % GANG_LANES];
    at.leaves = status == STATUS_AT_BARRIER ? NEVER : clock - port->origin;
    return at;
}

static void run_fabric(Fabric *fabric, Endpoint **active, int count) {
    for (int64_t start = 0, earliest; count; start = earliest) {
        earliest = NEVER;
        int kept = 0;
        for (int index = 0; index < count; index++) {
            Endpoint *at = active[index];
            for (; at->wakes < start + WINDOW; at->wakes = next_wake(at, at->wakes))
                if (!run_cycle(fabric, at, at->wakes))
                    return;
            if (at->wakes != NEVER)
                active[kept++] = at;
            earliest = at->wakes < earliest ? at->wakes : earliest;
        }
        count = kept;
    }
}

int64_t ipu_deliver(Chip *chip, int64_t first_tile, int64_t tiles, Mishap *mishap) {
    Fabric fabric = {calloc((size_t)tiles, sizeof(Endpoint)), .mishap = mishap};
    Endpoint *active[FABRIC_TILES];
    int count = 0;
    *mishap = (Mishap){MISHAP_NONE};
    memset(fabric.logical, -1, sizeof fabric.logical);
    for (int tile = 0; fabric.endpoints && tile < tiles; tile++) {
        fabric.logical[physical_tile(tile)] = (int16_t)tile;
        fabric.endpoints[tile] = connect(chip, first_tile + tile, physical_tile(tile));
        if (fabric.endpoints[tile].first)
            active[count++] = &fabric.endpoints[tile];
    }
    Word *wires = calloc((size_t)count + 1, WIRE_CYCLES * sizeof(Word));
    bool has_memory = fabric.endpoints && wires;
    if (has_memory) {
        for (int index = 0; index < count; index++)
            active[index]->wire = wires + index * WIRE_CYCLES;
        run_fabric(&fabric, active, count);
    }
    free(wires);
    free(fabric.endpoints);
    return has_memory;
}
