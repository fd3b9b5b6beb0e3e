"""`opgen watch`."""

import sys
from pathlib import Path

import click

from opgen.report.formats import FORMATS, render, with_reproducer_hint
from opgen.report.terminal import wants_colour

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
) -> None:
    """Run a Python program, and check each op that it calls.

    Options go before SCRIPT; what follows it is the program's. If the program fails and no error
    was found, the exit status is 2.
    """
    from opgen.watching.program import run_program
    from opgen.watching.public import shows_reproducers
    from opgen.watching.watcher import Watcher, require_writable

    if output:
        require_writable(output)
    watcher, stderr = Watcher(namespaces, record), sys.stderr
    succeeded = run_program(watcher, script, arguments, is_module)
    try:
        watcher.finish()
    finally:
        report = watcher.judge.report(watcher.ledger, shows_reproducers(format_, reproducers))
        if format_ == "text" and not reproducers:
            report = with_reproducer_hint(report)
        colour = not output and wants_colour(stderr)
        text = render(report, format_, colour=colour, reproducers=reproducers)
        if output:
            output.write_text(text, "utf-8", "backslashreplace")
        else:
            if not sys.stdout.closed:
                sys.stdout.flush()
            click.echo(text, stderr, nl=False, color=True)
    report.require_no_own_fault()
    # A program that failed may never have reached its ops.
    saw_nothing = succeeded and bool(watcher.idle_namespaces or not report.ops)
    if report.fails(strict=strict) or (strict and saw_nothing):
        sys.exit(1)
    sys.exit(0 if succeeded else 2)
