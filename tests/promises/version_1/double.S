.globl double                            // state: x (float*), n (uint32)
double:
    ld32 $m0, $mvertex_base, 0
    ld32 $m1, $mvertex_base, 1
    add  $m1, $m1, -1
1:  ld32 $a0, $m0, 0
    f32add $a0, $a0, $a0
    st32step $a0, $mzero, $m0+=, 1
    brnzdec $m1, 1b
    exitz $mzero
