"""What C++ shares with assembly: silencing comments, guarded outputs and checked objects."""

import numpy as np
import pytest

import ipusim
from ipusim._cli.main import main
from ipusim._toolchain.objects.vertex_classes import class_from_json, class_to_json

LAST = """
#include <poplar/Vertex.hpp>
class Last : public poplar::MultiVertex {
public:
  poplar::InOut<poplar::Vector<unsigned>> x;
  void compute(unsigned id) {
    x[0] = id; // ipusim: ignore[race]
  }
};
"""


@pytest.fixture
def last(tmp_path):
    (tmp_path / "last.cpp").write_text(LAST)
    return tmp_path / "last.cpp"


def test_a_comment_in_cpp_silences_a_finding(last):
    state = {"x": np.zeros(1, np.uint32)}
    ipusim.run(last, state=state, sanitize=True)
    last.write_text(LAST.replace("[race]", "[overrun]"))
    with pytest.raises(ipusim.TileError, match="race"):
        ipusim.run(last, state=state, sanitize=True)


def test_the_compiler_replaces_only_a_compilers_listing(last):
    listing = last.with_suffix(".S")
    command = ["popc", str(last), "-S", "-o", str(listing)]
    assert main(command) == main([*command, "-O1"]) == 0
    listing.write_text("exitz $mzero")
    assert main(command) == 2 and listing.read_text() == "exitz $mzero"


@pytest.mark.parametrize("damage", [{"direction": "up"}, {"offset": 4}, {"layouts": ["far"]}])
def test_a_damaged_class_is_refused(last, damage):
    stored = class_to_json(ipusim.assemble(last).vertices["Last"])
    stored["fields"][0] |= damage
    with pytest.raises((ValueError, LookupError)):
        class_from_json(stored)
