// out[i] = a * (in[i] + in[i + 2]) + b * in[i + 1], one element at a time as a compiler writes it.
// Worker w takes elements w, w + 6... State: in, out (float*), n / 6, sweeps (uint32), a, b (float).
.globl stencil
stencil:
    get $m6, $WSR
    and $m6, $m6, 7
    shl $m6, $m6, 2
    ld32 $m5, $m13, $m15, 3
    ld32 $a4, $m13, $m15, 4
    ld32 $a5, $m13, $m15, 5
    add $m5, $m5, -1
1:  ld32 $m0, $m13, $m15, 0
    ld32 $m1, $m13, $m15, 1
    ld32 $m2, $m13, $m15, 2
    add $m0, $m0, $m6
    add $m1, $m1, $m6
    add $m2, $m2, -1
2:  ld32 $a0, $m0, $m15, 0
    ld32 $a1, $m0, $m15, 2
    {
        ld32 $a2, $m0, $m15, 1
        f32add $a0, $a0, $a1
    }
    {
        add $m0, $m0, 24
        f32mul $a0, $a0, $a4
    }
    f32mul $a2, $a2, $a5
    f32add $a0, $a0, $a2
    st32step $a0, $m15, $m1+=, 6
    brnzdec $m2, 2b
    brnzdec $m5, 1b
    exitz $m15
