// How the window kernel computes an item: HEIGHT rows from COLUMN, stored at OUT_POINTER.
//
// Floats arrive in $a0:1, and their totals are in $a4:7, in single precision.

// Packs of halves need not be widened first: plain sums go through the accumulators, and extremes
// are exact in half precision, starting from a NaN, which they ignore.
.set accumulates, 0
.set half_identity, 0
#if TYPE == FLOAT16 && (LANES > 1 || ALONG) && !SQUARED
.ifc OPERATION, add
  .set accumulates, 1
.endif
.ifc OPERATION, max
  .set half_identity, 0x7e00
.endif
.ifc OPERATION, min
  .set half_identity, 0x7e00
.endif
#endif

.macro PREPARE
  .if accumulates
    setzi $a0, 1 << CSR_W_FP_CLR__ZAACC__SHIFT
    uput $FP_CLR, $a0
  .endif
.endm

// The last instruction that needs a row: in a loop, it shares a bundle with the next row's load.
.macro AND_LOAD bytes, step, instruction:vararg
  .if !in_repeat
    \instruction
  .elseif \bytes == 8
    { ld64step $a0:1, $mzero, POINTER+=, \step; \instruction }
  .elseif \bytes == 4
    { ld32step $a0, $mzero, POINTER+=, \step; \instruction }
  .else
    { ldb16step $a0, $mzero, POINTER+=, \step; \instruction }
  .endif
.endm

// Combines a row of `bytes` bytes, now in `values`, into `totals`. `width` is f32 or f32v2.
.macro COMBINE width, operation, totals, values, bytes, step
  .if SQUARED
    AUX \width\()mul \values, \values, \values
  .endif
  .if \bytes
    AND_LOAD \bytes, \step, \width\operation \totals, \totals, \values
  .else
    AUX \width\operation \totals, \totals, \values
  .endif
.endm

.macro COMBINE_HALVES operation, step
  AND_LOAD 8, \step, f16v4\operation $a4:5, $a4:5, $a0:1
.endm

.macro TAKE_ROW bytes, step
  .if \bytes == BYTES(TYPE)
    .if TYPE == FLOAT16
      AUX f16tof32 $a0, $a0
    .endif
    COMBINE f32, OPERATION, $a4, $a0, \bytes, \step
  .elseif TYPE == FLOAT32
    COMBINE f32v2, OPERATION, $a4:5, $a0:1, 8, \step
  .elseif accumulates
    AND_LOAD 8, \step, f16v4acc $a0:1
  .elseif half_identity
    COMBINE_HALVES OPERATION, \step
  .else
    AUX f16v2tof32 $a2:3, $a0
    COMBINE f32v2, OPERATION, $a4:5, $a2:3, 0, 0
    AUX f16v2tof32 $a2:3, $a1
    COMBINE f32v2, OPERATION, $a6:7, $a2:3, 8, \step
  .endif
.endm

// COUNT rows of floats from POINTER, at least one, each `bytes` long and `step` lengths apart.
.macro TAKE_ROWS bytes, step
  .if \bytes == 8
    ld64step $a0:1, $mzero, POINTER+=, \step
  .elseif \bytes == 4
    ld32step $a0, $mzero, POINTER+=, \step
  .else
    ldb16step $a0, $mzero, POINTER+=, \step
  .endif
  sub COUNT, COUNT, 1
  REPEAT COUNT
    TAKE_ROW \bytes, \step
  END_REPEAT COUNT
  TAKE_ROW \bytes, \step
.endm

.macro BEGIN_PACKS
  .if half_identity
    setzi $a4, half_identity
    sort4x16lo $a4, $a4, $a4
    mov $a5, $a4
  .elseif !accumulates
    ld32 $a4, STATE(STATE_IDENTITY)
    mov $a5, $a4
    .if TYPE == FLOAT16
      mov $a6:7, $a4:5
    .endif
  .endif
.endm

// Reading the accumulators shifts zeros in, ready for the next item.
.macro END_PACKS
  .if accumulates
    f32v2gina $a4:5, $azeros, 0
    f32v2gina $a6:7, $azeros, 0
  .elseif half_identity
    f16v2tof32 $a6:7, $a5
    f16v2tof32 $a4:5, $a4
  .endif
.endm

.macro FOLD operation
  .if TYPE == FLOAT16
    f32v2\operation $a4:5, $a4:5, $a6:7
  .endif
  f32\operation $a4, $a4, $a5
.endm

.macro KEEP_add type, total, element
  MAIN add \total, \total, \element
.endm

.macro KEEP_mul type, total, element
  MAIN mul \total, \total, \element
.endm

.macro TAKE_INTEGER operation
  LOAD_INTEGER TYPE, ELEMENT, POINTER, ROW_STEP
  .if SQUARED
    MAIN mul ELEMENT, ELEMENT, ELEMENT
  .endif
  KEEP_\operation TYPE, TOTAL, ELEMENT
.endm

#define PACK_SHIFT (4 / BYTES(TYPE))

.macro ITEM
#if !IS_FLOAT(TYPE)
  mov POINTER, COLUMN
  mov COUNT, HEIGHT
  ld32 TOTAL, STATE(STATE_IDENTITY)
  REPEAT COUNT
    TAKE_INTEGER OPERATION
  END_REPEAT COUNT
  st32step TOTAL, $mzero, OUT_POINTER+=, 1
#elif ALONG
  // The aligned packs, then the elements after them (TOTAL) and before them (ELEMENT).
  sub ELEMENT, $mzero, COLUMN
  and ELEMENT, ELEMENT, 7
  add POINTER, COLUMN, ELEMENT
  shr ELEMENT, ELEMENT, BYTES(TYPE) / 2
  min ELEMENT, ELEMENT, HEIGHT
  sub COUNT, HEIGHT, ELEMENT
  and TOTAL, COUNT, (1 << PACK_SHIFT) - 1
  shr COUNT, COUNT, PACK_SHIFT
  BEGIN_PACKS
  brz COUNT, 1f
  TAKE_ROWS 8, 1
1:
  END_PACKS
  FOLD OPERATION
  brz TOTAL, 2f
  mov COUNT, TOTAL
  TAKE_ROWS BYTES(TYPE), 1
2:
  brz ELEMENT, 3f
  mov POINTER, COLUMN
  mov COUNT, ELEMENT
  TAKE_ROWS BYTES(TYPE), 1
3:
  st32step $a4, $mzero, OUT_POINTER+=, 1
#elif LANES == 1
  mov POINTER, COLUMN
  mov COUNT, HEIGHT
  ld32 $a4, STATE(STATE_IDENTITY)
  TAKE_ROWS BYTES(TYPE), ROW_STEP
  st32step $a4, $mzero, OUT_POINTER+=, 1
#else
  mov POINTER, COLUMN
  mov COUNT, HEIGHT
  BEGIN_PACKS
  TAKE_ROWS 8, ROW_STEP
  END_PACKS
  st64step $a4:5, $mzero, OUT_POINTER+=, 1
  .if LANES == 4
    st64step $a6:7, $mzero, OUT_POINTER+=, 1
  .endif
#endif
.endm
