// The algorithms of branching.h, on all six workers. State: a, b and out (pointers), n (uint32).
#define a m0
#define b m1
#define out m2
#define n m3

// Loads the state, and moves each pointer on by so many bytes for each item of the earlier workers.
.macro BEGIN name, a_bytes, b_bytes
.globl \name
.align 8
\name:
    ld32 $n, $mvertex_base, $mzero, 3
    get $m4, $WSR
    and $m4, $m4, 7
    mul $m4, $m4, $n
    SHARE $a, 0, \a_bytes
    SHARE $b, 1, \b_bytes
    SHARE $out, 2, 4
.endm

.macro SHARE pointer, field, bytes
    ld32 \pointer, $mvertex_base, $mzero, \field
    mul $m5, $m4, \bytes
    add \pointer, \pointer, $m5
.endm

#define sorted m0
#define below m1
#define item m4
#define other m5
#define test m6
BEGIN sort, 0, 0
    setzi $sorted, 1
.Linsert:
    add $below, $sorted, -1
    ld32 $item, $out, $mzero, $sorted
.Lshift:
    ld32 $other, $out, $mzero, $below
    cmpult $test, $item, $other
    brz $test, .Lplace
    add $test, $below, 1
    add $below, $below, -1
    stm32 $other, $out, $test
    brpos $below, .Lshift
.Lplace:
    add $sorted, $sorted, 1
    add $below, $below, 1
    cmpult $test, $sorted, $n
    stm32 $item, $out, $below
    brnz $test, .Linsert
    exitz $mzero

#define first m5
#define end m7
#define middle m8
BEGIN search, 0, 4
    add $n, $n, -1
.Lneedle:
    setzi $first, 0
    setzi $end, 2000
    ld32step $item, $mzero, $b+=, 1
.Lhalve:
    add $middle, $first, $end
    shr $middle, $middle, 1
    ld32 $test, $a, $mzero, $middle
    cmpult $test, $test, $item
    brnz $test, .Lupper
    mov $end, $middle
    bri .Lhalved
.Lupper:
    add $first, $middle, 1
.Lhalved:
    cmpult $test, $first, $end
    brnz $test, .Lhalve
    st32step $first, $mzero, $out+=, 1
    brnzdec $n, .Lneedle
    exitz $mzero

#define column m5
#define corner m7
#define score m8
#define above m9
#define rows m10
BEGIN align, 1, 1
    add $rows, $n, -1
.Lrow:
    setzi $column, 0
    setzi $corner, 0
    setzi $score, 0
    ldz8step $item, $mzero, $a+=, 1
.Lcell:
    ld32 $above, $out, $mzero, $column
    ldz8 $test, $b, $mzero, $column
    cmpne $test, $test, $item
    brnz $test, .Lmismatch
    add $score, $corner, 3
    bri .Lscored
.Lmismatch:
    max $score, $score, $above
    max $score, $score, $corner
    add $score, $score, -1
    brpos $score, .Lscored
    setzi $score, 0
.Lscored:
    mov $corner, $above
    stm32 $score, $out, $column
    add $column, $column, 1
    cmpult $test, $column, $n
    brnz $test, .Lcell
    brnzdec $rows, .Lrow
    exitz $mzero

#define entry m4
#define length m7
#define sum a0
#define term a1
BEGIN spmv, 0, 8
    add $n, $n, -1
.Lsum:
    ld32step $entry, $mzero, $b+=, 1
    ld32step $length, $mzero, $b+=, 1
    add $entry, $entry, 256
    shl $entry, $entry, 3
    zero $a0:1
    .align 8
    { rpt $length, 3                        ; fnop }
    { ld32step $column, $a, $entry+=, 1     ; f32add $sum, $sum, $term }
    { ld32step $a2, $a, $entry+=, 1         ; fnop }
    { ld32 $a3, $a, $mzero, $column         ; fnop }
    { nop                                   ; f32mul $term, $a2, $a3 }
    f32add $sum, $sum, $term
    st32step $sum, $mzero, $out+=, 1
    brnzdec $n, .Lsum
    exitz $mzero

#define steps m4
#define point a0:1
#define z a2:3
#define squares a4:5
#define limit a7
BEGIN mandelbrot, 4, 4
    { add $n, $n, -1                        ; or $limit, $azero, 0x40800000 }
.Lpoint:
    { ld32step $a0, $mzero, $a+=, 1         ; zero $z }
    ld32step $a1, $mzero, $b+=, 1
    setzi $steps, 200
.Lsquare:
    f32v2mul $squares, $z, $z
    f32add $a6, $a4, $a5
    f32cmplt $a6, $limit, $a6
    atom $test, $a6
    brnz $test, .Lescaped
    f32mul $a3, $a2, $a3
    f32sub $a2, $a4, $a5
    f32add $a3, $a3, $a3
    f32v2add $z, $z, $point
    brnzdec $steps, .Lsquare
.Lescaped:
    st32step $steps, $mzero, $out+=, 1
    brnzdec $n, .Lpoint
    exitz $mzero
