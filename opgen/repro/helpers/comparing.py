"""Compare the outputs of two runs, with a control for noise. Every relation ends here."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opgen.repro.helpers.common import Arguments, Function, attempt, tensors_in

Array = NDArray[Any]
Outputs = dict[str, Array]
# Given the actual and the expected values, it marks the elements that say nothing.
Exemption = Callable[[Array, Array], Array]
# It stands for an output that only the other run has. No tensor has its dtype.
ABSENT = np.empty(0, "S1")


class NoVerdict(Exception):
    """An output varies by itself, so a difference cannot be put down to anything."""


def outputs_of(
    op: Function, arguments: Arguments, elements: Callable[[Any], Array], outputs: dict[str, str]
) -> Callable[[], Outputs]:
    """A function that calls the op on new arguments, and reads what the call made."""

    def run() -> Outputs:
        values = arguments()
        return read_outputs(tensors_in(result=attempt(op, **values), **values), elements, outputs)

    return run


def read_outputs(
    tensors: dict[str, Any], elements: Callable[[Any], Array], outputs: dict[str, str]
) -> Outputs:
    """A copy of the tensors at or under each label of `outputs`, by the name that goes with it."""
    return {
        name + label.removeprefix(root): elements(tensor)
        for name, root in outputs.items()
        for label, tensor in tensors.items()
        if label == root or label.startswith(f"{root}[")
    }


def number(value: Any) -> str:
    """Short, without the digits that widening a float32 adds."""
    if isinstance(value, float):
        return repr(float(f"{value:.7g}"))
    return f"{value:.7g}" if isinstance(value, complex) else str(value)


class Difference(NamedTuple):
    """Two arrays that should agree. `wrong` marks the elements, unless shape or dtype differ."""

    label: str
    actual: Array
    expected: Array
    wrong: Array | None = None

    def __str__(self) -> str:
        label, actual, expected, wrong = self
        if ABSENT.dtype in (actual.dtype, expected.dtype):
            return f"{label} is {'missing' if actual.dtype == ABSENT.dtype else 'an extra tensor'}"
        if actual.shape != expected.shape:
            return f"{label} has shape {list(actual.shape)}, not {list(expected.shape)}"
        if wrong is None:
            return f"{label} is {actual.dtype}, not {expected.dtype}"
        index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
        got, wanted = (number(widened(array)[index].item()) for array in (actual, expected))
        return f"{label}{list(index) or ''} is {got}, not {wanted}"


def is_exact(array: Array) -> bool:
    return array.dtype.kind not in "fcV" or bool(array.dtype.fields)


def widened(array: Array) -> Array:
    return array if is_exact(array) else array.astype(complex if array.dtype.kind == "c" else float)


def holds_addresses(actual: Array, expected: Array) -> bool:
    """Whether both point at the heap, as the handles of packed weights do."""
    # Two neighbouring int32 of a few hundred would pass for an address.
    if actual.dtype.kind not in "iu" or actual.itemsize not in (1, 8):
        return False
    ours, theirs = (np.frombuffer(a.tobytes(), "u8", a.nbytes // 8) for a in (actual, expected))
    on_heap = (np.minimum(ours, theirs) >= 1 << 44) & (np.maximum(ours, theirs) < 1 << 48)
    return bool((on_heap & ((ours | theirs) % 8 == 0) & (ours != theirs)).any())


def differences(
    actual: Outputs,
    expected: Outputs,
    tolerance: float,
    exempt: Exemption | None = None,
    noise: float = 0.0,
) -> Iterator[Difference]:
    """`tolerance` is relative to each floating value, and to the largest of its array."""
    for label in expected | actual:
        ours, theirs = actual.get(label, ABSENT), expected.get(label, ABSENT)
        if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
            yield Difference(label, ours, theirs)
        elif ours.tobytes() != theirs.tobytes() and not holds_addresses(ours, theirs):
            ours, theirs = widened(ours), widened(theirs)
            wrong = np.asarray(ours != theirs)
            if not is_exact(theirs):
                largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1.0)
                allowed = tolerance * largest + 4 * noise
                wrong = np.asarray(~np.isclose(ours, theirs, tolerance, allowed, equal_nan=True))
            if exempt:
                wrong = np.asarray(wrong & ~exempt(ours, theirs))
            if wrong.any():
                yield Difference(label, ours, theirs, wrong)


def only(label: str, runs: list[Outputs]) -> list[Outputs]:
    return [{label: outputs.get(label, ABSENT)} for outputs in runs]


def variation(runs: list[Outputs], exempt: Exemption | None) -> float | None:
    """How far an output moves between runs that should be equal. None if it is unbounded."""
    first, furthest = runs[0], 0.0
    own = (lambda actual, expected: exempt(expected, expected)) if exempt else None
    for found in (each for other in runs[1:] for each in differences(other, first, 0.0, own)):
        if found.wrong is None or is_exact(found.expected):
            return None
        gap = np.abs(found.actual - found.expected)[found.wrong].max()
        if not 4 * gap < np.abs(found.expected[np.isfinite(found.expected)]).max(initial=0.0):
            return None
        furthest = max(furthest, float(gap))
    return furthest


def disagreement(
    expected: Callable[[], Outputs],
    actual: Callable[[], Outputs],
    tolerance: float,
    control: Callable[[], Outputs] | None = None,
    exempt: Exemption | None = None,
    repeats: int = 3,
    retries: int = 0,
) -> Difference | None:
    """A difference that comes back each time, and exceeds what `expected` varies by itself.

    `control` is `expected` again, with all changed that must not matter. Raises `NoVerdict` if the
    two differ, and noise may be why, once it has started over `retries` times.
    """
    controls, actuals = [expected()], [actual()]
    suspects = [found.label for found in differences(actuals[0], controls[0], tolerance, exempt)]
    verdicts: dict[str, list[Difference | None]] = {}
    turns = [(actuals, actual), (controls, control or expected)]
    for _ in range(repeats):
        for runs, run in turns if suspects else ():
            runs.append(run())
        # An allocator may hand out two blocks in turn, so the runs do not simply alternate.
        turns.reverse()
        for label in list(suspects):
            usual = only(label, controls)
            noise = variation(usual, exempt)
            verdicts[label] = [
                next(differences(outputs, usual[0], tolerance, exempt, noise), None)
                for outputs in only(label, actuals)
                if noise is not None
            ]
            if not any(verdicts[label]):
                suspects.remove(label)
    for found in verdicts.values():
        if found and all(found):
            return found[0]
    for label, found in verdicts.items():
        if any(found) or not found:
            if retries:
                return disagreement(
                    expected, actual, tolerance, control, exempt, repeats, retries - 1
                )
            raise NoVerdict(f"{label} varies between identical calls")
    return None
