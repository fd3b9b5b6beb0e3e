"""An op whose schema torch infers is run under the names that its source gives."""

import pytest

pytestmark = pytest.mark.torch

SOURCE = """
    at::Tensor clear(at::Tensor out, double value) { return elsewhere(out, value); }
    Outside twice(const Array& x) { return x * 2; }
    TORCH_LIBRARY(inferred, m) { m.def("clear", &clear); m.def("twice", &twice); }
"""
# These are the schemas that torch gives those functions.
BUILT = """
    import torch

    library = torch.library.Library("inferred", "DEF")
    library.define("clear(Tensor _0, float _1) -> Tensor _0")
    library.define("twice(Tensor _0) -> Tensor _0")
    library.impl("clear", lambda out, value: out.fill_(value).clone(), "CPU")
    library.impl("twice", lambda x: x * 2, "CPU")
"""
FLAGS = "--import", "built.py", "--torch", "inferred", "--select", "undeclared-mutation"


@pytest.mark.parametrize(
    ("paths", "schema"),
    [
        (["ops.cpp"], "clear(Tensor(a!) out, float value) -> Tensor"),
        ([], "clear(Tensor(a!) _0, float _1) -> Tensor _0"),
    ],
)
@pytest.mark.slow
def test_a_write_is_proved_and_the_schema_to_write_is_given(opgen, write, paths, schema):
    write({"ops.cpp": SOURCE, "built.py": BUILT})
    report = opgen("lint", *paths, *FLAGS, "--jobs", "1", "--format", "json").json
    assert [found["advice"] for found in report["findings"]] == [f'declare the schema "{schema}"']
    assert [row["status"] for row in report["ops"]] == ["checked", "checked"]
