// out = a * x + y, again and again, on all six workers.
// State: x, y and out (pointers), groups of 48 bytes and passes (uint32), a (8 bytes).
.macro AXPY name, multiply, add
.globl \name
.align 8
\name:
    .irp field, 0, 1, 2, 3, 4
    ld32 $m\field, $mvertex_base, $mzero, \field
    .endr
    ld64 $a6:7, $mvertex_base, $mzero, 3
    get $m5, $WSR
    and $m5, $m5, 7
    add $m4, $m4, -1
1:  shl $m6, $m5, 3
    .align 8
    { rpt $m3, 3                        ; fnop }
    { ld64 $a0:1, $m0, $m6, 0           ; fnop }
    { ld64 $a2:3, $m1, $m6, 0           ; \multiply $a0:1, $a6:7, $a0:1 }
    { nop                               ; \add $a0:1, $a0:1, $a2:3 }
    { st64step $a0:1, $m2, $m6+=, 6     ; fnop }
    brnzdec $m4, 1b
    exitz $mzero
.endm

AXPY float16, f16v4mul, f16v4add
AXPY float32, f32v2mul, f32v2add
