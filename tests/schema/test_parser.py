import re
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opgen.schema.model import Alias, ListOf, Named, OptionalOf, Symbol
from opgen.schema.parser import SchemaError, parse_schema

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


def test_the_model_of_a_full_schema():
    schema = parse_schema(
        "ns::f.o(Tensor(a!)?[] xs, int[2] k=3, str s='a,b', *, int r=Mean) -> (Tensor y, int)"
    )
    xs, k, s, r = schema.arguments
    assert (schema.namespace, schema.name, schema.overload) == ("ns", "f", "o")
    assert xs.type == ListOf(OptionalOf(Named("Tensor", Alias(("a",), writes=True))))
    assert (k.default.value, s.default.value, r.default.value) == ((3, 3), "a,b", Symbol("Mean"))
    assert [argument.keyword_only for argument in schema.arguments] == [False, False, False, True]
    assert [result.name for result in schema.returns] == ["y", ""]


@pytest.mark.parametrize("spelling", ["Tensor! x", "Tensor !x", "Tensor!x", "Tensor ( a ! ) x"])
def test_spacing_does_not_hide_a_write(spelling):
    assert parse_schema(f"f({spelling}) -> ()").arguments[0].is_written


def test_arguments_know_their_columns():
    text = "f( Tensor(a!)  x ,int[] k=[1, 2] ) -> Tensor # note"
    schema = parse_schema(text)
    assert [text[a.start : a.end] for a in schema.arguments] == ["Tensor(a!)  x", "int[] k=[1, 2]"]
    assert [text[a.start : a.type_end] for a in schema.returns] == ["Tensor"]


@pytest.mark.parametrize(
    "name", ["__torch__.torch.classes.not_loaded.Thing", "torch.distributed.device_mesh.DeviceMesh"]
)
def test_classes_need_not_be_registered(name):
    assert parse_schema(f"f({name} x) -> ()").arguments[0].type == Named(name)


def test_a_registered_op_may_print_an_opaque_type_as_pyobject():
    assert parse_schema("f(PyObject x) -> ()", builtin=True).arguments[0].type == Named("PyObject")
    with pytest.raises(SchemaError, match="unknown type `PyObject`"):
        parse_schema("f(PyObject x) -> ()")


def test_type_variables_are_for_builtin_ops():
    assert parse_schema("len(t[] a) -> int", builtin=True).arguments[0].type == ListOf(Named("t"))
    with pytest.raises(SchemaError, match="unknown type `t`"):
        parse_schema("len(t[] a) -> int")


@pytest.mark.parametrize(
    ("text", "culprit", "message"),
    [
        ("f(double x) -> ()", "double", "write `float`"),
        ("f(tensor x) -> ()", "tensor", "write `Tensor`"),
        ("f(at::Tensor x) -> ()", "at", "`at::Tensor`; write `Tensor`"),
        ("f(torch.Tensor x) -> ()", "torch", "write `Tensor`"),
        ("f(bool x=true) -> ()", "true", "write `True`"),
        ("f(Tensor?! x) -> ()", "!", "write `Tensor!?`"),
        ("f(Tensor?(a!) x) -> ()", "(", "write `Tensor(a!)?`"),
        ("f() -> void", "void", "write `()`"),
        ("f(Tensor\xa0x) -> ()", "\xa0", "U+00A0 NO-BREAK SPACE"),
        ("f(Tensor in) -> ()", "in", "a reserved word"),
        ("f(int a=1, int b) -> ()", "int b", "has no default"),
        ("f(Tensor x Tensor y) -> ()", "Tensor", "expected `,` or `)`"),
        ("f.default() -> ()", "default", "overload"),
        ("__init__(Tensor x) -> ()", "__init__", "cannot name an op"),
        ("f(int x=9223372036854775808) -> ()", "9223372036854775808", "64 bits"),
        ("f(Tensor x)", "", "expected `->`"),
        ("f(" + "(" * 5000, "(", "nest"),
        ("f(" + " " * 50_000, " ", "longer than the limit"),
    ],
    ids=lambda text: text[:40],
)
def test_an_error_points_at_its_place(text, culprit, message):
    with pytest.raises(SchemaError) as caught:
        parse_schema(text)
    assert text[caught.value.start : caught.value.end] == culprit
    assert message in caught.value.message


annotations = st.sampled_from(["", "", "", "!", "(a)", "(b!)", "(a -> *)", "(a|b)", " (c!) "])
tensors = st.builds(
    "Tensor{}{}".format, annotations, st.sampled_from(["", "", "?", "[]", "?[]", "[]?"])
)
types = tensors | st.sampled_from(
    [
        *("int", "SymInt[]", "float?", "bool[3]", "int[2]?", "Scalar", "str", "ScalarType?"),
        *("Device", "Generator?", "int[][]", "Dict(str, Tensor)", "(int, float)", "Any"),
    ]
)
defaulted = st.sampled_from(
    [
        *("int {}=-1", "float {}=1e-5", "float {} = .5", "bool {}=True", "Tensor? {}=None"),
        *("int[2] {}=1", "int[] {}=[1, 2]", "int[] {}=[]", 'str {}="a, \\"b\\""', "int {}=Mean"),
        *("Scalar {}=1", "MemoryFormat {}=contiguous_format", "bool[2] {}=[True,False]"),
    ]
)


@st.composite
def schemas(draw):
    parts = [f"{t} {{}}" for t in draw(st.lists(types, max_size=4))]
    parts += draw(st.lists(defaulted, max_size=2))
    if keywords := draw(st.lists(defaulted | types.map("{} {{}}".format), max_size=2)):
        parts += ["*", *keywords]
    arguments = draw(st.sampled_from([", ", ",", " ,  "])).join(
        part.format(f"x{number}") for number, part in enumerate(parts)
    )
    results = draw(st.lists(types, max_size=3))
    returns = (
        results[0] if len(results) == 1 and "," not in results[0] else f"({', '.join(results)})"
    )
    return (
        f"{draw(st.sampled_from(['f', 'f_', 'ns::f.out', '__or__.T']))}({arguments}) -> {returns}"
    )


@st.composite
def damaged_schemas(draw):
    """One token is dropped, doubled or replaced."""
    tokens = re.findall(r'"(?:\\.|[^"])*"|->|::|[\w.]+(?:-\d)?|\S', draw(schemas()))
    at = draw(st.integers(0, len(tokens) - 1))
    other = draw(st.sampled_from([*"()[],*?!=|", "None", "Tensor", "int", "1", "->", "..."]))
    tokens[at : at + 1] = draw(st.sampled_from([[], [other], [tokens[at], other]]))
    return " ".join(tokens).replace(" :: ", "::")


@seeded
@given(schemas())
def test_printing_and_parsing_round_trip(text):
    schema = parse_schema(text)
    assert parse_schema(str(schema)) == schema
    assert str(parse_schema(str(schema))) == str(schema)


def outcome(text):
    try:
        schema = parse_schema(text)
    except SchemaError as error:
        return error.message
    return schema, [(a.start, a.type_end, a.end) for a in schema.arguments + schema.returns]


@pytest.mark.parametrize(
    "text",
    [
        "f.out(Tensor(a -> *) x, int[2] k=[1,2], str s='a', *, Tensor(b!) out) -> (Tensor y, int)",
        "f_(Tensor! x, int n=1, int[] sizes, *, bool b=True) -> Tensor(a)[]",
    ],
)
def test_a_schema_in_torchs_spacing_is_read_as_any_other(text):
    """A comment keeps the parser from taking the items that it has seen before."""
    pieces = re.findall(r"\w+|, |\) -> |.", text)
    others = [
        "",
        ", ",
        ", *",
        "...",
        "(",
        ")",
        ") -> ",
        "'",
        "=1",
        "None",
        "default",
        "__dir__",
        "1",
    ]
    for at, other, removed in product(range(len(pieces) + 1), others, (0, 1)):
        damaged = "".join([*pieces[:at], other, *pieces[at + removed :]])
        assert outcome(damaged) == outcome(f"{damaged}\n# note"), damaged


@seeded
@given(st.text() | damaged_schemas())
def test_any_text_parses_or_gets_an_error_inside_it(text):
    try:
        schema = parse_schema(text)
    except SchemaError as error:
        assert 0 <= error.start <= error.end <= len(text)
    else:
        assert parse_schema(str(schema)) == schema


def meaning(schema):
    """What both parsers must agree on, from opgen's model."""
    items = [(a.name, a.keyword_only, bool(a.default), writes(a)) for a in schema.arguments]
    return schema.name, schema.overload, items, [(r.name, writes(r)) for r in schema.returns]


def writes(argument):
    """torch shows only the outermost annotation, which a list takes from its elements."""
    type_ = argument.type
    while not (isinstance(type_, Named) or getattr(type_, "alias", None)):
        type_ = type_.element
    return bool(type_.alias and type_.alias.writes)


def torch_meaning(schema):
    def is_write(argument):
        return bool(argument.alias_info and argument.alias_info.is_write)

    items = [(a.name, a.kwarg_only, a.has_default_value(), is_write(a)) for a in schema.arguments]
    name = schema.name.rpartition("::")[2]
    return name, schema.overload_name, items, [(r.name, is_write(r)) for r in schema.returns]


@pytest.mark.torch
@settings(seeded, max_examples=400)
@given(schemas() | damaged_schemas())
def test_agrees_with_torch_on_generated_schemas(text):
    import torch

    try:
        theirs = torch_meaning(torch._C.parse_schema(text))
    except (RuntimeError, ValueError, IndexError):
        theirs = None
    try:
        ours = meaning(parse_schema(text, builtin=True))
    except SchemaError:
        ours = None
    assert ours == theirs


@pytest.mark.torch
def test_agrees_with_torch_on_every_registered_schema():
    import torch

    registered = torch._C._jit_get_all_schemas()
    assert len(registered) > 3000
    for theirs in registered:
        # The runtime prints `Tensor!` in a form that no parser reads, its own included.
        text = re.sub(r"\(\$\d+! -> \)", "!", str(theirs))
        ours = parse_schema(text, builtin=True)
        assert meaning(ours) == torch_meaning(theirs), text
        assert parse_schema(str(ours), builtin=True) == ours


@pytest.mark.torch
@pytest.mark.parametrize("type_", ["Tensor(a!)?[]", "Tensor(a!)?[]?", "Tensor(a)?[](b!)"])
def test_the_runtimes_spelling_of_a_list_of_optionals_is_read(type_):
    import torch

    text = f"f({type_} x) -> ()"
    assert parse_schema(str(torch._C.parse_schema(text)), builtin=True) == parse_schema(text)
