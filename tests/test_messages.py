"""A message names the user's own line, symbol and variable, and a name stays text."""

import json

import numpy as np
import pytest

import ipusim
from ipusim import ops
from ipusim._cli.main import main
from ipusim.graph import Copy, Engine, Graph, Sequence, WriteUndef
from tests.support.checks import compiled
from tests.support.vertices import source, worker

ESCAPE = "\x1b]0;title\x07"


@pytest.mark.parametrize("use", ["matmul", "exp", "read"])
@pytest.mark.parametrize("is_discarded", [False, True])
def test_junk_is_traced_to_the_users_variable(use, is_discarded):
    graph = Graph(tiles_per_ipu=4)
    padded, other, unused = (graph.add_variable("f2", (16, 16), n) for n in ("padded", "b", "idle"))
    ones = graph.add_constant("f2", (16, 16), 1, "ones")
    for tensor in (padded, other, unused, ones):
        ops.map_tensor_linearly(graph, tensor)
    main = Sequence(Copy(ones[:13], padded[:13]))
    if is_discarded:
        main = Sequence(Copy(ones, padded), WriteUndef(padded[13:]))
    main.add(Copy(padded.transpose(), other))
    if use == "matmul":
        other = ops.matmul(graph, ones, other, main, "scores")
    elif use == "exp":
        other = ops.exp(graph, other, main, "scores")
    graph.create_host_read("out", other)
    engine = Engine(graph, main, sanitize=True)
    with pytest.raises(ipusim.TileError) as caught:
        engine.run()
        engine.read_tensor("out")
    message = str(caught.value)
    assert ("discards 'padded'" if is_discarded else "[208:256) of 'padded'") in message
    assert "idle" not in message and ".S" not in message
    if use != "read":
        assert "the operation 'scores" in message and caught.value.field == "padded"


def test_a_function_has_its_authors_name():
    caller = source("zero $m7\ncall $lr, _Z5twicePf\nexitz $m7")
    program = ipusim.assemble(text=caller + compiled("setzi $m7, 1\nbr $lr", name="_Z5twicePf"))
    with pytest.raises(ipusim.TileError, match=r"_Z5twicePf is twice\(float\*\)") as caught:
        ipusim.run(program, "f", sanitize=True)
    assert "_Z5twicePf must preserve $m7" in str(caught.value)
    with pytest.raises(ipusim.AssemblyError, match=r"_Z5twicePf is twice\(float\*\)"):
        ipusim.run(ipusim.assemble(text=caller))


def test_a_non_breaking_space_shows_as_what_it_is():
    with pytest.raises(ipusim.AssemblyError, match=r"\\xa0"):
        worker("frob\xa0$m0")


@pytest.mark.parametrize(
    "command",
    [
        "run FILE state.npz --profile --sanitize --trace -",
        "run FILE state.npz --max-cycles 7",
        "run FILE state.npz --expect other.npz",
        "run FILE --sizes 1:2:1 -f x=u8[N]",
        "run FILE -e nothing",
        "run FILEx",
        "check FILE",
        "analyze FILE",
        "asm FILE --listing",
        "debug FILE state.npz -c step;where;bt;history;break@3;points;continue;x@y",
    ],
)
def test_no_command_lets_a_name_reach_the_terminal(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    name, file = f'"f{ESCAPE}"', f"a{ESCAPE}.S"
    text = f".globl {name}\n{name}: mov $m0, $m14 // {ESCAPE}\n1: get $m1, $WSR\nbrz $m12, 1b\n"
    (tmp_path / file).write_text(f'{text}exitz $m15\n.warning "{ESCAPE}"\n')
    np.savez("state.npz", **{f"x{ESCAPE}": np.ones(2)})
    np.savez("other.npz", **{f"x{ESCAPE}": np.zeros(2)})
    main([word.replace("FILE", file).replace("@", " ") for word in command.split()])
    printed = "".join(capsys.readouterr())
    assert "title" in printed and "\x1b" not in printed


def test_an_error_shows_a_name_as_text():
    graph = Graph(tiles_per_ipu=1)
    graph.set_tile_mapping(large := graph.add_variable("f4", 10**6, ESCAPE), 0)
    graph.create_host_read("large", large)
    with pytest.raises(ipusim.OutOfMemory, match=r"\\x1b]0;title") as caught:
        Engine(graph, Sequence())
    assert "\x1b" not in str(caught.value)


def test_a_damaged_line_profile_names_its_key(tmp_path):
    ipusim.run(worker("nop"), profile=True).profile.save(path := tmp_path / "p.json")
    document = json.loads(path.read_text())
    document["samples"][1]["issues"] = -1
    path.write_text(json.dumps(document))
    with pytest.raises(ipusim.UsageError, match=r"samples\[1\]\.issues"):
        ipusim.Profile.load(path)
