from importlib.metadata import version

import pytest

from opgen.schema.parser import parse_schema
from opgen.schema.variants import VariantError, derive

DERIVED = """
f(Tensor self, Tensor(b!) noise) -> Tensor
    f.functional(Tensor self, Tensor noise) -> (Tensor, Tensor noise_out)
    f_functional(Tensor self, Tensor noise) -> (Tensor, Tensor noise_out)
    f.out(Tensor self, Tensor(b!) noise, *, Tensor(a!) out) -> Tensor(a!)
    f_(Tensor(a!) self, Tensor(b!) noise) -> Tensor(a!)
f_.Scalar(Tensor(a!) self, Scalar by=1) -> Tensor(a!)
    f.Scalar(Tensor self, Scalar by=1) -> Tensor
    f.Scalar_out(Tensor self, Scalar by=1, *, Tensor(a!) out) -> Tensor(a!)
f_(Tensor! self) -> Tensor!
    f(Tensor self) -> Tensor
f(Tensor! result, Tensor input) -> ()
    f.functional(Tensor result, Tensor input) -> Tensor result_out
    f.new(Tensor input) -> Tensor
    f.out(Tensor input, *, Tensor(a!) out) -> Tensor(a!)
    f_(Tensor(a!) input) -> Tensor(a!)
f(Tensor! outValues, Tensor! results, Tensor! outlier, Tensor x) -> ()
    f.new(Tensor! outlier, Tensor x) -> (Tensor, Tensor)
f(Tensor! total, Tensor input) -> ()
    f.out(Tensor total, Tensor input, *, Tensor(a!) out) -> Tensor(a!)
f(Tensor(a!)[] xs, Tensor!? state) -> ()
    f.functional(Tensor[] xs, Tensor? state) -> (Tensor[] xs_out, Tensor? state_out)
f(Tensor x) -> (Tensor values, int count)
    f.out(Tensor x, *, Tensor(a!) out0) -> int count
f.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)
    f(Tensor x) -> Tensor
f.pair(Tensor x, *, Tensor(a!) low, Tensor(b!) high) -> (Tensor(a!), Tensor(b!))
    f(Tensor x) -> (Tensor, Tensor)
f(Tensor x, *, Tensor(a!) state) -> Tensor
    f.functional(Tensor x, *, Tensor state) -> (Tensor, Tensor state_out)
f(Tensor[] xs) -> Tensor[]
    f_(Tensor(a!)[] xs) -> ()
__or__.Tensor(Tensor self, Tensor other) -> Tensor
    __ior__.Tensor(Tensor(a!) self, Tensor other) -> Tensor(a!)
"""


def derivations():
    source = None
    for line in DERIVED.strip().splitlines():
        if line.startswith(" "):
            yield source, line.strip()
        else:
            source = line


@pytest.mark.parametrize(("source", "variant"), list(derivations()))
def test_derives(source, variant):
    assert str(derive(variant.partition("(")[0], parse_schema(source))) == variant


@pytest.mark.parametrize(
    ("source", "item", "message"),
    [
        ("f(Tensor x) -> Tensor", "g.out", "it can have `f.out`, `f_`"),
        ("f(Tensor x) -> Tensor", "../f.out", "not the name of a variant"),
        ("f(Tensor x) -> Tensor", "f", "declared already"),
        ("f(Tensor x) -> Tensor", "f.functional", "functional already"),
        ("f(Tensor x) -> int", "f.out", "no tensor"),
        ("f(Tensor x, Tensor out) -> Tensor", "f.out", "named `out`"),
        ("f(Tensor(a) x) -> Tensor(a)", "f.out", "returns a view"),
        ("f(Tensor x) -> (Tensor, Tensor)", "f_", "exactly one result"),
        ("f(int n) -> Tensor", "f_", "first argument"),
        ("f(Tensor! total, Tensor x) -> ()", "f.new", "not destination-first"),
        ("f(Tensor x, *, Tensor! state) -> Tensor", "f_", "make it positional"),
        ("f(Tensor x, *, Tensor! state) -> Tensor", "f.out", "make it positional"),
        ("f(int! n) -> ()", "f.functional", "non-tensor"),
    ],
)
def test_says_why_not(source, item, message):
    with pytest.raises(VariantError, match=message):
        derive(item, parse_schema(source))


@pytest.mark.torch
def test_derives_what_torchgen_does(opgen, native_functions):
    if not version("torch").startswith("2.13."):
        pytest.skip("torchgen's rule for composite ops differs between releases")
    from torchgen.gen import parse_native_yaml

    parsed = parse_native_yaml(str(native_functions), str(native_functions.with_name("tags.yaml")))
    expected = [str(f.func) for f in parsed.native_functions if "generated" in f.tags]
    assert len(expected) == 517
    assert sorted(opgen("variants", native_functions).out.splitlines()) == sorted(expected)
