"""Lowers control programs to steps: syncs, exchanges, compute sets and host transfers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ipusim._errors import UsageError
from ipusim._machine import steps
from ipusim.graph import _programs as programs
from ipusim.graph._codelets import Linker
from ipusim.graph._connections import Wiring
from ipusim.graph._contents import replicate
from ipusim.graph._launch import CopyGroup, Group, Launch, UserGroup
from ipusim.graph._liveness import Effects
from ipusim.graph._local_copies import LocalCopies
from ipusim.graph._runs import (
    OFFSET_BITS,
    OFFSET_MASK,
    Runs,
    distinct,
    first_overlap,
    offsets_within,
    pair_up,
)
from ipusim.graph._storage import Moves, Storage
from ipusim.graph._streams import Channel, DataStream
from ipusim.graph._tensor import Tensor
from ipusim.graph._vertices import ComputeSet

MAX_NESTING = 100
MAX_STEPS = 1_000_000
MAX_STREAM_BYTES = 128 << 20

_PATTERN_ELEMENTS = 128
_UNSET = steps.Scalar(0, 0)


class Port(NamedTuple):
    """A channel of the controller: a replica's end of a stream or remote buffer, or a print."""

    channel: Channel | programs.PrintTensor
    replica: int
    first_slot: bool = False  # for a remote buffer that is used without an offset


class _Transfer(NamedTuple):
    copy: programs.Copy
    effects: Effects
    to_device: bool
    bytes_by_ipu: np.ndarray
    finish: Callable[[], list[steps.Transfer]]


class Lowering:
    """Steps are made at once, but hold no addresses until `finish`."""

    def __init__(self, storage: Storage, linker: Linker) -> None:
        self._storage, self._linker, self._contents = storage, linker, storage.contents
        self.effects: dict[steps.Step, list[Effects]] = {}
        self.launches: list[Launch] = []
        self.ports: dict[Port, int] = {}
        self.undefined: dict[steps.Step, Runs] = {}  # the places that each WriteUndef names
        self._finishers: list[Callable[[], None]] = []
        self._lowered: dict[programs.Program | ComputeSet, list[steps.Step]] = {}
        self._bodies: dict[programs.Program, steps.Step] = {}
        self._weights: dict[steps.Step, int] = {}
        self._open: set[programs.Program] = set()
        self._depth = 0

    def lower(self, program: programs.Program) -> steps.Step:
        if program not in self._bodies:
            self._depth += 1
            if self._depth > MAX_NESTING:
                raise UsageError(f"loops, branches and calls nest more than {MAX_NESTING} deep")
            body = steps.Sequence(list(self._steps_of(program)))
            self._depth -= 1
            self._bodies[program] = body
            _require_few_steps(self._weigh(body))
        return self._bodies[program]

    def finish(self) -> None:
        for finisher in self._finishers:
            finisher()

    def locate(self, tensor: Tensor) -> Runs:
        """The places of a tensor's bytes, owned by their replicas."""
        return self._storage.locate(self.bytes_of(tensor))

    def bytes_of(self, tensor: Tensor) -> Runs:
        if tensor._contents is not self._contents:
            raise UsageError(f"{tensor._label} belongs to another graph than the Engine's")
        capacity = self._contents.tiles * self._contents.target.memory_bytes
        if tensor.size * tensor.dtype.itemsize > max(capacity, MAX_STREAM_BYTES):
            raise UsageError(f"{tensor!r} is a view of more bytes than all the tiles hold")
        return replicate(tensor._runs(), tensor._replicas, 1)

    def check_destination(self, runs: Runs, writer: str) -> Runs:
        """The bytes in rising order. Refuses constants, and bytes that would be written twice."""
        self._storage.require_writable(runs, writer)
        ordered = runs.in_order()
        at = first_overlap(ordered)
        if at is not None:
            start, end = int(ordered.starts[at + 1]), int(ordered.ends[at : at + 2].min())
            twice = self._contents.variable_at(start).describe(start, end - start)
            raise UsageError(f"overlapping writes: {writer} writes more than once to {twice}")
        return ordered

    def _optional(self, program: programs.Program | None) -> steps.Step | None:
        return None if program is None else self.lower(program)

    def _weigh(self, step: steps.Step) -> int:
        """The steps inside, with each call written out."""
        if step not in self._weights:
            self._weights[step] = 1 + sum(map(self._weigh, steps.children(step)))
        return self._weights[step]

    def _leaves(self, program: programs.Program) -> Iterator[programs.Program]:
        """The programs in nested sequences, without recursion: they may nest to any depth."""
        stack: list[tuple[programs.Program | None, Iterator[programs.Program]]]
        stack, count = [(None, iter([program]))], 0
        while stack:
            inner = next(stack[-1][1], None)
            count += 1
            _require_few_steps(count // 2)
            if inner is None:
                self._open.discard(stack.pop()[0])
            elif inner in self._open:
                raise UsageError("a Sequence contains itself")
            elif isinstance(inner, programs.Sequence):
                self._open.add(inner)
                stack.append((inner, iter(inner._steps)))
            else:
                yield inner

    def _steps_of(self, program: programs.Program) -> Iterator[steps.Step]:
        waiting: list[_Transfer] = []
        for leaf in self._leaves(program):
            transfer = self._transfer(leaf) if isinstance(leaf, programs.Copy) else None
            if waiting and not (transfer and _can_follow(waiting, transfer)):
                yield self._host_copy(waiting)
                waiting = []
            if transfer:
                waiting.append(transfer)
                continue
            key = leaf._compute_set if isinstance(leaf, programs.Execute) else leaf
            if key not in self._lowered:
                self._lowered[key] = self._lower_leaf(leaf)
            yield from self._lowered[key]
        if waiting:
            yield self._host_copy(waiting)

    def _lower_leaf(self, program: programs.Program) -> list[steps.Step]:
        step: steps.Step
        match program:
            case programs.Execute():
                return self._execute(program._compute_set)
            case programs.Copy(_source=Tensor() as source, _destination=Tensor() as destination):
                return self._copy(source, destination, program._name)
            case programs.PrintTensor():
                step = self._print(program)
            case programs.Repeat():
                step = steps.Repeat(program._count, self.lower(program._body))
            case programs.RepeatWhile():
                before, body = self.lower(program._condition), self.lower(program._body)
                step = steps.While(before, _UNSET, body, program._go_on_if)
                self._steer(step, "predicate", program._predicate)
            case programs.If():
                then, otherwise = self.lower(program._then), self._optional(program._otherwise)
                step = steps.If(_UNSET, then, otherwise)
                self._steer(step, "predicate", program._predicate)
            case programs.Switch():
                cases = [(value, self.lower(body)) for value, body in program._cases.items()]
                step = steps.Switch(_UNSET, cases, self._optional(program._default))
                self._steer(step, "control", program._control)
            case programs.Call():
                step = steps.Call(self.lower(program._function))
            case programs.Sync():
                step = steps.Sync(program._external)
            case programs.WriteUndef():
                step, runs = steps.WriteUndef(), self.bytes_of(program._tensor)
                self._storage.require_writable(runs, "WriteUndef")
                self.effects[step] = [Effects(writes=runs)]
                self.undefined[step] = self._storage.locate(runs)
            case _:
                raise UsageError(f"{type(program).__name__} is not a program that can run")
        return [step]

    def _execute(self, compute_set: ComputeSet) -> list[steps.Step]:
        name, replicas = compute_set.name, compute_set._replicas
        if compute_set._contents is not self._contents:
            raise UsageError(f"compute set {name!r} belongs to another graph than the Engine's")
        batches = [b.replicated(replicas, self._contents.tiles) for b in compute_set._batches()]
        if not batches:
            return []
        entries = [self._linker.entry(batch, name) for batch in batches]
        wiring = Wiring(self._storage, name, batches, replicas)
        before = self._move(*wiring.before(), f"{name}/PreArrange", f"{name}/ExchangePre")
        groups = [
            UserGroup(self._storage, name, *group)
            for group in zip(batches, entries, wiring.fields, strict=True)
        ]
        compute = self._launch(name, groups)
        self.effects[compute] = [wiring.during()]
        after = self._move(*wiring.after(), f"{name}/PostArrange", f"{name}/ExchangePost")
        return [*before, compute, *after[::-1]]

    def _copy(self, source: Tensor, destination: Tensor, name: str) -> list[steps.Step]:
        storage = self._storage
        writer = f"the Copy from {source._label} to {destination._label}"
        name = name or f"Copy {source._label} to {destination._label}".replace("'", "")
        names = (f"{name}/OnTileCopy", f"{name}/Exchange")
        if source._view.in_source_order().size == 1 and self._is_long_on_its_tiles(destination):
            return self._fill(source.flatten()[:_PATTERN_ELEMENTS], destination, writer, names)
        if source.shape == destination.shape and source.ndim > 1:
            # The order is free, and the destination's own has the fewest intervals.
            axes = np.argsort(-np.abs(destination._view.strides), kind="stable")
            source, destination = source.transpose(axes), destination.transpose(axes)
        reads, writes = self.bytes_of(source), self.bytes_of(destination)
        ordered = self.check_destination(writes, writer)
        moves = Moves(*pair_up(storage.locate(reads), storage.locate(writes)))
        if not reads.touching(ordered).any():
            return self._move(moves, Effects(reads, ordered), *names)
        # The ends overlap, so everything is read before anything is written.
        moves = moves.where(moves.sources != moves.destinations)
        if not len(moves.sizes):
            return []
        block, places = storage.add_block(
            f"{name}/buffer", "rearrangement", storage.tile_at(moves.destinations), moves.sizes
        )
        there, back = moves._replace(destinations=places), moves._replace(sources=places)
        return [
            *self._move(there, Effects(reads=reads, buffers=[block]), *names),
            # What stays where it is counts as read here, so that its memory is not given away.
            *self._move(back, Effects(reads, ordered, [block]), f"{name}/PostArrange", ""),
        ]

    def _is_long_on_its_tiles(self, tensor: Tensor) -> bool:
        """Whether a pattern repays its extra step; otherwise one multicast serves every element."""
        tiles = distinct(self._storage.tile_at(self.locate(tensor).starts))
        return tensor.size * tensor._replicas > _PATTERN_ELEMENTS * len(tiles)

    def _fill(
        self, pattern: Tensor, destination: Tensor, writer: str, names: tuple[str, str]
    ) -> list[steps.Step]:
        """One element for many: repeat it a few times on its tile, and send that stretch out."""
        storage, length = self._storage, pattern.size * pattern.dtype.itemsize
        reads, writes = self.bytes_of(pattern), self.bytes_of(destination)
        ordered = self.check_destination(writes, writer)
        places, sizes, _ = storage.locate(reads)
        block, stretch = storage.add_block(
            f"{names[0]}/pattern", "rearrangement", storage.tile_at(places), sizes
        )
        spread = Moves(places, stretch, sizes)
        places, sizes, replicas = storage.locate(writes).cut_every(length)
        sent = Moves(stretch[replicas * pattern.size] + places % length, places, sizes)
        return [
            *self._move(spread, Effects(reads=reads, buffers=[block]), *names),
            *self._move(sent, Effects(writes=ordered, buffers=[block]), *names),
        ]

    def _move(
        self, moves: Moves, effects: Effects, copy_name: str, exchange_name: str
    ) -> list[steps.Step]:
        """A compute set for what stays on its tile, and then an exchange for the rest."""
        storage, made = self._storage, []
        local = storage.tile_at(moves.sources) == storage.tile_at(moves.destinations)
        if local.any():
            self._linker.use_copies()
            copies = LocalCopies(storage, copy_name, moves.where(local))
            made.append(self._launch(copy_name, [CopyGroup(copies)]))
        if not local.all():
            exchange = steps.Exchange(np.zeros((0, 5), np.int64), name=exchange_name)
            sources, destinations, sizes = moves.where(~local) if local.any() else moves

            def finish() -> None:
                exchange.moves = np.empty((len(sizes), 5), np.int64)
                exchange.moves[:, 4] = sizes
                for column, places in ((0, sources), (2, destinations)):
                    chunks = places >> OFFSET_BITS
                    exchange.moves[:, column] = storage.tiles[chunks]
                    exchange.moves[:, column + 1] = storage.addresses[chunks] + (
                        places & OFFSET_MASK
                    )

            self._finishers.append(finish)
            made.append(exchange)
        self.effects.update({step: [effects] for step in made})
        return made

    def _launch(self, name: str, groups: Sequence[Group]) -> steps.Step:
        self.launches.append(Launch(self._storage, name, len(self.launches), groups))
        return self.launches[-1].step

    def _steer(self, step: steps.Step, attribute: str, tensor: Tensor) -> None:
        self.effects[step] = [Effects(reads=self.bytes_of(tensor))]

        def finish() -> None:
            scalars, replicas = self._scalars(tensor), tensor._replicas
            scalar = scalars[0]
            if replicas > 1:
                tiles, addresses = np.array([(s.tile, s.address) for s in scalars], np.int64).T
                governs = np.arange(replicas).repeat(self._contents.tiles // replicas)
                scalar = scalar._replace(tile=tiles, address=addresses, governs=governs)
            setattr(step, attribute, scalar)

        self._finishers.append(finish)

    def _scalars(self, tensor: Tensor) -> list[steps.Scalar]:
        """Where each replica keeps a one-element tensor."""
        spans = self._storage.spans(self.locate(tensor).starts, tensor.dtype.itemsize)
        signed = tensor.dtype.kind == "i"
        return [steps.Scalar(tile, at, size, signed) for tile, at, size, _ in spans.tolist()]

    def _port(
        self, channel: Channel | programs.PrintTensor, replica: int, first_slot: bool = False
    ) -> int:
        return self.ports.setdefault(Port(channel, replica, first_slot), len(self.ports))

    def _transfer(self, copy: programs.Copy) -> _Transfer | None:
        """The work of a copy to or from the host; None for a copy between tensors."""
        ends, storage = (copy._source, copy._destination), self._storage
        to_device = isinstance(copy._source, Channel)
        channel, tensor = ends if to_device else ends[::-1]
        if not isinstance(channel, Channel) or not isinstance(tensor, Tensor):
            return None
        runs = self.bytes_of(tensor)
        reads = [] if copy._offset is None else [self.bytes_of(copy._offset)]
        if to_device:
            written = self.check_destination(runs, f"the Copy from {channel._label}")
            effects = Effects(Runs.joined(reads), written)
        else:
            effects = Effects(Runs.joined([*reads, runs]))
        places, sizes, replicas = storage.locate(runs)
        ipus = storage.tile_at(places) // self._contents.tiles_per_ipu
        bytes_by_ipu = np.bincount(ipus, sizes, self._contents.ipus)
        if bytes_by_ipu.max() > MAX_STREAM_BYTES:
            raise UsageError(
                f"{channel._label} moves {int(bytes_by_ipu.max()):,} bytes at once on one IPU;"
                f" the limit is {MAX_STREAM_BYTES >> 20} MiB, so split it into several copies"
            )
        shared = isinstance(channel, DataStream) and channel._broadcast
        first_slot = copy._offset is None and not isinstance(channel, DataStream)
        ports = [
            self._port(channel, r, first_slot) for r in range(1 if shared else tensor._replicas)
        ]

        def finish() -> list[steps.Transfer]:
            spans = storage.spans(places, sizes, offsets_within(replicas, sizes))
            slots = [None] * len(ports) if copy._offset is None else self._scalars(copy._offset)
            return [
                steps.Transfer(port, to_device, spans if shared else spans[replicas == r], slots[r])
                for r, port in enumerate(ports)
            ]

        return _Transfer(copy, effects, to_device, bytes_by_ipu, finish)

    def _host_copy(self, transfers: list[_Transfer]) -> steps.Step:
        step = steps.HostCopy([], name=", ".join(_transfer_name(t.copy) for t in transfers))
        self.effects[step] = [transfer.effects for transfer in transfers]

        def finish() -> None:
            step.transfers = [part for transfer in transfers for part in transfer.finish()]

        self._finishers.append(finish)
        return step

    def _print(self, program: programs.PrintTensor) -> steps.Step:
        step, runs = steps.HostCopy([], name=program._title), self.bytes_of(program._tensor)
        self.effects[step] = [Effects(reads=runs)]
        ports = [self._port(program, replica) for replica in range(program._tensor._replicas)]

        def finish() -> None:
            places, sizes, replicas = self._storage.locate(runs)
            spans = self._storage.spans(places, sizes, offsets_within(replicas, sizes))
            step.transfers = [
                steps.Transfer(port, False, spans[replicas == r]) for r, port in enumerate(ports)
            ]

        self._finishers.append(finish)
        return step


def _can_follow(earlier: list[_Transfer], transfer: _Transfer) -> bool:
    """Whether a transfer can share one trip to the host with those before it."""
    total = sum((other.bytes_by_ipu for other in earlier), transfer.bytes_by_ipu)
    same_way = earlier[0].to_device == transfer.to_device
    same_ipus = np.array_equal(earlier[0].bytes_by_ipu > 0, transfer.bytes_by_ipu > 0)
    fits = total.max() <= MAX_STREAM_BYTES and len(earlier) < 64
    return same_way and same_ipus and fits and transfer.copy._offset is None


def _transfer_name(copy: programs.Copy) -> str:
    ends = (copy._source, copy._destination)
    return copy._name or next(end.name for end in ends if isinstance(end, Channel))


def _require_few_steps(count: int) -> None:
    if count > MAX_STEPS:
        raise UsageError(
            f"a program may have {MAX_STEPS:,} steps, with each Call written out; use Repeat"
        )
