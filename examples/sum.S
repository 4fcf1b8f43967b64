// *out = the sum of a vector of floats.
// State: in (a span: pointer and length), out (a pointer).

#define IN     $m0
#define LENGTH $m1
#define OUT    $m2

.text
.worker
.allow_optimizations
.globl sum
.type sum, @function
.p2align 3
sum:
    ld32 IN, $mvertex_base, $mzero, 0
    ld32 LENGTH, $mvertex_base, $mzero, 1
    { ld32 OUT, $mvertex_base, $mzero, 2 ; zero $a0:1 }
    // Each pass adds the value that the pass before has loaded.
    { rpt LENGTH, 0 ; fnop }
    { ld32step $a1, $mzero, IN+=, 1 ; f32add $a0, $a0, $a1 }
    f32add $a0, $a0, $a1
    st32 $a0, OUT, $mzero, 0
    exitz $mzero
.size sum, . - sum
