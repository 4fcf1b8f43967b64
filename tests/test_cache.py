import os
import random

import pytest

from ipusim._base import cache


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("IPUSIM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_value_is_made_once_for_each_key(folder):
    assert cache.cached(["ab", "c"], lambda: b"first") == b"first"
    assert cache.cached(["ab", "c"], lambda: b"second") == b"first"
    assert cache.cached(["a", "bc"], lambda: b"third") == b"third"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], bytes.swapcase])
def test_a_damaged_entry_is_made_again(folder, damage):
    cache.cached(["key"], lambda: b"first")
    (entry,) = folder.glob("*/*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.cached(["key"], lambda: b"second") == b"second"
    assert cache.cached(["key"], lambda: b"third") == b"second"


def test_a_cache_that_cannot_be_written_costs_only_time(folder):
    folder.write_text("a file stands in the folder's place")
    assert cache.cached(["key"], lambda: b"first") == b"first"


def test_old_entries_go_and_other_files_stay(folder):
    cache.cached(["key"], lambda: b"first")
    (entry,) = folder.glob("*/*")
    old, other = entry.with_name("0" * 64), entry.with_name("notes.txt")
    for path in (old, other):
        path.write_bytes(random.Random(0).randbytes(3 << 20))
        os.utime(path, (0, 0))
    entry.unlink()
    cache.cached(["key"], lambda: b"first")
    assert set(entry.parent.iterdir()) == {entry, other}
