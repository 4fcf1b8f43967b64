"""Short ways to assemble a text and look at the outcome."""

import struct

import pytest

import ipusim


def unit_of(text, **options):
    return ipusim.assemble(text=text, **options)._units[0]


def data_of(text, section=".text", **options):
    return bytes(next(s.data for s in unit_of(text, **options).sections if s.name == section))


def words_of(text, **options):
    return [word for (word,) in struct.iter_unpack("<I", data_of(text, **options))]


def refusal(text, **options):
    with pytest.raises(ipusim.AssemblyError) as caught:
        ipusim.assemble(text=text, **options)
    return caught.value


def contents(unit):
    """What a linker sees of a unit, whatever its local labels are called."""

    def meaning(relocation):
        symbol = unit.symbols[relocation.symbol]
        if symbol.binding != "local":
            return symbol.name, relocation.addend
        home = unit.sections[symbol.section].name if symbol.section >= 0 else ""
        return home, symbol.value + relocation.addend

    sections = [
        (s.name, bytes(s.data), s.group, sorted((*r[:2], meaning(r)) for r in s.relocations))
        for s in unit.sections
        if s.data
    ]
    visible = [s for s in unit.symbols.values() if s.binding != "local"]
    return sections, sorted((s.name, s.binding, s.value, s.kind, s.size) for s in visible)


# What a compiler prints for a vertex that calls a template function, with debug information.
COMPILED = r"""
	.text
	.allow_optimizations
	.file	"3"
	.file	1 "/src" "scale.cpp" md5 0x0123456789abcdef0123456789abcdef
	.section	.text.__runCodelet_Scale___float,"ax",@progbits
	.globl	__runCodelet_Scale___float      # -- Begin function
	.p2align	2
	.type	__runCodelet_Scale___float,@function
__runCodelet_Scale___float:             # @__runCodelet_Scale___float
	.worker
.Lfunc_begin0:
	.cfi_startproc
# %bb.0:                                # %if.then
	.loc	1 12 3 prologue_end
	mov	$m11, $m12
	setzi $m0, .L.str+1
	call $m10, _Z5scaleIfEvv
	exitz $m15
.Lfunc_end0:
	.size	__runCodelet_Scale___float, .Lfunc_end0-__runCodelet_Scale___float
	.cfi_endproc
	.section	.stack_sizes,"o",@progbits,.text.__runCodelet_Scale___float
	.long	.Lfunc_begin0
	.byte	0
	.section	.text._Z5scaleIfEvv,"axG",@progbits,_Z5scaleIfEvv,comdat
	.weak	_Z5scaleIfEvv
	.p2align	2
	.type	_Z5scaleIfEvv,@function
_Z5scaleIfEvv:
.Lfunc_begin1:
	.loc	1 40 9
	cmpult $m6, $m6, __worker_stack_max_growth_plus_one
	#APP
	{
		rpt $m1, 0
		fnop
	}
	#DEBUG_VALUE: scale:x <- [DW_OP_plus_uconst 4] $m0 isn't /* a comment
	{
		ld64step $ap1, $m15, $m0+=, 1           # 8-byte Folded Reload
		f32v2mul $ap0, $a6:B, $apzero
	}
	#NO_APP
	br $m10
.Lfunc_end1:
	.size	_Z5scaleIfEvv, .Lfunc_end1-_Z5scaleIfEvv
	.section	.stack_sizes,"Go",@progbits,_Z5scaleIfEvv,comdat,.text._Z5scaleIfEvv
	.long	.Lfunc_begin1
	.ascii	"\240\001"
	.type	.L.str,@object
	.section	.rodata.str1.1,"aMS",@progbits,1
.L.str:
	.asciz	"a // b; #c\n"
	.size	.L.str, 12
	.section	.debug_info,"",@progbits
	.long	.Ldebug_end-.Ldebug_start
.Ldebug_start:
	.short	5
	.long	.debug_abbrev
	.uleb128 .Ldebug_end-.Ldebug_start
	.long	.Lfunc_end1-.Lfunc_begin0
.Ldebug_end:
	.section	.debug_abbrev,"",@progbits
	.byte	0
	.ident	"clang version 16.0.0 (ssh://example.com/llvm 0000)"
	.section	".note.GNU-stack","",@progbits
	.addrsig
	.addrsig_sym _Z5scaleIfEvv
"""

# What a person writes, with both macro layers.
HANDWRITTEN = r"""#include "poplar/StackSizeDefs.hpp"
#define pointer m2
#define NAME(type) copy_##type

.macro COPY type step=1
DEF_STACK_USAGE 0 NAME(\type)
.section .text.NAME(\type), FUNCTION_IS_WORKER
.globl NAME(\type)
.type NAME(\type), @function
.align 8
NAME(\type):
    ld32 $pointer, $mvertex_base, 0   // where to read
    ldconst $m1, 0x12345678
.if (. - NAME(\type)) & 7
    rpt 4, (2f - 1f) / 8 - 1
.else
    { rpt 4, (2f - 1f) / 8 - 1; fnop }
.endif
1:  { ld64step $a0:1, $mzero, $pointer+=, \step; f16v4mul $a2:3, $a4:BL, $a0:1 }
2:  brz $m1, .Ldone\@
    setzi $m3, table + 4
.Ldone\@:
    exitz $mzero
.endm

COPY half
COPY float, 2

.data
table: .long 1, copy_half
    .half 1.5h, -2
    .short copy_float@relative@16@s2
"""
