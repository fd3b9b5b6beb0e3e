"""`opgen lint`."""

from __future__ import annotations

import gc
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from opgen.cli.device import device_option, extension_option, gpu_option
from opgen.report.formats import FORMATS, render, with_reproducer_hint
from opgen.report.terminal import ProgressLine, inert, wants_colour

if TYPE_CHECKING:
    from opgen.fix.fixes import Fixes
    from opgen.report.model import Report

_FILE = click.Path(dir_okay=False, path_type=Path)


def _names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    return tuple(name.strip() for value in given for name in value.split(","))


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[PATH]...")
@click.option("--static", is_flag=True, help="Read only: import nothing, run nothing.")
@click.option(
    "--import",
    "imports",
    multiple=True,
    metavar="TARGET",
    help="Load a module, a .py file or a shared library first. Repeatable.",
)
@click.option(
    "--torch",
    "namespaces",
    multiple=True,
    metavar="NAMESPACE",
    help="Run the kernels of torch.ops.NAMESPACE: the ops in PATHs, or else all. Repeatable.",
)
@click.option(
    "--function",
    "functions",
    multiple=True,
    metavar="MODULE:GLOB",
    help="Run these Python functions, pybind11 functions and autograd.Functions. Repeatable.",
)
@click.option(
    "--samples",
    multiple=True,
    type=_FILE,
    help="Example arguments, for ops that the search cannot call. Repeatable.",
)
@click.option(
    "--op",
    "ops",
    multiple=True,
    metavar="GLOB",
    help="Only ops whose name.overload matches. Repeatable.",
)
@click.option(
    "--skip-op",
    "skipped",
    multiple=True,
    metavar="GLOB",
    help="Never load or call these ops, such as collectives. Repeatable.",
)
@click.option(
    "--against",
    metavar="REV|PATH",
    help="Report breaking changes since this git revision, or this older file or folder.",
)
@click.option("--fix", is_flag=True, help="Rewrite the declarations, and report what remains.")
@click.option("--diff", is_flag=True, help="Show that rewrite, and write nothing.")
@click.option(
    "--unsafe-fixes",
    is_flag=True,
    help="With --fix or --diff, also repair what was traced and not proved.",
)
@click.option("--format", "format_", type=click.Choice(FORMATS), default="text", show_default=True)
@click.option("--reproducers", is_flag=True, help="Print each finding's script in the text report.")
@click.option(
    "--select", multiple=True, metavar="RULE", callback=_names, help="Only this rule. Repeatable."
)
@click.option(
    "--extend-select",
    multiple=True,
    metavar="RULE",
    callback=_names,
    help="Also this opt-in rule. Repeatable.",
)
@click.option(
    "--ignore", multiple=True, metavar="RULE", callback=_names, help="Not this rule. Repeatable."
)
@click.option(
    "--strict", is_flag=True, help="Fail on warnings too, and on whatever was not read or not run."
)
@click.option("--baseline", type=_FILE, help="Accept the findings recorded in this file.")
@click.option("--update-baseline", is_flag=True, help="Record this run's findings in the baseline.")
@click.option(
    "--jobs",
    "-j",
    type=click.IntRange(1),
    metavar="N",
    help="Worker processes. Default: one for each core, up to 8.",
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, metavar="N", help="Seed of the search for inputs."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    metavar="SECONDS",
    help="How long one call may take.",
)
@click.option(
    "--time-limit",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    help="Stop then, and report the rest as not checked.",
)
@click.option(
    "--durations",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="List the N slowest ops on standard error.",
)
@click.option("--no-cache", is_flag=True, help="Neither read nor write cached results.")
@click.option(
    "--print-samples",
    is_flag=True,
    help="Print the call that got furthest for each op, as a SAMPLES file to finish.",
)
@device_option
@gpu_option
@extension_option
def lint(
    fix: bool,
    diff: bool,
    format_: str,
    reproducers: bool,
    print_samples: bool,
    durations: int,
    **flags: Any,
) -> None:
    """Check schemas, by reading them and by running their kernels.

    PATHs are YAML, C++ or Python files, or folders of them. The default is what [tool.opgen] in
    pyproject.toml names, or else registry/.
    """
    if flags["static"]:  # Reading makes many objects and no cycles, so collections find nothing.
        gc.disable()

    from opgen.lint.driver import Lint
    from opgen.lint.options import Stop
    from opgen.lint.request import Request

    if diff and flags["update_baseline"]:
        raise click.UsageError("--diff writes nothing, so it cannot go with --update-baseline")
    if flags["unsafe_fixes"] and not (fix or diff):
        raise click.UsageError("--unsafe-fixes needs --fix or --diff")
    if print_samples and (fix or diff or flags["static"]):
        raise click.UsageError("--print-samples cannot go with --fix, --diff or --static")
    # A CI job that is cancelled gets the report so far, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ProgressLine(sys.stderr) as progress:
        run = Lint(Request(**flags), progress)
        unfixed = run.report() if diff else None
        fixes = run.fix() if (fix or diff) and run.clock.stop is not Stop.INTERRUPT else None
    for name, seconds in run.slowest(durations):
        click.echo(inert(f"{seconds:7.2f} s  {name}"), err=True)
    if print_samples:
        from opgen.report import samples

        report = run.report()
        click.echo(samples.render(report), nl=False)
    elif fixes and unfixed:
        report = unfixed
        _show_diff(fixes, report)
    else:
        if fixes:
            fixes.write()
        report = run.report()
        shown = with_reproducer_hint(report) if format_ == "text" and not reproducers else report
        text = render(shown, format_, colour=wants_colour(sys.stdout), reproducers=reproducers)
        click.echo(text, nl=False, color=True)
    gc.freeze()  # Freeing what was read, object by object, would only delay the exit.
    if run.clock.stop is Stop.INTERRUPT:
        raise KeyboardInterrupt
    report.require_no_own_fault()
    sys.exit(1 if report.fails(strict=run.request.strict) else 0)


def _show_diff(fixes: Fixes, report: Report) -> None:
    """Print the patch that `--fix` would apply, and a summary on standard error.

    A patch must keep its bytes, but a terminal must not be handed the file's control codes.
    """
    from opgen.report.model import counted

    patch = fixes.diff()
    if sys.stdout.isatty():
        click.echo(inert(patch.decode(errors="replace").replace("\r\n", "\n")), nl=False)
    else:
        click.echo(patch, nl=False)
    for refusal in fixes.refusals:
        click.echo(inert(f"note: {refusal}"), err=True)
    findings, files = counted(len(report.findings), "finding"), counted(len(fixes.files), "file")
    click.echo(f"--fix would repair {fixes.count} of {findings}, in {files}.", err=True)
