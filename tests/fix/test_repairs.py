import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def text(name="ops.yaml"):
    return Path(name).read_bytes().decode()


def test_every_form_gets_one_free_letter_in_whatever_file(repair):
    advice = repair(
        {
            "a.yaml": "- func: f(Tensor self, Tensor p, Tensor? q) -> (Tensor, Tensor)\n",
            "b.yaml": "- func: f.out(Tensor self, Tensor p, Tensor? q, *, Tensor(a!) x,"
            " Tensor(b!) y) -> (Tensor(a!), Tensor(b!))\n"
            "- func: f.other(Tensor self, Tensor p) -> Tensor\n",
        },
        "f.out q",
        "f p",
    )
    assert advice == [
        "Tensor(d!)? q, and autogen: f.functional",
        "Tensor(c!) p, and autogen: f.functional",
    ]
    assert text("a.yaml") == (
        "- func: f(Tensor self, Tensor(c!) p, Tensor(d!)? q) -> (Tensor, Tensor)\n"
        "  autogen: f.functional\n"
    )
    assert "Tensor(c!) p, Tensor(d!)? q, *" in text("b.yaml")
    assert "f.other(Tensor self, Tensor p)" in text("b.yaml")


def test_a_letter_that_another_form_gives_the_argument_is_kept(repair):
    source = "- func: f(Tensor self, Tensor(n!) p) -> Tensor\n  autogen: f.functional\n"
    inplace = "- func: f_(Tensor(a!) self, Tensor{} p) -> Tensor(a!)\n"
    repair({"ops.yaml": source + inplace.format("")}, "f_ p")
    assert text() == source + inplace.format("(n!)")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "\n  autogen: f.X_functional"),
        ("  # why", "  # why\n  autogen: f.X_functional"),
        ("\n  autogen: f.X_out   # why", "\n  autogen: f.X_out, f.X_functional   # why"),
        ("\n  autogen:   'f.X_out'", "\n  autogen:   'f.X_out, f.X_functional'"),
        ("\n  autogen: [f.X_out]", "\n  autogen: [f.X_out, f.X_functional]"),
        ("\n  autogen: []", "\n  autogen: [f.X_functional]"),
        ("\n  autogen:  # none", "\n  autogen: f.X_functional  # none"),
        ("\n  autogen:\n  - f.X_out # a", "\n  autogen:\n  - f.X_out # a\n  - f.X_functional"),
        ("\n  autogen: >\n    f.X_out", "\n  autogen: >\n    f.X_out, f.X_functional"),
        ("\n  doc: |\n    text", "\n  doc: |\n    text\n  autogen: f.X_functional"),
        ("\n  dispatch:\n      CPU:  k", "\n  dispatch:\n      CPU:  k\n  autogen: f.X_functional"),
        ("\n  autogen: f.X_functional", "\n  autogen: f.X_functional"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_autogen_is_added_and_every_other_byte_stays(repair, before, after, newline):
    def whole(annotation, rest):
        entry = f"- func:  f.X(Tensor  self,Tensor{annotation} p) -> Tensor{rest}"
        return f"# head\n{entry}\n\n# next\n- func: g() -> int".replace("\n", newline)

    repair({"ops.yaml": whole("", before).encode()}, "f.X p")
    assert text() == whole("(a!)", after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("}", ", autogen: f.functional}"),
        (", }", ", autogen: f.functional, }"),
        (", autogen: f.out}", ", autogen: 'f.out, f.functional'}"),
    ],
)
def test_flow_style(repair, before, after):
    repair({"ops.yaml": '- {func: "f(Tensor self, Tensor p) -> Tensor"' + before}, "f p")
    assert text() == '- {func: "f(Tensor self, Tensor(a!) p) -> Tensor"' + after


def test_a_tag_does_not_reach_entries_that_share_an_anchor(repair):
    source = "- func: f() -> Tensor\n  tags: &t [core]\n- func: g() -> Tensor\n  tags: *t\n"
    repair({"ops.yaml": source}, "g - undeclared-randomness")
    assert text() == source.replace("*t", "[core, nondeterministic_seeded]")
    *_, refusal = repair({"ops.yaml": source}, "f - undeclared-randomness")
    assert "would change another declaration" in refusal and text() == source


def test_one_refused_repair_does_not_hold_back_the_others(repair):
    shared = "- &f\n  func: f(Tensor self, Tensor p) -> Tensor\n- <<: *f\n  func: g() -> int\n"
    repair({"ops.yaml": shared + "- func: h(Tensor self, Tensor p) -> Tensor"}, "f p", "h p")
    assert (
        text() == shared + "- func: h(Tensor self, Tensor(a!) p) -> Tensor\n  autogen: h.functional"
    )


@pytest.mark.parametrize("twin", ["f.functional", "f_functional", "f"])
def test_a_declared_functional_twin_stays_functional(repair, twin):
    kept = f"- func: {twin}(Tensor self, Tensor m, Tensor p) -> (Tensor, Tensor)\n"
    writer = "- func: f_(Tensor(a!) self, Tensor(b!) m, Tensor{} p) -> ()\n"
    (advice,) = repair({"ops.yaml": kept + writer.format("")}, "f_ p")
    assert text() == kept + writer.format("(c!)")
    assert f"`{twin}` must then return the new `p` too" in advice


@pytest.mark.parametrize(
    ("name", "source", "fault", "reason"),
    [
        ("ops.yaml", "f.functional(Tensor p) -> Tensor", "f.functional p", "must write nothing"),
        ("ops.yaml", "f(Tensor p) -> Tensor\n  autogen: f.out", "f p undeclared-alias", "view"),
        ("ops.yaml", "f(Tensor x, *, Tensor p) -> Tensor\n  autogen: f.out", "f p", "then fail"),
        ("native_functions.yaml", "f(Tensor self) -> Tensor", "f self", "only an in-place form"),
        ("native_functions.yaml", "f(Tensor p) -> Tensor", "f p undeclared-alias", "a view"),
    ],
)
def test_a_repair_that_would_do_harm_is_left_to_people(repair, name, source, fault, reason):
    (advice,) = repair({name: f"- func: {source}"}, fault)
    assert advice.startswith("by hand") and reason in advice
    assert text(name) == f"- func: {source}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(Tensor p) -> Tensor", "f(Tensor(a) p) -> Tensor(a)"),
        ("f(Tensor p) -> Tensor[] parts", "f(Tensor(a -> *) p) -> Tensor(a)[] parts"),
        ("f(Tensor(a) q, Tensor p) -> Tensor(a)", "f(Tensor(a) q, Tensor(b) p) -> Tensor(a|b)"),
        ("f_(Tensor !p) -> Tensor", "f_(Tensor(a!)p) -> Tensor(a!)"),
    ],
)
def test_aliases(repair, before, after):
    repair({"ops.yaml": f"- func: {before}"}, f"{before.partition('(')[0]} p undeclared-alias")
    assert text() == f"- func: {after}"


@pytest.mark.parametrize(
    ("before", "faults"),
    [
        ("f(Tensor p) -> Tensor", ["f p", "f p undeclared-alias"]),
        ("f(Tensor(a) p) -> Tensor(a)", ["f p"]),
    ],
)
def test_a_result_that_is_a_written_argument_is_marked_written(repair, before, faults):
    repair({"a.cpp": f'm.def("aten::{before}");'}, *faults)
    assert text("a.cpp") == 'm.def("aten::f(Tensor(a!) p) -> Tensor(a!)");'


@pytest.mark.parametrize(
    ("name", "source"), [("a.cpp", 'm.def("ns::{}");'), ("ops.yaml", "- func: ns::{}")]
)
def test_outside_aten_a_result_gets_no_alias_annotation(repair, name, source):
    files = {name: source.format("f(Tensor p) -> Tensor")}
    _, advice = repair(files, "f p", "f p undeclared-alias")
    assert text(name).startswith(source.format("f(Tensor(a!) p) -> Tensor"))
    assert "-> Tensor(" not in text(name) and advice.startswith("stop returning `p`")


@pytest.mark.torch
@pytest.mark.slow
def test_what_compiled_before_a_repair_compiles_after_it(opgen, write, monkeypatch):
    # The alias is left for the kernel's author. By default torch raises for it only if `CI` is set.
    monkeypatch.setenv("TORCHINDUCTOR_ERROR_ON_CUSTOM_OP_ALIASING", "0")
    source = """
        import torch

        lib = torch.library.Library("ns", "DEF")
        lib.define("fill_out(Tensor output) -> Tensor")
        lib.impl("fill_out", lambda output: output.fill_(3), "CPU")
        lib.impl("fill_out", torch.empty_like, "Meta")
        lib.define("parts(Tensor x) -> Tensor[]")
        lib.impl("parts", lambda x: [x.fill_(3).clone()], "CPU")
        lib.impl("parts", lambda x: [torch.empty_like(x)], "Meta")

        def model(x, y):
            torch.ops.ns.fill_out(x)
            return torch.ops.ns.parts(y)[0]

        if __name__ == "__main__":
            x = torch.zeros(2)
            part = torch.compile(model, fullgraph=True)(x, torch.zeros(2))
            print(x.tolist(), part.tolist())
    """
    folder = write({"ops.py": source})
    rules = "--select", "undeclared-mutation,undeclared-alias"
    command = "lint", "ops.py", "--import", "ops.py", "--torch", "ns", "--format", "json"
    left = opgen(*command, *rules, "--fix", "--jobs", "1").json["findings"]
    assert '"fill_out(Tensor(a!) output) -> Tensor"' in text(folder / "ops.py")
    assert [found["fix"] for found in left if found["rule"] == "undeclared-alias"] == [None]
    assert "writes and returns `Tensor[]`" in left[-1]["advice"]
    done = subprocess.run([sys.executable, "ops.py"], cwd=folder, capture_output=True, text=True)
    assert done.stdout == "[3.0, 3.0] [3.0, 3.0]\n", done.stderr


def test_a_literal_split_after_the_type(repair):
    repair({"a.cpp": 'm.def("f(Tensor"\n  " p) -> ()");'}, "f p")
    assert text("a.cpp") == 'm.def("f(Tensor(a!)"\n  " p) -> ()");'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("()", '("p",)'),
        ("[]", '["p"]'),
        ("{}", '{"p"}'),
        ("('x',)", "('x', 'p',)"),
        (
            '["x"], schema="(Tensor! x, Tensor p) -> ()"',
            '["x", "p"], schema="(Tensor! x, Tensor(a!) p) -> ()"',
        ),
    ],
)
def test_custom_op(repair, before, after):
    source = '@custom_op("ns::f", mutates_args={})\ndef f(x: Tensor, p: Tensor) -> None: ...\n'
    assert repair({"a.py": source.format(before)}, "f p") == ['add "p" to mutates_args']
    assert text("a.py") == source.format(after)


def test_a_custom_op_with_a_backward_would_no_longer_import(repair):
    source = '@custom_op("ns::f", mutates_args=())\ndef f(p: Tensor) -> Tensor: ...\n'
    source += "f.register_autograd(backward)"
    (advice,) = repair({"a.py": source}, "f p")
    assert "register_autograd" in advice and text("a.py") == source


@pytest.mark.parametrize(
    ("call", "is_refused"),
    [
        ('torch.library.register_autograd("ns::f", backward)', True),
        ('register_autograd(\n    op="ns::f.default", backward=backward)', True),
        ("torch.library.register_autograd(torch.ops.ns.f.default, backward)", True),
        ('library.register_autograd(f"{NAMESPACE}::f", backward)', True),
        ('impl_autograd("ns::f", backward)', True),
        ('torch.library.register_autograd("other::f", backward)', False),
        ('torch.library.register_autograd("ns::g", f)', False),
        ("g.register_autograd(f)", False),
    ],
)
def test_a_backward_in_another_file_forbids_the_write_too(repair, call, is_refused):
    source = 'TORCH_LIBRARY(ns, m) { m.def("f(Tensor p) -> Tensor"); }'
    (advice,) = repair({"a.cpp": source, "b.py": call}, "f p")
    assert ("register_autograd" in advice, text("a.cpp") == source) == (is_refused, is_refused)


def test_the_augmented_operator_is_derived(lint):
    source = "- func: __or__.Tensor(Tensor self, Tensor other) -> Tensor\n"
    (finding,) = lint(source).json["findings"]
    assert finding["fix"] == "__ior__.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)"
    assert lint(source, fix=True).ops == ["__or__.Tensor", "__ior__.Tensor"]
    assert text() == source + "  autogen: __ior__.Tensor\n"


@st.composite
def registries(draw):
    entries = []
    for name in draw(st.lists(st.sampled_from(["f", "g", "__or__"]), min_size=1, unique=True)):
        kinds = st.sampled_from(["Tensor", "Tensor!", "Tensor(z!)[]", "Tensor?", "int!", "int"])
        rest = "".join(f", {kind} x{n}" for n, kind in enumerate(draw(st.lists(kinds, max_size=3))))
        forms = [
            f"{name}(Tensor self{rest}) -> Tensor",
            f"{name}.out(Tensor self{rest}, *, Tensor(a!) out) -> Tensor(a!)",
            f"{name}_(Tensor(a!) self{rest}) -> Tensor(a!)",
        ]
        for form in draw(st.lists(st.sampled_from(forms), min_size=1, unique=True)):
            style = st.sampled_from(
                ["- func: {}", "- func: '{}' # c", '- {{func: "{}"}}', "- func: >\n    {}"]
            )
            entry = draw(style).format(form)
            fields = st.sampled_from(["", "\n  tags: core", f"\n  autogen: {name}.out", "\n"])
            entries.append(entry if entry.endswith("}") else entry + draw(fields))
    return "\n".join(entries)


@settings(
    derandomize=True,
    max_examples=120,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(registries())
def test_fixes_converge_and_add_no_error(lint, source):
    def errors(result):
        return {(f["rule"], f["op"]) for f in result.json["findings"] if f["severity"] == "error"}

    before, after = lint(source), lint(source, fix=True)
    fixed = text()
    assert errors(after) <= errors(before)
    if not errors(before):
        assert not {rule for rule, _, _ in after.findings} & {"non-tensor-write", "missing-variant"}
    assert lint(paths=["ops.yaml"], fix=True).json["fixed"] == 0 and text() == fixed


@pytest.mark.torch
def test_torchgen_reads_whatever_is_repaired_in_its_file(repair, native_functions, tmp_path):
    """Pretend that every op writes its last plain tensor argument."""
    import torch
    from torchgen.gen import get_grouped_native_functions, parse_native_yaml

    if torch.__version__ < "2.13":
        pytest.skip("older torchgen cannot pair a mutable form with an in-place one")
    source = native_functions.read_text()
    faults = re.findall(r"^- func: ([\w.]+)\(.*\bTensor (\w+)[,)].* -> ", source, re.MULTILINE)
    repair({native_functions.name: source.encode()}, *map(" ".join, faults))
    assert text(native_functions.name).count("_functional") > source.count("_functional") + 40
    tags = shutil.copy(native_functions.with_name("tags.yaml"), tmp_path)
    parsed = parse_native_yaml(str(tmp_path / native_functions.name), tags)
    assert get_grouped_native_functions(parsed.native_functions)


@pytest.mark.torch
@pytest.mark.slow
def test_the_repair_that_pytorch_made(opgen, native_functions, tmp_path):
    """A torch that has the repair still writes `noise`, so there the repair is undone first."""
    source = native_functions.read_text()
    faulty = source.replace("Tensor(b!) noise", "Tensor noise")
    faulty = faulty.replace("  autogen: rrelu_with_noise_functional\n", "")
    copy = tmp_path / "copy.yaml"
    copy.write_text(faulty)
    command = "lint", copy, "--torch", "aten", "--op", "rrelu_with_noise*", "--format", "json"
    result = opgen(*command, "--select", "undeclared-mutation", "--fix")
    assert (result.status, result.findings, result.json["fixed"]) == (0, [], 3)
    arguments = (
        "Tensor(b!) noise, Scalar lower=0.125, Scalar upper=0.3333333333333333,"
        " bool training=False, Generator? generator=None"
    )
    old = set(faulty.splitlines())
    assert [line for line in copy.read_text().splitlines() if line not in old] == [
        f"- func: rrelu_with_noise.out(Tensor self, {arguments}, *, Tensor(a!) out) -> Tensor(a!)",
        f"- func: rrelu_with_noise(Tensor self, {arguments}) -> Tensor",
        "  autogen: rrelu_with_noise_functional",
        f"- func: rrelu_with_noise_(Tensor(a!) self, {arguments}) -> Tensor(a!)",
    ]
    if source != faulty:
        assert copy.read_text() == source


@pytest.mark.parametrize(
    ("before", "after"), [("(  # none\n)", '("x",  # none\n)'), ("SHARED", '("x", "y")')]
)
def test_mutates_args_keeps_its_comment_and_spares_a_constant(repair, tmp_path, before, after):
    text = (
        'SHARED = ["y"]\n@custom_op("ns::f", mutates_args={})\n'
        "def f(x: Tensor, y: Tensor) -> None: ...\n"
    )
    repair({"ops.py": text.format(before)}, "f x")
    assert (tmp_path / "ops.py").read_text() == text.format(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("@register_custom_op", '@register_custom_op(mutates_args=["x"])'),
        ("@register_custom_op()", '@register_custom_op(mutates_args=["x"])'),
        (
            "@register_custom_op(\n  fake=g,\n)",
            '@register_custom_op(\n  fake=g, mutates_args=["x"],\n)',
        ),
        ("@register_custom_op(mutates_args=None)", '@register_custom_op(mutates_args=("x",))'),
        ('direct_register_custom_op("f", f, [])', 'direct_register_custom_op("f", f, ["x"])'),
    ],
)
def test_a_wrapper_is_given_the_mutates_args_that_it_lacks(repair, before, after):
    function = "\ndef f(x: Tensor) -> None: ...\n"
    repair({"ops.py": before + function}, "f x")
    assert text("ops.py") == after + function


def test_many_refused_repairs_are_told_from_the_rest_in_one_reading(lint, monkeypatch):
    from opgen.sources.workspace import Unit

    readings, read = [], Unit.with_files
    monkeypatch.setattr(Unit, "with_files", lambda *given: readings.append(1) or read(*given))
    shared = "- &f{0}\n  func: f{0}(Tensor self, Tensor! p) -> Tensor\n"
    shared += "- <<: *f{0}\n  func: g{0}() -> int\n"
    free = "- func: h{0}(int! n) -> int\n"
    report = lint("".join((shared + free).format(n) for n in range(30)), fix=True).json
    assert (report["fixed"], len(report["notes"])) == (30, 30)
    assert len(readings) <= 3
