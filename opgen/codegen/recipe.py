"""The statements of a derived variant. Lint runs the very lines that `generate` writes."""

from collections.abc import Iterable
from dataclasses import dataclass

from opgen.runtime.parameters import python_names, result_name, unused_name
from opgen.schema.model import Argument, Schema
from opgen.schema.variants import aliased_argument, destinations, unreturned


@dataclass(frozen=True)
class RecipeStep:
    """One statement: `targets = function(arguments)`, or without `targets` the call alone."""

    function: str
    arguments: tuple[str, ...]
    targets: tuple[str, ...] = ()

    @property
    def opening(self) -> str:
        assignment = f"{', '.join(self.targets)} = " if self.targets else ""
        return f"{assignment}{self.function}("

    def __str__(self) -> str:
        return f"{self.opening}{', '.join(self.arguments)})"


@dataclass(frozen=True)
class Recipe:
    """A variant's body. `source` is the parameter through which it reaches its source op."""

    source: str
    steps: tuple[RecipeStep, ...]
    returned: tuple[str, ...]


def recipe(source: Schema, variant: Schema) -> Recipe:
    """The body of a variant.

    It runs the source on copies, checks every destination, and only then writes to any.
    """
    return _Writer(source, variant).recipe()


def variant_source(source: Schema, variant: Schema) -> str:
    """The definition of a function `variant` with that body, and no annotations."""
    body, names = recipe(source, variant), python_names(a.name for a in variant.arguments)
    header = f"def variant({', '.join([body.source, '/', *names.values()])}):"
    return "\n    ".join(
        [header, *map(str, body.steps), f"return {', '.join(body.returned)}".strip()]
    )


class _Writer:
    def __init__(self, source: Schema, variant: Schema) -> None:
        self.source, self.variant = source, variant
        self.own = python_names(argument.name for argument in variant.arguments)
        self.taken = set(self.own.values())
        self.handle = self.local("source")
        self.inputs = {a.name: a for a in variant.arguments if not a.is_out}
        self.allocated = [a for a in destinations(source) if a.name not in self.inputs]
        self.values = {
            argument.name: self.local(f"new_{argument.name}")
            if argument.is_written
            else self.passed(argument)
            for argument in source.arguments
        }

    def recipe(self) -> Recipe:
        steps = []
        if self.allocated:
            others = [a for a in self.source.arguments if a not in self.allocated]
            given = {a.name: self.passed(a) for a in others}
            new = [self.values[argument.name] for argument in self.allocated]
            steps.append(self.step("allocate", _call_arguments(others, given), new))
        steps += [
            self.step("copy", [self.own[a.name]], [self.values[a.name]])
            for a in self.source.written
            if a not in self.allocated
        ]
        call, outputs = self.call()
        stores, returned = self.deliver(outputs)
        steps.append(call)
        for argument, value in stores:
            check = "check_out" if argument.is_out else "check_update"
            steps.append(self.step(check, [f'"{argument.name}"', self.own[argument.name], value]))
        steps += [self.step("store", [self.own[a.name], value]) for a, value in stores]
        return Recipe(self.handle, tuple(steps), tuple(returned))

    def call(self) -> tuple[RecipeStep, list[tuple[Argument, str]]]:
        """The call of the source, and all that the variant has to return or to store after it."""
        outputs = []
        targets: list[str | None] = []
        for index, result in enumerate(self.source.returns):
            if alias := aliased_argument(result, self.source):
                outputs.append((result, self.values[alias.name]))
                targets.append(None)
            else:
                name = self.local(result_name(index, len(self.source.returns)))
                outputs.append((result, name))
                targets.append(name)
        redirected = [a for a in self.source.written if a not in self.still_written]
        outputs += [(a, self.values[a.name]) for a in unreturned(self.source, redirected)]
        assigned = tuple(name or self.local("_") for name in targets) if any(targets) else ()
        arguments = _call_arguments(self.source.arguments, self.values)
        return RecipeStep(self.handle, arguments, assigned), outputs

    def deliver(
        self, outputs: list[tuple[Argument, str]]
    ) -> tuple[list[tuple[Argument, str]], list[str]]:
        """What to store in which argument, and what to return."""
        kept = {argument.name for argument in self.still_written}
        stores = [(self.inputs[a.name], self.values[a.name]) for a in self.still_written]
        targets = [a for a in self.variant.written if a.is_out or a.name not in kept]
        if not targets:
            return stores, [value for _, value in outputs]
        tensors = [value for output, value in outputs if output.is_tensor]
        others = (value for output, value in outputs if not output.is_tensor)
        aliases = [aliased_argument(result, self.variant) for result in self.variant.returns]
        returned = [self.own[alias.name] if alias else next(others) for alias in aliases]
        return [*stores, *zip(targets, tensors, strict=True)], returned

    @property
    def still_written(self) -> list[Argument]:
        own = self.inputs
        return [a for a in self.source.written if a.name in own and own[a.name].is_written]

    def passed(self, argument: Argument) -> str:
        """An argument of the source. The variant may lack tensor options, which `out` then has."""
        if argument.name in self.inputs:
            return self.own[argument.name]
        out = next((self.own[a.name] for a in self.variant.outs if not a.is_list), None)
        from_out = {"dtype": f"{out}.dtype", "device": f"{self.handle}.device_of({out})"}
        return from_out.get(argument.name, "None") if out else "None"

    def step(
        self, method: str, arguments: Iterable[str], targets: Iterable[str] = ()
    ) -> RecipeStep:
        return RecipeStep(f"{self.handle}.{method}", tuple(arguments), tuple(targets))

    def local(self, name: str) -> str:
        name = unused_name(name, self.taken)
        self.taken.add(name)
        return name


def _call_arguments(arguments: Iterable[Argument], values: dict[str, str]) -> tuple[str, ...]:
    passed = []
    for argument in arguments:
        name, value = argument.name, values[argument.name]
        if not argument.keyword_only:
            passed.append(value)
        elif python_names([name])[name] == name:
            passed.append(f"{name}={value}")
        else:
            passed.append(f'**{{"{name}": {value}}}')
    return tuple(passed)
