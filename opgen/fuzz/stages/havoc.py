"""The stage that searches at random: from nothing, and where a rejected case's error points."""

from collections.abc import Callable

from opgen.dtypes import is_integer
from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_origin, is_rejected
from opgen.inputs.case import (
    Case,
    TensorSpec,
    Value,
    is_list,
    map_specs,
    specs_in,
    with_rank,
    with_size,
    with_spec,
)
from opgen.inputs.domain import default_of
from opgen.inputs.edits import Edit, Facet
from opgen.inputs.generator import SEARCH_FILLS
from opgen.inputs.mutators import KERNEL_SIZES, retyped, with_peers
from opgen.schema.model import Argument

_CHANGES = (1, 1, 1, 2, 2, 3)
_INDEX_FILLS = ("zeros", "ones", "unit", "ascending", "counting", "positive", "descending")
_RANKS = (0, 1, 1, 2, 2, 3, 4, 5)
# How often it changes all tensors at once, follows the message, takes like arguments along, makes
# a value up anew, goes back to a default, and changes one item of a list alone.
_THROUGHOUT, _AS_TOLD, _WITH_PEERS, _ANEW, _DEFAULT, _ONE_ITEM = 0.2, 0.7, 0.35, 0.25, 0.15, 0.5
# How often a new case has any dtype, any layout, and its optional tensors.
_ANY_DTYPE, _ANY_LAYOUT, _OPTIONALS = 0.15, 0.05, 0.4
_SIZES, _LARGEST_CUBE = (2, 2, 3, 4, 4, 1, *KERNEL_SIZES[:3]), 4


def _havoc(entry: Entry, context: Context) -> Batches:
    # The entry may drift to another case with the same error, so it is read anew each time.
    return batched(iter(lambda: _Havoc(entry, context).case(), None))


def _restart(entry: Entry, context: Context) -> Batches:
    return batched(iter(lambda: _new_case(context), None))


def _new_case(context: Context) -> Case:
    """Equal sizes meet most checks that relate them. Large ones are for the last dimensions."""
    domain, rng = context.domain, context.generator.rng
    generator = context.generator.bolder(rng.choice((0.2, 0.5, 0.9)))
    size, rank = rng.choice((*_SIZES, *generator.sizes()[:4])), rng.choice((1, 2, 2, 3, 3, 4, 4, 5))
    shape = with_rank((size,) * (rank if size <= _LARGEST_CUBE else rng.choice((1, 2))), rank)
    dtype = rng.choice(domain.dtypes) if rng.random() < _ANY_DTYPE else "float32"
    is_dense = domain.layouts[0] == "dense" and rng.random() > _ANY_LAYOUT
    layout = "dense" if is_dense else rng.choice(domain.layouts)
    model = TensorSpec(shape, dtype, rng.choice(SEARCH_FILLS), layout=layout)
    return generator.case(model, with_optionals=rng.random() < _OPTIONALS)


class _Havoc:
    def __init__(self, entry: Entry, context: Context) -> None:
        self.entry, self.clues, self.context = entry, entry.clues, context
        self.domain, self.rng = context.domain, context.generator.rng
        self.generator = context.generator.bolder(self.rng.choice((0.3, 0.8)), self.clues)

    def case(self) -> Case:
        case, rng, held = (
            self.entry.case,
            self.rng,
            self.entry.goal.values if self.entry.goal else (),
        )
        free = [argument for argument in self.domain.free if argument.name not in held]
        named = [argument for argument in free if argument.name in self.clues.arguments]
        for _ in range(rng.choice(_CHANGES) if free else 0):
            if self._chance(_THROUGHOUT) and (inputs := self.domain.inputs(case)):
                case = self._throughout(case, inputs).apply(case)
                continue
            argument = rng.choice(named if named and self._chance(_AS_TOLD) else free)
            value = self._value(argument, case)
            has_peers = argument.is_tensor and self._chance(_WITH_PEERS)
            case = (
                with_peers(case, argument.name, value)
                if has_peers
                else case | {argument.name: value}
            )
        return case

    def _chance(self, odds: float) -> bool:
        return self.rng.random() < odds

    def _throughout(self, case: Case, inputs: tuple[str, ...]) -> Edit:
        rng, weights = self.rng, (30 if self.clues.about_dtype else 1, 8, 12)
        (facet,) = rng.choices((Facet.DTYPE, Facet.RANK, Facet.SIZES), weights)
        if facet is Facet.DTYPE:
            return Edit(facet, rng.choice(self.domain.alike(case)), self._dtype())
        if facet is Facet.RANK:
            return Edit(facet, inputs, self._rank())
        sizes = self.domain.sizes(case) or [1]
        olds = rng.choice((sizes, [rng.choice(sizes)], [rng.choice(sizes)]))
        new = self._size(rng.choice(olds), case)
        return Edit(
            facet, rng.choice((inputs, self.domain.names)), tuple((old, new) for old in olds)
        )

    def _value(self, argument: Argument, case: Case) -> Value:
        value = case[argument.name]
        if (
            value is not None
            and (argument.default or argument.is_optional)
            and self._chance(_DEFAULT)
        ):
            return default_of(argument)
        if not specs_in(value) or self._chance(_ANEW):
            return self.generator.value(argument, case)
        if is_list(value) and self._chance(_ONE_ITEM):
            index = self.rng.randrange(len(value))
            item = map_specs(value[index], lambda spec: self._tensor(argument.name, spec, case))
            return (*value[:index], item, *value[index + 1 :])
        return with_spec(value, self._tensor(argument.name, specs_in(value)[0], case))

    def _tensor(self, name: str, spec: TensorSpec, case: Case) -> TensorSpec:
        rng, clues, domain = self.rng, self.clues, self.domain
        layouts = [n for n in (*clues.layouts, *domain.layouts) if n in domain.buildable]
        fills = _INDEX_FILLS if is_integer(spec.dtype) else (*SEARCH_FILLS, "large")
        # Each move with its weight.
        moves: tuple[tuple[float, Callable[[], TensorSpec]], ...] = (
            (
                14 if clues.layouts else 0.4,
                lambda: spec._replace(layout=rng.choice((*layouts, "dense"))),
            ),
            (20 if clues.about_dtype else 1, lambda: retyped(spec, self._dtype())),
            (3, lambda: spec._replace(fill=rng.choice(fills))),
            (1, lambda: rng.choice([spec, *self.context.mutator.segmentations(name, case)])),
            (
                0.4,
                lambda: spec._replace(
                    strides=rng.choice(("padded", "transposed", "channels-last"))
                ),
            ),
            (4 if clues.shapes else 0, lambda: spec._replace(shape=rng.choice(clues.shapes))),
            (
                4,
                lambda: spec._replace(
                    shape=self.generator.related_shape(rng.choice(domain.specs(case)).shape)
                ),
            ),
            (4, lambda: self._with_rank(spec)),
            (6 if spec.shape else 0, lambda: self._with_size(spec, case)),
        )
        ((_, move),) = rng.choices(moves, [weight for weight, _ in moves])
        return move()

    def _with_rank(self, spec: TensorSpec) -> TensorSpec:
        rank, shape = self._rank(), spec.shape
        padding = (self.rng.choice((2, *shape)),) * rank
        return spec._replace(
            shape=self.rng.choice(((shape + padding)[:rank], (padding + shape)[len(shape) :]))
        )

    def _with_size(self, spec: TensorSpec, case: Case) -> TensorSpec:
        quoted = [axis for axis, size in enumerate(spec.shape) if size in self.clues.numbers]
        axis = self.rng.choice(
            quoted if quoted and self._chance(_AS_TOLD) else range(len(spec.shape))
        )
        return spec._replace(shape=with_size(spec.shape, axis, self._size(spec.shape[axis], case)))

    def _dtype(self) -> str:
        if self.clues.dtypes and self._chance(_AS_TOLD):
            return self.rng.choice(self.clues.dtypes)
        return self.rng.choice(self.domain.dtypes[: self.rng.choice((1, 3, 9, 9, None))])

    def _rank(self) -> int:
        named = self.clues.ranks or [n for n in self.clues.numbers if n <= max(_RANKS) + 1]
        return self.rng.choice(named if named and self._chance(_AS_TOLD) else _RANKS)

    def _size(self, old: int, case: Case) -> int:
        named = [size for size in self.generator.sizes() if size and size != old]
        if named and self._chance(_AS_TOLD):
            return self.rng.choice(named)
        near = (old + 1, max(old - 1, 1), old * 2, old * 3, old * 4, old // 2 or 1)
        return self.rng.choice((1, 2, 3, 4, *near, *KERNEL_SIZES[:3], *self.domain.sizes(case)))


HAVOC = Stage("havoc", Phase.SEARCH, is_rejected, _havoc)
RESTART = Stage("restart", Phase.SEARCH, is_origin, _restart, weight=12)
