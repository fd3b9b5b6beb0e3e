"""Calls of the extension in csrc/. test_extension.py runs these, with `--opgen-extension`."""

import ctypes

import pytest
import sample
import torch

from opgen.emulator import huge
from opgen.emulator.faults import FaultKind
from opgen.emulator.journal import Journal

pytestmark = pytest.mark.no_opgen


def numbers(count, dtype=torch.float32):
    return (torch.arange(count, device="cuda") * 7 % 13 - 6).to(dtype)


def only_fault(function, *values, **tensors):
    with Journal.of(**tensors) as seen, pytest.raises(RuntimeError):
        function(*tensors.values(), *values)
    (fault,) = seen.faults
    assert seen.was_stopped == (fault.kind is not FaultKind.INVALID_LAUNCH)
    return fault


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_an_op_runs_in_each_dispatched_type_and_its_launch_has_a_line(dtype):
    total, x = numbers(100, dtype), numbers(100, dtype)
    with Journal.of(total=total, x=x) as seen:
        torch.ops.sample_ops.accumulate(total, x)
    assert total.equal(2 * x)
    assert (seen.faults, list(seen.written())) == ([], ["total"])
    assert seen.launches[0].line.text.startswith("add_kernel<<<")


def test_collectives_agree_with_torch():
    x = numbers(128)
    rows = sample.collective(x)
    assert rows[0, :2].tolist() == [x.sum().item()] * 2
    assert rows[1].equal(x.cumsum(0))
    assert rows[2].equal(x.sort().values)


def test_the_parts_from_which_a_kernel_builds_its_own_scan():
    x, rows = numbers(64), numbers(64).view(2, 32)
    sample.rake(x, rows)
    sums = x.view(32, 2).sum(1).tolist()
    assert rows.tolist() == [sums[1:] + sums[-1:], sums[:1] + sums[:-1]]


def test_a_shared_array_whose_size_is_a_literal_is_not_dynamic():
    x = numbers(16).view(4, 4)
    sample.transpose(x)
    assert x.equal(numbers(16).view(4, 4).T)


def test_accessors_constant_memory_and_float8():
    x = numbers(20, torch.float16)
    assert sample.quantize(x, 3.0).float().equal((3 * x).to(torch.float8_e4m3fn).float())


def test_the_stable_abi():
    if not hasattr(torch.ops.sample_stable, "count"):
        pytest.skip("this torch has no stable ABI")
    y = numbers(4, torch.int32)
    torch.ops.sample_stable.count(y)
    assert y.tolist() == [0, 1, 2, 3]


def test_a_view_ends_where_its_elements_do():
    fault = only_fault(sample.add, 1, 8, x=numbers(9), y=numbers(9)[:7])
    assert (fault.kind, fault.argument) == (FaultKind.OUT_OF_BOUNDS_READ, "y")
    assert fault.lines[0].path.endswith("kernels.cuh")
    assert "x[i] + y[i]" in fault.lines[0].text


def test_a_wild_access_is_blamed_on_its_own_array_and_not_on_the_nearest():
    memory = numbers(1000)
    fault = only_fault(sample.spread, 800, x=memory[:10], y=memory[900:])
    assert (fault.kind, fault.argument) == (FaultKind.OUT_OF_BOUNDS_WRITE, "x")
    assert "element 800 of" in fault.summary


@pytest.mark.parametrize(
    ("blocks", "threads", "cause"), [(0, 8, "which is empty"), (1, 65, "__launch_bounds__")]
)
def test_a_launch_that_a_gpu_refuses(blocks, threads, cause):
    fault = only_fault(sample.add, blocks, threads, x=numbers(99), y=numbers(99))
    assert fault.kind is FaultKind.INVALID_LAUNCH
    assert cause in fault.summary
    assert fault.line.text.startswith("kernel <<")


def test_dynamic_shared_memory_has_its_size_and_its_limit():
    x = numbers(8)
    assert only_fault(sample.reverse, True, 28, False, x=x).kind is FaultKind.OUT_OF_BOUNDS_WRITE
    assert only_fault(sample.reverse, True, 50000, False, x=x).kind is FaultKind.INVALID_LAUNCH
    sample.reverse(x, True, 50000, True)
    assert x.equal(numbers(8).flip(0))


def test_a_race_is_journalled_and_the_call_goes_on():
    with Journal() as seen:
        sample.reverse(numbers(8), False, 32, False)
    assert [fault.kind for fault in seen.faults] == [FaultKind.RACE]
    with pytest.raises(RuntimeError, match="no barrier lies between"):
        sample.reverse(numbers(8), False, 32, False)


def test_streams_and_devices():
    x = numbers(8, torch.float16).to("cuda:1")
    with Journal() as seen, torch.cuda.stream(torch.cuda.Stream()):
        torch.ops.sample_ops.accumulate(x, x.clone())
        assert seen.faults == []
        sample.add(x.float(), x.float(), 1, 8)
    kinds = [fault.kind for fault in seen.faults]
    assert kinds == [FaultKind.DEFAULT_STREAM, FaultKind.MISSING_DEVICE_GUARD]


def test_an_algorithm_over_an_array_is_checked_and_a_wait_has_its_line():
    x = numbers(8)
    with Journal() as seen:
        total = sample.total(x, 8)
    assert total == x.sum().item()
    assert [(f.kind, "item<float>" in f.line.text) for f in seen.faults] == [
        (FaultKind.HOST_SYNC, True)
    ]
    assert only_fault(sample.total, 9, x=x).kind is FaultKind.OUT_OF_BOUNDS_READ


def test_a_table_of_pointers_leads_to_device_memory_alone():
    rows = [numbers(1) for _ in range(3)]
    sample.number(torch.tensor([row.data_ptr() for row in rows], device="cuda"))
    assert [row.item() for row in rows] == [0, 1, 2]
    on_host = torch.ones(1)
    table = torch.tensor([on_host.data_ptr()], device="cuda")
    assert only_fault(sample.number, table=table).kind is FaultKind.OUT_OF_BOUNDS_WRITE


def test_unknown_ptx_stops_only_the_launch_that_reaches_it():
    y = numbers(8, torch.int32)
    sample.ptx(y, False)
    assert y.tolist() == [lane & 6 | 16 for lane in range(8)]
    with Journal() as seen, pytest.raises(RuntimeError, match="inline PTX"):
        sample.ptx(y, True)
    assert "bar.sync" in seen.not_covered[0].line.text


@pytest.mark.parametrize(("is_wide", "kinds"), [(True, []), (False, [FaultKind.INDEX_OVERFLOW])])
def test_an_offset_that_wraps_in_a_huge_call(is_wide, kinds):
    with huge.untouched():
        x = torch.empty(40000, 65536, dtype=torch.int8, device="cuda")
        with Journal.of(x=x) as seen:
            sample.clear_rows(x, is_wide)
    assert [fault.kind for fault in seen.faults] == kinds


def test_torch_builds_cuda_sources_for_the_device_and_again_after_an_edit(tmp_path):
    pytest.importorskip("setuptools")
    from torch.utils.cpp_extension import load

    (tmp_path / "fill.cu").write_text("""
        #include "value.h"
        __global__ void fill_kernel(int* y) { *y = FACTOR * kValue; }
        extern "C" [[gnu::visibility("default")]] void fill(int* y) { fill_kernel<<<1, 1>>>(y); }
    """)
    y = numbers(1, torch.int32)
    for value in 2, 3:
        (tmp_path / "value.h").write_text(f"constexpr int kValue = {value};")
        options = {"extra_cuda_cflags": ["-O3", "-DFACTOR=5"], "build_directory": str(tmp_path)}
        library = load("fill", [str(tmp_path / "fill.cu")], is_python_module=False, **options)
        ctypes.CDLL(library).fill(ctypes.c_void_p(y.data_ptr()))
        assert y.item() == 5 * value
