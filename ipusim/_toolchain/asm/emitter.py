"""Puts instructions and bundles in the current section."""

from __future__ import annotations

from ipusim._encoding import BUNDLE_BIT, FNOP, decode
from ipusim._encoding.aliases import LOAD_CONSTANT
from ipusim._toolchain.asm.builder import Builder
from ipusim._toolchain.asm.instructions import Encoded, Encoder
from ipusim._toolchain.source.diagnostics import AsmError, SourceLocation


class Emitter:
    """Emits instructions, and pairs those between braces into bundles."""

    def __init__(self, builder: Builder) -> None:
        self.encoder = Encoder(builder.scope)
        self.optimizes = False
        self.checks_bundles = True
        self._builder = builder
        self._opened: SourceLocation | None = None
        self._halves: list[tuple[Encoded, SourceLocation]] = []
        self._has_error = False  # the open bundle has been reported already

    def instruction(self, mnemonic: str, operands: str, location: SourceLocation) -> None:
        try:
            if mnemonic != LOAD_CONSTANT:
                self._add(self.encoder.encode(mnemonic, operands), location)
            elif self._opened:
                raise AsmError(f"{LOAD_CONSTANT} cannot stand in a bundle; setzi can", "bundle")
            else:
                for encoded in self.encoder.load_constant(operands):
                    self._add(encoded, location)
        except AsmError as error:
            self.reject(error, location)

    def reject(self, error: AsmError, location: SourceLocation) -> None:
        """Reports a wrong instruction, and emits a no-op so that later offsets stay right."""
        self._builder.log.error(error, location)
        filler = self.encoder.filler(aux=len(self._halves) == 1)
        if self._opened:
            self._has_error = True
            self._add(filler, location)
        else:
            self._emit(filler, location, 0, has_error=True)

    def open_bundle(self, location: SourceLocation) -> None:
        if self._opened:
            self.abandon_bundle("this bundle is still open where the next begins")
        self._opened, self._has_error = location, False

    def close_bundle(self) -> None:
        if not self._opened:
            raise AsmError("this } has no { before it", "bundle")
        opened, halves = self._opened, self._take_halves()
        if len(halves) != 2:
            message = f"a bundle holds two instructions, main then aux, not {len(halves)}"
            notes = ["nop and fnop fill an empty half"] if len(halves) == 1 else []
            if not self._has_error:
                self._builder.log.error(AsmError(message, "bundle", notes=notes), opened)
            self._emit_all(halves, 0, has_error=True)
            return
        if self.optimizes and [half.form.pipeline for half, _ in halves] == ["aux", "main"]:
            halves.reverse()
        (main, _), (aux, _) = halves
        if not self._has_error and (problem := _bundle_error(main, aux)):
            error, half = problem
            _, location = halves[half]
            if self.checks_bundles:
                self._builder.log.error(error, location)
                self._has_error = True
            else:
                self._builder.log.warn(error, location)
        is_padding = self.optimizes and main.form.mnemonic == "rpt" and aux.word == FNOP
        if is_padding and len(self._builder.section.data) % 8 == 4:
            self._emit_all(halves[:1], 0)
        else:
            self._emit_all(halves, BUNDLE_BIT, self._has_error)

    def abandon_bundle(self, message: str) -> None:
        """Reports a bundle that is open where none should be."""
        if opened := self._opened:
            self._emit_all(self._take_halves(), 0, has_error=True)
            self._builder.log.error(AsmError(message, "bundle"), opened)

    def _take_halves(self) -> list[tuple[Encoded, SourceLocation]]:
        halves, self._halves, self._opened = self._halves, [], None
        self._builder.bundled_bytes = 0
        return halves

    def _add(self, encoded: Encoded, location: SourceLocation) -> None:
        if self._opened:
            self._halves.append((encoded, location))
            self._builder.bundled_bytes += 4
        else:
            self._emit(encoded, location, 0)

    def _emit_all(
        self, halves: list[tuple[Encoded, SourceLocation]], bundle_bit: int, has_error: bool = False
    ) -> None:
        for encoded, location in halves:
            self._emit(encoded, location, bundle_bit, has_error)

    def _emit(
        self, encoded: Encoded, location: SourceLocation, bundle_bit: int, has_error: bool = False
    ) -> None:
        builder = self._builder
        form, word, unresolved = encoded
        builder.add_instruction(word | bundle_bit, location, has_error)
        if unresolved is not None:
            builder.add_fixup(len(builder.section.data) - 4, form.reloc, unresolved, location)
        if self.optimizes and form.mnemonic == "rpt":
            builder.section.alignment = max(builder.section.alignment, 8)


def _bundle_error(main: Encoded, aux: Encoded) -> tuple[AsmError, int] | None:
    """Returns what is wrong with a bundle and the index of the half at fault, or None."""
    for half, (form, pipeline) in enumerate(((main.form, "main"), (aux.form, "aux"))):
        if not form.bundles:
            return AsmError(f"{form.mnemonic} cannot stand in a bundle", "bundle"), half
        if form.pipeline != pipeline:
            message = (
                f"a bundle is a main instruction and then an aux one, and its"
                f" {('first', 'second')[half]}, {form.mnemonic}, is {form.pipeline}"
            )
            notes = ["loads, stores and atom are main, even with $a registers"] if half else []
            return AsmError(message, "bundle", notes=notes), half
    if any(operand.writes and operand.kind == "a" for operand in main.form.operands):
        first, second = decode(main.word), decode(aux.word)
        if first and second and (both := first.writes & second.writes):
            return AsmError(f"both halves of the bundle write ${min(both)}", "bundle-clash"), 1
    return None
