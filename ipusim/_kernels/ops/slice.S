// Copies rows from source[planes][source_rows] to destination[planes][destination_rows], with an
// offset that is read at run time. Rows that have no partner are left alone.
//
//   i = (clamp(*index, 0, limit) >> shift) & mask
//   destination row r = source row r + base + direction * i
//
// A slice has direction 1 and an update -1. UNIT is 1, 2, 4 or 8, and divides a row's bytes.

#ifndef NAME
#define NAME slice_rows
#define UNIT 2
#endif

#include "common.h"

#define STATE_SOURCE 0
#define STATE_DESTINATION 1
#define STATE_INDEX 2
#define STATE_SIGNED 3 // not 0 if the index is
#define STATE_LIMIT 4
#define STATE_SHIFT 5
#define STATE_MASK 6
#define STATE_BASE 7
#define STATE_DIRECTION 8
#define STATE_PLANES 9
#define STATE_SOURCE_ROWS 10
#define STATE_DESTINATION_ROWS 11
#define STATE_ROW_BYTES 12

#define SOURCE $m0
#define DESTINATION $m1
#define LENGTH $m2 // in bytes
#define PLANES $m3
#define WORKER $m4
#define FROM $m5
#define TO $m6
#define COUNT $m7
#define WORD $m8
#define ELEMENT $m9

#if UNIT == 8
#define STEP_SHIFT 3
#else
#define STEP_SHIFT 2
#endif

// Rewrites the word at TO, which the copy covers only in part. Worker 0 does all of these, since
// two planes can meet inside one word.
.macro MERGE_WORD
  .rept 4 / UNIT
    sub COUNT, TO, DESTINATION
    add FROM, SOURCE, COUNT
    cmpult COUNT, COUNT, LENGTH
    mov TEMP, TO
    movnz TEMP, COUNT, FROM
    LOAD_INTEGER (0x30 + UNIT), ELEMENT, TEMP, 0
    SHIFT_IN UNIT, WORD, ELEMENT
    add TO, TO, UNIT
  .endr
  sub TO, TO, 4
  st32 WORD, TO, $mzero, 0
.endm

.macro MERGE_AT_EDGE address
  and TEMP, \address, 3
  brz TEMP, 1f
  sub TO, \address, TEMP
  MERGE_WORD
1:
.endm

.macro NEXT_PLANE pointer, rows
  ld32 TEMP, STATE(\rows)
  mul TEMP, TEMP, SPARE
  add \pointer, \pointer, TEMP
.endm

BEGIN_KERNEL
  GET_WORKER WORKER
  ld32 FROM, STATE(STATE_INDEX)
  ld32 FROM, FROM, $mzero, 0
  ld32 TEMP, STATE(STATE_SIGNED)
  max SPARE, FROM, 0
  movnz FROM, TEMP, SPARE
  ld32 TEMP, STATE(STATE_LIMIT)
  KEEP_min UINT32, FROM, TEMP
  ld32 TEMP, STATE(STATE_SHIFT)
  shr FROM, FROM, TEMP
  ld32 TEMP, STATE(STATE_MASK)
  and FROM, FROM, TEMP
  ld32 TEMP, STATE(STATE_DIRECTION)
  mul FROM, FROM, TEMP
  ld32 TEMP, STATE(STATE_BASE)
  add FROM, FROM, TEMP

  // The first row of each side, and the rows that they share.
  sub TO, $mzero, FROM
  max TO, TO, 0
  max FROM, FROM, 0
  ld32 LENGTH, STATE(STATE_SOURCE_ROWS)
  sub LENGTH, LENGTH, FROM
  ld32 TEMP, STATE(STATE_DESTINATION_ROWS)
  sub TEMP, TEMP, TO
  min LENGTH, LENGTH, TEMP
  cmpslt TEMP, LENGTH, 1
  brnz TEMP, .Ldone
  ld32 SPARE, STATE(STATE_ROW_BYTES)
  mul LENGTH, LENGTH, SPARE
  mul FROM, FROM, SPARE
  mul TO, TO, SPARE
  ld32 SOURCE, STATE(STATE_SOURCE)
  add SOURCE, SOURCE, FROM
  ld32 DESTINATION, STATE(STATE_DESTINATION)
  add DESTINATION, DESTINATION, TO
  ld32 PLANES, STATE(STATE_PLANES)
  sub PLANES, PLANES, 1

.Lplane:
  // The workers take the whole words in turn.
  add TO, DESTINATION, 3
  andc TO, TO, 3
  shl TEMP, WORKER, STEP_SHIFT
  add TO, TO, TEMP
  sub FROM, TO, DESTINATION
  sub COUNT, LENGTH, FROM
  add FROM, FROM, SOURCE
  shrs COUNT, COUNT, STEP_SHIFT
  add COUNT, COUNT, CTXT_WORKERS - 1
  max COUNT, COUNT, 0
  shr COUNT, COUNT, 1               // divide by 6 without overflow
  setzi TEMP, 0xaaab
  mul COUNT, COUNT, TEMP
  shr COUNT, COUNT, 17
  REPEAT COUNT
#if UNIT == 8
    MAIN ld64step $a0:1, $mzero, FROM+=, CTXT_WORKERS
    MAIN st64step $a0:1, $mzero, TO+=, CTXT_WORKERS
#elif UNIT == 4
    MAIN ld32step WORD, $mzero, FROM+=, CTXT_WORKERS
    MAIN st32step WORD, $mzero, TO+=, CTXT_WORKERS
#else
    .rept 4 / UNIT - 1
      LOAD_INTEGER (0x30 + UNIT), ELEMENT, FROM, 1
      SHIFT_IN UNIT, WORD, ELEMENT
    .endr
    LOAD_INTEGER (0x30 + UNIT), ELEMENT, FROM, (1 + (CTXT_WORKERS - 1) * 4 / UNIT)
    SHIFT_IN UNIT, WORD, ELEMENT
    MAIN st32step WORD, $mzero, TO+=, CTXT_WORKERS
#endif
  END_REPEAT COUNT
#if UNIT < 4
  brnz WORKER, .Lnext_plane
  MERGE_AT_EDGE DESTINATION
  add SPARE, DESTINATION, LENGTH
  MERGE_AT_EDGE SPARE
.Lnext_plane:
#endif
  ld32 SPARE, STATE(STATE_ROW_BYTES)
  NEXT_PLANE SOURCE, STATE_SOURCE_ROWS
  NEXT_PLANE DESTINATION, STATE_DESTINATION_ROWS
  brnzdec PLANES, .Lplane
.Ldone:
END_KERNEL
