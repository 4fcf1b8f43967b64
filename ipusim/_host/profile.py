"""Attributes the cycles of a run to source lines, labels, contexts and calls."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ipusim._abi.contexts import CONTEXTS
from ipusim._base.errors import UsageError
from ipusim._base.files import write_atomically
from ipusim._base.target import WORKERS, Target, find_target
from ipusim._check.labels import LoopLabel, loop_labels
from ipusim._encoding import Instruction
from ipusim._encoding.table import forms
from ipusim._host.code import instruction_at, instruction_text
from ipusim._machine.watch import CALLED, ISSUES, STALLS
from ipusim._records.profile import Call, Line, Total
from ipusim._report.line_profile import Difference, Summary, listing, profile_report
from ipusim._toolchain import Image, Program

PROFILE_VERSION = 2  # The samples of version 1 have no `assembly`.

_FORMAT = "ipusim line profile"
_LARGEST_FILE = 256 << 20
_Key = TypeVar("_Key", bound=Hashable)


class Sample(NamedTuple):
    """A sample is one context's work at one instruction or bundle. A stored profile lists them."""

    file: str
    line: int  # 0 where there is no source
    source: str
    function: str
    label: str
    starts_label: bool
    is_runtime: bool
    context: str
    issues: int
    bundled: bool
    flops: int  # of one issue, template `bytes`
    bytes: int
    stalls: dict[str, int]
    callee: str
    called: int  # cycles until the calls made here returned
    assembly: str = ""  # the instruction, where the source is a line of C++

    @property
    def cycles(self) -> int:
        turn = 1 if self.context == "supervisor" else WORKERS
        return self.issues * turn + sum(self.stalls.values())


class Profile:
    """A profile attributes a run's cycles to its source. On several tiles, figures are their sum.

    cycles: the run's own.
    flops, bytes: the floating-point operations, and the bytes loaded and stored.
    """

    def __init__(
        self,
        name: str,
        target: Target,
        cycles: int,
        tiles: int,
        estimated: Iterable[str],
        samples: list[Sample],
    ) -> None:
        self._name, self._target, self._tiles = name, target, tiles
        self._estimated, self._samples = sorted(estimated), samples
        self.cycles = cycles
        self.flops = sum(sample.issues * sample.flops for sample in samples)
        self.bytes = sum(sample.issues * sample.bytes for sample in samples)

    @cached_property
    def lines(self) -> list[Line]:
        """Lists each source line that ran outside the runtime, for the context it kept longest."""
        return [_line(samples) for samples in self._samples_by_line()]

    def listing(self, *, assembly: bool = False) -> str:
        """Returns the table of source lines. With `assembly`, C++ lines have theirs beneath."""
        lines = []
        for samples in self._samples_by_line():
            lines.append(_line(samples))
            if assembly and samples[0].assembly:
                lines += _instructions(samples)
        return listing(self._summary()._replace(lines=lines)).text()

    @cached_property
    def labels(self) -> list[Total]:
        """Lists each context's totals under each label. A runtime routine counts as one label."""
        groups = _grouped(self._samples, lambda s: (s.function, s.label, s.context))
        return [_total(label, context, samples) for (_, label, context), samples in groups.items()]

    @cached_property
    def contexts(self) -> dict[str, Total]:
        """Gives the totals of each context that ran, such as "worker 0" or "supervisor"."""
        groups = _grouped(self._samples, lambda sample: sample.context)
        return {name: _total("", name, groups[name]) for name in CONTEXTS if name in groups}

    @cached_property
    def calls(self) -> list[Call]:
        """Lists what the user's code calls, the costliest first. Cycles include nested calls."""
        whole = max(sum(total.cycles for total in self.contexts.values()), 1)
        calling = (s for s in self._samples if s.callee and not s.is_runtime)
        calls = []
        for callee, samples in _grouped(calling, lambda sample: sample.callee).items():
            # A recursive call is already within the one that began it.
            cycles = sum(sample.called for sample in samples if sample.function != callee)
            count = sum(sample.issues for sample in samples)
            calls.append(Call(callee, count, cycles, cycles / whole, callee in self._estimated))
        return sorted(calls, key=lambda call: -call.cycles)

    @property
    def idle_workers(self) -> int:
        """Counts the workers that never ran."""
        return WORKERS - len(self.contexts.keys() - {"supervisor"})

    @property
    def flops_per_cycle(self) -> float:
        """Gives the mean floating-point operations in a cycle of one tile."""
        return self.flops / max(self.cycles, 1)

    @property
    def bytes_per_cycle(self) -> float:
        """Gives the mean bytes loaded and stored in a cycle of one tile."""
        return self.bytes / max(self.cycles, 1)

    def diff(self, later: Profile) -> Difference:
        """Returns what changed from this version of the code to a later one."""
        if not isinstance(later, Profile):
            raise UsageError(f"diff needs another profile, not {type(later).__name__}")
        return Difference(self._summary(), later._summary())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes JSON that `Profile.load` reads."""
        sources = {sample.file for sample in self._samples if "\0" not in sample.file}
        write_atomically(path, json.dumps(self._document()), inputs=sources)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Profile:
        """Reads a profile that `save` wrote."""
        try:
            with open(os.fspath(path), "rb") as file:
                return _from_document(json.loads(file.read(_LARGEST_FILE)))
        except OSError as error:
            raise UsageError(f"cannot read {path}: {error.strerror}") from None
        except UsageError as error:
            raise UsageError(f"cannot read {path}: {error}") from None
        except (ValueError, RecursionError) as error:
            raise UsageError(f"cannot read {path}: it is not a whole profile: {error}") from None

    def __repr__(self) -> str:
        return profile_report(self._summary()).text()

    def _repr_html_(self) -> str:
        return profile_report(self._summary()).html()

    def _samples_by_line(self) -> list[list[Sample]]:
        """Groups the samples in the order of the code, or for a C++ function of its source."""
        lines: list[list[Sample]] = []
        own = (sample for sample in self._samples if not sample.is_runtime)
        for samples in _grouped(own, lambda sample: sample.function).values():
            if samples[0].assembly:
                samples.sort(key=lambda sample: (sample.file, sample.line))
            lines += _grouped(samples, lambda s: (s.file, s.line or s.source)).values()
        return lines

    def _summary(self) -> Summary:
        existing = (form for form in forms() if form.exists_on(self._target.architecture))
        widest = max((sample.flops for sample in self._samples), default=0)
        return Summary(
            name=self._name,
            tiles=self._tiles,
            cycles=self.cycles,
            flops=self.flops,
            bytes=self.bytes,
            peak_flops=max(self._target.peak_flops_per_cycle, widest),  # FP8 has twice f16's rate.
            widest_flops=widest,
            peak_bytes=max(sum(access.size for access in form.accesses) for form in existing),
            idle_workers=self.idle_workers,
            lines=self.lines,
            labels=self.labels,
            contexts=list(self.contexts.values()),
            calls=self.calls,
        )

    def _document(self) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "version": PROFILE_VERSION,
            "name": self._name,
            "target": self._target.name,
            "cycles": self.cycles,
            "tiles": self._tiles,
            "estimated": self._estimated,
            "samples": [sample._asdict() for sample in self._samples],
        }


def build_profile(
    name: str,
    counts: np.ndarray,
    image: Image,
    target: Target,
    cycles: int,
    tiles: int,
    estimated: Iterable[str],
) -> Profile:
    """Builds a profile from the core's counts, which are [word of code, context, column]."""
    words = np.flatnonzero(counts.any(axis=(1, 2))).tolist()
    loops = _loop_labels(image, target, [target.memory_base + 4 * word for word in words])
    samples = []
    for word in words:
        pc = target.memory_base + 4 * word
        for sample in _samples_at(image, pc, counts[word].tolist()):
            loop = loops.get(pc)
            samples.append(
                sample._replace(label=loop.name, starts_label=loop.is_first) if loop else sample
            )
    return Profile(name, target, cycles, tiles, estimated, samples)


def flops_by_word(image: Image) -> tuple[np.ndarray, np.ndarray]:
    """Returns the words of code whose issue does arithmetic on floats, and the flops of each."""
    pcs = (placed.address + offset for placed in image.sections for offset in placed.section.code)
    found = {(pc - image.base) // 4: flops for pc in pcs if (flops := _issue_flops(image, pc))}
    return np.array(list(found), np.int64), np.array(list(found.values()), np.int64)


def _loop_labels(image: Image, target: Target, pcs: list[int]) -> dict[int, LoopLabel]:
    """Returns the labels of those addresses that lie in assembly's unnamed loops."""
    places = {}
    for pc in pcs:
        placed = image.section_at(pc)
        origin = placed.section.code.get(pc - placed.address) if placed else None
        if placed and origin and not placed.is_runtime and not origin.is_cpp:
            places[pc] = placed
    labels = loop_labels(Program(list(dict.fromkeys(p.unit for p in places.values())), target))
    keys = {pc: (placed.section, pc - placed.address) for pc, placed in places.items()}
    return {pc: labels[key] for pc, key in keys.items() if key in labels}


def _samples_at(image: Image, pc: int, counts: list[list[int]]) -> Iterator[Sample]:
    info, first, placed = image.locate(pc), instruction_at(image, pc), image.section_at(pc)
    if info is None or first is None or placed is None:
        return
    second = image.locate(pc + 4) if first.bundled else None
    is_cpp = info.origin.is_cpp
    if is_cpp and second and first.form.mnemonic == "nop":
        info = second
    is_whole = is_cpp or (info.line and (second is None or second.line == info.line))
    label = info.function if info.is_runtime or is_cpp else info.label
    here = [symbol for symbol in placed.labels if placed.address + symbol.value == pc]
    starts = any(s.kind == "function" if is_cpp else s.name == label for s in here)
    target = image.locate(4 * (first.value("j") or 0))
    callee = (target.function if target.origin.is_cpp else target.label) if target else "(indirect)"
    for context, row in zip(CONTEXTS, counts, strict=True):
        if any(row):
            yield Sample(
                file=info.file,
                line=info.line or 0,
                source=info.text if is_whole else instruction_text(image, pc),
                function=info.function,
                label=label,
                starts_label=starts,
                is_runtime=info.is_runtime,
                context=context,
                issues=row[ISSUES],
                bundled=first.bundled,
                flops=_issue_flops(image, pc),
                bytes=sum(access.size for access in first.form.accesses),
                stalls={name: row[column] for name, column in STALLS.items() if row[column]},
                callee=callee if row[CALLED] else "",
                called=row[CALLED],
                assembly=f"{pc:#x}  {instruction_text(image, pc)}" if is_cpp else "",
            )


def _issue_flops(image: Image, pc: int) -> int:
    first = instruction_at(image, pc)
    aux = instruction_at(image, pc + 4) if first and first.bundled else None
    return sum(_flops(instruction) for instruction in (first, aux) if instruction)


def _flops(instruction: Instruction) -> int:
    """Returns the flops of one issue. The table's figure is for all four engines of an AMP set."""
    form = instruction.form
    engines = ((instruction.value("f") or 0) >> 4 & 3) + 1 if "weights" in form.state else 4
    return form.flops * engines // 4


def _grouped(samples: Iterable[Sample], key: Callable[[Sample], _Key]) -> dict[_Key, list[Sample]]:
    groups: dict[_Key, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(key(sample), []).append(sample)
    return groups


def _busiest(samples: list[Sample]) -> Total:
    """Returns the totals of the context that spent longest on some samples."""
    totals = (_total("", *group) for group in _grouped(samples, lambda s: s.context).items())
    return max(totals, key=lambda total: total.cycles)


def _line(samples: list[Sample]) -> Line:
    most, first = _busiest(samples), samples[0]
    place = first.file, first.line or None, first.source, first.function, first.label
    contexts = len({sample.context for sample in samples})
    return Line(*place, most.cycles, most.issues, most.stalls, contexts)


def _instructions(samples: list[Sample]) -> list[Line]:
    """Returns a row for each instruction of a C++ line, in the line's busiest context."""
    context = _busiest(samples).context
    return [
        _line([sample])._replace(line=None, source=f"| {sample.assembly}")
        for sample in samples
        if sample.context == context
    ]


def _total(label: str, context: str, samples: list[Sample]) -> Total:
    stalls: Counter[str] = Counter()
    for sample in samples:
        stalls.update(sample.stalls)
    issues = sum(sample.issues for sample in samples)
    bundles = sum(sample.issues for sample in samples if sample.bundled)
    return Total(
        label=label,
        context=context,
        cycles=sum(sample.cycles for sample in samples),
        issues=issues,
        instructions=issues + bundles,
        bundles=bundles,
        entries=sum(sample.issues for sample in samples if sample.starts_label and label),
        stalls=dict(stalls),
    )


def _from_document(document: Any) -> Profile:
    """Raises UsageError, with the key, at anything that `save` would not have written."""
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise UsageError(f'it is not a line profile: its "format" is not "{_FORMAT}"')
    if document.get("version") not in range(1, PROFILE_VERSION + 1):
        raise UsageError(
            f"it has another version than those this ipusim reads, 1 to {PROFILE_VERSION}"
        )
    import msgspec

    from ipusim._host.profile_schema import StoredProfile

    try:
        stored = msgspec.convert(document, StoredProfile)
    except msgspec.ValidationError as error:
        raise UsageError(f"the profile is damaged: {error}") from None
    samples = [Sample(**msgspec.structs.asdict(sample)) for sample in stored.samples]
    target = find_target(stored.target)
    return Profile(stored.name, target, stored.cycles, stored.tiles, stored.estimated, samples)
