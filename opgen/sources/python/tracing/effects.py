"""What a call of torch, NumPy or Triton does to its first argument, from `effects.toml`."""

import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

from opgen.sources.python.tracing.facts import Holder, InputAlias


@cache
def _names() -> dict[str, frozenset[str]]:
    table = tomllib.loads(Path(__file__).with_name("effects.toml").read_text("utf-8"))
    return {group: frozenset(names) for group, names in table.items()}


@cache
def _outside() -> dict[str, dict[str, dict[str, int]]]:
    return tomllib.loads(Path(__file__).with_name("outside.toml").read_text("utf-8"))


def is_in_place(name: str) -> bool:
    return name.endswith("_") and not name.endswith("__")


def is_only_in_kernels(function: str) -> bool:
    module, _, name = function.rpartition(".")
    return module in ("tl", "triton.language") and name in _names()["only_in_kernels"]


def is_library(name: str) -> bool:
    """Whether this is the usual name of torch, NumPy or Triton."""
    return name in _names()["libraries"]


def is_of_tensor(attribute: str) -> bool:
    """Whether only a tensor has this attribute, and no number, list or dictionary."""
    groups = ("properties", "views", "dense_views", "views_if_dense")
    is_listed = any(attribute in _names()[group] for group in groups)
    return is_listed and attribute not in _names()["not_only_of_tensors"]


def is_wrapper(name: str) -> bool:
    """Whether a function of this name gives one that does what its first argument does."""
    return name in _names()["wrappers"]


def destinations(function: str) -> list[tuple[int | None, str]]:
    """The position and the name of each argument that another library's function writes."""
    module, _, name = function.rpartition(".")
    table = _outside().get(module) or _outside().get(f"{module.partition('.')[0]}.*", {})
    written = table.get(name, {})
    return [(position, keyword) for keyword, position in written.items()]


def is_exit(function: str) -> bool:
    return function in _names()["exits"]


def is_assertion(function: str) -> bool:
    return function in _names()["assertions"]


def is_address(name: str) -> bool:
    return name in _names()["addresses"]


def writes(name: str, alias: InputAlias) -> bool:
    """Whether the method of this name writes the input that the receiver aliases."""
    names = _names()
    if alias.holder is Holder.POINTER:
        return name in names["stores"] or name.startswith("atomic_")
    if alias.is_numpy:
        return name in names["numpy_writers"]
    if name in names["reshapes"]:
        return not alias.is_view
    return is_in_place(name) and name not in names["harmless"]


def result(name: str, alias: InputAlias) -> InputAlias | None:
    """What the method or attribute of this name gives, if it shares the receiver's memory."""
    names = _names()
    if alias.holder is not Holder.TENSOR:
        return alias if alias.holder is Holder.POINTER and name in names["pointers"] else None
    if alias.is_untyped:
        if name in names["not_only_of_tensors"]:
            return None
        alias = replace(alias, is_untyped=False)
    if name in names["to_numpy"] or name in names["from_numpy"]:
        return replace(alias, is_view=True, is_numpy=name in names["to_numpy"], may_be_scalar=False)
    if alias.is_numpy and name not in names["numpy_views"]:
        return None
    if is_in_place(name):
        return alias
    if name == "data_ptr":
        return replace(alias, holder=Holder.POINTER)
    if name in names["views_if_dense"] and alias.is_dense:
        is_view, is_copy = alias.is_view or name != "contiguous", alias.is_copy or alias.is_strided
        return replace(alias, is_view=is_view, may_be_copy=True, is_copy=is_copy)
    if name in names["dense_views"]:
        return replace(alias, is_view=True)
    if name in names["splits"]:
        return replace(alias, holder=Holder.LIST, is_view=True, is_dense=False)
    return replace(alias, is_view=True, is_dense=False) if name in names["views"] else None
