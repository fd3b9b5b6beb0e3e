"""Stages that propose first inputs, from nothing."""

from collections.abc import Iterator
from itertools import islice, product

from opgen.fuzz.context import Context
from opgen.fuzz.corpus import Entry
from opgen.fuzz.stages.base import Batches, Phase, Stage, batched, is_origin
from opgen.inputs.case import Case, TensorSpec
from opgen.inputs.generator import SEARCH_FILLS
from opgen.inputs.mutators import KERNEL_SIZES

_PLAIN_SHAPES = ((3, 4), (4, 4), (2, 3, 4), (2, 3, 4, 4), (4,), (2, 2, 4, 4, 4), ())
_BOLDNESS = (0.2, 0.5, 0.9)
_SIZES, _RANKS = (2, 2, 3, 4, 4, 1, *KERNEL_SIZES[:3]), (1, 2, 2, 3, 3, 4, 4, 5)
_ODDS_OF_ANY_DTYPE, _ODDS_OF_ANY_LAYOUT, _ODDS_OF_OPTIONALS = 0.15, 0.05, 0.4
_LARGEST_CUBE = 4
_MOST_RANKED = 900


def plain_cases(context: Context) -> Iterator[Case]:
    domain = context.domain
    has_optionals = any(a.is_tensor and a.is_optional for a in domain.free)
    models = [TensorSpec(shape, layout=domain.layouts[0]) for shape in _PLAIN_SHAPES]
    models += [model._replace(dtype="int64") for model in models[:4]]
    for model in (*models, models[0]._replace(strides="plain")):
        for with_optionals in (False, True)[: 1 + has_optionals]:
            yield context.generator.case(model, with_optionals)


def _plain(entry: Entry, context: Context) -> Batches:
    """The likeliest value of each argument, around a tensor of each rank."""
    return batched(plain_cases(context), 1)


def _borrowed(entry: Entry, context: Context) -> Batches:
    """Calls that similar ops accepted, completed with the arguments that only this one has."""

    def completed(borrowed: Case) -> Case:
        case = context.generator.case(TensorSpec(_PLAIN_SHAPES[0])) | borrowed
        for argument in context.domain.free:
            if argument.name not in borrowed and not argument.default and not argument.is_optional:
                case[argument.name] = context.generator.value(argument, case)
        return case

    return batched(map(completed, context.borrowed), 1)


def _random(entry: Entry, context: Context) -> Batches:
    domain, rng = context.domain, context.generator.rng

    def draw() -> Case:
        generator = context.generator.bolder(rng.choice(_BOLDNESS))
        size, rank = rng.choice((*_SIZES, *generator.sizes()[:4])), rng.choice(_RANKS)
        # Equal sizes meet most checks that relate them. Large ones are for the last dimension.
        shape = (
            (size,) * rank
            if size <= _LARGEST_CUBE
            else (*[2] * 4, *rng.choice(((size,), (size, size))))[-rank:]
        )
        dtype = rng.choice(domain.dtypes) if rng.random() < _ODDS_OF_ANY_DTYPE else "float32"
        is_dense = domain.layouts[0] == "dense" and rng.random() > _ODDS_OF_ANY_LAYOUT
        layout = "dense" if is_dense else rng.choice(domain.layouts)
        model = TensorSpec(shape, dtype, rng.choice(SEARCH_FILLS), layout=layout)
        return generator.case(model, with_optionals=rng.random() < _ODDS_OF_OPTIONALS)

    return batched(iter(draw, None))


def _ranks(entry: Entry, context: Context) -> Batches:
    """For a kernel with one message for all checks. If all sizes are equal, ranks decide."""
    case = next(plain_cases(context))
    tensors = {n: s for n in context.domain.names if isinstance(s := case[n], TensorSpec)}
    cases = (
        case
        | {
            n: s._replace(shape=(4,) * rank)
            for (n, s), rank in zip(tensors.items(), ranks, strict=True)
        }
        for highest in (2, 3, 4)
        for ranks in product(range(1, highest + 1), repeat=len(tensors))
    )
    return batched(islice(cases, _MOST_RANKED))


BORROWED = Stage("borrowed", Phase.SEED, is_origin, _borrowed)
PLAIN = Stage("plain", Phase.SEED, is_origin, _plain)
RANDOM = Stage("random", Phase.SEARCH, is_origin, _random, weight=12)
RANK_GRID = Stage("rank grid", Phase.SEARCH, is_origin, _ranks, weight=3)
