"""Each fault that the sanitizer sees in a Triton kernel, beside a sound twin."""

import pickle

import pytest
import torch
import triton
import triton.language as tl

from opgen.emulator import huge
from opgen.emulator.faults import FaultKind, KernelFault, NotCoveredError, UnavailableError
from opgen.emulator.journal import Journal, NamedTensor
from opgen.emulator.tuning import autotuning

pytestmark = pytest.mark.no_opgen


def arange(*shape):
    return torch.arange(torch.Size(shape).numel(), dtype=torch.float32, device="cuda").view(shape)


def journal_of(call, **tensors):
    with Journal.of(**tensors) as journal:
        result = call(**tensors)
        journal.returned([NamedTensor.of("result", result)] if torch.is_tensor(result) else [])
    return journal


def only_fault(call, kind, **tensors):
    """`call` takes whether to be sound, and then the tensors. If not, it has one fault."""
    assert journal_of(lambda **given: call(True, **given), **tensors).faults == []
    (fault,) = journal_of(lambda **given: call(False, **given), **tensors).faults
    assert fault.kind is kind
    return fault


@triton.jit
def copy(source, target, read, written, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + at, mask=at < read)
    tl.store(target + at, values, mask=at < written)


def test_a_read_past_the_end_names_the_argument_the_program_and_the_line():
    def call(is_sound, x, out):
        copy[(3,)](x, out, 10 if is_sound else 11, 10, 4)

    fault = only_fault(call, FaultKind.OUT_OF_BOUNDS_READ, x=arange(10), out=arange(10))
    assert fault.summary == "program 2 of copy reads offset 10 of `x`, which has shape [10]"
    (line,) = fault.lines
    assert (fault.argument, line.path) == ("x", __file__)
    assert line.text == "values = tl.load(source + at, mask=at < read)"


def test_a_write_past_the_end_is_made_only_inside_the_allocation():
    def call(is_sound, x, out):
        copy[(1,)](x, out, 4096, len(out) if is_sound else 4096, 4096)

    whole = torch.zeros(12, device="cuda")
    fault = only_fault(call, FaultKind.OUT_OF_BOUNDS_WRITE, x=arange(4096), out=whole[:10])
    assert (fault.argument, whole.tolist()) == ("out", list(range(12)))


def test_an_access_before_the_start():
    @triton.jit
    def previous(x, out, first):
        at = tl.arange(0, 4)
        tl.store(out + at, tl.load(x + at - 1, mask=at >= first))

    def call(is_sound, x):
        previous[(1,)](x, x.new_empty(4), 2 if is_sound else 0)

    assert "offset -1 of `x`" in only_fault(call, FaultKind.OUT_OF_BOUNDS_READ, x=arange(4)).summary


def test_the_gaps_of_a_view_are_outside_it():
    @triton.jit
    def clear(x, stride):
        tl.store(x + tl.program_id(0) * stride + tl.arange(0, 4), 0)

    def call(is_sound, x):
        clear[(len(x),)](x, x.stride(0) if is_sound else 4)

    fault = only_fault(call, FaultKind.OUT_OF_BOUNDS_WRITE, x=arange(3, 6)[:, :4])
    assert "program 1 of clear writes a gap at offset 4 of `x`" in fault.summary


def test_an_atomic_out_of_bounds_and_a_temporary_without_a_name():
    @triton.jit
    def count(bins, index):
        tl.atomic_add(bins + index, 1)

    fault = only_fault(
        lambda is_sound: count[(1,)](arange(3), 2 if is_sound else 3), FaultKind.OUT_OF_BOUNDS_WRITE
    )
    assert (fault.argument, "of the kernel's `bins`" in fault.summary) == (None, True)


def test_a_pointer_from_a_table_must_lie_in_a_live_tensor():
    @triton.jit
    def follow(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 1)

    def call(is_sound, x):
        follow[(1,)](x.new_full((1,), x.data_ptr() if is_sound else 64, dtype=torch.int64))

    assert "outside every" in only_fault(call, FaultKind.OUT_OF_BOUNDS_WRITE, x=arange(2)).summary


def test_a_misaligned_access():
    @triton.jit
    def read_word(raw, out, offset):
        tl.store(out, tl.load((raw + offset).to(tl.pointer_type(tl.float32))))

    def call(is_sound, raw):
        read_word[(1,)](raw, arange(1), 4 if is_sound else 2)

    only_fault(call, FaultKind.MISALIGNED_ACCESS, raw=arange(16).to(torch.uint8))


def test_a_failed_assertion_stops_the_launch():
    @triton.jit(debug=True)
    def insist(limit):
        tl.device_assert(tl.program_id(0) < limit, "too far")

    insist[(3,)](3)
    with pytest.raises(KernelFault, match="program 2 fails an assertion: too far"):
        insist[(3,)](2)


def test_a_fault_is_raised_when_no_journal_is_open():
    with pytest.raises(KernelFault, match="reads offset 3"):
        copy[(1,)](arange(3), arange(4), 4, 4, 4)


# The larger programs run one after another, and the smaller ones in step.
@pytest.mark.parametrize("block", [4, 1 << 16])
@pytest.mark.parametrize("step", [-1, 1])
def test_a_read_races_with_another_programs_write(block, step):
    @triton.jit
    def slide(source, target, step, count, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        inside = (at + step >= 0) & (at + step < count)
        tl.store(target + at, tl.load(source + at + step, mask=inside))

    def call(is_sound, x):
        slide[(2,)](x.clone() if is_sound else x, x, step, len(x), block)

    fault = only_fault(call, FaultKind.RACE, x=arange(2 * block))
    assert ({thread.block for thread in fault.threads}, fault.argument) == ({(0,), (1,)}, "x")


@pytest.mark.parametrize("block", [4, 1 << 16])
def test_programs_may_write_one_element_only_with_one_value(block):
    @triton.jit
    def mark(out, scale, BLOCK: tl.constexpr):
        tl.store(out + tl.arange(0, BLOCK), 7 + scale * tl.program_id(0))

    def call(is_sound, out):
        mark[(2,)](out, 0 if is_sound else 2, block)

    only_fault(call, FaultKind.RACE, out=arange(block))


def test_a_sum_needs_an_atomic():
    @triton.jit
    def total(out, IS_ATOMIC: tl.constexpr):
        if IS_ATOMIC:
            tl.atomic_add(out, 1)
        else:
            tl.store(out, tl.load(out) + 1)

    only_fault(lambda is_sound, out: total[(2,)](out, is_sound), FaultKind.RACE, out=arange(1))


def test_clearing_races_with_another_programs_atomic():
    @triton.jit
    def total(out, CLEARS: tl.constexpr):
        if CLEARS and tl.program_id(0) == 0:
            tl.store(out, 0)
        tl.atomic_add(out, 1)

    only_fault(lambda is_sound, out: total[(2,)](out, not is_sound), FaultKind.RACE, out=arange(1))


def test_a_lock_orders_only_those_who_share_it():
    @triton.jit
    def total(out, locks, step):
        lock, at = locks + step * tl.program_id(0), out + tl.arange(0, 2)
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        tl.store(at, tl.load(at) + 1)
        tl.atomic_xchg(lock, 0)

    def call(is_sound, out):
        total[(3,)](out, out.new_zeros(6, dtype=torch.int32), 0 if is_sound else 2)

    only_fault(call, FaultKind.RACE, out=arange(2))


def test_the_last_program_to_finish_may_read_what_the_others_wrote():
    @triton.jit
    def total(parts, done, out, last):
        tl.store(parts + tl.program_id(0), 1 + tl.program_id(0))
        if tl.atomic_add(done, 1) == last:
            tl.store(out, tl.sum(tl.load(parts + tl.arange(0, 4))))

    def call(is_sound, out):
        total[(4,)](out.new_zeros(4), out.new_zeros(1).int(), out, 3 if is_sound else 2)

    only_fault(call, FaultKind.RACE, out=arange(1))


@triton.jit
def add_up(scratch, out, count):
    at = tl.arange(0, 8)
    values = tl.load(scratch + at)
    tl.store(out, tl.sum(tl.where(at < count, values, 0)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32])
def test_unwritten_memory_counts_only_if_a_result_depends_on_it(dtype):
    def call(is_sound):
        scratch, out = (torch.empty(size, dtype=dtype, device="cuda") for size in (8, 1))
        scratch[:5] = 1
        add_up[(1,)](scratch, out, 5 if is_sound else 6)
        return out

    fault = only_fault(call, FaultKind.UNINITIALIZED_READ)
    assert fault.lines[0].text == "values = tl.load(scratch + at)"


def test_unwritten_memory_may_reach_a_value_that_is_then_replaced():
    def call(is_sound):
        out = arange(1)
        add_up[(1,)](out.new_empty(8), out, 8)
        return out.fill_(0) if is_sound else out

    only_fault(call, FaultKind.UNINITIALIZED_READ)


def test_unwritten_memory_is_followed_through_a_second_kernel():
    def call(is_sound):
        scratch, parts, out = (torch.empty(size, device="cuda") for size in (8, 8, 1))
        parts.zero_()
        add_up[(1,)](scratch, parts[7:], 8)
        add_up[(1,)](parts, out, 7 if is_sound else 8)
        return out

    fault = only_fault(call, FaultKind.UNINITIALIZED_READ)
    assert "reads element 0 of the kernel's `scratch`" in fault.summary


def test_an_atomic_sum_needs_a_start():
    @triton.jit
    def total(out):
        tl.atomic_add(out, 1.0)

    def call(is_sound):
        out = (torch.zeros if is_sound else torch.empty)(1, device="cuda")
        total[(2,)](out)
        return out

    only_fault(call, FaultKind.UNINITIALIZED_READ)


@triton.jit
def idle():
    pass


@pytest.mark.parametrize("axis", [1, 2])
def test_a_grid_is_limited_in_y_and_z(axis):
    idle[(*[1] * axis, 65535)]()
    with Journal() as journal, pytest.raises(KernelFault, match="the limit in y and z is 65535"):
        idle[(*[1] * axis, 65536)]()
    assert journal.faults[0].kind is FaultKind.INVALID_LAUNCH
    assert journal.faults[0].line.path == __file__


def test_an_empty_grid_launches_nothing():
    assert journal_of(lambda: idle[(0,)]()).launches == []


def test_a_tensor_on_the_host_is_refused():
    with pytest.raises(ValueError, match=r"`source` cannot be accessed from Triton"):
        copy[(1,)](torch.ones(4), arange(4), 4, 4, 4)


def test_a_launch_goes_to_the_current_device():
    def call(is_sound, x):
        with torch.cuda.device(x.device if is_sound else 0):
            copy[(1,)](x, x, 4, 4, 4)

    only_fault(call, FaultKind.MISSING_DEVICE_GUARD, x=arange(4).to("cuda:1"))


def test_a_store_is_evidence_of_a_write_even_if_nothing_changes():
    journal = journal_of(lambda x, y: copy[(1,)](x, y, 4, 4, 4), x=arange(4), y=arange(4))
    written = pickle.loads(pickle.dumps(journal)).written()
    assert {name: store.line.text for name, store in written.items()} == {
        "y": "tl.store(target + at, values, mask=at < written)"
    }


def test_inline_assembly_is_not_covered_if_a_program_gets_there():
    @triton.jit
    def move(x, use):
        if use:
            same = tl.inline_asm_elementwise(
                "mov.b32 $0, $1;", "=r,r", [tl.load(x)], tl.float32, True, 1
            )
            tl.store(x, same)

    move[(1,)](arange(1), False)
    with Journal() as journal, pytest.raises(NotCoveredError, match="inline assembly, at "):
        move[(1,)](arange(1), True)
    assert journal.not_covered[0].line.path == __file__


def test_waiting_for_a_later_program_is_not_covered():
    @triton.jit
    def meet(arrived):
        tl.atomic_add(arrived, 1)
        while tl.atomic_add(arrived, 0) < tl.num_programs(0):
            pass

    meet[(1,)](arange(1).int())
    with pytest.raises(NotCoveredError, match="waits for a later one"):
        meet[(2,)](arange(1).int())


def doubling(**options):
    @triton.autotune([triton.Config({"BLOCK": size}) for size in (2, 4, 8)], [], **options)
    @triton.heuristics({"LAST": lambda given: given["x"].numel() - 1})
    @triton.jit
    def double(x, BLOCK: tl.constexpr, LAST: tl.constexpr):
        tl.static_assert(BLOCK != 4)
        at = tl.arange(0, BLOCK)
        tl.store(x + at, 2 * tl.load(x + at, mask=at <= LAST), mask=at <= LAST)

    return double[(1,)]


@pytest.mark.parametrize(("winner", "doubled"), [(0, 2), (1, 6), (2, 6), (3, 2)])
def test_any_configuration_that_compiles_can_win(winner, doubled):
    x = torch.ones(6, device="cuda")
    with autotuning(winner), Journal() as journal:
        doubling()(x)
    assert [(each.kernel, each.count) for each in journal.tunings] == [("double", 3)]
    assert x.tolist() == [2] * doubled + [1] * (6 - doubled)


@pytest.mark.parametrize(("options", "result"), [({}, 4), ({"restore_value": ["x"]}, 2)])
def test_timing_runs_the_kernel_on_the_callers_memory(options, result):
    x = torch.ones(1, device="cuda")
    with autotuning(is_timed=True):
        doubling(**options)(x)
    assert x.item() == result


@triton.jit
def _row(WIDE: tl.constexpr):
    return tl.program_id(0).to(tl.int64 if WIDE else tl.int32)


@triton.jit
def by_program(x, rows, width, WIDE: tl.constexpr):
    tl.store(x + _row(WIDE) * width, 0)


@triton.jit
def by_loop(x, rows, width, WIDE: tl.constexpr):
    at = _row(WIDE)
    for _ in range(rows if tl.program_id(0) == 0 else 0):
        tl.store(x + at, 0)
        at += width


@triton.jit
def by_count(x, rows, width, WIDE: tl.constexpr):
    at = _row(True) * width
    tl.store(x + at, 0, mask=at < (rows + 0 * _row(WIDE)) * width)


@pytest.mark.parametrize("kernel", [by_program, by_loop, by_count], ids=lambda each: each.__name__)
def test_an_offset_that_wraps_is_proved_without_the_memory(kernel):
    def call(is_sound, x):
        with huge.untouched():
            kernel[(len(x),)](x + 1, *x.shape, is_sound)

    x = torch.empty(1 << 16, (1 << 15) + 4, dtype=torch.float16, device="cuda")
    fault = only_fault(call, FaultKind.INDEX_OVERFLOW, x=x)
    assert "in 32 bits, which wraps" in fault.summary
    assert journal_of(lambda x: call(False, x), x=x[: 1 << 15]).faults == []


def test_a_huge_call_gives_up_where_its_cost_would_follow_its_size():
    @triton.jit
    def unrolled(x, COUNT: tl.constexpr):
        for at in tl.static_range(COUNT):
            tl.store(x + at, 0)

    x = torch.empty(1 << 30, device="cuda")
    with huge.untouched(), pytest.raises(triton.CompilationError, match="unrolled over a huge"):
        unrolled[(1,)](x, len(x))
    with huge.untouched(), pytest.raises(UnavailableError, match="on the host"):
        x.cpu()
    with huge.untouched(), pytest.raises(UnavailableError, match="more than 1000 ops"):
        for _ in range(len(x)):
            idle[(1,)]()


def test_a_hash_may_wrap():
    @triton.jit
    def scatter(x, size):
        mixed = tl.program_id(0) * 1103515245 + 12345
        tl.store(x + (mixed & 0x7FFFFFFF) % size, tl.rand(1, mixed))
        tl.store(x + tl.abs(mixed % size), 0)

    with huge.untouched():
        assert journal_of(lambda x: scatter[(1 << 20,)](x, 1000), x=arange(1000)).faults == []
