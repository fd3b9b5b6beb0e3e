"""The report for people."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from textwrap import indent
from unicodedata import combining, east_asian_width

from opgen.checks.rule import Finding, Severity
from opgen.report.inventory import inventory_notes, kinds
from opgen.report.model import OpRow, OpStatus, Report, counted, details, some
from opgen.report.terminal import inert, paint
from opgen.sources.text import Span

_EXCERPT = 72  # With its margin and "...", a line of source fits in 80 columns.

Paint = Callable[[str, str], str]


def render(report: Report, *, colour: bool = False, reproducers: bool = False) -> str:
    painted: Paint = paint if colour else lambda text, style: text
    folded = [] if reproducers else [found for found in report.findings if found.precondition]
    shown = report.findings if reproducers else [f for f in report.findings if not f.precondition]
    blocks = ["\n".join(_finding(found, painted, reproducers)) for found in shown]
    blocks += [
        "\n".join(_missing_checks(folded, painted)),
        inert("\n".join(_unchecked(report))),
        inert("\n".join(remarks(report))),
        summary(report, painted),
    ]
    return "\n\n".join(block for block in blocks if block) + "\n"


def summary(report: Report, painted: Paint = lambda text, style: text) -> str:
    """The last line: what was found, and how much was checked."""
    problems = [
        painted(counted(number, severity), severity)
        for severity in Severity
        if (number := report.count(severity))
    ]
    has_run = report.stopped or report.with_status(OpStatus.NOT_CHECKED)
    is_idle = has_run and not report.with_status(OpStatus.CHECKED)
    verdict = painted("Nothing was checked", "warning") if is_idle else painted("No errors", "good")
    coverage = _coverage(report)
    if not (report.ops or has_run):
        verdict = painted("No ops found", "warning")
        coverage = ["No ops found", *coverage] if problems else coverage
    sentence = ", ".join(problems) or verdict
    hidden = {"fixed": report.fixed, "waived": report.waived, "in the baseline": report.baselined}
    if asides := [f"{number:,} {what}" for what, number in hidden.items() if number]:
        sentence += f" ({', '.join(asides)})"
    return f"{sentence}. {inert(', '.join(coverage))}." if coverage else f"{sentence}."


def remarks(report: Report) -> list[str]:
    """What the findings and the summary leave unsaid."""
    lines = [f"note: {note}" for note in filter(None, (*report.notes, report.stopped))]
    if report.unread:
        lines.append(
            f"note: could not read {counted(len(report.unread), 'declaration')} whose schema is"
            f" only known when the code is built or run: {some(list(map(str, report.unread)))}"
        )
    lines += (f"note: {note}" for note in inventory_notes(report))
    kernels = defaultdict(list)
    for row in report.ops:
        if row.cuda:
            kernels[row.cuda.text].append(_bare(row))
    for status, names in kernels.items():
        lines.append(f"CUDA, {counted(len(names), 'op')} ({some(names)}): {status}")
    return lines


def _finding(finding: Finding, painted: Paint, reproducers: bool) -> Iterator[str]:
    severity, span = str(finding.severity), finding.span
    # A line of the user's text that began at the margin could pass for one of ours.
    headline = inert(finding.headline if span or not finding.op else _qualified(finding))
    headline = headline.replace("\n", "\n    ")
    yield painted(f"{severity}[{finding.rule}]", severity) + painted(f": {headline}", "strong")
    number = str(span.file.position(span.start)[0]) if span else " "
    margin = " " * (len(number) + 2)
    if span:
        yield margin[1:] + painted("-->", "margin") + " " + inert(str(span)).replace("\n", "\\n")
        source, offset, width = _excerpt(span)
        if source:
            gutter = margin + painted("|", "margin")
            yield gutter
            yield painted(f" {number} |", "margin") + f" {source}"
            yield f"{gutter} {' ' * offset}{painted('^' * width, severity)}"
    lines = details(finding)
    if reproducers and finding.evidence and finding.evidence.reproducer:
        lines.append("reproducer:\n" + indent(finding.evidence.reproducer.rstrip(), "  "))
    for line in lines:
        yield f"{margin}{painted('=', 'margin')} " + inert(line).replace("\n", f"\n{margin}  ")


def _missing_checks(findings: Sequence[Finding], painted: Paint) -> Iterator[str]:
    """The missing input checks, one line for each op, since one can fail in many ways."""
    by_op: defaultdict[str | None, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_op[finding.op_name].append(finding)
    for name, found in by_op.items():
        first, rules = found[0], ",".join(dict.fromkeys(each.rule for each in found))
        place = f"{first.span}: " if first.span else ""
        more = f", and {len(found) - 1} more" if found[1:] else ""
        fault = f"it {first.message} when {first.precondition}{more}"
        text = f": {place}{name} lacks an input check: {fault}"
        yield painted(f"warning[{rules}]", "warning") + inert(" ".join(text.split()))


def _qualified(finding: Finding) -> str:
    """The headline with the op's namespace, for a finding that has no file to show."""
    return f"{finding.op_name} {finding.message}"


def _excerpt(span: Span) -> tuple[str, int, int]:
    """The part of the line round the span, and the offset and width of its underline."""
    file = span.file
    first, last = file.line_start(span.start), file.line_end(span.start)
    start, end = span.start, max(span.start, min(span.end, last))
    left = first
    if min(end, start + _EXCERPT // 2) - first > _EXCERPT:
        left = start - _EXCERPT // 3
    right = last if last - left <= _EXCERPT + 3 else left + _EXCERPT
    before, marked, after = (
        inert(file.text[low:high]).replace("\t", "    ")
        for low, high in ((left, start), (start, min(end, right)), (min(end, right), right))
    )
    before = ("..." if left > first else "") + before
    source = before + marked + after + ("..." if right < last else "")
    return source.rstrip(), _columns(before), max(_columns(marked), 1)


def _columns(text: str) -> int:
    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def _coverage(report: Report) -> list[str]:
    checked, unchecked, static = map(report.with_status, OpStatus)
    static = [row for row in static if not row.reason]  # The others are the unresolved names.
    cached = sum(row.is_cached for row in checked)
    aside = f" ({cached:,} cached)" if cached else ""
    parts = [f"{counted(len(checked), 'op')} checked{aside}"] if checked or unchecked else []
    if unchecked:
        first = unchecked[0]
        reason = f" ({_bare(first)}: {_one_line(first)})" if len(unchecked) == 1 else ""
        parts.append(f"{len(unchecked):,} not checked{reason}")
    if static and parts:
        parts.append(f"{len(static):,} only read{kinds(static)}")
    elif static:
        parts.append(f"{counted(len(static), 'op')} read{kinds(static)}, none run")
    gaps = [
        (sum(row.cuda_not_run for row in report.ops), "CUDA kernel", "not run"),
        (len(report.skipped), "file", "not read"),
        (len(report.unread), "declaration", "not readable"),
        (report.unresolved, "bare name", "not resolved"),
        (len(report.unreached), "kernel", "not reached"),
        (len(report.limits), "trace", "cut short"),
        (sum(row.is_unfinished for row in report.ops), "op", "checked only in part"),
    ]
    parts += (f"{counted(number, noun)} {what}" for number, noun, what in gaps if number)
    return parts


def _unchecked(report: Report) -> list[str]:
    """Every op that was not checked, under its reason. The summary has room for a single one."""
    rows = report.with_status(OpStatus.NOT_CHECKED)
    if len(rows) < 2:
        return []
    names = defaultdict(list)
    for row in rows:
        names[_one_line(row)].append(_bare(row))
    return ["not checked:", *(f"  {', '.join(ops)}: {reason}" for reason, ops in names.items())]


def _one_line(row: OpRow) -> str:
    return " ".join((row.reason or "").split())


def _bare(row: OpRow) -> str:
    return row.op.rpartition("::")[2]
