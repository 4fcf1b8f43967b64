"""Builds the `programs` of a graph profile: the compiled steps, under Poplar's names."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, Any

from ipusim._control import steps
from ipusim._control.control_code import ActionKind
from ipusim._control.steps import ControlStep

if TYPE_CHECKING:
    from ipusim._control.flatten import Flattened

Profile = dict[str, Any]

# For each kind of exchange: its type, its list in the graph profile, and its key in a step.
EXCHANGES = {
    ActionKind.ON_CHIP: ("DoExchange", "exchanges", "exchange"),
    ActionKind.LINKS: ("GlobalExchange", "externalExchanges", "externalExchange"),
    ActionKind.HOST: ("StreamCopy", "hostExchanges", "hostExchange"),
}


class ProgramTable:
    """This lists `entries`, control programs first. `of_action` has those that each action runs.

    `of_repeat` has the entry of each Repeat.
    """

    def __init__(self, flat: Flattened) -> None:
        self.entries: list[Profile] = [{} for _ in flat.programs]
        self.functions: list[int] = []
        self.of_action: list[list[int]] = [[] for _ in flat.actions]
        self.of_repeat: dict[ControlStep, int] = {}
        self._flat = flat
        self._exchanges: Counter[ActionKind] = Counter()
        self._function: dict[ControlStep, int] = {}
        self._parts: dict[ControlStep, list[int]] = {}
        actions = defaultdict(list)
        for index, action in enumerate(flat.actions):
            actions[action.step].append(index)
        roots = {root: index for index, root in enumerate(flat.programs)}
        for step in flat.steps:
            timed = [entry for index in actions[step] for entry in self._add_action(index)]
            if isinstance(step, steps.SequenceStep) and step in roots:
                self.entries[roots[step]] = _entry("Sequence", step, children=self._inner(step))
                self._parts[step] = [roots[step]]
            else:
                self._parts[step] = self._add_step(step, timed)
        for index, root in enumerate(flat.programs):
            if not self.entries[index]:
                self.entries[index] = _entry("Sequence", children=self._parts[root])

    def _add_action(self, index: int) -> list[int]:
        kind, step, *_ = self._flat.actions[index]
        if isinstance(step, steps.ComputeStep):
            parts = [self._add("OnTileExecute", step, computeSet=int(step.compute_set))]
        else:
            internal = kind in (ActionKind.SYNC, ActionKind.ON_CHIP)
            parts = [self._add("Sync", syncType="Internal" if internal else "External")]
        if kind in EXCHANGES:
            parts.append(self._add(EXCHANGES[kind][0], step, exchange=self._exchanges[kind]))
            self._exchanges[kind] += 1
            if steps.children(step):
                self.entries[-1]["name"] = f"{step.name or step.type_name}/Predicate"
        self.of_action[index] = parts
        return parts

    def _add_step(self, step: ControlStep, timed: list[int]) -> list[int]:
        match step:
            case steps.SequenceStep():
                return [self._add("Sequence", step, children=self._inner(step))]
            case steps.RepeatStep():
                body = [self._whole(step.body)]
                self.of_repeat[step] = self._add(
                    "Repeat", step, children=body, count=int(step.count)
                )
                return [self.of_repeat[step]]
            case steps.WhileStep():
                test = self._add("Sequence", children=self._parts[step.before] + timed)
                return [self._add("RepeatWhile", step, children=[test, self._whole(step.body)])]
            case steps.IfStep() | steps.SwitchStep():
                branches = [self._whole(child) for child in steps.children(step)]
                if isinstance(step, steps.SwitchStep):
                    return [*timed, self._add("Switch", step, children=branches)]
                consensus = self._add("SetLocalConsensusFromVar")
                kind = "If" if step.otherwise is None else "IfElse"
                return [consensus, *timed, self._add(kind, step, children=branches)]
            case steps.CallStep():
                if step.body not in self._function:
                    self._function[step.body] = len(self.functions)
                    self.functions.append(self._whole(step.body))
                return [self._add("Call", step, target=self._function[step.body])]
            case steps.WriteUndefStep():
                return [self._add("WriteUndef", step)]
        return timed

    def _inner(self, step: ControlStep) -> list[int]:
        return [part for child in steps.children(step) for part in self._parts[child]]

    def _whole(self, step: ControlStep) -> int:
        parts = self._parts[step]
        return parts[0] if len(parts) == 1 else self._add("Sequence", children=parts)

    def _add(self, kind: str, step: ControlStep | None = None, **fields: object) -> int:
        self.entries.append(_entry(kind, step, **fields))
        return len(self.entries) - 1


def _entry(kind: str, step: ControlStep | None = None, **fields: object) -> Profile:
    named = {"name": step.name} if step is not None and step.name else {}
    return {"type": kind, **named, **fields}
