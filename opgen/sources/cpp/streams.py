"""What one function's own body queues for the device, and where it sets the device."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opgen.sources.cpp import outside
from opgen.sources.cpp.routines import Routine
from opgen.sources.cpp.syntax import nodes
from opgen.sources.cpp.syntax.expressions import expression
from opgen.sources.cpp.syntax.tokens import Fragment, is_name

# A stream is this, or the position of the parameter that holds it, or None for any other.
DEFAULT = -1
_STREAM_POSITION = 3  # In `<<<grid, block, shared, stream>>>`.
_MAX_HOPS = 4
_MAX_CONFIGURATION = 400  # Tokens.


class Queued(NamedTuple):
    """A launch, a copy or a fill, at the index `at`. `what` names it in a message."""

    at: int
    place: int
    what: str
    stream: int | None
    is_launch: bool


class Guards(NamedTuple):
    """The ranges of tokens in which the device is set. `outlasts` says that it stays so."""

    starts: list[int]
    ends: list[int]
    outlasts: bool

    def covers(self, at: int) -> bool:
        before = bisect_right(self.starts, at)
        return bool(before) and at < self.ends[before - 1]


def queued(routine: Routine) -> Iterator[Queued]:
    body, tokens = routine.body, routine.body.tokens
    marks = {"<<<", "thrust", *filter(outside.queuing, set(body.texts))}
    for at in [at for at, text in enumerate(body.texts, body.start) if text in marks]:
        text = tokens.texts[at]
        if text == "<<<" and (configuration := _configuration(body, at)):
            name = tokens.name_before(at)
            what = f"launches `{tokens.texts[name]}`" if is_name(tokens.texts[name]) else "launches"
            stream = _stream_at(configuration, _STREAM_POSITION, routine)
            yield Queued(at, tokens.places[name], what, stream, is_launch=True)
        elif tokens.texts[at + 1] == "(" and (known := outside.queuing(text)):
            is_launch, positions = known
            arguments = tokens.inside(at + 1).split()
            stream = _stream_at(arguments, positions[0], routine) if positions else None
            yield Queued(at, tokens.places[at], f"calls `{text}`", stream, is_launch)
        elif tokens.texts[at - 1 : at + 4] == ["(", "thrust", "::", "device", ","]:
            name = tokens.name_before(at - 1)
            what = f"calls Thrust's `{tokens.texts[name]}`"
            yield Queued(at, tokens.places[name], what, DEFAULT, is_launch=True)


def _configuration(body: Fragment, opening: int) -> list[Fragment]:
    """What stands between `<<<` and `>>>`."""
    tokens, at = body.tokens, opening + 1
    while at < min(body.stop, opening + _MAX_CONFIGURATION) and tokens.texts[at] != ";":
        if tokens.texts[at : at + 4] == [">", ">", ">", "("]:
            return Fragment(tokens, opening + 1, at).split()
        at = tokens.ends.get(at, at) + 1
    return []


def _stream_at(arguments: Sequence[Fragment], position: int, routine: Routine) -> int | None:
    if position < len(arguments):
        return stream_of(arguments[position], routine)
    # A macro from outside, or a pack, may stand for several.
    if len(arguments) < 2 or any(each.last == "..." for each in arguments):
        return None
    # So `if (stream) k<<<..., stream>>>(); else k<<<...>>>();` is as the caller has it.
    for at, parameter in enumerate(routine.parameters):
        if outside.is_a("streams", "type", parameter.type.name) and routine.tests(parameter.name):
            return at
    return DEFAULT


def stream_of(node: nodes.Expression, routine: Routine, hops: int = _MAX_HOPS) -> int | None:
    """The stream that an expression stands for."""
    match expression(node) if hops else None:
        case nodes.LiteralExpr("0"):
            return DEFAULT
        case nodes.Name(name) | nodes.CallExpr(nodes.Name(name)) if outside.is_a(
            "streams", "default", name
        ):
            return DEFAULT
        case nodes.Cast(_, inner) | nodes.CallExpr(
            nodes.MemberExpr(inner, nodes.Name("stream")), []
        ):
            return stream_of(inner, routine, hops - 1)
        case nodes.CallExpr(nodes.Name(name), [inner]) if outside.is_a("streams", "type", name):
            return stream_of(inner, routine, hops - 1)
        case nodes.Name(name, ()) if variable := routine.local(name):
            return _held(variable, routine, hops)
    return None


def _held(variable: nodes.VarDecl, routine: Routine, hops: int) -> int | None:
    """The stream in a parameter that is never changed, or in a local that is set only once."""
    values = routine.assigned(variable.name)
    if variable.name in routine.lent:
        return None
    if variable in routine.parameters:
        return None if values else routine.parameters.index(variable)
    if len(values) != (0 if variable.is_constructed else 1) or variable.value is None:
        return None
    return stream_of(variable.value, routine, hops - 1)


def guarded(routine: Routine, setting: Sequence[int]) -> Guards:
    """Where the body has set the device. `setting` are the calls of functions that leave it set."""
    body = routine.body
    words = {word for word in set(body.texts) if outside.sets_device(word)}
    ranges, blocks = [(at, body.stop) for at in setting], [body.stop]
    outlasts = bool(setting) or _hands_on_a_guard(routine, words)
    for at, text in enumerate(body.texts if words else (), body.start):
        if text == "{":
            blocks.append(body.tokens.ends[at])
        elif at == blocks[-1]:
            blocks.pop()
        elif text in words and outside.is_a("devices", "setter", text):
            ranges.append((at, body.stop))
            outlasts = True
        elif text in words and not _is_temporary(body, at):
            ranges.append((at, blocks[-1]))
    starts, ends = list[int](), list[int]()
    for start, end in sorted(ranges):
        starts.append(start)
        ends.append(max([end, *ends[-1:]]))
    return Guards(starts, ends, outlasts)


def _hands_on_a_guard(routine: Routine, words: set[str]) -> bool:
    """Whether it returns a guard, or constructs an object that has one as a member."""
    if classes := routine.program.classes.get(routine.name):
        members = re.findall(r"\w+", "".join(text for each in classes for text in each.skeleton))
        return any(outside.is_a("devices", "guard", word) for word in members)
    returned = routine.return_type.texts if routine.return_type else []
    return any(map(outside.sets_device, returned)) or bool(words and "auto" in returned)


def _is_temporary(body: Fragment, at: int) -> bool:
    """Whether a guard has no name, as in `c10::cuda::CUDAGuard(x.device());`, and so ends there."""
    texts, start = body.tokens.texts, body.tokens.name_start(at)
    is_macro = texts[at].isupper()
    return texts[at + 1] in ("(", "{") and texts[start - 1] in (";", "{", "}") and not is_macro
