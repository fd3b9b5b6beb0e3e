"""The control that tells a difference from noise."""

import numpy as np
import pytest

from opgen.repro.helpers.comparing import NoVerdict, disagreement


def runs_of(*first, then):
    values = iter(first)
    return lambda: {"result": np.array([next(values, then)])}


def test_one_run_that_misses_the_fill_costs_a_retry_and_not_the_verdict():
    with pytest.raises(NoVerdict):
        disagreement(runs_of(then=0), runs_of(7, 0, then=7), 0)
    found = disagreement(runs_of(then=0), runs_of(7, 0, then=7), 0, retries=1)
    assert (found.actual, found.expected) == ([7], [0])


def test_a_retry_makes_no_finding_of_noise():
    with pytest.raises(NoVerdict):
        disagreement(runs_of(*range(8), then=0), runs_of(*range(9, 17), then=0), 0, retries=1)


@pytest.mark.parametrize(
    ("expected", "actual", "said"),
    [(2, 1, "result[1] is missing"), (1, 2, "result[1] is an extra tensor")],
)
def test_an_output_that_only_one_run_has(expected, actual, said):
    def run_with(count):
        return lambda: {f"result[{index}]": np.zeros(0) for index in range(count)}

    assert str(disagreement(run_with(expected), run_with(actual), 0)) == said
