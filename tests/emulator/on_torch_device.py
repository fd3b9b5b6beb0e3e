"""Tests of the emulated torch device. test_torch_device.py runs them in a process that has it."""

import copy
import ctypes
import importlib
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import opgen
from opgen.emulator.faults import FaultKind, NotCoveredError
from opgen.emulator.journal import Journal
from opgen.emulator.torch_device import library

pytestmark = pytest.mark.no_opgen
needs_recent_torch = pytest.mark.skipif(torch.__version__ < "2.13", reason="needs a recent torch")
aten = torch.ops.aten


def ones(*shape, **options):
    return torch.ones(shape, **{"device": "cuda", **options})


def test_it_claims_the_gpu_of_the_settings():
    assert (torch.cuda.is_available(), torch.cuda.device_count()) == (True, 2)
    assert (torch.cuda.get_device_name(), torch.cuda.get_device_capability(1)) == (
        "NVIDIA L4",
        (8, 9),
    )
    assert torch.cuda.is_bf16_supported() and torch.version.cuda
    assert torch.cuda.mem_get_info()[1] == torch.cuda.get_device_properties(0).total_memory


def test_tensors_go_to_the_current_device_and_results_stay_with_their_inputs():
    with torch.cuda.device(1):
        x = ones(2)
    assert (x.device.index, (x + x).device.index, ones(2).device.index) == (1, 1, 0)
    assert x.resize_(500).device == x.untyped_storage().device == torch.device("cuda:1")
    assert x.set_().device.index == 1
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        ones(2, device="cuda:2")


@pytest.mark.parametrize(
    "call",
    [
        lambda: ones(2) + torch.ones(2),
        lambda: ones(2) + ones(2, device="cuda:1"),
        lambda: torch.ones(2, 2) @ ones(2, 2),
        lambda: torch.cat([ones(2), torch.ones(2)]),
        lambda: torch.ones(2)[ones(1, dtype=torch.long)],
        lambda: ones(2).index_select(0, torch.tensor([0])),
        lambda: torch.ones(()).add_(ones()),
        lambda: torch.neg(ones(2), out=torch.empty(2)),
    ],
)
def test_mixing_devices_raises(call):
    with pytest.raises(RuntimeError, match="same device"):
        call()


def test_what_a_gpu_takes_from_the_host_is_taken():
    assert (ones(2) * torch.tensor(3.0))[torch.tensor([1])].tolist() == [3]
    with pytest.raises(TypeError, match="numpy"):
        ones(2).numpy()


def test_destinations_are_resized_and_views_share_memory():
    x, out = torch.arange(6.0).cuda().view(2, 3), ones(0)
    alias = out.view(0)
    assert torch.mul(x.T, 2, out=out) is out
    assert out.is_cuda and out.tolist() == [[0, 6], [2, 8], [4, 10]]
    assert alias.untyped_storage().data_ptr() == out.data_ptr()
    x[:, 1].zero_()
    assert x.tolist() == [[0, 0, 2], [3, 0, 5]]
    with pytest.raises(RuntimeError, match="single memory location"):
        x.view(6)[1:].add_(x.view(6)[:-1])


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: torch.nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0), (5, 3, 8)),
        (
            lambda: torch.nn.Sequential(
                torch.nn.Conv2d(2, 2, 3, groups=2), torch.nn.BatchNorm2d(2)
            ),
            (2, 2, 5, 5),
        ),
        (lambda: torch.nn.LSTM(4, 3), (5, 2, 4)),
        (lambda: torch.nn.GRU(4, 3), (5, 2, 4)),
    ],
)
def test_a_model_trains_as_on_the_cpu(make, shape):
    def trained(model, x):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        result = model(x)
        (result[0] if isinstance(result, tuple) else result).sin().sum().backward()
        optimizer.step()
        return [each.cpu() for each in model.parameters()]

    torch.manual_seed(0)
    model, x = make(), torch.randn(shape)
    moved = copy.deepcopy(copy.deepcopy(model).cuda())
    torch.testing.assert_close(trained(moved, x.cuda()), trained(model, x))


def test_only_a_users_cuda_kernel_runs():
    own = torch.library.Library("emulated_test", "DEF")
    for name in ("both", "only_cpu"):
        own.define(f"{name}(Tensor x) -> Tensor")
        own.impl(name, lambda x: x + 1, "CPU")
    own.impl("both", lambda x: x + 2, "CUDA")
    assert torch.ops.emulated_test.both(ones()).item() == 3
    with pytest.raises(NotImplementedError, match="'CUDA' backend"):
        torch.ops.emulated_test.only_cpu(ones())


def test_autocast_is_that_of_a_gpu():
    x = ones(2, 2, requires_grad=True)
    with torch.autocast("cuda", dtype=torch.float16):
        product = x @ x
        weights = product.softmax(0)
    with torch.autocast("cpu"):
        assert (x @ x).dtype == torch.float32
    weights.square().sum().backward()
    assert (product.dtype, weights.dtype, x.grad.dtype) == (torch.half, torch.float, torch.float)


def test_streams_and_events():
    side, other = torch.cuda.Stream(), torch.cuda.Stream(device=1)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side != torch.cuda.default_stream()
        assert library.current_stream(0) == side.cuda_stream != 0
        ones(2).record_stream(side)
        with ThreadPoolExecutor() as pool:
            assert pool.submit(torch.cuda.current_stream).result().cuda_stream == 0
    with torch.cuda.stream(other):
        assert torch.cuda.current_device() == 1
    end.record()
    assert start.elapsed_time(end) > 0
    assert (torch.cuda.current_device(), torch.cuda.current_stream(1).cuda_stream) == (0, 0)


def test_backward_runs_on_the_stream_of_its_forward():
    side, seen = torch.cuda.Stream(), []
    with torch.cuda.stream(side):
        y = ones(2, requires_grad=True) * 2
    y.register_hook(lambda _: seen.append(torch.cuda.current_stream()))
    y.sum().backward()
    assert seen == [side]


def test_backward_works_in_another_thread_and_after_a_fork():
    def gradient():
        x = ones(2, requires_grad=True)
        (x * 3).sum().backward()
        return x.grad.tolist()

    with ThreadPoolExecutor() as pool:
        assert pool.submit(gradient).result() == [3, 3]
    if not (child := os.fork()):
        status = 1
        try:
            status = int(gradient() != [3, 3])
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "draw", [lambda: torch.randn(64, device="cuda"), lambda: F.dropout(ones(64))]
)
def test_random_ops_follow_the_devices_generator_alone(draw):
    torch.manual_seed(1)
    on_host, state = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = draw(), draw()
    assert not first.equal(second) and on_host.equal(torch.get_rng_state())
    torch.cuda.set_rng_state(state)
    assert draw().equal(first)
    torch.cuda.manual_seed(1 + 2**32)
    assert not draw().equal(first)


def test_a_generator_belongs_to_one_device():
    generator = torch.Generator(device="cuda").manual_seed(2)
    assert isinstance(generator, torch.Generator) and generator.device.type == "cuda"
    first = torch.rand(4, device="cuda", generator=generator)
    assert generator.get_offset() > 0
    assert torch.rand(4, device="cuda", generator=generator.manual_seed(2)).equal(first)
    for device, wrong in ("cuda", torch.Generator()), ("cpu", generator):
        with pytest.raises(RuntimeError, match="device type for generator"):
            torch.rand(4, device=device, generator=wrong)


def test_new_memory_is_filled_counted_and_known():
    before = torch.cuda.memory_allocated()
    with library.new_memory_filled(0xFF):
        x = torch.empty(3, device="cuda")
    assert x.isnan().all() and torch.empty(3, device="cuda").gt(1e36).all()
    block = library.block_at(x.data_ptr() + 11)
    assert (block.start, block.size, block.device) == (x.data_ptr(), 12, 0)
    assert library.block_at(x.data_ptr() + 12) is None and x.data_ptr() % 512 == 0
    assert torch.cuda.memory_allocated() == before + 512
    del x
    assert torch.cuda.memory_allocated() == before


def test_a_huge_tensor_costs_nothing_up_to_the_claimed_memory():
    assert torch.empty(20 << 30, dtype=torch.uint8, device="cuda")[-1].item() == 0
    with pytest.raises(torch.cuda.OutOfMemoryError):
        torch.empty(25 << 30, dtype=torch.uint8, device="cuda")


def test_saving_loading_and_pinning():
    file = io.BytesIO()
    torch.save(ones(3, device="cuda:1"), file)
    file.seek(0)
    loaded = torch.load(file, weights_only=True)
    assert (loaded.device.index, loaded.tolist()) == (1, [1, 1, 1])
    assert loaded.untyped_storage().resize_(64).nbytes() == 64 and loaded.tolist() == [1, 1, 1]
    assert torch.ones(2).pin_memory().is_pinned() and not torch.ones(2).is_pinned()


WAITS = {
    "item": lambda x: x.sum().item(),
    "bool": lambda x: bool(x[0]),
    "cpu": lambda x: x.cpu(),
    "tolist": lambda x: x.tolist(),
    "upload": lambda x: torch.tensor([1], device="cuda"),
    "nonzero": lambda x: x.nonzero(),
    "mask": lambda x: x[x > 0],
    "unique": lambda x: x.unique(),
    "equal": lambda x: x.equal(x),
    "repeat": lambda x: x.repeat_interleave(x),
    "synchronize": lambda x: torch.cuda.synchronize(),
    "stream": lambda x: torch.cuda.current_stream().synchronize(),
}
NO_WAITS = {
    "arithmetic": lambda x: (x * 2).sum() + torch.tensor(1),
    "index": lambda x: x[x],
    "fill": lambda x: x.__setitem__(x > 0, 1),
    "repeat": lambda x: x.repeat_interleave(x, output_size=2),
    "upload": lambda x: torch.ones(2).to("cuda", non_blocking=True),
    "factory": lambda x: torch.arange(3, device="cuda").to("cuda:1"),
}


@pytest.mark.parametrize("name", WAITS)
def test_a_wait_is_journalled_with_its_line(name):
    x = ones(2, dtype=torch.long)
    with Journal() as seen:
        WAITS[name](x)
    assert {fault.kind for fault in seen.faults} == {FaultKind.HOST_SYNC}
    assert seen.faults[0].line.text.startswith(f'"{name}"')


@pytest.mark.parametrize("name", NO_WAITS)
def test_other_calls_do_not_wait(name):
    x = ones(2, dtype=torch.long)
    with Journal() as seen:
        NO_WAITS[name](x)
    assert seen.faults == []


def test_a_program_can_forbid_waits():
    x = ones(2)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with pytest.raises(RuntimeError, match="synchronizing"):
            x.cpu()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    "call",
    [
        torch.cuda.CUDAGraph,
        lambda: ones(2).to_sparse(),
        lambda: aten._cslt_compress(ones(8, 8)),
    ],
)
def test_what_is_not_covered_is_journalled(call):
    with (
        Journal() as seen,
        pytest.raises((NotCoveredError, NotImplementedError), match="not cover"),
    ):
        call()
    assert len(seen.not_covered) == 1


@pytest.mark.parametrize("kind", ["flash", "efficient"])
@pytest.mark.parametrize("is_causal", [False, True])
def test_fused_attention_agrees_with_the_plain_formula(kind, is_causal):
    def with_gradients(result):
        return result, *torch.autograd.grad(result.sin().sum(), inputs)

    torch.manual_seed(0)
    inputs = [torch.randn(2, 3, 5, 8).cuda().half().requires_grad_() for _ in range(3)]
    op = getattr(aten, f"_scaled_dot_product_{kind}_attention")
    further = (None, True) if kind == "efficient" else ()
    found = with_gradients(op(*inputs, *further, is_causal=is_causal)[0])
    expected = with_gradients(F.scaled_dot_product_attention(*inputs, is_causal=is_causal))
    torch.testing.assert_close(found, expected, atol=1e-2, rtol=1e-2)


@needs_recent_torch
def test_matrix_products_that_only_a_gpu_has():
    x = torch.full((16, 16), 1.0078125, dtype=torch.bfloat16, device="cuda")
    assert torch.mm(x, x, out_dtype=torch.float32)[0, 0].item() == 16 * 1.0078125**2
    small, rows = ones(16, 16).to(torch.float8_e4m3fn), torch.arange(16.0).cuda()
    scaled = torch._scaled_mm(small, small.T, rows[:, None], rows[None], out_dtype=torch.float32)
    assert scaled.equal(16 * rows.outer(rows))


@needs_recent_torch
def test_the_accelerator_is_this_device():
    assert torch.accelerator.current_accelerator().type == "cuda"
    with torch.Stream(), torch.accelerator.device_index(0):
        assert torch.accelerator.current_stream().stream_id == library.current_stream(0) != 0
    assert torch.accelerator.memory_allocated() == torch.cuda.memory_allocated()


def test_dtypes_that_only_a_gpu_takes():
    counts = torch.histc(torch.tensor([0, 2, 2, 3], dtype=torch.int32).cuda(), 4, 0, 3)
    assert (counts.tolist(), counts.dtype, counts.is_cuda) == ([1, 0, 2, 1], torch.int32, True)
    x = ones(1, 2, 2, 2, dtype=torch.half, requires_grad=True)
    F.avg_pool3d(x, 2).sum().backward()
    assert x.grad.eq(1 / 8).all()
    spectrum = torch.fft.rfft(ones(4, dtype=torch.half))
    assert (spectrum.dtype, torch.fft.irfft(spectrum).tolist()) == (torch.complex32, [1, 1, 1, 1])


def test_the_legacy_tensor_types():
    x = torch.cuda.LongTensor([1, 2])
    assert (x.tolist(), x.type()) == ([1, 2], "torch.cuda.LongTensor")
    assert torch.cuda.FloatTensor(2, 3).shape == (2, 3)
    assert isinstance(torch.ones(2).type(torch.cuda.HalfTensor), torch.cuda.HalfTensor)
    assert not isinstance(x.cpu(), torch.cuda.LongTensor)


def test_profiles_and_memory_summaries(capfd):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        ones(2).sin()
    assert "aten::sin" in [event.key for event in profile.key_averages()]
    assert "Failed" not in capfd.readouterr().err
    assert "Allocated memory" in torch.cuda.memory_summary()


def test_opgen_check_takes_its_tensors():
    own = torch.library.Library("emulated_check", "DEF")
    for name, kernel in {"sound": torch.neg, "writes": lambda x: x.neg_().clone()}.items():
        own.define(f"{name}(Tensor x) -> Tensor")
        own.impl(name, kernel, "CUDA")
        own.impl(name, torch.empty_like, "Meta")
    x = ones(3)
    assert "run on the emulated device" in str(opgen.check(torch.ops.emulated_check.sound, x))
    with pytest.raises(opgen.CheckError) as caught:
        opgen.check(torch.ops.emulated_check.writes, x)
    assert [(f.rule, f.argument) for f in caught.value.findings] == [("undeclared-mutation", "x")]
    assert x.tolist() == [1, 1, 1]


@pytest.fixture
def lent():
    """What generated ops use to lend torch's tensors to CuPy. Neither asks a driver."""
    pytest.importorskip("cupy")
    return importlib.import_module("opgen.runtime.pytorch.device")


def test_an_empty_slice_becomes_an_empty_cupy_array(lent):
    for tensor in (ones(0, 4)[:, 2:], ones(3, 4)[3:, 2:]):
        assert lent.as_array(tensor, np.dtype("f"), [16, 4]).shape == (0, 2)


def test_cupy_draws_from_all_of_torchs_seed_and_never_waits(lent):
    def state(seed):
        source = torch.Generator("cuda").manual_seed(seed)
        bits = lent.generator(source).bit_generator
        assert source.get_offset() == 0
        with Journal() as seen:
            address = bits.state()
        assert (seen.faults, source.get_offset() > 0, bits.state()) == ([], True, address)
        return ctypes.string_at(address, 96)

    assert state(1) == state(1) != state(1 + 2**32)
    assert state(1)[24:48] == bytes(24) != state(1)[48:72]
    bits = lent.generator(torch.Generator("cuda")).bit_generator
    assert bits.seed_on_host() != bits.seed_on_host()


def test_compile_and_fake_tensors():
    x = ones(4, requires_grad=True)
    torch.compile(lambda x: (x * 3).sin().sum(), fullgraph=True)(x).backward()
    torch.testing.assert_close(x.grad, 3 * (x * 3).cos())
    with torch._subclasses.FakeTensorMode():
        assert (ones(2, 3) @ ones(3, 4)).device == x.device
