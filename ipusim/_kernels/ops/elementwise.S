// out[i] = OPERATION(x[i], y[i], z[i]) for `count` elements.
//
// The main loop takes one unit at a time: PACK floats in 64-bit registers, or where PACK is 0, the
// elements of one word of the result. Each worker has a run of `share` units. The elements left
// over count as one more unit and are taken one by one, so no two workers write the same word and
// no lane ever holds junk.

#ifndef NAME
#define NAME elementwise_add
#define OPERATION add
#define PACK 4
#define PACED 1
#define OUT_TYPE FLOAT16
#define X_TYPE FLOAT16
#define X_KIND VECTOR
#define Y_TYPE FLOAT16
#define Y_KIND VECTOR
#define Z_TYPE 0
#define Z_KIND ABSENT
#define INTERLEAVED_BASE 0x80000
#endif

#include "common.h"

// The kinds of operand.
#define ABSENT 0
#define VECTOR 1   // its field points at `count` elements
#define OUTPUT 2   // the elements that `out` held
#define SCALAR 3   // its field points at one element
#define VALUE 4    // its field holds one element
#define REPEATED 5 // x alone: each element serves `period` units, the first of them `phase` fewer

#define ADVANCES(kind) (((kind) == VECTOR) || ((kind) == OUTPUT))

#define STATE_OUT 0
#define STATE_COUNT 1
#define STATE_SHARE 2
#define STATE_X 3
#define STATE_Y 4
#define STATE_Z 5
#define STATE_PERIOD 4
#define STATE_PHASE 5
#define STATE_SHARE_PERIODS 6 // share / period
#define STATE_SHARE_PHASE 7   // share % period

#define X_POINTER $m0
#define Y_POINTER $m1
#define Z_POINTER $m2
#define OUT_POINTER $m3
#define COUNT $m4
#define PERIOD Y_POINTER
#define PHASE Z_POINTER

// Integers are in the main registers, and floats in the auxiliary ones.
#define X_INT $m5
#define Y_INT $m6
#define Z_INT $m7
#define RESULT_INT $m8
#define WORD $m9
#define X_PACK $a0:1
#define Y_PACK $a2:3
#define Z_PACK $a6:7
#define RESULT_PACK $a4:5

#if PACK
#define UNIT PACK
#include "elementwise_packed.h"
#else
#define UNIT (4 / BYTES(OUT_TYPE))
#include "elementwise_single.h"
#endif

#if PACED
#include "elementwise_paced.h"
#endif

.macro APPLY operation
  op_\operation
.endm

// Points at the operand of unit `first`.
.macro FIND_OPERAND kind, type, field, pointer, first
  .if \kind == VALUE
    add \pointer, $mvertex_base, 4 * \field
  .elseif \kind == OUTPUT
    mov \pointer, OUT_POINTER
  .elseif \kind != ABSENT
    ld32 \pointer, STATE(\field)
  .endif
  .if \kind == VECTOR
    mul TEMP, \first, UNIT * BYTES(\type)
    add \pointer, \pointer, TEMP
  .endif
.endm

// Moves a repeated operand on by one share for each earlier worker. It has no branches, since
// tiles differ in their phase.
.macro FIND_REPEATED worker
  ld32 PERIOD, STATE(STATE_PERIOD)
  ld32 PHASE, STATE(STATE_PHASE)
  ld32 X_INT, STATE(STATE_SHARE_PERIODS)
  mul X_INT, X_INT, \worker
  ld32 Y_INT, STATE(STATE_SHARE_PHASE)
  REPEAT \worker
    MAIN add PHASE, PHASE, Y_INT
    MAIN cmpult SPARE, PHASE, PERIOD
    MAIN cmpeq SPARE, SPARE, 0
    MAIN add X_INT, X_INT, SPARE
    MAIN mul SPARE, SPARE, PERIOD
    MAIN sub PHASE, PHASE, SPARE
  END_REPEAT \worker
  mul X_INT, X_INT, BYTES(X_TYPE)
  add X_POINTER, X_POINTER, X_INT
.endm

// Loads one element, a float into every lane of a pair, and moves `pointer` on by `step` elements.
.macro LOAD_ELEMENT type, pointer, step, integer, low, high
  .if !IS_FLOAT(\type)
    LOAD_INTEGER \type, \integer, \pointer, \step
  .else
    .if \type == FLOAT16
      MAIN ldb16step \low, $mzero, \pointer+=, \step
    .else
      MAIN ld32step \low, $mzero, \pointer+=, \step
    .endif
    .if PACK
      AUX mov \high, \low
    .endif
  .endif
.endm

.macro LOAD_OPERAND kind, type, pointer, integer, low, high
  .if ADVANCES(\kind)
    LOAD_ELEMENT \type, \pointer, 1, \integer, \low, \high
  .elseif \kind == REPEATED
    MAIN add PHASE, PHASE, 1
    MAIN cmpeq SPARE, PHASE, PERIOD
    MAIN movnz PHASE, SPARE, $mzero
    LOAD_ELEMENT \type, \pointer, SPARE, \integer, \low, \high
  .elseif \kind != ABSENT
    LOAD_ELEMENT \type, \pointer, 0, \integer, \low, \high
  .endif
.endm

// Computes one element. A word is stored at once, and anything smaller is shifted into WORD.
.macro ONE_ELEMENT
  LOAD_OPERAND X_KIND, X_TYPE, X_POINTER, X_INT, $a0, $a1
  LOAD_OPERAND Y_KIND, Y_TYPE, Y_POINTER, Y_INT, $a2, $a3
  LOAD_OPERAND Z_KIND, Z_TYPE, Z_POINTER, Z_INT, $a6, $a7
  .if PACK * BYTES(X_TYPE) == 16
    AUX mov $a2:3, $a0:1
  .endif
  APPLY OPERATION
  .if OUT_TYPE == FLOAT32
    MAIN st32step $a4, $mzero, OUT_POINTER+=, 1
  .elseif BYTES(OUT_TYPE) == 4
    MAIN st32step RESULT_INT, $mzero, OUT_POINTER+=, 1
  .else
    .if OUT_TYPE == FLOAT16
      MAIN atom RESULT_INT, $a4
    .endif
    SHIFT_IN BYTES(OUT_TYPE), WORD, RESULT_INT
  .endif
.endm

// The last COUNT elements, at least one. The rest of their last word keeps its contents.
.macro LEFT_OVER
  .if BYTES(OUT_TYPE) == 4
    sub COUNT, COUNT, 1
1:
    ONE_ELEMENT
    brnzdec COUNT, 1b
  .else
1:
    brz COUNT, 2f
    ONE_ELEMENT
    sub COUNT, COUNT, 1
    bri 3f
2:
    LOAD_INTEGER (0x30 + BYTES(OUT_TYPE)), RESULT_INT, OUT_POINTER, 0
    SHIFT_IN BYTES(OUT_TYPE), WORD, RESULT_INT
3:
    add OUT_POINTER, OUT_POINTER, BYTES(OUT_TYPE)
    and TEMP, OUT_POINTER, 3
    brnz TEMP, 1b
    sub TEMP, OUT_POINTER, 4
    st32 WORD, TEMP, $mzero, 0
    brnz COUNT, 1b
  .endif
.endm

// Leaves this worker's first unit in RESULT_INT, the whole units from there in COUNT, and the
// share in SPARE.
.macro FIND_SHARE
  GET_WORKER WORD
  ld32 SPARE, STATE(STATE_SHARE)
  mul RESULT_INT, SPARE, WORD
  ld32 COUNT, STATE(STATE_COUNT)
  .if UNIT > 1
    shr COUNT, COUNT, UNIT / 2
  .endif
  sub COUNT, COUNT, RESULT_INT
.endm

BEGIN_KERNEL
  FIND_SHARE
  brneg COUNT, .Ldone
  min COUNT, COUNT, SPARE
  FIND_OPERAND VECTOR, OUT_TYPE, STATE_OUT, OUT_POINTER, RESULT_INT
  FIND_OPERAND X_KIND, X_TYPE, STATE_X, X_POINTER, RESULT_INT
  FIND_OPERAND Y_KIND, Y_TYPE, STATE_Y, Y_POINTER, RESULT_INT
  FIND_OPERAND Z_KIND, Z_TYPE, STATE_Z, Z_POINTER, RESULT_INT
#if X_KIND == REPEATED
  FIND_REPEATED WORD
#endif
#if PACED
  PACED_UNITS
#endif
  brz COUNT, .Lleft_over
  UNITS
.Lleft_over:
#if UNIT > 1
  ld32 Z_INT, STATE(STATE_COUNT)
  and Z_INT, Z_INT, UNIT - 1
  brz Z_INT, .Ldone
  FIND_SHARE
  cmpult TEMP, COUNT, SPARE
  brz TEMP, .Ldone
  mov COUNT, Z_INT
  LEFT_OVER
#endif
.Ldone:
END_KERNEL
