"""Our own assembly passes our own checks."""

import pytest

import ipusim
from ipusim._kernels import KERNELS

SOURCES = sorted(KERNELS.rglob("*.S"))


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(KERNELS)))
def test_kernel_has_no_finding(path):
    target = "ipu21" if "fp8" in path.name else "ipu2"
    assert [str(finding) for finding in ipusim.check(path, target=target)] == []


def test_the_runtime_is_clean_as_a_whole():
    runtime = [path for path in SOURCES if path.parent.name == "runtime"]
    assert len(runtime) > 1
    assert [str(finding) for finding in ipusim.check(runtime)] == []
