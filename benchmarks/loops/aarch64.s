// The same loops for QEMU. LOOP picks one, and PASSES says how often it goes round.
.arch armv8.2-a+fp16
.equ ELEMENTS, 6144

.bss
.balign 16
x:  .space 4 * ELEMENTS + 16
y:  .space 4 * ELEMENTS + 16

.text
.globl _start
_start:
    ldr x1, =PASSES

.if LOOP == 0                           // integer: a pass is nine instructions
    mov w0, 1
    mov w3, 0
1:  lsl w2, w0, 13
    eor w0, w0, w2
    lsr w2, w0, 17
    eor w0, w0, w2
    lsl w2, w0, 5
    eor w0, w0, w2
    add w3, w3, w0
    sub x1, x1, 1
    cbnz x1, 1b
.else
    ldr x2, =x                          // values that are normal both as halves and as singles
    ldr x3, =y
    ldr w4, =0x3e9a3555
    mov x5, ELEMENTS + 4
1:  str w4, [x2], 4
    str w4, [x3], 4
    sub x5, x5, 1
    cbnz x5, 1b
    fmov s4, 0.25
    fmov s5, 0.5
    fmov v6.4h, -0.125
1:  ldr x2, =x
    ldr x3, =y
.if LOOP == 1                           // axpy: a pass is ELEMENTS halves
    mov x5, ELEMENTS / 4
    fneg v6.4h, v6.4h
2:  ldr d0, [x2], 8
    ldr d1, [x3]
    fmul v0.4h, v0.4h, v6.4h
    fadd v0.4h, v0.4h, v1.4h
    str d0, [x3], 8
.else                                   // stencil: a pass is ELEMENTS singles
    mov x5, ELEMENTS
2:  ldr s0, [x2]
    ldr s1, [x2, 8]
    ldr s2, [x2, 4]
    fadd s0, s0, s1
    add x2, x2, 4
    fmul s0, s0, s4
    fmul s2, s2, s5
    fadd s0, s0, s2
    str s0, [x3], 4
.endif
    sub x5, x5, 1
    cbnz x5, 2b
    sub x1, x1, 1
    cbnz x1, 1b
.endif

    mov x0, 0
    mov x8, 93                          // exit
    svc 0
