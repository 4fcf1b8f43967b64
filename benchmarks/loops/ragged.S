// Adds up a row on one worker. State: row (pointer and length), total (pointer).
.globl add_up
add_up:
    ld32 $m0, $mvertex_base, $mzero, 0
    ld32 $m1, $mvertex_base, $mzero, 1
    ld32 $m2, $mvertex_base, $mzero, 2
    zero $a0
    add $m1, $m1, -1
1:  ld32step $a1, $mzero, $m0+=, 1
    f32add $a0, $a0, $a1
    brnzdec $m1, 1b
    st32 $a0, $m2, $mzero, 0
    exitz $mzero
