/* Takes a gang's checkpoint, and rolls the gang back to it. */
#include "checkpoint.h"

#include "decode.h"

void ipu_take_checkpoint(Gang *gang, Checkpoint *checkpoint) {
    gang->checkpoint = checkpoint;
    checkpoint->saved_contexts = 0;
    checkpoint->has_weights = false;
    memcpy(checkpoint->clock_offset, gang->clock_offset, sizeof gang->clock_offset);
    for (int at = 0; at < SAVED_FIELDS; at++)
        memcpy(checkpoint->fields[at], tile_field(gang, TILE_FIRST_WORKER_ISSUE + at),
               sizeof checkpoint->fields[at]);
}

void ipu_save_contexts(Gang *gang, unsigned contexts) {
    Checkpoint *checkpoint = gang->checkpoint;
    EACH_LANE_OF (id, contexts & ~checkpoint->saved_contexts)
        memcpy(checkpoint->rows[id], gang->rows[id], sizeof gang->rows[id]);
    checkpoint->saved_contexts |= contexts;
}

void ipu_save_weights(Gang *gang) {
    Checkpoint *checkpoint = gang->checkpoint;
    if (!checkpoint->has_weights)
        memcpy(checkpoint->weights, weight_rows(gang), sizeof checkpoint->weights);
    checkpoint->has_weights = true;
}

void ipu_log_word(Gang *gang, uint32_t address) {
    Checkpoint *checkpoint = gang->checkpoint;
    checkpoint->is_logged[address / 4] = true;
    checkpoint->words[checkpoint->logged] = address / 4;
    if (is_lone_tile(gang))
        checkpoint->old.words[checkpoint->logged++] = *sram_row(gang, address);
    else
        memcpy(checkpoint->old.rows[checkpoint->logged++], sram_row(gang, address), sizeof(Row));
}

void ipu_roll_back(Gang *gang) {
    const Checkpoint *checkpoint = gang->checkpoint;
    tile_field(gang, TILE_ROLL_BACKS)[0]++;
    for (uint32_t at = 0; at < checkpoint->logged; at++) {
        uint32_t address = 4 * checkpoint->words[at];
        note_write(gang, address, 4);
        if (is_lone_tile(gang))
            *sram_row(gang, address) = checkpoint->old.words[at];
        else
            memcpy(sram_row(gang, address), checkpoint->old.rows[at], sizeof(Row));
    }
    EACH_LANE_OF (id, checkpoint->saved_contexts)
        memcpy(gang->rows[id], checkpoint->rows[id], sizeof gang->rows[id]);
    if (checkpoint->has_weights)
        memcpy(weight_rows(gang), checkpoint->weights, sizeof checkpoint->weights);
    memcpy(gang->clock_offset, checkpoint->clock_offset, sizeof gang->clock_offset);
    for (int at = 0; at < SAVED_FIELDS; at++)
        memcpy(tile_field(gang, TILE_FIRST_WORKER_ISSUE + at), checkpoint->fields[at],
               sizeof checkpoint->fields[at]);
}

void ipu_drop_checkpoint(Gang *gang) {
    Checkpoint *checkpoint = gang->checkpoint;
    for (uint32_t at = 0; at < checkpoint->logged; at++)
        checkpoint->is_logged[checkpoint->words[at]] = false;
    checkpoint->logged = 0;
    gang->checkpoint = NULL;
}
