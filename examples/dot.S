// *out = the dot product of two vectors of floats, two elements a turn.
// State: a (a span: pointer and length), b, out (pointers).
// a and b are 8-byte aligned and lie in different memory elements.

#define A      $m0
#define B      $m1
#define LENGTH $m2
#define PAIRS  $m3
#define OUT    $m4

.text
.worker
.allow_optimizations
.globl dot
.type dot, @function
.p2align 3
dot:
    { ld32 A, $mvertex_base, $mzero, 0 ; setzi $a4, 8 }
    { ld32 LENGTH, $mvertex_base, $mzero, 1 ; uput $FP_CLR, $a4 }   // clears the accumulators
    { ld32 B, $mvertex_base, $mzero, 2 ; zero $a0:1 }
    { shr PAIRS, LENGTH, 1 ; zero $a2:3 }
    // Each pass multiplies the pairs that the pass before has loaded.
    { rpt PAIRS, 0 ; fnop }
    { ld2x64pace $a0:1, $a2:3, $m0:1+=, $mzero, 0 ; f32v2mac $a0:1, $a2:3 }
    { and LENGTH, LENGTH, 1 ; f32v2mac $a0:1, $a2:3 }
    brz LENGTH, 1f
    ld32 $a0, A, $mzero, 0
    ld32 $a2, B, $mzero, 0
    f32mac $a0, $a2
1:
    { ld32 OUT, $mvertex_base, $mzero, 3 ; f32v2gina $a0:1, $azeros, 0 }
    f32add $a0, $a0, $a1
    st32 $a0, OUT, $mzero, 0
    exitz $mzero
.size dot, . - dot
