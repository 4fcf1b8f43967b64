"""Exchange code that is written by hand. Its cycles are worked out on paper from the routes."""

import numpy as np
import pytest

import ipusim
from ipusim import InOut, Input, TileError
from ipusim._encoding import decode
from ipusim._machine.core import lib
from ipusim._toolchain import units_of
from ipusim._toolchain.asm.disassembly import disassemble
from ipusim.graph import Engine, Execute, Graph, Repeat

X = np.arange(1, 201, dtype=np.uint32)
# Tiles 0 and 1 have the physical numbers 0 and 2. From 0 to 1, select is -28 and store is 24.
SEND = "delay 27; send 3, 0, 1"
RECEIVE = "delayxpic 0, 0, 0; delayxpic 3, 0, 1600; delaypic 47, 0, 0; delay 8"
ENDLESS = "3: send 63, 0, 1; sendoff 4095, 0, 1; bri 3b"
WITH_A_WORKER = "setzi $m4, 3f; run $m4, $mzero, 0; sync 3; .worker; 3: bri 3b; .supervisor"


def source(sender=SEND, receiver=RECEIVE, others="sans 0; sync 1", start="sync 3"):
    return f"""
        .supervisor
        .globl exchange
        .p2align 3
    exchange:
        ld32 $m1, $m0, $mzero, 0
        ld32 $m2, $m0, $mzero, 1
        get $m3, $TILE_ID
        put $OUTGOING_BASE, $m1
        put $INCOMING_BASE, $m2
        brz $m3, 1f
        cmpeq $m4, $m3, 2
        brnz $m4, 2f
        {others}
        br $lr
        .p2align 3
    1:  {start}; {sender}
        br $lr
        .p2align 3
    2:  {start}; {receiver}
        br $lr
    """


def run(*code, tiles=3, apart=("x",), target="ipu2", options=None, **parts):
    state = {"x": Input(X), "y": InOut(0 * X, apart=apart)}
    program = ipusim.assemble(text=source(*code, **parts), target=target)
    return ipusim.run(program, kind="supervisor", tiles=tiles, state=state, **options or {})


def received(result, tile=1):
    return np.trim_zeros(result["y"][tile], "b").tolist()


def failure(*code, **parts):
    with pytest.raises(TileError) as caught:
        run(*code, **parts)
    return caught.value


def test_the_routes_are_the_published_ones_for_every_pair():
    logical = np.arange(1472)
    c, j = logical // 92, logical % 92 // 2
    row, far = np.where(j < 23, j, 45 - j), j >= 23
    physical = 64 * row + 4 * c + 2 * (logical % 2) + far
    assert physical[[0, 1, 2, 46, 92]].tolist() == [0, 2, 64, 1409, 4]
    side, seat = c // 8, physical % 4
    x = np.where(side, 15 - c, c)
    tap = np.array([[1, 5, 2, 4], [5, 1, 4, 2]])[side, seat]
    s, d = logical[:, None], logical
    distance = 6 * (x[d] - x[s] - (side[s] ^ seat[s] % 2)) + tap[d]
    select = abs(distance) + 2 * (row[s] - row[d]) + np.where(side[d], 3, 5) * (x[s] - x[d]) - 30
    select += 16 * (side[s] > side[d])
    store = select + 52 + 2 * row[d]
    assert (select.min(), select.max(), store.min(), store.max()) == (-78, 112, 18, 164)
    assert round((store + store.T).mean()) == 128

    for sender in range(1472):
        ways = [lib.ipu_route(sender, receiver) for receiver in range(1472)]
        assert [way.store for way in ways] == store[sender].tolist()
    for pair in map(tuple, np.random.default_rng(0).integers(1472, size=(5000, 2))):
        expected = physical[pair[0]], 2 - (distance[pair] > 0), select[pair], store[pair]
        assert ipusim.route(*pair) == expected
    result = run("", "", "st32 $m3, $m2, $mzero, 0", start="nop", tiles=1472)
    assert result["y"][2:, 0].tolist() == physical[2:].tolist()


@pytest.mark.parametrize(
    ("word", "text"),
    [
        (0x40A00086, "delay 134"),
        (0x78400001, "send 2, 0, 1"),
        (0x64000082, "delayxpic 0, 0, 130"),
        (0x60080005, "delaypic 1, 0, 5"),
        (0x70204009, "sendoff 65, 1, 1"),
        (0x70380007, "sendpic 1, 2, 7"),
        (0xF54A0109, "sendpicp 42, 81953, 1, 0"),
        (0x40C00001, "sans 1"),
    ],
)
def test_encodings(word, text):
    assert str(decode(word)) == text


def test_every_instruction_survives_the_disassembler_and_passes_the_checks():
    text = source(
        "delay 0; sendpicp 3, 0, 1, 0; .long 1600 << 18; sendoff 1, 0, 1; sendpic 0, 2, 0"
    )
    assert ipusim.check(text=text) == []
    (unit,) = units_of(ipusim.assemble(text=text))
    listing = disassemble(unit)
    assert "sendpicp 3, 0, 1, 0" in listing
    (again,) = units_of(ipusim.assemble(text=listing))
    assert again.sections[0].data == unit.sections[0].data


@pytest.mark.parametrize(
    ("sender", "problem"),
    [
        ("sendpicp 0, 0, 0, 0; .long 0", "8-byte boundary"),
        ("nop; sendpicp 0, 0, 0, 0; nop", "data"),
    ],
)
def test_the_checker_knows_the_rules_of_sendpicp(sender, problem):
    (finding,) = ipusim.check(text=source(sender))
    assert problem in finding.message


@pytest.mark.parametrize(
    "options", [{}, {"lockstep": False}, {"sanitize": True}, {"profile": True}, {"trace": True}]
)
def test_words_arrive_and_cycles_add_up(options):
    result = run(tiles=70, options=options)
    assert received(result) == [1, 2, 3, 4]
    assert result["y"].sum() == 10
    # Both leave the sync together, and then take 32 and 62 cycles.
    assert result.cycles[1] - result.cycles[0] == 62 - 32


def test_a_sync_waits_for_the_last_tile_and_releases_each_by_its_place():
    late = run("", "", "delay 999; sync 3", tiles=100).cycles
    assert (late - run("", "", "sync 3", tiles=100).cycles).min() > 990
    # Tile 2 is an island further out than tile 0, and tile 92 a column further east.
    assert (late[[1, 2, 92]] - late[0]).tolist() == [0, 1, 2]


def test_sends_go_on_skip_and_carry_controls():
    sender = "delay 27; send 1, 10, 1; sendoff 1, 5, 3; sendpic 0, 2, 0; sendoff 0, 0, 1"
    receiver = (
        "delayxpic 0, 0, 0; delayxpic 5, 0, 1600; delaypic 45, 0, 0; delay 1; nop;"
        " sendpicp 9, 0, 0, 0; .long 1600 << 18 | 7"
    )
    assert received(run(sender, receiver)) == [11, 12, 18, 19, 0, 0, 0, 20, 21]


def test_a_word_can_be_passed_on_within_one_exchange():
    # From tile 1 to tile 0, select is -29 and store is 23.
    sender = "delay 34; send 3, 0, 1; delayxpic 32, 0, 2; delayxpic 0, 0, 1600; delaypic 50, 0, 0"
    receiver = f"put $OUTGOING_BASE, $m2; {RECEIVE}; delay 30; send 0, 2, 3"
    assert received(run(sender, receiver), 0) == [3]


def test_a_put_between_timed_instructions_takes_13_cycles():
    plain = run("delay 0; delay 0", "").cycles[0]
    assert run("delay 0; put $INCOMING_BASE, $m2; delay 0", "").cycles[0] - plain == 13


def test_sans_sits_out_several_syncs():
    twice = "sync 3; sync 3"
    assert received(run(start=twice, others="sans 1; sync 1")) == [1, 2, 3, 4]
    assert received(run(start=twice, others="sans 0; sync 3")) == [1, 2, 3, 4]
    assert run("", "", "sans 500000; sync 1", start="sans 500000; sync 1").cycles.min() > 5e7


@pytest.mark.parametrize(
    ("sender", "receiver", "message"),
    [
        ("delay 24; send 3, 0, 1", RECEIVE, "tile 1 listens to tile 0, 3 cycles too late"),
        ("delay 28; send 3, 0, 1", RECEIVE, "tile 1 listens to tile 0, 1 cycle too early"),
        ("delay 27; send 2, 0, 1", RECEIVE, "for longer than it sends"),
        ("delay 27; send 3, 0, 2", RECEIVE, "needs direction 1 (east) or 3"),
        ("", RECEIVE, "which sends nothing"),
        (SEND, RECEIVE.replace("delaypic 47", "delaypic 49"), "pointer 2 cycles too late"),
        (
            SEND,
            "delayxpic 0, 0, 0; delayxpic 3, 0, 1600; delay 99",
            "never sets its receive pointer",
        ),
        (SEND, RECEIVE.replace("delay 8", "ld32 $m1, $m0, $mzero, 0"), "still on their way"),
        (SEND, "delayxpic 0, 0, 1", "that physical number is not in use"),
        (SEND, "delayxpic 0, 0, 1500", "that physical number does not exist"),
    ],
)
def test_a_receiver_that_would_store_garbage_stops(sender, receiver, message):
    error = failure(sender, receiver)
    assert (error.cause, error.tile, error.context) == ("exchange", 1, "supervisor")
    assert message in str(error)
    assert error.line == 20


@pytest.mark.parametrize(
    ("parts", "cause", "message"),
    [
        ({"others": "", "tiles": 9}, "exchange", "tiles that never reach it: 2-8"),
        ({"others": "sans 1; sync 1"}, "exchange", "tile 0 never reaches this sync"),
        ({"others": "3: bri 3b", "options": {"max_cycles": 999}}, "cycle_limit", "tile 2"),
        ({"start": "nop"}, "exchange", "no exchange is under way"),
        ({"sender": f"{SEND}; ld32 $m1, $m0, $mzero, 0; {SEND}"}, "exchange", "under way"),
        ({"sender": "send 0, 0, 5"}, "unsupported", "64-bit"),
        ({"sender": "send 0, 0x3ffff, 1"}, "invalid_addr", "outside tile memory"),
        ({"sender": "sendpicp 0, 0, 0, 0; .long 0"}, "invalid_instr", "multiple of 8"),
        ({"sender": ENDLESS, "options": {"max_cycles": 10**10}}, "unsupported", "endless loop"),
        ({"sender": "put 167, $mzero; send 0, 0x13000, 1"}, "conflict", "fetched from"),
        ({"receiver": f"{RECEIVE[:-7]} send 9, 0, 1", "apart": ()}, "conflict", "apart="),
        ({"start": WITH_A_WORKER}, "unsupported", "workers"),
        ({"others": "sync 1"}, "unsupported", "sync 1 after sans"),
    ],
)  # fmt: skip
def test_what_would_hang_or_clash_stops(parts, cause, message):
    error = failure(**parts)
    assert error.cause == cause
    assert message in str(error)


def test_mk1_has_no_exchange_code():
    with pytest.raises(ipusim.AssemblyError, match="needs ipu2"):
        ipusim.assemble(text=".supervisor\nsans 0", target="ipu1")
    program = ipusim.assemble(text=".supervisor\n.globl f\nf: sync 3\nbr $lr", target="ipu1")
    with pytest.raises(TileError, match="routes are not known"):
        ipusim.run(program, kind="supervisor")


def test_a_device_recovers_from_a_failed_exchange():
    bad = source("delay 0", others="sans 5").replace("exchange", "bad")
    device = ipusim.Device(ipusim.assemble(text=source() + bad), tiles=3)
    state = {"x": Input(X), "y": InOut(0 * X)}
    with pytest.raises(TileError):
        device.run("bad", kind="supervisor", state=state)
    assert received(device.run("exchange", kind="supervisor", state=state)) == [1, 2, 3, 4]


def engine_that_writes_code(delay=27, **options):
    """Each tile copies its code from one field to another, and branches there."""
    graph = Graph(ipus=2, tiles_per_ipu=3)
    graph.add_codelets(
        text="""
        .supervisor
        .globl jit
    jit:
        ld32 $m1, $m0, $mzero, 0
        ld32 $m2, $m0, $mzero, 1
        ld32 $m3, $m0, $mzero, 2
        ld32 $m4, $m0, $mzero, 3
        put $OUTGOING_BASE, $m1
        put $INCOMING_BASE, $m2
        .irp word, 0, 1, 2, 3, 4, 5
        ld32 $m5, $m3, $mzero, \\word
        st32 $m5, $m4, $mzero, \\word
        .endr
        br $m4
        """
    )
    sync, back = 0x41800003, 0x43A00000
    plans = [
        [sync, 0x40A00000 | delay, 0x78600001, back, 0, 0],
        [sync, 0x64000000, 0x6400C640, 0x61780000, 0x40A00008, back],
        [0x40C00000, 0x41800001, back, 0, 0, 0],
    ] * 2
    x = graph.add_constant(np.uint32, (6, 4), X[:24].reshape(6, 4))
    plan = graph.add_constant(np.uint32, (6, 6), np.array(plans, np.uint32))
    y, code = graph.add_variable(np.uint32, (6, 4), "y"), graph.add_variable(np.uint32, (6, 6))
    graph.set_initial_value(y, np.zeros((6, 4), np.uint32))
    graph.create_host_read("y", y)
    step = graph.add_compute_set()
    for tensor in (x, plan, y, code):
        graph.set_tile_mapping(tensor, np.arange(6))
    for tile in range(6):
        state = {"x": Input(x[tile]), "y": InOut(y[tile]), "plan": Input(plan[tile])}
        state["code"] = ipusim.Output(code[tile], apart=("x", "y"))
        graph.add_vertex(step, "jit", tile, state=state, kind="supervisor")
    return Engine(graph, Repeat(2, Execute(step)), **options)


@pytest.mark.parametrize("options", [{}, {"sanitize": True, "trace": True, "profile": True}])
def test_a_graph_runs_code_that_its_tiles_write(options):
    engine = engine_that_writes_code(**options)
    engine.run()
    assert engine.read_tensor("y")[:, 0].tolist() == [0, 1, 0, 0, 13, 0]
    if options:
        assert "send 3, 0, 1" in [event.instruction for event in engine.trace.events]


def test_an_error_shows_the_instruction_that_a_tile_wrote():
    with pytest.raises(TileError, match="tile 1 listens to tile 0, 2 cycles too early") as caught:
        engine_that_writes_code(delay=29).run()
    assert "instruction: delayxpic 0, 0, 0" in str(caught.value)
    assert "astray" not in str(caught.value)


def test_the_debugger_steps_through_an_exchange():
    state = {"x": Input(X), "y": InOut(0 * X)}
    program = ipusim.assemble(text=source())
    debugger = ipusim.Debugger(program, kind="supervisor", tiles=3, tile=1, state=state)
    for _ in range(12):
        debugger.step()
    assert "delayxpic" in str(debugger.history(4))
    debugger.run()
    assert received(debugger.result) == [1, 2, 3, 4]


@pytest.mark.parametrize("seed", range(20))
def test_random_exchange_code_ends_alike_in_gangs_and_alone(seed):
    random = np.random.default_rng(seed)

    def code():
        k, word, tile = random.integers(60), random.integers(100), random.choice([0, 2, 64, 1600])
        choices = [f"delay {k}", f"send {k}, {word}, 3", f"sendoff {k}, 1, 3", "sync 0", "nop"]
        choices += [f"delaypic {k}, 0, {word}", f"sendpic {k}, 2, {word}", "put 164, $m2"]
        choices += [f"delayxpic {k}, 0, {tile}; delayxpic 1, 0, 1600"]
        return random.choice(choices)

    def outcome(lockstep):
        try:
            result = run(*parts, tiles=40, options={"lockstep": lockstep})
        except TileError as error:
            return error.cause, error.tile, error.cycle
        return result.cycles.tolist(), result["y"].tolist()

    start = "delaypic 0, 0, 0; send 63, 0, 3; sendoff 99, 0, 3"
    parts = ["; ".join([start, *(code() for _ in range(4)), "delay 200"]) for _ in range(3)]
    parts[2] = f"sync 3; {parts[2]}"
    assert outcome(True) == outcome(False)
