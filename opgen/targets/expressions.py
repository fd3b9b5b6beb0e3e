"""Spell the names of modules and attributes in Python source, for a reproducer."""

from keyword import iskeyword


def is_module_name(name: str) -> bool:
    """Whether an `import` statement can spell this dotted name."""
    return all(map(_is_name, name.split(".")))


def attribute(expression: str, *names: str) -> str:
    """The source of `expression.a.b`, with `getattr` for a name that is a keyword."""
    for name in names:
        if _is_name(name):
            expression = f"{expression}.{name}"
        else:
            expression = f"getattr({expression}, {name!r})"
    return expression


def _is_name(word: str) -> bool:
    return word.isidentifier() and not iskeyword(word)
