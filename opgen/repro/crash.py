"""The reproducer of a crash. It makes the call in a child process, so that it can still assert."""

from collections.abc import Iterable

from opgen.inputs.case import Place
from opgen.repro.script import Script


def crash_script(script: Script, detail: str, timeout: float, memory_limit: int | None) -> str:
    call = [f"raised_by(lambda: {script.call()})  # to refuse is right"]
    if memory_limit:
        call = [f"resource.setrlimit(resource.RLIMIT_DATA, {(memory_limit,) * 2})", script.call()]
    _assert_returns(script, call, detail, timeout)
    return script.text(f"{script.op.schema.full_name}: {detail}", script.op.context.source)


def backward_crash_script(
    script: Script, inputs: Iterable[Place], detail: str, timeout: float
) -> str:
    """`inputs` require a gradient."""
    call = [f"{script.at(at)}.requires_grad = True" for at in inputs]
    call.append(f"raised_by(lambda: backward_from({script.call()}))  # to refuse is right")
    _assert_returns(script, call, detail, timeout)
    return script.text(f"{script.op.schema.full_name}: {detail}")


def _assert_returns(script: Script, call: list[str], detail: str, timeout: float) -> None:
    script.block("def call():", *script.inputs(), *call, "returned.set()")
    script.add(
        "",
        'processes = multiprocessing.get_context("fork")',
        "returned, child = processes.Event(), processes.Process(target=call)",
        "child.start()",
        f"child.join({timeout:g})",
        "child.kill()",
    )
    script.claim("returned.is_set()", detail)


def device_fault_script(script: Script, detail: str) -> str:
    """A device reports its fault late, and from then on at every synchronisation."""
    script.add(*script.inputs(), f"raised_by(lambda: {script.call()})")
    script.claim("raised_by(synchronize) is None", detail)
    return script.text(f"{script.op.schema.full_name}: {detail}", script.op.context.source)
