"""A parser for the schema grammar of PyTorch's runtime."""

import re
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

from opgen.schema import lexer
from opgen.schema.cursor import Cursor, SchemaError
from opgen.schema.model import (
    Alias,
    Argument,
    Constant,
    Default,
    ListOf,
    Named,
    OptionalOf,
    Schema,
    Symbol,
    Type,
    annotated,
    innermost,
    required,
)
from opgen.schema.vocabulary import (
    CLASS_PREFIX,
    CONTAINERS,
    DICT_KEYS,
    DTYPE_SYMBOLS,
    OPAQUE,
    RESERVED_NAMES,
    RESPELLINGS,
    SYMBOLS,
    TYPES,
    is_type_variable,
)

__all__ = ["MAX_SCHEMA_LENGTH", "SchemaError", "parse_schema"]

MAX_SCHEMA_LENGTH = 32_000
MAX_TYPE_DEPTH = 32
_MAX_SIZE_DIGITS = 4
_MAX_INTEGER_DIGITS = 21  # More than 64 bits hold. Python refuses to convert thousands of digits.
_ESCAPES = {"n": "\n", "t": "\t", "a": "\a", "b": "\b", "f": "\f", "v": "\v", "\n": ""}
_TYPES_BY_LOWER_CASE = {name.lower(): name for name in TYPES}
_PLAIN_TYPES = {name: Named(name) for name in TYPES}
_TYPE_SUFFIXES = frozenset("(![?")
_LIST_DEFAULT_ELEMENTS = {"int", "SymInt", "float", "complex", "bool"}
_NO_NAMES, _NO_OVERLOADS = lexer.KEYWORDS | RESERVED_NAMES, lexer.KEYWORDS | {"default"}
_REGULAR = re.compile(
    r"(?!.*\#)(?P<name>(?!\d)\w++)(?:\.(?P<overload>(?!\d|__)\w++))?"
    r"\((?P<arguments>(?:[^)]++|\)(?! -> ))*+)\) -> (?:\((?P<results>.*)\)|(?P<result>[^(,][^,]*))",
    re.ASCII | re.DOTALL,
)


def parse_schema(text: str, *, builtin: bool = False) -> Schema:
    """Parse a declaration. `builtin` admits what only the runtime prints, such as `t[]`."""
    if len(text) > MAX_SCHEMA_LENGTH:
        message = f"the schema is longer than the limit of {MAX_SCHEMA_LENGTH:,} characters"
        raise SchemaError(message, MAX_SCHEMA_LENGTH, MAX_SCHEMA_LENGTH + 1)
    return _of_regular(text) or _Parser(text, builtin).schema()


def _of_regular(text: str) -> Schema | None:
    """The schema, if it is sound and is spaced as torch prints it.

    A library repeats a few hundred items thousands of times, so each is parsed only once.
    """
    found = _REGULAR.fullmatch(text)
    if not found or found["name"] in _NO_NAMES or found["overload"] in _NO_OVERLOADS:
        return None
    try:
        arguments = _items(found, "arguments", _lone_argument)
        returns = _items(found, "result" if found["result"] else "results", _lone_result)
    except SchemaError:
        return None
    for before, argument in pairwise(arguments):
        if before.default and not (argument.default or argument.keyword_only):
            return None
    return Schema(found["name"], found["overload"] or "", arguments, returns)


def _items(
    found: re.Match[str], group: str, parse: Callable[[str], Argument]
) -> tuple[Argument, ...]:
    items, start, keyword_only = [], found.start(group), False
    for text in found[group].split(", ") if found[group] else ():
        if text == "*" and group == "arguments":
            keyword_only = True
        else:
            items.append(parse(text).placed(start, keyword_only))
        start += len(text) + 2
    return tuple(items)


@lru_cache(maxsize=4096)
def _lone_argument(text: str) -> Argument:
    parser = _Parser(text, builtin=False)
    return parser.ended(parser.argument(keyword_only=False))


@lru_cache(maxsize=1024)
def _lone_result(text: str) -> Argument:
    parser = _Parser(text, builtin=False)
    return parser.ended(parser.result())


class _Parser(Cursor):
    def __init__(self, text: str, builtin: bool) -> None:
        super().__init__(text)
        self.builtin = builtin

    def schema(self) -> Schema:
        namespace, name = "", self.name("the op's name")
        if self.skip(":"):
            self.expect(":")
            namespace, name = name, self.name("the op's name")
        if name in RESERVED_NAMES and not self.builtin:
            raise self.error(
                f"`{name}` cannot name an op, since `torch.ops` has that attribute", self.at - 1
            )
        overload = ""
        if self.skip("."):
            overload = self.name("an overload name")
            if overload == "default" or overload.startswith("__"):
                raise self.error(f"`{overload}` cannot be the name of an overload", self.at - 1)
        arguments, varargs = self.arguments()
        self.expect("->")
        returns, varreturns = self.returns()
        if self.tokens[self.at] != lexer.END:
            hint = "; several results go in `(...)`" if self.tokens[self.at] == "," else ""
            raise self.unexpected("the end of the schema", hint)
        return Schema(name, overload, arguments, returns, namespace, varargs, varreturns)

    def arguments(self) -> tuple[tuple[Argument, ...], bool]:
        arguments: list[Argument] = []
        keyword_only = varargs = has_default = False
        for _ in self.items("(", ")"):
            if varargs:
                raise self.error("`...` must be the last argument")
            token = self.tokens[self.at]
            if token == "*":
                keyword_only = self.skip("*")
            elif token == "...":
                if has_default:
                    raise self.error("`...` cannot follow an argument with a default")
                varargs = self.skip("...")
            else:
                argument = self.argument(keyword_only)
                is_gap = has_default and not (argument.default or keyword_only)
                if is_gap and not isinstance(argument.type, ListOf):
                    message = f"`{argument.name}` has no default, but follows an argument with one"
                    raise SchemaError(message, argument.start, argument.end)
                has_default = has_default or argument.default is not None
                arguments.append(argument)
        return tuple(arguments), varargs

    def argument(self, keyword_only: bool) -> Argument:
        start = self.offsets[self.at]
        type_, type_end = self.sized_type()
        name = self.name("the argument's name")
        default = self.default(type_) if self.tokens[self.at] == "=" else None
        return Argument(name, type_, default, keyword_only, start, type_end, self.last_end())

    def returns(self) -> tuple[tuple[Argument, ...], bool]:
        results: list[Argument] = []
        varreturns = False
        for _ in self.items("(", ")") if self.tokens[self.at] == "(" else [None]:
            if varreturns:
                raise self.error("`...` must be the last result")
            if self.skip("..."):
                varreturns = True
                continue
            results.append(self.result())
        return tuple(results), varreturns

    def result(self) -> Argument:
        start = self.offsets[self.at]
        type_, type_end = self.sized_type()
        name = self.name("a name") if lexer.is_name(self.tokens[self.at]) else ""
        return Argument(name, type_, None, False, start, type_end, self.last_end())

    def ended(self, item: Argument) -> Argument:
        """The item, if it was the whole text."""
        self.expect(lexer.END)
        return item

    def sized_type(self) -> tuple[Type, int]:
        """A type as an argument has it, and its end. Only here may a list have a size."""
        at, token = self.at, self.tokens[self.at]
        if token in _PLAIN_TYPES and self.tokens[at + 1] not in _TYPE_SUFFIXES:  # Most are so.
            self.at += 1
            return _PLAIN_TYPES[token], self.offsets[at] + len(token)
        type_ = self.type()
        if self.skip("["):
            token = self.tokens[self.at]
            if not (token.isascii() and token.isdigit() and len(token) <= _MAX_SIZE_DIGITS):
                raise self.unexpected("a size or `]`")
            self.at += 1
            self.expect("]")
            type_ = ListOf(type_, int(token), self.alias())
            if self.skip("?"):
                type_ = OptionalOf(type_)
        return type_, self.last_end()

    def type(self, depth: int = 0) -> Type:
        if depth > MAX_TYPE_DEPTH:
            raise self.error(f"types nest more than {MAX_TYPE_DEPTH} deep")
        type_: Type = self.named_type(depth)
        for _ in range(MAX_TYPE_DEPTH):
            if self.tokens[self.at] == "[" and self.tokens[self.at + 1] == "]":
                self.at += 2
                type_ = ListOf(type_, None, self.alias())
            elif self.skip("?"):
                if self.tokens[self.at - 2] in ("None", "NoneType"):
                    raise self.error("`None` cannot be made optional", self.at - 1)
                if self.tokens[self.at] in ("!", "("):
                    at = self.at
                    type_ = annotated(type_, self.alias())
                    # The runtime prints `Tensor(a!)?[]` as `Tensor?(a!)[]`, but does not read that.
                    if not (self.builtin and self.tokens[self.at] == "["):
                        raise self.error(f"the annotation goes before `?`; write `{type_}?`", at)
                type_ = OptionalOf(type_)
            else:
                return type_
        raise self.error(f"types nest more than {MAX_TYPE_DEPTH} deep")

    def named_type(self, depth: int) -> Named:
        first, token = self.at, self.tokens[self.at]
        if token in TYPES:
            self.at += 1
            alias = self.alias()
            return Named(token, alias) if alias else _PLAIN_TYPES[token]
        if token == "(":
            return Named("", None, tuple(self.type(depth + 1) for _ in self.items("(", ")")))
        name = self.name("a type")
        if name in CONTAINERS:
            parameters = tuple(self.type(depth + 1) for _ in self.items("(", ")"))
            wanted = CONTAINERS[name] or max(len(parameters), 1)
            if len(parameters) != wanted:
                raise self.error(f"`{name}` takes {wanted} type parameter(s)", first)
            if name == "Dict" and not _is_dict_key(parameters[0]):
                raise self.error(f"`{parameters[0]}` cannot be the key of a `Dict`", first + 2)
            return Named(name, self.alias(), parameters)
        if name == "__torch__":
            name = self.dotted(name)
            if not name.startswith(CLASS_PREFIX) or name.count(".") != 4:
                raise self.error(f"a class is named `{CLASS_PREFIX}NAMESPACE.NAME`", first)
        elif self.tokens[self.at] == ".":  # An opaque type, registered under its Python name.
            name = self.dotted(name)
            last = name.rpartition(".")[2]
            if last in TYPES or not last.lstrip("_")[:1].isupper():
                raise self.error(f"unknown type `{name}`{_suggestion(last)}", first)
        elif not (self.builtin and (is_type_variable(name) or name == OPAQUE)):
            is_qualified = self.tokens[self.at : self.at + 2] == [":", ":"]
            meant = self.tokens[self.at + 2] if is_qualified else name
            shown = f"{name}::{meant}" if is_qualified else name
            raise self.error(f"unknown type `{shown}`{_suggestion(meant)}", first)
        return Named(name, self.alias())

    def dotted(self, name: str) -> str:
        """The rest of a class's dotted name, whose first part has been read."""
        while self.skip("."):
            name += "." + self.name("a class name")
        return name

    def alias(self) -> Alias | None:
        if self.skip("!"):
            return Alias(writes=True)
        if not self.skip("("):
            return None
        sets, writes = self.alias_sets(), self.skip("!")
        after = self.alias_sets() if self.skip("->") else ()
        self.expect(")")
        return Alias(sets, writes, after)

    def alias_sets(self) -> tuple[str, ...]:
        sets: list[str] = []
        while not sets or self.skip("|"):
            sets.append("*" if self.skip("*") else self.name("an alias set such as `a`"))
        return tuple(sets)

    def default(self, type_: Type) -> Default:
        self.expect("=")
        start = self.offsets[self.at]
        value = self.default_value(type_)
        return Default(self.text[start : self.last_end()], value)

    def default_value(self, type_: Type) -> Constant | tuple[Constant, ...]:
        name, token = innermost(type_).name, self.tokens[self.at]
        if isinstance(type_, ListOf):
            if not isinstance(type_.element, Named) or name not in _LIST_DEFAULT_ELEMENTS:
                raise self.error("only a list of int, float, complex or bool can have a default")
            if type_.size is not None and token != "[":
                return (self.constant(name),) * type_.size
            return tuple(self.constant(name) for _ in self.items("[", "]"))
        if isinstance(type_, Named):
            if name in ("Tensor", "Generator", "ConstQuantizerPtr") and token != "None":
                raise self.unexpected("`None`")
            if name == "Device" and not lexer.is_string(token):
                raise self.unexpected('a string such as "cpu"')
            if type_.parameters or name.startswith(CLASS_PREFIX) or name in ("None", "NoneType"):
                raise self.error(f"an argument of type `{type_}` cannot have a default")
        value, inner = self.constant(name), required(type_)
        if isinstance(inner, ListOf) and inner.size and value is not None:
            return (value,) * inner.size
        return value

    def constant(self, type_name: str) -> Constant:
        token = self.tokens[self.at]
        if token == "-" or lexer.is_number(token):
            return self.number()
        value: Constant
        if token in ("True", "False", "None"):
            value = None if token == "None" else token == "True"
        elif lexer.is_string(token):
            value = re.sub(r"\\([0-7]{3}|.)", _unescape, token[1:-1], flags=re.DOTALL)
        elif token in SYMBOLS or (type_name == "ScalarType" and token in DTYPE_SYMBOLS):
            value = Symbol(token)
        else:
            raise self.unexpected("a default value", _suggestion(token))
        self.at += 1
        return value

    def number(self) -> int | float | complex:
        sign = "-" if self.skip("-") else ""
        token = self.tokens[self.at]
        if not lexer.is_number(token):
            raise self.unexpected("a number")
        self.at += 1
        if token.endswith("j"):
            return complex(sign + token)
        if token[:2].lower() == "0x":
            value = int(sign + token, 16)
        elif token.isdigit():
            value = int(sign + (token.lstrip("0") or "0")[:_MAX_INTEGER_DIGITS])
        else:
            return float(sign + token)
        if not -(2**63) <= value < 2**63:
            raise self.error("the number does not fit in 64 bits", self.at - 1)
        return value


def _is_dict_key(type_: Type) -> bool:
    return isinstance(type_, Named) and (type_.name in DICT_KEYS or is_type_variable(type_.name))


def _suggestion(word: str) -> str:
    if word in TYPES:
        return f"; write `{word}`"
    meant = RESPELLINGS.get(word) or _TYPES_BY_LOWER_CASE.get(word.lower())
    return f"; write `{meant}`" if meant else ""


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code, 8)) if len(code) == 3 else _ESCAPES.get(code, code)
