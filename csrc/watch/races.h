/* Finds races by the order of launches and syncs, whatever the timing.
 *
 * A window lasts from a launch of workers to the next sync. In it, the workers are unordered with
 * each other, and with all that the supervisor does after launching them. Two unordered writes to
 * one word are a finding, unless all give it one trusted value. An unordered read is not, since
 * fast loops read ahead into their neighbours' data: it gives an untrusted value, which is a
 * finding where it is used.
 *
 * A read cannot know of a write that comes later. If a window had any such pair, the tile is wound
 * back and runs the window again, with all its writes known. */
#pragma once

#include "../groups.h"
#include "tile.h"

/* Returns the contexts whose writes to a word are unordered with what this one does now. */
INLINE unsigned rivals(const TileWatch *tile, const Cell *cell, int context) {
    if (cell->epoch < tile->window)
        return 0;
    bool is_ordered = context == SUPERVISOR ? cell->epoch > tile->shadow.epoch
                                            : cell->writers == 1 << SUPERVISOR &&
                                                  cell->epoch < tile->shadow.launched[context];
    return is_ordered ? 0 : cell->writers & ~(1u << context);
}

INLINE uint32_t bits_of_bytes(unsigned bytes) { return (bytes * 0x204081u & 0x01010101u) * 0xFF; }

INLINE unsigned bytes_of_bits(uint32_t bits) {
    return (bits & 0xFF ? 1 : 0) | (bits & 0xFF00 ? 2 : 0) | (bits & 0xFF0000 ? 4 : 0) |
           (bits >> 24 ? 8 : 0);
}

/* Gives the bits that another context may or may not have changed by now. */
INLINE uint32_t note_read(TileWatch *tile, Cell *cell, int context) {
    if (cell->read_in != tile->window)
        cell->read_in = tile->window, cell->readers = 0;
    cell->readers |= 1 << context;
    bool is_settled = !rivals(tile, cell, context) || cell->writers_so_far >> context & 1;
    return is_settled ? 0 : bits_of_bytes(cell->changed);
}

/* Call before the word changes. */
static void note_store(Gang *gang, const Context *context, uint32_t address, uint32_t changed) {
    TileWatch *tile = gang->watched;
    uint32_t word = word_of(gang, address);
    Cell *cell = &tile->cells[word];
    uint8_t own = (uint8_t)(1 << context->id);
    if (tile->is_replaying) {
        cell->writers_so_far |= own;
        return;
    }
    if (cell->epoch < tile->window && tile->window != NO_WINDOW) {
        Origin origin = cell->epoch >= tile->first_epoch ? cell->origin : (Origin){0};
        tile->undo[tile->workspace->undo_count++] =
            (Undo){word, *memory_at(gang, address), tile->defined[word], origin};
        cell->changed = cell->writers = cell->writers_so_far = 0;
    }
    if (!rivals(tile, cell, context->id))
        cell->writers &= own;
    cell->varied = cell->writers && (cell->varied || changed);
    cell->writers |= own, cell->writers_so_far |= own;
    cell->epoch =
        context->id == SUPERVISOR ? tile->shadow.epoch : tile->shadow.launched[context->id];
    cell->writer = context->id;
    cell->pc = users_pc(gang, context);
    cell->cycle = cycle_of(gang, tile->now);
    cell->changed |= bytes_of_bits(changed);
    if (changed && cell->read_in == tile->window && cell->readers & ~own)
        tile->needs_replay |= tile->window != NO_WINDOW;
}

static void copy_column(Row *rows, uint32_t lane, uint32_t *saved, int count, bool back) {
    for (int row = 0; row < count; row++)
        *(back ? &rows[row][lane] : &saved[row]) = back ? saved[row] : rows[row][lane];
}

static void copy_lane(Gang *gang, Lane *saved, bool back) {
    copy_column((Row *)gang, gang->leader, saved->rows, CONTEXTS * ROWS, back);
    copy_column(weight_rows(gang), gang->leader, saved->weights, WEIGHT_ROWS, back);
}

INLINE void copy_either_way(void *live, void *saved, size_t size, bool back) {
    memcpy(back ? live : saved, back ? saved : live, size);
}

/* Takes a checkpoint of all but memory, or goes back to it. */
static void copy_checkpoint(Gang *gang, bool back) {
    TileWatch *tile = gang->watched;
    Workspace *saved = tile->workspace;
    copy_lane(gang, &saved->real, back);
    copy_lane(tile->probe, &saved->probe, back);
    copy_either_way(gang->group, &saved->group, sizeof(Group), back);
    copy_either_way(&tile->shadow, &saved->shadow, sizeof(Shadow), back);
    copy_either_way(&tile->calls[SUPERVISOR], &saved->calls, sizeof(Calls), back);
    copy_either_way(tile_field(gang, TILE_WORKER_TURNS) + gang->leader, &saved->worker_turns,
                    sizeof(int64_t), back);
}

static void open_window(Gang *gang) {
    TileWatch *tile = gang->watched;
    if (tile->window != NO_WINDOW)
        return;
    tile->window = ++tile->shadow.epoch;
    tile->workspace->undo_count = tile->workspace->answer_count = 0;
    copy_checkpoint(gang, false);
}

static void wind_back(Gang *gang) {
    TileWatch *tile = gang->watched;
    for (const Undo *undo = tile->undo; undo < tile->undo + tile->workspace->undo_count; undo++) {
        uint32_t address = gang->memory_base + 4 * undo->word;
        note_write(gang, address, 4);
        *memory_at(gang, address) = undo->value;
        tile->defined[undo->word] = undo->defined;
        tile->cells[undo->word].origin = undo->origin;
        tile->cells[undo->word].writers_so_far = 0;
    }
    copy_checkpoint(gang, true);
    tile->workspace->answers_replayed = 0;
    gang->event = EVENT_RESCHEDULE;
}

/* Call after a sync. Says whether the tile goes on, rather than back. */
static bool close_window(Gang *gang) {
    TileWatch *tile = gang->watched;
    bool replays = tile->needs_replay && tile->workspace->answer_count <= MOST_ANSWERS;
    tile->needs_replay = false;
    tile->is_replaying = replays;
    if (replays) {
        wind_back(gang);
    } else {
        tile->window = NO_WINDOW;
        tile->shadow.epoch++;
    }
    return !replays;
}

/* The host has served a trap, such as printf's. A replay takes the same answer without asking. */
static void take_answer(Gang *gang) {
    TileWatch *tile = gang->watched;
    Workspace *workspace = tile->workspace;
    Context *context = &gang->group->contexts[tile->trapped - 1];
    tile->trapped = 0;
    taints_of(gang, context)[ROW_M] = (Taint){0};
    if (!tile->is_replaying) {
        workspace->answers[workspace->answer_count++ % MOST_ANSWERS] = *value_at(context, ROW_M);
        return;
    }
    *value_at(context, ROW_M) = workspace->answers[workspace->answers_replayed++ % MOST_ANSWERS];
    ipu_resume((Chip *)gang->chip, gang->first_tile / GANG_LANES, gang->lanes);
    gang->event = EVENT_RESCHEDULE;
}
