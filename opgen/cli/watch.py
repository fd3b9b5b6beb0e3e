"""`opgen watch`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from opgen.cli.device import device_option, extension_option, gpu_option
from opgen.errors import OpgenError
from opgen.report.formats import FORMATS, render, with_reproducer_hint
from opgen.report.terminal import wants_colour

if TYPE_CHECKING:
    from opgen.report.model import Report
    from opgen.writing import OutputFile

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module, as for `python -m`.")
@click.option(
    "--namespace",
    "namespaces",
    multiple=True,
    metavar="NAMESPACE",
    help="Only the ops of this namespace. Repeatable.",
)
@click.option("--record", type=_FILE, help="Save a few calls of each op, for lint --samples.")
@click.option("--format", "format_", type=click.Choice(FORMATS), default="text", show_default=True)
@click.option("--output", type=_FILE, help="Write the report here, and not to standard error.")
@click.option("--reproducers", is_flag=True, help="Print each finding's script in the text report.")
@click.option(
    "--strict", is_flag=True, help="Fail on warnings, unchecked ops and an idle watch too."
)
@device_option
@gpu_option
@extension_option
def watch(
    script: str,
    arguments: tuple[str, ...],
    is_module: bool,
    namespaces: tuple[str, ...],
    record: Path | None,
    format_: str,
    output: Path | None,
    reproducers: bool,
    strict: bool,
    device: str | None,
    gpu: str | None,
    extensions: tuple[str, ...],
) -> None:
    """Run a Python program, and check each op that it calls.

    Options go before SCRIPT; what follows it is the program's. If the program fails and no error
    was found, the exit status is 2.
    """
    from opgen.checks.rule import Severity
    from opgen.watching.device import set_up_device
    from opgen.watching.outputs import report_file
    from opgen.watching.program import run_program
    from opgen.watching.public import shows_reproducers
    from opgen.watching.watcher import Watcher

    file = report_file(output, record) if output else None
    set_up_device(device, gpu, extensions, Path())
    watcher = Watcher(namespaces, record)
    run_program(watcher, script, arguments, is_module)
    has_failed = bool(watcher.ledger.stopped)
    try:
        watcher.finish(has_failed)
    finally:
        report = watcher.judge.report(watcher.ledger, shows_reproducers(format_, reproducers))
        _show(report, format_, file, reproducers)
    report.require_no_own_fault()
    if has_failed:  # It may never have reached its ops, so only a finding counts.
        sys.exit(1 if report.count(Severity.ERROR) or (strict and report.findings) else 2)
    saw_nothing = bool(watcher.idle_namespaces or not report.ops)
    sys.exit(1 if report.fails(strict=strict) or (strict and saw_nothing) else 0)


def _show(report: Report, format_: str, file: OutputFile | None, reproducers: bool) -> None:
    if format_ == "text" and not reproducers:
        report = with_reproducer_hint(report)
    colour = not file and wants_colour(sys.stderr)
    text = render(report, format_, colour=colour, reproducers=reproducers)
    if not file:
        click.echo(text, err=True, nl=False, color=True)
        return
    try:
        file.write(text.encode(errors="backslashreplace"))
    except OpgenError:  # A long run's findings must not go with the file.
        click.echo(render(report, "text"), err=True, nl=False)
        raise
