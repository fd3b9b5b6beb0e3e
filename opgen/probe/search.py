"""Find an input that a kernel accepts, led by its error messages.

A message that has not been seen before shows that a case got past an earlier check. Such cases are
kept, and changed where their message points.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from opgen.probe.build import UnbuildableError
from opgen.probe.case import (
    Case,
    TensorSpec,
    Value,
    elements,
    is_list,
    map_specs,
    specs_in,
    specs_of,
)
from opgen.probe.clues import Clues, clues_for
from opgen.probe.edits import Edit, Facet
from opgen.probe.guess import Guesser, default_of
from opgen.probe.trial import Outcome
from opgen.schema.model import Argument

_OPENING_SHAPES = ((3, 4), (4, 4), (2, 3, 4), (2, 3, 4, 4), (4,), (2, 2, 4, 4, 4), ())
_DEATH = "the process died"
MOST_ELEMENTS = 1 << 17

# Runs a case; gives None for one that has been tried, or when no more calls may be made.
Attempt = Callable[[Case], Outcome | None]


@dataclass
class _Lead:
    case: Case
    clues: Clues
    depth: int
    tries: int = 0


class Search:
    """`last_error` is the message of the case that got furthest."""

    def __init__(self, guesser: Guesser, attempt: Attempt) -> None:
        self.guesser, self.attempt, self.rng = guesser, attempt, guesser.rng
        self._names = tuple(argument.name for argument in guesser.free)
        self._furthest = 0
        self.last_error: str | None = None

    def find(self, patience: int, most: int) -> Outcome | None:
        """Give up after `patience` tries that bring no new message, or after `most` in all."""
        return self._pursue({}, self._openings(), (), patience, most)

    def repair(self, case: Case, error: str, held: Collection[str], most: int) -> Outcome | None:
        """A valid case near a refused one. Of the `held` arguments only tensors may change."""
        clues = self._clues(error, case)
        return self._pursue({clues.topic: _Lead(case, clues, 0)}, None, held, most // 2, most)

    def _pursue(
        self,
        leads: dict[str, _Lead],
        openings: Iterator[Case] | None,
        held: Collection[str],
        patience: int,
        most: int,
    ) -> Outcome | None:
        last_news = 0
        for count in range(most):
            # A kernel with a single message, whatever it is given, has little to teach.
            if count - last_news > (patience if len(leads) > 1 else patience // 2):
                break
            lead = None
            opening = count < len(_OPENING_SHAPES) and _DEATH not in leads
            if openings and (not leads or opening or count % 4 == 0):
                case = next(openings)
            else:
                lead = min(leads.values(), key=lambda lead: lead.tries / (1 + lead.depth) ** 2)
                lead.tries += 1
                case = self._changed(lead, held)
            if elements(case) > MOST_ELEMENTS:
                continue
            outcome = self.attempt(case)
            if outcome and outcome.returned:
                if is_substantial(outcome.case):
                    return outcome
            elif outcome and outcome.crash:
                # A death names nothing. Flags and optionals are what leads to other code.
                switches = (a.name for a in self.guesser.free if not a.is_tensor or a.is_optional)
                if _DEATH not in leads:
                    leads[_DEATH] = _Lead(case, Clues(_DEATH, tuple(switches)), 0)
                    if found := self._with_a_flag_flipped(case, held):
                        return found
            elif (
                outcome
                and outcome.error
                and not outcome.error.startswith(UnbuildableError.__name__)
            ):
                clues = self._clues(outcome.error, case)
                known = leads.get(clues.topic)
                if not known:
                    leads[clues.topic] = _Lead(case, clues, lead.depth + 1 if lead else 1)
                    last_news = count
                    if openings and leads[clues.topic].depth >= self._furthest:
                        self._furthest, self.last_error = leads[clues.topic].depth, outcome.error
                elif self.rng.random() < (0.3 if known is lead else 0.1):
                    # One message may stand for several conditions: drift, to meet them in turn.
                    known.case, known.clues = case, clues
        return None

    def _with_a_flag_flipped(self, case: Case, held: Collection[str]) -> Outcome | None:
        flags = [name for name in self._names if type(case[name]) is bool and name not in held]
        outcomes = (self.attempt(case | {name: not case[name]}) for name in flags[:3])
        return next((o for o in outcomes if o and o.returned and is_substantial(o.case)), None)

    def _clues(self, error: str, case: Case) -> Clues:
        return clues_for(error, case, self._names, self.guesser.backend.dtypes)

    def plain_cases(self) -> Iterator[Case]:
        guesser = self.guesser
        can_give = any(a.is_tensor and a.is_optional for a in guesser.free)
        plain = [TensorSpec(shape, form=guesser.subject.forms[0]) for shape in _OPENING_SHAPES]
        plain += [spec._replace(dtype="int64") for spec in plain[:4]]
        for model in (*plain, plain[0]._replace(layout="plain")):
            for generous in (False, True)[: 1 + can_give]:
                guesser.boldness, guesser.clues = 0.0, Clues()
                yield guesser.whole_case(model, generous)

    def _openings(self) -> Iterator[Case]:
        """Plain cases first, then bolder and bolder ones."""
        guesser, rng, forms = self.guesser, self.rng, self.guesser.subject.forms
        yield from self.plain_cases()
        while True:
            guesser.boldness, guesser.clues = rng.choice((0.2, 0.5, 0.9)), Clues()
            size = rng.choice((2, 2, 3, 4, 8, 1, 32, *guesser.sizes()[:4]))
            rank = rng.choice((1, 2, 2, 3, 3, 4, 4, 5))
            shape = (size,) * rank if size < 8 else ((2,) * 4 + (size, size))[-rank:]
            dtype = rng.choice(guesser.backend.dtypes) if rng.random() < 0.15 else "float32"
            form = rng.choice(forms) if forms[0] != "dense" or rng.random() < 0.05 else "dense"
            model = TensorSpec(shape, dtype, guesser.fill(), form=form)
            yield guesser.whole_case(model, generous=rng.random() < 0.4)

    def _changed(self, lead: _Lead, held: Collection[str]) -> Case:
        guesser, rng, case = self.guesser, self.rng, lead.case
        guesser.boldness, guesser.clues = 0.8, lead.clues
        free = [a for a in guesser.free if a.name not in held or specs_in(case[a.name])]
        named = [a for a in free if a.name in lead.clues.arguments]
        for _ in range(rng.choice((1, 1, 1, 2, 2, 3)) if free else 0):
            if not held and rng.random() < 0.2:
                case = self._changed_throughout(case, lead.clues)
                continue
            argument = rng.choice(named if named and rng.random() < 0.65 else free)
            old, new = case[argument.name], self._new_value(argument, case, lead.clues)
            if new is None and argument.name in held:
                continue
            case = case | {argument.name: new}
            if isinstance(old, TensorSpec) and isinstance(new, TensorSpec) and rng.random() < 0.35:
                case = with_peers(case, argument.name, old, new)
        return case

    def _changed_throughout(self, case: Case, clues: Clues) -> Case:
        rng, specs = self.rng, specs_of(case)
        tensors = tuple(name for name in self._names if specs_in(case[name]))
        if not tensors:
            return case
        roll = rng.random()
        if roll < (0.6 if clues.about_dtype else 0.03):
            old = rng.choice(specs).dtype
            alike = tuple(name for name in tensors if specs_in(case[name])[0].dtype == old)
            return Edit(Facet.DTYPE, alike, self._dtype(clues)).apply(case)
        if rng.random() < 0.4:
            return Edit(Facet.RANK, tensors, self._rank(clues)).apply(case)
        sizes = [size for spec in specs for size in spec.shape] or [1]
        new = self._size(clues, rng.choice(sizes))
        olds = sorted(set(sizes)) if rng.random() < 0.3 else [rng.choice(sizes)]
        names = tensors if rng.random() < 0.6 else self._names
        return Edit(Facet.SIZES, names, tuple((old, new) for old in olds)).apply(case)

    def _new_value(self, argument: Argument, case: Case, clues: Clues) -> Value:
        rng, value = self.rng, case[argument.name]
        if value is not None and (argument.default or argument.is_optional) and rng.random() < 0.15:
            return default_of(argument)
        if not specs_in(value) or rng.random() < 0.25:
            self.guesser.boldness = rng.choice((0.3, 0.8))
            return self.guesser.value(argument, case)
        if is_list(value) and rng.random() < 0.5:
            index = rng.randrange(len(value))
            item = map_specs(value[index], lambda spec: self._new_tensor(spec, case, clues))
            return (*value[:index], item, *value[index + 1 :])
        changed = self._new_tensor(specs_in(value)[0], case, clues)
        return map_specs(value, lambda spec: changed)

    def _new_tensor(self, spec: TensorSpec, case: Case, clues: Clues) -> TensorSpec:
        rng, shape = self.rng, list(spec.shape)
        forms = [f for f in (*clues.forms, *self.guesser.subject.forms) if f != spec.form]
        forms = [form for form in forms if form in self.guesser.backend.dialect.forms]
        if (forms or spec.form != "dense") and rng.random() < (0.4 if clues.forms else 0.02):
            return spec._replace(form=rng.choice((*forms, "dense")))
        if rng.random() < (0.5 if clues.about_dtype else 0.03):
            return spec._replace(dtype=self._dtype(clues))
        roll = rng.random()
        if roll < 0.15:
            return spec._replace(fill=self.guesser.fill())
        if roll < 0.17:
            return spec._replace(layout=rng.choice(("padded", "transposed", "channels-last")))
        if roll < 0.4 and clues.shapes:
            return spec._replace(shape=rng.choice(clues.shapes))
        if roll < 0.55:
            return spec._replace(shape=self.guesser.related_shape(rng.choice(specs_of(case)).shape))
        if roll < 0.75 or not shape:
            rank = self._rank(clues)
            padded = [rng.choice((2, *shape))] * rank
            kept = (shape + padded)[:rank] if rng.random() < 0.5 else (padded + shape)[len(shape) :]
            return spec._replace(shape=tuple(kept))
        wrong = [axis for axis, size in enumerate(shape) if size in clues.numbers]
        axis = rng.choice(wrong) if wrong and rng.random() < 0.7 else rng.randrange(len(shape))
        shape[axis] = self._size(clues, shape[axis])
        return spec._replace(shape=tuple(shape))

    def _dtype(self, clues: Clues) -> str:
        dtypes = self.guesser.backend.dtypes
        if clues.dtypes and self.rng.random() < 0.7:
            return self.rng.choice(clues.dtypes)
        return self.rng.choice(dtypes[: self.rng.choice((1, 3, 9, 9, None))])

    def _rank(self, clues: Clues) -> int:
        named = [number for number in clues.numbers if number <= 6]
        return self.rng.choice(
            named if named and self.rng.random() < 0.7 else (0, 1, 1, 2, 2, 3, 4, 5)
        )

    def _size(self, clues: Clues, old: int) -> int:
        named = [size for size in self.guesser.sizes() if size and size != old]
        if named and self.rng.random() < 0.65:
            return self.rng.choice(named)
        return self.rng.choice(
            (1, 2, 3, 4, 8, 16, 64, old + 1, old * 2, old * 3, old * 4, old // 2 or 1)
        )


def with_peers(case: Case, name: str, old: TensorSpec, new: TensorSpec) -> Case:
    """Change the later tensors that looked like `old` too: a check may cover several."""
    later = list(case)[list(case).index(name) + 1 :]
    changes: dict[str, Any] = {
        f: b for f, a, b in zip(old._fields, old, new, strict=True) if a != b
    }

    def follow(spec: TensorSpec) -> TensorSpec:
        return spec._replace(**changes) if spec[:2] == old[:2] else spec

    return case | {other: map_specs(case[other], follow) for other in later}


def is_substantial(case: Case) -> bool:
    """Whether a call says something about the op: it does not if all its tensors are empty."""
    specs = specs_of(case)
    return not specs or any(spec.numel for spec in specs)
