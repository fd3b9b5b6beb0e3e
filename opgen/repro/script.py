"""Print a claim as a stand-alone script, whose `assert` fails while the kernel is at fault."""

import re
from textwrap import indent
from types import FunctionType

from opgen.backends.dialects import CUPY, NUMPY
from opgen.repro.carrying import Cargo, home_of
from opgen.repro.source import literal, source_of
from opgen.repro.terms import Apply, Deferred, Helper, Inputs, OpForm, Term, definition
from opgen.targets.base import LoadedOp

_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*")
# It leaves inference mode, and turns gradients on whatever the op's module has set.
_WITH_AUTOGRAD = "torch.inference_mode(False)"


def reproducer(
    op: LoadedOp, claim: Term, detail: str, seed: int, needs_autograd: bool = False
) -> str:
    script = _Script(op, seed)
    fault = script.source(claim)
    body = "\n".join([*script.statements, f"fault = {fault}"])
    if context := op.context.source:
        body = f"with {_WITH_AUTOGRAD if needs_autograd else context}:\n{indent(body, '    ')}"
    title = " ".join(f"{op.schema.full_name}: {detail}".split())
    return "\n\n\n".join([f"# {title}\n{script.head()}", f"{body}\nassert not fault, {detail!r}\n"])


class _Script:
    def __init__(self, op: LoadedOp, seed: int) -> None:
        self.op, self.seed, self.dialect = op, seed, op.backend.dialect
        self.statements: list[str] = []
        self._cargo = Cargo()
        self._imports = list(self.dialect.imports)
        self._forms: dict[OpForm, str] = {}
        self._bindings: list[str] = []
        self._functions: list[str] = []
        self._names: dict[str, str] = {}
        self._is_deferred = False

    def head(self) -> str:
        """All that comes before the statements."""
        needs = self.dialect.needs
        words = _NAME.findall("\n".join((*self._functions, *self._bindings)))
        modules = self._cargo.imports | {needs[word] for word in words if word in needs}
        imports = "\n".join(dict.fromkeys((*sorted(modules), *self._imports)))
        carried = self._cargo.definitions.values()
        return "\n\n\n".join([imports, *self._bindings, *carried, *self._functions])

    def source(self, term: Term) -> str:
        match term:
            case Apply():
                return self._applied(term)
            case Deferred():
                outer, self._is_deferred = self._is_deferred, True
                source, self._is_deferred = self.source(term.term), outer
                return f"lambda: {source}"
            case OpForm():
                return self._forms.get(term) or self._form(term)
            case Inputs():
                return self._inputs(term)
            case Helper():
                self._cargo.carry(home_of(term.name, self.dialect.helpers), term.name)
                return term.name
            case FunctionType():
                self._cargo.carry(term.__module__, term.__name__)
                return term.__name__
            case list():
                return f"[{', '.join(map(self.source, term))}]"
            case dict():
                return f"{{{', '.join(f'{k!r}: {self.source(v)}' for k, v in term.items())}}}"
        return literal(term)

    def _applied(self, term: Apply) -> str:
        passed = [*map(self.source, term.terms)]
        passed += (f"{name}={self.source(value)}" for name, value in term.keywords.items())
        call = f"{self.source(term.function)}({', '.join(passed)})"
        if not term.name or self._is_deferred:
            return call
        if call not in self._names:
            self.statements.append(f"{self._new_name(term.name, call)} = {call}")
        return self._names[call]

    def _form(self, form: OpForm) -> str:
        callee, schema = form.resolve(self.op)
        self._imports += (source for source in callee.imports if not _defines(source))
        self._bindings += (source.rstrip() for source in callee.imports if _defines(source))
        # What follows may take the names through which the function is reached.
        function = f"{form.name}_{form.index or 'function'}"
        self._bindings.append(f"{function} = {callee.expression}")
        if schema:
            self._functions.append(definition(form, self.op, function))
        self._forms[form] = form.name if schema else function
        return self._forms[form]

    def _inputs(self, term: Inputs) -> str:
        dialect = NUMPY if term.on_host and self.dialect is CUPY else self.dialect
        items = "".join(
            f'        "{key}": {source_of(value, name, self.seed, dialect, name in term.zeroed)},\n'
            for key, (name, value) in zip(term.keys, term.case.items(), strict=True)
        )
        for word in ("strided", "expanded"):
            if f"{word}(" in items:
                self.source(Helper(word))
        if items not in self._names:
            name = self._new_name(term.name, items)
            self._functions.append(f"def {name}():\n    return {{\n{items}    }}")
        return self._names[items]

    def _new_name(self, wanted: str, source: str) -> str:
        is_taken = wanted in self._names.values()
        self._names[source] = f"{wanted}_{len(self._names)}" if is_taken else wanted
        return self._names[source]


def _defines(source: str) -> bool:
    return bool(re.search(r"^(def|class) ", source, re.MULTILINE))
