/* Splitting and joining the groups of a gang. */
#pragma once

#include "state.h"

INLINE bool runs_in_gangs(const Chip *chip) { return chip->lockstep && !chip->watch; }

/* Gives these lanes of a group their own copy of it. */
Group *ipu_split(Gang *gang, Group *group, LaneMask lanes);

/* Joins groups that wait at the same meeting. */
void ipu_join_groups(Gang *gang);
