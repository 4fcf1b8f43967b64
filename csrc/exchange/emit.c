/* Turns a tile's timetable into exchange code.
 *
 * The timetable is cut into slices, each of which one instruction can express. A `sendpicp` can
 * express any slice's first cycle, because it may set a control to the value that it has already.
 * So any timetable has code, and a `sendpicp` can always be aligned at no cost in cycles. */
#include "exchange_forms.gen.h"
#include "ports.h"
#include "schedule.h"

enum { SETS_SOURCE = 0, SETS_POINTER = 2, NEVER = INT32_MAX };

/* A Slice is one instruction, with the state of the tile's ports in the cycle of its controls. */
typedef struct {
    int form;
    int32_t cycles;
    int32_t address, direction; /* the direction is 0 while nothing is sent */
    int32_t source, pointer;
    bool sets_source;
} Slice;

typedef struct {
    const Schedule *schedule;
    const Timetable *table;
    int32_t now;
    int32_t message, selecting, storing; /* the first message and taps that have not ended */
    int32_t source, pointer_after;       /* the latter is where the tap before `storing` ended */
    uint32_t *code;
    int64_t words;
} Emitter;

INLINE int32_t smaller(int32_t a, int32_t b) { return a < b ? a : b; }

/* Encoding */

INLINE int32_t max_cycles(int form) { return 1 << ipu_forms[form].operands[0].width; }

static void put_word(Emitter *emitter, uint32_t word) {
    if (emitter->code)
        emitter->code[emitter->words] = word;
    emitter->words++;
}

static void put(Emitter *emitter, int index, int32_t first, int32_t second, int32_t third) {
    const FormInfo *form = &ipu_forms[index];
    const int32_t values[MAX_OPERANDS] = {first, second, third};
    uint32_t word = form->match;
    for (int at = 0; emitter->code && at < form->operand_count; at++)
        for (int bit = 0; bit < form->operands[at].width; bit++)
            word |= (uint32_t)(values[at] >> bit & 1) << form->operands[at].bits[bit];
    put_word(emitter, word);
}

static void put_slice(Emitter *emitter, Slice slice) {
    int32_t k = slice.cycles - 1, origin = emitter->schedule->origin;
    slice.address = slice.direction ? slice.address - origin : 0;
    slice.pointer = (slice.pointer - origin) & ((1 << INLINE_SOURCE_SHIFT) - 1);
    int32_t control = slice.sets_source ? slice.source : slice.pointer;
    switch (slice.form) {
    case FORM_SENDPICP:
        put(emitter, FORM_SENDPICP, k, slice.address, slice.direction);
        put_word(emitter, (uint32_t)(slice.source << INLINE_SOURCE_SHIFT | slice.pointer));
        break;
    case FORM_SEND:
        put(emitter, FORM_SEND, k, slice.address, slice.direction);
        break;
    case FORM_SENDOFF:
        put(emitter, FORM_SENDOFF, k, 0, slice.direction);
        break;
    case FORM_SENDPIC:
        put(emitter, FORM_SENDPIC, k, slice.sets_source ? SETS_SOURCE : SETS_POINTER, control);
        break;
    default:
        put(emitter, slice.form, k, 0, control);
    }
}

/* Writes a slice of one word as two. */
static void put_widened(Emitter *emitter, Slice slice) {
    Slice rest = slice;
    rest.form = slice.direction ? FORM_SENDOFF : FORM_DELAY, rest.cycles--;
    slice.cycles = 1;
    if (!rest.cycles) {
        slice.form = FORM_SENDPICP;
        put_slice(emitter, slice);
    } else {
        put_slice(emitter, slice.direction ? slice : rest);
        put_slice(emitter, slice.direction ? rest : slice);
    }
}

/* Slicing */

INLINE const Tap *tap_at(const Emitter *emitter, int32_t at) {
    const Timetable *table = emitter->table;
    return at < table->tap_count ? &emitter->schedule->taps[table->taps[at]] : NULL;
}

INLINE const Message *message_at(const Emitter *emitter, int32_t at) {
    const Timetable *table = emitter->table;
    return at < table->message_count ? &emitter->schedule->messages[table->messages[at]] : NULL;
}

/* Moves on to a cycle, and returns the state of the ports in it. */
static Slice state_at(Emitter *emitter, int32_t cycle) {
    const Schedule *schedule = emitter->schedule;
    int32_t stored = cycle - select_to_store(emitter->table->physical);
    const Message *message;
    const Tap *tap;
    Slice state = {.source = NO_SOURCE};
    while ((message = message_at(emitter, emitter->message)) &&
           message->cycle + message->words <= cycle)
        emitter->message++;
    if (message && message->cycle <= cycle)
        state.address = message->address + cycle - message->cycle,
        state.direction = message->direction;
    while ((tap = tap_at(emitter, emitter->selecting)) && tap->cycle + tap->words <= cycle)
        emitter->selecting++;
    if (tap && tap->cycle <= cycle)
        state.source = schedule->timetables[schedule->messages[tap->message].tile].physical;
    while ((tap = tap_at(emitter, emitter->storing)) && tap->cycle + tap->words <= stored)
        emitter->storing++, emitter->pointer_after = tap->address + tap->words;
    state.pointer = emitter->pointer_after;
    if (tap && tap->cycle <= stored)
        state.pointer = tap->address + stored - tap->cycle;
    return state;
}

/* These three return the first cycle after the present one in which something may change. */

static int32_t next_send_change(const Emitter *emitter) {
    const Message *message = message_at(emitter, emitter->message);
    if (!message)
        return NEVER;
    return message->cycle > emitter->now ? message->cycle : message->cycle + message->words;
}

static int32_t next_source_change(const Emitter *emitter) {
    const Tap *tap = tap_at(emitter, emitter->selecting);
    if (!tap)
        return NEVER;
    return tap->cycle > emitter->now ? tap->cycle : tap->cycle + tap->words;
}

static int32_t next_pointer_change(const Emitter *emitter) {
    int32_t lag = select_to_store(emitter->table->physical);
    const Tap *tap = tap_at(emitter, emitter->storing);
    if (tap && tap->cycle + lag <= emitter->now)
        tap = tap_at(emitter, emitter->storing + 1);
    return tap ? tap->cycle + lag : NEVER;
}

/* Takes the next slice. An idle one with a single control lasts one cycle, and is joined to the
 * delay before it later. */
static Slice take_slice(Emitter *emitter, int32_t end) {
    int32_t now = emitter->now;
    Slice slice = state_at(emitter, now);
    const Message *message = message_at(emitter, emitter->message);
    const Tap *tap = tap_at(emitter, emitter->storing);
    bool starts = message && message->cycle == now;
    bool sets_pointer = tap && tap->cycle + select_to_store(emitter->table->physical) == now &&
                        tap->address != emitter->pointer_after;
    slice.sets_source = slice.source != emitter->source;
    int controls = slice.sets_source + sets_pointer;
    if (controls + starts > 1)
        slice.form = FORM_SENDPICP;
    else if (slice.direction)
        slice.form = controls ? FORM_SENDPIC : starts ? FORM_SEND : FORM_SENDOFF;
    else
        slice.form = sets_pointer ? FORM_DELAYPIC : controls ? FORM_DELAYXPIC : FORM_DELAY;
    end = smaller(smaller(end, next_send_change(emitter)),
                  smaller(next_source_change(emitter), next_pointer_change(emitter)));
    bool ends_with_control = slice.form == FORM_DELAYPIC || slice.form == FORM_DELAYXPIC;
    slice.cycles = ends_with_control ? 1 : smaller(end - now, max_cycles(slice.form));
    emitter->now += slice.cycles, emitter->source = slice.source;
    return slice;
}

/* Tests whether the second slice can take over the cycles of the first. */
INLINE bool absorbs(Slice first, Slice second) {
    return first.form == FORM_DELAY && !second.direction && second.form != FORM_SENDPICP &&
           first.cycles + second.cycles <= max_cycles(second.form);
}

int64_t ipu_emit_exchange(const Schedule *schedule, int64_t tile, uint32_t *code) {
    const Timetable *table = &schedule->timetables[tile];
    Emitter emitter = {schedule, table, .source = NO_SOURCE, .code = code};
    int32_t end = timetable_cycles(table);
    if (!end)
        return 0;
    Slice held = take_slice(&emitter, end);
    if (held.form == FORM_SENDPICP)
        put(&emitter, FORM_DELAY, 0, 0, 0);
    put(&emitter, FORM_SYNC, SYNC_CHIP, 0, 0);
    while (emitter.now < end) {
        Slice next = take_slice(&emitter, end);
        if (absorbs(held, next))
            next.cycles += held.cycles;
        else if (next.form == FORM_SENDPICP && held.form != FORM_SENDPICP && emitter.words % 2 == 0)
            put_widened(&emitter, held);
        else
            put_slice(&emitter, held);
        held = next;
    }
    put_slice(&emitter, held);
    put(&emitter, FORM_SYNC, SYNC_HOST, 0, 0);
    return emitter.words;
}
