// Reads or updates the rows of a table that a list of indices names. Elements are 32-bit words.
//
//   gather     listed[i] = table[indices[i]], with the index clamped to the table
//   otherwise  table[indices[i]] = OPERATION(table[indices[i]], listed[i]), in the order of the
//              list; an index outside the table is skipped
//
// OPERATION is gather, set, add, mul, max or min. A gather gives each worker `share` indices. An
// update gives each `share` rows of the table, so that repeated indices cannot race.

#ifndef NAME
#define NAME indexed_add
#define OPERATION add
#define TYPE FLOAT32
#define INDEX_TYPE UINT32
#endif

#include "common.h"
#include "combine.h"

#define STATE_TABLE 0
#define STATE_INDICES 1
#define STATE_LISTED 2
#define STATE_ROWS 3
#define STATE_COUNT 4 // of indices, at least one
#define STATE_WORDS 5 // in a row, at least one
#define STATE_SHARE 6

#define TABLE $m0
#define INDICES $m1
#define LISTED $m2
#define COUNT $m3
#define WORDS $m4
#define ROW $m5
#define FIRST $m6
#define BOUND $m7
#define KEPT $m8
#define OTHER $m9

.macro POINT_AT_ROW
  mul ROW, ROW, WORDS
  shl ROW, ROW, 2
  add ROW, ROW, TABLE
.endm

.macro GATHER
  sub COUNT, COUNT, FIRST
  min COUNT, COUNT, BOUND
  sub COUNT, COUNT, 1
  brneg COUNT, .Ldone
  shl FIRST, FIRST, 2
  add INDICES, INDICES, FIRST
  mul FIRST, FIRST, WORDS
  add LISTED, LISTED, FIRST
  ld32 BOUND, STATE(STATE_ROWS)
  sub BOUND, BOUND, 1
.Leach_index:
  ld32step ROW, $mzero, INDICES+=, 1
  .if IS_SIGNED(INDEX_TYPE)
    max ROW, ROW, $mzero
  .endif
  KEEP_min INDEX_TYPE, ROW, BOUND
  POINT_AT_ROW
  mov FIRST, WORDS
  REPEAT FIRST
    MAIN ld32step KEPT, $mzero, ROW+=, 1
    MAIN st32step KEPT, $mzero, LISTED+=, 1
  END_REPEAT FIRST
  brnzdec COUNT, .Leach_index
.endm

.macro UPDATE operation
  ld32 TEMP, STATE(STATE_ROWS)
  sub TEMP, TEMP, FIRST
  min BOUND, BOUND, TEMP
  cmpslt TEMP, $mzero, BOUND
  brz TEMP, .Ldone
  sub COUNT, COUNT, 1
.Leach_index:
  ld32step ROW, $mzero, INDICES+=, 1
  sub TEMP, ROW, FIRST
  cmpult TEMP, TEMP, BOUND
  brz TEMP, .Lanother_workers_row
  POINT_AT_ROW
  REPEAT WORDS
    LOAD_WORD KEPT, $a0, ROW, 0
    LOAD_WORD OTHER, $a1, LISTED, 1
    COMBINE \operation, KEPT, OTHER, $a0, $a1
    STORE_WORD KEPT, $a0, ROW, 1
  END_REPEAT WORDS
  ld32 WORDS, STATE(STATE_WORDS)
  brnzdec COUNT, .Leach_index
  exitz $mzero
.Lanother_workers_row:
  shl TEMP, WORDS, 2
  add LISTED, LISTED, TEMP
  brnzdec COUNT, .Leach_index
.endm

.macro BODY operation
  .ifc \operation, gather
    GATHER
  .else
    UPDATE \operation
  .endif
.endm

BEGIN_KERNEL
  ld32 TABLE, STATE(STATE_TABLE)
  ld32 INDICES, STATE(STATE_INDICES)
  ld32 LISTED, STATE(STATE_LISTED)
  ld32 COUNT, STATE(STATE_COUNT)
  ld32 WORDS, STATE(STATE_WORDS)
  ld32 BOUND, STATE(STATE_SHARE)
  GET_WORKER FIRST
  mul FIRST, FIRST, BOUND
  BODY OPERATION
.Ldone:
END_KERNEL
