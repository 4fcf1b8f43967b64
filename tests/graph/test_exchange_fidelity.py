import numpy as np
import pytest

from tests.support.exchange_measurements import FAMILIES, GATHER_GBS, SMALLEST_GATHER, gather_rate

COPY_IS_QUICKER = "the measurement includes a copy on tile 0, which our codelet does twice as fast"


@pytest.mark.parametrize("family", FAMILIES)
def test_the_exchange_model_meets_the_measurements_of_a_mk1_chip(family):
    errors = {name: abs(simulated / measured - 1) for name, measured, simulated in family()}
    assert np.median(list(errors.values())) < 0.05, errors
    assert max(errors.values()) < 0.20, errors


@pytest.mark.parametrize(
    ("count", "measured"),
    [
        pytest.param(*row, marks=pytest.mark.xfail(strict=True, reason=COPY_IS_QUICKER))
        for row in GATHER_GBS
        if row[0] < SMALLEST_GATHER
    ],
)
def test_a_gather_from_a_few_tiles_of_a_mk1_chip(count, measured):
    assert abs(gather_rate(count) / measured - 1) < 0.20
