/* The build compiles this file several times, with ENGINE naming the result and LANES its width. */
#include "engine.h"

#include "barrel.h"

#if defined(WATCHED)
#include "watch/engine.h"
const Engine ENGINE = {.run_group = run_watched_group};
#elif LANES == 1
const Engine ENGINE = {.run_group = run_group};
#else
#include "ahead/supervisor.h"
#include "interleave.h"
const Engine ENGINE = {run_group, run_ahead, write_rows, read_rows, move_rows, VECTOR >= 8 ? 2 : 4};
#endif
