"""The examples print the values that Poplar's user guide shows."""

import pytest

import ipusim
from tests.support.examples import EXAMPLES, example


def cycles(printed):
    return int(printed.rpartition("Program cycles:")[2])


def test_variables():
    assert example("1_variables").splitlines() == [
        "Running program",
        "v1-debug: {0,0,0,0}",
        "v1-debug: {1,1.5,2,2.5}",
        "v2-debug: {1,1.5,2,2.5}",
        "v4-0: {0,1,2,3,4,5,6,7,8,9}",
        "v4-1: {10,11,12,13,14,15,16,17,18,19}",
        "Program complete",
        "",
        "h3 data:",
        "  0 0 0 0",
        "  0 1 1.5 2",
        "  0 0 0 0",
        "  0 0 0 0",
    ]


def test_operations():
    assert example("2_operations") == (
        "v3: {\n {5,4.5},\n {4,3.5}\n}\n"
        "v4: {\n {9,7.5},\n {6,4.5}\n}\nv5: {\n {5,3.5},\n {5,3.5}\n}\n"
    )


def test_vertices():
    assert example("3_vertices") == "v2: {7,6,4.5,2.5}\n"


def test_matrix_vector_at_full_size_is_faster_when_split():
    whole = example("6_matrix_vector", "10000", "1000", "--target", "ipu1")
    split = example("7_matrix_vector_split", "10000", "1000")
    for printed in (whole, split):
        assert "Multiplying matrix of size 10000x1000 by vector of size 1000" in printed
        assert "Multiplication result OK" in printed
    assert (
        "colsAxisSplit=5, total cost=4751 (compute cost=4410, exchange cost=200,"
        " reduce exchange cost=45, reduce compute cost=96)\nWorst cost seen: 64373\n"
    ) in split
    # The plan leaves out syncs, latency and the launching of workers.
    assert 4751 < cycles(split) < cycles(whole)


@pytest.mark.parametrize("name", ["6_matrix_vector", "7_matrix_vector_split"])
@pytest.mark.parametrize("size", [("40", "50"), ("7", "333"), ("1", "1")])
def test_matrix_vector_at_other_sizes(name, size):
    assert "Multiplication result OK" in example(name, *size, "--target", "ipu2")


def test_the_codelets_pass_the_checks():
    assert ipusim.check(EXAMPLES / "dot.S", EXAMPLES / "sum.S") == []
