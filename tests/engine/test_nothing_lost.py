"""What was seen is not dropped on its way to the report, and opgen's own fault proves nothing."""

import os

import numpy as np
import pytest

from opgen.detectors.crashes import Step, crash, dies
from opgen.detectors.sanitizer import journal_of
from opgen.effects import GAPS, Effect, Evidence, Kind, OpResult
from opgen.errors import OpgenError
from opgen.fuzz.cuda import with_cuda
from opgen.fuzz.examine import Examination, _with_verdicts
from opgen.fuzz.validity.base import Invalid
from opgen.fuzz.verdicts import Confirmed, Flaky, cause_of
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
    assert dies(lambda: os._exit(1), 60, 1, None)
    assert not dies(lambda: int("x"), 60, 1, None)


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


def test_a_fault_of_ill_formed_calls_does_not_explain_one_of_a_well_formed_call():
    read, state = Effect(Kind.OUT_OF_BOUNDS_READ, "x"), Effect(Kind.HIDDEN_STATE)
    evidence, invalid = Evidence("seen"), Invalid("`index` is out of range")
    known = [Confirmed(read, evidence, invalid)]
    assert cause_of(state, Confirmed(state, evidence), known) is None
    assert cause_of(state, Confirmed(state, evidence, invalid), known) == read
    assert cause_of(state, Confirmed(state, evidence), [Confirmed(read, evidence)]) == read


@pytest.mark.parametrize("broke", [False, True])
def test_a_reproducer_that_broke_fails_strict(broke):
    verdicts = {Effect(Kind.TOUCHES, "x"): Flaky("x was written", True, broke)}
    (gap,) = _with_verdicts(OpResult(), verdicts).gaps
    assert gap.fails_strict is broke


def test_a_crash_while_a_finding_is_shrunk_is_reported(lint_kernels):
    source = """
        import os, sys

        def is_being_shrunk():
            frame = sys._getframe()
            while frame and "checks" not in frame.f_locals:
                frame = frame.f_back
            return bool(frame and frame.f_locals["checks"].focus)

        def f_cpu(x):
            if is_being_shrunk() and x.size > 0:
                os._exit(1)
            x += 1
            return x.copy()
    """
    report = lint_kernels(["f(Tensor x) -> Tensor"], source).json
    assert {"kernel-crash", "undeclared-mutation"} <= {f["rule"] for f in report["findings"]}


def test_a_reproducer_that_needs_the_emulated_device_cannot_pass_without_it():
    with pytest.raises(OpgenError, match="only the emulated device"):
        journal_of(print, dict)


def test_memory_that_a_checks_own_call_took_is_a_gap_and_no_finding():
    step = Step({}, "HugeCalls", is_valid=False)
    assert crash({}, step, "took 1 GiB", True, 1, 0).effect.kind in GAPS
    assert crash({}, step, "crashed", False, 1, 0).effect.kind is Kind.CRASHES
