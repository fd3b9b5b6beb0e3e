"""Parses types, parameters and local declarations, with no table of which names are types."""

from opgen.sources.cpp.syntax.nodes import Declaration, Type, VarDecl
from opgen.sources.cpp.syntax.tokens import Fragment, is_name

ARITHMETIC = frozenset(
    {"bool", "char", "short", "int", "long", "float", "double", "signed", "unsigned", "size_t"}
    | {f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)
_QUALIFIERS = frozenset(
    {"const", "constexpr", "volatile", "static", "extern", "register", "typename", "struct"}
    | {"inline", "template", "restrict", "__restrict", "__restrict__", "__shared__"}
)
_ATTRIBUTES = frozenset({"alignas", "__align__", "__attribute__", "decltype"})
_MARKS = frozenset({"*", "&", "&&", "::", "..."})
_NOT_TYPES = frozenset(
    {"new", "delete", "throw", "goto", "sizeof", "not", "and", "or", "else", "return", "case"}
)


def parse_type(fragment: Fragment) -> Type:
    if len(fragment) == 1 and is_name(word := fragment.first) and word not in _QUALIFIERS:
        return Type(word)
    tokens, name, scope, arguments = fragment.tokens, "", "", None
    words = []
    for at in fragment.outermost(is_type=True):
        text = tokens.texts[at]
        words.append(text)
        if text == "<":
            end = tokens.template_end(at, fragment.stop, is_type=True)
            arguments = Fragment(tokens, at + 1, end or at)
        elif is_name(text) and text not in _QUALIFIERS and "*" not in words:
            name, scope, arguments = text, name if words[-2:] == ["::", text] else "", None
    is_const = "const" in words or "constexpr" in words
    return Type(name, arguments, is_const, "*" in words, "&" in words or "&&" in words, scope)


def parse_parameters(fragment: Fragment) -> list[VarDecl]:
    return [] if fragment.texts == ["void"] else list(map(_parameter, fragment.split(is_type=True)))


def pointer_parameters(fragment: Fragment) -> Fragment | None:
    """The parameters of the first type in the fragment such as `void (*)(int)`."""
    texts = fragment.tokens.texts
    for at in range(fragment.start, fragment.stop - 3):
        if texts[at : at + 3] == ["*", ")", "("]:
            return fragment.tokens.inside(at + 2)
    return None


def _parameter(fragment: Fragment) -> VarDecl:
    tokens, default = fragment.tokens, None
    if "=" in fragment.texts and (equals := fragment.find("=", is_type=True)) is not None:
        fragment, default = fragment.before(equals), fragment.after(equals)
    named, names, is_array = fragment.stop, 0, False
    for at in fragment.outermost(is_type=True):
        text = tokens.texts[at]
        if text == "(" and tokens.texts[at + 1] in ("*", "&"):  # As in `float (&row)[4]`.
            named, is_array = tokens.ends[at] - 1, True
            break
        if text == "[" and names > 1:
            is_array = True
        elif is_name(text) and text not in _QUALIFIERS:
            names += tokens.texts[at - 1] != "::"
            is_last = names > 1 and tokens.texts[at - 1] != "::" and text not in ARITHMETIC
            named = at if is_last else fragment.stop
    type_ = parse_type(fragment.before(named))
    name = tokens.texts[named] if named < fragment.stop else ""
    type_ = type_._replace(is_pointer=True) if is_array else type_
    return VarDecl(name, type_, tokens.places[named], default, is_pack="..." in fragment.texts)


def parse_declaration(fragment: Fragment) -> Declaration | None:
    """Parse a declaration, or return None if no type and name begin the statement."""
    tokens, texts = fragment.tokens, fragment.tokens.texts
    names, named, end = 0, fragment.start, fragment.stop
    for at in fragment.outermost(is_type=True):
        text, before = texts[at], texts[at - 1]
        if text in _NOT_TYPES or (text in _MARKS and text != "::" and not names):
            return None
        if is_name(text):
            if text not in _QUALIFIERS and (text not in _ATTRIBUTES or text == "decltype"):
                names, named = names + (before != "::" or not names), at
        elif text == "[" and before in ("auto", "&", "&&"):
            return _binding(fragment, at)
        elif not (
            text in _MARKS
            or (text == "<" and tokens.template_end(at, fragment.stop, is_type=True))
            or (text == "(" and before in _ATTRIBUTES)
            or (text == "[" and texts[at + 1] == "[")
        ):
            end = at
            break
    is_ended = end == fragment.stop or texts[end] in ("=", "(", "{", "[", ",")
    if names < 2 or named != end - 1 or texts[named - 1] == "::" or not is_ended:
        return None
    type_ = parse_type(fragment.before(named))
    first, *others = fragment.after(named - 1).split()
    variables = [_variable(first, type_)]
    for other in others:
        start = next((at for at in other.outermost() if is_name(texts[at])), other.stop)
        marks = other.before(start).texts
        own = type_._replace(is_pointer="*" in marks, is_reference="&" in marks)
        variables.append(_variable(other.after(start - 1), own))
    return Declaration(variables)


def _variable(declarator: Fragment, type_: Type) -> VarDecl:
    tokens, at = declarator.tokens, declarator.start + 1
    while at < declarator.stop and tokens.texts[at] == "[":
        at, type_ = tokens.ends[at] + 1, Type("an array")
    variable = VarDecl(declarator.first, type_, declarator.place)
    if at < declarator.stop and tokens.texts[at] == "=":
        at += 1
        if tokens.texts[at] != "{":
            variable.value = declarator.after(at - 1)
    if not variable.value and at < declarator.stop and tokens.texts[at] in ("(", "{"):
        variable.value, variable.is_constructed = tokens.inside(at), True
    return variable


def _binding(fragment: Fragment, opening: int) -> Declaration:
    tokens, type_ = fragment.tokens, parse_type(fragment.before(opening))
    value = fragment.after(tokens.ends[opening] + 1) or None
    names = tokens.inside(opening).split()
    return Declaration([VarDecl(name.first, type_, name.place, value) for name in names], True)
