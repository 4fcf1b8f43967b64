"""Leaves only aligned loads and stores, and turns block copies into those or into calls."""

from __future__ import annotations

from ipusim._toolchain.codegen.builder import alignment_at
from ipusim._toolchain.codegen.ir import (
    NO_FLAGS,
    Function,
    Instruction,
    Value,
    address_of,
    constant,
    literal,
)
from ipusim._toolchain.codegen.machine.addresses import access_size, store_routine
from ipusim._toolchain.codegen.rewriter import Replacement, Rewriter
from ipusim._toolchain.codegen.types import F16, F16X2, F32, F32X2, I32, Type

_STACK_ALIGNMENT = 8
# A longer copy or fill calls the runtime.
_INLINE_ACCESSES = 8


def lower_accesses(function: Function) -> None:
    _Accesses(function).run()


class _Accesses(Rewriter):
    _flags = NO_FLAGS

    def rewrite(self, instruction: Instruction) -> Replacement | None:
        op, args, align = instruction.op, instruction.args, instruction.align
        self._flags = instruction.flags
        if align < (size := access_size(instruction)):
            if instruction.results:
                return self._load(instruction.result.type, size, args[0], align)
            self._store(args[0], size, args[1], align)
            return []
        if op in ("memcpy", "memmove", "memset"):
            if not self._unroll(op, align, *args):
                self.append("call", [], [address_of(op), *args])
            return []
        if op == "alloca" and align > _STACK_ALIGNMENT:
            slack = align - _STACK_ALIGNMENT
            size_with_slack = self.op("add", args[0], slack)
            start = self.append(op, [I32], [size_with_slack], _STACK_ALIGNMENT).result
            return self.op("andc", self.op("add", start, slack), align - 1)
        return None

    def _load(self, type: Type, size: int, address: Value, align: int) -> Value:
        if align >= size:
            op = f"load{8 * size}" if type is I32 and size < 4 else "load"
            return self.append(op, [type], [address], align, self._flags).result
        if type is F16:
            pair = self.bitcast(self._load(I32, size, address, align), F16X2)
            return self.emit("half_lane", F16, pair, constant(I32, 0))
        half = F32 if size == 8 else F16 if type is not I32 and align == 2 else I32
        low = self._load(half, size // 2, address, align)
        high = self._load(half, size // 2, self.op("add", address, size // 2), align)
        if half is F32:
            return self.emit("combine", type, low, high)
        if half is F16:
            return self.bitcast(self.emit("pack_halves", F16X2, low, high), type)
        return self.bitcast(self.op("or", low, self.op("shl", high, 4 * size)), type)

    def _store(self, value: Value, size: int, address: Value, align: int) -> None:
        if align >= size:
            self.store(value, address, align, flags=self._flags)
        elif size == 8:
            for index in range(2):
                word = self.emit("part", F32, value, constant(I32, index))
                at = self.op("add", address, 4 * index)
                self._store(word, 4, at, alignment_at(align, 4 * index))
        else:
            suffix = "misaligned" if size == 2 else f"align{align}"
            name = f"{store_routine(value, size)}_{suffix}"
            self.append("call", [], [address_of(name), address, value])

    def _unroll(self, op: str, align: int, target: Value, source: Value, length: Value) -> bool:
        """Copies or fills a few whole words in line. Returns whether it could."""
        size, fill = literal(length), literal(source)
        if size is None or size % 4 or align < 4 or (op == "memset" and fill is None):
            return False
        by_pairs = align >= 8 and size % 8 == 0 and not self.function.is_supervisor
        type = F32X2 if by_pairs else I32
        offsets = range(0, size, type.size)
        if len(offsets) > _INLINE_ACCESSES:
            return False
        if op == "memmove":
            # The two may overlap, so all is read before any is written.
            early = {offset: self.load(type, source, align, offset) for offset in offsets}
        for offset in offsets:
            if op == "memset":
                value: Value = constant(type, (fill or 0) * (type.ones // 0xFF))
            else:
                value = early[offset] if op == "memmove" else self.load(type, source, align, offset)
            self.store(value, target, align, offset)
        return True
