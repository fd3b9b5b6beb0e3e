"""Valid cases to vary from: ordinary ones, with several elements and every optional tensor."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, product

from opgen.probe.case import Case, TensorSpec, specs_in, specs_of
from opgen.probe.climb import Climb
from opgen.probe.clues import Clues
from opgen.probe.edits import Edit, Facet, Variation
from opgen.probe.effects import Kind
from opgen.probe.guess import Guesser, default_of
from opgen.probe.hints import hint
from opgen.probe.prober import Prober
from opgen.probe.search import Search, is_substantial
from opgen.probe.segments import ROOMY_TOTAL, segmentations, totals
from opgen.probe.trial import Depth, Outcome
from opgen.probe.vary import Varier
from opgen.schema.model import Argument

_PATIENCE, _MOST_GUESSES, _MOST_STEPS = 300, 1200, 900
# Little can go wrong in fewer elements than this.
_ENOUGH_ELEMENTS = 4


class Seeds:
    def __init__(self, prober: Prober, guesser: Guesser) -> None:
        self.prober, self.guesser, self.varier = prober, guesser, Varier(guesser)
        self.search = Search(guesser, prober.guess)

    def is_valid(self, case: Case) -> bool:
        return self.prober.explore(Variation(case), Depth.THOROUGH).returned

    def first(self) -> Case | None:
        found = self.search.find(_PATIENCE, _MOST_GUESSES)
        if not found:
            most = _MOST_STEPS * (3 if self.prober.is_python else 1)
            found = Climb(self.guesser, self.prober.attempt).find(self.search.plain_cases(), most)
        if not found and self.prober.is_python:
            cases = chain(islice(self._each_rank(), _MOST_STEPS), self._each_named_width())
            outcomes = map(self.prober.attempt, cases)
            found = next((o for o in outcomes if o.returned and is_substantial(o.case)), None)
        if not found and self.prober.is_python:
            found = self.search.find(3 * _PATIENCE, 3 * _MOST_GUESSES)
        if not found:
            return None
        case = self._enlarged(self._tamed(found.case))
        for _ in range(2):
            if _size(case) >= _ENOUGH_ELEMENTS or not (found := self.search.find(150, 300)):
                break
            case = max(case, self._enlarged(self._tamed(found.case)), key=_size)
        return case

    def writing(self) -> Case | None:
        """A valid case in which the kernel writes. One that returns early checks little."""

        def demanding(outcome: Outcome) -> Outcome:
            wrote = any(sighting.effect.kind is Kind.WRITES for sighting in outcome.sightings)
            return outcome._replace(error="idle") if outcome.returned and not wrote else outcome

        search = Search(self.guesser, lambda case: (o := self.prober.guess(case)) and demanding(o))
        climb = Climb(self.guesser, lambda case: demanding(self.prober.attempt(case)))
        found = search.find(_PATIENCE, _MOST_GUESSES) or climb.find(
            search.plain_cases(), _MOST_STEPS
        )
        return found.case if found else None

    def _each_rank(self) -> Iterator[Case]:
        """For a kernel with one message for all checks. If all sizes are equal, ranks decide."""
        case = next(self.search.plain_cases())
        tensors = {n: s for n in self.varier.inputs(case) if isinstance(s := case[n], TensorSpec)}
        for highest in (2, 3, 4):
            for ranks in product(range(1, highest + 1), repeat=len(tensors)):
                shaped = zip(tensors.items(), ranks, strict=True)
                yield case | {n: spec._replace(shape=(4,) * rank) for (n, spec), rank in shaped}

    def _each_named_width(self) -> Iterator[Case]:
        """For the same kernel: one of its constants as the last size, in each rank and dtype."""
        guesser = self.guesser
        widths = sorted(guesser.named_sizes(), reverse=True)[:6]
        for dtype, rank, width in product(guesser.backend.dtypes[:9], range(4), widths):
            guesser.boldness, guesser.clues = 0.0, Clues()
            yield guesser.whole_case(TensorSpec((*[2] * rank, width), dtype))

    def _tamed(self, case: Case) -> Case:
        """Undo what the search changed to no purpose, so that a condition can be told from it."""
        inputs = self.varier.inputs(case)
        defaults = (argument for argument in self.guesser.free if argument.default)
        edits = [Edit(Facet.VALUE, (a.name,), default_of(a)) for a in defaults]
        edits += [Edit(Facet.DTYPE, names, "float32") for names in self.varier.alike(case)[:1]]
        edits += [Edit(Facet.LAYOUT, inputs, "padded"), Edit(Facet.FORM, inputs, "dense")]
        floating = [name for name in inputs if "float" in specs_in(case[name])[0].dtype]
        edits += [Edit(Facet.FILL, (n,), "mixed") for n in floating if not hint("tensor", n)]
        for edit in edits:
            simpler = edit.apply(case)
            if simpler != case and is_substantial(simpler) and self.is_valid(simpler):
                case = simpler
        return case

    def _enlarged(self, case: Case) -> Case:
        if _size(case) >= _ENOUGH_ELEMENTS:
            return case
        edits = (edit for size in (3, 2) for edit in self.varier.resizings(case, ((1, size),)))
        return next(filter(self.is_valid, (edit.apply(case) for edit in edits)), case)

    def with_optionals(self, case: Case) -> list[Case]:
        """Valid cases that, between them, give every optional tensor."""
        absent = [a for a in self.guesser.free if a.is_tensor and case[a.name] is None]
        found: list[Case] = []
        for wanted in ([absent] if len(absent) > 1 else []) + [[argument] for argument in absent]:
            if any(other[wanted[0].name] is not None for other in found):
                continue
            self.guesser.boldness, self.guesser.clues = 0.0, Clues()
            start = found[-1] if found else case
            values = {argument.name: self.guesser.value(argument, start) for argument in wanted}
            valid = self.repaired(Variation(start | values), values, 120)
            if not valid and len(wanted) == 1 and not wanted[0].is_list:
                valid = next(filter(self.is_valid, self._each_fit(wanted[0], start)), None)
            found += [valid] if valid else []
        return found

    def _each_fit(self, argument: Argument, case: Case) -> Iterator[Case]:
        """For a kernel that does not say what it wants: the sizes and dtypes at hand, in turn."""
        specs = specs_of(case)
        vectors = ((size,) for spec in specs for size in spec.shape)
        shapes = dict.fromkeys((*vectors, *(spec.shape for spec in specs), (), (1,)))
        usual = self.guesser.backend.dtypes[: 8 if self.prober.is_python else 1]
        dtypes = dict.fromkeys((*usual, *(spec.dtype for spec in specs)))
        sizes = dict.fromkeys(size for spec in specs for size in spec.shape)
        matrices = product(sizes, repeat=2) if self.prober.is_python else ()
        for dtype, shape in (*product(dtypes, shapes), *product(list(dtypes)[:1], matrices)):
            yield case | {argument.name: TensorSpec(shape, dtype, "unit")}

    def with_segments(self, case: Case) -> list[Case]:
        """Valid cases with uneven runs. The search tends to find runs of one element each."""
        cutters = [
            (name, spec)
            for name, spec in case.items()
            if isinstance(spec, TensorSpec) and len(spec.shape) == 1
            if hint("segments", name) or spec.fill == "ascending"
        ]
        found = (next(filter(self.is_valid, self._cut(*cutter, case)), None) for cutter in cutters)
        return [valid for valid in found if valid]

    def _cut(self, name: str, spec: TensorSpec, case: Case) -> Iterator[Case]:
        others = tuple(other for other in self.varier.inputs(case) if other != name)
        for old in totals(name, case):
            for total in dict.fromkeys((max(old, ROOMY_TOTAL), old)):
                resized = Edit(Facet.SIZES, others, ((old, total),)).apply(case)
                yield from (resized | {name: cuts} for cuts in segmentations(name, spec, total))

    def repaired(self, variation: Variation, held: Iterable[str], most: int) -> Case | None:
        """The variation's case if it is valid, or else one near it that keeps what is `held`."""
        outcome = self.prober.explore(variation, Depth.THOROUGH)
        if outcome.returned:
            return outcome.case
        most *= 3 if self.prober.is_python else 1
        found = self.search.repair(variation.case(), outcome.error or "", tuple(held), most)
        return found.case if found else None


def _size(case: Case) -> int:
    """The elements of the first tensor, counted no further than is enough."""
    return min([*(spec.numel for spec in specs_of(case)[:1]), _ENOUGH_ELEMENTS])
