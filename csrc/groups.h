/* The groups of a gang split when their lanes diverge, and merge when they reconverge. */
#pragma once

#include "state.h"

/* Has the handlers work for a group, on the lanes from `first` up. */
INLINE void enter_group(Gang *gang, Group *group, size_t first) {
    gang->group = group;
    gang->event = EVENT_NONE;
    gang->memory = (char *)((uintptr_t)(gang->sram + first) - gang->memory_base / 4 * sizeof(Row));
    for (int id = 0; id < CONTEXTS; id++)
        group->contexts[id].rows = (char *)(gang->rows[id][0] + first);
}

/* Gives these lanes of a group their own copy of it. */
Group *ipu_split(Gang *gang, Group *group, LaneMask lanes);

/* Takes these lanes out of their groups. */
void ipu_drop_lanes(Gang *gang, LaneMask lanes);

/* Merges groups that wait after the same sync, and lets them all go on. */
void ipu_reconverge(Gang *gang);
