"""Choose a format by name."""

from opgen.report.model import Report

FORMATS = ("text", "json", "github", "sarif")


def render(report: Report, name: str, *, colour: bool = False, reproducers: bool = False) -> str:
    """The whole report, ending in a line break. The options are for `text` alone."""
    from opgen.report import github, json_report, sarif, text

    if name == "text":
        return text.render(report, colour=colour, reproducers=reproducers)
    return {"json": json_report.render, "github": github.render, "sarif": sarif.render}[name](
        report
    )
