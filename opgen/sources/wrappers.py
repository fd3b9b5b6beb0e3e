"""The `wrappers` setting: a project's own functions that register ops."""

from typing import Any, NamedTuple

from opgen.sources.spelling import did_you_mean


class Wrapper(NamedTuple):
    """Describes a project's own function that registers ops, whose name is `call`.

    `name`, `function` and `mutates_args` say which argument gives that part of an op: a keyword, or
    a position from 0. A part that is left empty is looked for under its usual keywords.
    """

    call: str
    namespace: str = ""
    name: str | int = ""
    function: str | int = ""
    mutates_args: str | int = ""


def parse_wrapper(table: Any) -> Wrapper:
    """Read one item of the setting. A `ValueError` completes a sentence about the setting."""
    table = {"call": table} if isinstance(table, str) else table
    if not isinstance(table, dict) or "call" not in table:
        raise ValueError("must list names, or tables with the key `call`")
    keys = Wrapper._fields
    for key, value in table.items():
        if key not in keys:
            raise ValueError(f"has the unknown key `{key}`{did_you_mean(key, keys)}")
        may_be_position = key not in ("call", "namespace")
        is_position = may_be_position and type(value) is int and value >= 0
        is_name = isinstance(value, str) and all(map(str.isidentifier, value.split(".")))
        if not (is_name or is_position):
            wanted = "a name or a position" if may_be_position else "a name"
            raise ValueError(f"needs {wanted} for `{key}`")
    return Wrapper(**table | {"call": table["call"].rpartition(".")[2]})
