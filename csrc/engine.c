/* The build compiles this file several times, with ENGINE naming the result and LANES its width. */
#include "engine.h"

#include "barrel.h"

#if defined(WATCHED) && LANES > 1
static void run_watched_group(Gang *gang, int64_t until) {
    gang->handlers = ipu_gang_engine(gang->chip)->handlers;
    if (!ipu_watch_enter(gang))
        return;
    if (!gang->event)
        run_group(gang, until);
    ipu_watch_leave(gang);
}
const Engine ENGINE = {.run_group = run_watched_group};
#elif defined(WATCHED)
#include "watch/gangs.h"
const Engine ENGINE = {.run_group = run_watched_group};
#elif LANES == 1
const Engine ENGINE = {.run_group = run_group};
#else
#include "ahead/supervisor.h"
#include "interleave.h"
const Engine ENGINE = {run_group, HANDLERS,  run_ahead,          write_rows,
                       read_rows, move_rows, VECTOR >= 8 ? 2 : 4};
#endif
