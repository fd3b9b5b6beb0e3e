import json
from math import inf

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import opgen as api
from opgen.backends.builder import Builder
from opgen.backends.numpy_backend import NumpyBackend
from opgen.errors import OpgenError
from opgen.inputs.recording import read_recording, recording_bytes
from opgen.schema.parser import parse_schema
from opgen.targets.samples import read_samples
from opgen.watching.capture import capture

TENSOR = {"shape": [2], "strides": [1], "dtype": "int8", "form": "dense"}
TENSOR |= {"stored_as": "int8", "data": "AQI="}


def recording(folder, value, **fields):
    calls = [{"op": "a::f", "arguments": {"x": value}}]
    document = {"format": "opgen-recording", "version": 1, "calls": calls} | fields
    (folder / "calls.json").write_text(json.dumps(document))
    return folder / "calls.json"


@pytest.mark.torch
@pytest.mark.slow
def test_a_recording_takes_lint_to_an_op_that_search_cannot_call(shop, write, opgen):
    program = """
        import shop, torch
        blob = torch.tensor([7, 201, 13, 99], dtype=torch.uint8)
        torch.ops.shop.unpack(blob, torch.zeros(3) + 1)
        """
    write({"main.py": program})
    lint = "lint", "--import", "shop.py", "--torch", "shop", "--op", "unpack", "--format", "json"
    before = opgen(*lint)
    assert (before.json["ops"][0]["status"], before.findings) == ("not-checked", [])
    opgen("watch", "--record", "calls.json", "main.py")
    after = opgen(*lint, "--samples", "calls.json")
    assert after.json["ops"][0]["status"] == "checked"
    assert ("undeclared-mutation", "shop::unpack", "state") in after.findings


@pytest.mark.torch
def test_a_few_distinct_calls_are_kept_as_they_were_before_the_call(tmp_path):
    import torch

    with api.watch(record="calls.json") as report:
        for size in range(40):
            torch.zeros(size // 2).add_(torch.ones(size // 2), alpha=0.1 * size)
        torch.zeros(1, dtype=torch.int32).add_(torch.ones(1, dtype=torch.int32))
        torch.eye(2).to_sparse().neg()
        torch.zeros(1).expand(1 << 23).sum()
    calls = read_recording(tmp_path / "calls.json")
    written = [case["self"] for case in calls["aten::add_.Tensor"]]
    kinds = [((1,), "float32"), ((2,), "float32"), ((1,), "int32")]
    assert [(spec.shape, spec.dtype) for spec in written] == kinds
    assert not any(byte for spec in written for byte in spec.fill.raw)
    assert calls["aten::neg"][0]["self"].layout == "sparse_coo"
    assert "not recorded, as too large or more than plain data: aten::sum" in str(report)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(6, dtype=np.float32).reshape(2, 3).T,
        np.arange(12)[::-2],
        np.array([np.nan, -inf, 1e-300, -0.0]),
        np.array(1 + 2j, np.complex64),
        np.array([2**64 - 1], np.uint64),
        np.broadcast_to(np.array([True, False]), (3, 2)),
        np.empty((0, 2), np.float16),
        [1, -inf, 2j, None, "'\n", [True]],
        np.dtype("int16"),
    ],
    ids=repr,
)
def test_a_value_comes_back_as_it_was(tmp_path, value):
    backend = NumpyBackend()
    case = capture(backend, parse_schema("f(Any x) -> ()"), {"x": value})
    (tmp_path / "calls.json").write_bytes(recording_bytes({"f": [case]}))
    (read,) = read_recording(tmp_path / "calls.json")["f"]
    rebuilt = Builder(backend, 0).build(read)["x"]
    assert repr(rebuilt) == repr(value)
    if getattr(value, "size", 0):
        assert (rebuilt.strides, rebuilt.tobytes()) == (value.strides, value.tobytes())


def test_large_floats_are_abridged_and_large_integers_are_not():
    backend, whole = NumpyBackend(), np.arange(20_000)
    schema = parse_schema("f(Tensor index, Tensor x) -> ()")
    rebuilt = Builder(backend, 0).build(capture(backend, schema, {"index": whole, "x": whole / 1}))
    assert (rebuilt["index"] == whole).all()
    assert (rebuilt["x"] == whole % 1021).all()


def test_version_1_stays_readable(tmp_path):
    (case,) = read_recording(recording(tmp_path, TENSOR))["a::f"]
    assert Builder(NumpyBackend(), 0).build(case)["x"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ({"constant": "source", "name": "print(1)"}, "not a known kind of constant"),
        ({"constant": "ScalarType", "name": "float32 or print(1)"}, "not a known ScalarType"),
        ({"constant": "Device", "name": "x"}, "not a known Device"),
        ({"float": "print(1)"}, "could not convert"),
        (TENSOR | {"dtype": "int8)"}, "not a known dtype"),
        (TENSOR | {"stored_as": "object"}, "not a known dtype"),
        (TENSOR | {"form": "print"}, "not a known form"),
        (TENSOR | {"shape": ["2"]}, "must be of type int"),
        (TENSOR | {"shape": [-1]}, "not those of a tensor"),
        (TENSOR | {"strides": [10**12]}, "more than 4,194,304 elements"),
        (TENSOR | {"stored_as": "int64"}, "not a sequence of int64"),
        (TENSOR | {"data": ""}, "not a sequence of int8"),
        (TENSOR | {"fill": "mixed"}, "expected an object with the keys"),
    ],
)
def test_a_value_that_is_not_plain_data_is_refused_with_its_place(tmp_path, value, said):
    with pytest.raises(OpgenError, match=f"calls.json: call 1, `x`: .*{said}"):
        read_samples((recording(tmp_path, value),))


def test_another_version_or_another_kind_of_file_is_refused(tmp_path):
    with pytest.raises(OpgenError, match="has version 2, and this opgen reads version 1"):
        read_samples((recording(tmp_path, 1, version=2),))
    (tmp_path / "calls.json").write_text("open('ran', 'w')")
    with pytest.raises(OpgenError, match=r"neither a \.py file nor a recording"):
        read_samples((tmp_path / "calls.json",))
    assert not (tmp_path / "ran").exists()


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.sampled_from(sorted(TENSOR)), ANY_JSON)
def test_a_damaged_tensor_is_refused_or_can_be_built(tmp_path_factory, key, value):
    path = recording(tmp_path_factory.getbasetemp(), TENSOR | {key: value})
    try:
        (case,) = read_recording(path)["a::f"]
    except OpgenError as error:
        assert "call 1, `x`" in str(error)
    else:
        assert Builder(NumpyBackend(), 0).build(case)["x"].shape == case["x"].shape


@pytest.mark.torch
def test_a_tensor_with_symbolic_sizes_or_freed_memory_is_left_out(tmp_path):
    import torch
    from torch.fx.experimental.proxy_tensor import make_fx

    freed = torch.ones(4)
    freed.untyped_storage().resize_(0)
    with api.watch(record=tmp_path / "calls.json") as report:
        graph = make_fx(lambda x: x * x, tracing_mode="symbolic")(torch.ones(2))
        torch.empty_like(freed)
    assert graph(torch.ones(3)).shape == (3,)
    assert "opgen itself" not in str(report)
    assert "empty_like" not in (tmp_path / "calls.json").read_text()
