// Combines the rows of x[planes][rows][columns] in windows, into out[planes][windows][columns].
//
// Window p covers `window` rows from `first + p * stride`, less those outside the plane; at least
// one must be left. A pooling is one such step for each axis. A reduction is a single window, or
// several steps whose windows do not overlap.
//
// Results are 32 bits wide whatever x holds. An item is LANES neighbouring columns of one window,
// and each worker has a run of `share` items. With ALONG there is one column, and the kernel takes
// a pack of rows at a time. The host gives the steps between rows and between items, so that it
// can present many short planes of one column as the columns of one plane.

#ifndef NAME
#define NAME window_add
#define OPERATION add
#define SQUARED 0
#define TYPE FLOAT16
#define LANES 4
#define ALONG 0
#endif

#include "common.h"

#define STATE_X 0
#define STATE_OUT 1
#define STATE_IDENTITY 2
#define STATE_ITEMS 3
#define STATE_ROWS 4
#define STATE_WINDOWS 5
#define STATE_ROW_ITEMS 6 // columns / LANES
#define STATE_FIRST 7
#define STATE_STRIDE 8
#define STATE_WINDOW 9
#define STATE_SHARE 10
#define STATE_SHARE_PLANES 11 // the share again, as planes, windows and items
#define STATE_SHARE_WINDOWS 12
#define STATE_SHARE_ITEMS 13
#define STATE_ROW_STEP 14 // in items
#define STATE_ITEM_STEP 15 // in bytes

#define SAVED_ITEMS 0 // left after this window
#define SAVED_PLANE 1
#define SAVED_WINDOW 2

#define COLUMN $m0
#define OUT_POINTER $m1
#define ROW_STEP $m2
#define RUN $m3 // items left in this window
#define HEIGHT $m4
#define POINTER $m5
#define COUNT $m6
#define ELEMENT $m7
#define TOTAL $m8
#define ITEM_STEP $m9

#include "window_items.h"

// Carries whole multiples of a state word from one digit to the next.
.macro CARRY digit, radix, next
  ld32 SPARE, STATE(\radix)
1:
  cmpult TEMP, \digit, SPARE
  brnz TEMP, 2f
  sub \digit, \digit, SPARE
  add \next, \next, 1
  bri 1b
2:
.endm

.macro TIMES_WORKER register, field
  ld32 \register, STATE(\field)
  mul \register, \register, ELEMENT
.endm

BEGIN_KERNEL
  GET_WORKER ELEMENT
  ld32 SPARE, STATE(STATE_SHARE)
  mul OUT_POINTER, SPARE, ELEMENT
  ld32 COUNT, STATE(STATE_ITEMS)
  sub COUNT, COUNT, OUT_POINTER
  min COUNT, COUNT, SPARE
  cmpslt TEMP, COUNT, 1
  brnz TEMP, .Ldone
  mul OUT_POINTER, OUT_POINTER, 4 * LANES
  ld32 TEMP, STATE(STATE_OUT)
  add OUT_POINTER, OUT_POINTER, TEMP
  ld32 ROW_STEP, STATE(STATE_ROW_STEP)
  ld32 ITEM_STEP, STATE(STATE_ITEM_STEP)
  PREPARE

  TIMES_WORKER COLUMN, STATE_SHARE_ITEMS
  TIMES_WORKER POINTER, STATE_SHARE_WINDOWS
  TIMES_WORKER TOTAL, STATE_SHARE_PLANES
  CARRY COLUMN, STATE_ROW_ITEMS, POINTER
  CARRY POINTER, STATE_WINDOWS, TOTAL

  // Here TOTAL is the plane, POINTER the window, COLUMN the first item and COUNT the items left.
.Lwindow:
  ld32 RUN, STATE(STATE_ROW_ITEMS)
  sub RUN, RUN, COLUMN
  min RUN, RUN, COUNT
  sub COUNT, COUNT, RUN
  st32 COUNT, SCRATCH(SAVED_ITEMS)
  st32 TOTAL, SCRATCH(SAVED_PLANE)
  st32 POINTER, SCRATCH(SAVED_WINDOW)
  ld32 TEMP, STATE(STATE_STRIDE)
  mul POINTER, POINTER, TEMP
  ld32 TEMP, STATE(STATE_FIRST)
  add POINTER, POINTER, TEMP
  ld32 HEIGHT, STATE(STATE_WINDOW)
  add HEIGHT, HEIGHT, POINTER
  ld32 TEMP, STATE(STATE_ROWS)
  min HEIGHT, HEIGHT, TEMP
  max POINTER, POINTER, 0
  sub HEIGHT, HEIGHT, POINTER
  mul TOTAL, TOTAL, TEMP
  add POINTER, POINTER, TOTAL
  mul POINTER, POINTER, ROW_STEP
  mul POINTER, POINTER, LANES * BYTES(TYPE)
  mul COLUMN, COLUMN, ITEM_STEP
  add COLUMN, COLUMN, POINTER
  ld32 TEMP, STATE(STATE_X)
  add COLUMN, COLUMN, TEMP
  sub RUN, RUN, 1
.Litem:
  ITEM
  add COLUMN, COLUMN, ITEM_STEP
  brnzdec RUN, .Litem

  ld32 COUNT, SCRATCH(SAVED_ITEMS)
  ld32 TOTAL, SCRATCH(SAVED_PLANE)
  ld32 POINTER, SCRATCH(SAVED_WINDOW)
  add POINTER, POINTER, 1
  ld32 TEMP, STATE(STATE_WINDOWS)
  cmpeq TEMP, POINTER, TEMP
  movnz POINTER, TEMP, $mzero
  add TOTAL, TOTAL, TEMP
  setzi COLUMN, 0
  brnz COUNT, .Lwindow
.Ldone:
END_KERNEL
