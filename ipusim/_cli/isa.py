"""`ipusim isa`: looks up instructions and control registers in the tables."""

from __future__ import annotations

import argparse
import fnmatch
import json
from collections.abc import Iterator
from typing import Any

from ipusim._base.errors import UsageError
from ipusim._base.target import NEWEST, OLDEST, TARGETS, find_target
from ipusim._base.text import suggestion
from ipusim._encoding import control_registers, forms
from ipusim._encoding.aliases import LOAD_CONSTANT, mnemonics, spellings
from ipusim._encoding.descriptions import descriptions, facts, pattern
from ipusim._toolchain.source.diagnostics import quoted

_JSON_VERSION = 1
_ALIASES = "Aliases"
_ACCUMULATING = ("Accumulators", "The AMP unit")
_ACCUMULATORS = """\
Ek is the f32 sum in unit k of the worker's 16 units, and Ok the register that shifts sums through.
docs/reference/amp.md explains them, the weights and the phases, with worked examples."""

Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name",
        nargs="?",
        metavar="MNEMONIC",
        help="an instruction, a control register or a pattern like 'f16v4*' (default: list all)",
    )
    parser.add_argument("--target", help=f"show only what one of {', '.join(TARGETS)} has")
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--markdown", action="store_true", help="print the reference as Markdown")
    style.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    architecture = find_target(arguments.target).architecture if arguments.target else NEWEST
    instructions, registers = _instructions(architecture), _registers(architecture)
    if arguments.name:
        instructions, registers = _select(arguments.name, instructions, registers)
    if arguments.json:
        found = {"instructions": instructions, "registers": registers}
        print(json.dumps({"version": _JSON_VERSION, **found}, indent=2))
    elif arguments.markdown:
        print("\n".join(_markdown(instructions, registers)).strip())
    else:
        show = _details if arguments.name else _index
        print("\n".join(show(instructions, registers)).strip())
    return 0


def _instructions(architecture: str) -> list[Record]:
    families = {form.mnemonic: form.family for form in reversed(forms())}
    names = dict.fromkeys([*(form.mnemonic for form in forms()), *mnemonics()])
    records = [
        {
            "mnemonic": name,
            "family": families.get(name, _ALIASES),
            "description": descriptions()[name],
            "forms": [
                {
                    "syntax": spelling.syntax,
                    "alias_of": spelling.meaning if spelling.is_alias else None,
                    "bits": pattern(spelling.form),
                    "pipeline": spelling.form.pipeline,
                    "context": spelling.form.context,
                    "since": spelling.form.since,
                    "turns": spelling.form.turns,
                    "fidelity": spelling.form.fidelity,
                    "facts": facts(spelling.form),
                }
                for spelling in spellings(name)
                if spelling.form.exists_on(architecture)
            ],
        }
        for name in names
    ]
    return [record for record in records if record["forms"] or record["mnemonic"] == LOAD_CONSTANT]


def _registers(architecture: str) -> list[Record]:
    return [
        {
            "name": f"${register.name}",
            "number": register.number,
            "space": register.space,
            "context": register.context,
            "since": register.since,
            "description": register.meaning,
            "fields": [field._asdict() for field in register.fields],
        }
        for register in control_registers(architecture).values()
    ]


def _select(
    name: str, instructions: list[Record], registers: list[Record]
) -> tuple[list[Record], list[Record]]:
    wanted = name.strip().lstrip("$")
    chosen = (
        [i for i in instructions if fnmatch.fnmatchcase(i["mnemonic"], wanted.lower())],
        [r for r in registers if fnmatch.fnmatchcase(r["name"][1:], wanted.upper())],
    )
    if any(chosen):
        return chosen
    if wanted.lower() in mnemonics():
        since = spellings(wanted.lower())[0].form.since
        raise UsageError(f"{wanted} needs {since}, and so the target does not have it")
    hint = suggestion(wanted.lower(), [i["mnemonic"] for i in instructions])
    hint = hint or suggestion(f"${wanted.upper()}", [r["name"] for r in registers])
    hint = hint or "; `ipusim isa` lists them"
    raise UsageError(f"no instruction or control register is named {quoted(name)}{hint}")


def _by_family(instructions: list[Record]) -> dict[str, list[Record]]:
    families: dict[str, list[Record]] = {}
    for instruction in instructions:
        families.setdefault(instruction["family"], []).append(instruction)
    return families


def _index(instructions: list[Record], registers: list[Record]) -> Iterator[str]:
    for family, members in _by_family(instructions).items():
        yield f"\n{family}"
        yield from (f"  {member['mnemonic']:17}{member['description']}" for member in members)
    yield "\nControl registers"
    weights = [register for register in registers if register["space"] == "weights"]
    yield from (f"  {r['name']:17}{r['description']}" for r in registers if r not in weights)
    yield f"  {'$CWEI_n_k':17}{weights[0]['description']} (up to {weights[-1]['name']})"


def _details(instructions: list[Record], registers: list[Record]) -> Iterator[str]:
    for instruction in instructions:
        yield f"\n{instruction['mnemonic']}: {instruction['description']}"
        for form in instruction["forms"]:
            yield f"\n  {form['syntax']}"
            yield f"      {'is ' + form['alias_of'] if form['alias_of'] else form['bits']}"
            yield f"      {', '.join(form['facts'])}"
    if any(instruction["family"].startswith(_ACCUMULATING) for instruction in instructions):
        yield f"\n{_ACCUMULATORS}"
    for register in registers:
        yield f"\n{register['name']}: {register['description']}"
        yield f"  {_register_facts(register)}"
        yield from (f"  {_field(field)}" for field in register["fields"])


def _markdown(instructions: list[Record], registers: list[Record]) -> Iterator[str]:
    for family, members in _by_family(instructions).items():
        yield f"\n## {family}\n"
        yield "| Form | Effect | Bits, or what it stands for | Notes |\n|---|---|---|---|"
        for member in members:
            effect = member["description"].replace("|", r"\|").replace("*", r"\*")
            if not member["forms"]:
                yield f"| `{member['mnemonic']}` | {effect} | | |"
            for form in member["forms"]:
                bits = form["alias_of"] or form["bits"]
                yield f"| `{form['syntax']}` | {effect} | `{bits}` | {', '.join(form['facts'])} |"
                effect = ""
    if registers:
        yield "\n## Control registers\n\n| Name | Holds | Access | Fields |\n|---|---|---|---|"
    for register in registers:
        fields = ", ".join(map(_field, register["fields"]))
        cells = [
            f"`{register['name']}`",
            register["description"],
            _register_facts(register),
            fields,
        ]
        yield f"| {' | '.join(cells)} |"


def _register_facts(register: Record) -> str:
    through = {"main": "get and put", "aux": "uget and uput", "weights": "ld64putcs"}
    context = "any context" if register["context"] == "both" else f"{register['context']} only"
    since = "" if register["since"] == OLDEST else f", from {register['since']}"
    return f"number {register['number']} of {through[register['space']]}, {context}{since}"


def _field(field: Record) -> str:
    low, width = field["shift"], field["mask"].bit_length()
    return f"{field['name']}: " + (f"bits {low + width - 1}..{low}" if width > 1 else f"bit {low}")
