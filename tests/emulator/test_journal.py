import itertools
import pickle

import numpy as np
import pytest

from opgen.emulator import journal
from opgen.emulator.faults import FaultKind, KernelFault, LaunchError, NotCoveredError, SourceLine
from opgen.emulator.journal import Journal, JournalEntry, NamedTensor, Store

LINE = SourceLine("kernels.py", 7, "tl.store(out, x)")
BASE = np.zeros((4, 6), np.float32)


@pytest.mark.parametrize(
    "view",
    [BASE, BASE.T, BASE[:, 2:4], BASE[::-2, ::3], BASE[:0], np.broadcast_to(BASE[1], (3, 6))],
)
def test_a_tensor_holds_its_elements_and_not_its_gaps(view):
    tensor = NamedTensor.of("x", view)
    indices = itertools.product(*map(range, view.shape))
    starts = {tensor.address + int(np.dot(index, view.strides)) for index in indices}
    around = range(BASE.ctypes.data - 8, BASE.ctypes.data + BASE.nbytes + 8)
    assert set(filter(tensor.holds, around)) == {s + byte for s in starts for byte in range(4)}


def test_a_store_names_only_the_view_that_it_hits():
    with Journal.of(q=BASE[:, :3], k=BASE[:, 3:]) as seen:
        journal.stored(Store(BASE.ctypes.data, BASE[3, 2:].ctypes.data, "rope", LINE))
    assert list(seen.written()) == ["q"]


def test_each_open_journal_names_a_fault_by_its_own_tensors():
    fault = KernelFault(FaultKind.RACE, "races", address=BASE.ctypes.data, line=LINE)
    with Journal.of(outer=BASE) as outer, Journal.of(inner=BASE) as inner:
        for error in fault, LaunchError("too large", LINE), NotCoveredError("assembly", LINE):
            with pytest.raises(type(error)):
                raise journal.record(error)
    journal.record(fault)
    for seen, name in (outer, "outer"), (inner, "inner"):
        copied = pickle.loads(pickle.dumps(seen))
        assert [(f.argument, f.lines) for f in copied.faults] == [(name, [LINE]), (None, [LINE])]
        assert str(copied.not_covered[0]).endswith("does not cover assembly, at kernels.py:7")


@pytest.mark.parametrize(
    ("launch", "current", "devices", "kinds"),
    [
        (JournalEntry("k", (1,)), 0, [0], []),
        (JournalEntry("k", (1,), 1, 5), 5, [1], []),
        (JournalEntry("k", (1,)), 5, [0], [FaultKind.DEFAULT_STREAM]),
        (JournalEntry("k", (1,)), 0, [1], [FaultKind.MISSING_DEVICE_GUARD]),
    ],
)
def test_a_launch_is_held_to_the_current_stream_and_its_tensors(launch, current, devices, kinds):
    with Journal() as seen:
        journal.launched(launch, current, devices)
    assert (seen.launches, [fault.kind for fault in seen.faults]) == ([launch], kinds)
