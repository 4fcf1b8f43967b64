/* The engine calls these hooks in the instrumented build. In the other builds, none of this
 * exists. */
#pragma once

#ifdef WATCHED
#include "state.h"

#define WHEN_WATCHED(...) __VA_ARGS__

/* These say whether to go on. If not, they have set the gang's event. */
INLINE bool watch_op(Gang *gang, Context *context, const Op *op);
INLINE bool watch_instruction(Gang *gang, Context *context, const Instruction *in);
static bool watch_access(Gang *gang, Context *context, Shape shape, const uint32_t address[]);

INLINE const Op *watch_issued(Gang *gang, Context *context, const Op *op, const Op *next);
static void watch_stall(Gang *gang, const Context *context, int count, int64_t cycles);

/* A probe has no memory: it tells its addresses, and loads what lies in its own rows. */
INLINE bool reach_in_probe(Gang *probe, Shape shape, const uint32_t address[], Reached *reached) {
    for (int access = 0; access < shape.count; access++) {
        probe->noise[access][0] = address[access];
        reached->row[access] = (char *)probe->gathered[access][0];
    }
    return true;
}
#else
#define WHEN_WATCHED(...)
#endif
