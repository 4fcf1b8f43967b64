"""Each copy that the compiler inserts names its field and its rule."""

import re

import numpy as np
import pytest

from ipusim import InOut, Input, Output, ops
from ipusim._graph.compiler.copy_causes import Rule
from ipusim._report.copy_rules import COPY_RULES
from ipusim.graph import Copy, Engine, Execute, Sequence, concat
from tests.support.graph_profiles import Page, new_graph, ran, variable


def causes(graph, program):
    programs = Engine(graph, program).graph_profile()["programs"]
    return {
        (entry["name"].partition("/")[2], cause["field"], cause["rule"], cause["bytes"])
        for entry in programs
        for cause in entry.get("causes", ())
    }


def idle(graph, **state):
    step = graph.add_compute_set("step")
    graph.add_vertex(step, "idle", tile=0, state=state)
    return Execute(step)


def halves(graph, tile):
    tensor = graph.add_variable(np.float16, (8,))
    graph.set_tile_mapping(tensor, tile)
    return tensor


BEFORE, AFTER = "PreArrange", "PostArrange"
CASES = {
    "in place": (lambda g, here, there: {"x": Input(here)}, set()),
    "other tile": (
        lambda g, here, there: {"x": InOut(there)},
        {("ExchangePre", "x", "otherTile", 64), ("ExchangePost", "x", "otherTile", 64)},
    ),
    "halo": (
        lambda g, here, there: {"x": Input(concat([here, there[:2]]))},
        {(BEFORE, "x", "partlyOtherTile", 64), ("ExchangePre", "x", "partlyOtherTile", 8)},
    ),
    "strided": (
        lambda g, here, there: {"x": Output(here[::2])},
        {(AFTER, "x", "notContiguous", 32)},
    ),
    "aligned": (lambda g, here, there: {"x": Input(here[1:])}, {(BEFORE, "x", "alignment", 60)}),
    "half a word": (
        lambda g, here, there: {"x": Output(halves(g, 0)[:3])},
        {(AFTER, "x", "sharedWord", 6)},
    ),
    "aliased": (
        lambda g, here, there: {"x": Input(here), "y": Output(here[:2])},
        {(BEFORE, "x", "aliasing", 64)},
    ),
    "apart": (
        lambda g, here, there: {"x": Input(here[:4]), "y": Output(here[4:], apart=["x"])},
        {(BEFORE, "x", "apart", 16)},
    ),
    "pinned": (
        lambda g, here, there: {"x": Input(here, address=0x80000)},
        {(BEFORE, "x", "pinned", 64)},
    ),
    "scaled": (
        lambda g, here, there: {"x": Input(here, layout="scaled_ptr32")},
        {(BEFORE, "x", "pointerReach", 64)},
    ),
    "staged": (
        lambda g, here, there: {"x": Input(halves(g, 1)[1:2])},
        {("ExchangePre", "x", "otherTile", 2), (BEFORE, "x", "staging", 4)},
    ),
}


@pytest.mark.parametrize(("state", "expected"), CASES.values(), ids=CASES)
def test_a_field_has_the_rule_that_it_breaks(state, expected):
    graph = new_graph()
    here, there = variable(graph, 0, 16), variable(graph, 1, 16)
    assert causes(graph, idle(graph, **state(graph, here, there))) == expected


def test_a_copy_has_a_cause_only_for_what_the_compiler_adds():
    graph = new_graph()
    x, y = variable(graph, 0, 16), variable(graph, 1, 16)
    assert causes(graph, Copy(x, y)) == set()
    assert causes(graph, Copy(x[:-1], x[1:])) == {(AFTER, "", "overlap", 60)}


def test_every_inserted_step_of_some_operations_has_a_cause():
    graph, program = new_graph(16), Sequence()
    x = graph.add_variable(np.float16, (37, 51))
    ops.map_tensor_linearly(graph, x)
    ops.softmax(graph, ops.matmul(graph, x[1:], ops.add(graph, x, x, program).T, program), program)
    programs = Engine(graph, program).graph_profile()["programs"]
    inserted = [p for p in programs if re.search(r"Arrange$|/ExchangeP", p.get("name", ""))]
    assert len(inserted) > 3 and all(entry["causes"] for entry in inserted)


def test_the_summary_and_the_report_explain_the_rules(tmp_path):
    graph = new_graph()
    field, step = variable(graph, 2, 16, "field"), graph.add_compute_set("stencil")
    for start in (1, 3, 4):
        graph.add_vertex(step, "idle", tile=2, state={"row": Input(field[start : start + 4])})
    engine = ran(graph, Execute(step))
    (entry,) = (p for p in engine.graph_profile()["programs"] if "causes" in p)
    assert entry["causes"] == [
        {"rule": "alignment", "field": "row", "vertexType": "idle", "variable": "field"}
        | {"tile": 2, "edges": 2, "bytes": 32}
    ]
    row = r"stencil/PreArrange +\d+ +[\d.]+% +row +alignment +32 +field on tile 2 +idle"
    assert re.search(row, engine.profile_summary())
    engine.save_report(tmp_path / "report.html")
    assert {"row", "field on tile 2", COPY_RULES["alignment"]} < set(
        Page(tmp_path / "report.html").text
    )


def test_every_rule_is_explained():
    assert [name.lower() for name in COPY_RULES] == [r.name.lower().replace("_", "") for r in Rule]
