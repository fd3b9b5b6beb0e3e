"""How close a CUDA kernel must come to its reference: by its dtypes, or by its distribution."""

import numpy as np
import pytest

from opgen.detectors.tolerance import tolerance_of_backend
from opgen.inputs.case import TensorSpec
from opgen.repro.helpers.comparing import differences
from opgen.repro.helpers.distributions import other_distribution

KERNELS = """
    import numpy as np
    from opgen.runtime import array_module

    def require(x, dtype):
        if x.dtype != dtype or x.ndim != 1 or not x.size:
            raise TypeError(f"x must be 1-D {dtype}")

    def total(x):
        if x.dtype != np.float32:
            require(x, "float16")
        require(x, x.dtype)
        return array_module(x).asarray(abs(x).sum(dtype="float32").astype(x.dtype))

    def total_in_half(x):
        total(x)
        return array_module(x).asarray(abs(x).cumsum()[-1].copy())

    def drop(x, scale=2):
        require(x, "float32")
        return x * (array_module(x).random.random(x.shape) < 0.5) * scale

    def drop_unscaled(x):
        return drop(x, 1)

    def drop_otherwise(x):
        require(x, "float32")
        xp = array_module(x)
        return xp.where(xp.random.randint(0, 2, x.shape) > 0, x / 0.5, x * 0)

    def dropped(x):
        return drop(x)
"""
OPS = {
    "sums_in_half": ("total", "total_in_half"),
    "reference_sums_in_half": ("total_in_half", "total"),
    "draws_unscaled": ("dropped", "drop_unscaled"),
    "draws_otherwise": ("dropped", "drop_otherwise"),
}


def test_only_a_kernel_that_is_further_from_the_truth_is_reported(opgen, write):
    entries = (
        f"- func: {name}(Tensor x) -> Tensor\n  dispatch: {{CPU: {cpu}, CUDA: {cuda}}}\n"
        + ("  tags: nondeterministic_seeded\n" if "draws" in name else "")
        for name, (cpu, cuda) in OPS.items()
    )
    write({"registry/ops.yaml": "".join(entries), "kernels/ops.py": KERNELS})
    result = opgen("lint", "--select", "backend-mismatch", "--format", "json")
    found = {each["op"].rpartition("::")[2]: each["severity"] for each in result.json["findings"]}
    assert found == {"sums_in_half": "error", "draws_unscaled": "error"}
    assert [row["cuda_was_run"] for row in result.json["ops"]] == [True] * len(OPS)


@pytest.mark.parametrize(("dtype", "step"), [("float8_e4m3fn", 1.125), ("float8_e5m2", 1.25)])
def test_a_float8_result_may_be_one_step_off(dtype, step):
    tolerance = tolerance_of_backend([TensorSpec((4096,), "float32")], [(4096,)], dtype)

    def differs(factor):
        return any(differences({"q": np.array([64 * factor])}, {"q": np.array([64.0])}, tolerance))

    assert (differs(step), differs(step**2), differs(0.54)) == (False, True, True)
    assert tolerance_of_backend([TensorSpec((4,), dtype)], [(4,)], "float32") == 1e-4


SHAPE = 4, 250
FIXED = np.random.default_rng(0).normal(size=SHAPE)
DRAWS = {
    "mask": lambda draw: draw.random(SHAPE) < 0.1,
    "wider mask": lambda draw: draw.random(SHAPE) < 0.15,
    "one mask for all rows": lambda draw: np.tile(draw.random(SHAPE[1]) < 0.1, (SHAPE[0], 1)),
    "normal": lambda draw: draw.normal(size=SHAPE),
    "wider normal": lambda draw: draw.normal(0, 1.1, SHAPE),
    "uniform": lambda draw: draw.uniform(-(3**0.5), 3**0.5, SHAPE),
    "the same each time": lambda draw: FIXED,
}


@pytest.mark.parametrize("expected", ["mask", "one mask for all rows", "normal"])
def test_a_distribution_is_told_from_all_but_itself(expected):
    draw = np.random.default_rng(1)

    def run(name):
        return lambda: {"result": DRAWS[name](draw)}

    alike = [n for n in DRAWS if not other_distribution(run(expected), run(n), 1e-4, lambda: None)]
    assert alike == [expected]
