"""What a call does whose source is not in the files."""

import re
from dataclasses import replace
from typing import NamedTuple

from opgen.sources.python.tracing import effects
from opgen.sources.python.tracing.arguments import CallArguments
from opgen.sources.python.tracing.facts import INTEGER, UNKNOWN, Fact, Holder, InputAlias, distinct
from opgen.sources.python.tracing.guards import UNKNOWN_GUARD

_FIRST_PARAMETERS = ("pointer", "base", "input", "tensor")
_AXIS = re.compile(r"[^\W\d]\w*|\.\.\.")
_TRITON_LIBRARIES = ("tl", "triton")
_ARRAY_LIBRARIES = ("torch", "numpy", "cupy")


class Outcome(NamedTuple):
    """What a call gives, and the aliases that it writes."""

    result: Fact = UNKNOWN
    written: tuple[InputAlias, ...] = ()


def call_function(function: str, call: CallArguments, depth: int) -> Outcome:
    """Apply the function that has this dotted name. `depth` counts the conditions round it."""
    library, name = function.partition(".")[0], function.rpartition(".")[2]
    if library == function:
        return Outcome(_builtin(name, call))
    if destinations := effects.destinations(function):
        givens = filter(None, (call.get(*destination) for destination in destinations))
        return Outcome(written=tuple(alias for given in givens for alias in given.fact.tensors))
    if _is_out_a_destination(name) and (out := call.keywords.get("out")):
        return Outcome(out.fact, out.fact.tensors)
    first = next(filter(None, (call.get(0, keyword) for keyword in _FIRST_PARAMETERS)), None)
    if not first:
        return Outcome()
    if function.endswith(("TensorDescriptor", "TensorDescriptor.from_tensor")):
        return Outcome(first.fact.mapped(lambda alias: replace(alias, holder=Holder.POINTER)))
    if library in _TRITON_LIBRARIES and name == "where":
        arms = (alias for given in call.positional[1:] for alias in given.fact.aliases)
        return Outcome(Fact(distinct(alias.only_if([UNKNOWN_GUARD], depth) for alias in arms)))
    if function == "einops.rearrange":
        return Outcome(_result(_as_rearranged(call), first.fact, call))
    if function.startswith("torch.ops.aten."):
        name = function.split(".")[3]
    elif library not in (*_ARRAY_LIBRARIES, *_TRITON_LIBRARIES) or ".ops." in function:
        return Outcome()
    inplace = call.keywords.get("inplace")
    always = bool(inplace and inplace.fact.truth)
    # A function of NumPy is not its method: `numpy.sort(a)` leaves `a` as it was.
    tensors = () if library in ("numpy", "cupy") else first.fact.tensors
    written = [a for a in tensors if always or (not a.is_numpy and effects.writes(name, a))]
    fact = first.fact
    if library == "numpy":
        fact = fact.mapped(lambda alias: replace(alias, is_numpy=True))
    return Outcome(_result(name, fact, call), tuple(written))


def call_method(name: str, receiver: Fact, call: CallArguments) -> Outcome:
    """Apply a method of a tensor, an array or a pointer."""
    written = tuple(alias for alias in receiver.aliases if effects.writes(name, alias))
    return Outcome(_result(name, receiver, call), written)


def _is_out_a_destination(function: str) -> bool:
    """A class only keeps its `out`, and a backward pass reads the result of the forward pass."""
    return function.islower() and {"backward", "bwd"}.isdisjoint(function.split("_"))


def _as_rearranged(call: CallArguments) -> str:
    """The method that does what this `rearrange` does. Axes that move and merge are copied."""
    given = call.get(1, "pattern")
    if not (given and given.fact.constant):
        return "clone"
    before, _, after = str(given.fact.constant[0]).partition("->")
    if _AXIS.findall(before) == _AXIS.findall(after):
        return "reshape"
    return "clone" if "(" in after else "permute"


def _builtin(name: str, call: CallArguments) -> Fact:
    facts = [given.fact for given in call.positional]
    if name == "dict" and not facts:
        return Fact.of_fields({key: given.fact for key, given in call.keywords.items()})
    if not facts:
        return UNKNOWN
    match name:
        case "list" | "tuple":
            return Fact(facts[0].aliases, items=facts[0].items)
        case "reversed":
            return Fact(facts[0].aliases, items=facts[0].items and facts[0].items[::-1])
        case "enumerate":
            return Fact(items=(Fact(items=(INTEGER, facts[0].element())),))
        case "zip":
            return Fact(items=(Fact(items=tuple(fact.element() for fact in facts)),))
    return UNKNOWN


def _result(name: str, receiver: Fact, call: CallArguments) -> Fact:
    aliases = Fact(receiver.aliases).mapped(lambda alias: effects.result(name, alias))
    # NumPy copies to change the order, as in `a.ravel("F")`.
    constants = (given.fact.constant for given in call.positional)
    if ("F",) in constants or call.keywords.keys() & {"order", "copy"}:
        return aliases.mapped(lambda alias: None if alias.is_numpy else alias)
    return aliases
