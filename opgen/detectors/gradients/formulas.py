"""Differentiate an op of a registry by its `derivatives:`, on the NumPy references alone."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from opgen.codegen import declaration
from opgen.detectors.gradients.base import (
    Differentiator,
    Inputs,
    Tape,
    Tensors,
    Trial,
    floating_inputs,
    floating_outputs,
)
from opgen.detectors.gradients.differences import Point
from opgen.detectors.runner import Returned, Runner, apply
from opgen.inputs.case import Case, Place
from opgen.repro.helpers.for_numpy import gradient_at, summed_to
from opgen.repro.script import Script
from opgen.runtime.arrays import map_leaves
from opgen.runtime.derivatives import Formula, Gradient, Input, Output, Term, outputs_of
from opgen.targets.binding import Callee


class Formulas(Differentiator):
    @cached_property
    def _outputs(self) -> list[Place]:
        """Where each of the op's outputs is after a call, in the order that formulas count them."""
        schema = self.op.schema
        parameters, results = declaration.parameters(schema), declaration.results(schema)
        return [
            Place(str(output.alias))
            if output.alias in self.op.domain.written
            else Place("", (index,) if len(results) > 1 else ())
            for index, output in enumerate(outputs_of(parameters, results))
        ]

    @cached_property
    def _differentiable(self) -> list[Place]:
        terms = {term for formula, _ in self.op.formulas for term in formula.terms}
        return [at for index, at in enumerate(self._outputs) if Gradient(index) in terms]

    def _formula(self, at: Place) -> tuple[Formula, Callee]:
        return next(pair for pair in self.op.formulas if at.name in pair[0].inputs)

    def groups(self, case: Case) -> list[Inputs]:
        """One for each formula."""
        inputs = floating_inputs(self.op, case)
        groups = (tuple(at for at in inputs if at.name in f.inputs) for f, _ in self.op.formulas)
        return list(filter(None, groups))

    def forward(self, runner: Runner, trial: Trial, point: Point | None = None) -> Tape:
        given = Returned(runner.builder.build(trial.case), None)
        for at, values in (point or {}).items():
            given.at(at)[...] = values
        before = given.values | {n: deepcopy(given.values[n]) for n in self.op.domain.written}
        runner.backend.seed()
        returned = runner.call_on(self.op.callee, self.op.schema, given.values)
        outputs = floating_outputs(runner, returned, *self._differentiable)
        formula, callee = self._formula(trial.inputs[0])

        def backward(incoming: Tensors) -> Tensors:
            def value_of(term: Term) -> Any:
                if isinstance(term, Input):
                    return before[term.name]
                output = self._outputs[term.index]
                value = map_leaves(_as_array, returned.at(output))
                if isinstance(term, Output):
                    return value
                return gradient_at(value, _under(output, incoming))

            gradients, inputs = (
                Returned({}, callee.function(*map(value_of, formula.terms))),
                Returned(before, None),
            )
            return {
                at: summed_to(gradients.at(_among_results(formula, at)), inputs.at(at))
                for at in trial.inputs
            }

        return Tape(returned, outputs, [*outputs], lambda given: apply(backward, [given], {}))

    def source(self, script: Script, trial: Trial, at: Place) -> tuple[list[str], str]:
        (formula, callee), written = self._formula(at), self.op.domain.written
        names = {place: f"incoming[{index}]" for index, place in enumerate(trial.incoming)}

        def spelled(value: Term) -> str:
            if isinstance(value, Input):
                is_overwritten = value.name in written
                return f"before[{value.name!r}]" if is_overwritten else script.variable(value.name)
            if isinstance(value, Output):
                return script.at(self._outputs[value.index])
            given = _under(output := self._outputs[value.index], names)
            items = ", ".join(f"{path}: {name}" for path, name in given.items())
            return given.get(()) or f"gradient_at({script.at(output)}, {{{items}}})"

        call = f"{script.function(callee)}({', '.join(map(spelled, formula.terms))})"
        kept = ", ".join(f"{name!r}: {script.variable(name)}" for name in written)
        statements = [f"before = copy.deepcopy({{{kept}}})"] * bool(written)
        statements += ["np.random.seed(0)", f"result = {script.call()}"]
        gradient = script.at(_among_results(formula, at), call)
        return statements, f"summed_to({gradient}, {script.at(at)})"


def _as_array(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, np.generic) else value


def _under(output: Place, incoming: Tensors) -> dict[tuple[int, ...], Any]:
    """The incoming gradients of one output, by their paths within it."""
    depth = len(output.path)
    return {
        at.path[depth:]: gradient
        for at, gradient in incoming.items()
        if Place(at.name, at.path[:depth]) == output
    }


def _among_results(formula: Formula, at: Place) -> Place:
    """Where the formula's call returns the gradient of that input."""
    position = (formula.inputs.index(at.name),) if len(formula.inputs) > 1 else ()
    return Place("", position + at.path)
