// The supervisor programs that start one vertex and wait for it.
//
// The host sets $m0 to the vertex state, $m1 to the entry and $sp. `run` and `runall` come first,
// so the counter at launch decides which worker starts.
//
// Each ends at a `sync 1`, from which the host never resumes it. ipusim: ignore-file[falls-off-end]

.section .text.__ipusim_launch, "ax", @progbits
.supervisor
.p2align 2

// The vertex's code comes just before this, and must not fall into a launcher.
    trap 0

// Here $m0 is the state's offset from the start of memory, as `run` wants it.
.globl __ipusim_launch_worker
__ipusim_launch_worker:
    run $m1, $m0, 0
    sync 0
    sync 1

.globl __ipusim_launch_multi
__ipusim_launch_multi:
    runall $m1, $m0, 0
    sync 0
    sync 1

.globl __ipusim_launch_supervisor
.globl __ipusim_launch_return
__ipusim_launch_supervisor:
    setzi $lr, __ipusim_launch_return
    br $m1
__ipusim_launch_return:
    sync 0
    sync 1
