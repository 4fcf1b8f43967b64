// The library's AMP matmul, again and again. State: its own, then passes (uint32).
.globl repeat_matmul
.supervisor
repeat_matmul:
    add $sp, $sp, -8
    st32 $lr, $sp, $mzero, 0
    ld32 $m3, $m0, $mzero, 4
    add $m3, $m3, -1
1:  call $lr, amp_matmul            // which leaves $m0 and $m3 alone
    brnzdec $m3, 1b
    ld32 $lr, $sp, $mzero, 0
    add $sp, $sp, 8
    br $lr
