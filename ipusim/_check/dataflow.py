"""A forward dataflow analysis, which iterates over a routine's blocks to a fixed point.

A routine never looks inside another function: it applies that function's summary, which is worked
out once. That serves calls through any link register, tail branches and shared epilogues alike, and
keeps the time linear in the program.
"""

from __future__ import annotations

import heapq
import re
from collections.abc import Generator
from typing import cast

from ipusim._check import values
from ipusim._check.accesses import check_accesses, check_operands, repeat_count
from ipusim._check.conventions import PRESERVED, check_fall_through, follows_convention
from ipusim._check.effects import MemoryAccess, address_of, execute
from ipusim._check.operations import AUX, LINK, MZERO, STACK, WORKER_BASE, WRITABLE
from ipusim._check.program import (
    DecodedProgram,
    DecodedSection,
    Issue,
    Reference,
    is_runtime_symbol,
)
from ipusim._check.rules import finding
from ipusim._check.state import WORKERS_RUNNING, AbstractState
from ipusim._check.summary import (
    Return,
    Routine,
    RoutineSummary,
    StackDepth,
    WorkerLaunch,
    record_depth,
)
from ipusim._check.values import UNKNOWN, AbstractValue, Base
from ipusim._toolchain.asm.registers import NAMES

_NEVER_RETURN = frozenset(("abort", "_stackoverflow", "__assert_fail", "exit", "_exit"))
_MOST_RETURNS = 8
_MOST_VISITORS = 6

# A step that may first need the summary of another routine. None answers for a recursive one.
SummaryRequests = Generator[Routine, RoutineSummary | None, None]


class Dataflow:
    """Computes and caches the summary of each routine of a program."""

    def __init__(self, code: DecodedProgram) -> None:
        self.code = code
        self.summaries: dict[Routine, RoutineSummary] = {}
        self.reached: set[Issue] = set()
        self.visitors: dict[Issue, set[Issue]] = {}  # the routines that have followed each block
        self._merged_returns: dict[RoutineSummary, list[Return]] = {}

    def summarise(self, routine: Routine) -> RoutineSummary:
        # Generators stand in for recursion: a chain of calls can be as long as the file.
        in_progress: dict[Routine, tuple[_RoutineAnalysis, SummaryRequests]] = {}
        wanted: Routine | None = routine
        while routine not in self.summaries:
            answer = self.summaries.get(wanted) if wanted else None
            if wanted and answer is None and wanted not in in_progress:
                analysis = _RoutineAnalysis(self, wanted)
                in_progress[wanted] = analysis, analysis.run()
            current = next(reversed(in_progress))
            analysis, steps = in_progress[current]
            try:
                wanted = steps.send(answer)
            except StopIteration:
                self.summaries[current] = analysis.summary()
                in_progress.popitem()
                wanted = current
        return self.summaries[routine]

    def merged_returns(self, summary: RoutineSummary) -> list[Return]:
        """Lists a summary's returns, with those to the same address joined."""
        if summary not in self._merged_returns:
            merged: dict[tuple[Base | None, int], Return] = {}
            for new in summary.returns:
                old = merged.setdefault((new.target.base, new.target.offset), new)
                merged[new.target.base, new.target.offset] = old._replace(
                    state=old.state.joined(new.state)
                )
            self._merged_returns[summary] = list(merged.values())[:_MOST_RETURNS]
        return self._merged_returns[summary]


class _RoutineAnalysis:
    """Runs the worklist algorithm over one routine."""

    def __init__(self, dataflow: Dataflow, routine: Routine) -> None:
        self.dataflow = dataflow
        self.target = dataflow.code.target
        self.start, self.context = routine
        self.function = self.start.function
        # A node is a block's first issue and the issue that led there. The latter is told apart
        # only on the way into another function, where each visitor may bring its own link.
        self.states: dict[tuple[Issue, Issue], AbstractState] = {}
        self.parts: dict[tuple[Issue, Issue], RoutineSummary] = {}
        self.worklist: list[tuple[int, int, int, tuple[Issue, Issue]]] = []
        self.queued: set[tuple[Issue, Issue]] = set()
        self.part = RoutineSummary()
        self.table_state: AbstractState | None = None

    def run(self) -> SummaryRequests:
        is_whole = self.start is self.function.start
        # With no caller in sight, a global function can only be given the usual $sp.
        is_for_others = self.function.is_exported and not self.start.callers
        has_stack = (
            self.context == "supervisor" or follows_convention(self.function) or is_for_others
        )
        self._propagate(
            self.start, AbstractState.at_entry(stack_is_aligned=is_whole and has_stack), self.start
        )
        while self.worklist:
            node = heapq.heappop(self.worklist)[-1]
            self.queued.remove(node)
            # Only the last visit counts: it has what holds on every path.
            self.part = self.parts[node] = RoutineSummary()
            state = self.states[node].copy()
            if self._follows_itself(node[0]):
                yield from self._block(node[0], state)
            else:
                yield from self._enter(node[0], state, node[1], link=None)

    def _follows_itself(self, block: Issue) -> bool:
        """Returns whether this routine analyses a block itself, rather than applying a summary.

        Code that many routines run through is summarised, like another function.
        """
        if block.function is not self.function:
            return False
        visitors = self.dataflow.visitors.setdefault(block, set())
        if len(visitors) < _MOST_VISITORS:
            visitors.add(self.start)
        return self.start in visitors or block is self.start

    def summary(self) -> RoutineSummary:
        whole = RoutineSummary()
        for node in sorted(self.parts, key=lambda node: node[0]):
            whole.merge(self.parts[node])
        return whole

    def _propagate(self, issue: Issue, state: AbstractState, source: Issue) -> None:
        node = issue, issue if issue.function is self.function else source
        known = self.states.get(node)
        merged = self.states[node] = known.joined(state) if known else state
        if merged is not known and node not in self.queued:
            self.queued.add(node)
            heapq.heappush(self.worklist, (node[1].section.number, node[1].offset, id(node), node))

    def _block(self, issue: Issue, state: AbstractState) -> SummaryRequests:
        while self._step(issue, state):
            if issue.control:
                yield from self._transfer(issue, state)
                return
            if not issue.next or issue.next.is_leader or self._is_last(issue):
                self._fall_through(issue, state)
                return
            issue = issue.next

    def _step(self, issue: Issue, state: AbstractState) -> bool:
        """Executes one issue, and says whether the path goes on."""
        self.dataflow.reached.add(issue)
        if issue.has_error:
            return self._skip_invalid(issue, state)
        if not issue.first:
            word = issue.section.raw.word(issue.offset)
            self._report(issue, "invalid-instruction", f"the word {word:#010x} is no instruction")
            return False
        if not self._suits_context(issue):
            return False
        for op in issue.operations:
            # Saving a register is not using it.
            for register in op.reads - {op.registers["s"]} if op.is_store else op.reads:
                self._use(state.registers[register])
        if issue.first.form.context != "both":
            self.part.findings += check_operands(issue, state, self.target)
            self._note_launch(issue, state)
        stack = state.registers[STACK]
        self._note_accesses(issue, execute(issue, state))
        if not (moved := state.registers[STACK]).equals(stack) and moved is not stack:
            self.part.stack_moves.append((issue, moved))
            self._reach(moved, issue, is_own=True)
        return not issue.aborts

    def _suits_context(self, issue: Issue) -> bool:
        for op in issue.operations:
            if self.context and op.form.context not in ("both", self.context):
                if op.is_exit:
                    advice = "a supervisor vertex ends with `br $lr`"
                    message = f"the supervisor comes to {op.mnemonic}; {advice}"
                    self._report(issue, "supervisor-exits", message)
                else:
                    message = f"{self.context} code comes to {op.mnemonic}, which only"
                    self._report(issue, "wrong-context", f"{message} a {op.form.context} can issue")
                return False
        return True

    def _skip_invalid(self, issue: Issue, state: AbstractState) -> bool:
        """Skips a statement that has an assembler error, so that it causes no further findings."""
        text = ";".join(re.split(r"#|//", location.text)[0] for location in issue.locations())
        for name in re.findall(r"(?:^|;)[^$;]*\$(\w+)", text):
            # A name that is no register is a #define, which may stand for any.
            file, first, count = NAMES.get(name, ("m", 0, 2 * AUX))
            if file == "a":
                first += AUX
            for poisoned in WRITABLE.intersection(range(first, first + count)):
                self.part.poisoned.add(poisoned)
                state.registers[poisoned] = UNKNOWN
        looks_like_one = re.search(r"\b(br|exit|call|ret|j)\w*(\s|$)", text)
        might_branch = looks_like_one or issue.control or self._is_last(issue)
        self.part.is_incomplete |= bool(might_branch)
        return not might_branch

    def _use(self, value: AbstractValue) -> None:
        if value.base and value.base.kind == "entry":
            self.part.inputs.add(cast(int, value.base.key))

    def _note_accesses(self, issue: Issue, accesses: list[MemoryAccess]) -> None:
        if accesses:
            self.part.findings += check_accesses(issue, accesses, self.target)
            self._reach(accesses[0].address, issue, is_own=True)
            if accesses[0].address.base == Base("entry", STACK):
                self.part.stack_access = self.part.stack_access or issue
                self.part.needs_aligned_stack |= accesses[0].size >= 8

    def _pass_stack(self, state: AbstractState) -> None:
        """Notes that control goes to code which counts on a $sp that is a multiple of 8."""
        self.part.needs_aligned_stack = True
        self.part.misaligns_callee |= state.registers[STACK].offset % 8 != 0

    def _note_launch(self, issue: Issue, state: AbstractState) -> None:
        op = issue.first
        is_launch = op is not None and op.mnemonic in ("run", "runall")
        if op and is_launch and (entry := _issue_at(state.registers[op.registers["s"]])):
            self.part.launches.append(
                WorkerLaunch(issue, entry, state.registers[op.registers["t"]])
            )

    def _reach(self, address: AbstractValue, issue: Issue, *, is_own: bool) -> None:
        match address.base:
            case Base("entry", int(register)) if register in (STACK, WORKER_BASE):
                record_depth(self.part.total_depths, register, StackDepth(-address.offset, issue))
                if is_own:
                    record_depth(self.part.own_depths, register, StackDepth(-address.offset, issue))

    def _transfer(self, issue: Issue, state: AbstractState) -> SummaryRequests:
        op = issue.control
        assert op
        if op.is_exit:
            self.part.exits = True
        elif op.mnemonic == "rpt":
            self._repeat(issue, state)
        elif op.mnemonic == "call":
            yield from self._call(issue, state, op.registers["d"], issue.destination)
        elif op.mnemonic == "br":
            yield from self._branch_by_register(issue, state, op.registers["s"])
        else:
            is_taken = self._is_taken(issue) if op.is_conditional else True
            if is_taken is not False:
                self._branch(issue, state)
            if is_taken is not True:
                self._fall_through(issue, state)

    def _is_taken(self, issue: Issue) -> bool | None:
        """Returns whether a conditional branch is taken, or None if that is not known.

        It is known for a test of $mzero, and for code that tells its context from $m12.
        """
        assert issue.control
        name, register = issue.control.mnemonic, issue.control.registers["s"]
        if register == MZERO or (register, self.context) == (WORKER_BASE, "supervisor"):
            return name in ("brz", "brpos")
        if (register, self.context) == (WORKER_BASE, "worker"):
            return name in ("brnz", "brpos", "brnzdec")
        return None

    def _branch(self, issue: Issue, state: AbstractState) -> None:
        destination = issue.destination
        if destination and destination.issue:
            self._propagate(destination.issue, state, issue)
        elif not destination or destination.is_defined:
            self.part.is_incomplete = True
        elif destination.name not in _NEVER_RETURN:
            self._leave_for_unknown_code(issue, state)

    def _leave_for_unknown_code(self, issue: Issue, state: AbstractState) -> None:
        """Handles a tail call. Only a compiler's tail calls are sure to return through $lr."""
        if self.function.is_compiled:
            self._jump(issue, LINK, state.registers[LINK], _after_unknown_code(state))
        else:
            self.part.is_incomplete = True

    def _branch_by_register(
        self, issue: Issue, state: AbstractState, register: int
    ) -> SummaryRequests:
        target = state.registers[register]
        following = address_of(Reference("", issue.section, issue.offset + issue.size))
        links = [
            r for r in range(STACK + 1) if r != register and following.equals(state.registers[r])
        ]
        if links and register != LINK:
            if callee := _issue_at(target):
                yield from self._enter(callee, state, issue, link=links[-1])
            else:
                self._pass_stack(state)
                self._fall_through(issue, _after_unknown_code(state), might_not_return=True)
        else:
            self._jump(issue, register, target, state)

    def _jump(
        self, issue: Issue, register: int, target: AbstractValue, state: AbstractState
    ) -> None:
        if successor := _issue_at(target):
            self._propagate(successor, state, issue)
            return
        if target.kind == "section":
            self.part.is_incomplete = True
            return
        self.part.returns.append(Return(issue, register, target, state))
        if register != LINK and target.kind not in ("entry", "link"):
            self._jump_through_table(issue, state)

    def _jump_through_table(self, issue: Issue, state: AbstractState) -> None:
        """Propagates a computed branch to each label of this function whose address is taken."""
        known = self.table_state
        self.table_state = known.joined(state) if known else state
        if self.table_state is not known:
            for successor in self.function.table_entries:
                self._propagate(successor, self.table_state, issue)

    def _call(
        self, issue: Issue, state: AbstractState, link: int, callee: Reference | None
    ) -> SummaryRequests:
        if callee and callee.issue:
            yield from self._enter(callee.issue, state, issue, link=link)
        elif not callee or callee.is_defined or callee.name not in _NEVER_RETURN:
            self._pass_stack(state)
            is_known = callee is not None and is_runtime_symbol(callee.name)
            self._fall_through(issue, _after_unknown_code(state), might_not_return=not is_known)

    def _enter(
        self, start: Issue, state: AbstractState, source: Issue, link: int | None
    ) -> SummaryRequests:
        """Applies the summary of the routine at `start`: a callee if there is a link register."""
        summary = yield Routine(start, self.context)
        if summary is None or summary.is_incomplete:
            self.part.is_incomplete |= link is None
            if link is not None:
                self._fall_through(source, _after_unknown_code(state), might_not_return=True)
        # A fault in a function is reported there, and not again in each of its callers.
        is_trusted = start is start.function.start and follows_convention(start.function)
        if is_trusted or summary is None or summary.needs_aligned_stack:
            self._pass_stack(state)
        if summary is None:
            return
        self._inherit(summary, state, source)
        for ret in self.dataflow.merged_returns(summary):
            after = state.after(ret.state)
            target = state.substitute(ret.target)
            if is_trusted:
                target = state.registers[LINK if link is None else link]
                for register in (*PRESERVED, STACK):
                    after.registers[register] = state.registers[register]
            if link is None:
                self._jump(ret.issue, ret.register, target, after)
            elif target.equals(state.registers[link]):
                self._fall_through(source, after)
            elif _issue_at(target):
                self._jump(source, ret.register, target, after)
            elif target.kind not in ("entry", "link"):
                self._fall_through(source, _after_unknown_code(state), might_not_return=True)

    def _inherit(self, summary: RoutineSummary, state: AbstractState, source: Issue) -> None:
        part = self.part
        part.exits |= summary.exits
        part.poisoned |= summary.poisoned
        for register in summary.inputs:
            self._use(state.registers[register])
        for register, depth in summary.total_depths.items():
            self._reach(state.registers[register].plus(-depth.size), source, is_own=False)
        if summary.stack_access and state.registers[STACK].base == Base("entry", STACK):
            part.stack_access = part.stack_access or source

    def _repeat(self, issue: Issue, state: AbstractState) -> None:
        assert issue.control
        if any(member.control or member.size == 4 for member in issue.body):
            self.part.is_incomplete = True  # reported already, as a fault of the body
            return
        count = repeat_count(issue.control, state)
        end = state.copy()
        # The first two passes are looked at alone: that finds a wrong start and a wrong stride.
        for _ in range(2 if count is None else min(count, 2)):
            if not all(self._step(member, end) for member in issue.body):
                return
        if count is None:
            end = end.joined(state)
        while count is None or count > 2:
            again = end.copy()
            for member in issue.body:
                execute(member, again)
            if (merged := end.joined(again)) is end:
                break
            end = merged
        self._fall_through(issue.body[-1] if issue.body else issue, end)

    def _is_last(self, issue: Issue) -> bool:
        """Returns whether what follows an issue is outside its function's .size, or is not code."""
        end, following = issue.function.end, issue.next
        return following is None or (end is not None and issue.offset < end <= following.offset)

    def _fall_through(
        self, issue: Issue, state: AbstractState, *, might_not_return: bool = False
    ) -> None:
        is_trap = issue.first is not None and issue.first.mnemonic == "trap"
        if issue.next and not self._is_last(issue):
            # What a label introduces after a trap is another path, not the trap's sequel.
            if not is_trap:
                self._propagate(issue.next, state, issue)
                self.part.findings += check_fall_through(issue, issue.next)
        # A compiler puts nothing after a call that it knows will not return.
        elif not is_trap and not (might_not_return and self.function.is_compiled):
            self._report_falling_off(issue)

    def _report_falling_off(self, issue: Issue) -> None:
        while issue.origin.padding and (before := issue.section.issue_around(issue.offset - 4)):
            if before.has_error or (before.first and before.first.mnemonic == "trap"):
                return
            issue = before
        endings = {"worker": "an exit, a return", "supervisor": "`br $lr`"}
        advice = f"end it with {endings.get(self.context, 'a return')} or a branch"
        message = f"control runs off the end of {issue.function.name}; {advice}"
        self._report(issue, "falls-off-end", message)

    def _report(self, issue: Issue, rule: str, message: str) -> None:
        self.part.findings.append(finding(issue, rule, message))


def _issue_at(address: AbstractValue) -> Issue | None:
    if address.base and address.base.kind == "section":
        return cast(DecodedSection, address.base.key).issues.get(address.offset)
    return None


def _after_unknown_code(state: AbstractState) -> AbstractState:
    """Returns the state after a call of code that the program does not hold.

    Runtime routines change few registers, so an entry value or a link in a scratch register is
    kept.
    """
    after = state.copy()
    for register in WRITABLE - {*PRESERVED, LINK, STACK}:
        if register % AUX < 4 or after.registers[register].kind not in ("entry", "link"):
            after.registers[register] = UNKNOWN
    after.registers[WORKERS_RUNNING] = values.constant(0)
    return after
