// The element-wise operations that take one element at a time, and their loop.
//
// Floats arrive in $a0 and $a2 and leave in $a4; integers and Booleans use the _INT registers.
// An operation may change its operands and SPARE.

// One word of the result.
.macro ONE_WORD
  .rept UNIT
    ONE_ELEMENT
  .endr
  .if UNIT > 1
    MAIN st32step WORD, $mzero, OUT_POINTER+=, 1
  .endif
.endm

// COUNT words, at least one.
.macro UNITS
  REPEAT COUNT
    ONE_WORD
  END_REPEAT COUNT
.endm

.macro WIDEN type, register
  .if \type == FLOAT16
    AUX f16tof32 \register, \register
  .endif
.endm

.macro COMPARE_FLOATS relation, other
  .if X_TYPE == FLOAT16
    AUX f16v2cmp\relation $a4, $a0, \other
  .else
    AUX f32cmp\relation $a4, $a0, \other
  .endif
  MAIN atom RESULT_INT, $a4
  MAIN and RESULT_INT, RESULT_INT, 1
.endm

.macro op_equal
  .if IS_FLOAT(X_TYPE)
    COMPARE_FLOATS eq, $a2
  .else
    MAIN cmpeq RESULT_INT, X_INT, Y_INT
  .endif
.endm

.macro op_not_equal
  .if IS_FLOAT(X_TYPE)
    COMPARE_FLOATS ne, $a2
  .else
    MAIN cmpne RESULT_INT, X_INT, Y_INT
  .endif
.endm

.macro op_less
  .if IS_FLOAT(X_TYPE)
    COMPARE_FLOATS lt, $a2
  .else
    LESS X_TYPE, RESULT_INT, X_INT, Y_INT
  .endif
.endm

.macro op_less_equal
  .if IS_FLOAT(X_TYPE)
    COMPARE_FLOATS le, $a2
  .else
    LESS X_TYPE, RESULT_INT, Y_INT, X_INT
    MAIN cmpeq RESULT_INT, RESULT_INT, 0
  .endif
.endm

// Whether the class of x is from `first` to `last`. Unlike a comparison, this raises no flag.
.macro IN_CLASSES first, last
  .if X_TYPE == FLOAT16
    AUX f16v2class $a4, $a0
  .else
    AUX f32class $a4, $a0
  .endif
  MAIN atom RESULT_INT, $a4
  MAIN and RESULT_INT, RESULT_INT, 0xff
  MAIN sub RESULT_INT, RESULT_INT, \first
  MAIN cmpult RESULT_INT, RESULT_INT, \last - \first + 1
.endm

.macro op_isnan
  IN_CLASSES TFPU_CLASS_SNAN, TFPU_CLASS_QNAN
.endm

.macro op_isinf
  IN_CLASSES TFPU_CLASS_NEG_INF, TFPU_CLASS_POS_INF
.endm

.macro op_isfinite
  IN_CLASSES TFPU_CLASS_NEG_ZERO, TFPU_CLASS_POS_NORM
.endm

.macro op_cast
  .if (OUT_TYPE == BOOL) && IS_FLOAT(X_TYPE)
    COMPARE_FLOATS ne, $azero
  .elseif OUT_TYPE == BOOL
    MAIN cmpne RESULT_INT, X_INT, $mzero
  .elseif IS_FLOAT(X_TYPE)
    WIDEN X_TYPE, $a0
    AUX f32int $a0, $a0, TFPU_ROUND_ZERO
    .if OUT_TYPE == UINT32
      AUX f32toui32 $a0, $a0
    .else
      AUX f32toi32 $a0, $a0
    .endif
    MAIN atom RESULT_INT, $a0
  .elseif IS_FLOAT(OUT_TYPE)
    MAIN st32 X_INT, SCRATCH(0)     // the only way from a main register to an auxiliary one
    MAIN ld32 $a0, SCRATCH(0)
    .if X_TYPE == UINT32
      AUX f32fromui32 $a4, $a0
    .else
      AUX f32fromi32 $a4, $a0
    .endif
    .if OUT_TYPE == FLOAT16
      AUX f32tof16 $a4, $a4
    .endif
  .else
    op_copy
  .endif
.endm

.macro op_copy
  MAIN mov RESULT_INT, X_INT
.endm

.macro op_fill
  MAIN mov RESULT_INT, Y_INT
.endm

.macro op_select
  MAIN mov RESULT_INT, Z_INT
  MAIN movnz RESULT_INT, X_INT, Y_INT
.endm

.macro op_and
  MAIN and RESULT_INT, X_INT, Y_INT
.endm

.macro op_or
  MAIN or RESULT_INT, X_INT, Y_INT
.endm

.macro op_xor
  MAIN xor RESULT_INT, X_INT, Y_INT
.endm

// The shift instructions take their distance modulo 32, where NumPy shifts every bit out.
.macro SHIFT instruction
  MAIN \instruction RESULT_INT, X_INT, Y_INT
  MAIN cmpult SPARE, Y_INT, 32
  MAIN mul RESULT_INT, RESULT_INT, SPARE
.endm

.macro op_left_shift
  SHIFT shl
.endm

.macro op_right_shift
  .if IS_SIGNED(X_TYPE)
    MAIN setzi RESULT_INT, 31
    KEEP_min UINT32, Y_INT, RESULT_INT
    MAIN shrs RESULT_INT, X_INT, Y_INT
  .else
    SHIFT shr
  .endif
.endm

.macro DRAW register
  AUX urand32 $a0
  MAIN atom \register, $a0
.endm

// y with probability x / 2^31, else 0.
.macro op_bernoulli
  DRAW RESULT_INT
  MAIN shr RESULT_INT, RESULT_INT, 1
  MAIN cmpult RESULT_INT, RESULT_INT, X_INT
  MAIN mul RESULT_INT, RESULT_INT, Y_INT
.endm

// y plus the top word of x times a random word, from the products of their halves.
.macro op_uniform
  DRAW Z_INT
  MAIN sort4x16lo RESULT_INT, Z_INT, $mzero
  MAIN sort4x16lo SPARE, X_INT, $mzero
  MAIN shr Z_INT, Z_INT, 16
  MAIN shr X_INT, X_INT, 16
  MAIN mul Z_POINTER, RESULT_INT, SPARE
  MAIN shr Z_POINTER, Z_POINTER, 16
  MAIN mul SPARE, SPARE, Z_INT
  MAIN add SPARE, SPARE, Z_POINTER
  MAIN mul RESULT_INT, RESULT_INT, X_INT
  MAIN sort4x16lo Z_POINTER, SPARE, $mzero
  MAIN add RESULT_INT, RESULT_INT, Z_POINTER
  MAIN shr RESULT_INT, RESULT_INT, 16
  MAIN shr SPARE, SPARE, 16
  MAIN mul X_INT, X_INT, Z_INT
  MAIN add RESULT_INT, RESULT_INT, SPARE
  MAIN add RESULT_INT, RESULT_INT, X_INT
  MAIN add RESULT_INT, RESULT_INT, Y_INT
.endm
