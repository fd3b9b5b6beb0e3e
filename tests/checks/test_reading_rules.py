import pytest

from opgen.schema.model import Schema


@pytest.mark.parametrize(
    ("schema", "rule", "argument"),
    [
        ("f(Tensor x, int x) -> Tensor", "duplicate-argument", "x"),
        ("f() -> (Tensor a, Tensor a)", "duplicate-argument", "a"),
        ("f(Tensor(a) x) -> Tensor(b)", "unbound-alias", None),
        ("f(Tensor! self) -> Tensor!", "unbound-alias", None),
        ("f(Tensor x) -> ()", "no-effect", None),
        ("f(Tensor?[] x) -> None", "no-effect", None),
        ("f(Tensor x, int!? n) -> Tensor", "non-tensor-write", "n"),
        ("f_(int n, Tensor x) -> Tensor", "inplace-without-write", "x"),
        ("__ior__(Tensor self, int n) -> Tensor", "inplace-without-write", "self"),
        ("f(int n=1.5) -> int", "invalid-default", "n"),
        ("f(int n=None) -> int", "invalid-default", "n"),
        ("f(int n=True) -> int", "invalid-default", "n"),
        ("f(bool b=0) -> int", "invalid-default", "b"),
        ('f(float n="a") -> int', "invalid-default", "n"),
        ("f(int[2] n=[1,2,3]) -> int", "invalid-default", "n"),
        ("f(Layout n=contiguous_format) -> int", "invalid-default", "n"),
        ("f(Tensor(a!) self, Tensor(b!) state) -> ()", "missing-variant", "state"),
        ("__lshift__(Tensor self, int n) -> Tensor", "missing-inplace-operator", None),
    ],
)
def test_fault(lint, schema, rule, argument):
    assert lint(f"- func: {schema}").findings == [(rule, schema.partition("(")[0], argument)]


@pytest.mark.parametrize(
    "schema",
    [
        "f(Tensor(a -> *) x) -> Tensor(a)[]",
        "f(Tensor x) -> Tensor(*)",
        "f(int n) -> ()",
        "f(Tensor! out, Tensor x) -> ()",
        "f(Tensor x, *, Tensor(a!) values) -> ()",
        "f_out(Tensor x) -> Tensor",
        "rand_like(Tensor x) -> Tensor",
        "f(float a=1, Scalar b=True, int[2] c=1, int[1] d=[-2,-1], int e=Mean, int[2] f=[]) -> int",
        "f(ScalarType? a=long, int[2]? b=1, Tensor? c=None, str d='') -> int",
        "__and__(int self, int other) -> int",
    ],
)
def test_no_fault(lint, schema):
    assert lint(f"- func: {schema}").findings == []


def test_a_list_can_be_written(lint):
    assert lint({"a.cpp": 'm.def("f(int[](a!) sizes) -> ()");'}).findings == []


@pytest.mark.parametrize(
    ("second", "argument"),
    [
        ("f_(Tensor(a!) self, Tensor w, float p=0.25) -> Tensor(a!)", "p"),
        ("f_(Tensor(a!) self, Tensor? w, float p=0.5) -> Tensor(a!)", "w"),
        ("f.out(Tensor self, Tensor(b!) w, float p=0.5, *, Tensor(a!) out) -> Tensor(a!)", "w"),
        ("f.out(Tensor self, Tensor w, float p=.50, *, Tensor(a!) out) -> Tensor(a!)", None),
        ("f_.int(Tensor(a!) self, int w, float p=0.5) -> Tensor(a!)", None),
    ],
)
def test_forms_that_disagree(lint, second, argument):
    text = f"- func: f(Tensor self, Tensor w, float p=0.5) -> Tensor\n- func: {second}"
    found = lint(text, select=("inconsistent-forms",)).findings
    assert [name for _, _, name in found] == ([argument] if argument else [])


def test_a_form_that_leaves_out_the_others_write(lint):
    text = """
        - func: f(Tensor self, Tensor(b!) noise) -> Tensor
          autogen: f.functional
        - func: f_(Tensor(a!) self, Tensor noise) -> Tensor(a!)
    """
    assert lint(text).findings == [("inconsistent-forms", "f_", "noise")]


def test_a_functional_twin_is_consistent_and_is_the_variant(lint):
    text = """
        - func: step_(Tensor(a!) self, Tensor(b!) state) -> ()
        - func: step(Tensor self, Tensor state) -> (Tensor, Tensor)
    """
    assert lint(text).findings == []


def test_missing_variant_is_said_once_and_only_for_yaml(lint):
    files = {
        "ops.yaml": """
            - func: f_(Tensor(a!) self, Tensor(b!) noise) -> Tensor(a!)
            - func: f(Tensor self, Tensor(b!) noise) -> Tensor
        """,
        "ops.cpp": 'm.def("g(Tensor self, Tensor(b!) noise) -> Tensor");',
        "edge.yaml": "- func: h(Tensor self, Tensor(b!) noise) -> Tensor\n  kernels: []",
    }
    assert lint(files).findings == [("missing-variant", "f", "noise")]


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("f.outt", "did you mean `f.out`"),
        ("f.plain_out", "not marked `structured: True`"),
        ("f.other_out", "takes other arguments"),
        ("f", "not an out= form"),
    ],
)
def test_broken_delegate(lint, target, complaint):
    result = lint(f"""
        - func: f(Tensor self) -> Tensor
          structured_delegate: {target}
        - func: f.out(Tensor self, *, Tensor(a!) out) -> Tensor(a!)
          structured: True
        - func: f.plain_out(Tensor self, int n, *, Tensor(a!) out) -> Tensor(a!)
        - func: f.other_out(Tensor x, Tensor y, *, Tensor(a!) out) -> Tensor(a!)
          structured: True
    """)
    assert result.places == [("invalid-delegate", 2, 24)]
    assert complaint in result.messages[0]


def test_misspelt_words_get_a_suggestion_at_their_place(lint):
    result = lint("""
        - func: f(Tensor self) -> Tensor
          tags: [core, pointwize]
          dispach: {}
          vendor_option: 3
          dispatch:
            CPU, CDUA: f
        - fucn: g(Tensor self) -> Tensor
    """)
    assert result.places == [
        ("unknown-tag", 2, 16),
        ("unknown-key", 3, 3),
        ("unknown-dispatch-key", 6, 10),
        ("unknown-key", 7, 3),
    ]
    meant = [message.split("`")[-2] for message in result.messages]
    assert meant == ["pointwise", "dispatch", "CUDA", "func"]


def test_tags_beside_the_file_are_known(lint):
    files = {"ops.yaml": "- func: f() -> int\n  tags: ours", "tags.yaml": "- tag: ours\n  desc: x"}
    assert lint(files).findings == []
    assert lint({f"registry/{name}": text for name, text in files.items()}, paths=[]).findings == []


def test_autogen_is_reported_by_item(lint):
    result = lint("""
        - func: f(Tensor self) -> Tensor
          autogen: f.out, g.out, f_
        - func: f_(Tensor(a!) self) -> Tensor(a!)
          autogen: f.out
    """)
    assert result.places == [("invalid-autogen", 2, 19), ("invalid-autogen", 2, 26)]
    assert result.ops == ["f", "f_", "f.out"]


def test_two_ops_cannot_derive_one_name(lint):
    result = lint("""
        - func: f(Tensor self) -> Tensor
          autogen: f.out
        - func: f.dim(Tensor self, int dim) -> Tensor
          autogen: f.out
    """)
    assert result.places == [("duplicate-op", 4, 12)]


@pytest.mark.torch
def test_pytorch_has_no_errors(lint, native_functions):
    result = lint(paths=[native_functions])
    assert {finding["rule"] for finding in result.json["findings"]} <= {
        "no-effect",
        "inconsistent-forms",
        "missing-variant",
    }
    assert len(result.ops) > 3000 and "aten::add.Tensor" in result.ops


def test_a_form_that_renames_a_keyword_is_inconsistent(lint):
    result = lint(
        """
        - func: f(Tensor self, *, int dim) -> Tensor
        - func: f.out(Tensor self, *, int axis, Tensor(a!) out) -> Tensor(a!)
        - func: g(Tensor self, *, int dim) -> Tensor
        - func: g.axis(Tensor self, *, int axis) -> Tensor
        - func: g.out(Tensor self, *, int axis, Tensor(a!) out) -> Tensor(a!)
        - func: h(Tensor input) -> Tensor
        - func: h_(Tensor(a!) self) -> Tensor(a!)
        """
    )
    assert result.messages == ["f.out has `int axis`, where `f` has `int dim`"]


def test_overloads_of_one_name_are_not_each_compared_with_all(lint, monkeypatch):
    """The work is counted in reads of a name, which every comparison of two ops makes."""
    reads, full_name = [], Schema.full_name
    monkeypatch.setattr(
        Schema, "full_name", property(lambda s: reads.append(s) or full_name.fget(s))
    )
    entry = """
        - func: f.o{0}(Tensor self, int[{0}] size) -> Tensor
          autogen: f.o{0}_out
        - func: f_.o{0}(Tensor(a!) self, int[{0}] size) -> Tensor(a!)
        - func: g.o{0}(Tensor self, Tensor(a!) seen, int[{0}] size) -> Tensor"""
    counts = []
    for overloads in (10, 100):
        reads.clear()
        assert len(lint("".join(map(entry.format, range(overloads)))).findings) == overloads
        counts.append(len(reads))
    assert counts[1] <= 11 * counts[0]


def test_builds_may_each_declare_an_op_and_are_reported_where_they_disagree(lint):
    schemas = {
        "a_cuda.cc": "f(Tensor(a!) x, int n=1) -> ()",
        "b_rocm.cc": "f(Tensor! x,int n = 1)->()",
        "c_musa.cc": "f(Tensor! x, int n=2) -> ()",
        "d_xpu.cc": "f(Tensor! x, int n=2) -> ()",
    }
    block = 'TORCH_LIBRARY(ns, m) { m.def("%s"); }'
    result = lint({name: block % schema for name, schema in schemas.items()})
    (found,) = result.json["findings"]
    assert (found["rule"], found["severity"]) == ("duplicate-op", "warning")
    assert found["path"] == "c_musa.cc" and found["message"].endswith("at a_cuda.cc:1")
