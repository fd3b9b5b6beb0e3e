"""The frame round a rowwise CUDA body, run on the host."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opgen.runtime.cuda import launch, rowwise

pytestmark = pytest.mark.usefixtures("compiler")

STATISTICS = (
    """
    - func: >-
        f(Tensor x, Tensor scale, Tensor? shift, int dim, bool keepdim)
        -> (Tensor centred, Tensor spread, Tensor where, Tensor down)
    """,
    '''
    f_cpu = None
    f_cuda = Rowwise(
        """
        const T value = x * scale + shift;  // row_sum( in a comment is no call
        centred = value - row_min(value) + column;
        spread = row_sum(fabs(value - row_mean(value))) + width;
        where = row_argmax(value);
        down = centred;
        """,
        dim="dim",
        keepdim="keepdim",
        per_row=["shift", "spread", "where"],
        per_column=["scale", "down"],
        dtypes=["float64"],
        dtype_of={"where": "int64"},
    )
    ''',
)


def expected(x, scale, shift, dim, keepdim):
    shift = 0 if shift is None else shift.reshape(*np.delete(x.shape, dim), 1)
    value = np.moveaxis(x, dim, -1) * scale + shift
    centred = value - value.min(-1, keepdims=True) + np.arange(len(scale))
    spread = abs(value - value.mean(-1, keepdims=True)).sum(-1) + len(scale)
    per_row = [np.expand_dims(r, dim) if keepdim else r for r in (spread, value.argmax(-1))]
    return np.moveaxis(centred, -1, dim), *per_row, centred.reshape(-1, len(scale)).sum(0)


def test_any_dimension_and_strides_give_numpys_answer(library, monkeypatch):
    op, rng = library(*STATISTICS).ops.f.default, np.random.default_rng(0)
    monkeypatch.setattr(rowwise, "MAX_SUMMING_BLOCKS", 2)

    @settings(derandomize=True, deadline=None, max_examples=40, database=None)
    @given(st.data())
    def check(data):
        shape = data.draw(st.lists(st.sampled_from([0, 1, 2, 2, 3]), max_size=2))
        dim = data.draw(st.integers(-len(shape) - 1, len(shape)))
        keepdim, width = data.draw(st.booleans()), data.draw(st.sampled_from([1, 5, 33, 300]))
        x = np.moveaxis(rng.integers(0, 9, (*shape, 2 * width)).astype(float)[..., ::-2], -1, dim)
        shift = np.asarray(rng.random(shape))
        shift = data.draw(st.sampled_from([None, np.expand_dims(shift, dim) if keepdim else shift]))
        arguments = x, rng.integers(1, 3, width).astype(float), shift, dim, keepdim
        for ours, theirs in zip(op.on_host(*arguments), expected(*arguments), strict=True):
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours, theirs)

    check()
    monkeypatch.setattr(launch, "MAX_BLOCKS", 2)
    x = rng.random((2,) * 10).transpose(0, 2, 4, 6, 8, 1, 3, 5, 7, 9)[(slice(None, None, -1),) * 3]
    arguments = x, np.ones(2), np.broadcast_to(rng.random((2, 1) * 4 + (2,)), (2,) * 9), 9, False
    np.testing.assert_allclose(op.on_host(*arguments)[1], expected(*arguments)[1])


def test_wrong_shapes_are_refused_before_any_launch(library):
    op, x = library(*STATISTICS).ops.f.default, np.ones((2, 3))
    with pytest.raises(ValueError, match=r"scale must have shape \(3,\)"):
        op.on_host(x, np.ones(2), None, 1, False)
    with pytest.raises(ValueError, match=r"shift must have shape \(2, 1\)"):
        op.on_host(x, np.ones(3), np.ones(2), 1, True)
    with pytest.raises(IndexError, match="dim 2 is out of range"):
        op.on_host(x, np.ones(3), None, 2, False)


def test_empty_rows_nans_and_small_integers_reduce_as_in_numpy(library):
    op = library(
        "- func: f(Tensor x) -> (Tensor total, Tensor product, Tensor top, Tensor lowest)",
        """
        f_cpu = None
        f_cuda = Rowwise(
            "total = row_sum(x); product = row_prod(x); top = row_max(x); lowest = row_argmin(x);",
            per_row=["total", "product", "top", "lowest"],
            dtypes=["int8", "float32"],
            dtype_of={"total": "Real", "product": "Real", "lowest": "int64"},
        )
        """,
    ).ops.f.default
    for x in (np.int8([[100, 100, -3], [0, 0, 0]]), np.float32([[1, np.nan, 3, np.nan]])):
        theirs = x.sum(-1), x.prod(-1), x.max(-1), x.argmin(-1)
        np.testing.assert_array_equal(op.on_host(x), theirs)
    assert [r.tolist() for r in op.on_host(np.ones((2, 0), "f"))[:2]] == [[0, 0], [1, 1]]


def test_a_body_updates_its_arguments_and_may_overwrite_its_input(library):
    op = library(
        "- func: f(Tensor! out, Tensor x, Tensor! residual) -> ()",
        """
        f_cpu = None
        f_cuda = Rowwise("residual += x; out = residual / row_sum(residual);", dtypes=["float32"])
        """,
    ).ops.f.default
    x, residual = np.float32([[1, 3], [0, 2]]), np.ones((2, 2), "f")
    op.on_host(x[::-1], x, residual)
    assert residual.tolist() == [[2, 4], [1, 3]]
    np.testing.assert_allclose(x[::-1], [[1 / 3, 2 / 3], [1 / 4, 3 / 4]])
