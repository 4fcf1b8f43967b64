// Copies within a tile. A multi vertex: the state holds, for each worker, the address of its list
// of descriptors. No two workers write to the same word.
//
// A descriptor is (u32 handler, u32 source, u32 destination, u16 count, u16 rows - 1,
// s32 source step, s32 destination step). A word of zero closes the list.
//
//   rows_*   copies `rows` rows of `count` units. The steps are the bytes from where one row
//            leaves its pointer to the start of the next.
//   each_*   copies `count` single units. The steps are strides: the source's in units, and the
//            destination's in words or, for each_64, in units.

#define LIST        $m0
#define HANDLER     $m1
#define SOURCE      $m2
#define DESTINATION $m3
#define COUNT       $m4
#define ROWS        $m5
#define SOURCE_STEP $m6
#define DESTINATION_STEP $m7

.section .text.__ipusim_copy, "ax", @progbits
.worker
.p2align 3

.globl __ipusim_copy
__ipusim_copy:
    get $m1, $WSR
    and $m1, $m1, 7
    ld32 LIST, $mvertex_base, $mzero, $m1
.Lnext:
    ld32 HANDLER, LIST, $mzero, 0
    brz HANDLER, .Lend
    ld32 SOURCE, LIST, $mzero, 1
    ld32 DESTINATION, LIST, $mzero, 2
    ldz16 COUNT, LIST, $mzero, 6
    ldz16 ROWS, LIST, $mzero, 7
    ld32 SOURCE_STEP, LIST, $mzero, 4
    ld32 DESTINATION_STEP, LIST, $mzero, 5
    add LIST, LIST, 24
    br HANDLER
.Lend:
    exitz $mzero

// Starts a handler so that its `rpt` body, `before` instructions later, is 8-byte aligned.
.macro HANDLE name before
    .p2align 3
    .if \before & 1
        nop
    .endif
    .globl __ipusim_copy_\name
    __ipusim_copy_\name:
.endm

.macro NEXT_ROW name
    add SOURCE, SOURCE, SOURCE_STEP
    add DESTINATION, DESTINATION, DESTINATION_STEP
    brnzdec ROWS, __ipusim_copy_\name
    bri .Lnext
.endm

// The two ends lie in different memory elements, so a load and a store share each turn.
// COUNT is one less than the units, and only the source pointer moves, by one unit.
HANDLE rows_paced 3
    ld64step $a0:1, $mzero, SOURCE+=, 1
    tapack $m8:9, SOURCE, $mzero, DESTINATION
    rpt COUNT, 0
    { ldst64pace $a0:1, $a0:1, $m8:9+=, $mzero, 0 ; fnop }
    st64pace $a0:1, $m8:9+=, $mzero, 0
    NEXT_ROW rows_paced

HANDLE rows_64 1
    rpt COUNT, 1
    { ld64step $a0:1, $mzero, SOURCE+=, 1 ; fnop }
    { st64step $a0:1, $mzero, DESTINATION+=, 1 ; fnop }
    NEXT_ROW rows_64

// The source starts in the middle of a unit, so each store joins halves of two loads. The first
// and last loads are single words, to read nothing outside the row. COUNT is two less than the units.
HANDLE rows_rolled 4
    ld32step $a1, $mzero, SOURCE+=, 1
    ld64step $a2:3, $mzero, SOURCE+=, 1
    roll32 $a4:5, $a0:1, $a2:3
    rpt COUNT, 1
    { ld64step $a2:3, $mzero, SOURCE+=, 1 ; mov $a0:1, $a2:3 }
    { st64step $a4:5, $mzero, DESTINATION+=, 1 ; roll32 $a4:5, $a0:1, $a2:3 }
    { ld32step $a2, $mzero, SOURCE+=, 1 ; mov $a0:1, $a2:3 }
    { st64step $a4:5, $mzero, DESTINATION+=, 1 ; roll32 $a4:5, $a0:1, $a2:3 }
    st64step $a4:5, $mzero, DESTINATION+=, 1
    NEXT_ROW rows_rolled

HANDLE rows_32 1
    rpt COUNT, 1
    { ld32step $a0, $mzero, SOURCE+=, 1 ; fnop }
    { st32step $a0, $mzero, DESTINATION+=, 1 ; fnop }
    NEXT_ROW rows_32

// Whole words from a source that starts 1, 2 or 3 bytes into the word at SOURCE.
.macro SHIFTED name roll
HANDLE \name 2
    ld32step $m8, $mzero, SOURCE+=, 1
    rpt COUNT, 3
    { ld32step $m9, $mzero, SOURCE+=, 1 ; fnop }
    { \roll $m8, $m8, $m9 ; fnop }
    { st32step $m8, $mzero, DESTINATION+=, 1 ; fnop }
    { mov $m8, $m9 ; fnop }
    NEXT_ROW \name
.endm

SHIFTED rows_shifted_1 roll8r
SHIFTED rows_shifted_2 roll16
SHIFTED rows_shifted_3 roll8l

HANDLE each_64 1
    rpt COUNT, 1
    { ld64step $a0:1, $mzero, SOURCE+=, SOURCE_STEP ; fnop }
    { st64step $a0:1, $mzero, DESTINATION+=, DESTINATION_STEP ; fnop }
    bri .Lnext

HANDLE each_32 1
    rpt COUNT, 1
    { ld32step $a0, $mzero, SOURCE+=, SOURCE_STEP ; fnop }
    { st32step $a0, $mzero, DESTINATION+=, DESTINATION_STEP ; fnop }
    bri .Lnext

// Stores are whole words, so less than a word is merged into the word at DESTINATION.
// `at` is the byte of that word where it goes.
.macro HALF at other low high
HANDLE each_16_at_\at 1
    rpt COUNT, 3
    { ldz16step $m8, $mzero, SOURCE+=, SOURCE_STEP ; fnop }
    { ldz16 $m9, DESTINATION, $mzero, \other ; fnop }
    { sort4x16lo $m8, \low, \high ; fnop }
    { stm32step $m8, DESTINATION+=, DESTINATION_STEP ; fnop }
    bri .Lnext
.endm

HALF 0, 1, $m8, $m9
HALF 2, 0, $m9, $m8

// Rotates the word four times, and takes in the new byte as the old one drops out.
.macro BYTE at
HANDLE each_8_at_\at 1
    rpt COUNT, 6
    { ldz8step $m8, $mzero, SOURCE+=, SOURCE_STEP ; fnop }
    { ld32 $m9, DESTINATION, $mzero, 0 ; fnop }
    .irp turn, 0, 1, 2, 3
        .if \turn == \at
            { roll8r $m9, $m9, $m8 ; fnop }
        .else
            { roll8r $m9, $m9, $m9 ; fnop }
        .endif
    .endr
    { stm32step $m9, DESTINATION+=, DESTINATION_STEP ; fnop }
    bri .Lnext
.endm

BYTE 0
BYTE 1
BYTE 2
BYTE 3
