/* An episode runs the contexts of a diverged gang ahead of the barrel: see state.h. */
#pragma once

#include "../state.h"

/* Runs an episode of about `budget` cycles, if one is likely to pay. Returns what it used of the
 * budget, which is 0 if there was none. */
int64_t ipu_run_ahead(Gang *gang, int64_t budget);
