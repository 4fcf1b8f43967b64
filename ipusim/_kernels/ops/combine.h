// Loads, combines and stores single words of TYPE, which is FLOAT32, INT32 or UINT32. Each macro
// takes a main register for an integer and an auxiliary one for a float.

.macro LOAD_WORD integer, float, pointer, step
  .if IS_FLOAT(TYPE)
    MAIN ld32step \float, $mzero, \pointer+=, \step
  .else
    MAIN ld32step \integer, $mzero, \pointer+=, \step
  .endif
.endm

.macro STORE_WORD integer, float, pointer, step
  .if IS_FLOAT(TYPE)
    MAIN st32step \float, $mzero, \pointer+=, \step
  .else
    MAIN st32step \integer, $mzero, \pointer+=, \step
  .endif
.endm

.macro KEEP_add type, kept, other
  MAIN add \kept, \kept, \other
.endm

.macro KEEP_mul type, kept, other
  MAIN mul \kept, \kept, \other
.endm

// For integers only, since it just moves bits.
.macro KEEP_set type, kept, other
  MAIN mov \kept, \other
.endm

.macro COMBINE operation, kept, other, kept_float, other_float
  .if IS_FLOAT(TYPE)
    AUX f32\operation \kept_float, \kept_float, \other_float
  .else
    KEEP_\operation TYPE, \kept, \other
  .endif
.endm
