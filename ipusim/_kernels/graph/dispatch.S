// The supervisor program that runs one tile's share of a compute set.
//
// $m0 points at a table of records (handler, entry, state), one for each vertex and one more to end
// it. Vertices that need the whole tile come first and run in turn. Worker vertices come last, and
// each takes the next slot that falls free.
//
// ipusim: ignore-file[falls-off-end] The last sync ends the step, and nothing runs after it.

#define STATE   $m0
#define ENTRY   $m1
#define HANDLER $m2
#define MORE    $m3
#define NEXT    $m9   // a supervisor vertex preserves it

.section .text.__ipusim_dispatch, "ax", @progbits
.supervisor
.p2align 2

.globl __ipusim_dispatch
__ipusim_dispatch:
    ld32 HANDLER, $m0, $mzero, 0
    ld32 ENTRY, $m0, $mzero, 1
    add NEXT, $m0, 12
    ld32 STATE, $m0, $mzero, 2
    br HANDLER

.globl __ipusim_dispatch_supervisor
__ipusim_dispatch_supervisor:
    st32 NEXT, $sp, $mzero, 0   // in the scratch area, where a fault report finds the vertex
    setzi $lr, __ipusim_dispatch_return
    br ENTRY

.globl __ipusim_dispatch_multi
.globl __ipusim_dispatch_return
__ipusim_dispatch_multi:
    runall ENTRY, STATE, 0
__ipusim_dispatch_return:
    ld32 HANDLER, NEXT, $mzero, 0
    ld32 ENTRY, NEXT, $mzero, 1
    ld32 STATE, NEXT, $mzero, 2
    add NEXT, NEXT, 12
    sync 0
    br HANDLER

// Later records need no handler, so the next one says how many more workers there are. Their states
// are offsets from the start of memory, as `run` wants them.
.globl __ipusim_dispatch_worker
__ipusim_dispatch_worker:
    ld32 MORE, NEXT, $mzero, 0
1:
    run ENTRY, STATE, 0
    ld32 ENTRY, NEXT, $mzero, 1
    ld32 STATE, NEXT, $mzero, 2
    add NEXT, NEXT, 12
    brnzdec MORE, 1b
2:
    sync 0

.globl __ipusim_dispatch_end
__ipusim_dispatch_end:
    sync 7

// A tile with only one vertex starts at one of these, and needs no handler.
.globl __ipusim_dispatch_supervisor_alone
__ipusim_dispatch_supervisor_alone:
    add NEXT, $m0, 12
    ld32 ENTRY, $m0, $mzero, 1
    ld32 STATE, $m0, $mzero, 2
    setzi $lr, 2b
    nop                         // two of these cost less than the store's replay
    nop
    st32 NEXT, $sp, $mzero, 0
    br ENTRY

.macro ALONE kind, launch
.globl __ipusim_dispatch_\kind\()_alone
__ipusim_dispatch_\kind\()_alone:
    ld32 ENTRY, $m0, $mzero, 1
    ld32 STATE, $m0, $mzero, 2
    \launch ENTRY, STATE, 0
    sync 0
    sync 7
.endm

ALONE multi, runall
ALONE worker, run
