"""Lowers control programs to steps: syncs, exchanges, compute sets and host transfers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np

from ipusim._base.errors import UsageError
from ipusim._control import steps
from ipusim._graph.compiler.connections import Wiring
from ipusim._graph.compiler.copy_causes import CopyCause, Rule, causes_of_moves, causes_of_step
from ipusim._graph.compiler.dispatch import CopyGroup, Group, LoweredComputeSet, UserGroup
from ipusim._graph.compiler.host_copies import HostCopies, PlannedTransfer
from ipusim._graph.compiler.linking import Linker
from ipusim._graph.compiler.liveness import Effects
from ipusim._graph.compiler.local_copies import LocalCopies, Transposes
from ipusim._graph.compiler.staging import clashing_blocks, stage
from ipusim._graph.compiler.storage import Moves, Storage
from ipusim._graph.compiler.transposes import BlockTranspose, plan_transpose
from ipusim._graph.ir import programs
from ipusim._graph.ir.runs import OFFSET_BITS, Flags, Integers, Runs, distinct, integers, pair_up
from ipusim._graph.ir.tensor import Tensor, label_of, view_of
from ipusim._graph.ir.variables import belongs_to, replicas_of
from ipusim._graph.ir.vertices import ComputeSet, batches_of

MAX_NESTING = 100
MAX_STEPS = 1_000_000

_PATTERN_ELEMENTS = 128
_UNSET = steps.Scalar(0, 0)


class Lowering:
    """Makes steps of programs. The steps hold no addresses until `finish` is called.

    With `fits_fabric`, copies are fitted to Mk2's exchange, which may take buffers. `exchanges`
    then marks the tiles that send or receive.
    """

    def __init__(self, storage: Storage, linker: Linker, *, fits_fabric: bool) -> None:
        self._fits_fabric = fits_fabric
        self.exchanges: Flags = np.zeros(storage.contents.tiles, bool)
        self._storage, self._linker, self._contents = storage, linker, storage.contents
        self.effects: dict[steps.ControlStep, list[Effects]] = {}
        self.causes: dict[steps.ControlStep, list[CopyCause]] = {}
        self.compute_sets: list[LoweredComputeSet] = []
        self._host = HostCopies(storage, self.effects)
        self.ports = self._host.ports
        # This gives the places that each WriteUndef discards.
        self.undefined: dict[steps.ControlStep, Runs] = {}
        self._finishers: list[Callable[[], None]] = []
        self._lowered: dict[programs.Program | ComputeSet, list[steps.ControlStep]] = {}
        self._bodies: dict[programs.Program, steps.ControlStep] = {}
        self._step_counts: dict[steps.ControlStep, int] = {}
        self._open: set[programs.Program] = set()
        self._depth = 0

    def lower(self, program: programs.Program) -> steps.ControlStep:
        """Returns the step for a program, which all uses of that program share."""
        if program not in self._bodies:
            self._depth += 1
            if self._depth > MAX_NESTING:
                raise UsageError(f"loops, branches and calls nest more than {MAX_NESTING} deep")
            body = steps.SequenceStep(list(self._steps_of(program)))
            self._depth -= 1
            self._bodies[program] = body
            _require_few_steps(self._count_steps(body))
        return self._bodies[program]

    def finish(self) -> None:
        """Writes the allocated addresses into the steps."""
        for finisher in self._finishers:
            finisher()
        self._host.finish()

    def _optional(self, program: programs.Program | None) -> steps.ControlStep | None:
        return None if program is None else self.lower(program)

    def _count_steps(self, step: steps.ControlStep) -> int:
        """Counts a step and those inside it, with each call inlined."""
        if step not in self._step_counts:
            self._step_counts[step] = 1 + sum(map(self._count_steps, steps.children(step)))
        return self._step_counts[step]

    def _leaves(self, program: programs.Program) -> Iterator[programs.Program]:
        """Yields the programs in nested sequences. It does not recurse, so any depth will do."""
        stack: list[tuple[programs.Program | None, Iterator[programs.Program]]]
        stack, count = [(None, iter([program]))], 0
        while stack:
            inner = next(stack[-1][1], None)
            count += 1
            _require_few_steps(count // 2)
            match inner:
                case None:
                    self._open.discard(stack.pop()[0])
                case _ if inner in self._open:
                    raise UsageError("a Sequence contains itself")
                case programs.Sequence(children):
                    self._open.add(inner)
                    stack.append((inner, iter(children)))
                case _:
                    yield inner

    def _steps_of(self, program: programs.Program) -> Iterator[steps.ControlStep]:
        waiting: list[PlannedTransfer] = []
        for leaf in self._leaves(program):
            transfer = self._host.plan(leaf)
            if waiting and not (transfer and transfer.can_follow(waiting)):
                yield self._host.add_copy(waiting)
                waiting = []
            if transfer:
                waiting.append(transfer)
                continue
            if leaf not in self._lowered:
                self._lowered[leaf] = self._lower_leaf(leaf)
            yield from self._lowered[leaf]
        if waiting:
            yield self._host.add_copy(waiting)

    def _lower_leaf(self, program: programs.Program) -> list[steps.ControlStep]:
        step: steps.ControlStep
        match program:
            case programs.Execute(compute_set):
                if compute_set not in self._lowered:
                    self._lowered[compute_set] = self._execute(compute_set)
                return self._lowered[compute_set]
            case programs.Copy(Tensor() as source, Tensor() as destination, _, name):
                return self._copy(source, destination, name)
            case programs.PrintTensor():
                step = self._host.add_print(program)
            case programs.Repeat(count, body):
                step = steps.RepeatStep(count, self.lower(body))
            case programs.RepeatWhile(condition, predicate, body, continue_if):
                step = steps.WhileStep(self.lower(condition), _UNSET, self.lower(body), continue_if)
                self._read_predicate(step, "predicate", predicate)
            case programs.If(predicate, then, otherwise):
                step = steps.IfStep(_UNSET, self.lower(then), self._optional(otherwise))
                self._read_predicate(step, "predicate", predicate)
            case programs.Switch(control, cases, default):
                lowered = [(value, self.lower(body)) for value, body in cases.items()]
                step = steps.SwitchStep(_UNSET, lowered, self._optional(default))
                self._read_predicate(step, "control", control)
            case programs.Call(function):
                step = steps.CallStep(self.lower(function))
            case programs.Sync(external):
                step = steps.SyncStep(external)
            case programs.WriteUndef(tensor):
                step, runs = steps.WriteUndefStep(), self._storage.bytes_of(tensor)
                self._storage.require_writable(runs, "WriteUndef")
                self.effects[step] = [Effects(writes=runs)]
                self.undefined[step] = self._storage.locate(runs)
            case _:
                raise UsageError(f"{type(program).__name__} is not a program that can run")
        return [step]

    def _execute(self, compute_set: ComputeSet) -> list[steps.ControlStep]:
        name, replicas = compute_set.name, replicas_of(compute_set)
        if not belongs_to(compute_set, self._contents):
            raise UsageError(f"compute set {name!r} belongs to another graph than the Engine's")
        batches = [b.replicated(replicas, self._contents.tiles) for b in batches_of(compute_set)]
        if not batches:
            return []
        entries = [self._linker.entry(batch, name) for batch in batches]
        wiring = Wiring(self._storage, name, batches, replicas)
        names = f"{name}/PreArrange", f"{name}/ExchangePre"
        before = self._move(*wiring.before(), *names, wiring.causes_before, is_padded=True)
        groups = [
            UserGroup(self._storage, name, *group)
            for group in zip(batches, entries, wiring.fields, strict=True)
        ]
        compute = self._add_compute_set(name, groups)
        self.effects[compute] = [wiring.during()]
        names = f"{name}/PostArrange", f"{name}/ExchangePost"
        after = self._move(*wiring.after(), *names, wiring.causes_after, copies_last=True)
        return [*before, compute, *after]

    def _copy(self, source: Tensor, destination: Tensor, name: str) -> list[steps.ControlStep]:
        storage = self._storage
        writer = f"the Copy from {label_of(source)} to {label_of(destination)}"
        name = name or f"Copy {label_of(source)} to {label_of(destination)}".replace("'", "")
        names = (f"{name}/OnTileCopy", f"{name}/Exchange")
        if view_of(source).in_source_order().size == 1 and self._is_long_on_its_tiles(destination):
            return self._fill(source.flatten()[:_PATTERN_ELEMENTS], destination, writer, names)
        if source.shape == destination.shape and source.ndim > 1:
            # The order is free, and the destination's own has the fewest intervals.
            axes = np.argsort(-np.abs(view_of(destination).strides), kind="stable")
            source, destination = source.transpose(axes), destination.transpose(axes)
            if self._fits_fabric and (plan := plan_transpose(storage, name, source, destination)):
                return self._transpose(plan, writer, name)
        reads, writes = storage.bytes_of(source), storage.bytes_of(destination)
        ordered = storage.check_destination(writes, writer)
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
        causes = causes_of_moves(storage, back, Rule.OVERLAP)
        return [
            *self._move(there, Effects(reads=reads, buffers=[block]), *names),
            # What stays where it is counts as read here, so that its memory is not given away.
            *self._move(back, Effects(reads, ordered, [block]), f"{name}/PostArrange", "", causes),
        ]

    def _transpose(self, plan: BlockTranspose, writer: str, name: str) -> list[steps.ControlStep]:
        before, after = plan.buffers
        writes = self._storage.check_destination(plan.writes, writer)
        names = f"{name}/PreArrange", f"{name}/ExchangePre"
        causes = causes_of_moves(self._storage, plan.gather, Rule.TRANSPOSE)
        gather = self._move(plan.gather, Effects(plan.reads, buffers=[before]), *names, causes)
        transpose = self._add_copies(f"{name}/OnTileCopy", plan.transposes)
        self.effects[transpose] = [Effects(buffers=plan.buffers)]
        names = f"{name}/PostArrange", f"{name}/ExchangePost"
        causes = causes_of_moves(self._storage, plan.scatter, Rule.TRANSPOSE)
        scatter = self._move(plan.scatter, Effects(writes=writes, buffers=[after]), *names, causes)
        return [*gather, transpose, *scatter]

    def _is_long_on_its_tiles(self, tensor: Tensor) -> bool:
        """Returns whether a pattern repays its extra step, against a multicast of each element."""
        storage = self._storage
        tiles = distinct(storage.tile_at(storage.locate(storage.bytes_of(tensor)).starts))
        return tensor.size * replicas_of(tensor) > _PATTERN_ELEMENTS * len(tiles)

    def _fill(
        self, pattern: Tensor, destination: Tensor, writer: str, names: tuple[str, str]
    ) -> list[steps.ControlStep]:
        """Broadcasts one element, by repeating it on its own tile and sending that pattern out."""
        storage, length = self._storage, pattern.size * pattern.dtype.itemsize
        reads, writes = storage.bytes_of(pattern), storage.bytes_of(destination)
        ordered = storage.check_destination(writes, writer)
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
        self,
        moves: Moves,
        effects: Effects,
        copy_name: str,
        exchange_name: str,
        causes: Sequence[CopyCause] = (),
        *,
        copies_last: bool = False,
        is_padded: bool = False,
    ) -> list[steps.ControlStep]:
        """Returns a compute set for what stays on its tile, and an exchange for the rest.

        The compute set comes last if that is asked for, or if it finishes what the exchange began.
        """
        storage, made = self._storage, []
        is_local = storage.tile_at(moves.sources) == storage.tile_at(moves.destinations)
        local, remote = moves.where(is_local), moves.where(~is_local) if is_local.any() else moves
        staging: list[int] = []
        if self._fits_fabric and len(remote.sizes):
            remote, local, staging = stage(storage, copy_name, remote, local, is_padded=is_padded)
            storage.clashing |= clashing_blocks(storage, remote)
            self.exchanges[storage.tile_at(remote.sources)] = True
            self.exchanges[storage.tile_at(remote.destinations)] = True
        if len(local.sizes):
            made.append(self._add_copies(copy_name, local))
        if len(remote.sizes):
            made.append(self._add_exchange(exchange_name, remote))
        self.effects.update({step: [effects, Effects(buffers=staging)] for step in made})
        self.causes.update({step: causes_of_step(storage, step, causes, staging) for step in made})
        return made[::-1] if copies_last or staging else made

    def _add_copies(self, name: str, work: Moves | Transposes) -> steps.ControlStep:
        self._linker.use_copies()
        return self._add_compute_set(name, [CopyGroup(LocalCopies(self._storage, name, work))])

    def _add_exchange(self, name: str, moves: Moves) -> steps.ControlStep:
        # Moves are most of a large graph. They wait in the form of their final table, which can
        # then take their memory, with chunks for its tiles and offsets for its addresses.
        ends = (np.divmod(places, 1 << OFFSET_BITS) for places in moves[:2])
        columns = [*chain.from_iterable(ends), moves.sizes]
        storage, pending = self._storage, [np.stack(columns, axis=1, dtype=np.int32)]

        def with_addresses() -> Integers:
            rows = integers(pending.pop())
            for chunks, offsets in (rows.T[:2], rows.T[2:4]):
                offsets += storage.addresses[chunks]
                chunks[:] = storage.tiles[chunks]
            return rows

        return steps.ExchangeStep(with_addresses, name=name)

    def _add_compute_set(self, name: str, groups: Sequence[Group]) -> steps.ControlStep:
        self.compute_sets.append(
            LoweredComputeSet(self._storage, name, len(self.compute_sets), groups)
        )
        return self.compute_sets[-1].step

    def _read_predicate(self, step: steps.ControlStep, attribute: str, tensor: Tensor) -> None:
        self.effects[step] = [Effects(reads=self._storage.bytes_of(tensor))]

        def finish() -> None:
            scalars, replicas = self._storage.scalars(tensor), replicas_of(tensor)
            scalar = scalars[0]
            if replicas > 1:
                tiles, addresses = np.array([(s.tile, s.address) for s in scalars], np.int64).T
                governs = np.arange(replicas).repeat(self._contents.tiles // replicas)
                scalar = scalar._replace(tile=tiles, address=addresses, governs=governs)
            setattr(step, attribute, scalar)

        self._finishers.append(finish)


def _require_few_steps(count: int) -> None:
    if count > MAX_STEPS:
        raise UsageError(
            f"a program may have {MAX_STEPS:,} steps, with each Call written out; use Repeat"
        )
