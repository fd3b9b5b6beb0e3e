"""The plan for one op: find a valid case, then vary it. Work is bounded by calls, never by time."""

from collections.abc import Iterable, Sequence
from itertools import combinations, islice

from opgen.probe.case import Case, elements, specs_in, specs_of
from opgen.probe.clues import Clues, read_clues
from opgen.probe.edits import Edit, Facet, Variation
from opgen.probe.guess import Guesser, default_of
from opgen.probe.hints import hint
from opgen.probe.prober import Prober
from opgen.probe.search import Search, is_substantial
from opgen.probe.trial import Depth, Outcome
from opgen.probe.vary import UNKNOWN_STRING, Varier

_PATIENCE, _MOST_GUESSES = 300, 1200
_LARGEST_COMBINED = 2048
_RICH = 4
_MOST_REPAIRS = 24
_LARGE_SIZES = (1_100, 70_000)
_LAYOUTS_BY_RANK = {1: ("gapped",), 3: ("column-major",), 4: ("column-major", "channels-last")}
_LAYOUTS_BY_RANK[5] = ("channels-last",)
_LARGEST_RESULT = 1 << 20


class Explorer:
    """`seeds` are valid cases that differ in structure, and `accepted` the edits that they take.

    `refusal` is the kernel's error if it took none of the samples.
    """

    def __init__(self, prober: Prober, guesser: Guesser) -> None:
        self.prober, self.guesser, self.rng = prober, guesser, guesser.rng
        self.search, self.varier = Search(guesser, prober.guess), Varier(guesser)
        self.seeds: list[Variation] = []
        self.accepted: dict[Edit, None] = {}
        self.refusal: str | None = None

    @property
    def _lavish(self) -> bool:
        """A Python kernel's constants give more to try, and a library has few such kernels."""
        return self.prober.is_python

    def run(self, samples: Sequence[Case]) -> None:
        given = [Variation(case) for case in samples]
        roots = [root for root in given if self.prober.explore(root, Depth.THOROUGH).returned]
        if given and not roots:
            self.refusal = self.prober.explore(given[0]).error
        roots = roots or self._found()
        if not roots:
            return
        roots += self._with_optionals(roots[0].base)
        self.seeds += roots
        for root in roots:
            self._vary(root, fully=root is roots[0] or root in given or self._lavish)
        self._combine()
        self._grow(roots[0])
        # Last, since a kernel that overruns a tensor without guard bands corrupts the heap.
        if not self.prober.overruns:
            for root in roots:
                everything = tuple(name for name, value in root.base.items() if specs_in(value))
                self._try(root, [Edit(Facet.LAYOUT, everything, "plain")])

    def _found(self) -> list[Variation]:
        found = self.search.find(_PATIENCE, _MOST_GUESSES)
        if not found and self._lavish:
            found = self.search.find(3 * _PATIENCE, 3 * _MOST_GUESSES)
        if not found:
            return []
        case = self._enlarged(self._tamed(found.case))
        for _ in range(2):
            if _richness(case) >= _RICH or not (found := self.search.find(150, 300)):
                break
            case = max(case, self._enlarged(self._tamed(found.case)), key=_richness)
        return [Variation(case)]

    def _tamed(self, case: Case) -> Case:
        """Undo what the search changed to no purpose, so that a condition can be told from it."""
        inputs = self.varier.inputs(case)
        plain = [
            Edit(Facet.VALUE, (a.name,), default_of(a)) for a in self.guesser.free if a.default
        ]
        plain += [Edit(Facet.DTYPE, names, "float32") for names in self.varier.alike(case)[:1]]
        plain += [Edit(Facet.LAYOUT, inputs, "padded"), Edit(Facet.FORM, inputs, "dense")]
        floating = [n for n in inputs if "float" in specs_in(case[n])[0].dtype]
        plain += [Edit(Facet.FILL, (n,), "mixed") for n in floating if not hint("tensor", n)]
        for edit in plain:
            simpler = edit.apply(case)
            if simpler != case and self.prober.explore(Variation(simpler), Depth.THOROUGH).returned:
                case = simpler if is_substantial(simpler) else case
        return case

    def _enlarged(self, case: Case) -> Case:
        """Little can go wrong in a single element, so look for more nearby."""
        if all(spec.numel < 3 for spec in specs_of(case)):
            for edit in (e for n in (3, 2) for e in self.varier.resizings(case, ((1, n),))):
                if self.prober.explore(Variation(edit.apply(case)), Depth.THOROUGH).returned:
                    return edit.apply(case)
        return case

    def _with_optionals(self, case: Case) -> list[Variation]:
        """Valid cases that, between them, give every optional tensor."""
        absent = [a for a in self.guesser.free if a.is_tensor and case[a.name] is None]
        found: list[Case] = []
        for wanted in ([absent] if len(absent) > 1 else []) + [[argument] for argument in absent]:
            if any(other[wanted[0].name] is not None for other in found):
                continue
            self.guesser.boldness, self.guesser.clues = 0.0, Clues()
            start = found[-1] if found else case
            values = {argument.name: self.guesser.value(argument, start) for argument in wanted}
            outcome = self._repaired(Variation(start | values), values, 120)
            found += [outcome.case] if outcome else []
        return [Variation(other) for other in found]

    def _repaired(self, variation: Variation, held: Iterable[str], most: int) -> Outcome | None:
        outcome = self.prober.explore(variation, Depth.THOROUGH)
        if outcome.returned:
            return outcome
        most *= 3 if self._lavish else 1
        return self.search.repair(variation.case(), outcome.error or "", tuple(held), most)

    def _vary(self, root: Variation, fully: bool) -> None:
        varier, case, each = self.varier, root.base, self._lavish
        self._switch_modes(root)
        self._try(root, varier.layouts(case, each))
        self._try(root, varier.fills(case, each))
        if not fully:
            return
        self._try(root, varier.dtypes(case, each), Depth.THOROUGH)
        self._try(root, varier.lengths(case))
        self._try(root, varier.sizes(case), Depth.THOROUGH)
        for form in varier.forms(case):
            complex_ = [Edit(Facet.DTYPE, form.names, "complex64")] * (form.value == "conjugate")
            self.prober.explore(root.edited(*complex_, form))
        for rank in self._try(root, varier.ranks(case), Depth.THOROUGH):
            seed = root.edited(rank)
            self.seeds.append(seed)
            self._try(seed, varier.flags(case))
            wanted = _LAYOUTS_BY_RANK.get(rank.value, ())
            self._try(seed, (e for e in varier.layouts(case, False) if each or e.value in wanted))

    def _switch_modes(self, root: Variation) -> None:
        """Every value of each scalar, then pairs of them. What is learnt meanwhile is tried too."""
        case, known = root.base, -1
        edits: list[Edit] = []
        while known != len(self.guesser.words):
            known = len(self.guesser.words)
            edits = self._try(root, self.varier.scalars(case), Depth.THOROUGH)
            self._learn_strings(root)
        flags = self.varier.flags(case)
        modes = [e for e in self.varier.scalars(case) if e.value in self.guesser.words]
        refused = [
            edit
            for edit in (*flags, *(e for e in modes if type(e.value) is str))
            if edit not in edits
        ]
        for edit in refused[:_MOST_REPAIRS]:
            if not self._refuses_value(root, edit) and (
                found := self._repaired(root.edited(edit), edit.names, 24)
            ):
                self.seeds.append(Variation(found.case))
        for group in (*list(combinations(flags, 2))[:45], flags):
            self.prober.explore(root.edited(*group))

    def _refuses_value(self, root: Variation, edit: Edit) -> bool:
        """Whether a string is refused just as one is that no kernel knows."""
        if type(edit.value) is not str:
            return False
        errors = [
            (self.prober.explore(root.edited(edit._replace(value=text))).error or "").replace(
                text, ""
            )
            for text in (edit.value, UNKNOWN_STRING)
        ]
        return errors[0][:12] == errors[1][:12] and errors[0][-12:] == errors[1][-12:]

    def _learn_strings(self, root: Variation) -> None:
        """A kernel that refuses a string tends to list those that it takes."""
        for edit in self.varier.scalars(root.base):
            if edit.value == UNKNOWN_STRING and (
                error := self.prober.explore(root.edited(edit)).error
            ):
                self.guesser.words.update(dict.fromkeys(read_clues(error, (), ()).strings))

    def _try(
        self, seed: Variation, edits: Iterable[Edit], depth: Depth = Depth.USUAL
    ) -> list[Edit]:
        """The edits that change the seed and keep it valid. A refused one is tried in parts."""
        valid, case = [], seed.case()
        for edit in edits:
            if edit.facet is not Facet.VALUE and edit.apply(case) == case:
                continue
            if self.prober.explore(seed.edited(edit), depth).returned:
                valid.append(edit)
            elif edit.facet in (Facet.FILL, Facet.LAYOUT) and len(edit.names) > 1:
                parts = (edit._replace(names=(name,)) for name in edit.names[:4])
                valid += self._try(seed, parts, depth)
        self.accepted.update(dict.fromkeys(valid))
        return valid

    def _combine(self) -> None:
        """Some faults need two things at once: a flag and a dtype, a layout and a mode."""
        groups: dict[object, list[Edit]] = {}
        for edit in self.accepted:
            if edit.facet is not Facet.RANK and not _is_big(edit):
                key = edit.names if edit.facet is Facet.VALUE else edit.facet
                groups.setdefault(key, []).append(edit)
        families = list(groups.values())
        covered: set[tuple[Edit, Edit]] = set()

        def draw() -> list[Edit]:
            count = min(len(families), self.rng.choice((2, 3, 3, 4)))
            chosen = sorted(self.rng.sample(range(len(families)), count))
            return [self.rng.choice(families[index]) for index in chosen]

        for _ in range(300 if self._lavish else min(8 + 3 * len(families), 40)):
            draws = (draw() for _ in range(3 if self._lavish else 1))
            edits = max(draws, key=lambda edits: covered.isdisjoint(combinations(edits, 2)))
            covered.update(combinations(edits, 2))
            variation = self.rng.choice(self.seeds).edited(*edits)
            if elements(variation.case()) <= max(_LARGEST_COMBINED, 2 * elements(variation.base)):
                self.prober.explore(variation)
        if self._lavish:
            self._pair_up(families)

    def _pair_up(self, families: list[list[Edit]]) -> None:
        """Each flag and mode with each other edit, and with nothing else changed."""
        switches = [
            e for e in self.accepted if type(e.value) in (bool, str, int) and e.facet is Facet.VALUE
        ]
        switches.sort(key=lambda edit: (bool, str, int).index(type(edit.value)))
        others = [edit for family in families for edit in family]
        pairs = ((a, b) for a in switches for b in others if a.names != b.names)
        for pair in islice(pairs, 400):
            self.prober.explore(self.seeds[0].edited(*pair))

    def _grow(self, root: Variation) -> None:
        """Lengthen the inputs in steps, for as long as the results grow no faster than they do."""
        case = root.base
        specs = [spec for name in self.varier.inputs(case) for spec in specs_in(case[name])]
        largest = max(specs, key=lambda spec: spec.numel, default=None)
        if not largest or not largest.shape or not largest.numel:
            return
        old = largest.shape[0]
        power = max(spec.shape.count(old) for spec in specs)
        numel, result = largest.numel, self.prober.explore(root).largest
        for target in _LARGE_SIZES:
            if target <= numel:
                continue
            new = int(old * (target / largest.numel) ** (1 / power)) + 1
            variations = [root.edited(e) for e in self.varier.resizings(case, ((old, new),))]
            outcomes = (self.prober.explore(variation) for variation in variations)
            outcome = next((outcome for outcome in outcomes if outcome.returned), None)
            if not outcome or outcome.largest > 4 * max(result, 1) * target / numel:
                return
            if outcome.largest * 64 > _LARGEST_RESULT or (power > 1 and not self._lavish):
                return
            numel, result = target, outcome.largest


def _richness(case: Case) -> int:
    """How much there is to get wrong in the first tensor, up to `_RICH`."""
    first = next(iter(specs_of(case)), None)
    if not first:
        return _RICH
    return min(first.numel, _RICH)


def _is_big(edit: Edit) -> bool:
    return edit.facet is Facet.SIZES and any(new > 256 for _, new in edit.value)
