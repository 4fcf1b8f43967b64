"""Provides the instruction reference: a line on each mnemonic, and the facts of each form."""

from __future__ import annotations

from functools import cache

from ipusim._base.target import OLDEST
from ipusim._encoding.table import Form, read_isa

_STATE = {
    "acc": "the accumulators",
    "tas": "$TAS",
    "weights": "the weights",
    "prng": "the random generator",
    "fp8": "$FP_NFMT and $FP_SCL",
    "noise": "the random generator when rounding stochastically",
}


@cache
def descriptions() -> dict[str, str]:
    """Returns a line on what each mnemonic does, aliases included."""
    lines = read_isa("descriptions.txt").splitlines()
    rows = (line.split("|", 1) for line in lines if line and not line.startswith("#"))
    return {name: text.strip() for names, text in rows for name in names.split()}


def pattern(form: Form) -> str:
    """Spells a form's word from bit 31 down, in bytes. Operand bits show their letters."""
    bits = [str(form.match >> position & 1) for position in range(32)]
    if form.bundles:
        bits[31] = "c"
    for operand in form.operands:
        for position in operand.bits:
            bits[position] = operand.letter
    return " ".join("".join(bits[start : start + 8])[::-1] for start in (24, 16, 8, 0))


def facts(form: Form) -> list[str]:
    """Lists what a programmer needs to know of a form, besides its effect."""
    accesses = [f"{'writes' if a.store else 'reads'} {a.size} B" for a in form.accesses]
    optional = [
        (form.context != "both", f"{form.context} only"),
        (form.since != OLDEST, f"from {form.since}"),
        (form.turns > 1, f"{form.turns} turns"),
        (form.gap > 1, f"{form.gap} cycles in the supervisor"),
        (form.is_timed, "k + 1 cycles"),
        (not form.bundles, "never in a bundle"),
        (bool(form.role), "not in a rpt body"),
        (bool(accesses), " and ".join(accesses)),
        (bool(form.flops), "1 FLOP" if form.flops == 1 else f"{form.flops} FLOPs"),
        (bool(form.state), f"uses {' and '.join(_STATE.get(s, s) for s in form.state)}"),
        (form.fidelity != "documented", f"partly {form.fidelity}"),
    ]
    return [form.pipeline, *(text for holds, text in optional if holds)]
