import ctypes
import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ipusim
from ipusim._host import console
from ipusim._host.printf import format_printf
from tests.support.vertices import worker

# printf(state.format, worker id, 2.5, state.format + 2)
PRINTF = """
    add $sp, $m12, -24
    ld32 $m0, $m13, $m15, 0
    st32 $m0, $sp, $m15, 0
    add $m0, $m0, 2
    st32 $m0, $sp, $m15, 4
    get $m0, $WSR
    st32 $m0, $sp, $m15, 1
    st32 $m15, $sp, $m15, 2
    or $m0, $m15, 0x40000000
    add $m1, $m15, 4
    shl $m1, $m1, 16
    or $m0, $m0, $m1
    st32 $m0, $sp, $m15, 3
    call $lr, printf
"""


def text(string):
    return {"format": np.frombuffer(string + b"\0", np.uint8)}


def test_printf_names_its_tile_and_worker(capsys):
    result = ipusim.run(worker(PRINTF), state=text(b"w%d %.2f\n"), kind="multi", tiles=2)
    assert sorted(result.printed.splitlines()) == [
        f"[tile {tile}, worker {w}] w{w} 2.50" for tile in range(2) for w in range(6)
    ]
    assert capsys.readouterr().out == result.printed
    assert (result.registers["m0"] == 8).all() and result.estimated == ("printf",)
    assert "estimate" in repr(result)


def test_pieces_of_a_line_are_joined(capsys):
    body = "setzi $m0, 62\ncall $lr, putchar\nld32 $m0, $m13, $m15, 0\ncall $lr, puts"
    result = ipusim.run(worker(body), state=text(b"long " * 100), echo=False)
    assert result.printed == f"[tile 0, worker 0] >{'long ' * 100}\n"
    assert capsys.readouterr().out == ""


def test_text_before_a_fault_is_in_its_message():
    with pytest.raises(ipusim.TileError, match="got here"):
        ipusim.run(
            worker("ld32 $m0, $m13, $m15, 0\ncall $lr, puts\ntrap 0"), state=text(b"got here")
        )


def test_a_bad_string_is_a_fault_at_the_call():
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(worker("nop\ncall $lr, puts"))
    assert (caught.value.cause, caught.value.line) == ("invalid_addr", 3)


def test_endless_printing_is_stopped(monkeypatch):
    monkeypatch.setattr(console, "MAX_PRINTS_ON_A_TILE", 50)
    with pytest.raises(ipusim.TileError) as caught:
        ipusim.run(worker("1: call $lr, putchar\nbri 1b"))
    assert caught.value.cause == "print_limit"


def test_only_routines_that_ran_make_an_estimate():
    device = ipusim.Device(
        worker("ld32 $m0, $m13, $m15, 0\nbrz $m0, 1f\nmov $sp, $m12\ncall $lr, sinf\n1:")
    )
    used = [device.run(state={"calls": np.uint32(n)}).estimated for n in (0, 1, 0)]
    assert used == [(), ("sinf",), ()]


def ours(template, stack):
    return format_printf(template, io.BytesIO(stack).read, lambda address: b"string")


@given(
    st.sets(st.sampled_from("-+ #0")),
    st.sampled_from(["", "1", "12"]),
    st.sampled_from(["", ".", ".0", ".3", ".11"]),
    st.sampled_from(["d", "u", "o", "x", "X", "hd", "hhu", "lld", "llx", "f", "e", "G", "a", "A"]),
    st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3),
    st.floats() | st.sampled_from([-float("nan"), 1.96875, 5e-324]),
)
def test_formats_agree_with_the_hosts_c_library(flags, width, precision, letter, whole, real):
    template = f"<%{''.join(sorted(flags))}{width}{precision}{letter}>".encode()
    is_real = letter in "feGaA"
    value = ctypes.c_double(real) if is_real else ctypes.c_longlong(whole)
    out, snprintf = ctypes.create_string_buffer(512), ctypes.CDLL(None).snprintf
    snprintf.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_char_p]
    snprintf(out, 512, template, value)
    assert ours(template, bytes(value)) == out.value


def test_other_conversions():
    stack = struct.pack("<IIiiIId", 65, 0, -5, 2, 0, 0x50000, 3.0)
    assert (
        ours(b"%c %s [%*.*s] %p %a 100%% %n", stack) == b"A string [st   ] 0x50000 0x1.8p+1 100% %n"
    )
