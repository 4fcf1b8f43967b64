"""Reads saved profiles, and pairs each graph profile with its execution profile."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ipusim._base.errors import UsageError
from ipusim._graph.profile.files import EXECUTION_FILE, GRAPH_FILE, GRAPH_FORMAT, load_profile
from ipusim._graph.profile.programs import Profile

# A damaged index must not make a list that fills the host's memory.
_MOST_PROGRAMS = 10_000_000


class SavedRun(NamedTuple):
    """Holds a run's profiles. With no graph profile, `graph` has what the other tells of it."""

    files: list[str]
    graph: Profile
    execution: Profile | None


class _File(NamedTuple):
    path: str
    profile: Profile


def load_runs(paths: Sequence[str]) -> list[SavedRun]:
    """Reads one or two runs from files and `autoReport` folders. Each kind pairs up in order."""
    graphs: list[_File] = []
    executions: list[_File | None] = []
    follows_second_graph = False
    for file in (file for given in paths for file in _files_at(given)):
        if file.profile["format"] == GRAPH_FORMAT:
            graphs.append(file)
        else:
            executions.append(file)
            follows_second_graph = len(graphs) > 1
        if max(len(graphs), len(executions)) > 2:
            raise UsageError(f"two runs can be compared, and {file.path} would be of a third")
    if len(graphs) > len(executions) == 1:
        executions.insert(0 if follows_second_graph else 1, None)
    count = max(len(graphs), len(executions))
    # Two runs of one graph need its profile only once.
    return [
        _pair(
            graphs[index % len(graphs)] if graphs else None,
            executions[index] if executions else None,
        )
        for index in range(count)
    ]


@contextmanager
def blaming(files: Sequence[str]) -> Iterator[None]:
    """Reports a failure as the files' fault. Their types are checked, but not how values agree."""
    names = " and ".join(files)
    try:
        yield
    except UsageError:
        raise
    except KeyError as error:
        raise UsageError(f"{names}: the key {error} is missing; save the profile whole") from None
    except (IndexError, TypeError, ValueError, ArithmeticError) as error:
        raise UsageError(f"{names}: the values do not agree ({error}); save it afresh") from None


def _files_at(path: str) -> list[_File]:
    if not os.path.isdir(path):
        return [_File(path, load_profile(path))]
    files = (os.path.join(path, name) for name in (GRAPH_FILE, EXECUTION_FILE))
    found = [_File(file, load_profile(file)) for file in files if os.path.exists(file)]
    if not found:
        raise UsageError(f"the folder {path} has neither {GRAPH_FILE} nor {EXECUTION_FILE}")
    # A graph that does not fit cannot have run, so a run beside it is an earlier graph's.
    return found[:1] if found[0].profile.get("memory", {}).get("outOfMemory") else found


def _pair(graph: _File | None, execution: _File | None) -> SavedRun:
    files = [file.path for file in (graph, execution) if file]
    with blaming(files):
        if graph is None:
            assert execution is not None
            return SavedRun(files, _graph_seen_by(execution.profile), execution.profile)
        if execution and not _belong_together(graph.profile, execution.profile):
            raise UsageError(f"{execution.path} is not a run of the graph in {graph.path}")
    return SavedRun(files, graph.profile, execution.profile if execution else None)


def _belong_together(graph: Profile, execution: Profile) -> bool:
    simulation, programs = execution["simulation"], dict(enumerate(graph["programs"]))
    steps = (step for step in simulation["steps"] if "program" in step)
    return (
        graph["target"]["numTiles"] == len(simulation["byTile"]["sync"])
        and len(graph["computeSets"]["names"]) == len(execution["computeSetRuns"])
        and all(row["program"] in programs for row in simulation["byProgram"])
        and all(programs.get(step["program"], {}).get("name") == step.get("name") for step in steps)
    )


def _graph_seen_by(execution: Profile) -> Profile:
    """Returns the little of a graph profile that an execution profile repeats."""
    simulation = execution["simulation"]
    count = max((row["program"] + 1 for row in simulation["byProgram"]), default=0)
    programs = [{"type": "Unlisted step"}] * min(count, _MOST_PROGRAMS)
    are_copies = [False] * len(execution["computeSetRuns"])
    for step in simulation["steps"]:
        if "program" in step:
            programs[step["program"]] = step
        if "computeSet" in step:
            are_copies[step["computeSet"]] = step["name"].endswith(("Arrange", "/OnTileCopy"))
    return {
        "target": {"numTiles": len(simulation["byTile"]["sync"])},
        "programs": programs,
        "computeSets": {"areCopies": are_copies},
    }
