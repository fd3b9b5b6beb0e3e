"""Finite differences accuse a wrong gradient, and never a right one, however rough the function."""

import numpy as np
import pytest

from opgen.backends.builder import Builder
from opgen.backends.numpy_backend import NumpyBackend
from opgen.detectors.gradients.differences import Differences, incoming, off_kinks
from opgen.inputs.case import Given, TensorSpec

X = "x"


def mismatches(function, derivative, shape=(3, 5), dtype="float64", fill="mixed", seed=0):
    case = off_kinks({"x": TensorSpec(shape, dtype, fill)}, seed)
    built = Builder(NumpyBackend(), seed).build(case | {"grad": incoming(shape, dtype, 0)})
    x, grad = (np.array(built[name], np.float64) for name in ("x", "grad"))

    def forward(point):
        return [np.asarray(function(np.asarray(point[X], dtype)), np.float64)]

    differences = Differences(forward, {X: x}, forward({X: x}), [grad], dtype)
    with np.errstate(all="ignore"):
        return differences.mismatches({X: np.asarray(grad * derivative(x))})


RIGHT = {
    "smooth": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "kink": (np.abs, np.sign),
    "many kinks": (
        lambda x: np.abs(np.sin(40 * x)),
        lambda x: 40 * np.cos(40 * x) * np.sign(np.sin(40 * x)),
    ),
    "jumps": (lambda x: x % 0.1, np.ones_like),
    "pole": (lambda x: 1 / x, lambda x: -1 / x**2),
    "fast": (lambda x: np.sin(900 * x), lambda x: 900 * np.cos(900 * x)),
    "offset": (lambda x: x + 1e5, np.ones_like),
    "half precision inside": (lambda x: x.astype("float16") * 2, lambda x: 2),
    "straight through": (np.round, np.ones_like),
    "straight through, finely": (lambda x: np.round(x * 127) / 127, np.ones_like),
}
WRONG = {
    "factor": (lambda x: x**3, lambda x: 2 * x**2),
    "two percent": (np.sin, lambda x: 1.02 * np.cos(x)),
    "no mask": (lambda x: np.maximum(x, 0), np.ones_like),
    "zeros": (np.exp, np.zeros_like),
    "nan": (np.abs, lambda x: np.sqrt(x) / np.sqrt(x)),
}


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", RIGHT)
def test_a_right_gradient_passes(name, dtype):
    for seed in range(8):
        for shape, fill in (((), "zeros"), ((3, 5), "mixed"), ((200,), "ones"), ((2,), "unit")):
            assert mismatches(*RIGHT[name], shape, dtype, fill, seed) == []


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_gradient_is_found(name, dtype):
    (found,) = mismatches(*WRONG[name], dtype=dtype)
    assert not abs(found.claimed - found.numeric) <= found.tolerance


def test_a_symmetric_matrix_may_share_its_gradient_between_the_triangles():
    def found(function, gradient):
        x = np.array([[1.0, 0.5], [0.5, 2.0]])
        weights = [np.array([[0.3, -0.9], [0.7, 0.4]])]
        differences = Differences(
            lambda p: [function(p[X])], {X: x}, [function(x)], weights, "float64"
        )
        return differences.mismatches({X: gradient(weights[0])})

    def from_lower(x):
        return np.tril(x) + np.tril(x, -1).T

    assert not found(from_lower, lambda g: (g + g.T) / 2)
    assert found(np.copy, lambda g: (g + g.T) / 2)
    assert found(np.copy, np.transpose)


def test_one_wrong_element_among_thousands_is_named():
    (found,) = mismatches(lambda x: 2 * x, lambda x: np.r_[np.full(4099, 2), 0], (4100,))
    assert found.element == (4099,)
    assert found.as_text().startswith("the gradient of x[4099] is ")


def test_a_number_so_large_that_float32_loses_every_step_is_not_used():
    def in_float32(x):
        return x.astype("float32") * 2

    assert mismatches(in_float32, lambda x: 2, fill=Given.of(np.array([2.0**32]))) == []
    assert mismatches(in_float32, lambda x: 3, fill=Given.of(np.array([2.0**32]))) != []
