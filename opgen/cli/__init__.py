"""The command line. A command's file imports the work it does only when it is run."""

import gc
import io
import os
import sys
from typing import Any

import click

from opgen import __version__
from opgen.cli.generate import generate
from opgen.cli.init import init
from opgen.cli.lint import lint
from opgen.cli.rule import rule
from opgen.cli.variants import variants
from opgen.cli.watch import watch
from opgen.errors import OpgenError
from opgen.report.terminal import inert

_FAILED, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


class _Program(click.Group):
    """The group of commands. It gives each failure an exit status other than 1, for findings."""

    def invoke(self, ctx: click.Context) -> Any:
        for name in ("stdout", "stderr"):
            if getattr(sys, name) is None:  # It was closed, and the exit status still counts.
                setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except KeyboardInterrupt:
            click.echo("\nopgen: interrupted", err=True)
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_PIPE_CLOSED)
        except (OpgenError, OSError) as error:
            click.echo(f"opgen: error: {inert(str(error))}", err=True)
            ctx.exit(_FAILED)
        except Exception:
            sys.excepthook(*sys.exc_info())
            click.echo("opgen: internal error. Please report it, with the lines above.", err=True)
            ctx.exit(_FAILED)


@click.group(
    "opgen",
    cls=_Program,
    commands=[generate, init, lint, rule, variants, watch],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="opgen")
def program() -> None:
    """Check operator schemas against their kernels, repair them, and generate their variants.

    Exit status: 0 no errors, 1 errors found, 2 opgen could not do what was asked.
    """


def main() -> None:
    try:
        program(prog_name="opgen")
    finally:
        # Python would visit all that was read once more, on its way out. A watched program, for
        # which the collector stays on, must have its objects finalized as usual.
        if not gc.isenabled():
            gc.freeze()
