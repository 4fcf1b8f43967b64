/* The engine calls these hooks in the instrumented builds. The others have none of them. */
#pragma once

#include "state.h"

/* These serve a group of several tiles, and are in gangs.h. A gang engine calls ipu_watch_rows
 * before an access to whole rows, if it has a checkpoint and is not running ahead. */
bool ipu_watch_enter(Gang *gang);
bool ipu_watch_op(Gang *gang, Context *context, const Op *op);
bool ipu_watch_instruction(Gang *gang, Context *context, const Instruction *in);
void ipu_watch_rows(Gang *gang, Shape shape, const uint32_t address[]);
const Op *ipu_watch_issued(Gang *gang, Context *context, const Op *op, const Op *next);
void ipu_watch_stall(Gang *gang, const Context *context, int count, int64_t cycles);
void ipu_watch_leave(Gang *gang);

#if defined(WATCHED) && LANES > 1
#define WHEN_WATCHED(...) __VA_ARGS__
#define watch_op ipu_watch_op
#define watch_issued ipu_watch_issued
#define watch_stall ipu_watch_stall

/* Only the sanitizer looks at the halves of an op. */
INLINE bool watch_instruction(Gang *gang, Context *context, const Instruction *in) {
    return !gang->checkpoint || ipu_watch_instruction(gang, context, in);
}
#elif defined(WATCHED)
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
