import numpy as np
import pytest

from tests.support.exchange_measurements import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_the_exchange_model_meets_the_measurements_of_a_mk1_chip(family):
    errors = {name: abs(simulated / measured - 1) for name, measured, simulated in family()}
    assert np.median(list(errors.values())) < 0.05, errors
    assert max(errors.values()) < 0.20, errors
