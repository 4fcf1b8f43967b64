/* Serves the host's calls to the instrumented build, and tracks how its transfers change what is
 * initialised. */
#include "state.h"

enum { SPAN_TILE, SPAN_ADDRESS, SPAN_SIZE, SPAN_COLUMNS = 4 };

int64_t ipu_watch_tile_bytes(void) { return sizeof(TileWatch); }
int64_t ipu_watch_gang_bytes(void) { return sizeof(GangWatch); }

int64_t ipu_watch_workspace_bytes(const Chip *chip) {
    return sizeof(Workspace) + memory_words(chip) * (sizeof(Cell) + sizeof(Undo));
}

static uint8_t *defined_at(const Chip *chip, int64_t tile, int64_t address) {
    const Watch *watch = chip->watch;
    return (uint8_t *)(watch->defined + tile * memory_words(chip)) + (address - chip->memory_base);
}

void ipu_watch_define(Chip *chip, const int64_t *spans, int64_t count, int64_t is_defined) {
    const Watch *watch = chip->watch;
    for (; watch->defined && count--; spans += SPAN_COLUMNS) {
        int64_t tile = spans[SPAN_TILE], address = spans[SPAN_ADDRESS], size = spans[SPAN_SIZE];
        if (tile >= 0 && tile < chip->tiles && address >= chip->memory_base && size >= 0 &&
            size <= chip->memory_end - address)
            memset(defined_at(chip, tile, address), is_defined ? 0xFF : 0, size);
    }
}

/* Threads may read at once, so the lowest location wins. */
static void note_bad_read(Watch *watch, int64_t location) {
    int64_t known = __atomic_load_n(&watch->bad_read, __ATOMIC_RELAXED);
    while ((!known || location < known) &&
           !__atomic_compare_exchange_n(&watch->bad_read, &known, location, false, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
        continue;
}

void ipu_watch_read(Chip *chip, const int64_t *spans, int64_t count) {
    Watch *watch = chip->watch;
    for (; watch->defined && watch->guards_reads && count--; spans += SPAN_COLUMNS) {
        const uint8_t *bytes = defined_at(chip, spans[SPAN_TILE], spans[SPAN_ADDRESS]);
        int64_t at = 0;
        while (at < spans[SPAN_SIZE] && bytes[at] == 0xFF)
            at++;
        if (at < spans[SPAN_SIZE])
            note_bad_read(watch, spans[SPAN_TILE] << 32 | (spans[SPAN_ADDRESS] + at));
    }
}

void ipu_watch_move(Chip *chip, const Move *moves, int64_t count) {
    const Watch *watch = chip->watch;
    for (; watch->defined && count--; moves++)
        memmove(defined_at(chip, moves->destination, moves->destination_address),
                defined_at(chip, moves->source, moves->source_address), moves->size);
}

int64_t ipu_watch_calls(const Chip *chip, int64_t tile, int64_t context, uint32_t *found) {
    const Watch *watch = chip->watch;
    const TileWatch *watched = (const TileWatch *)watch->tile_state + tile;
    const Calls *calls = &watched->calls[context];
    if (watched->launch != watch->launch)
        return 0; /* its leader stood for it to the end */
    for (uint32_t at = 0; at < calls->depth - calls->lost; at++)
        found[at] = calls->calls[(calls->depth - 1 - at) % CALL_DEPTH].pc;
    return calls->depth;
}
