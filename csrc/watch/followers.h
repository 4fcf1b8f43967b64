/* Provides what the sanitizer's rules need when one shadow serves a whole group: see sharing.h. The
 * followers are the lanes of the group other than its leader. */
#pragma once

#include "../barrel.h"
#include "../scratch.h"

INLINE LaneMask followers(const Gang *gang) { return gang->lanes & (gang->lanes - 1); }
INLINE bool is_sharing(const Gang *gang) { return gang->checkpoint != NULL; }
INLINE Sharing *sharing_of(const Gang *gang) { return &((Scratch *)gang->checkpoint)->sharing; }

/* Stops the group, so that it rolls back and each tile is sanitized alone. */
RARE const Op *stop_sharing(Gang *gang) {
    return fault(gang, &gang->group->contexts[SUPERVISOR], REASON_FINDING);
}

INLINE bool has_stopped_sharing(const Gang *gang) { return gang->group->status == STATUS_FAULTED; }

/* Returns the followers that differ from the leader in any of these rows. */
static LaneMask lanes_that_differ(const Gang *gang, const Row *rows, int count) {
    Row differences = {0};
    for (int row = 0; row < count; row++) {
        uint32_t leaders = rows[row][gang->leader];
        for (int lane = 0; lane < GANG_LANES; lane++)
            differences[lane] |= rows[row][lane] ^ leaders;
    }
    LaneMask lanes = 0;
    for (int lane = 0; lane < GANG_LANES; lane++)
        lanes |= (LaneMask)(differences[lane] != 0) << lane;
    return lanes & gang->lanes;
}

INLINE bool is_common(const Gang *gang, const Context *context, int row, int count) {
    return !lanes_that_differ(gang, gang->rows[context->id] + row, count);
}

/* Returns the bits in which two rows differ, in any lane of the group. */
INLINE uint32_t bits_that_differ(const Gang *gang, const Row one, const Row other) {
    uint32_t bits = 0;
    for (int lane = 0; lane < GANG_LANES; lane++)
        bits |= (one[lane] ^ other[lane]) & gang->active[lane];
    return bits;
}

INLINE char *defined_block(const Gang *gang, uint32_t lane, uint32_t block) {
    const Watch *watch = gang->chip->watch;
    return (char *)(watch->defined + (gang->first_tile + lane) * memory_words(gang->chip)) +
           (size_t)block * SHARED_BLOCK_BYTES;
}

RARE bool share_block(Gang *gang, uint32_t block) {
    Sharing *sharing = sharing_of(gang);
    const char *leaders = defined_block(gang, gang->leader, block);
    EACH_LANE_OF (lane, followers(gang)) {
        if (memcmp(defined_block(gang, lane, block), leaders, SHARED_BLOCK_BYTES))
            return stop_sharing(gang);
    }
    sharing->is_block_shared[block] = true;
    sharing->blocks[sharing->block_count++] = block;
    return true;
}

/* Call this before a rule reads or changes which of these bytes are initialised. It says whether
 * the rule may go on, which it may if the followers agree with the leader. */
INLINE bool share_bytes(Gang *gang, uint32_t start, uint32_t end) {
    if (!is_sharing(gang) || start >= end)
        return true;
    uint32_t last = (end - 1 - gang->memory_base) / SHARED_BLOCK_BYTES;
    for (uint32_t block = (start - gang->memory_base) / SHARED_BLOCK_BYTES; block <= last; block++)
        if (!sharing_of(gang)->is_block_shared[block] && !share_block(gang, block))
            return false;
    return true;
}
