// Copies and fills, from a worker or the supervisor, at any alignment. They read only their source,
// and merge only into the first and last words of their destination.

#include "routine.h"

#define source m1
#define bytes m2
#define target m3
#define value m4

// Merges the byte in $value into the word that holds $target.
.macro STORE_BYTE
  and $m5, $target, 3
  shl $m5, $m5, 3
  shl $value, $value, $m5
  setzi $m6, 0xff
  shl $m6, $m6, $m5
  andc $m5, $target, 3
  ld32 $m5, $m5, $mzero, 0
  andc $m5, $m5, $m6
  or $value, $value, $m5
  andc $m5, $target, 3
  st32 $value, $m5, $mzero, 0
.endm

.macro LOAD_MISALIGNED_WORD
  ldz8 $value, $source, $mzero, 0
  .irp byte, 1, 2, 3
    ldz8 $m5, $source, $mzero, \byte
    shl $m5, $m5, 8 * \byte
    or $value, $value, $m5
  .endr
.endm

// The loops below move single bytes until $target is aligned, then words, then the last bytes.
// This goes to `single` or falls through with one less than the number of words in $m6.
.macro CHOOSE_UNIT single, done
  brz $bytes, \done
  and $m5, $target, 3
  brnz $m5, \single
  shr $m6, $bytes, 2
  brz $m6, \single
  add $m6, $m6, -1
  and $bytes, $bytes, 3
.endm

.macro MOVE_POINTERS step
  add $source, $source, \step
  add $target, $target, \step
.endm

HELPER copy_upwards
  CHOOSE_UNIT 3f, 4f
  and $m5, $source, 3
  brnz $m5, 2f
1:
  ld32step $value, $mzero, $source+=, 1
  st32step $value, $mzero, $target+=, 1
  brnzdec $m6, 1b
  bri copy_upwards
2:
  LOAD_MISALIGNED_WORD
  add $source, $source, 4
  st32step $value, $mzero, $target+=, 1
  brnzdec $m6, 2b
  bri copy_upwards
3:
  ldz8 $value, $source, $mzero, 0
  STORE_BYTE
  MOVE_POINTERS 1
  add $bytes, $bytes, -1
  bri copy_upwards
4:
  br $lr
END copy_upwards

// Starts with $source and $target just past their ends.
HELPER copy_downwards
  CHOOSE_UNIT 2f, 3f
1:
  MOVE_POINTERS -4
  LOAD_MISALIGNED_WORD
  st32 $value, $target, $mzero, 0
  brnzdec $m6, 1b
  bri copy_downwards
2:
  MOVE_POINTERS -1
  ldz8 $value, $source, $mzero, 0
  STORE_BYTE
  add $bytes, $bytes, -1
  bri copy_downwards
3:
  br $lr
END copy_downwards

ESTIMATED memcpy
  mov $target, $m0
  bri copy_upwards
END memcpy

ESTIMATED memmove
  mov $target, $m0
  sub $m5, $target, $source
  cmpult $m5, $m5, $bytes
  brz $m5, copy_upwards
  MOVE_POINTERS $bytes
  bri copy_downwards
END memmove

// PopLibs' private convention: $m8 bytes from $m0 to $m1, with no stack.
ESTIMATED _Longmemcpy_entry
  mov $target, $m1
  mov $source, $m0
  mov $bytes, $m8
  bri copy_upwards
END _Longmemcpy_entry

ESTIMATED memset
  mov $target, $m0
  shuf8x8lo $m1, $m1, $m1
  sort4x16lo $m1, $m1, $m1
1:
  CHOOSE_UNIT 3f, 4f
2:
  st32step $m1, $mzero, $target+=, 1
  brnzdec $m6, 2b
  bri 1b
3:
  and $value, $m1, 0xff
  STORE_BYTE
  add $target, $target, 1
  add $bytes, $bytes, -1
  bri 1b
4:
  br $lr
END memset
