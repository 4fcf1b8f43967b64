"""The macros that describe a target, made from the same data that the simulator uses."""

from __future__ import annotations

from functools import cache
from itertools import product

from ipusim._base.target import ARCHITECTURES, BANK_BYTES, TARGETS, WORKERS, Target, includes
from ipusim._encoding import control_registers
from ipusim._toolchain.source.c_macros import Macro

_AUX_SPACE_BASE = 256
_HEADER_PREFIXES = ("CSR_", "CTXT_", "TAMP_", "TEXCH_", "TFPU_", "TMEM_", "TREG_", "TSLIC_")


def header_hint(name: str, architecture: str) -> str:
    """Returns a hint on an unknown name, if it looks like one of the SDK header's own."""
    since = next((each for each in ARCHITECTURES if name in header_macros(TARGETS[each])), None)
    if since and not includes(architecture, since):
        return f"; that name needs {since}, and the target is {architecture}"
    if name.startswith(_HEADER_PREFIXES):
        return '; is #include "poplar/TileConstants.hpp" missing?'
    return ""


def compiler_macros(target: Target) -> dict[str, Macro]:
    """Returns the macros that are predefined in every file, as they are under popc."""
    return _as_macros(
        {
            "__ASSEMBLER__": 1,
            "__IPU__": 1,
            "__IPU_ARCH_VERSION__": int(target.architecture.removeprefix("ipu")),
            "__IPU_REPEAT_COUNT_SIZE__": target.repeat_bits,
        }
    )


@cache
def header_macros(target: Target) -> dict[str, Macro]:
    """Returns the macros that `#pragma ipusim target_constants` adds to our stand-in headers."""
    return _as_macros(_memory(target) | _register_fields(target) | _amp_flags(target))


def _as_macros(values: dict[str, int]) -> dict[str, Macro]:
    return {name: Macro(None, str(value)) for name, value in values.items()}


def _memory(target: Target) -> dict[str, int]:
    address_bits = (target.memory_end - 1).bit_length()
    return {
        "CTXT_WORKERS": WORKERS,
        "TMEM_BASE_ADDR": target.memory_base,
        "TMEM_BASE_ADDR_WORD": target.memory_base // 4,
        "TMEM_REGION0_BASE_ADDR": target.memory_base,
        "TMEM_REGION1_BASE_ADDR": target.interleaved_base,
        "TMEM_SIZE": target.memory_bytes // 1024,
        "TMEM_SIZE_WORDS": target.memory_bytes // 4,
        "TMEM_REGION0_SIZE": (target.interleaved_base - target.memory_base) // 1024,
        "TMEM_REGION1_SIZE": (target.memory_end - target.interleaved_base) // 1024,
        "TMEM_ELEMSIZE": BANK_BYTES,
        "TMEM_BYTE_ADDRESS_WIDTH": address_bits,
        "TMEM_WORD_ADDRESS_WIDTH": address_bits - 2,
        "TMEM_DWORD_ADDRESS_WIDTH": address_bits - 3,
        "TREG_REPEAT_COUNT_WIDTH": target.repeat_bits,
        "TREG_UPPER_CSR_SPACE_BASE": _AUX_SPACE_BASE,
        "TFPU_NUM_ACCUM": 16 * target.amp_sets,
    }


def _register_fields(target: Target) -> dict[str, int]:
    values = {}
    for register in control_registers(target.architecture).values():
        if register.space == "weights":
            continue
        prefix = f"CSR_{'S' if register.context == 'supervisor' else 'W'}_{register.name}"
        base = _AUX_SPACE_BASE if register.space == "aux" else 0
        values[f"{prefix}__INDEX"] = base + register.number
        for field in register.fields:
            values[f"{prefix}__{field.name}__SHIFT"] = field.shift
            values[f"{prefix}__{field.name}__MASK"] = field.mask
    return values


def _amp_flags(target: Target) -> dict[str, int]:
    values = {}
    types = ["F16V4", "F8V8"] if includes(target.architecture, "ipu21") else ["F16V4"]
    for engines in range(1, 5):
        enable = (engines - 1) * 16
        for inputs, step in product(types, range(4)):
            values[f"TAMP_{inputs}_E{engines}_P{step}"] = enable + step
            values[f"TSLIC_{inputs}_1x{engines}_W{step}"] = enable + 2 * step
        for step in range(8):
            values[f"TAMP_F32_E{engines}_P{step}"] = enable + step
            values[f"TSLIC_F32_1x{engines}_W{step // 2}_P{step % 2}"] = enable + step
    return values
