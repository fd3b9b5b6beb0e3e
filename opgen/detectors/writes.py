"""Writes to an argument, and to the memory around its elements."""

from collections.abc import Iterable

from opgen.detectors.base import Detector
from opgen.detectors.call import Call
from opgen.detectors.observation import Observation
from opgen.effects import Kind
from opgen.inputs.case import Place, leaves, specs_of
from opgen.repro.script import Script


class Writes(Detector):
    """Compares each argument's whole buffer, and its metadata, with the snapshot."""

    kinds = (Kind.WRITES, Kind.OVERRUNS)
    sees_errors = True

    def check(self, call: Call) -> Iterable[Observation]:
        if not call.error:
            return call.writes
        suffix = ", and then the kernel raised"
        return (seen._replace(detail=seen.detail + suffix, raised=True) for seen in call.writes)

    def assertion(self, seen: Observation, script: Script) -> None:
        tensor = script.at(seen.place)
        script.add(*script.inputs())
        if seen.effect.kind is Kind.LEAVES:
            given = leaves(script.case[seen.place.name])
            tensors = [script.at(Place(seen.place.name, path)) for path, spec in given if spec]
            states = (_state(script, how, each) for each in tensors for how in ("metadata", "raw"))
            state = f"[{', '.join(states)}]"
        elif seen.effect.kind is Kind.OVERRUNS:
            script.add(f"buffer = whole_buffer({tensor})")
            state = f"raw(buffer[{seen.element}:{(seen.element or 0) + 1}])"
        else:
            state = _state(script, "metadata" if seen.element is None else "raw", tensor)
        script.add(f"before = {state}")
        script.add(f"raised_by(lambda: {script.call()})" if seen.raised else script.call())
        relation = "!=" if seen.effect.kind is Kind.LEAVES else "=="
        script.claim(f"{state} {relation} before", seen.detail)


def _state(script: Script, helper: str, tensor: str) -> str:
    if any(spec.layout.startswith(("sparse", "nested")) for spec in specs_of(script.case)):
        shape = f"{tensor}.is_nested or {tensor}.shape, " if helper == "metadata" else ""
        return f"[{shape}*map({helper}, parts({tensor}))]"
    return f"{helper}({tensor})"
