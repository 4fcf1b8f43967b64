"""Makes a function of the IR by running Python code on stand-ins for its values.

    def clipped_sum(address: Traced, count: Traced) -> Traced:
        total = Local(constant(F32, 0))
        with repeat(count) as index:
            value = load(F32, address + 4 * index)
            total.set(total + where(value > 1, 1, value))
        return total

    function = trace("clipped_sum", [I32, I32], clipped_sum)

Operators mean what they do in C, lane by lane on vectors, but convert nothing: two operands have
the same lanes, a scalar is spread over a vector, and a Python number takes the other's type. An
integer is signed unless it, or the other operand, came from `unsigned`. Python's own `if` and
`for` run while tracing; `when`, `either`, `loop` and `repeat` run on the tile.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from ipusim._toolchain.codegen import ir
from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.ir import Block, Function, Instruction, Value, Var
from ipusim._toolchain.codegen.types import I1, I32, Type, vector


def _operator(
    floating: str, signed: str, unsigned: str = "", *, swapped: bool = False
) -> Callable[[Traced, Operand], Traced]:
    """Returns the method that emits one of three operations, by its operands' type."""

    def method(self: Traced, other: Operand) -> Traced:
        first, second = _alike(other, self) if swapped else _alike(self, other)
        is_signed = first.is_signed and second.is_signed
        op = floating if first.is_float else signed if is_signed else unsigned or signed
        if not op:
            raise TypeError(f"this operator does not apply to {first.type}")
        if floating.startswith("fcmp."):
            return emit(op, _with_lane(first.type, I1), first, second)
        return Traced(emit(op, first.type, first, second).value, is_signed)

    return method


class Traced:
    """A value of the function that is being traced."""

    def __init__(self, value: Value, is_signed: bool = True) -> None:
        self.value, self.is_signed = value, is_signed and value.type.scalar is not I1

    @property
    def type(self) -> Type:
        return self.value.type

    @property
    def is_float(self) -> bool:
        return self.type.scalar.kind == "float"

    @property
    def signed(self) -> Traced:
        return Traced(self.value)

    @property
    def unsigned(self) -> Traced:
        return Traced(self.value, is_signed=False)

    def to(self, lane: Type, *, signed: bool | None = None) -> Traced:
        """Converts each lane as C does. `signed` is for the result, and defaults to its own."""
        given, is_signed = self.type.scalar, self.is_signed if signed is None else signed
        if given is lane:
            return Traced(self.value, is_signed)
        if self.is_float and lane.kind == "float":
            op = "fpext" if lane.bits > given.bits else "fptrunc"
        elif self.is_float:
            op = "fptosi" if is_signed else "fptoui"
        elif lane.kind == "float":
            op, is_signed = "sitofp" if self.is_signed else "uitofp", True
        else:
            op = "trunc" if lane.bits < given.bits else "sext" if self.is_signed else "zext"
        return Traced(emit(op, _with_lane(self.type, lane), self).value, is_signed)

    def view(self, type: Type) -> Traced:
        """Returns the same bits as another type."""
        return emit("bitcast", type, self)

    def lanes(self) -> list[Traced]:
        """Returns the lanes of a vector. A scalar is its own only lane."""
        if self.type.kind != "vector":
            return [self]
        indexes = (constant(I32, index) for index in range(self.type.count))
        lanes = (emit("extractelement", self.type.scalar, self, index) for index in indexes)
        return [Traced(lane.value, self.is_signed) for lane in lanes]

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known yet; use `where`, `when`, `&` or `|`")

    def __neg__(self) -> Traced:
        return apply("fneg", self) if self.is_float else 0 - self

    def __abs__(self) -> Traced:
        return apply("fabs", self) if self.is_float else maximum(self, -self)

    def __invert__(self) -> Traced:
        return self ^ -1

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __and__ = __rand__ = _operator("", "and")
    __or__ = __ror__ = _operator("", "or")
    __xor__ = __rxor__ = _operator("", "xor")
    __sub__ = _operator("fsub", "sub")
    __rsub__ = _operator("fsub", "sub", swapped=True)
    __truediv__ = _operator("fdiv", "sdiv", "udiv")
    __rtruediv__ = _operator("fdiv", "sdiv", "udiv", swapped=True)
    __mod__ = _operator("frem", "srem", "urem")
    __rmod__ = _operator("frem", "srem", "urem", swapped=True)
    __lshift__ = _operator("", "shl")
    __rlshift__ = _operator("", "shl", swapped=True)
    __rshift__ = _operator("", "ashr", "lshr")
    __rrshift__ = _operator("", "ashr", "lshr", swapped=True)
    __lt__ = _operator("fcmp.olt", "slt", "ult")
    __le__ = _operator("fcmp.ole", "sle", "ule")
    __gt__ = _operator("fcmp.olt", "slt", "ult", swapped=True)
    __ge__ = _operator("fcmp.ole", "sle", "ule", swapped=True)
    __eq__ = _operator("fcmp.oeq", "eq")  # type: ignore[assignment]
    __ne__ = _operator("fcmp.une", "ne")  # type: ignore[assignment]


Operand = Traced | float


class Local(Traced):
    """A variable, for what a `when` or a loop changes. It ends with the block that makes it."""

    def __init__(self, initial: Traced) -> None:
        super().__init__(initial.value, initial.is_signed)
        _TRACER.get().locals.append(self)

    def set(self, value: Operand) -> None:
        self.value = _alike(self, value)[1].value


def constant(type: Type, number: float) -> Traced:
    """Returns a number, or a vector that has it in every lane."""
    lane = type.scalar
    if lane.kind == "float":
        return Traced(ir.float_constant(type, number))
    if not isinstance(number, int):
        raise TypeError(f"{number} is not an integer")
    return Traced(ir.constant(type, (number & lane.ones) * (type.ones // lane.ones)))


def from_lanes(lanes: Sequence[Traced]) -> Traced:
    """Returns the vector of these scalars, or the scalar if there is only one."""
    if len(lanes) == 1:
        return lanes[0]
    whole = constant(vector(len(lanes), lanes[0].type), 0)
    for index, lane in enumerate(lanes):
        whole = emit("insertelement", whole.type, whole, lane, constant(I32, index))
    return Traced(whole.value, lanes[0].is_signed)


def emit(op: str, type: Type, *args: Traced) -> Traced:
    """Returns the result of any operation of the IR that has no effect."""
    return Traced(builder().emit(op, type, *(each.value for each in args)))


def apply(op: str, *operands: Operand) -> Traced:
    """Emits an operation whose operands and result have one type, such as `exp` or `copysign`."""
    args = _alike(*operands)
    return Traced(emit(op, args[0].type, *args).value, all(each.is_signed for each in args))


def where(condition: Traced, if_true: Operand, if_false: Operand) -> Traced:
    """Picks one of two values, both of which are computed. At least one must be traced."""
    first, second = (_spread(each, condition.type) for each in _alike(if_true, if_false))
    chosen = emit("select", first.type, condition, first, second)
    return Traced(chosen.value, first.is_signed and second.is_signed)


minimum = _operator("minnum", "smin", "umin")
maximum = _operator("maxnum", "smax", "umax")


def load(type: Type, address: Traced, align: int | None = None) -> Traced:
    return Traced(builder().load(type, address.value, align or type.align))


def store(address: Traced, value: Traced, align: int | None = None) -> None:
    builder().store(value.value, address.value, align or value.type.align)


def call(name: str, type: Type, *args: Traced) -> Traced:
    return Traced(builder().call(name, type, *(each.value for each in args)))


def builder() -> Builder:
    """Returns the builder of the current block, for what this module lacks."""
    return _TRACER.get()


def trace(name: str, parameters: Sequence[Type], body: Callable[..., Traced | None]) -> Function:
    """Returns the function that does what `body` does with traced arguments."""
    function = Function(name, [Var(type) for type in parameters])
    token = _TRACER.set(_Tracer(function))
    try:
        result = body(*map(Traced, function.parameters))
        _TRACER.get().end("ret", [] if result is None else [result.value])
    finally:
        _TRACER.reset(token)
    return function


def give_back(*results: Traced) -> None:
    """Returns from the traced function."""
    tracer = _TRACER.get()
    tracer.end("ret", [each.value for each in results])
    tracer.start(Block(), [])


@contextmanager
def when(condition: Traced) -> Iterator[None]:
    """Runs its body if a scalar condition holds."""
    tracer, body, after = _TRACER.get(), Block(), Block()
    skipping = tracer.end("branch", [condition.value], body, after)
    tracer.start(body, [skipping])
    yield
    tracer.start(after, [skipping, tracer.end("jump", [], after)])


def either(
    condition: Traced, if_true: Callable[[], Traced], if_false: Callable[[], Traced]
) -> Traced:
    """Computes only one of two values, by a scalar condition."""
    tracer, arms, after = _TRACER.get(), (Block(), Block()), Block()
    fork = tracer.end("branch", [condition.value], *arms)
    edges = []
    for arm, compute in zip(arms, (if_true, if_false), strict=True):
        tracer.start(arm, [fork])
        result = compute()
        del tracer.locals[len(fork.values) :]
        Local(result)
        edges.append(tracer.end("jump", [], after))
    tracer.start(after, edges)
    return tracer.locals.pop()


class Loop:
    """The ways out of a `loop`."""

    def __init__(self) -> None:
        self.after = Block()
        self.exits: list[_Edge] = []

    def leave_if(self, condition: Traced) -> None:
        tracer, rest = _TRACER.get(), Block()
        self.exits.append(tracer.end("branch", [condition.value], self.after, rest))
        tracer.start(rest, self.exits[-1:])


@contextmanager
def loop() -> Iterator[Loop]:
    """Runs its body again and again, until `leave_if` or `give_back` ends that."""
    tracer, header, made = _TRACER.get(), Block(), Loop()
    entry = tracer.end("jump", [], header)
    tracer.start(header, [entry])
    phis = [tracer.append("phi", [value.type], [value]) for value in entry.values]
    for local, phi in zip(tracer.locals, phis, strict=True):
        local.value = phi.result
    yield made
    if made.exits and not tracer.instructions and tracer.block in made.exits[-1].block.successors:
        # The last test closes the loop itself, which is the form that the passes count.
        latch = made.exits[-1]._replace(values=[local.value for local in tracer.locals])
        latch.block.successors[1] = header
        tracer.end("unreachable", [])
    else:
        latch = tracer.end("jump", [], header)
    for phi, value in zip(phis, latch.values, strict=False):
        phi.args.append(value)
        phi.sources = [entry.block, latch.block]
    del tracer.locals[len(phis) :]
    tracer.start(
        made.after, [edge._replace(values=edge.values[: len(phis)]) for edge in made.exits]
    )


@contextmanager
def repeat(count: Traced) -> Iterator[Traced]:
    """Runs its body `count` times, which may be none, and gives it the number of the pass."""
    with when(count != 0):
        index = Local(constant(count.type, 0))
        with loop() as passes:
            yield Traced(index.value)
            index.set(index + 1)
            passes.leave_if(index == count)


class _Edge(NamedTuple):
    """A block that has ended, and what each local then held."""

    block: Block
    values: list[Value]


class _Tracer(Builder):
    def __init__(self, function: Function) -> None:
        super().__init__()
        self.locals: list[Local] = []
        self._function = function
        self.start(Block(), [])

    def end(self, op: str, args: list[Value], *successors: Block) -> _Edge:
        self.block.end(Instruction(op, [], args, self.location), *successors)
        return _Edge(self.block, [local.value for local in self.locals])

    def start(self, block: Block, edges: Sequence[_Edge]) -> None:
        """Moves on to a block, and merges the locals that reach it by every edge."""
        self.block, self.instructions = block, block.instructions
        self._function.blocks.append(block)
        if not edges:
            return
        del self.locals[min(len(edge.values) for edge in edges) :]
        for index, local in enumerate(self.locals):
            values = [edge.values[index] for edge in edges]
            local.value = values[0]
            if len(set(values)) > 1:
                phi = self.append("phi", [local.type], values)
                phi.sources, local.value = [edge.block for edge in edges], phi.result


_TRACER: ContextVar[_Tracer] = ContextVar("tracer")


def _with_lane(type: Type, lane: Type) -> Type:
    return vector(type.count, lane) if type.kind == "vector" else lane


def _spread(value: Traced, like: Type) -> Traced:
    return value if value.type.kind == "vector" else from_lanes([value] * like.count)


def _alike(*operands: Operand) -> list[Traced]:
    """Returns the operands as traced values of one type."""
    types = [each.type for each in operands if isinstance(each, Traced)]
    type = max(types, key=lambda each: each.count)
    if any(each not in (type, type.scalar) for each in types):
        raise TypeError(f"the operands differ in type: {', '.join(map(str, types))}")
    return [_spread(v, type) if isinstance(v, Traced) else constant(type, v) for v in operands]
