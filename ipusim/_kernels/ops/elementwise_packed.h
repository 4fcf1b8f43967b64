// The element-wise operations on packs of floats, and their loop.
//
// An operation leaves its result in RESULT_PACK. It may change X_PACK, and Z_PACK if it has no z.

#if OUT_TYPE == FLOAT16
#define ON_PACK(operation) f16v4##operation
#else
#define ON_PACK(operation) f32v2##operation
#endif

// In the loop, an operation's first instructions share their bundles with the stores of the last
// result: a store sees the old value of a register that its bundle writes.
.set stores_due, 0

.macro DO instruction:vararg
  .if stores_due == 0
    AUX \instruction
  .elseif (stores_due == 1) && (PACK * BYTES(OUT_TYPE) == 16)
    { st64step $a6:7, $mzero, OUT_POINTER+=, 1; \instruction }
  .else
    { st64step RESULT_PACK, $mzero, OUT_POINTER+=, 1; \instruction }
  .endif
  .if stores_due
    .set stores_due, stores_due - 1
  .endif
.endm

.macro LOAD_PACK kind, pointer, pack
  .if ADVANCES(\kind)
    MAIN ld64step \pack, $mzero, \pointer+=, 1
  .endif
.endm

.macro LOAD_PACKS
  LOAD_PACK X_KIND, X_POINTER, X_PACK
  .if PACK * BYTES(X_TYPE) == 16
    LOAD_PACK X_KIND, X_POINTER, $a2:3
  .elseif !ADVANCES(X_KIND)
    LOAD_OPERAND X_KIND, X_TYPE, X_POINTER, X_INT, $a0, $a1
  .endif
  LOAD_PACK Y_KIND, Y_POINTER, Y_PACK
  LOAD_PACK Z_KIND, Z_POINTER, Z_PACK
.endm

// COUNT packs, at least one.
.macro UNITS
  .if !ADVANCES(Y_KIND)
    LOAD_OPERAND Y_KIND, Y_TYPE, Y_POINTER, Y_INT, $a2, $a3
  .endif
  .if !ADVANCES(Z_KIND)
    LOAD_OPERAND Z_KIND, Z_TYPE, Z_POINTER, Z_INT, $a6, $a7
  .endif
  LOAD_PACKS
  APPLY OPERATION
  sub COUNT, COUNT, 1
  REPEAT COUNT
    LOAD_PACKS
    .set stores_due, PACK * BYTES(OUT_TYPE) / 8
    APPLY OPERATION
  END_REPEAT COUNT
  st64step RESULT_PACK, $mzero, OUT_POINTER+=, 1
  .if PACK * BYTES(OUT_TYPE) == 16
    st64step $a6:7, $mzero, OUT_POINTER+=, 1
  .endif
.endm

// An instruction that takes one register at a time.
.macro ON_WORDS half, single
  .if OUT_TYPE == FLOAT16
    DO \half $a4, $a0
    DO \half $a5, $a1
  .else
    DO \single $a4, $a0
    DO \single $a5, $a1
  .endif
.endm

.macro ON_SINGLE instruction, mode, result, x, y
  .if Y_KIND != ABSENT
    DO \instruction \result, \x, \y
  .elseif \mode >= 0
    DO \instruction \result, \x, \mode
  .else
    DO \instruction \result, \x
  .endif
.endm

.macro ON_WIDENED instruction, mode, result, x, y
  DO f16v2tof32 $a4:5, \x
  .if Y_KIND != ABSENT
    DO f16v2tof32 $a6:7, \y
  .endif
  ON_SINGLE \instruction, \mode, $a4, $a4, $a6
  ON_SINGLE \instruction, \mode, $a5, $a5, $a7
  DO f32v2tof16 \result, $a4:5
.endm

// An instruction that exists for single precision only.
.macro ON_SINGLES instruction, mode=-1
  .if OUT_TYPE == FLOAT16
    ON_WIDENED \instruction, \mode, $a0, $a0, $a2
    ON_WIDENED \instruction, \mode, $a5, $a1, $a3
    DO mov $a4, $a0
  .else
    ON_SINGLE \instruction, \mode, $a4, $a0, $a2
    ON_SINGLE \instruction, \mode, $a5, $a1, $a3
  .endif
.endm

.macro op_copy
  DO mov RESULT_PACK, X_PACK
.endm

.macro op_fill
  DO mov RESULT_PACK, Y_PACK
.endm

.macro op_cast
  .if OUT_TYPE == FLOAT16
    DO f32v4tof16 RESULT_PACK, $a0:3
  .else
    DO f16v2tof32 $a4:5, $a0
    DO f16v2tof32 $a6:7, $a1
  .endif
.endm

// The chip converts an infinity to a half's NaN. This puts the infinities of a pair back, using
// that the top six bits of one are the same in both formats.
.macro KEEP_INFINITIES result, pair, low, high
  DO and $a6, \low, 0xfc000000
  DO and $a7, \high, 0xfc000000
  DO sort4x16hi $a6, $a6, $a7
  DO or $a7, $azero, 0x7f800000
  DO f32v2absmax \pair, \pair, $azeros
  DO f32v2cmpeq \pair, $a7:B, \pair
  DO sort4x16lo \low, \low, \high
  DO and $a6, $a6, \low
  DO andc \result, \result, \low
  DO or \result, \result, $a6
.endm

.macro op_narrow
  op_cast
  KEEP_INFINITIES $a4, $a0:1, $a0, $a1
  KEEP_INFINITIES $a5, $a2:3, $a2, $a3
.endm

.macro op_add
  DO ON_PACK(add) RESULT_PACK, X_PACK, Y_PACK
.endm

.macro op_sub
  DO ON_PACK(sub) RESULT_PACK, X_PACK, Y_PACK
.endm

.macro op_mul
  DO ON_PACK(mul) RESULT_PACK, X_PACK, Y_PACK
.endm

.macro op_max
  DO ON_PACK(max) RESULT_PACK, X_PACK, Y_PACK
.endm

.macro op_min
  DO ON_PACK(min) RESULT_PACK, X_PACK, Y_PACK
.endm

.macro op_div
  ON_SINGLES f32div
.endm

.macro op_abs
  DO ON_PACK(absmax) RESULT_PACK, X_PACK, X_PACK
.endm

.macro op_square
  DO ON_PACK(mul) RESULT_PACK, X_PACK, X_PACK
.endm

// y is 1.
.macro op_sign
  DO ON_PACK(cmpgt) RESULT_PACK, X_PACK, $azeros
  DO ON_PACK(cmplt) X_PACK, X_PACK, $azeros
  DO and64 RESULT_PACK, RESULT_PACK, Y_PACK
  DO and64 X_PACK, X_PACK, Y_PACK
  DO ON_PACK(sub) RESULT_PACK, RESULT_PACK, X_PACK
.endm

.macro op_exp
  ON_WORDS f16v2exp, f32exp
.endm

.macro op_exp2
  ON_WORDS f16v2exp2, f32exp2
.endm

.macro op_log
  ON_WORDS f16v2ln, f32ln
.endm

.macro op_log2
  ON_WORDS f16v2log2, f32log2
.endm

.macro op_tanh
  ON_WORDS f16v2tanh, f32tanh
.endm

.macro op_sigmoid
  ON_WORDS f16v2sigm, f32sigm
.endm

.macro op_sqrt
  ON_SINGLES f32sqrt
.endm

.macro op_rsqrt
  ON_SINGLES f32oorx
.endm

.macro op_reciprocal
  ON_SINGLES f32oox
.endm

.macro op_rint
  ON_SINGLES f32int, TFPU_ROUND_EVEN
.endm

.macro op_ceil
  ON_SINGLES f32int, TFPU_ROUND_POSINF
.endm

.macro op_floor
  ON_SINGLES f32int, TFPU_ROUND_NEGINF
.endm

.macro op_trunc
  ON_SINGLES f32int, TFPU_ROUND_ZERO
.endm

// In the gradients, x is the function's output, y the gradient that arrives and z is 1.
.macro op_relu_grad
  DO ON_PACK(cmpgt) RESULT_PACK, X_PACK, $azeros
  DO and64 RESULT_PACK, RESULT_PACK, Y_PACK
.endm

// Uniform over a width of x, from y. Rounding could reach the end, so z is the greatest result.
.macro op_uniform
  DO urand64 RESULT_PACK
  DO ON_PACK(sufromui) RESULT_PACK, RESULT_PACK
  DO ON_PACK(absadd) RESULT_PACK, RESULT_PACK, RESULT_PACK
  DO ON_PACK(mul) RESULT_PACK, RESULT_PACK, X_PACK
  DO ON_PACK(add) RESULT_PACK, RESULT_PACK, Y_PACK
  DO ON_PACK(min) RESULT_PACK, RESULT_PACK, Z_PACK
.endm

// Normal with deviation y about z. The hardware draws multiples of 1/32; x is that step, and a
// uniform number of its width fills the gaps.
.macro op_normal
  DO urand64 RESULT_PACK
  DO ON_PACK(sufromui) RESULT_PACK, RESULT_PACK
  DO ON_PACK(mul) X_PACK, X_PACK, RESULT_PACK
  .if OUT_TYPE == FLOAT16
    DO f16v2grand $a4
    DO f16v2grand $a5
  .else
    DO f32v2grand RESULT_PACK
  .endif
  DO ON_PACK(add) RESULT_PACK, RESULT_PACK, X_PACK
  DO ON_PACK(mul) RESULT_PACK, RESULT_PACK, Y_PACK
  DO ON_PACK(add) RESULT_PACK, RESULT_PACK, Z_PACK
.endm
