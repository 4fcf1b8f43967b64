// Eight integer instructions a pass, on all six workers. State: seed (uint32), passes (uint32).
.globl integer
integer:
    ld32 $m0, $mvertex_base, $mzero, 0
    ld32 $m1, $mvertex_base, $mzero, 1
    add $m1, $m1, -1
    setzi $m3, 0
1:  shl $m2, $m0, 13
    xor $m0, $m0, $m2
    shr $m2, $m0, 17
    xor $m0, $m0, $m2
    shl $m2, $m0, 5
    xor $m0, $m0, $m2
    add $m3, $m3, $m0
    brnzdec $m1, 1b
    exitz $mzero

// The same, but its last step is one of two, chosen by the data: tiles with different seeds part
// at once. Either way a pass is eight instructions.
.globl branching
branching:
    ld32 $m0, $mvertex_base, $mzero, 0
    ld32 $m1, $mvertex_base, $mzero, 1
    add $m1, $m1, -1
    setzi $m3, 0
1:  shl $m2, $m0, 13
    xor $m0, $m0, $m2
    shr $m2, $m0, 17
    xor $m0, $m0, $m2
    and $m2, $m1, 31
    brneg $m0, 2f
    add $m3, $m3, $m0
    brnzdec $m1, 1b
    exitz $mzero
2:  sub $m3, $m3, $m2
    brnzdec $m1, 1b
    exitz $mzero
