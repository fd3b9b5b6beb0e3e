"""Choose a format by name."""

from importlib import import_module

from opgen.report.model import Report

_MODULES = {
    "text": "opgen.report.text",
    "json": "opgen.report.json_report",
    "github": "opgen.report.github",
    "sarif": "opgen.report.sarif",
}
FORMATS = tuple(_MODULES)


def render(report: Report, name: str, *, colour: bool = False, reproducers: bool = False) -> str:
    """The whole report, ending in a line break. The options are for `text` alone."""
    module = import_module(_MODULES[name])
    options = {"colour": colour, "reproducers": reproducers} if name == "text" else {}
    return str(module.render(report, **options))
