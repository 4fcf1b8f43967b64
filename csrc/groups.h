/* Splitting and joining the groups of a gang. */
#pragma once

#include "state.h"

INLINE bool runs_in_gangs(const Chip *chip) { return chip->lockstep && !chip->watch; }

/* Gives these lanes of a group their own copy of it. */
Group *ipu_split(Gang *gang, Group *group, LaneMask lanes);

/* Takes the lanes out of their groups, and forgets the groups that are left empty. */
void ipu_drop_lanes(Gang *gang, LaneMask lanes);

/* Joins groups that wait at the same meeting, and returns how many fewer there are. */
int ipu_join_groups(Gang *gang);
