/* Defines the schedule of an exchange, which schedule.c makes and emit.c turns into code. Addresses
 * are in words, and each tile counts cycles from its own release. */
#pragma once

#include "routes.h"

/* A tile's code ends this long after its last word has been stored, as real exchange code does. */
enum { SETTLING_CYCLES = 6 };
enum { UNSCHEDULED = -1 };

/* A Message is a run of words that a tile sends once, to any number of receivers. */
typedef struct {
    int32_t tile, address, words;
    int32_t first_tap, end_tap;
    int32_t cycle, direction;
    int32_t due; /* its receivers select it no sooner than this, on average */
} Message;

/* A Tap is the part of a message that one tile receives. It selects the source in `cycle`. */
typedef struct {
    int32_t tile, address, words;
    int32_t message, offset;
    int32_t cycle;
} Tap;

/* A Timetable lists what one tile sends and receives, in order of time. */
typedef struct {
    int32_t physical;
    int32_t *messages, message_count;
    int32_t *taps, tap_count;
    /* These are the first cycles in which its wire and its multiplexer are free. */
    int32_t sent_until, selected_until;
    /* These say how the last message and the last tap would go on. */
    int32_t next_address, next_pointer, last_sender;
    int32_t *waiting, *waiting_end;  /* taps still to be scheduled, and some that have been */
    uint64_t sent_from, stored_into; /* a bit for each memory element */
} Timetable;

struct Schedule {
    int32_t tiles, message_count, tap_count;
    int32_t interleaved_base, origin;
    Message *messages;
    Tap *taps;
    Timetable *timetables;
    int32_t *indexes;                          /* holds the lists of all the timetables */
    int8_t column_delay[ROW_TILES][ROW_TILES]; /* send_to_select within one row */
};

/* Returns the cycles that a tile's code takes. */
INLINE int32_t timetable_cycles(const Timetable *table) {
    int32_t stored = table->selected_until + select_to_store(table->physical) + SETTLING_CYCLES;
    return table->tap_count && stored > table->sent_until ? stored : table->sent_until;
}
