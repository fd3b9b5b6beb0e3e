import pytest

from opgen.report.formats import FORMATS, is_report, render
from opgen.report.model import OpRow, OpStatus, Report

REPORTS = [
    Report(),
    Report(stopped="the program ended with ImportError"),
    Report(ops=[OpRow("a::f", OpStatus.CHECKED)], waived=1),
    Report(ops=[OpRow("a::f", OpStatus.NOT_CHECKED, reason="first\nsecond")]),
]


@pytest.mark.parametrize("name", FORMATS)
def test_any_report_may_be_replaced_by_the_next(name):
    assert all(is_report(render(report, name).encode()) for report in REPORTS)


@pytest.mark.parametrize(
    "text", ["2 errors generated.", "No errors.", '{"version": 1}', "import x"]
)
def test_other_files_are_no_reports(text):
    assert not is_report(text.encode())
