"""Reads the body of a function."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from ipusim._toolchain.codegen import types
from ipusim._toolchain.codegen.builder import Builder
from ipusim._toolchain.codegen.ir import (
    NO_FLAGS,
    VOLATILE,
    Block,
    Const,
    Function,
    InlineAssembly,
    Unsupported,
    Value,
    Var,
    constant,
    literal,
)
from ipusim._toolchain.codegen.llvm.locations import Locations
from ipusim._toolchain.codegen.llvm.syntax import Attributes, Line, Names, unquote_text
from ipusim._toolchain.codegen.types import I32, VOID, Type

_LABEL = re.compile(r'([-\w.$]+|"[^"]*"):')
_DEBUG = re.compile(r"!dbg (!\d+)")
_GROUP = re.compile(r" (#\d+)")
_ATTACHMENTS = re.compile(r', ![\w.]+ !\d+(?=[^"]*$).*')
_TYPE_SUFFIXES = re.compile(r"(\.(v\d+)?(i\d+|f\d+|p\d+))+$")

_ARITHMETIC = (
    "add sub mul udiv sdiv urem srem and or xor shl lshr ashr fadd fsub fmul fdiv frem fneg"
)
_CASTS = "trunc zext sext fptrunc fpext fptosi fptoui sitofp uitofp bitcast"
_POINTER_CASTS = "inttoptr ptrtoint ptrtoaddr"
_SWAPPED = {"ugt": "ult", "uge": "ule", "sgt": "slt", "sge": "sle"}
_NO_WRAP = frozenset(("nsw", "nuw"))
# These only inform the optimiser, which has already run.
_HINTS = ("lifetime.", "dbg.", "experimental.noalias", "invariant.", "prefetch", "donothing")
_RENAMED = {"trunc": "ftrunc", "debugtrap": "trap", "ubsantrap": "trap"}
_EXPLANATIONS = {
    "callbr": "asm goto",
    "indirectbr": "a computed goto",
    "va_start": "a function that takes a variable number of arguments",
    "va_arg": "a function that takes a variable number of arguments",
    "atomicrmw": "an atomic operation",
    "cmpxchg": "an atomic operation",
}


class FunctionReader(Builder):
    """Reads one definition. Integers narrower than a word cross calls as words."""

    def __init__(self, names: Names, locations: Locations, pure: Collection[str]) -> None:
        """`pure` names the attribute groups that say that a call touches no memory."""
        super().__init__()
        self._names, self._locations, self._pure = names, locations, pure
        self._values: dict[str, Value] = {}
        self._forward: dict[Var, Value] = {}
        self._blocks: dict[str, Block] = defaultdict(Block)
        self._block = Block()
        self._line = Line("", names)
        self._text = ""
        self._returned = NO_FLAGS
        self._readers: dict[str, Callable[[str], Value | None]] = {
            **dict.fromkeys(_ARITHMETIC.split(), self._arithmetic),
            **dict.fromkeys(f"{_CASTS} {_POINTER_CASTS}".split(), self._cast),
            **dict.fromkeys(("icmp", "fcmp"), self._compare),
            **dict.fromkeys(("load", "store"), self._access),
            **dict.fromkeys(("call", "tail", "musttail", "notail"), self._call),
            **dict.fromkeys(("select", "freeze", "shufflevector"), self._typed_operands),
            **dict.fromkeys(("extractelement", "insertelement"), self._typed_operands),
            **dict.fromkeys(("extractvalue", "insertvalue"), self._member),
            **dict.fromkeys(("br", "ret", "switch", "unreachable"), self._terminator),
            "getelementptr": self._element_address,
            "phi": self._phi,
            "alloca": self._alloca,
            "fence": lambda op: None,
        }

    def read(self, function: Function, header: str, body: Sequence[str]) -> None:
        """Fills in a function's parameters and blocks."""
        self.location = function.location
        try:
            entry = self._read_header(function, header)
            if not _LABEL.match(body[0]):
                self._start_block(function, f"%{entry}")
            for text in body:
                if label := _LABEL.match(text):
                    self._start_block(function, f"%{label[1]}")
                elif text.strip() and not text.lstrip().startswith(("#dbg_", ";")):
                    self._read_instruction(text)
        except Unsupported as refusal:
            raise Unsupported(str(refusal), self.location or function.location) from None
        function.substitute(self._forward)

    def _read_header(self, function: Function, header: str) -> int:
        """Reads the parameters, and returns the number that an unnamed entry block has."""
        line = self._line = Line(header, self._names)
        self._returned = line.keywords_before_type().words
        line.type()
        line.take()
        names = line.bracketed(lambda: self._parameter(function))
        return sum(name[1:].isdigit() for name in names)

    def _parameter(self, function: Function) -> str:
        if self._line.accept("..."):
            return ""
        type = self._line.type()
        self._line.keywords_before_value()
        name = self._line.take()
        function.parameters.append(parameter := Var(_passed_as(type)))
        self._values[name] = self._narrowed(parameter, type)
        return name

    def _start_block(self, function: Function, name: str) -> None:
        self._block = self._blocks[name]
        # The entry block keeps what was emitted for the parameters.
        if function.blocks:
            self.instructions = []
        self._block.instructions = self.instructions
        function.blocks.append(self._block)

    def _read_instruction(self, text: str) -> None:
        debug = _DEBUG.search(text)
        self.location = self._locations.find(debug[1]) if debug else None
        self._text = text
        line = self._line = Line(_ATTACHMENTS.sub("", text), self._names)
        name, op = "", line.take()
        if line.accept("="):
            name, op = op, line.take()
        if op not in self._readers:
            raise _unsupported(op)
        result = self._readers[op](op)
        if name and result is not None:
            placeholder = self._values.get(name)
            if isinstance(placeholder, Var):
                self._forward[placeholder] = result
            self._values[name] = result

    def _value(self, type: Type) -> Value:
        if not self._line.next.startswith("%"):
            return self._line.constant(type)
        name = self._line.take()
        if name not in self._values:
            self._values[name] = Var(type)
        return self._values[name]

    def _typed_value(self) -> Value:
        return self._value(self._line.type())

    def _operands(self) -> list[Value]:
        """Reads a type, and then values of that type."""
        type = self._line.type()
        values = [self._value(type)]
        while self._line.accept(","):
            values.append(self._value(type))
        return values

    def _label(self) -> Block:
        self._line.accept(",")
        self._line.accept("label")
        return self._blocks[self._line.take()]

    def _arithmetic(self, op: str) -> Value:
        words = self._line.keywords_before_type().words
        if "disjoint" in words:
            op, words = "add", _NO_WRAP
        args = self._operands()
        return self.emit(op, args[0].type, *args, flags=words & _NO_WRAP)

    def _cast(self, op: str) -> Value:
        self._line.keywords_before_type()
        value = self._typed_value()
        self._line.expect("to")
        type = self._line.type()
        return self.resize(value, type) if op in _POINTER_CASTS else self.emit(op, type, value)

    def _compare(self, op: str) -> Value:
        predicate = ""
        while not self._line.is_at_type():
            predicate = self._line.take()
        args = self._operands()
        if op == "fcmp":
            predicate = f"fcmp.{predicate}"
        elif predicate in _SWAPPED:
            predicate, args = _SWAPPED[predicate], args[::-1]
        given = args[0].type
        type = types.vector(given.count, types.I1) if given.kind == "vector" else types.I1
        return self.emit(predicate, type, *args)

    def _access(self, op: str) -> Value | None:
        words = self._line.keywords_before_type().words
        flags = VOLATILE if words & {"volatile", "atomic"} else NO_FLAGS
        type = self._line.type()
        stored = self._value(type) if op == "store" else None
        self._line.expect(",")
        address = self._typed_value()
        align = int(self._line.after("align") or type.align)
        if stored is None:
            return self.load(type, address, align, flags=flags)
        self.store(stored, address, align, flags=flags)
        return None

    def _typed_operands(self, op: str) -> Value:
        self._line.keywords_before_type()
        args = [self._typed_value()]
        while self._line.accept(","):
            args.append(self._typed_value())
        type = args[1].type if op == "select" else args[0].type
        if op == "extractelement":
            type = type.scalar
        elif op == "shufflevector":
            type = types.vector(args[2].type.count, type.scalar)
        return args[0] if op == "freeze" else self.emit(op, type, *args)

    def _member(self, op: str) -> Value:
        args = [self._typed_value()]
        if op == "insertvalue":
            self._line.expect(",")
            args.append(self._typed_value())
        type = args[0].type
        while self._line.accept(","):
            args.append(index := constant(I32, int(self._line.take())))
            type = type.member(index.bits)[0]
        return self.emit(op, args[0].type if op == "insertvalue" else type, *args)

    def _element_address(self, op: str) -> Value:
        self._line.keywords_before_type()
        return self._line.element_address(self, self._typed_value)

    def _phi(self, op: str) -> Value:
        line, incoming = self._line, {}
        line.keywords_before_type()
        type = line.type()
        while line.accept("["):
            value = self._value(type)
            incoming[self._label()] = value
            line.expect("]")
            line.accept(",")
        phi = self.append("phi", [type], list(incoming.values()))
        phi.sources = list(incoming)
        return phi.result

    def _alloca(self, op: str) -> Value:
        size: Value = constant(I32, self._line.type().size)
        if self._line.accept(",") and self._line.next != "align":
            size = self.op("mul", self.resize(self._typed_value(), I32), size)
        return self.append("alloca", [I32], [size], int(self._line.after("align") or 8)).result

    def _terminator(self, op: str) -> None:
        line, args, successors = self._line, [], []
        if op != "unreachable" and line.next not in ("label", "void"):
            args.append(self._typed_value())
        if op == "ret":
            args = [self._widened(value, self._returned) for value in args]
        elif op == "br":
            successors = list(dict.fromkeys(self._label() for _ in range(len(args) + 1)))
            op, args = ("branch", args) if len(successors) == 2 else ("jump", [])
        elif op == "switch":
            cases = [(args[0], self._label())]
            cases += line.bracketed(lambda: (self._typed_value(), self._label()))
            args, successors = [value for value, _ in cases], [block for _, block in cases]
        self.append(op, [], args)
        self._block.successors = successors

    def _call(self, op: str) -> Value | None:
        line = self._line
        line.keywords_before_type()
        type = line.type()
        is_variadic = line.next == "("
        if is_variadic:
            line.skip_brackets()
        if line.accept("asm"):
            return self._inline_assembly(type)
        if line.next.startswith("@llvm."):
            return self._intrinsic(_TYPE_SUFFIXES.sub("", line.take()[len("@llvm.") :]), type)
        callee = self._value(I32)
        arguments = line.bracketed(self._argument)
        if isinstance(callee, Const) and callee.symbol.startswith("ipu."):
            groups = _GROUP.findall(self._text)
            is_pure = callee.symbol.endswith("_base") or any(each in self._pure for each in groups)
            args = [value for value, _ in arguments]
            return self._append(callee.symbol, type, args, NO_FLAGS if is_pure else VOLATILE)
        args = [callee, *(self._passed(value, attributes) for value, attributes in arguments)]
        flags = frozenset({"variadic"}) if is_variadic else NO_FLAGS
        result = self._append("call", _passed_as(type), args, flags)
        return result and self._narrowed(result, type)

    def _append(
        self, op: str, type: Type, args: Sequence[Value], flags: frozenset[str] = NO_FLAGS
    ) -> Var | None:
        made = self.append(op, [] if type is VOID else [type], args, flags=flags)
        return made.result if made.results else None

    def _argument(self) -> tuple[Value, Attributes]:
        type = self._line.type()
        attributes = self._line.keywords_before_value()
        return self._value(type), attributes

    def _passed(self, value: Value, attributes: Attributes) -> Value:
        if attributes.by_value is None:
            return self._widened(value, attributes.words)
        size = attributes.by_value.size
        copy = self.allocate(size, attributes.align)
        self.append("memcpy", [], [copy, value, constant(I32, size)], attributes.align)
        return copy

    def _widened(self, value: Value, attributes: frozenset[str]) -> Value:
        if _passed_as(value.type) is value.type:
            return value
        return self.resize(value, I32, signed="signext" in attributes)

    def _narrowed(self, value: Var, type: Type) -> Value:
        return value if value.type is type else self.resize(value, type)

    def _intrinsic(self, name: str, type: Type) -> Value | None:
        if name.startswith(_HINTS):
            return constant(I32, 0)
        if name in _EXPLANATIONS:
            raise _unsupported(name)
        arguments = self._line.bracketed(self._argument)
        args = [value for value, _ in arguments]
        if name == "assume":
            self._assume(args[0])
        elif name.startswith(("memcpy", "memmove", "memset")):
            op = name.removesuffix(".inline")
            pointers = arguments[:1] if op == "memset" else arguments[:2]
            align = min(attributes.align for _, attributes in pointers)
            self.append(op, [], [args[0], args[1], self.resize(args[2], I32)], align)
        elif name.startswith(("expect", "threadlocal.address", "launder.", "strip.")):
            return args[0]
        else:
            return self._append(_RENAMED.get(name, name), type, args)
        return None

    def _assume(self, condition: Value) -> None:
        if literal(condition) is None:
            self.append("assume", [], [condition])
        while self._line.next:
            if self._line.take() == '"align"':
                address, align, *offset = self._line.bracketed(self._typed_value)
                if not offset:
                    self.append("assume_aligned", [], [address], literal(align) or 1)

    def _inline_assembly(self, type: Type) -> Value | None:
        line, words = self._line, []
        while not line.next.startswith('"'):
            words.append(line.take())
        template = unquote_text(line.take())
        line.expect(",")
        constraints = [text for text in unquote_text(line.take()).split(",") if text]
        operands = tuple(text for text in constraints if text[0] != "~")
        clobbers = tuple(text[2:-1] for text in constraints if text[0] == "~")
        args = [value for value, _ in line.bracketed(self._argument)]
        has_effect = "sideeffect" in words or "memory" in clobbers
        result = self._append("asm", type, args, VOLATILE if has_effect else NO_FLAGS)
        self.instructions[-1].assembly = InlineAssembly(template, operands, clobbers)
        return result


def _passed_as(type: Type) -> Type:
    return I32 if type.kind == "int" and type.bits < 32 else type


def _unsupported(op: str) -> Unsupported:
    what = _EXPLANATIONS.get(op, f"the operation '{op}'")
    return Unsupported(f"{what} is not supported")
