"""Real faults of PyTorch, and sound ops beside them."""

import shutil
from importlib.metadata import version

import pytest

pytestmark = pytest.mark.torch

FORMS = {"aten::rrelu_with_noise", "aten::rrelu_with_noise_", "aten::rrelu_with_noise.out"}


def is_repaired():
    return not version("torch").startswith("2.4.")


def lint(opgen, path, *ops, flags=()):
    selected = [word for op in ops for word in ("--op", op)]
    return opgen("lint", path, "--torch", "aten", *selected, *flags, "--format", "json")


def test_the_noise_of_rrelu(opgen, native_functions):
    report = lint(opgen, native_functions, "rrelu_with_noise*").json
    found = [f for f in report["findings"] if f["rule"] == "undeclared-mutation"]
    assert {row["op"] for row in report["ops"] if row["status"] == "checked"} >= FORMS
    expected = set() if is_repaired() else {(op, "noise", "training=True") for op in FORMS}
    assert {(f["op"], f["argument"], f["condition"]) for f in found} == expected


@pytest.mark.slow
def test_the_repair_of_rrelu(opgen, native_functions, tmp_path):
    path = shutil.copy(native_functions, tmp_path)
    lint(opgen, path, "rrelu_with_noise*", flags=["--select", "undeclared-mutation", "--fix"])
    text = (tmp_path / "native_functions.yaml").read_text()
    assert text.count("Tensor(b!) noise") == 3
    assert text.count("  autogen: rrelu_with_noise_functional\n") == 1
    added = len(text.splitlines()) - len(native_functions.read_text().splitlines())
    assert added == (0 if is_repaired() else 1)


def test_known_faults_and_sound_ops(opgen, native_functions, run_scripts):
    faulty = {
        ("undeclared-mutation", "aten::native_batch_norm", "running_mean"),
        ("undeclared-mutation", "aten::instance_norm", "running_var"),
        ("undeclared-alias", "aten::dropout", "input"),
        ("undeclared-alias", "aten::native_dropout", "input"),
        ("undeclared-alias", "aten::_unsafe_view", "self"),
        ("variant-mismatch", "aten::narrow_copy.out", "out"),
        ("variant-mismatch", "aten::triu.out", "out"),
    }
    sound = ["clone", "add_.Tensor", "view", "bernoulli.out", "empty.out", "linalg_pinv.out"]
    result = lint(opgen, native_functions, *sound, *(op[6:] for _, op, _ in faulty))
    assert set(result.findings) >= faulty
    assert [found for found in result.findings if found[1][6:] in sound] == []
    assert {row["status"] for row in result.json["ops"]} == {"checked"}
    severities = {f["op"]: f["severity"] for f in result.json["findings"] if "alias" in f["rule"]}
    assert (severities["aten::dropout"], severities["aten::native_dropout"]) == ("warning", "error")
    marked = [f["op"] for f in result.json["findings"] if f["message"].endswith("(on purpose)")]
    assert marked == ["aten::_unsafe_view"]
    errors = [f["reproducer"] for f in result.json["findings"] if f["severity"] == "error"]
    assert set(run_scripts(errors)) == {"fails"}


@pytest.mark.slow
def test_ops_that_ask_for_one_thing_after_another_are_reached(opgen, native_functions):
    names = "grid_sampler_3d", "quantile.out", "upsample_nearest3d.vec"
    assert {row["status"] for row in lint(opgen, native_functions, *names).json["ops"]} == {
        "checked"
    }


@pytest.mark.slow
def test_a_sparse_result_may_alias_several_arguments(opgen, native_functions):
    name = "sparse_compressed_tensor.comp_plain_value_size"
    findings = lint(opgen, native_functions, name, flags=["--select", "undeclared-alias"]).findings
    assert {found[2] for found in findings} == {"compressed_indices", "plain_indices", "values"}


@pytest.mark.slow
def test_a_result_that_opgen_cannot_make_or_read_is_no_internal_error(opgen):
    names = "_remove_batch_dim", "to_mkldnn.out", "_nested_view_from_buffer_copy.out"
    result = opgen("lint", "--torch", "aten", "--format", "json", *(f"--op={x}" for x in names))
    assert [row for row in result.json["ops"] if "opgen itself" in str(row["reason"])] == []


def test_an_op_that_cannot_run_is_not_clean(opgen, native_functions):
    result = lint(opgen, native_functions, "cudnn_convolution", flags=["--strict"])
    (row,) = result.json["ops"]
    assert (row["status"], row["reason"], result.status) == (
        "not-checked",
        "it has no CPU kernel",
        1,
    )


@pytest.mark.slow
def test_destinations_that_are_restrided_enlarged_or_overlapping(opgen, native_functions):
    names = "matmul.out", "aminmax.out", "triu_", "addbmm_", "neg_", "zero"
    rules = "variant-mismatch,unsafe-overlap,fake-mismatch"
    report = lint(opgen, native_functions, *names, flags=["--select", rules]).json
    said = {(found["op"][6:], found["message"]) for found in report["findings"]}
    for op, words in [
        ("matmul.out", "changes the strides of `out`"),
        ("aminmax.out", "`min` is also passed as another destination"),
        ("triu_", "`self` is expanded"),
        ("addbmm_", "enlarges `self`"),
    ]:
        assert any(name == op and words in message for name, message in said), op
    accused = {name for name, _ in said}
    assert "neg_" not in accused
    assert ("zero" in accused) != is_repaired()


@pytest.mark.slow
@pytest.mark.skipif(not is_repaired(), reason="was seen in torch 2.13")
def test_an_overrun_at_a_low_rank_is_an_error_in_a_public_op(opgen, native_functions):
    flags = "--select", "out-of-bounds-write"
    (found,) = lint(opgen, native_functions, "huber_loss.out", flags=flags).json["findings"]
    assert (found["argument"], found["severity"]) == ("out", "error")
