"""The plan for one op: find a valid case, then vary it. Work is bounded by calls, never by time."""

from collections.abc import Iterable, Sequence
from itertools import combinations, islice, product

from opgen.probe.case import Case, elements, is_list, specs_in
from opgen.probe.clues import read_clues
from opgen.probe.edits import Edit, Facet, Variation
from opgen.probe.effects import Kind
from opgen.probe.guess import Guesser
from opgen.probe.prober import Prober
from opgen.probe.seeds import Seeds
from opgen.probe.trial import Depth
from opgen.probe.vary import UNKNOWN_STRING, Varier

_LARGEST_COMBINED = 2048
_COMMON_DTYPES = 9
_MOST_REPAIRS = 24
_MOST_PARTS = 4
_LARGE_SIZES = (1_100, 70_000)
_LAYOUTS_BY_RANK = {
    1: ("gapped",),
    3: ("column-major",),
    4: ("column-major", "channels-last"),
    5: ("channels-last",),
}
_LARGEST_RESULT = 1 << 20


class Explorer:
    """`seeds` are valid cases that differ in structure, and `accepted` the edits that they take.

    `refusal` is the kernel's error if it took none of the samples.
    """

    def __init__(self, prober: Prober, guesser: Guesser) -> None:
        self.prober, self.guesser, self.rng = prober, guesser, guesser.rng
        self.finder, self.varier = Seeds(prober, guesser), Varier(guesser)
        self.seeds: list[Variation] = []
        self.accepted: dict[Edit, None] = {}
        self.refusal: str | None = None

    @property
    def _lavish(self) -> bool:
        """A Python kernel's constants give more to try, and a library has few such kernels."""
        return self.prober.is_python

    @property
    def _is_idle(self) -> bool:
        """Whether an op that declares writes has made none so far."""
        return bool(self.guesser.subject.schema.written) and not self.prober.has_seen(Kind.WRITES)

    def run(self, samples: Sequence[Case]) -> None:
        given = [Variation(case) for case in samples]
        roots = [root for root in given if self.finder.is_valid(root.base)]
        if given and not roots:
            self.refusal = self.prober.explore(given[0]).error
        if not roots:
            if (found := self.finder.first()) is None:
                return
            roots = [Variation(found)]
        roots += map(Variation, self.finder.with_optionals(roots[0].base))
        roots += map(Variation, self.finder.with_segments(roots[-1].base))
        self.seeds += roots
        for root in roots:
            self._vary(root, fully=root is roots[0] or root in given or self._lavish)
        if self._is_idle and (busy := self.finder.writing()):
            roots.insert(0, Variation(busy))
            self.seeds.insert(0, roots[0])
            self._vary(roots[0], fully=True)
        self._combine()
        self._grow(roots[0])
        self._look_past_margins()
        # Last, since a kernel that overruns a tensor without guard bands corrupts the heap.
        if not self.prober.overruns:
            for root in roots:
                everything = tuple(name for name, value in root.base.items() if specs_in(value))
                self._try(root, [Edit(Facet.LAYOUT, everything, "plain")])

    def _vary(self, root: Variation, fully: bool) -> None:
        varier, case, each = self.varier, root.base, self._lavish
        self._switch_modes(root)
        self._try(root, varier.layouts(case, each))
        self._try(root, varier.fills(case, each))
        if not fully:
            return
        for edit in varier.dtypes(case, each):
            is_common = edit.value in varier.backend.dtypes[:_COMMON_DTYPES]
            self._try(root, [edit], Depth.THOROUGH if is_common else Depth.USUAL)
        self._try(root, varier.lengths(case))
        self._try(root, varier.sizes(case, each), Depth.THOROUGH)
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
                found := self.finder.repaired(root.edited(edit), edit.names, 24)
            ):
                self.seeds.append(Variation(found))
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
                valid += self._try(seed, edit.parts()[:_MOST_PARTS], depth)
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
        self._pair_up(families)

    def _pair_up(self, families: list[list[Edit]]) -> None:
        """Pairs of edits with nothing else changed, so that neither is left to chance."""
        switches = [
            e for e in self.accepted if type(e.value) in (bool, str, int) and e.facet is Facet.VALUE
        ]
        switches.sort(key=lambda e: (not self._is_named(e), (bool, str, int).index(type(e.value))))
        others = [edit for family in families for edit in family]
        if self._lavish:
            self._try_pairs(combinations(filter(self._is_named, others), 2), 200)
            self._try_pairs(product(switches, others), 400)
            lists = (edit for edit in others if edit.facet is Facet.VALUE and is_list(edit.value))
            self._try_pairs(product(lists, (e for e in others if e.facet is Facet.LAYOUT)), 100)
            dtypes = [edit for edit in others if edit.facet is Facet.DTYPE][:_COMMON_DTYPES]
            self._try_pairs(product(dtypes, filter(_is_telling, others)), 60)
        else:
            flags = (edit for edit in switches if type(edit.value) is bool)
            self._try_pairs(product(flags, filter(_is_telling, others)), 24)

    def _try_pairs(self, pairs: Iterable[tuple[Edit, Edit]], most: int) -> None:
        for pair in islice(((a, b) for a, b in pairs if a[:2] != b[:2]), most):
            self.prober.explore(self.seeds[0].edited(*pair))

    def _is_named(self, edit: Edit) -> bool:
        """Whether it sets a flag, or a value that the kernel itself has named."""
        is_word = type(edit.value) in (int, float, str) and edit.value in self.guesser.words
        return edit.facet is Facet.VALUE and (type(edit.value) is bool or is_word)

    def _look_past_margins(self) -> None:
        """A difference that is marginal with NaN in every tensor may be plain with NaN in one."""
        seen = self.prober.seen
        for variation in [v for effect in seen if effect.marginal for v in seen[effect][:3]]:
            for edit in (edit for edit in variation.edits if edit.facet is Facet.FILL):
                rest = Variation(variation.base, tuple(e for e in variation.edits if e is not edit))
                self._try(rest, edit.parts()[:_MOST_PARTS])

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
            is_costly = (power > 1 or len(largest.shape) > 2) and not self._lavish
            if is_costly or outcome.largest * 64 > _LARGEST_RESULT:
                return
            numel, result = target, outcome.largest


def _is_telling(edit: Edit) -> bool:
    """The few edits that most often lead a kernel down another path."""
    return (edit.facet, edit.value) in (
        (Facet.LAYOUT, "gapped"),
        (Facet.BATCH, 0),
        (Facet.DTYPE, "bfloat16"),
    )


def _is_big(edit: Edit) -> bool:
    return edit.facet is Facet.SIZES and any(new > 256 for _, new in edit.value)
