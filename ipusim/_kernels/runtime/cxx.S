// What C++ code expects of its runtime, on a tile that has no heap and no exceptions.

#include "routine.h"

ROUTINE __cxa_pure_virtual
  trap 0
  bri __cxa_pure_virtual
END __cxa_pure_virtual

// This is std::terminate.
ROUTINE _ZSt9terminatev
  trap 0
  bri _ZSt9terminatev
END _ZSt9terminatev

// `new (std::nothrow)` always fails, so algorithms such as std::stable_sort work in place.
ESTIMATED _ZnwjRKSt9nothrow_t
  setzi $m0, 0
  br $lr
END _ZnwjRKSt9nothrow_t

.section .rodata._ZSt7nothrow, "a", @progbits
.globl _ZSt7nothrow
_ZSt7nothrow:
  .byte 0

// Every virtual destructor names one of these two forms of operator delete. Only null is valid.
.macro DELETE name
  brz $m0, 1f
  trap 0
1:
  br $lr
END \name
.endm

ROUTINE _ZdlPv
DELETE _ZdlPv

ROUTINE _ZdlPvj
DELETE _ZdlPvj
