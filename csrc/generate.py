"""Makes the C decoder's tables and each form's handler from the instruction table.

A handler only fetches operands and commits results. What an instruction does is written by hand,
in `csrc/instructions`; a row without a behaviour there does not compile.
"""

from __future__ import annotations

import tomllib
from pathlib import Path

from ipusim._base.target import ARCHITECTURES
from ipusim._encoding.table import Form, Operand, parse_table, refuse_overlaps

_KINDS = {"m": "KIND_M", "a": "KIND_A", "u": "KIND_UNSIGNED", "s": "KIND_SIGNED", "hi": "KIND_HIGH"}
_BROADCASTS = {"": "{}", "B": "{}", "BL": "twice_low({})", "BU": "twice_high({})"}
_BITWISE = ("and", "andc", "or", "xor", "xnor", "not")
_FLOWS = (
    *("word", "half", "bits", "shift", "carry", "equal", "clamp16", "clamp32", "class16"),
    *("class32", "class8", "widen", "widen8", "narrow", "narrow8", "sums", "fresh", "memory"),
)
_BUCKET_SHIFT, _BUCKETS = 24, 128


def generate(isa: Path) -> dict[str, str]:
    """Returns the text of each generated header by file name, from the tables in `isa`."""
    table = parse_table((isa / "instructions.txt").read_text(encoding="utf-8"))
    timing = tomllib.loads((isa / "timing.toml").read_text(encoding="utf-8"))
    refuse_overlaps(table)
    rules = "".join(f"#define TIMING_{name.upper()} {value}\n" for name, value in timing.items())
    architectures = ", ".join(f"ARCHITECTURE_{name.upper()}" for name in ARCHITECTURES)
    return {
        "timing.gen.h": rules,
        "behaviours.gen.h": _system_behaviours(table),
        "architectures.gen.h": f"enum {{ {architectures} }};\n",
        "forms.gen.h": _form_table(table) + _buckets(table),
        "handlers.gen.h": _handlers(table),
        "flows.gen.h": _flows(table),
        "exchange_forms.gen.h": _exchange_forms(table),
    }


def _system_behaviours(table: tuple[Form, ...]) -> str:
    """Numbers the behaviours of the system forms, and counts all the forms."""
    names = ", ".join(dict.fromkeys(["DOES_OTHER", *map(_does, table)]))
    return f"enum {{ {names} }};\nenum {{ FORM_COUNT = {len(table)} }};\n"


def _does(form: Form) -> str:
    return f"DOES_{form.behaviour.upper()}" if form.role == "system" else "DOES_OTHER"


def _form_table(table: tuple[Form, ...]) -> str:
    rows = "".join(map(_form_info, table))
    return f"const FormInfo ipu_forms[] = {{\n{rows}}};\n"


def _exchange_forms(table: tuple[Form, ...]) -> str:
    """Names the rows that the compiler's exchange code is made of."""
    names = (
        f"FORM_{form.mnemonic.upper()} = {index}"
        for index, form in enumerate(table)
        if form.is_timed or form.mnemonic == "sync"
    )
    return f"enum {{ {', '.join(names)} }};\n"


def _form_info(form: Form) -> str:
    traits = {
        "AUX": form.pipeline == "aux",
        "WORKER": form.context == "worker",
        "SUPERVISOR": form.context == "supervisor",
        "CONTROL": form.role == "control",
        "SYSTEM": form.role == "system",
        "SOLO": not form.bundles,
        "FLOAT": form.is_float,
        "ACC": "acc" in form.state,
        "WEIGHTS": "weights" in form.state,
        "QUICK_ON_ZERO": form.quick_on_zero,
        "LATE_OVERFLOW": form.late_overflow,
        "PURE": not (form.role or form.accesses or form.is_float or form.state),
        "FORKS": form.role == "control" and [o.letter for o in form.operands] == ["s", "j"],
    }
    operands = ", ".join(
        f"{{{_KINDS[o.kind]}, {o.words}, {o.reads:d}, {o.writes:d}, {len(o.bits)},"
        f" {{{', '.join(map(str, o.bits))}}}}}"
        for o in form.operands
    )
    return (
        f"    /* {form.mnemonic} */ {{{form.mask:#x}, {form.match:#x},"
        f" {' | '.join(f'TRAIT_{name}' for name, has in traits.items() if has) or 0},"
        f" {_does(form)}, {ARCHITECTURES[form.since].number}, {form.turns}, {form.gap},"
        f" {form.accesses[0].size if form.accesses else 0}, {len(form.operands)},"
        f" {_widest_immediate(form)}, {{{operands}}}}},\n"
    )


def _buckets(table: tuple[Form, ...]) -> str:
    """Lists the forms by the seven bits below the bundle bit, to shorten the decoder's search."""
    starts, members = [0], list[int]()
    for bucket in range(_BUCKETS):
        members += (
            index
            for index, form in enumerate(table)
            if not (form.match >> _BUCKET_SHIFT ^ bucket) & (form.mask >> _BUCKET_SHIFT) % _BUCKETS
        )
        starts.append(len(members))
    return "".join(
        f"static const uint16_t {name}[] = {{{', '.join(map(str, values))}}};\n"
        for name, values in (("BUCKET_STARTS", starts), ("BUCKETED_FORMS", members))
    )


def _flows(table: tuple[Form, ...]) -> str:
    """Writes the sanitizer's data flows. Control flows come last, named by their behaviour."""
    names = [*_FLOWS, *dict.fromkeys(form.behaviour for form in table if form.flow == "control")]
    rows = "".join(f"    /* {form.mnemonic} */ {_flow(form)},\n" for form in table)
    return (
        f"enum {{ {', '.join(f'FLOW_{name.upper()}' for name in names)} }};\n"
        f"static const Flow FLOWS[] = {{\n{rows}}};\n"
    )


def _flow(form: Form) -> str:
    name, _, letters = (form.behaviour if form.flow == "control" else form.flow).partition(":")
    singles = sum(1 << at for at, operand in enumerate(form.operands) if operand.letter in letters)
    half = next((o.broadcast for o in form.operands if o.broadcast in ("BL", "BU")), "NONE")
    reads = [
        f"{{{at}, {word}}}"
        for at, operand in enumerate(form.operands)
        for word in range(operand.words * operand.reads)
    ]
    result_words = form.operands[0].words * form.operands[0].writes
    return (
        f"{{FLOW_{name.upper()}, BROADCAST_{half}, {singles}, {'tas' in form.state:d},"
        f" {form.behaviour in _BITWISE:d}, {result_words}, {len(reads)}, {{{', '.join(reads)}}}}}"
    )


def _handlers(table: tuple[Form, ...]) -> str:
    """Writes the handlers. Forms that behave alike, such as `$m` and `$a` twins, share one."""
    names: dict[str, str] = {}
    entries = []
    for index, form in enumerate(table):
        name = f"handle_{form.mnemonic}_{index}"
        entries.append(names.setdefault(_body(form), name))
    shapes = {_shape_name(form): _shape(form) for form in table if form.accesses}
    return (
        "".join(f"DEFINE_SHAPE({name}, {shape})\n" for name, shape in shapes.items())
        + "".join(f"\nDEFINE_HANDLER({name}) {{\n{body}}}\n" for body, name in names.items())
        + "\nstatic Handler *const HANDLERS[] = {\n"
        + "".join(f"    {entry},\n" for entry in entries)
        + "};\n"
    )


def _shape_name(form: Form) -> str:
    return "".join(f"{'w' if access.store else 'r'}{access.size}" for access in form.accesses)


def _shape(form: Form) -> str:
    sizes = ", ".join(str(access.size) for access in form.accesses)
    return f"{len(form.accesses)}, {{{sizes}}}, {form.accesses[-1].store:d}"


def _body(form: Form) -> str:
    width = max(operand.words for operand in form.operands)
    lines = [f"Issue x = begin(gang, context, {width});"]
    if form.role:
        arguments = ", ".join(_argument(form, operand) for operand in form.operands)
        lines.append(f"return do_{form.behaviour}(x, next, {arguments});")
    else:
        lines += _memory_lines(form) if form.accesses else _register_lines(form, width)
        lines.append("return next;")
    return "".join(f"    {line}\n" for line in lines)


def _from(form: Form, operand: Operand) -> str:
    return f"in->from[{form.operands.index(operand)}]"


def _to(form: Form, operand: Operand) -> str:
    return f"in->to[{[o for o in form.operands if o.writes].index(operand)}]"


def _widest_immediate(form: Form) -> int:
    widths = [0 if operand.words else len(operand.bits) for operand in form.operands]
    return widths.index(max(widths))


def _immediate(form: Form, operand: Operand) -> str:
    is_widest = form.operands.index(operand) == _widest_immediate(form)
    return "in->immediate" if is_widest else _from(form, operand)


def _argument(form: Form, operand: Operand) -> str:
    if not operand.words:
        return f"(Argument){{.value = {_immediate(form, operand)}}}"
    written = _to(form, operand) if operand.writes else 0
    return f"(Argument){{true, {_from(form, operand)}, {written}, 0}}"


def _declare(form: Form, operand: Operand) -> str:
    """Copies an operand into a local named by its letter. All are read before any is written."""
    if operand.letter == "f":
        return f"uint32_t f = {_immediate(form, operand)};"
    if not operand.words:
        return f"Vec {operand.letter}[1] = {{splat({_immediate(form, operand)})}};"
    if not operand.reads:
        return f"Vec {operand.letter}[{operand.words}];"
    words = (f"get(x, {_from(form, operand)}, {word})" for word in range(operand.words))
    values = ", ".join(map(_BROADCASTS[operand.broadcast].format, words))
    return f"Vec {operand.letter}[{operand.words}] = {{{values}}};"


def _commits(form: Form) -> list[str]:
    return [
        f"put(x, {_to(form, operand)}, {word}, {operand.letter}[{word}]);"
        for operand in form.operands
        if operand.writes
        for word in range(operand.words)
    ]


def _each_vector(form: Form, lines: list[str]) -> list[str]:
    # Unrolling the longer behaviours would cost more in build time than it gains.
    loop = "EACH_VECTOR(x) {" if form.is_float or form.state else "EACH_VECTOR_UNROLLED(x) {"
    return [loop, *(f"    {line}" for line in lines), "}"]


def _call(name: str, *arguments: str) -> str:
    return f"{name}({', '.join(['x', *arguments])});"


def _register_lines(form: Form, width: int) -> list[str]:
    lines = [_declare(form, operand) for operand in form.operands]
    if form.each:
        result, *sources = form.operands
        for word in range(width):
            values = (
                "f" if o.letter == "f" else f"{o.letter}[{word if o.words > 1 else 0}]"
                for o in sources
            )
            call = _call(f"do_{form.behaviour}", *values)
            lines.append(f"x.word = {word}, {result.letter}[{word}] = {call}")
    else:
        lines.append(_call(f"do_{form.behaviour}", *(o.letter for o in form.operands)))
    return _each_vector(form, lines + _commits(form))


def _memory_lines(form: Form) -> list[str]:
    """Finds and checks every lane's addresses, and only then lets anything change."""
    shape, accesses = _shape_name(form), list(enumerate(form.accesses))
    pointers = [o for o in form.operands if o.letter not in "des"]
    data = [o for o in form.operands if o not in pointers or o.suffix == "@"] or form.operands
    locate = [
        f"Vec at[{len(accesses)}];",
        _call(f"at_{form.addressing}", shape, "at", *(o.letter for o in pointers)),
    ]
    stored = [f"x.rows + {_from(form, o)}" for o in form.operands if o.letter == "s"]
    find = [
        *(_declare(form, operand) for operand in pointers),
        *locate,
        *(f"store(addresses.address[{k}] + x.lane, at[{k}]);" for k, _ in accesses),
    ]
    perform = [
        *(_declare(form, operand) for operand in form.operands),
        *locate,
        f"Vec data[{len(accesses)}][4];",
        *(
            f"read_access(x, reached.row[{k}], {access.size}, at[{k}], data[{k}]);"
            for k, access in accesses
            if not access.store
        ),
        _call(
            f"do_{form.behaviour}", *(o.letter for o in data), *(f"data[{k}]" for k, _ in accesses)
        ),
        *(
            f"write_access(x, reached.row[{k}], {access.size}, data[{k}]);"
            for k, access in accesses
            if access.store
        ),
        *_commits(form),
    ]
    return [
        "Addresses addresses;",
        "Reached reached;",
        *_each_vector(form, find),
        f"if (!reach(x, {shape}, &addresses, {stored[0] if stored else 'NULL'},"
        f" reach_each_{shape}, note_{shape}, &reached))",
        "    return NULL;",
        *_each_vector(form, perform),
    ]
