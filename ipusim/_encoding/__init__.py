"""Encodes, decodes and prints instructions, from the instruction table."""

from ipusim._encoding.control_registers import control_register_name, control_registers
from ipusim._encoding.instruction import (
    BUNDLE_BIT,
    FNOP,
    NOP,
    Instruction,
    decode,
    encode,
    signature,
)
from ipusim._encoding.table import Form, Operand, forms, timing

__all__ = [
    "BUNDLE_BIT",
    "FNOP",
    "NOP",
    "Form",
    "Instruction",
    "Operand",
    "control_register_name",
    "control_registers",
    "decode",
    "encode",
    "forms",
    "signature",
    "timing",
]
