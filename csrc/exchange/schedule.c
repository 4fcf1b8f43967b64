/* Schedules an exchange on the real routes, by greedy list scheduling.
 *
 * Moves that read the same words become one multicast message. Then time advances, and each
 * receiver that falls idle takes the first of its next few messages that can start. A message can
 * start once its sender and all its receivers are free, and no tile would send from a memory
 * element while it stores into that element. */
#include "schedule.h"

#include <stdlib.h>

/* A port rests this long wherever its source or its address changes. */
enum { CHANGE_CYCLES = 1 };
/* A message of this many words takes no longer than the routes of a multicast may differ by. */
enum { SHORT_WORDS = 128 };
enum { LOOKAHEAD = 16, BANK_WORDS = BANK_BYTES / 4 };

INLINE int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }
INLINE int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }

/* Messages */

INLINE bool is_multicast(const Message *message) {
    return message->end_tap - message->first_tap > 1;
}

INLINE int32_t first_word(const Move *move) { return move->source_address / 4; }

INLINE int32_t end_word(const Move *move) { return (move->source_address + move->size + 3) / 4; }

/* Counts the moves that can be sent together with the first: at least half of each is sent anyway.
 * A receiver may wait for the whole message, so that must not be much longer than its own part. */
static int64_t count_overlapping(const Move *moves, const int64_t *order, int64_t count) {
    const Move *first = &moves[order[0]];
    int32_t start = first_word(first), end = end_word(first), shortest = end - start;
    int64_t taken = 1;
    for (; taken < count; taken++) {
        const Move *move = &moves[order[taken]];
        int32_t words = end_word(move) - first_word(move);
        if (move->source != first->source || first_word(move) < start ||
            2 * (end - first_word(move)) < words)
            break;
        end = larger(end, end_word(move)), shortest = smaller(shortest, words);
        if (end - start > larger(4 * shortest, SHORT_WORDS))
            break;
    }
    return taken;
}

/* Adds overlapping moves as one message, or as several if a tile receives more than one of them.
 * `copies` has a zero for each tile, and is left so. */
static void add_messages(Schedule *schedule, const Move *moves, const int64_t *order, int64_t count,
                         int32_t *copies, int32_t *tap_of_move) {
    Message *messages = schedule->messages + schedule->message_count;
    int32_t added = 0;
    for (int64_t at = 0; at < count; at++) {
        const Move *move = &moves[order[at]];
        /* Until the taps have their places, this holds which of the messages each is in. */
        int32_t copy = tap_of_move[order[at]] = copies[move->destination]++;
        if (copy == added)
            messages[added++] = (Message){move->source, first_word(move)};
        Message *message = &messages[copy];
        message->words = larger(message->words, end_word(move) - message->address);
        message->end_tap++;
    }
    for (Message *message = messages; message < messages + added; message++) {
        message->first_tap = schedule->tap_count;
        schedule->tap_count += message->end_tap;
        message->end_tap = message->first_tap;
    }
    for (int64_t at = 0; at < count; at++) {
        const Move *move = &moves[order[at]];
        int32_t copy = tap_of_move[order[at]];
        Message *message = &messages[copy];
        tap_of_move[order[at]] = message->end_tap;
        schedule->taps[message->end_tap++] = (Tap){move->destination,
                                                   move->destination_address / 4,
                                                   end_word(move) - first_word(move),
                                                   schedule->message_count + copy,
                                                   first_word(move) - message->address,
                                                   UNSCHEDULED};
        copies[move->destination] = 0;
    }
    schedule->message_count += added;
}

/* The list of a tile's waiting taps begins `rank` / `rivals` of the way through, and wraps round.
 */
static void rotate_waiting(Timetable *table, size_t rank, size_t rivals) {
    size_t count = (size_t)(table->waiting_end - table->waiting);
    size_t skipped = (rank * count + rivals - 1) / rivals;
    memcpy(table->taps, table->waiting, count * sizeof(int32_t));
    memcpy(table->waiting, table->taps + skipped, (count - skipped) * sizeof(int32_t));
    memcpy(table->waiting + count - skipped, table->taps, skipped * sizeof(int32_t));
}

/* Returns the sender of a tile's first message, or -1 if there is none or it is a multicast. */
static int32_t first_sender(const Schedule *schedule, const Timetable *table) {
    if (table->waiting == table->waiting_end)
        return -1;
    const Message *message = &schedule->messages[schedule->taps[*table->waiting].message];
    return is_multicast(message) ? -1 : message->tile;
}

/* Names the group of receivers that begin with one sender. If that sender begins with this tile,
 * the two exchange with each other, and the lower one names the group. */
static int32_t group_of(const Schedule *schedule, int32_t tile) {
    int32_t sender = first_sender(schedule, &schedule->timetables[tile]);
    bool is_mutual = sender >= 0 && first_sender(schedule, &schedule->timetables[sender]) == tile;
    return is_mutual ? smaller(tile, sender) : sender;
}

/* Receivers that would all begin with messages of one sender begin evenly far apart instead.
 * `rivals` has a zero for each tile, and `places` has room for each one's rank and group. */
static void spread_receivers(Schedule *schedule, int32_t *rivals, int64_t *places) {
    for (int32_t tile = 0; tile < schedule->tiles; tile++) {
        int32_t group = group_of(schedule, tile);
        places[tile] = group < 0 ? -1 : (int64_t)rivals[group]++ << 32 | group;
    }
    for (int32_t tile = 0; tile < schedule->tiles; tile++)
        if (places[tile] >= 0)
            rotate_waiting(&schedule->timetables[tile], (size_t)(places[tile] >> 32),
                           (size_t)rivals[places[tile] & INT32_MAX]);
}

/* Taps wait in the order of their moves. So tiles that fill like buffers agree on what is next. */
static void make_timetables(Schedule *schedule, const int32_t *tap_of_move, int32_t chip_tiles) {
    Timetable *tables = schedule->timetables;
    for (int32_t index = 0; index < schedule->message_count; index++)
        tables[schedule->messages[index].tile].message_count++;
    for (int32_t index = 0; index < schedule->tap_count; index++)
        tables[schedule->taps[index].tile].tap_count++;
    int32_t *free_index = schedule->indexes;
    for (int32_t tile = 0; tile < schedule->tiles; tile++) {
        int32_t *taps = free_index + tables[tile].message_count;
        int32_t *waiting = taps + tables[tile].tap_count, *next = waiting + tables[tile].tap_count;
        tables[tile] = (Timetable){physical_tile(tile % chip_tiles), .messages = free_index,
                                   .taps = taps, .waiting = waiting, .waiting_end = waiting};
        free_index = next;
    }
    for (int32_t move = 0; move < schedule->tap_count; move++)
        *tables[schedule->taps[tap_of_move[move]].tile].waiting_end++ = tap_of_move[move];
}

/* Bank clashes */

INLINE int32_t element_words(const Schedule *schedule, int32_t address) {
    return address < schedule->interleaved_base ? BANK_WORDS : 2 * BANK_WORDS;
}

INLINE int32_t element_start(const Schedule *schedule, int32_t address) {
    return address & -element_words(schedule, address);
}

INLINE uint64_t elements_of(const Schedule *schedule, int32_t address, int32_t words) {
    int first = (element_start(schedule, address) - schedule->origin) / BANK_WORDS;
    int last = (address + words - 1 - schedule->origin) / BANK_WORDS;
    return (2ull << last % 64) - (1ull << first % 64);
}

/* A Stream is one port's pass over memory, at a word a cycle. */
typedef struct {
    int32_t cycle, address, words;
} Stream;

static bool streams_clash(const Schedule *schedule, Stream a, Stream b) {
    int32_t end = smaller(a.cycle + a.words, b.cycle + b.words);
    for (int32_t cycle = larger(a.cycle, b.cycle); cycle < end;) {
        int32_t first = a.address + cycle - a.cycle, second = b.address + cycle - b.cycle;
        if (element_start(schedule, first) == element_start(schedule, second))
            return true;
        cycle += BANK_WORDS - larger(first % BANK_WORDS, second % BANK_WORDS);
    }
    return false;
}

INLINE Stream stream_at(const Schedule *schedule, const Timetable *table, bool stores, int32_t at) {
    if (stores) {
        const Tap *tap = &schedule->taps[table->taps[at]];
        return (Stream){tap->cycle + select_to_store(table->physical), tap->address, tap->words};
    }
    const Message *message = &schedule->messages[table->messages[at]];
    return (Stream){message->cycle, message->address, message->words};
}

/* Returns how long a stream must wait to clear a tile's stores, or else its sends. */
static int32_t clash_delay(const Schedule *schedule, const Timetable *table, bool stores,
                           Stream stream) {
    uint64_t elements = stores ? table->stored_into : table->sent_from;
    if (!(elements & elements_of(schedule, stream.address, stream.words)))
        return 0;
    int32_t count = stores ? table->tap_count : table->message_count, low = 0, delay = 0;
    for (int32_t high = count; low < high;) {
        Stream middle = stream_at(schedule, table, stores, (low + high) / 2);
        if (middle.cycle + middle.words <= stream.cycle)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    for (; low < count; low++) {
        Stream other = stream_at(schedule, table, stores, low);
        if (other.cycle >= stream.cycle + stream.words)
            break;
        if (streams_clash(schedule, stream, other)) {
            delay += other.cycle + other.words - stream.cycle;
            stream.cycle = other.cycle + other.words;
        }
    }
    return delay;
}

/* Timing */

/* Returns the cycles from the start of a message until a tap selects its source. */
INLINE int32_t tap_delay(const Schedule *schedule, const Timetable *sender, const Tap *tap) {
    uint32_t from = (uint32_t)sender->physical;
    uint32_t to = (uint32_t)schedule->timetables[tap->tile].physical;
    return tap->offset + schedule->column_delay[from % ROW_TILES][to % ROW_TILES] +
           2 * (island_row((int)from) - island_row((int)to));
}

static int32_t clear_of_clashes(const Schedule *schedule, const Message *message, int32_t start) {
    const Timetable *sender = &schedule->timetables[message->tile];
    for (int32_t tried = -1; tried != start;) {
        start +=
            clash_delay(schedule, sender, true, (Stream){start, message->address, message->words});
        tried = start;
        for (int32_t index = message->first_tap; index < message->end_tap; index++) {
            const Tap *tap = &schedule->taps[index];
            const Timetable *receiver = &schedule->timetables[tap->tile];
            int32_t latency =
                tap_delay(schedule, sender, tap) + select_to_store(receiver->physical);
            start += clash_delay(schedule, receiver, false,
                                 (Stream){start + latency, tap->address, tap->words});
        }
    }
    return start;
}

/* Works out a message's earliest start, and when its receivers would then select it. */
static void update_times(const Schedule *schedule, Message *message) {
    const Timetable *sender = &schedule->timetables[message->tile];
    int32_t start = sender->sent_until;
    if (sender->message_count && sender->next_address != message->address)
        start += CHANGE_CYCLES;
    int64_t delays = 0;
    for (int32_t index = message->first_tap; index < message->end_tap; index++) {
        const Tap *tap = &schedule->taps[index];
        const Timetable *receiver = &schedule->timetables[tap->tile];
        int32_t delay = tap_delay(schedule, sender, tap), ready = receiver->selected_until - delay;
        bool goes_on =
            receiver->last_sender == message->tile && receiver->next_pointer == tap->address;
        if (receiver->tap_count && !goes_on)
            ready += CHANGE_CYCLES;
        start = larger(start, ready);
        delays += delay;
    }
    message->cycle = clear_of_clashes(schedule, message, start);
    message->due = message->cycle + (int32_t)(delays / (message->end_tap - message->first_tap));
}

/* Returns how long a receiver waits rather than skip a message. Receivers begin in rotation, and
 * would fall out of step if they went by small differences between routes. */
INLINE int32_t patience_for(const Message *message) {
    return is_multicast(message) ? 0 : smaller(message->words, MAX_LATENCY);
}

/* Returns the first of a receiver's next few messages that is due about `now`, or else the one that
 * may be due soonest. It drops those that are scheduled already, and returns NULL after the last.
 */
static Message *choose_message(const Schedule *schedule, Timetable *receiver, int32_t now) {
    Message *best = NULL;
    int32_t seen[LOOKAHEAD], count = 0;
    while (receiver->waiting < receiver->waiting_end && count < LOOKAHEAD) {
        const Tap *tap = &schedule->taps[*receiver->waiting++];
        if (tap->cycle != UNSCHEDULED)
            continue;
        seen[count++] = (int32_t)(tap - schedule->taps);
        Message *message = &schedule->messages[tap->message];
        if (message->due <= now || !is_multicast(message))
            update_times(schedule, message);
        if (!best || message->due < best->due)
            best = message;
        if (best->due <= now + patience_for(best))
            break;
    }
    while (count)
        *--receiver->waiting = seen[--count];
    return best;
}

static void commit_message(Schedule *schedule, Message *message) {
    Timetable *sender = &schedule->timetables[message->tile];
    int32_t start = message->cycle;
    sender->messages[sender->message_count++] = (int32_t)(message - schedule->messages);
    sender->sent_until = start + message->words;
    sender->next_address = message->address + message->words;
    sender->sent_from |= elements_of(schedule, message->address, message->words);
    for (int32_t index = message->first_tap; index < message->end_tap; index++) {
        Tap *tap = &schedule->taps[index];
        Timetable *receiver = &schedule->timetables[tap->tile];
        tap->cycle = start + tap_delay(schedule, sender, tap);
        receiver->taps[receiver->tap_count++] = index;
        receiver->selected_until = tap->cycle + tap->words;
        receiver->next_pointer = tap->address + tap->words, receiver->last_sender = message->tile;
        receiver->stored_into |= elements_of(schedule, tap->address, tap->words);
        message->direction |= direction_to(sender->physical, receiver->physical);
    }
}

/* Replaces the least key of a binary heap. */
static void sift_down(int64_t *heap, int32_t count, int64_t key) {
    int32_t at = 0;
    for (int32_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (key <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = key;
}

/* A key of the heap is the cycle at which a receiver looks for a message, and the tile. A multicast
 * is never booked ahead, because that would hold up receivers that have other messages to take. */
static void schedule_messages(Schedule *schedule, int64_t *heap) {
    int32_t count = 0;
    for (int32_t tile = 0; tile < schedule->tiles; tile++)
        if (schedule->timetables[tile].waiting < schedule->timetables[tile].waiting_end)
            heap[count++] = tile;
    while (count) {
        int32_t now = (int32_t)(heap[0] >> 32), tile = (int32_t)(heap[0] & INT32_MAX);
        Timetable *receiver = &schedule->timetables[tile];
        if (now >= receiver->selected_until) {
            Message *message = choose_message(schedule, receiver, now);
            if (!message) {
                count--;
                sift_down(heap, count, heap[count]);
                continue;
            }
            if (message->due > now && is_multicast(message))
                now = message->due;
            else
                commit_message(schedule, message);
        }
        now = larger(now, receiver->selected_until + CHANGE_CYCLES);
        sift_down(heap, count, (int64_t)now << 32 | tile);
    }
}

Schedule *ipu_schedule(const Move *moves, const int64_t *order, int64_t count, int64_t tiles,
                       int64_t chip_tiles, uint32_t interleaved_base, uint32_t origin) {
    Schedule *schedule = malloc(sizeof(Schedule));
    if (!schedule)
        return NULL;
    *schedule = (Schedule){(int32_t)tiles,
                           .interleaved_base = (int32_t)(interleaved_base / 4),
                           .origin = (int32_t)(origin / 4),
                           .messages = malloc((size_t)count * sizeof(Message)),
                           .taps = malloc((size_t)count * sizeof(Tap)),
                           .timetables = calloc((size_t)tiles, sizeof(Timetable)),
                           .indexes = malloc(3 * (size_t)count * sizeof(int32_t))};
    int32_t *by_tile = calloc((size_t)tiles, sizeof(int32_t));
    int32_t *by_move = malloc((size_t)count * sizeof(int32_t));
    int64_t *heap = malloc((size_t)tiles * sizeof(int64_t));
    if (schedule->messages && schedule->taps && schedule->timetables && schedule->indexes &&
        by_tile && by_move && heap) {
        for (int from = 0; from < ROW_TILES; from++)
            for (int to = 0; to < ROW_TILES; to++)
                schedule->column_delay[from][to] = (int8_t)send_to_select(from, to);
        for (int64_t done = 0, taken; done < count; done += taken) {
            taken = count_overlapping(moves, order + done, count - done);
            add_messages(schedule, moves, order + done, taken, by_tile, by_move);
        }
        make_timetables(schedule, by_move, (int32_t)chip_tiles);
        spread_receivers(schedule, by_tile, heap);
        schedule_messages(schedule, heap);
    } else {
        ipu_free_schedule(schedule);
        schedule = NULL;
    }
    free(by_tile), free(by_move), free(heap);
    return schedule;
}

void ipu_free_schedule(Schedule *schedule) {
    free(schedule->messages), free(schedule->taps);
    free(schedule->timetables), free(schedule->indexes);
    free(schedule);
}

void ipu_schedule_totals(const Schedule *schedule, PortTotals *totals) {
    for (int32_t tile = 0; tile < schedule->tiles; tile++)
        totals[tile] = (PortTotals){timetable_cycles(&schedule->timetables[tile]),
                                    .code_words = ipu_emit_exchange(schedule, tile, NULL)};
    for (int32_t index = 0; index < schedule->message_count; index++)
        totals[schedule->messages[index].tile].words_sent += schedule->messages[index].words;
    for (int32_t index = 0; index < schedule->tap_count; index++)
        totals[schedule->taps[index].tile].words_received += schedule->taps[index].words;
}
