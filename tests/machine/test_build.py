"""The user's CFLAGS can neither break the core's build nor change its results."""

import platform
import shlex
import subprocess

import pytest

from csrc.build import common_flags, compiler


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are those of x86")
@pytest.mark.parametrize("cflags", ["-mavx2", "-mavx512f", "-Ofast -mfma -ffp-contract=fast"])
def test_cflags_choose_no_vectors_and_no_contraction(cflags, monkeypatch):
    monkeypatch.setenv("CFLAGS", cflags)

    def output(*options):
        command = [*compiler(), *shlex.split(common_flags()), *options, "-xc", "-", "-o", "-"]
        source = "float f(float a, float b, float c) { return a * b + c; }"
        return subprocess.run(command, input=source, text=True, capture_output=True).stdout

    macros = output("-dM", "-E")
    assert "__SSE2__" in macros and "__AVX" not in macros and "__FAST_MATH__" not in macros
    assert "vmulss" in output("-S", "-mavx2", "-mfma")
