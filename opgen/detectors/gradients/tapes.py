"""Run an op so that it can be differentiated: by torch's autograd, or by a registry's formula."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opgen.repro.helpers.common import Arguments, Function, mapped, tensors_in

Tensors = dict[str, Any]


class Tape(NamedTuple):
    """A forward pass: its results and arguments by label, and which of those are `differentiable`.

    `backward` takes incoming gradients, and gives that of each input, or None if it gets none.
    """

    tensors: Tensors
    differentiable: list[str]
    backward: Callable[[Tensors], Tensors]


def by_autograd(op: Function, inputs: list[str], written: list[str]) -> Function:
    """The op, made to return a tape. Autograd lets no op write a leaf, so those get copies."""
    import torch

    def is_written(label: str) -> bool:
        return label.partition("[")[0] in written

    def call(**values: Any) -> Tape:
        leaves = {label: tensors_in(**values)[label].requires_grad_() for label in inputs}
        copies = {label: leaves[label].clone() for label in filter(is_written, inputs)}
        # A write that leaves the history as it was is one to state, such as a running mean.
        histories = [each.grad_fn for each in copies.values()]
        values = mapped(copies.get, values)
        tensors = tensors_in(result=op(**values), **values)
        outputs: dict[int, str] = {}
        for label, tensor in tensors.items():
            is_output = label.partition("[")[0] == "result" or is_written(label)
            if is_output and tensor.requires_grad and tensor.grad_fn not in histories:
                outputs.setdefault(id(tensor), label)

        def backward(incoming: Tensors) -> Tensors:
            roots = [label for label in incoming if tensors[label].requires_grad]
            if not roots:
                return dict.fromkeys(inputs)
            ends, grads = ([each[label] for label in roots] for each in (tensors, incoming))
            found = torch.autograd.grad(ends, [*leaves.values()], grads, allow_unused=True)
            return dict(zip(inputs, found, strict=True))

        return Tape(tensors, [*outputs.values()], backward)

    return call


def by_formula(
    op: Function, formula: Function, terms: list[list[str]], inputs: dict[str, str]
) -> Function:
    """The op, made to return a tape. `inputs` say where the formula returns each gradient.

    A term is an `input`, an `output` or the `gradient` of one, with its label.
    """

    def call(**values: Any) -> Tape:
        before = copy.deepcopy(values)
        after = {"result": op(**values), **values}
        tensors = tensors_in(**after)

        def backward(incoming: Tensors) -> Tensors:
            def value_of(kind: str, root: str) -> Any:
                def leaf(label: str, value: Any) -> Any:
                    if kind == "gradient" and value is not None:
                        return incoming.get(label, np.zeros_like(value))
                    return np.asarray(value) if isinstance(value, np.generic) else value

                name, *path = root.replace("]", "").split("[")
                value = (before if kind == "input" else after)[name]
                for index in path:
                    value = value[int(index)]
                return mapped(leaf, {root: value})[root]

            found = tensors_in(result=formula(*(value_of(*term) for term in terms)))
            given = tensors_in(**before)
            return {label: summed_to(found.get(at), given[label]) for label, at in inputs.items()}

        roots = tuple(f"{label}[" for kind, label in terms if kind == "gradient")
        return Tape(tensors, [n for n in tensors if f"{n}[".startswith(roots)], backward)

    return call


def summed_to(gradient: Any, array: Any) -> Any:
    """The gradient in the shape of `array`. As in autograd, it may have the broadcast shape."""
    if gradient is None:
        return None
    gradient, extra = np.asarray(gradient), np.ndim(gradient) - array.ndim
    pairs = list(zip(array.shape, gradient.shape[max(extra, 0) :], strict=False))
    if extra < 0 or any(ours not in (1, theirs) for ours, theirs in pairs):
        raise ValueError(f"a gradient has shape {list(gradient.shape)}, not {list(array.shape)}")
    axes = [*range(extra), *(extra + i for i, (ours, theirs) in enumerate(pairs) if ours != theirs)]
    summed = gradient.sum(tuple(axes)).reshape(array.shape)
    return summed.astype(array.dtype) if np.iscomplexobj(array) else summed.real


def differentiated(taped: Function, incoming: Arguments) -> Function:
    """The forward and the backward pass, made to return a list of the gradients."""
    return lambda **values: [*taped(**values).backward(incoming()).values()]
