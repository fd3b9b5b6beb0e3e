import json
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

from opgen.checks.rule import Finding, Severity
from opgen.effects import CudaStatus, Evidence
from opgen.report.formats import render
from opgen.report.model import OpRow, OpStatus, Report
from opgen.schema.parser import parse_schema
from opgen.sources.op import Op
from opgen.sources.text import Literal, SourceFile

SCHEMA = (
    "rrelu_with_noise(Tensor self, Tensor noise, Scalar lower=0.125, Scalar upper=0.3) -> Tensor"
)
HOSTILE = "100% [a](b) {0}\r\n::error::forged\x1b[2J"


def report(path="registry/activation.yaml", detail="noise[0] went from 0.0 to 1.0", schema=SCHEMA):
    file = SourceFile(Path(path), f"- func: {schema}\n")
    op = Op(parse_schema(schema), "aten", Literal(file, schema, range(8, 9 + len(schema))))
    finding = Finding(
        op,
        "noise",
        "writes `noise`, which its schema declares read-only",
        Evidence(detail, "training=True", "import torch\nassert False\n"),
        fix="the schema",
        advice="Tensor(b!) noise, and autogen: rrelu_with_noise.functional",
        span=op.span("noise"),
        severity=Severity.ERROR,
        rule="undeclared-mutation",
    )
    reason = 'no valid input found; last error: "k must be a multiple of 32"'
    rows = [OpRow(f"op{n}", OpStatus.CHECKED, 40) for n in range(41)]
    return Report([finding], [*rows, OpRow("aten::pack_int4", OpStatus.NOT_CHECKED, 9, reason)])


def test_text():
    assert render(report(), "text").splitlines() == [
        "error[undeclared-mutation]: rrelu_with_noise writes `noise`, which its schema declares"
        " read-only",
        "  --> registry/activation.yaml:1:39",
        "   |",
        " 1 | - func: rrelu_with_noise(Tensor self, Tensor noise, Scalar lower=0.125, ...",
        "   |                                       ^^^^^^^^^^^^",
        "   = only when training=True: noise[0] went from 0.0 to 1.0",
        "   = fix: Tensor(b!) noise, and autogen: rrelu_with_noise.functional",
        "",
        "1 error. 41 ops checked, 1 not checked (pack_int4: no valid input found; last error:"
        ' "k must be a multiple of 32").',
    ]


def test_a_long_line_is_cut_round_the_fault():
    schema = f"f({'Tensor x, ' * 30}Tensor noise, {'int y, ' * 30}int z) -> ()"
    source, marks = render(report(schema=schema), "text").splitlines()[3:5]
    assert source[marks.index("^") : len(marks)] == "Tensor noise"
    assert source.startswith(" 1 | ...") and source.endswith("...") and len(source) < 90


def test_text_lists_unchecked_ops_and_how_far_cuda_was_checked():
    rows = [OpRow(name, OpStatus.NOT_CHECKED, reason="a stub") for name in ("ns::a", "ns::b")]
    rows.append(
        OpRow("ns::c", OpStatus.CHECKED, 3, cuda=CudaStatus(True, "compiled, and run on the host"))
    )
    assert render(Report(ops=rows), "text") == (
        "not checked:\n  a, b: a stub\n\nCUDA, 1 op (c): compiled, and run on the host\n\n"
        "No errors. 1 op checked, 2 not checked.\n"
    )


def test_text_keeps_a_kernels_words_off_the_margin_and_the_terminal():
    text = render(report(detail=HOSTILE), "text", reproducers=True)
    assert "\x1b" not in text and "\r" not in text and "\n::" not in text
    assert "       assert False\n" in text


def test_colour_changes_nothing_else():
    coloured = render(report(), "text", colour=True)
    assert coloured != re.sub(r"\x1b\[[\d;]*m", "", coloured) == render(report(), "text")


def test_json():
    data = json.loads(render(report(detail=HOSTILE), "json"))
    assert data["version"] == 1
    assert data["findings"] == [
        {
            "rule": "undeclared-mutation",
            "severity": "error",
            "op": "aten::rrelu_with_noise",
            "argument": "noise",
            "path": "registry/activation.yaml",
            "line": 1,
            "column": 39,
            "message": "rrelu_with_noise writes `noise`, which its schema declares read-only",
            "condition": "training=True",
            "detail": HOSTILE,
            "oddity": None,
            "fix": "the schema",
            "advice": "Tensor(b!) noise, and autogen: rrelu_with_noise.functional",
            "reproducer": "import torch\nassert False\n",
            "tests": None,
            "trace": None,
        }
    ]
    assert data["ops"][0] == {
        "op": "op0",
        "status": "checked",
        "calls": 40,
        "reason": None,
        "cuda": None,
        "cuda_was_run": None,
        "example": None,
        "kind": "schema",
        "gaps": [],
        "writes": None,
    }


def workflow_commands(output):
    """As the Actions runner reads them: `::name key=value,...::message`, one to a line."""
    for line in output.splitlines():
        name, properties, message = re.fullmatch(r"::(\w+) ([^:]*)::(.*)", line).groups()
        pairs = (pair.split("=", 1) for pair in properties.split(","))
        yield name, {key: unquote(value) for key, value in pairs}, unquote(message)


def test_github_annotations(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path.parent))
    error, *notices = workflow_commands(render(report("a,b:%0A.yaml", HOSTILE), "github"))
    place = {"line": "1", "endLine": "1", "col": "39", "endColumn": "51"}
    path, title = f"{tmp_path.name}/a,b:%0A.yaml", "opgen (undeclared-mutation)"
    assert error[:2] == ("error", {"title": title, "file": path, **place})
    assert HOSTILE.replace("\x1b", "\ufffd") in error[2]
    assert [name for name, _, _ in notices] == ["notice", "notice"]
    assert "aten::pack_int4: no valid input" in notices[0][2]


SARIF_CLASSES = {
    "runs": "Run",
    "driver": "ToolComponent",
    "rules": "ReportingDescriptor",
    "defaultConfiguration": "ReportingConfiguration",
    "invocations": "Invocation",
    "toolExecutionNotifications": "Notification",
    "results": "Result",
    "locations": "Location",
    "logicalLocations": "LogicalLocation",
    **dict.fromkeys(["shortDescription", "fullDescription", "help"], "MultiformatMessageString"),
}


def build(model, name, data):
    """The object model is generated from the standard's schema, and refuses what that refuses."""
    cls = getattr(model, name)
    fields = {field.metadata["schema_property_name"]: field.name for field in cls.__attrs_attrs__}
    for key, value in data.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict) and key not in ("properties", "partialFingerprints"):
                build(model, SARIF_CLASSES.get(key, key[0].upper() + key[1:]), item)
    return cls(**{fields[key]: value for key, value in data.items()})


def test_sarif():
    model = pytest.importorskip("sarif_om")
    log = json.loads(render(report("my ops/a#é.yaml", HOSTILE), "sarif"))
    assert build(model, "SarifLog", log).version == "2.1.0"
    (run,) = log["runs"]
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    assert result["level"] == "error"
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "my%20ops/a%23%C3%A9.yaml"},
        "region": {"startLine": 1, "startColumn": 39, "endLine": 1, "endColumn": 51},
    }
    assert r"100% \[a\](b) {{0}}" in result["message"]["text"]
    notices = run["invocations"][0]["toolExecutionNotifications"]
    assert "aten::pack_int4 was not checked" in notices[0]["message"]["text"]


def test_sarif_fingerprints_survive_moved_lines(lint):
    def fingerprints(source):
        results = lint(source, format="sarif").json["runs"][0]["results"]
        return [result["partialFingerprints"]["opgen/v1"] for result in results]

    source = "- func: f() -> int\n  dispach: {}\n  autogne: a"
    assert fingerprints(source) == fingerprints("# moved\n" + source)
    assert len(set(fingerprints(source))) == 2


def test_sarif_paths_start_at_the_repository_and_every_result_has_one(lint, write, monkeypatch):
    from opgen.checks.rule import Finding, Severity
    from opgen.report.formats import render
    from opgen.report.model import Report

    def uris(text):
        places = (result["locations"][0] for result in json.loads(text)["runs"][0]["results"])
        return [place["physicalLocation"]["artifactLocation"]["uri"] for place in places]

    folder = write({".git/HEAD": "", "ext/csrc/ops.yaml": "- func: f(int! n) -> int"})
    monkeypatch.chdir(write({"ext/pyproject.toml": "[tool.opgen]"}) / "ext")
    for path in ("csrc", folder / "ext/csrc/ops.yaml"):
        assert uris(lint(paths=[path], format="sarif").out) == ["ext/csrc/ops.yaml"]
    live = Finding(None, None, "m", severity=Severity.ERROR, rule="no-effect", about="ns::f")
    assert uris(render(Report([live]), "sarif")) == ["ext/pyproject.toml"]
