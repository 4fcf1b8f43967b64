// Transposes a panel: in[32][n] bytes, in[16][n] halves or in[8][n] words, become out[n][32 bytes].
//
// Multi-vertices. The state is `in`, `out` and `strips`, the 8-byte words in a row of `in`.
// Worker i takes strips i, i + 6, ... and reads nothing else.

#include "poplar/StackSizeDefs.hpp"
#include "poplar/TileConstants.hpp"

#define in m0
#define out m1
#define row m2 // in 8-byte words
#define next_strip m3
#define count m4
#define worker_id m5

// A strip has `depth` rows, and becomes `depth` 8-byte words of out.
.macro TRANSPOSE name, depth, strip
.section .text.\name, "ax"
.align 8
.worker
.globl \name
.type \name, @function
DEF_STACK_USAGE 0 \name
\name:
  get $worker_id, $WSR
  and $worker_id, $worker_id, CSR_W_WSR__CTXTID_M1__MASK
  ld32 $in, $mvertex_base, $mzero, 0
  ld32 $out, $mvertex_base, $mzero, 1
  ld32 $row, $mvertex_base, $mzero, 2
  mul $next_strip, $row, 1 - \depth
  add $next_strip, $next_strip, 6
  sub $count, $row, $worker_id
  add $count, $count, 5
  setzi $m6, 43691
  mul $count, $count, $m6
  shr $count, $count, 18
  shl $worker_id, $worker_id, 3
  add $in, $in, $worker_id
  mul $worker_id, $worker_id, \depth
  add $out, $out, $worker_id
  { rpt $count, (.Lend\@ - .Lbegin\@) / 8 - 1; fnop }
.Lbegin\@:
  \strip
.Lend\@:
  exitz $mzero
.size \name, . - \name
.endm

// The accumulators turn a 4 x 4 block: its rows go in while the last block's columns come out.
.macro HALF_BLOCK last_step
  { ld64step $a0:1, $mzero, $in+=, $row; f16v4stacc $a4:5, TISTACC_P0 }
  { ld64step $a2:3, $mzero, $in+=, $row; f16v4stacc $a6:7, TISTACC_P1 }
  { st64step $a4:5, $mzero, $out+=, 4; f16v4istacc $a4:5, $a0:1, $a2:3, TISTACC_P0 }
  { ld64step $a0:1, $mzero, $in+=, $row; fnop }
  { ld64step $a2:3, $mzero, $in+=, \last_step; fnop }
  { st64step $a6:7, $mzero, $out+=, 4; f16v4istacc $a6:7, $a0:1, $a2:3, TISTACC_P1 }
  { st64step $a4:5, $mzero, $out+=, 4; fnop }
  { st64step $a6:7, $mzero, $out+=, -11; fnop }
.endm

.macro HALF_STRIP
  { ld64step $a0:1, $mzero, $in+=, $row; fnop }
  { ld64step $a2:3, $mzero, $in+=, $row; fnop }
  { ld64step $a4:5, $mzero, $in+=, $row; f16v4istacc $azeros, $a0:1, $a2:3, TISTACC_P0 }
  { ld64step $a6:7, $mzero, $in+=, $row; fnop }
  { nop; f16v4istacc $azeros, $a4:5, $a6:7, TISTACC_P1 }
  HALF_BLOCK $row
  HALF_BLOCK $row
  HALF_BLOCK $next_strip
  { nop; f16v4stacc $a4:5, TISTACC_P0 }
  { st64step $a4:5, $mzero, $out+=, 4; f16v4stacc $a4:5, TISTACC_P1 }
  { st64step $a4:5, $mzero, $out+=, 4; f16v4istacc $a4:5, $azeros, $azeros, TISTACC_P0 }
  { st64step $a4:5, $mzero, $out+=, 4; f16v4istacc $a4:5, $azeros, $azeros, TISTACC_P1 }
  { st64step $a4:5, $mzero, $out+=, 6 * 16 - 15; fnop }
.endm

// A 2 x 2 block, whose second column is stored by whatever follows.
.macro WORD_BLOCK last_step
  { ld64step $a0:1, $mzero, $in+=, $row; fnop }
  { ld64step $a2:3, $mzero, $in+=, \last_step; fnop }
  { st64step $a6:7, $mzero, $out+=, -3; sort4x32lo $a4:5, $a0:1, $a2:3 }
  { st64step $a4:5, $mzero, $out+=, 4; sort4x32hi $a6:7, $a0:1, $a2:3 }
.endm

.macro WORD_STRIP
  { ld64step $a0:1, $mzero, $in+=, $row; fnop }
  { ld64step $a2:3, $mzero, $in+=, $row; fnop }
  { nop; sort4x32lo $a4:5, $a0:1, $a2:3 }
  { st64step $a4:5, $mzero, $out+=, 4; sort4x32hi $a6:7, $a0:1, $a2:3 }
  WORD_BLOCK $row
  WORD_BLOCK $row
  WORD_BLOCK $next_strip
  { st64step $a6:7, $mzero, $out+=, 6 * 8 - 7; fnop }
.endm

// Only ipu21 can permute bytes in the $a registers, and only its FP8 needs this.
#if __IPU_ARCH_VERSION__ >= 21

#define next_row m6 // These are steps in words.
#define next_half m7
#define next_byte_strip m8
#define next_out_strip m9

// A 4 x 4 block.
.macro BYTE_BLOCK last_load, last_store
  { ld32step $a0, $mzero, $in+=, $next_row; fnop }
  { ld32step $a1, $mzero, $in+=, $next_row; fnop }
  { ld32step $a2, $mzero, $in+=, $next_row; shuf8x8lo $a4, $a0, $a1 }
  { ld32step $a3, $mzero, $in+=, \last_load; shuf8x8hi $a5, $a0, $a1 }
  { nop; shuf8x8lo $a6, $a2, $a3 }
  { nop; sort4x16lo $a0, $a4, $a6 }
  { st32step $a0, $mzero, $out+=, 8; sort4x16hi $a0, $a4, $a6 }
  { st32step $a0, $mzero, $out+=, 8; shuf8x8hi $a7, $a2, $a3 }
  { nop; sort4x16lo $a0, $a5, $a7 }
  { st32step $a0, $mzero, $out+=, 8; sort4x16hi $a0, $a5, $a7 }
  { st32step $a0, $mzero, $out+=, \last_store; fnop }
.endm

.macro FOUR_COLUMNS last_load, last_store
  .rept 7
    BYTE_BLOCK $next_row, -23
  .endr
  BYTE_BLOCK \last_load, \last_store
.endm

.macro BYTE_STRIP
  { shl $next_row, $row, 1; fnop }
  { shl $next_half, $next_strip, 1; fnop }
  { add $next_byte_strip, $next_half, -1; fnop }
  { add $next_half, $next_half, -11; fnop }
  { setzi $next_out_strip, 6 * 64 - 63; fnop }
  FOUR_COLUMNS $next_half, 1
  FOUR_COLUMNS $next_byte_strip, $next_out_strip
.endm

TRANSPOSE __ipusim_transpose_panel_8, 32, BYTE_STRIP
#endif

TRANSPOSE __ipusim_transpose_panel_16, 16, HALF_STRIP
TRANSPOSE __ipusim_transpose_panel_32, 8, WORD_STRIP
