// Running totals: out[line][i] = OPERATION of x[line][0] to x[line][i], for 32-bit elements.
//
// OPERATION is add, mul, max or min. Each worker has `share` lines.

#ifndef NAME
#define NAME scan_add
#define OPERATION add
#define TYPE FLOAT32
#endif

#include "common.h"
#include "combine.h"

#define STATE_X 0
#define STATE_OUT 1
#define STATE_LINES 2
#define STATE_LENGTH 3 // at least one
#define STATE_SHARE 4

#define X $m0
#define OUT $m1
#define LINES $m2
#define LENGTH $m3
#define COUNT $m4
#define FIRST $m5
#define TOTAL $m6
#define NEXT $m7

BEGIN_KERNEL
  GET_WORKER FIRST
  ld32 SPARE, STATE(STATE_SHARE)
  mul FIRST, FIRST, SPARE
  ld32 LINES, STATE(STATE_LINES)
  sub LINES, LINES, FIRST
  min LINES, LINES, SPARE
  sub LINES, LINES, 1
  brneg LINES, .Ldone
  ld32 LENGTH, STATE(STATE_LENGTH)
  mul FIRST, FIRST, LENGTH
  shl FIRST, FIRST, 2
  ld32 X, STATE(STATE_X)
  add X, X, FIRST
  ld32 OUT, STATE(STATE_OUT)
  add OUT, OUT, FIRST
.Leach_line:
  LOAD_WORD TOTAL, $a0, X, 1
  STORE_WORD TOTAL, $a0, OUT, 1
  sub COUNT, LENGTH, 1
  REPEAT COUNT
    LOAD_WORD NEXT, $a1, X, 1
    COMBINE OPERATION, TOTAL, NEXT, $a0, $a1
    STORE_WORD TOTAL, $a0, OUT, 1
  END_REPEAT COUNT
  brnzdec LINES, .Leach_line
.Ldone:
END_KERNEL
