"""A formula as the source of a function, for a reproducer."""

from collections.abc import Mapping
from keyword import iskeyword
from typing import Any

from opgen.codegen.python import Module
from opgen.runtime.derivatives import DETACH, Call, Formula, Gradient, Input, Term
from opgen.runtime.operator import Operator
from opgen.targets.binding import Callee


def formula_callee(formula: Formula, references: Mapping[Operator, Callee]) -> Callee:
    """The formula as a function of its terms, which calls those references."""
    module = Module(runtime="numpy")

    def spelled(value: Any) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(spelled, value))}]"
        if isinstance(value, Term):
            return _variable(value)
        if not isinstance(value, Call):
            return module.literal(value)
        if value.op == DETACH:
            return spelled(value.operands[0])
        if isinstance(value.op, str):
            return str(value.op.format(*(f"({spelled(operand)})" for operand in value.operands)))
        given = value.with_defaults()
        passed = {name: spelled(each) for name, each in given.items()}
        for p in value.op.parameters:
            if p.type == "Tensor" and isinstance(given[p.name], Call):
                passed[p.name] = f"np.asarray({passed[p.name]})"
        args, kwargs = value.op.signature.split(passed)
        keywords = (f"**{{{n!r}: {v}}}" if iskeyword(n) else f"{n}={v}" for n, v in kwargs.items())
        return f"{references[value.op].expression}({', '.join([*args, *keywords])})"

    body = spelled(formula.call)
    imports = [line for callee in references.values() for line in callee.imports]
    imports += filter(None, ["import math", "import numpy as np", module.imports()])
    name = f"gradient_of_{'_'.join(formula.inputs)}"
    definition = f"def {name}({', '.join(map(_variable, formula.terms))}):\n    return {body}"
    return Callee(formula.on_references, (*dict.fromkeys(imports), definition), name)


def _variable(term: Term) -> str:
    if isinstance(term, Input):
        return f"input_{term.name}"
    return f"{'grad' if isinstance(term, Gradient) else 'output'}_{term.index}"
