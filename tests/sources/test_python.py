import subprocess
import sys
from functools import partial

import pytest

from opgen.schema.parser import parse_schema
from opgen.sources.registry import read_registry

LIBRARY = 'import torch\nlib = torch.library.Library("ns", "DEF")\n'


@pytest.mark.parametrize(
    "text",
    [
        LIBRARY + 'lib.define("f(Tensor x, int! n) -> Tensor")',
        LIBRARY + "é = \"é\"; lib.define(schema='f(int! n) -> Tensor', tags=())",
        LIBRARY + 'lib.define(\n    "f(Tensor x,"  # "quoted"\n    r" int! n)" + f" -> Tensor"\n)',
        LIBRARY + 'lib.define("""\n    f(str s=\\"a\\", *, \\\n    int! n) -> Tensor\n""")',
        LIBRARY + 'SCHEMA = "f(int! n) -> Tensor"\nlib.define(SCHEMA)',
        LIBRARY + '@torch.library.define(lib, "f(int! n) -> Tensor")\ndef f(n): ...',
        'torch.library.define("ns::f", "(Tensor x, int! n) -> Tensor")',
        'from torch.library import define as d\nd(qualname="ns::f", schema="(int! n) -> Tensor")',
        'NS = "ns"\nself.ops = Library(NS, "FRAGMENT")\nself.ops.define("f(int! n) -> Tensor")',
        'with torch.library._scoped_library("ns", "DEF") as m:\r\n    m.define("f(int! n) -> int")',
        'from .common import ours\nours.define("ns::f(int! n) -> Tensor")',
    ],
)
def test_a_schema_is_found_and_fixed_in_its_literal(lint, tmp_path, text):
    (finding,) = lint({"ops.py": text.encode()}).json["findings"]
    assert (finding["rule"], finding["op"]) == ("non-tensor-write", "ns::f")
    assert text.split("\n")[finding["line"] - 1][finding["column"] - 1 :].startswith("int! n")
    assert lint(fix=True).findings == []
    assert (tmp_path / "ops.py").read_bytes().decode() == text.replace("int! n", "int n")


def test_other_defines_are_left_alone(lint):
    result = lint(
        {
            "a.py": """
                module.define("def forward(self, x) -> Tensor: return x")
                options.define("port", default=80)
                options.define(name)
                @attrs.define(frozen=True)
                class Point: ...
                @theirs.custom_op("name")
                def f(x): ...
            """
        }
    )
    assert (result.findings, result.ops, result.json["unread"]) == ([], [], [])


def test_schemas_that_need_running_are_counted(lint):
    text = LIBRARY + (
        'lib.define(f"{name}(Tensor x) -> ()")\n'
        'lib.define("%s(Tensor x) -> ()" % name)\n'
        "for schema in schemas: lib.define(schema)\n"
        'torch.library.define(f"ns::{name}", "(Tensor x) -> ()")\n'
        '@torch.library.custom_op("ns::f", mutates_args=())\n'
        "def f(x: Imported) -> None: ...\n"
    )
    result = lint({"ops.py": text})
    assert result.findings == []
    assert [place["line"] for place in result.json["unread"]] == [3, 4, 5, 6, 7]


def test_a_file_that_does_not_parse_is_named(lint):
    note, _ = lint({"ops.py": LIBRARY + "lib.define(\n"}).json["notes"]
    assert note.startswith("ops.py was not read: line 3")


def test_blocks_may_each_define_an_op(lint):
    text = LIBRARY + "if new:\n  lib.define('f() -> int')\nelse:\n  lib.define('f() -> int')\n"
    text += "lib.define('g() -> int')\nlib.define('g() -> int')\n"
    assert lint({"ops.py": text}).findings == [("duplicate-op", "ns::g", None)]


def test_a_custom_op_is_judged_by_its_hints(lint):
    result = lint(
        {
            "ops.py": """
                @torch.library.custom_op("ns::f", mutates_args=("ouput",))
                def f(x: torch.Tensor, output: torch.Tensor) -> None: ...
            """
        }
    )
    assert result.places == [("no-effect", 1, 27), ("invalid-schema", 1, 50)]


@pytest.mark.torch
@pytest.mark.parametrize(
    ("mutates", "signature"),
    [
        ("()", "(x: Tensor, n: int = -1, p: float = 0.5, s: bool = True) -> Tensor"),
        ('["x", "ys"]', "(x: torch.Tensor, ys: List[Tensor], z: Optional[Tensor] = None) -> None"),
        ('{"z"}', "(x: Sequence[int], z: Optional[Tensor], *, k: int) -> Tuple[Tensor, Tensor]"),
        (
            "()",
            "(x: List[Optional[Tensor]], d: dtype, v: Union[int, float, bool]) -> Tensor",
        ),
    ],
)
def test_hints_give_the_schema_that_torch_infers(write, mutates, signature):
    from torch._library.infer_schema import infer_schema

    names, imports = {}, "import torch; from torch import Tensor, dtype; from typing import *"
    exec(
        f"{imports}\ndef f{signature}: ...",
        names,
    )
    theirs = parse_schema("ns::f" + infer_schema(names["f"], mutates_args=eval(mutates)))
    source = f"@torch.library.custom_op('ns::f', mutates_args={mutates})\ndef f{signature}: ..."
    (op,) = read_registry([write({"ops.py": source})]).ops
    assert op.schema == theirs


def test_static_runs_nothing_that_it_reads(opgen, write):
    marker = "open('ran', 'w')\n"
    folder = write(
        {"ops.py": marker + "lib.define('f() -> int')", "yaml.py": marker, "click.py": marker}
    )
    write(
        {"registry/a.yaml": "- func: g() -> int", "kernels/a.py": marker + "def g_cpu(): return 1"}
    )
    assert sorted(opgen("lint", "--static", ".", "--format", "json").ops) == ["f", "g"]
    assert not (folder / "ran").exists()


def test_a_name_that_stands_for_custom_op_is_read(lint):
    text = """
        if is_recent:
            register = torch.library.custom_op
        else:
            register = do_nothing

        @register("ns::f", mutates_args=())
        def f(x: torch.Tensor) -> None: ...
    """
    assert lint({"ops.py": text}).findings == [("no-effect", "ns::f", None)]


def test_an_own_wrapper_is_counted_as_unread(lint):
    text = """
        register(op_name="f", op_func=f, mutates_args=["x"])
        @traced
        @register("ns::g", mutates_args=())
        def g(x): ...
        later = partial(register, mutates_args=mutates_args)
        schema = torch.library.infer_schema(f, mutates_args=["x"])
        self.define("forward(self, x) -> Tensor")
    """
    report = lint({"ops.py": text}).json
    assert (report["findings"], [place["line"] for place in report["unread"]]) == ([], [1, 3])


def test_findings_on_a_custom_op_speak_of_its_hints(lint):
    text = """
        @torch.library.custom_op("ns::f", mutates_args=("n",))
        def f(n: int, mask: torch.Tensor = None) -> torch.Tensor: ...
    """
    assert lint({"ops.py": text}).messages == [
        "mutates_args names `n`, which is not a tensor",
        "f gives `mask` the default `None`, but it is not optional;"
        " put its type hint in `Optional[...]`",
    ]


def test_a_waiver_may_stand_above_an_outer_decorator(lint):
    text = """
        # opgen: ignore[no-effect] it prints
        @traced
        @torch.library.custom_op("ns::f", mutates_args=())
        def f(x: torch.Tensor) -> None: ...
    """
    report = lint({"ops.py": text}).json
    assert (report["findings"], report["waived"]) == ([], 1)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("tags", "mutates", "signature"),
    [
        ("torch.Tag.inplace", '{"x"}', "(x: Tensor, n: int) -> Tensor"),
        ("[torch.Tag.out]", '["out"]', "(x: Tensor, *, out: Tensor) -> Tensor"),
        ("OUT", '["b", "a"]', "(x: Tensor, *, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]"),
    ],
)
def test_an_op_tagged_in_place_or_out_returns_what_it_writes(write, tags, mutates, signature):
    import torch

    if not hasattr(torch.Tag, "inplace"):
        pytest.skip("this torch has no such tags")
    source = f"OUT = (torch.Tag.out,)\n@custom_op('ns::f', mutates_args={mutates}, tags={tags})\n"
    source += f"def f{signature}: ..."
    names = {"torch": torch, "Tensor": torch.Tensor}
    names["custom_op"] = lambda name, **given: partial(torch.library.infer_schema, **given)
    exec(source, names)
    (op,) = read_registry([write({"ops.py": source})]).ops
    assert op.schema == parse_schema("ns::f" + names["f"])


def test_reading_python_loads_no_other_reader_and_no_running_rule(write):
    script = """
import sys
from pathlib import Path
from opgen.lint.driver import Lint
from opgen.lint.request import Request
assert Lint(Request((Path("ops.py"),), static=True)).report().ops
print(*sys.modules)
"""
    folder = write({"ops.py": 'import torch\ntorch.library.define("ns::f", "(Tensor x) -> int")'})
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).split()
    assert "opgen.sources.python.reader" in loaded
    unwanted = {
        "opgen.sources.yaml.tree",
        "opgen.sources.cpp.syntax.lexer",
        "opgen.checks.running.data_race",
    }
    assert unwanted.isdisjoint(loaded)
