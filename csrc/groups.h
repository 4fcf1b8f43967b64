/* The groups of a gang split when their lanes diverge, and merge when they reconverge. */
#pragma once

#include "state.h"

INLINE bool runs_in_gangs(const Chip *chip) { return chip->lockstep && !chip->watch; }

/* Gives these lanes of a group their own copy of it. */
Group *ipu_split(Gang *gang, Group *group, LaneMask lanes);

/* Merges groups that wait at the same reconvergence point. */
void ipu_reconverge(Gang *gang);
