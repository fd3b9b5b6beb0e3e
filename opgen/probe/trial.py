"""Make one case's calls and observe them. This runs in a process that may die."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import chain, islice
from math import prod
from typing import Any, NamedTuple

from opgen.backends.base import Arguments, Keywords, Subject
from opgen.probe import compare
from opgen.probe.bench import Bench, Call
from opgen.probe.build import split
from opgen.probe.case import Case, Place
from opgen.probe.effects import Effect, Kind
from opgen.probe.observe import Held, Observer, Sighting
from opgen.probe.oracle import Oracle
from opgen.probe.reader import KernelReader, Word
from opgen.runtime.cuda.toolchain import CompileError, first_error
from opgen.schema.model import innermost

_COST_OF_A_RESULT = 64
_MOST_RESULTS = 16
_MORE_DRAWS = 8
_LONGEST_MESSAGE = 800


class Depth(IntEnum):
    SINGLE = 0  # one observed call
    USUAL = 1  # also a second call, and the comparison with other forms
    THOROUGH = 2  # also overlapping arguments and the fake kernel
    GUESS = 3  # thorough, for a case that the kernel is likely to refuse


class Outcome(NamedTuple):
    """`case` has its out= arguments fitted. `largest` measures the results, in elements.

    `words` are the constants of Python code that this case was the first to reach.
    """

    case: Case
    error: str | None = None
    crash: str | None = None
    sightings: tuple[Sighting, ...] = ()
    largest: int = 0
    words: tuple[Word, ...] = ()
    is_python: bool = False

    @property
    def returned(self) -> bool:
        return self.error is None and self.crash is None


def _in_error(error: Exception) -> tuple[Sighting, ...]:
    """An exception is a refusal of the input, unless a kernel built at call time is at fault."""
    if isinstance(error, CompileError):
        return (Sighting(Effect(Kind.FAILS_TO_COMPILE), first_error(str(error))),)
    return ()


class Trial:
    def __init__(self, bench: Bench, subject: Subject) -> None:
        self.bench, self.subject, self.schema = bench, subject, subject.schema
        self.oracle = Oracle(bench, subject)
        self._observer = Observer(bench.backend, self.schema, guarded=True)
        self._reader = KernelReader()
        self._has_been_called = self._has_returned = False
        self._written = {argument.name for argument in self.schema.written}
        self._generators = [
            a.name for a in self.schema.arguments if innermost(a.type).name == "Generator"
        ]
        bench.randomness.reset()

    def run(self, case: Case, depth: Depth) -> Outcome:
        self.oracle.reader = self._reader if self._follows else None
        try:
            case, expected = self.oracle.fit(case)
            if depth is Depth.GUESS and not self._reader.found_code and self._has_been_called:
                # A refusal is cheaper without a mode in the way.
                self.bench.call(self.subject.callee, self.schema, case)
            call, sightings = self._observe(case)
        except Exception as error:
            self.bench.randomness.drew_from_default()
            message = f"{type(error).__name__}: {error}"[:_LONGEST_MESSAGE]
            return self._outcome(case)._replace(error=message, sightings=_in_error(error))
        self._has_returned = True
        results = self._observer.results(call.result)
        checks = [self._repeat(case, call, results)] if depth >= Depth.USUAL else []
        if expected and depth >= Depth.USUAL:
            thorough = depth >= Depth.THOROUGH or self._reader.found_code
            checks.append(self.oracle.disagreements(case, call, expected, thorough))
        if depth >= Depth.THOROUGH or (depth and self._reader.found_code):
            checks.append(self.oracle.mispredictions(case, call))
        for check in checks:
            # Another call that fails says nothing about the one that returned.
            with suppress(Exception):
                sightings.extend(check)
        self.bench.randomness.drew_from_default()
        sizes = [prod(part.view.shape) for held in results for part in held.parts]
        largest = max(sum(sizes), len(sizes) * _COST_OF_A_RESULT)
        return self._outcome(case)._replace(sightings=tuple(sightings), largest=largest)

    @property
    def _follows(self) -> bool:
        return self._reader.found_code or not self._has_returned

    def _outcome(self, case: Case) -> Outcome:
        return Outcome(case, words=self._reader.take_words(), is_python=self._reader.found_code)

    def _observe(self, case: Case) -> tuple[Call, list[Sighting]]:
        backend, randomness = self.bench.backend, self.bench.randomness
        values = self.bench.builder.build(case)
        sightings: list[Sighting] = []
        intercepted = False

        def observed(function: Callable[..., Any], args: Arguments, kwargs: Keywords) -> Any:
            nonlocal intercepted
            if intercepted:
                return function(*args, **kwargs)
            intercepted = True
            snapshot = self._observer.before(args, kwargs)
            if hidden := [held.place for held in snapshot.held if not held.parts]:
                raise TypeError(f"opgen cannot see the memory of {hidden[0]}")
            if self._follows:
                result = self._reader.follow(function, args, kwargs)
            else:
                result = function(*args, **kwargs)
            sightings.extend(snapshot.sightings(self._observer.results(result)))
            return result

        generators = [values[name] for name in self._generators]
        states = randomness.states(generators)
        self._has_been_called = True
        function = self.subject.callee.function
        result = backend.call(function, *split(self.schema, values), observed)
        if not intercepted:
            # Some ops are answered above the mode, and a bare kernel never meets it.
            values = self.bench.builder.build(case)
            result = observed(function, *split(self.schema, values))
        drew = randomness.drew_from_default() or randomness.states(generators) != states
        if drew:
            sightings.append(Sighting(Effect(Kind.DRAWS), "the generator's state changed"))
        return Call(values, result, drew), sightings

    def _repeat(self, case: Case, first: Call, results: list[Held]) -> Iterator[Sighting]:
        """Call again, with the read-only arguments in watched pages."""
        bench, pages = self.bench, self.bench.pages
        in_python = self._reader.found_code and not first.drew
        strays = bench.randomness.stray_states(self._reader.objects) if in_python else None

        def lend(name: str, image: bytes) -> bytes | memoryview:
            return pages.lend(name, image) if pages and name not in self._written else image

        try:
            second = bench.call(self.subject.callee, self.schema, case, lend=lend)
        finally:
            touched = pages.settle() if pages else []
        for name in dict.fromkeys(touched):
            detail = f"{name} was written, and ended as it began"
            yield Sighting(Effect(Kind.TOUCHES, name), detail, Place(name))
        results = results[:_MOST_RESULTS]
        for later in self._observer.results(second.result)[:_MOST_RESULTS]:
            if any(part.view.size for part in later.parts):
                for earlier in filter(later.shares_buffer, results):
                    detail = f"{later.place} shares memory with an earlier call's {earlier.place}"
                    yield Sighting(
                        Effect(Kind.ALIASES), detail, earlier.place, later.place, again=True
                    )
        if in_python and strays != bench.randomness.stray_states(self._reader.objects):
            # A draw among few outcomes often gives the same one twice.
            more = (bench.call(self.subject.callee, self.schema, case) for _ in range(_MORE_DRAWS))
            differences = (self._unrepeatable(first, later) for later in chain([second], more))
            yield from islice(chain.from_iterable(differences), 1)

    def _unrepeatable(self, first: Call, second: Call) -> Iterator[Sighting]:
        for place in (Place(""), *map(Place, sorted(self._written))):
            pairs = zip(
                *(self.bench.products(call, place) for call in (first, second)), strict=False
            )
            for one, other in pairs:
                if not compare.identical(one, other):
                    detail = f"a generator moved, and two equal calls gave another {one.place}"
                    yield Sighting(Effect(Kind.DRAWS), detail, one.place, again=True)
