"""Random C++ against the same program in NumPy. IPUSIM_SEEDS=first:last tries more of them."""

import os

import numpy as np
import pytest

import ipusim
from tests.support.random_codelets import Codelet

FIRST, LAST = map(int, os.environ.get("IPUSIM_SEEDS", "0:20").split(":"))


@pytest.mark.parametrize("seed", range(FIRST, LAST))
def test_a_random_codelet_gives_numpys_values(seed, tmp_path):
    codelet = Codelet(seed)
    (tmp_path / "random.cpp").write_text(codelet.cpp)
    program = ipusim.assemble(tmp_path / "random.cpp")
    assert not ipusim.check(program)
    result = ipusim.run(program, "Random", codelet.state, sanitize=True)
    for name, wanted in codelet.expected().items():
        np.testing.assert_array_equal(result[name], wanted, name)
