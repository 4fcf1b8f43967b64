/* Moves bytes between the host and tiles, and from tile to tile.
 *
 * Neighbouring rows that reach one address on several tiles of a gang are done together. */
#include "decode.h"
#include "engine.h"
#include "watch/state.h"

enum { SPAN_TILE, SPAN_ADDRESS, SPAN_SIZE, SPAN_OFFSET, SPAN_COLUMNS };

INLINE bool is_inside(const Chip *chip, int64_t tile, int64_t address, int64_t size) {
    return tile >= 0 && tile < chip->tiles && address >= chip->memory_base && size >= 0 &&
           address <= chip->memory_end && size <= chip->memory_end - address;
}

INLINE uint32_t *word_at(const Chip *chip, uint64_t tile, uint64_t address) {
    uint64_t words = (chip->memory_end - chip->memory_base) / 4;
    uint64_t row = tile / GANG_LANES * words + (address - chip->memory_base) / 4;
    return chip->sram + row * GANG_LANES + tile % GANG_LANES;
}

INLINE uint8_t *byte_at(const Chip *chip, int64_t tile, int64_t address) {
    return (uint8_t *)word_at(chip, tile, address) + (address & 3);
}

/* A Cut splits a range into the bytes before its first whole word and then the whole words. */
typedef struct {
    int64_t head, words, tail_start;
} Cut;

INLINE Cut cut(int64_t address, int64_t size) {
    int64_t head = (-address & 3) < size ? -address & 3 : size, words = (size - head) / 4;
    return (Cut){head, words, head + 4 * words};
}

/* Visits the offsets that are in no whole word. */
#define EACH_ODD_BYTE(at, parts, size)                                                             \
    for (int64_t at = parts.head ? 0 : parts.tail_start; at < size;                                \
         at = at + 1 == parts.head ? parts.tail_start : at + 1)

INLINE bool follows_in_gang(const Chip *chip, int64_t tile, int64_t previous) {
    return tile > previous && tile < chip->tiles && tile / GANG_LANES == previous / GANG_LANES;
}

static int64_t transfer_spans(Chip *chip, const int64_t *spans, int64_t count, uint8_t *buffer,
                              bool writes) {
    const Engine *engine = ipu_gang_engine(chip);
    for (int64_t done = 0; done < count;) {
        const int64_t *span = spans + done * SPAN_COLUMNS;
        int64_t tile = span[SPAN_TILE], address = span[SPAN_ADDRESS], size = span[SPAN_SIZE];
        if (!is_inside(chip, tile, address, size))
            return done;
        Cut parts = cut(address, size);
        uint8_t *host[GANG_LANES];
        LaneMask lanes = 0;
        do {
            tile = span[SPAN_TILE];
            uint8_t *bytes = buffer + span[SPAN_OFFSET];
            EACH_ODD_BYTE (at, parts, size) {
                if (writes)
                    *byte_at(chip, tile, address + at) = bytes[at];
                else
                    bytes[at] = *byte_at(chip, tile, address + at);
            }
            host[tile % GANG_LANES] = bytes + parts.head;
            lanes |= 1u << tile % GANG_LANES;
            span += SPAN_COLUMNS;
        } while (++done < count && span[SPAN_ADDRESS] == address && span[SPAN_SIZE] == size &&
                 follows_in_gang(chip, span[SPAN_TILE], tile));
        Row *rows = (Row *)word_at(chip, tile - tile % GANG_LANES, address + parts.head);
        if (writes) {
            note_write(gang_of(chip, tile / GANG_LANES), (uint32_t)address, (uint32_t)size);
            engine->write_rows(rows, parts.words, (const uint8_t *const *)host, lanes);
        } else {
            engine->read_rows(rows, parts.words, host, lanes);
        }
    }
    return count;
}

int64_t ipu_write_spans(Chip *chip, const int64_t *spans, int64_t count, const uint8_t *buffer) {
    int64_t done = transfer_spans(chip, spans, count, (uint8_t *)buffer, true);
    if (chip->watch)
        ipu_watch_define(chip, spans, done, true);
    return done;
}

int64_t ipu_read_spans(Chip *chip, const int64_t *spans, int64_t count, uint8_t *buffer) {
    int64_t done = transfer_spans(chip, spans, count, buffer, false);
    if (chip->watch)
        ipu_watch_read(chip, spans, done);
    return done;
}

/* Tests whether a move can share its rows with others: its words line up, and it reads nothing that
 * a move to the same addresses in the gang might write. */
INLINE bool is_regular(const Move *move) {
    int64_t distance = move->destination_address - move->source_address;
    bool overlaps = move->source / GANG_LANES == move->destination / GANG_LANES &&
                    distance < move->size && -distance < move->size;
    return !(distance & 3) && !overlaps;
}

static void move_irregular(const Chip *chip, const Move *move) {
    int64_t size = move->size, from = move->source_address, to = move->destination_address;
    int64_t either = size | from | to, unit = either & 1 ? 1 : either & 2 ? 2 : 4;
    bool backwards = move->source == move->destination && to > from;
    for (int64_t done = 0; done < size; done += unit) {
        int64_t at = backwards ? size - unit - done : done;
        uint8_t *destination = byte_at(chip, move->destination, to + at);
        const uint8_t *source = byte_at(chip, move->source, from + at);
        if (unit == 4)
            memmove(destination, source, 4);
        else if (unit == 2)
            memmove(destination, source, 2);
        else
            *destination = *source;
    }
}

static int64_t move_all(Chip *chip, const Move *moves, int64_t count) {
    const Engine *engine = ipu_gang_engine(chip);
    for (int64_t done = 0; done < count;) {
        const Move *move = moves + done;
        int64_t tile = move->destination, address = move->destination_address, size = move->size;
        if (!is_inside(chip, tile, address, size) ||
            !is_inside(chip, move->source, move->source_address, size))
            return done;
        note_write(gang_of(chip, tile / GANG_LANES), (uint32_t)address, (uint32_t)size);
        if (!is_regular(move)) {
            move_irregular(chip, move);
            done++;
            continue;
        }
        Cut parts = cut(address, size);
        const uint32_t *from[GANG_LANES];
        LaneMask lanes = 0;
        do {
            tile = move->destination;
            EACH_ODD_BYTE (at, parts, size) {
                *byte_at(chip, tile, address + at) =
                    *byte_at(chip, move->source, move->source_address + at);
            }
            from[tile % GANG_LANES] =
                word_at(chip, move->source, move->source_address + parts.head);
            lanes |= 1u << tile % GANG_LANES;
            move++;
        } while (++done < count && move->destination_address == address && move->size == size &&
                 follows_in_gang(chip, move->destination, tile) &&
                 is_inside(chip, move->source, move->source_address, size) && is_regular(move));
        engine->move_rows((Row *)word_at(chip, tile - tile % GANG_LANES, address + parts.head),
                          parts.words, from, lanes);
    }
    return count;
}

int64_t ipu_move(Chip *chip, const Move *moves, int64_t count) {
    int64_t done = move_all(chip, moves, count);
    if (chip->watch)
        ipu_watch_move(chip, moves, done);
    return done;
}

int64_t ipu_fill(Chip *chip, int64_t address, int64_t size, uint32_t word) {
    if (!is_inside(chip, 0, address, size))
        return 0;
    Cut parts = cut(address, size);
    for (int64_t tile = 0; tile < chip->tiles; tile++)
        EACH_ODD_BYTE (at, parts, size) {
            *byte_at(chip, tile, address + at) = (uint8_t)(word >> 8 * ((address + at) & 3));
        }
    for (int64_t gang = 0; gang < chip->gangs; gang++) {
        note_write(gang_of(chip, gang), (uint32_t)address, (uint32_t)size);
        uint32_t *words = word_at(chip, gang * GANG_LANES, address + parts.head);
        for (int64_t at = 0; at < parts.words * GANG_LANES; at++)
            words[at] = word;
    }
    return 1;
}
