// The supervisor programs that start one vertex and wait for it.
//
// The host sets $m0 to the vertex state, $m1 to the entry and $sp. `run` and `runall` come first,
// so the counter at launch decides which worker starts.
//
// Each ends at a `sync 7`, from which the host never resumes it. ipusim: ignore-file[falls-off-end]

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
    sync 7

.globl __ipusim_launch_multi
__ipusim_launch_multi:
    runall $m1, $m0, 0
    sync 0
    sync 7

.globl __ipusim_launch_supervisor
.globl __ipusim_launch_return
__ipusim_launch_supervisor:
    setzi $lr, __ipusim_launch_return
    br $m1
__ipusim_launch_return:
    sync 0
    sync 7

// This is no launcher: it loads every AMP weight from the 256 bytes at $m0, for `fill`.
.globl __ipusim_launch_fill
__ipusim_launch_fill:
.set .Lweight, 0
#if __IPU_ARCH_VERSION__ == 1
#define AMP_SETS 1
#else
#define AMP_SETS 2
#endif
.rept AMP_SETS
    put $CCCSLOAD, $m0
  .rept 32
    ld64putcs .Lweight
    .set .Lweight, .Lweight + 1
  .endr
.endr
    sync 7
