"""The string routines, against Python's methods of bytes."""

import numpy as np
import pytest

from tests.support.runtime import call

WORDS = [b"", b"a", b"ab", b"abc", b"abd", b"cabcab", b"b\xffa"]
CASES = [(first, second) for first in WORDS for second in WORDS]
FIRST, SECOND, LIMIT, LETTER = 1, 18, 2, ord("b")


def padded(text, size=16):
    return (text + b"\0").ljust(size, b"?")


def run(name, second, third=LIMIT, supervisor=False):
    """Calls a routine on two misaligned strings, or on one and a number."""
    memory = np.array([list(b"?" + padded(a, 17) + padded(b, 14)) for a, b in CASES], np.uint8)
    words = {
        f"m{i}": np.full(len(CASES), n, np.uint32) for i, n in enumerate((FIRST, second, third))
    }
    pointers = ["m0", "m1"] if second == SECOND else ["m0"]
    called = call(name, memory=memory, pointers=pointers, supervisor=supervisor, **words)
    texts = [bytes(row[FIRST:17]) for row in called.result["memory"]]
    return called["m0"].view(np.int32), texts, called.result.addresses["memory"] + FIRST


def order(first, second):
    return (first > second) - (first < second)


def leading(text, test):
    return next((index for index, byte in enumerate(text) if not test(byte)), len(text))


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("strcmp", order),
        ("strncmp", lambda a, b: order(a[:LIMIT], b[:LIMIT])),
        ("memcmp", lambda a, b: order(padded(a)[:LIMIT], padded(b)[:LIMIT])),
    ],
)
@pytest.mark.parametrize("supervisor", [False, True])
def test_comparisons(name, oracle, supervisor):
    got, *_ = run(f"__supervisor_{name}" if supervisor else name, SECOND, supervisor=supervisor)
    assert np.sign(got).tolist() == [oracle(*case) for case in CASES]


@pytest.mark.parametrize(
    ("name", "second", "oracle"),
    [
        ("strlen", 0, lambda a, b: len(a)),
        ("strnlen", LIMIT, lambda a, b: min(len(a), LIMIT)),
        ("strspn", SECOND, lambda a, b: leading(a, lambda byte: byte in b)),
        ("strcspn", SECOND, lambda a, b: leading(a, lambda byte: byte not in b)),
    ],
)
def test_lengths(name, second, oracle):
    assert run(name, second)[0].tolist() == [oracle(*case) for case in CASES]


@pytest.mark.parametrize(
    ("name", "second", "oracle"),
    [
        ("memchr", LETTER + 256, lambda a, b: a[:LIMIT].find(LETTER)),
        ("strchr", LETTER, lambda a, b: a.find(LETTER)),
        ("strchr", 0, lambda a, b: len(a)),
        ("strrchr", LETTER, lambda a, b: a.rfind(LETTER)),
        ("strstr", SECOND, bytes.find),
        ("strpbrk", SECOND, lambda a, b: next((i for i, c in enumerate(a) if c in b), -1)),
        ("stpcpy", SECOND, lambda a, b: len(b)),
    ],
)
def test_searches(name, second, oracle):
    found, _, start = run(name, second)
    assert np.where(found, found - start, -1).tolist() == [oracle(*case) for case in CASES]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("strcpy", lambda a, b: b + b"\0"),
        ("strncpy", lambda a, b: b[:LIMIT].ljust(LIMIT, b"\0")),
        ("strcat", lambda a, b: a + b + b"\0"),
        ("strncat", lambda a, b: a + b[:LIMIT] + b"\0"),
    ],
)
def test_copies_change_nothing_else(name, written):
    expected = [written(a, b) + padded(a)[len(written(a, b)) :] for a, b in CASES]
    assert run(name, SECOND)[1] == expected
