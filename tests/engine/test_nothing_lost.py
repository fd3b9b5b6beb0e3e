"""What was seen is not dropped on its way to the report, and opgen's own fault proves nothing."""

import os

import numpy as np
import pytest

from opgen.detectors.crashes import dies
from opgen.effects import Effect, Evidence, Kind, OpResult
from opgen.fuzz.cuda import with_cuda
from opgen.fuzz.examine import Examination, _with_verdicts
from opgen.fuzz.verdicts import Confirmed, Flaky
from opgen.repro.helpers.common import KernelError, attempt, in_a_new_process
from opgen.repro.helpers.comparing import differences
from opgen.targets.binding import Callee, CudaBinding

WRITE, CRASH = Effect(Kind.WRITES, "x"), Effect(Kind.CRASHES)
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def differ(ours, theirs, dtype):
    actual, expected = ({"result": np.array(values, dtype)} for values in (ours, theirs))
    return any(differences(actual, expected, 0.0))


def test_ordinary_integers_are_not_taken_for_addresses():
    assert differ([8, 5000], [16, 5000], "int32")
    assert differ([0, 1, 0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1, 0, 0], "uint8")
    ours, theirs = (np.array([each], "u8") for each in (0x55D0C0DE0010, 0x55D0C0DE0450))
    assert not differ(ours, theirs, "int64")
    assert not differ(ours.view("u1"), theirs.view("u1"), "uint8")


@pytest.mark.parametrize("reason", [None, "no valid input found"])
def test_what_either_try_has_proved_is_kept(reason):
    first = Examination(OpResult(reason="no call returned", evidence={CRASH: Evidence("died")}))
    second = Examination(OpResult(reason=reason, evidence={WRITE: Evidence("wrote")}))
    result = first.with_second_try(second).result
    assert set(result.evidence) == {CRASH, WRITE}
    assert result.reason == (reason and "no call returned")


def test_a_flaky_cuda_kernel_is_named_beside_its_other_findings():
    mild = Effect(Kind.TOUCHES, "y")
    verdicts = {mild: Confirmed(mild, Evidence("touched")), WRITE: Flaky("x[0] changed", False)}
    kernel = Examination(_with_verdicts(OpResult(), verdicts))
    binding = CudaBinding("compiles", Callee(print, (), "print"))
    (gap,) = with_cuda(Examination(OpResult()), binding, kernel).result.gaps
    assert "x[0] changed" in gap.text and gap.fails_strict


@forks
def test_only_the_kernel_can_refuse_an_isolated_call():
    with pytest.raises(KernelError):
        in_a_new_process(lambda: attempt(int, "x"))()
    with pytest.raises(RuntimeError, match="ValueError"):
        in_a_new_process(lambda: int("x"))()


@forks
def test_a_script_that_breaks_proves_no_crash():
    assert dies(lambda: os._exit(1), 60, None)
    assert not dies(lambda: int("x"), 60, None)


def test_a_crash_in_the_check_for_order_is_reported(lint_kernels, tmp_path):
    source = f"""
        import os, sys

        DONE = {str(tmp_path / "done")!r}

        def f_cpu(x):
            frame = sys._getframe()
            while (frame := frame.f_back) and not os.path.exists(DONE):
                if getattr(frame.f_locals.get("checks"), "keeps_outputs", False):
                    os.mkdir(DONE)
                    os.abort()
            return x.copy()
    """
    flags = "--select", "hidden-state,kernel-crash", "--no-cache"
    (finding,) = lint_kernels(["f(Tensor x) -> Tensor"], source, *flags).json["findings"]
    assert (finding["rule"], finding["severity"]) == ("kernel-crash", "warning")
