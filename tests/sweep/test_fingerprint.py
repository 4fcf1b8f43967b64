"""The digest that tells a cluster's workers, and resumed rows, of another simulator."""

import shutil

import pytest

from csrc.build import CSRC, ISA, source_digest
from ipusim import UsageError
from ipusim._machine import core
from ipusim._sweep import fingerprint
from ipusim._sweep.cluster import run_dispatch

uncached_digest = fingerprint.sources_digest.__wrapped__


def test_the_core_carries_the_digest_of_its_sources():
    assert source_digest(CSRC, ISA) == core.SOURCE_DIGEST


@pytest.mark.parametrize("name", ["isa/timing.toml", "csrc/barrel.h"])
def test_a_worker_with_other_timing_is_refused(name, tmp_path, monkeypatch):
    folders = [shutil.copytree(folder, tmp_path / folder.name) for folder in (CSRC, ISA)]
    edited = tmp_path / name
    edited.write_bytes(edited.read_bytes().replace(b"6", b"7"))
    ours = fingerprint.sources_digest()
    with monkeypatch.context() as patch:
        patch.setattr(core, "SOURCE_DIGEST", source_digest(*folders))
        theirs = uncached_digest()
    assert theirs != ours
    with pytest.raises(UsageError, match="install the same one everywhere"):
        run_dispatch("sweep", theirs, b"")


def test_every_source_counts_and_nothing_that_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "_PACKAGE", tmp_path)

    def digest_with(name, content="1"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
        return uncached_digest()

    seen = [uncached_digest(), digest_with("_new/deep/a.py"), digest_with("_new/deep/a.py", "2")]
    seen.append(digest_with("_new/kernel.S"))
    (tmp_path / "_new").rename(tmp_path / "_renamed")
    seen.append(uncached_digest())
    assert len(set(seen)) == len(seen)
    for name in ("_renamed/__pycache__/a.pyc", "_core.abi3.so", ".cache/a", "_isa/timing.toml"):
        assert digest_with(name) == seen[-1]
