"""Each kind of operation in Triton's IR, in each dtype, beside NumPy or torch."""

import math
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice

from opgen.emulator.journal import Journal

pytestmark = pytest.mark.no_opgen

SIGNED = ["int8", "int16", "int32", "int64"]
INTEGERS = [*SIGNED, *(f"u{name}" for name in SIGNED)]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
FLOAT8 = ["float8_e4m3fn", "float8_e5m2"]
EVERY = ["bool", *INTEGERS, *FLOATS, *FLOAT8]
PROGRAMS, BLOCK = 3, 32
COUNT = PROGRAMS * BLOCK


@pytest.fixture(autouse=True)
def sound():
    """No kernel here has a fault, so each test is one of the sanitizer's restraint too."""
    with Journal() as journal, np.errstate(all="ignore"):
        yield
    assert [str(fault) for fault in journal.faults if fault.threads] == []


def numpy_dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def on_device(array):
    raw = torch.from_numpy(np.ascontiguousarray(array).view(np.uint8)).cuda()
    return raw.view(getattr(torch, array.dtype.name))


def on_host(tensor):
    name = str(tensor.dtype).removeprefix("torch.")
    return tensor.view(torch.uint8).cpu().numpy().view(numpy_dtype(name))


def values(name, seed=0, shape=(COUNT,), edges=True):
    """Random values. With `edges` they span the dtype, and include its special values."""
    random, dtype = np.random.default_rng(seed), numpy_dtype(name)
    if name == "bool":
        return random.random(shape) < 0.5
    if not edges:
        return random.integers(0 if name[0] == "u" else -3, 4, shape).astype(dtype)
    if name in INTEGERS:
        limits = np.iinfo(dtype)
        array = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        special = [limits.min, limits.max, 0, 1]
    else:
        array = (random.standard_normal(shape) * 4).astype(dtype)
        special = [np.nan, np.inf, -np.inf, 0, 2.5]
    array.flat[seed : seed + len(special)] = np.array(special, dtype)
    return array


def assert_same(found, expected, tolerance=0, what=""):
    found, expected = found.ravel(), expected.ravel()
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(found, expected, err_msg=what)
    else:
        found, expected = found.astype(np.float64), expected.astype(np.float64)
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=what)


@triton.jit
def _offsets(SHAPE: tl.constexpr):
    size: tl.constexpr = _size(SHAPE)
    return tl.program_id(0) * size + tl.reshape(tl.arange(0, size), SHAPE)


@triton.constexpr_function
def _size(shape):
    return math.prod(shape)


@triton.jit
def _apply(inputs, outputs, FUNCTION: tl.constexpr, SHAPE: tl.constexpr):
    results = FUNCTION(*[tl.load(pointer + _offsets(SHAPE)) for pointer in inputs])
    tl.static_assert(len(results) == len(outputs))
    for index in tl.static_range(len(outputs)):
        tl.store(outputs[index] + _offsets(results[index].shape), results[index])


def check(function, inputs, expected, tolerance=0):
    """Give each program its part of the first axis, and compare what `function` returns."""
    shape = (BLOCK,) if inputs[0].ndim == 1 else inputs[0].shape[1:]
    outputs = tuple(on_device(np.zeros_like(each)) for each in expected)
    _apply[(PROGRAMS,)](tuple(map(on_device, inputs)), outputs, function, shape)
    for index, (found, right) in enumerate(zip(outputs, expected, strict=True)):
        assert_same(on_host(found), right, tolerance, f"result {index}")


@pytest.mark.parametrize("name", EVERY)
def test_loads_and_stores_keep_every_bit_and_obey_masks(name):
    @triton.jit
    def copy(x, y, z, count, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, tl.load(x + at, mask=at % 2 == 0, other=1.0), mask=at < count)
        tl.store(z + tl.program_id(0), tl.load(x + tl.program_id(0)))

    x = values(name)
    y, z = on_device(np.zeros_like(x)), on_device(np.zeros_like(x[:PROGRAMS]))
    copy[(PROGRAMS,)](on_device(x), y, z, COUNT - 5, BLOCK)
    expected = x.copy()
    expected[1::2], expected[-5:] = 1, 0
    assert on_host(y).tobytes() == expected.tobytes()
    assert on_host(z).tobytes() == x[:PROGRAMS].tobytes()


@pytest.mark.parametrize("name", INTEGERS)
def test_integer_arithmetic_wraps_and_divides_as_in_c(name):
    @triton.jit
    def function(x, y, shift):
        return (
            x + y,
            x - y,
            x * y,
            x // y,
            x % y,
            x & y,
            x | y,
            x ^ y,
            ~x,
            -x,
            x << shift,
            x >> shift,
            tl.minimum(x, y),
            tl.maximum(x, y),
            tl.abs(x),
        )

    x, y = values(name), values(name, 7)
    y[::2] = values(name, edges=False)[::2]
    y[y == 0] = 3
    shift = (np.arange(COUNT) % (8 * x.itemsize)).astype(name)
    pairs = list(zip(x.tolist(), y.tolist(), strict=True))
    quotients = [abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) for a, b in pairs]
    quotient = np.array([each % 2**64 for each in quotients], np.uint64).astype(name)
    expected = [x + y, x - y, x * y, quotient, x - quotient * y, x & y, x | y, x ^ y, ~x, -x]
    expected += [x << shift, x >> shift, np.minimum(x, y), np.maximum(x, y), np.abs(x)]
    check(function, [x, y, shift], expected)


@pytest.mark.parametrize("name", ["uint32", "uint64"])
def test_the_high_half_of_a_product(name):
    @triton.jit
    def function(x, y):
        return (tl.umulhi(x, y),)

    x, y = values(name), values(name, 7)
    check(function, [x, y], [(x.astype(object) * y.astype(object) >> 8 * x.itemsize).astype(name)])


def test_one_bit_is_an_integer_too():
    @triton.jit
    def function(x, y):
        return x & y, x | y, x ^ y, ~x, x + y, x * y

    x, y = values("bool"), values("bool", 1)
    check(function, [x, y], [x & y, x | y, x ^ y, ~x, x ^ y, x & y])


@pytest.mark.parametrize("name", FLOATS)
def test_float_arithmetic_rounds_to_its_dtype(name):
    @triton.jit
    def function(x, y):
        return (
            x + y,
            x - y,
            x * y,
            x / y,
            x % y,
            -x,
            tl.abs(x),
            x + 0.3,
            tl.minimum(x, y),
            tl.maximum(x, y),
            tl.clamp(x, -1.0, 2.0),
            tl.minimum(x, y, tl.PropagateNan.ALL),
            tl.maximum(x, y, tl.PropagateNan.ALL),
            tl.clamp(x, -1.0, 2.0, tl.PropagateNan.ALL),
            (x + y) - y,
        )

    x, y = values(name), values(name, 2)
    low, high, tenths = (x.dtype.type(each) for each in (-1, 2, 0.3))
    expected = [x + y, x - y, x * y, x / y, np.fmod(x, y), -x, np.abs(x), x + tenths]
    expected += [np.fmin(x, y), np.fmax(x, y), np.fmin(np.fmax(x, low), high)]
    expected += [np.minimum(x, y), np.maximum(x, y), np.minimum(np.maximum(x, low), high)]
    check(function, [x, y], [*expected, (x + y) - y])


@pytest.mark.parametrize("name", ["bool", *INTEGERS, *FLOATS])
def test_comparisons_and_selection(name):
    @triton.jit
    def function(x, y):
        by_program = tl.where(tl.program_id(0) == 1, x, y)
        return x == y, x != y, x < y, x <= y, x > y, x >= y, tl.where(x < y, x, y), by_program

    x, y = values(name), values(name, 2)
    y[20:30] = x[20:30]
    chosen = [np.where(x < y, x, y), np.where(np.arange(COUNT) // BLOCK == 1, x, y)]
    check(function, [x, y], [x == y, x != y, x < y, x <= y, x > y, x >= y, *chosen])


@pytest.mark.parametrize("name", ["float32", "float64"])
def test_math(name):
    @triton.jit
    def function(x, y):
        return (
            tl.exp(x),
            tl.exp2(x),
            tl.log(x),
            tl.log2(x),
            tl.sin(x),
            tl.cos(x),
            tl.erf(x),
            tl.sqrt(x),
            tl.rsqrt(x),
            tl.floor(x),
            tl.ceil(x),
            tl.sigmoid(x),
            tl.fma(x, y, y),
            tl.sqrt_rn(x.to(tl.float32)),
            tl.div_rn(x.to(tl.float32), y.to(tl.float32)),
        )

    x, y = (torch.from_numpy(values(name, seed)) for seed in (0, 9))
    names = "exp exp2 log log2 sin cos erf sqrt rsqrt floor ceil sigmoid"
    expected = [*(getattr(torch, each)(x) for each in names.split()), x * y + y]
    expected += [x.float().double().sqrt().float(), x.float() / y.float()]
    tolerance = 8 * np.finfo(name).eps
    check(function, [x.numpy(), y.numpy()], [each.numpy() for each in expected], tolerance)


def converted(array, name):
    """As PTX's `cvt` does: a float saturates in an integer, and in a float of 8 bits."""
    dtype = numpy_dtype(name)
    if name == "bool" or array.dtype.kind in "biu":
        return array != 0 if name == "bool" else array.astype(dtype)
    wide = array.astype(np.float64)
    if name in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([0 if x != x else int(min(max(x, low), high)) for x in wide.tolist()], name)
    if name in FLOAT8 and dtype != array.dtype:
        wide = np.clip(wide, -float(ml_dtypes.finfo(dtype).max), float(ml_dtypes.finfo(dtype).max))
    return wide.astype(dtype)


@pytest.mark.parametrize("name", EVERY)
def test_conversions_between_every_two_dtypes(name):
    @triton.jit
    def convert(x, outputs, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        for index in tl.static_range(len(outputs)):
            tl.store(outputs[index] + at, tl.load(x + at).to(outputs[index].dtype.element_ty))

    x = values(name)
    if name in FLOATS:
        x[40:50] *= x.dtype.type(900)
    # Triton converts floats of 8 bits only to and from wider floats.
    targets = FLOATS if name in FLOAT8 else EVERY if name in FLOATS else EVERY[: -len(FLOAT8)]
    outputs = tuple(on_device(np.zeros(COUNT, numpy_dtype(each))) for each in targets)
    convert[(PROGRAMS,)](on_device(x), outputs, BLOCK)
    for target, found in zip(targets, outputs, strict=True):
        assert_same(on_host(found), converted(x, target), what=target)


def test_rounding_toward_zero():
    @triton.jit
    def function(x):
        return x.to(tl.bfloat16, "rtz"), x.to(tl.float16, "rtz")

    x = values("float32", 3)
    short = [(x.view("u4") >> lost << lost).view("f4") for lost in (16, 13)]
    check(function, [x], [short[0].astype(ml_dtypes.bfloat16), short[1].astype("f2")])


@pytest.mark.parametrize("name", [*FLOATS, *FLOAT8])
def test_a_bitcast_keeps_the_bits(name):
    @triton.jit
    def function(x, bits):
        return x.to(bits.dtype, bitcast=True), bits.to(x.dtype, bitcast=True)

    x = values(name)
    check(function, [x, x.view(f"i{x.itemsize}")], [x.view(f"i{x.itemsize}"), x])


@pytest.mark.parametrize("name", [*INTEGERS, *FLOATS, *FLOAT8])
def test_rearrangements(name):
    @triton.jit
    def function(x, y):
        even, odd = tl.split(tl.reshape(x, (4, 4, 2)))
        indices = tl.broadcast_to((7 - tl.arange(0, 8))[None, :], (4, 8))
        return (
            tl.trans(x),
            tl.permute(tl.reshape(x, (2, 4, 4)), (2, 0, 1)),
            tl.join(x, y),
            even,
            odd,
            tl.interleave(x, y),
            tl.gather(x, indices, 1),
            tl.broadcast_to(x[:, None, :], (4, 2, 8)),
            tl.cat(tl.ravel(x), tl.ravel(y), can_reorder=True),
        )

    x, y = (values(name, seed, (PROGRAMS, 4, 8)) for seed in (0, 1))
    joined, flat = np.stack([x, y], -1), [each.reshape(PROGRAMS, -1) for each in (x, y)]
    expected = [x.swapaxes(1, 2), x.reshape(-1, 2, 4, 4).transpose(0, 3, 1, 2), joined]
    expected += [x[..., ::2], x[..., 1::2], joined, x[..., ::-1], x[:, :, None].repeat(2, 2)]
    check(function, [x, y], [*expected, np.concatenate(flat, 1)])


@triton.jit
def _compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@pytest.mark.parametrize("name", [*INTEGERS, *FLOATS])
def test_reductions_and_scans(name):
    @triton.jit
    def function(x, signs):
        return (
            tl.sum(x, 0),
            tl.sum(x, 1),
            tl.max(x, 1),
            tl.min(x, 0),
            tl.argmax(x, 1),
            tl.argmin(x, 1),
            tl.reduce((signs, x), 1, _compose)[1],
            tl.cumsum(x, 1),
            tl.cumsum(x, 0, reverse=True),
            tl.cumprod(x, 0),
            tl.associative_scan((signs, x), 1, _compose)[1],
        )

    x = values(name, 0, (PROGRAMS, 4, 8), edges=False)
    signs = np.sign(values(name, 1, x.shape, edges=False))
    recurrence = x.copy()
    for at in range(1, 8):
        recurrence[..., at] += recurrence[..., at - 1] * signs[..., at]
    expected = [x.sum(1), x.sum(2), x.max(2), x.min(1), x.argmax(2), x.argmin(2)]
    expected += [recurrence[..., -1], x.cumsum(2), x[:, ::-1].cumsum(1)[:, ::-1], x.cumprod(1)]
    check(function, [x, signs], [*expected, recurrence])


def test_a_reduction_counts_each_copy_of_a_broadcast_value():
    @triton.jit
    def function(x):
        ones = tl.full((8, 4), 1, tl.int32)
        return tl.sum(ones * tl.program_id(0), 0), tl.cumsum(ones, 0), tl.xor_sum(x[None, :], 1)

    x = values("int32")
    sums, ranks = np.arange(PROGRAMS).repeat(4) * 8, np.tile(np.arange(1, 9).repeat(4), PROGRAMS)
    check(function, [x], [sums, ranks, np.bitwise_xor.reduce(x.reshape(PROGRAMS, -1), 1)])


@pytest.mark.parametrize("name", ["int32", "bfloat16", "float32"])
def test_sorting_and_flipping(name):
    @triton.jit
    def function(x):
        return tl.sort(x), tl.flip(x, 1)

    x = values(name, 0, (PROGRAMS, 2, 8), edges=False)
    check(function, [x], [np.sort(x.astype("f4")).astype(x.dtype), x[..., ::-1]])


def test_a_histogram_drops_what_has_no_bin():
    @triton.jit
    def function(x):
        return tl.histogram(x, 2), tl.histogram(x, 4, mask=x != 1)

    x = values("int32", edges=False)
    counts = (x.reshape(PROGRAMS, -1, 1) == np.arange(4)).sum(1)
    check(function, [x], [counts[:, :2], counts * [1, 0, 1, 1]])


@triton.jit
def _collatz(x):
    if x % 2 == 0:
        return x // 2
    return 3 * x + 1


def test_a_map_may_branch_on_each_element():
    @triton.jit
    def function(x):
        return (tl.map_elementwise(_collatz, x),)

    x = np.arange(COUNT, dtype="i4")
    check(function, [x], [np.where(x % 2, 3 * x + 1, x // 2)])


@pytest.mark.parametrize("name", ["int8", *FLOATS, *FLOAT8])
def test_dot(name):
    @triton.jit
    def function(x, y):
        stacked = tl.dot(tl.reshape(x, (2, 16, 32)), tl.reshape(y, (2, 32, 16)))
        product = tl.dot(x, y)
        return product, tl.dot(y, x, product, out_dtype=product.dtype), stacked

    x, y = (values(name, seed, (PROGRAMS, 32, 32)) for seed in (0, 1))
    wide = np.int64 if name == "int8" else np.float64
    for each in x, y:
        each[~np.isfinite(each.astype("f4"))] = 1
    left, right = x.astype(wide), y.astype(wide)
    stacked = left.reshape(-1, 2, 16, 32) @ right.reshape(-1, 2, 32, 16)
    check(function, [x, y], [left @ right, right @ left + left @ right, stacked], 1e-4)


def test_a_scaled_dot_unpacks_floats_of_four_bits():
    @triton.jit
    def product(x, scales, y, out):
        rows, k = tl.arange(0, 32)[:, None], tl.arange(0, 64)[:, None]
        left = tl.load(x + rows * 32 + tl.arange(0, 32)[None, :])
        right = tl.load(y + k * 32 + tl.arange(0, 32)[None, :])
        scale = tl.load(scales + rows * 2 + tl.arange(0, 2)[None, :])
        result = tl.dot_scaled(left, scale, "e2m1", right, None, "bf16")
        tl.store(out + rows * 32 + tl.arange(0, 32)[None, :], result)

    x, y = values("uint8", 0, (32, 32)), values("bfloat16", 0, (64, 32), edges=False)
    scales, out = values("uint8", 1, (32, 2), edges=False) + 126, torch.empty(32, 32, device="cuda")
    product[(1,)](on_device(x), on_device(scales), on_device(y), out)
    codes = np.stack([x & 15, x >> 4], -1).reshape(32, 64).view(ml_dtypes.float4_e2m1fn)
    left = codes.astype("f8") * 2.0 ** (scales.repeat(32, 1) - 127.0)
    assert_same(on_host(out), left @ y.astype("f8"))


@pytest.mark.parametrize("name", ["int32", "int64", "uint32", "uint64", *FLOATS])
def test_atomics_take_every_lane_of_every_program(name):
    @triton.jit
    def scatter(x, out, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        value, cell = tl.load(x + at), out + at % 4
        tl.atomic_add(cell, value, mask=at != 0)
        if value.dtype.primitive_bitwidth > 16:
            tl.atomic_max(cell + 4, value)
            tl.atomic_min(cell + 8, value)
        if value.dtype.is_int():
            tl.atomic_or(cell + 12, value)
            tl.atomic_and(cell + 16, value)
            tl.atomic_xor(cell + 20, value)

    x, start = values(name, edges=name in INTEGERS), values(name, 1, (6, 4), edges=False)
    out, rows = on_device(start), x.reshape(-1, 4).copy()
    scatter[(PROGRAMS,)](on_device(x), out, BLOCK)
    functions = [np.add, np.maximum, np.minimum, np.bitwise_or, np.bitwise_and, np.bitwise_xor]
    expected = start.copy()
    for row, function in enumerate(functions[: 6 if name in INTEGERS else 3]):
        if row == 0 or x.itemsize > 2:
            expected[row] = function(start[row], function.reduce(rows, dtype=x.dtype))
    expected[0, :1] -= x[:1]
    assert_same(on_host(out), expected)


@pytest.mark.parametrize("name", ["int32", "int64", "float32", "float64"])
def test_atomics_return_what_they_found(name):
    @triton.jit
    def take(cells, tickets, found, BLOCK: tl.constexpr):
        me, one = tl.program_id(0), tl.full((), 1, cells.dtype.element_ty)
        lanes = tl.arange(0, BLOCK)
        tl.store(tickets + me * BLOCK + lanes, tl.atomic_add(cells + 0 * lanes, one))
        tl.store(found + me, tl.atomic_xchg(cells + 1, one + me))
        tl.store(found + 3 + me, tl.atomic_cas(cells + 2, one - one, one + me))

    cells, tickets, found = (on_device(np.zeros(size, name)) for size in (3, COUNT, 6))
    take[(PROGRAMS,)](cells, tickets, found, BLOCK)
    assert sorted(tickets.tolist()) == list(range(COUNT))
    assert (cells.tolist(), found.tolist()) == ([COUNT, 3, 1], [0, 1, 2, 0, 1, 1])


def test_programs_part_ways_in_branches_and_loops():
    @triton.jit
    def walk(lengths, out):
        me = tl.program_id(0)
        length, total, steps = tl.load(lengths + me), tl.zeros((2,), tl.int32), 0
        if length == 5:
            return
        for at in range(length, 0, -2):
            if at % 3 == 0:
                total += at
            else:
                for inner in range(me):
                    total -= inner * tl.arange(0, 2)
        while length > 1:
            length, steps = _collatz(length), steps + 1
        tl.store(out + 2 * me + tl.arange(0, 2), 1000 * total + steps)

    def expected(me, length):
        if length == 5:
            return [-1, -1]
        visited, steps = range(length, 0, -2), 0
        total, others = sum(x for x in visited if x % 3 == 0), sum(x % 3 > 0 for x in visited)
        while length > 1:
            length, steps = 3 * length + 1 if length % 2 else length // 2, steps + 1
        return [1000 * (total - lane * others * sum(range(me))) + steps for lane in (0, 1)]

    lengths, out = [0, 7, 5, 27, 1, 12], torch.full((6, 2), -1, device="cuda")
    walk[(6,)](torch.tensor(lengths, dtype=torch.int32).cuda(), out)
    assert out.tolist() == [expected(*each) for each in enumerate(lengths)]


@triton.jit(noinline=True)
def _halve_at(pointer, by):
    if by == 0:
        return -1.0
    tl.store(pointer, tl.load(pointer) / 2)
    return 1.0 * by


def test_a_function_that_is_not_inlined():
    @triton.jit
    def call(x, out):
        tl.store(out + tl.program_id(0), _halve_at(x + tl.program_id(0), tl.program_id(0)))

    x, out = torch.ones(3, device="cuda"), torch.empty(3, device="cuda")
    call[(3,)](x, out)
    assert (x.tolist(), out.tolist()) == ([1, 0.5, 0.5], [-1, 1, 2])


def test_each_program_of_a_large_grid_knows_its_place():
    @triton.jit
    def place(out):
        x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
        rank = (x * tl.num_programs(1) + y) * tl.num_programs(2) + z
        tl.store(out + rank, rank)

    out = torch.empty(300 * 70 * 5, dtype=torch.int32, device="cuda")
    place[(300, 70, 5)](out)
    assert torch.equal(out.cpu(), torch.arange(len(out), dtype=torch.int32))


def test_pointers_may_be_chosen_cast_or_loaded_from_a_table():
    @triton.jit
    def follow(x, y, table, out):
        me = tl.program_id(0)
        tl.store(out + me, tl.load(tl.where(me == 0, x, y)))
        tl.store(out + 2 + me, tl.load(tl.load(table + me).to(tl.pointer_type(tl.int32)) + 1))
        tl.store(out + 4 + me, tl.load(x.to(tl.pointer_type(tl.int16)) + me))

    x, y = (torch.tensor(each, dtype=torch.int32).cuda() for each in ([0x20001, 7], [8, 9]))
    table, out = torch.tensor([y.data_ptr(), x.data_ptr()]).cuda(), x.new_empty(6)
    follow[(2,)](x, y, table, out)
    assert out.tolist() == [0x20001, 8, 9, 7, 1, 2]


def test_scalar_arguments_keep_their_width():
    @triton.jit
    def keep(out, floats, flag, small, large, huge, number):
        tl.store(out, flag)
        tl.store(out + 1, small * small)
        tl.store(out + 2, large * 2)
        tl.store(out + 3, huge >> 60)
        tl.store(floats, number)

    out, floats = on_device(np.zeros(4, "i8")), on_device(np.zeros(1, "f8"))
    keep[(1,)](out, floats, True, -(2**16) - 1, 2**40, 2**64 - 1, 0.1)
    assert (out.tolist(), floats.item()) == ([1, 2**17 + 1, 2**41, 15], float(np.float32(0.1)))


@pytest.mark.parametrize("name", ["int8", "int32", *FLOATS[:3]])
@pytest.mark.parametrize("is_from_host", [False, True])
def test_a_descriptor_pads_its_loads_and_clips_its_stores(name, is_from_host):
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.jit
    def shift(source, target):
        row = tl.program_id(0) * 8
        target.store([row, 0], source.load([row + 1, 0]))

    @triton.jit
    def describe_and_shift(x, y, rows, INNER: tl.constexpr):
        source = tl.make_tensor_descriptor(x, [rows, 16], [16, 1], [8, 32])
        INNER(source, tl.make_tensor_descriptor(y, [rows, 16], [16, 1], [8, 32]))

    x = values(name, 0, (11, 16))
    tensors = on_device(x), on_device(np.ones_like(x))
    if is_from_host:
        shift[(2,)](*(TensorDescriptor.from_tensor(each, [8, 32]) for each in tensors))
    else:
        describe_and_shift[(2,)](*tensors, 11, shift)
    assert_same(on_host(tensors[1]), np.concatenate([x[1:], np.zeros_like(x[:1])]))


@pytest.mark.skipif(triton.__version__ >= "3.9", reason="Triton has removed block pointers")
def test_a_block_pointer_pads_its_loads_and_clips_its_stores():
    @triton.jit
    def shift(x, y, rows):
        source = tl.make_block_ptr(x, (rows, 6), (6, 1), (1, 0), (4, 8), (1, 0))
        target = tl.make_block_ptr(y, (rows, 6), (6, 1), (0, 0), (4, 8), (1, 0))
        for _ in range(0, rows, 4):
            block = tl.load(source, boundary_check=(0, 1), padding_option="zero")
            tl.store(target, block, boundary_check=(0, 1))
            source, target = tl.advance(source, (4, 0)), tl.advance(target, (4, 0))

    x, y = values("float32", 0, (11, 6)), torch.empty(11, 6, device="cuda")
    shift[(1,)](on_device(x), y, 11)
    assert_same(on_host(y), np.concatenate([x[1:], np.zeros_like(x[:1])]))


def philox(seed, counter):
    """Philox 4x32-10, from the paper by Salmon and others."""
    words, keys = [counter, 0, 0, 0], [seed % 2**32, seed >> 32]
    for _ in range(10):
        first, second = divmod(0xD2511F53 * words[0], 2**32), divmod(0xCD9E8D57 * words[2], 2**32)
        words = [second[0] ^ words[1] ^ keys[0], second[1], first[0] ^ words[3] ^ keys[1], first[1]]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


def test_random_numbers_are_those_of_philox():
    @triton.jit
    def function(counters):
        a, b, c, d = tl.randint4x(0x1234567890, counters)
        return a, b, c, d, tl.rand(0x1234567890, counters)

    words = np.array([philox(0x1234567890, counter) for counter in range(COUNT)], "u4").T.copy()
    signed = words[0].view("i4")
    uniform = np.where(signed < 0, ~signed, signed) / 2**31
    check(function, [np.arange(COUNT, dtype="i4")], [*words, uniform], 1e-6)


def from_math(name):
    return np.vectorize(getattr(math, name))


_IN_MATH = (
    "acos asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor isinf isnan "
    "lgamma log log10 log1p log2 sin sinh sqrt tan tanh trunc"
)
UNARY = {
    **{name: from_math(name) for name in _IN_MATH.split()},
    "tgamma": from_math("gamma"),
    "rsqrt": lambda x: x**-0.5,
    "rcbrt": lambda x: x ** (-1 / 3),
    "exp10": lambda x: 10**x,
    "sinpi": lambda x: np.sin(np.pi * x),
    "cospi": lambda x: np.cos(np.pi * x),
    "normcdf": lambda x: from_math("erfc")(-x / 2**0.5) / 2,
    "erfinv": lambda x: torch.erfinv(torch.from_numpy(x)).numpy(),
    "erfcinv": lambda x: torch.erfinv(torch.from_numpy(1 - x)).numpy(),
    "ilogb": lambda x: np.frexp(x)[1] - 1,
    "rcp_rn": lambda x: 1 / x,
}
BINARY = {
    **{
        name: from_math(name) for name in ("atan2", "copysign", "fmod", "hypot", "pow", "remainder")
    },
    "fdim": lambda x, y: np.maximum(x - y, 0),
    "mul_rz": np.multiply,
    "div_ru": np.divide,
}


@pytest.mark.parametrize("name", ["float32", "float64"])
@pytest.mark.parametrize("table", [UNARY, BINARY], ids=["unary", "binary"])
def test_the_float_functions_of_libdevice(name, table):
    @triton.jit
    def apply(inputs, out, NAMES: tl.constexpr):
        at = tl.arange(0, 16)
        operands = [tl.load(pointer + at) for pointer in inputs]
        for index in tl.static_range(len(NAMES)):
            tl.store(out + 16 * index + at, _from_cuda(NAMES[index])(*operands))

    inputs = np.random.default_rng(0).uniform(0.05, 0.95, (1 if table is UNARY else 2, 16))
    inputs, out = inputs.astype(name), on_device(np.zeros((len(table), 16), name))
    apply[(1,)](tuple(map(on_device, inputs)), out, tuple(map(tl.constexpr, table)))
    for found, (function, formula) in zip(on_host(out), table.items(), strict=True):
        expected = formula(*inputs.astype("f8")).astype(name)
        assert_same(found, expected, 50 * np.finfo(name).eps, function)


@triton.constexpr_function
def _from_cuda(name):
    return getattr(triton.language.extra.cuda.libdevice, name)


def test_the_rounding_and_the_bit_functions_of_libdevice():
    @triton.jit
    def function(x, n):
        return (
            libdevice.round(x),
            libdevice.rint(x),
            libdevice.llrint(x),
            libdevice.float2int_rd(x),
            libdevice.float2int_ru(x),
            libdevice.float_as_int(x),
            libdevice.add_rd(x, 1e-30),
            libdevice.add_ru(x, 1e-9),
            libdevice.fast_expf(x * 0),
            libdevice.popc(n),
            libdevice.clz(n),
            libdevice.ffs(n),
            libdevice.brev(n),
            libdevice.mulhi(n, n),
            libdevice.byte_perm(n, n, 0x0123),
        )

    x, n = (np.arange(COUNT, dtype="f4") - 47.5) / 1, values("int32")
    spelled = [f"{each:032b}" for each in n.view("u4")]
    bits = SimpleNamespace(
        ones=np.array([each.count("1") for each in spelled]),
        leading=np.array([32 - len(each.lstrip("0")) for each in spelled]),
        first=np.array([each[::-1].find("1") + 1 for each in spelled]),
        reversed=np.array([int(each[::-1], 2) for each in spelled], "u4"),
    )
    expected = [x + np.sign(x) / 2, np.rint(x), np.rint(x), np.floor(x), np.ceil(x), x.view("i4")]
    expected += [x, np.nextafter(x, np.inf), np.ones_like(x), *vars(bits).values()]
    check(function, [x, n], [*expected, n.astype("i8") ** 2 >> 32, n.byteswap()])
