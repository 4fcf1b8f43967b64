// Stores of less than a word, and of misaligned values. $m0 is the address.
//
// The tile stores whole words, so each routine loads, merges and stores, and undoes what another
// worker writes to the word in between. The first three load and store in the same turns as
// Graphcore's, and so lose the same races.

#include "routine.h"

// The low half of $m1, from a worker or the supervisor. Changes only $m0, $m2 and $m3.
ROUTINE __st16
  andc $m2, $m0, 2
  ld32 $m3, $m2, $mzero, 0
  and $m0, $m0, 2
  brnz $m0, 1f
  swap16 $m3, $m3
  sort4x16lo $m3, $m1, $m3
  st32 $m3, $m2, $mzero, 0
  br $lr
1:
  sort4x16lo $m3, $m3, $m1
  st32 $m3, $m2, $mzero, 0
  br $lr
END __st16

// The low half of $a0. Changes only $m0, $m1 and $a1.
ROUTINE __st16f
  andc $m1, $m0, 2
  ld32 $a1, $m1, $mzero, 0
  and $m0, $m0, 2
  brnz $m0, 1f
  swap16 $a1, $a1
  sort4x16lo $a1, $a0, $a1
  st32 $a1, $m1, $mzero, 0
  br $lr
1:
  sort4x16lo $a1, $a1, $a0
  st32 $a1, $m1, $mzero, 0
  br $lr
END __st16f

// The low byte of $m1, from a worker or the supervisor. Changes only $m0 to $m3.
ROUTINE __st8
  and $m2, $m0, 3
  shl $m2, $m2, 3
  andc $m0, $m0, 3
  and $m1, $m1, 0xff
  shl $m1, $m1, $m2
  setzi $m3, 0xff
  shl $m3, $m3, $m2
  ld32 $m2, $m0, $mzero, 0
  andc $m2, $m2, $m3
  or $m2, $m2, $m1
  st32 $m2, $m0, $mzero, 0
  br $lr
END __st8

// Replaces the bits $m4 of a word at $m0 by those of $m5.
.macro MERGE word
  ld32 $m6, $m0, $mzero, \word
  andc $m6, $m6, $m4
  or $m6, $m6, $m5
  st32 $m6, $m0, $mzero, \word
.endm

// Stores the low bits of $m1 anywhere, touching the next word only if they reach into it.
.macro STORE_ANYWHERE bits
  add $m2, $mzero, -1
  shr $m2, $m2, 32 - \bits
  and $m1, $m1, $m2
  and $m3, $m0, 3
  shl $m3, $m3, 3
  andc $m0, $m0, 3
  shl $m4, $m2, $m3
  shl $m5, $m1, $m3
  MERGE 0
  brz $m3, 1f
  sub $m3, 32, $m3
  shr $m4, $m2, $m3
  brz $m4, 1f
  shr $m5, $m1, $m3
  MERGE 1
1:
  br $lr
.endm

ESTIMATED __st16_misaligned
  STORE_ANYWHERE 16
END __st16_misaligned

ESTIMATED __st32_align1
  STORE_ANYWHERE 32
END __st32_align1

ESTIMATED __st32_align2
  STORE_ANYWHERE 32
END __st32_align2

ROUTINE __st16f_misaligned
  atom $m1, $a0
  bri __st16_misaligned
END __st16f_misaligned

ROUTINE __st32f_align1
  atom $m1, $a0
  bri __st32_align1
END __st32f_align1

ROUTINE __st32f_align2
  atom $m1, $a0
  bri __st32_align2
END __st32f_align2

.supervisor

ESTIMATED __supervisor_st16_misaligned
  STORE_ANYWHERE 16
END __supervisor_st16_misaligned

ESTIMATED __supervisor_st32_align1
  STORE_ANYWHERE 32
END __supervisor_st32_align1

ESTIMATED __supervisor_st32_align2
  STORE_ANYWHERE 32
END __supervisor_st32_align2
