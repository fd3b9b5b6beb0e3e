"""The shapes that an author writes beside parameters, as in `// [tokens, 2 * d]`."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from opgen.sources.hints.model import END, Aspect, Constraint, Quantity, Strength, Term
from opgen.sources.hints.notes import operation

_GROUP = re.compile(r"[\[(]((?:[\w\s,.*/+-]|\([\w\s*/+-]{1,60}\)){1,160})[\])]")
# What stands before a shape, and before an interval.
_ANNOUNCED = re.compile(r"(?:\b(?:shaped?|size)\W{0,4}|^\W*)$", re.IGNORECASE)
_INTERVAL = re.compile(r"\b(?:in|range|between|within|of)\W{0,3}$")
_NO_SIZES = re.compile(r"Tensor|\b(?:optional|default|torch|e\.g|i\.e)\b", re.IGNORECASE)
_ANY_SIZES = re.compile(r"\w*\.\.\.|\*\w*")
_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "/"}


class _Size(NamedTuple):
    """What a word of the documentation stands for, and how sure that is."""

    term: Term
    strength: Strength = Strength.DOCUMENTED


def documented_shapes(
    texts: Mapping[str, str], numbers: Mapping[str, Term], when: Term = True
) -> list[Constraint]:
    """What the text about each tensor argument says of its shape. It may name the `numbers`.

    Of alternatives the first is taken, as a guess.
    """
    words = {name: _Size(term) for name, term in numbers.items()}
    found: list[Constraint] = []
    sizes: list[tuple[str, _Size]] = []
    for name, text in texts.items():
        text = text.replace("][", ", ")  # As C spells an array.
        if not (group := next(_groups(text), None)):
            continue
        is_one_of_several = re.search(r"\b(?:or|if)\b", text[group.end() :])
        strength = Strength.LIKELY if is_one_of_several else Strength.DOCUMENTED
        items = [item.strip() for item in group[1].rstrip(", ").split(",")]
        is_open = bool(_ANY_SIZES.fullmatch(items[0]))
        if any(map(_ANY_SIZES.fullmatch, items[1:])):
            continue
        rank = len(items) - is_open
        has_rank = operation(">=" if is_open else "==", Quantity(name, Aspect.RANK), rank)
        found.append(Constraint(has_rank, strength))
        for at, item in enumerate(items, -len(items)):
            term: Term = Quantity(name, Aspect.SIZE, at)
            if _ANY_SIZES.fullmatch(item):
                term = operation("slice", Quantity(name, Aspect.SHAPE), 0, at + 1 or END)
            sizes.append((item, _Size(term, strength)))
    for item, size in sizes:
        if item.isidentifier() or _ANY_SIZES.fullmatch(item):
            words.setdefault(item, size)
    # A product of words that stand nowhere alone, as `B*T` may, is a word itself.
    for item, size in sizes:
        parts = re.findall(r"\w+", item)
        if all(part.isidentifier() and part not in words for part in parts):
            words.setdefault(item, size)
    found += (each for item, size in sizes if (each := _relation(item, size, words)))
    return [replace(each, when=when) for each in found]


def entries(documentation: str, names: list[str]) -> dict[str, str]:
    """What a docstring says of each name: the rest of a line that opens with it, and any sequel."""
    found = {}
    for name in names:
        opening = rf"^([ \t]*)(?::param |[-*] )?`?{re.escape(name)}`?(?: \([^()]*\))?"
        entry = rf"{opening}(?: size| shape)? ?[:=-](.*(?:\n\1[ \t]+.*)*)"
        if match := re.search(entry, documentation, re.MULTILINE):
            found[name] = " ".join(match[2].split())
    return found


def _groups(text: str) -> Iterator[re.Match[str]]:
    for group in _GROUP.finditer(text):
        before, inside = text[: group.start()], group[1]
        is_list = "," in inside and not _INTERVAL.search(before) and before[-1:] == " "
        is_prose = _NO_SIZES.search(inside) or re.search(r"\w\s+[A-Za-z]", inside)
        if (_ANNOUNCED.search(before) or is_list) and not is_prose:
            yield group


def _relation(item: str, size: _Size, words: Mapping[str, _Size]) -> Constraint | None:
    used = [words[word] for word in {item, *re.findall(r"\w+", item)} if word in words]
    strength = min(each.strength for each in (size, *used))
    if item in words:
        is_new = words[item].term != size.term
        return (
            Constraint(operation("==", size.term, words[item].term), strength) if is_new else None
        )
    try:
        node = ast.parse(item, mode="eval").body
    except SyntaxError:
        return None
    if (value := _value(node, words)) is not None:
        return Constraint(operation("==", size.term, value), strength)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        factor = _value(node.left, words) or _value(node.right, words)
        if factor:
            return Constraint(operation("==", operation("%", size.term, factor), 0), strength)
    return None


def _value(node: ast.expr, words: Mapping[str, _Size]) -> Term:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name) if name in words:
            return words[name].term
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            sides = _value(left, words), _value(right, words)
            return None if None in sides else operation(_OPERATORS[type(operator)], *sides)
    return None
