"""Gives a simple loop over floats or halves a twin that does a pair of registers' worth a pass.

The loop must be one counted block whose passes hand nothing on, and whose arrays are aligned for
the vectors. The original loop does the elements that are left over, and all of them if a check
finds that a store overlaps what the twin would read too early.
"""

from __future__ import annotations

from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.cfg import FlowGraph, Loop
from ipusim._toolchain.codegen.ir import Block, Const, Function, Instruction, Value, constant
from ipusim._toolchain.codegen.loops.counters import emit_passes, is_exact
from ipusim._toolchain.codegen.loops.facts import Facts
from ipusim._toolchain.codegen.loops.recurrences import Linear, Recurrences
from ipusim._toolchain.codegen.types import F16, F32, I1, I32, vector

_ELEMENT_WISE = frozenset(
    ("fadd", "fsub", "fmul", "fdiv", "fneg", "fabs", "copysign", "minnum", "maxnum", "select")
    + ("fpext", "fptrunc", "sqrt", "exp", "exp2", "log", "log2", "tanh", "and", "or", "xor")
    + ("floor", "ceil", "ftrunc", "rint", "nearbyint", "round")
)
# popc gives up at as many checks for overlap.
_MOST_CHECKS = 8


def vectorise_loops(function: Function, graph: FlowGraph) -> bool:
    """Returns whether it changed the function."""
    loops = (
        [] if function.is_supervisor else [each for each in graph.loops if len(each.blocks) == 1]
    )
    if not loops:
        return False
    users = function.users()
    twins = []
    for loop in loops:
        inside = set(loop.header.instructions)
        if all(inside.issuperset(users.get(var, ())) for var in loop.definitions()):
            twins.append(_Twin(loop, Facts(graph, loop.header)))
    built = [twin.build() for twin in twins if twin.is_possible()]
    function.blocks += [block for blocks in built for block in blocks]
    return any(built)


class _Twin:
    def __init__(self, loop: Loop, facts: Facts) -> None:
        self._loop, self._facts = loop, facts
        self._recurrences = Recurrences(loop)
        self._setup = self._recurrences.builder
        self._work = self._needed_for_stores()
        self._accesses = [each for each in self._work if each.op in ("load", "store")]
        self._lanes = 4 if all(_data(each).type is not F32 for each in self._work) else 2
        self._vectors: dict[Value, Value] = {}

    def _needed_for_stores(self) -> list[Instruction]:
        """Returns the loop's effects and the values that they store, but not their addresses."""
        needed: set[Value] = set()
        work = []
        for instruction in reversed(self._loop.header.instructions[:-1]):
            is_effect = instruction.has_effect and not instruction.op.startswith("assume")
            if is_effect or not needed.isdisjoint(instruction.results):
                work.append(instruction)
                is_access = instruction.op in ("load", "store")
                needed.update(instruction.args[:-1] if is_access else instruction.args)
        return work[::-1]

    def is_possible(self) -> bool:
        if not self._work or not all(self._is_vectorisable(each) for each in self._work):
            return False
        counts_only = all(self._recurrences.of(phi.result) for phi in self._loop.header.phis())
        return counts_only and len(self._pairs_to_check()) <= _MOST_CHECKS

    def _is_vectorisable(self, instruction: Instruction) -> bool:
        op = instruction.op
        if op not in ("load", "store"):
            types = {value.type for value in (*instruction.results, *instruction.args)}
            return (op in _ELEMENT_WISE or op.startswith("fcmp.")) and types <= {F16, F32, I1}
        type, address = _data(instruction).type, self._recurrences.of(instruction.args[-1])
        if type not in (F16, F32) or address is None or "volatile" in instruction.flags:
            return False
        if address.is_invariant:
            return op == "load"
        is_aligned = self._facts.alignment(address.start) >= 2 * type.size
        return address.step.number == type.size and is_aligned

    def _span(self, access: Instruction) -> tuple[Linear, int]:
        """Returns where an access starts, and the bytes that it moves on in a pass."""
        address = self._recurrences.of(access.args[-1])
        assert address
        return address.start, address.step.number or 0

    def _pairs_to_check(self) -> list[tuple[Instruction, Instruction]]:
        # Aligned accesses of one stride meet in the same lane or a whole vector apart.
        return [
            (store, other)
            for store in self._accesses
            for other in self._accesses
            if store.op == "store" and self._span(store)[1] != self._span(other)[1]
        ]

    def build(self) -> list[Block]:
        """Adds the twin before the loop, and returns the new blocks."""
        loop, setup = self._loop, self._setup
        passes = emit_passes(self._recurrences, self._facts)
        if (
            passes is None
            or passes.type is not I32
            or not is_exact(passes, self._recurrences, self._facts)
        ):
            return []
        moving = [each for each in self._accesses if self._span(each)[1]]
        if any(
            self._facts.alignment(self._span(a)[0]) < self._span(a)[1] * self._lanes for a in moving
        ):
            self._lanes = 2
        shift = self._lanes.bit_length() - 1
        count = setup.select(
            self._overlaps(passes), constant(I32, 0), setup.op("lshr", passes, shift)
        )
        done = setup.op("shl", count, shift)
        before, body, after, rest = Block(), Block(), Block(), Block()
        self._recurrences.finish()
        self._branch(loop.preheader, "ne", count, constant(I32, 0), before, after)
        self._fill_body(before, body, after, count)
        (exit,) = (block for block in loop.header.successors if block is not loop.header)
        self._branch(after, "ne", done, passes, rest, exit)
        self._resume(rest, done)
        return [before, body, after, rest]

    def _overlaps(self, passes: Value) -> Value:
        setup = self._setup
        found: Value = constant(I1, 0)
        for pair in self._pairs_to_check():
            for one, other in (pair, pair[::-1]):
                start, step = self._span(one)
                if step:
                    distance = (self._span(other)[0] - start).emit(setup)
                    is_within = setup.compare("ult", distance, setup.op("mul", passes, step))
                    found = setup.op("or", found, is_within)
        return found

    def _branch(self, block: Block, op: str, first: Value, second: Value, *targets: Block) -> None:
        builder = Builder(self._loop.header.terminator.location)
        builder.append("branch", [], [builder.compare(op, first, second)])
        if block is self._loop.preheader:
            block.instructions.pop()
        block.instructions += builder.instructions
        block.successors = list(targets)

    def _fill_body(self, before: Block, body: Block, after: Block, count: Value) -> None:
        setup, builder = self._setup, Builder()
        index = builder.append("phi", [I32], [])
        for instruction in self._work:
            builder.location = instruction.location
            type = vector(self._lanes, _data(instruction).type)
            if instruction not in self._accesses:
                args = [self._vector(value) for value in instruction.args]
                self._vectors[instruction.result] = builder.emit(instruction.op, type, *args)
                continue
            start, step = self._span(instruction)
            if not step:
                scalar = setup.load(type.scalar, start.emit(setup), instruction.align)
                self._vectors[instruction.result] = self._vector(scalar)
                continue
            address = builder.op(
                "add", start.emit(setup), builder.op("mul", index.result, type.size)
            )
            if instruction.op == "load":
                self._vectors[instruction.result] = builder.load(type, address, type.size)
            else:
                builder.store(self._vector(instruction.args[0]), address, type.size)
        following = builder.op("add", index.result, 1)
        index.args, index.sources = [constant(I32, 0), following], [before, body]
        body.instructions = builder.instructions
        self._branch(body, "ne", following, count, body, after)
        self._close(before, body)

    def _vector(self, value: Value) -> Value:
        """Returns a value's twin. One from outside the loop is repeated in each lane."""
        if value not in self._vectors:
            type = vector(self._lanes, value.type)
            spread: Value = Const(type, 0)
            for lane in range(self._lanes):
                spread = self._setup.emit("insertelement", type, spread, value, constant(I32, lane))
            self._vectors[value] = spread
        return self._vectors[value]

    def _resume(self, block: Block, done: Value) -> None:
        """Starts the original loop at the first element that the twin left."""
        setup = self._setup
        for phi in self._loop.header.phis():
            recurrence, entry = (
                self._recurrences.of(phi.result),
                phi.sources.index(self._loop.preheader),
            )
            assert recurrence
            moved = setup.op(
                "mul", setup.resize(done, phi.result.type), recurrence.step.emit(setup)
            )
            phi.args[entry], phi.sources[entry] = setup.op("add", phi.args[entry], moved), block
        self._close(block, self._loop.header)

    def _close(self, block: Block, successor: Block) -> None:
        block.instructions, self._setup.instructions = self._setup.instructions, []
        block.end(Instruction("jump", [], [], self._setup.location), successor)


def _data(instruction: Instruction) -> Value:
    """Returns the value that an instruction makes or stores."""
    return (instruction.results or instruction.args or [constant(I32, 0)])[0]
