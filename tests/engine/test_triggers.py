"""Faults behind inputs whose parts must fit one another, and the conditions given for them."""

import pytest

PRELUDE = """
    import numpy as np

    def need(condition, message):
        if not condition:
            raise ValueError(message)
"""

FAULTS = {
    "uneven offsets": (
        "f(Tensor x, Tensor starts) -> Tensor",
        """
    def f_cpu(x, starts):
        need(starts.ndim == 1 and starts.dtype.kind == "i", "starts must be a 1-D int64 array")
        need(len(starts) > 2 and starts[0] == 0 and starts[-1] == len(x), "starts must span x")
        need((np.diff(starts) >= 0).all(), "starts must rise")
        for start, end in zip(starts, starts[1:]):
            x[start:end].sort(axis=0)
        return x.copy()
        """,
        ("undeclared-mutation", "f", "x"),
    ),
    "lengths with a given sum": (
        "f(Tensor x, Tensor lengths) -> Tensor",
        """
    def f_cpu(x, lengths):
        need(lengths.ndim == 1 and lengths.sum() == len(x), "lengths must sum to len(x)")
        if len(lengths) > 1 and lengths.max() > 4 * lengths.min() > 0:
            x[-1] = 0
        return x.copy()
        """,
        ("undeclared-mutation", "f", "x"),
    ),
    "one empty dimension of one argument": (
        "f(Tensor old, Tensor new) -> Tensor",
        """
    def f_cpu(old, new):
        need(old.ndim == new.ndim == 3 and new.size, "expected 3-D arrays")
        need(old.shape[::2] == new.shape[::2], "shapes differ")
        return np.concatenate([old, new], 1) if old.shape[1] else new
        """,
        ("undeclared-alias", "f", "new"),
    ),
    "two of three outputs wanted": (
        "f(Tensor x, bool[3] wanted) -> Tensor",
        """
    def f_cpu(x, wanted):
        return x if list(wanted) == [False, True, True] else x.copy()
        """,
        ("undeclared-alias", "f", "x"),
    ),
    "probabilities": (
        "f(Tensor x) -> Tensor",
        """
    def f_cpu(x):
        need(x.size and (x > 0).all() and np.allclose(x.sum(-1), 1), "rows must sum to one")
        x[x < x.max()] = 0
        return x.copy()
        """,
        ("undeclared-mutation", "f", "x"),
    ),
    "two large numbers under one check": (
        "f(Tensor x, int old_rate, int new_rate) -> Tensor",
        """
    def f_cpu(x, old_rate, new_rate):
        need(min(old_rate, new_rate) >= int("11025"), "each rate must be at least 11025")
        return x if old_rate == new_rate else x.copy()
        """,
        ("undeclared-alias", "f", "x"),
    ),
    "two tensors under one check": (
        "f(Tensor rows, Tensor left, Tensor right, Tensor where) -> Tensor",
        """
    def f_cpu(rows, left, right, where):
        need(rows.ndim == 3, "rows must be [count, heads, width]")
        need(left.ndim == 4 and left.shape == right.shape, "pools are [pages, page, heads, width]")
        need(left.shape[2:] == rows.shape[1:], "heads differ")
        need(left.shape[1] in (24, 48), "unsupported page")
        need(where.dtype == np.int32 and where.shape == rows.shape[:1], "where is int32 [count]")
        right[0, 0] = rows[0]
        return rows.copy()
        """,
        ("undeclared-mutation", "f", "right"),
    ),
    "one message for every check": (
        "f(Tensor a, Tensor b, Tensor c, Tensor d, Tensor e) -> Tensor",
        """
    def f_cpu(a, b, c, d, e):
        assert (a.ndim, b.shape, c.shape, d.shape[1:], e.shape) == (
            1, a.shape * 2, a.shape, b.shape, d.shape[:2]
        )
        b += 1
        return a.copy()
        """,
        ("undeclared-mutation", "f", "b"),
    ),
    "a width and a dtype that no message names": (
        "f(Tensor x) -> Tensor",
        """
    def f_cpu(x):
        assert x.ndim == 3 and x.shape[-1] in (96, 160) and x.dtype == np.float16
        x += 1
        return x.copy()
        """,
        ("undeclared-mutation", "f", "x"),
    ),
    "an early return that most inputs take": (
        "f(Tensor(a!) x, Tensor grad, Tensor table) -> ()",
        """
    def f_cpu(x, grad, table):
        if table.ndim != 1 or grad.ndim != 2:
            return
        x += 1
        grad += 1
        """,
        ("undeclared-mutation", "f", "grad"),
    ),
    "a draw that mostly gives the same result": (
        "f(Tensor x) -> Tensor",
        """
    COIN = np.random.default_rng(3)

    def f_cpu(x):
        return x * (x.size <= 1000 or COIN.random() < 0.75)
        """,
        ("undeclared-randomness", "f", None),
    ),
}


@pytest.mark.parametrize(("schema", "source", "finding"), FAULTS.values(), ids=FAULTS)
def test_found_and_proved(lint_kernels, run_scripts, schema, source, finding):
    result = lint_kernels([schema], PRELUDE + source)
    assert result.findings == [finding]
    assert run_scripts([result.json["findings"][0]["reproducer"]]) == ["fails"]


@pytest.mark.parametrize(
    ("trigger", "condition"),
    [
        ("(labels == n).any()", None),
        ("n == m", None),
        ("n == x.shape[-1]", None),
        ("n > x.shape[-1]", None),
        ("n > 0 and n % 40 == 0", None),
        ("n == 40", "n=40"),
        ("n > 40", "n > 40"),
    ],
)
@pytest.mark.slow
def test_a_condition_names_a_number_only_if_it_matters_in_itself(lint_kernels, trigger, condition):
    source = f"""
    def f_cpu(x, labels, n, m, on):
        if on and {trigger}:
            x.fill(0)
    """
    schema = "f(Tensor x, Tensor labels, int n, int m, bool on=False) -> ()"
    (finding,) = lint_kernels([schema], source, "--select", "undeclared-mutation").json["findings"]
    assert finding["condition"] == " and ".join(filter(None, (condition, "on=True")))
