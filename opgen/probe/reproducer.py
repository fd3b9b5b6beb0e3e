"""Stand-alone scripts that end in an `assert` which fails while the kernel is at fault."""

from collections.abc import Callable, Iterator

from opgen.backends.base import Backend, Subject
from opgen.backends.dialects import NUMPY
from opgen.probe.case import Case, Place, TensorSpec, leaves, map_specs, specs_of
from opgen.probe.compare import ANY_NUMBER
from opgen.probe.effects import Kind
from opgen.probe.observe import Sighting
from opgen.probe.sandbox import MEMORY_LIMIT, SWOLLEN
from opgen.probe.script import Script
from opgen.probe.standard import standard_of


class Reproducer:
    def __init__(self, backend: Backend, subject: Subject, seed: int, timeout: float) -> None:
        self.backend, self.subject, self.seed, self.timeout = backend, subject, seed, timeout

    def scripts(self, case: Case, sighting: Sighting) -> Iterator[str]:
        """Ways to show the sighting, the plainest first."""
        kind, subject = sighting.effect.kind, self.subject
        writers = _WRITERS[kind]
        if sighting.again:
            writers = (_reused_result if kind is Kind.ALIASES else _unrepeatable,)
        callees = [subject.callee, *subject.fakes[-1:] * (kind is Kind.FAKE_DIFFERS)]
        if writers == (_difference,) and (standard := standard_of(subject)):
            callees.append(standard.callee)
        title = f"{subject.schema.full_name}: {sighting.detail}"
        for context in dict.fromkeys((None, self.backend.dialect.context)):
            for write in writers:
                script = _Proof(
                    self, case, sighting, Script(self.backend.dialect, self.seed, callees)
                )
                write(script)
                yield script.script.text(title, context)


class _Proof:
    """A script in the making, with the pieces that most are made of."""

    def __init__(self, owner: Reproducer, case: Case, seen: Sighting, script: Script) -> None:
        self.subject, self.timeout = owner.subject, owner.timeout
        self.case, self.seen, self.script = case, seen, script
        self.add, self.at = script.add, script.at
        self.place, self.other = seen.place or Place(""), seen.other or Place("")
        self.inputs = script.assignments(case)
        self.call = script.call(self.subject.callee, self.subject.schema, case)

    def claim(self, condition: str) -> None:
        self.add(f"assert {condition}, {self.seen.detail!r}")

    def each_part(self, function: str, tensor: str) -> str:
        if any(spec.form.startswith(("sparse", "nested")) for spec in specs_of(self.case)):
            shape = f"{tensor}.is_nested or {tensor}.shape, " if function == "layout" else ""
            return f"[{shape}*map({function}, parts({tensor}))]"
        return f"{function}({tensor})"


def _write(proof: _Proof) -> None:
    state = proof.each_part(
        "layout" if proof.seen.element is None else "raw", proof.at(proof.place)
    )
    proof.add(*proof.inputs, f"before = {state}", proof.call)
    proof.claim(f"{state} == before")


def _no_write(proof: _Proof) -> None:
    tensors = [
        Place(proof.place.name, path) for path, spec in leaves(proof.case[proof.place.name]) if spec
    ]
    state = ", ".join(proof.each_part(f, proof.at(p)) for p in tensors for f in ("layout", "raw"))
    proof.add(*proof.inputs, f"before = {state}", proof.call)
    proof.claim(f"({state}) != before")


def _overrun(proof: _Proof) -> None:
    tensor, index = proof.at(proof.place), proof.seen.element or 0
    state = f"raw(buffer[{index}:{index + 1}])"
    proof.add(*proof.inputs, f"buffer = whole_buffer({tensor})")
    proof.add(f"before = {state}  # no element of {tensor}", proof.call)
    proof.claim(f"{state} == before")


def _touch(proof: _Proof) -> None:
    name = proof.place.name
    for path, spec in leaves(proof.case[name]):
        if isinstance(spec, TensorSpec) and spec.numel:
            tensor = proof.at(Place(name, path))
            proof.inputs.append(
                f"{tensor} = moved_to(watched(raw(whole_buffer({tensor}))), {tensor})"
            )
    proof.add(
        "mappings = []",
        "",
        "def watched(image):",
        '    """A private mapping follows its file, but for the pages that have been written."""',
        "    with tempfile.TemporaryFile(buffering=0) as file:",
        "        file.write(bytes(image))",
        "        shared = mmap.mmap(file.fileno(), 0)",
        "        mappings.append((shared, mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)))",
        "    return mappings[-1][1]",
        "",
        *proof.inputs,
        proof.call,
        "for shared, private in mappings:",
        "    shared[:] = bytes(byte ^ 0xFF for byte in shared[:])",
    )
    proof.claim("all(shared[:] == private[:] for shared, private in mappings)")


def _alias(proof: _Proof) -> None:
    proof.add(*proof.inputs, f"result = {proof.call}")
    proof.claim(f"not shares_memory({proof.at(proof.other)}, {proof.at(proof.place)})")


def _alias_of_parts(proof: _Proof) -> None:
    ours, theirs = proof.at(proof.other), proof.at(proof.place)
    proof.add(*proof.inputs, f"result = {proof.call}")
    proof.claim(f"not any(shares_memory(a, b) for a in parts({ours}) for b in parts({theirs}))")


def _reused_result(proof: _Proof) -> None:
    proof.add(*proof.inputs, f"first = {proof.call}", "", *proof.inputs, f"result = {proof.call}")
    proof.claim(f"not shares_memory({proof.at(proof.other)}, {proof.at(proof.place, 'first')})")


def _wrong_return(proof: _Proof) -> None:
    proof.add(*proof.inputs, f"result = {proof.call}")
    proof.claim(f"{proof.at(proof.other)} is {proof.at(proof.place)}")


def _draw(proof: _Proof) -> None:
    proof.add(*proof.inputs, "before = random_state()", proof.call)
    proof.claim("random_state() == before")


def _draw_from_argument(proof: _Proof) -> None:
    names = [
        name for name, value in proof.case.items() if getattr(value, "kind", "") == "Generator"
    ]
    states = ", ".join(f"generator_state({proof.script.variable(name)})" for name in names)
    proof.add(*proof.inputs, f"before = [{states}]", proof.call)
    proof.claim(f"[{states}] == before")


def _unrepeatable(proof: _Proof) -> None:
    made = f"elements({proof.at(proof.place)}).tobytes()"
    body = (*proof.inputs, f"result = {proof.call}", f"outcomes.add({made})")
    proof.add("outcomes = set()", "for _ in range(50):", *(f"    {line}" for line in body))
    proof.claim("len(outcomes) == 1")


def _difference(proof: _Proof) -> None:
    script, subject, case, seen = proof.script, proof.subject, proof.case, proof.seen
    standard = standard_of(subject)
    assert standard
    given, dialect = standard.arguments(case), script.dialect
    if subject.reference and dialect is not NUMPY:
        given = {n: map_specs(v, lambda s: s._replace(layout="plain")) for n, v in given.items()}
        dialect = NUMPY
    proof.add(*script.assignments(given, dialect))
    proof.add(f"result = {script.call(standard.callee, standard.schema, given)}")
    proof.add(f"expected = elements({proof.at(proof.other)})", "", *proof.inputs)
    if seen.joined:
        proof.add(f"{script.variable(seen.joined)} = {script.variable(seen.effect.argument)}")
    proof.add(f"result = {proof.call}", f"actual = elements({proof.at(proof.place)})")
    relative, absolute = seen.tolerance
    agree = f"np.allclose(actual, expected, {relative}, {absolute}, equal_nan=True)"
    if seen.tolerance == ANY_NUMBER:
        agree = "not np.isnan(actual).any()"
    elif not relative:
        agree = "(actual == expected).all()"
    same_dtype = "actual.dtype == expected.dtype and " if subject.reference else ""
    proof.claim(f"{same_dtype}actual.shape == expected.shape and {agree}")


def _misprediction(proof: _Proof) -> None:
    fake = proof.script.call(proof.subject.fakes[-1], proof.subject.schema, proof.case)
    proof.add(*proof.inputs, f"result = {fake}", f"expected = {proof.at(proof.place)}")
    proof.add(f"result = {proof.call}", f"actual = {proof.at(proof.place)}")
    proof.claim("(actual.shape, actual.dtype) == (tuple(expected.shape), expected.dtype)")


def _compile_failure(proof: _Proof) -> None:
    proof.add(*proof.inputs, "result = None", "try:", f"    {proof.call}")
    proof.add("except Exception as error:", "    result = type(error).__name__")
    proof.claim('result != "CompileError"')


def _crash(proof: _Proof) -> None:
    guarded = ["try:", f"    {proof.call}", "except Exception:", "    pass  # to refuse is right"]
    if SWOLLEN in proof.seen.detail:
        limit = 2 * MEMORY_LIMIT
        guarded = [f"resource.setrlimit(resource.RLIMIT_DATA, ({limit}, {limit}))", proof.call]
    proof.add(
        "def call():",
        *(f"    {line}" for line in (*proof.inputs, *guarded, "returned.set()")),
        "",
        'processes = multiprocessing.get_context("fork")',
        "returned, child = processes.Event(), processes.Process(target=call)",
        "child.start()",
        f"child.join({proof.timeout:g})",
        "child.kill()",
    )
    proof.claim("returned.is_set()")


_WRITERS: dict[Kind, tuple[Callable[[_Proof], None], ...]] = {
    Kind.WRITES: (_write,),
    Kind.LEAVES: (_no_write,),
    Kind.TOUCHES: (_touch,),
    Kind.OVERRUNS: (_overrun,),
    Kind.ALIASES: (_alias, _alias_of_parts),
    Kind.RETURNS_OTHER: (_wrong_return,),
    Kind.DRAWS: (_draw, _draw_from_argument),
    Kind.DIFFERS: (_difference,),
    Kind.BREAKS_ON_OVERLAP: (_difference,),
    Kind.BACKEND_DIFFERS: (_difference,),
    Kind.FAKE_DIFFERS: (_misprediction,),
    Kind.FAILS_TO_COMPILE: (_compile_failure,),
    Kind.CRASHES: (_crash,),
}
