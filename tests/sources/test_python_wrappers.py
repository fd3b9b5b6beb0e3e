from pathlib import Path
from textwrap import dedent

import pytest

from opgen.errors import OpgenError
from opgen.schema.parser import parse_schema
from opgen.sources.registry import read_registry
from opgen.sources.workspace import governing_project, read_units

WRAPPERS = """
    from functools import partial, wraps
    import torch
    from torch.library import Library, custom_op, infer_schema

    ours = Library("ours", "FRAGMENT")
    other = Library("other", "FRAGMENT")

    def direct(op_name, op_func, mutates_args=None, target=None):
        if mutates_args is None:
            mutates_args = []
        library = target or ours
        try:
            library.define(op_name + infer_schema(op_func, mutates_args=mutates_args))
        except RuntimeError:
            raise
        library.impl(op_name, op_func, "CPU")

    class Lazy:
        def __init__(self, label, body, writes):
            self.label = label
            self.body = body
            self.writes = writes
            self.op

        @property
        def op(self):
            direct(self.label, self.body, self.writes)

    def declared(fn=None, *, op_name=None, mutates_args=None):
        def decorator(function):
            return Lazy(op_name or function.__name__, function, mutates_args or [])
        return decorator if fn is None else decorator(fn)

    def prefixed(suffix, **options):
        return custom_op(f"ours::my_{suffix}", **options)

    def all_written(function):
        @wraps(function)
        def logged(*args):
            return function(*args)
        return custom_op("ours::" + function.__name__, logged, mutates_args="unknown")

    def from_text(name, signature):
        ours.define(f"{name}{signature}")

    def in_library(library):
        def decorator(function):
            name = function.__name__.removeprefix("_").split("_impl")[0]
            if name[0] == "_" or name.startswith("private"):
                name = name[1:]
            library.define(f"{name}{infer_schema(function, mutates_args=())}")
        return decorator

    elsewhere = partial(direct, target=other)
"""
FUNCTION = "def f(x: Tensor, y: Tensor) -> None: ...\n"
HEADER = "from torch import Tensor\nfrom pkg.wrappers import *\n"
PLAIN, WRITES = "(Tensor x, Tensor y) -> ()", "(Tensor x, Tensor(a1!) y) -> ()"
USES = [
    (FUNCTION + 'direct(op_name="g", op_func=f, mutates_args=["y"])', f"ours::g{WRITES}"),
    (FUNCTION + 'direct("g", f)', f"ours::g{PLAIN}"),
    (FUNCTION + 'direct("g", f, ["y"], other)', f"other::g{WRITES}"),
    (FUNCTION + 'elsewhere("g", f)', f"other::g{PLAIN}"),
    (FUNCTION + "f = declared(f, mutates_args=('y',))", f"ours::f{WRITES}"),
    ("@declared\n" + FUNCTION, f"ours::f{PLAIN}"),
    ("@declared(op_name='g', mutates_args=['y'])\n" + FUNCTION, f"ours::g{WRITES}"),
    ("@prefixed('g', mutates_args={'y'})\n" + FUNCTION, f"ours::my_g{WRITES}"),
    ("@all_written\n" + FUNCTION, "ours::f(Tensor(a0!) x, Tensor(a1!) y) -> ()"),
    ("mine = in_library(other)\n@mine\n" + FUNCTION, f"other::f{PLAIN}"),
    (f"from_text('g', '{WRITES}')", f"ours::g{WRITES}"),
    (FUNCTION + "from .wrappers import direct as add\nadd('g', f)", f"ours::g{PLAIN}"),
]


def package(use):
    return {"pkg/__init__.py": "", "pkg/wrappers.py": WRAPPERS, "pkg/ops.py": HEADER + use}


def schemas(registry):
    return [f"{op.namespace}::{op.schema}".removeprefix("::") for op in registry.ops]


@pytest.mark.parametrize(("use", "schema"), USES)
def test_a_wrapper_is_read_by_what_it_does(write, use, schema):
    registry = read_registry([write(package(use))])
    assert schemas(registry) == [schema]
    assert registry.ops[0].span().file.path.name == "ops.py"
    assert [c.unread for c in registry.files if c.file.path.name == "ops.py"] == [[]]


@pytest.mark.torch
def test_torch_registers_the_schemas_that_are_read(write):
    import subprocess
    import sys

    import torch

    if not hasattr(torch.library, "infer_schema"):
        pytest.skip("this torch has no public infer_schema")
    uses = [
        use.replace("'g'", f"'g{n}'").replace('"g"', f'"g{n}"') for n, (use, _) in enumerate(USES)
    ]
    uses = [
        use.replace("def f(", f"def f{n}(") if "@" in use else use for n, use in enumerate(uses)
    ]
    folder = write(package("\n".join(use for use in uses if "f = " not in use)))
    folder.joinpath("pkg/ops.py").write_text(
        HEADER + FUNCTION + folder.joinpath("pkg/ops.py").read_text().replace(FUNCTION, "")
    )
    read = sorted(map(str, map(parse_schema, schemas(read_registry([folder])))))
    script = dedent("""
        import torch, pkg.ops
        for schema in torch._C._jit_get_all_schemas():
            if schema.name.startswith(("ours::", "other::")):
                print(schema)
    """)
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert sorted(done.stdout.splitlines()) == read and len(read) == len(USES) - 1, done.stderr


@pytest.mark.parametrize(
    ("use", "schema"),
    [
        (FUNCTION + 'add(op_name="g", op_func=f)', f"g{PLAIN}"),
        (FUNCTION + 'direct_register_custom_op("g", f, ["y"])', f"g{WRITES}"),
        ("@register_custom_op(out_shape=0)\n" + FUNCTION, f"f{PLAIN}"),
        ("@anything(mutates_args=['y'])\n" + FUNCTION, f"f{WRITES}"),
    ],
)
def test_a_wrapper_from_outside_is_read_by_its_parameters(write, use, schema):
    assert schemas(read_registry([write({"ops.py": use})])) == [schema]


def test_the_setting_names_the_rest(write, monkeypatch):
    settings = """
        [tool.opgen]
        wrappers = [
            "kit.kernel",
            { call = "add", namespace = "ns", name = 1, function = 0, mutates_args = "outputs" },
        ]
    """
    use = f"@kit.kernel\n{FUNCTION}add(f, 'g', outputs=['y'])"
    monkeypatch.chdir(write({"pyproject.toml": settings, "ops.py": use}))
    (unit,) = read_units([Path()], governing_project([]))
    assert schemas(unit.registry) == [f"f{PLAIN}", f"ns::g{WRITES}"]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ("[{name = 0}]", "with the key `call`"),
        ("[{call = 'f', mutate_args = 0}]", "did you mean `mutates_args`"),
        ("[{call = 'f', name = -1}]", "a name or a position for `name`"),
        ("['a b']", "a name for `call`"),
    ],
)
def test_a_bad_wrapper_setting_is_named(lint, setting, complaint):
    with pytest.raises(OpgenError, match=complaint):
        lint({"pyproject.toml": f"[tool.opgen]\nwrappers = {setting}"})


def test_a_call_that_cannot_be_followed_is_counted_where_it_stands(lint):
    use = FUNCTION + "for name in NAMES:\n    direct(name, f)\ndirect('g', imported)"
    unread = lint(package(use)).json["unread"]
    assert [place["line"] for place in unread if place["path"] == "pkg/ops.py"] == [5, 6]


def test_hints_and_defaults_are_followed_into_other_files(write):
    files = package("from . import kernels\ndirect('g', kernels.f)")
    files["pkg/names.py"] = (
        "import torch\nLabel = Opaque if NEW else str\nEPS = 0.5\nT = torch.Tensor"
    )
    files["pkg/kernels.py"] = (
        "from .names import *\ndef f(x: T, n: Label | None, e: float = EPS) -> T: ..."
    )
    assert schemas(read_registry([write(files)])) == [
        "ours::g(Tensor x, str? n, float e=0.5) -> Tensor"
    ]


def test_a_waiver_may_stand_on_the_call_or_on_the_function(lint):
    waiver = "# opgen: ignore[no-effect] it prints\n"
    use = f"{waiver}{FUNCTION}{FUNCTION.replace('f(', 'h(')}direct('f', f)\n{waiver}direct('h', h)"
    report = lint(package(use)).json
    assert (report["findings"], report["waived"]) == ([], 2)


@pytest.mark.parametrize(
    "wrapper",
    [
        "def again(name, f):\n    again(name + name, f)\n    lib.define(name + '() -> ()')",
        "from ops import again",
        "def again(name, f):\n    lib.define(f(f))\n    again(name, again)\n    again(name, again)",
        "again = once\nonce = again",
    ],
)
def test_recursion_ends(lint, wrapper):
    result = lint({"ops.py": f"lib = Library('ns', 'DEF')\n{wrapper}\nagain('g', again)"})
    assert result.json["skipped"] == []


def test_a_name_that_is_defined_twice_stands_for_its_latest_function(write):
    use = f"{FUNCTION}direct('g', f)\ndef f(n: int) -> int: ...\ndirect('h', f)"
    found = schemas(read_registry([write(package(use))]))
    assert found == [f"ours::g{PLAIN}", "ours::h(SymInt n) -> SymInt"]


def test_a_wrapper_that_registers_nothing_is_not_held_to_torchs_rules(lint):
    use = "@register_custom_op('ns::f', mutates_args=['n'])\ndef f(n: int) -> int: ..."
    assert lint({"ops.py": use}).findings[0][0] == "invalid-schema"
    idle = "def register_custom_op(name, mutates_args): return lambda function: function\n"
    report = lint({"ops.py": idle + use}).json
    assert (report["findings"], len(report["unread"])) == ([], 1)


def test_a_baseline_from_before_the_namespace_was_known_still_holds(lint, tmp_path):
    use = f"from pkg.wrappers import ours\nours.define('g{PLAIN}')"
    lint({"ops.py": use}, baseline=tmp_path / "old.json", update_baseline=True)
    report = lint(package(""), baseline=tmp_path / "old.json").json
    assert (report["ops"][0]["op"], report["findings"], report["baselined"]) == ("ours::g", [], 1)
