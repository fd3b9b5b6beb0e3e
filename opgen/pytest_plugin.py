"""`pytest --opgen`. pytest loads this wherever opgen is installed, so it only adds options."""

# pytest 6 has no `pytest.Parser`, so the annotations must not be evaluated.
from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("opgen", "checking ops against their schemas").addoption
    add("--opgen", action="store_true", help="Check each op that the tests call.")
    add(
        "--opgen-namespace",
        action="append",
        default=[],
        metavar="NAMESPACE",
        help="Only the ops of this namespace. Repeatable.",
    )
    add("--opgen-record", metavar="FILE", help="Save a few calls of each op, for lint --samples.")
    add("--opgen-output", metavar="FILE", help="Write the report to this file as well.")
    add(
        "--opgen-format",
        choices=("text", "json", "github", "sarif"),
        default="text",
        help="The format of that file. Default: text.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_opgen: under --opgen, leave this test unwatched")
    option = config.option
    if not (option.opgen or option.opgen_namespace or option.opgen_record or option.opgen_output):
        return
    if not hasattr(pytest, "Config"):
        raise pytest.UsageError(f"opgen: --opgen needs pytest 7 or later, not {pytest.__version__}")
    from opgen.errors import OpgenError
    from opgen.watching.pytest_session import WatchedSession

    try:
        config.pluginmanager.register(WatchedSession(config), "opgen-session")
    except OpgenError as error:
        raise pytest.UsageError(f"opgen: {error}") from None
