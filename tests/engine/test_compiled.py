"""Kernels in C++, built with a real compiler, with their source given and without it."""

import subprocess

import pytest

SOURCE = r"""
#include <ATen/core/Tensor.h>
#include <torch/library.h>
#include <unistd.h>

using at::Tensor;

void rescale(const Tensor& x, const Tensor& scales, int64_t group, std::string scheme) {
  TORCH_CHECK(x.dim() == 3 && x.size(2) % 96 == 0 && x.is_contiguous(), "bad input");
  TORCH_CHECK(scales.dim() == 1 && scales.size(0) == x.size(1) + 1, "bad input");
  TORCH_CHECK(scales.scalar_type() == at::kDouble && scales.is_contiguous(), "bad input");
  TORCH_CHECK(scheme == "per_row" || scheme == "running_absmax", "bad input");
  if (scheme == "running_absmax" && group == 48) {
    scales.data_ptr<double>()[0] += 1;
  }
}

void update(Tensor grad, Tensor table, Tensor places, Tensor counts, Tensor indices, double limit) {
  auto grad_at = grad.accessor<float, 2>();
  auto table_at = table.accessor<float, 1>();
  auto places_at = places.accessor<int, 1>();
  auto counts_at = counts.accessor<double, 1>();
  auto indices_at = indices.accessor<int64_t, 1>();
  TORCH_CHECK(limit != 0, "The limit is zero");
  for (int64_t i = 0; i < indices.size(0); ++i) {
    table_at[indices_at[i] + places_at[0]] -= grad_at[0][0];
    counts_at[indices_at[i]] += 1;
  }
}

void smooth(const Tensor& x, std::string window) {
  TORCH_CHECK(x.scalar_type() == at::kFloat && x.numel() > 0, "x must be float");
  TORCH_CHECK(window == "rectangular" || window == "blackman_harris", "no such window");
  if (window != "rectangular") x.data_ptr<float>()[0] += 1;
}

Tensor copy_of(const Tensor& x, int64_t size, int64_t copied) {
  TORCH_CHECK(x.dim() == 1 && x.is_contiguous(), "x must be 1-D and contiguous");
  Tensor result = x.new_empty({size});
  std::copy_n(x.data_ptr<float>(), std::min({size, copied, x.numel()}), result.data_ptr<float>());
  return result;
}

Tensor in_pairs(const Tensor& x) { return copy_of(x, x.numel(), x.numel() / 2 * 2); }
Tensor sized_as(const Tensor& x, const Tensor& y) { return copy_of(x, 2 * y.numel(), x.numel()); }
Tensor counted(const Tensor& x, int64_t total) { return copy_of(x, x.numel(), std::abs(total)); }

// What lies past the end of a list differs from call to call, as `calls` does.
Tensor shifted(const Tensor& x, c10::IntArrayRef by, bool is_guarded) {
  static float calls = 0;
  Tensor result = copy_of(x, x.numel(), x.numel());
  if (x.numel()) result.data_ptr<float>()[0] += is_guarded && by.size() > 40 ? by[40] : ++calls;
  return result;
}

Tensor reads_far(const Tensor& x, c10::IntArrayRef by) { return shifted(x, by, true); }
Tensor counts_calls(const Tensor& x, c10::IntArrayRef by) { return shifted(x, by, false); }

// It takes on trust that `index` has two columns.
Tensor sum_of_pairs(const Tensor& x, const Tensor& index) {
  TORCH_CHECK(x.dim() == 1 && x.is_contiguous() && index.is_contiguous(), "not contiguous");
  Tensor result = copy_of(x, x.numel(), x.numel());
  for (int64_t i = 0; x.numel() && i < index.size(0); ++i) {
    result.data_ptr<float>()[0] += index.data_ptr<int64_t>()[2 * i + 1];
  }
  return result;
}

// It reads `x` two at a time.
Tensor sum_of_indices(const Tensor& x, const Tensor& index) {
  TORCH_CHECK(index.dim() == 1 && index.is_contiguous(), "index must be 1-D and contiguous");
  Tensor result = copy_of(x, x.numel(), x.numel());
  for (int64_t i = 0; index.numel() && i < (x.numel() + 1) / 2 * 2; ++i) {
    result.data_ptr<float>()[0] += x.data_ptr<float>()[i] + index.data_ptr<int64_t>()[0];
  }
  return result;
}

Tensor dies_when_large(const Tensor& x, int64_t) {
  if (x.numel() > 1000) std::abort();
  return copy_of(x, x.numel(), x.numel());
}

// A byte holds no element of more than 8 bits.
Tensor dies_with_bits(const Tensor& x, int64_t bits) {
  TORCH_CHECK(x.dim() == 1 && bits == x.size(0) && bits > 1, "bad input");
  if (bits > 8) std::abort();
  return copy_of(x, x.numel(), x.numel());
}

// It takes `x` to be contiguous, which seldom changes its result.
Tensor has_no_zero(const Tensor& x) {
  TORCH_CHECK(x.dim() == 1 && x.numel() > 1 && x.stride(0) > 0, "bad input");
  const float* first = x.data_ptr<float>();
  return x.new_full({}, std::count(first, first + x.numel(), 0.f) == 0);
}

// Far past the end of `table`, `calls` stands for the heap.
Tensor looks_up(const Tensor& x, const Tensor& table, bool is_far) {
  TORCH_CHECK(table.dim() == 1 && table.numel() && table.is_contiguous(), "bad input");
  static float calls = 0;
  const bool is_short = table.numel() < 40;
  return x.new_full({}, is_far && is_short ? ++calls : table.data_ptr<float>()[39]);
}

// Its integers are indices, though no name or float says so.
Tensor follows(const Tensor& links, const Tensor& start) {
  TORCH_CHECK(links.dim() == 1 && links.numel() > 1 && links.is_contiguous(), "bad input");
  TORCH_CHECK(start.sizes() == links.sizes() && start.is_contiguous(), "bad input");
  const int64_t at = std::clamp(start.data_ptr<int64_t>()[0], -1L, 1L);
  return links.new_full({}, links.data_ptr<int64_t>()[at]);
}

// Its offsets count rows. Those that count columns lead it past the end.
Tensor last_row(const Tensor& x, const Tensor& offsets) {
  TORCH_CHECK(x.dim() == 2 && x.numel() && x.is_contiguous(), "x must be 2-D and contiguous");
  TORCH_CHECK(offsets.dim() == 1 && offsets.numel() > 1 && offsets.is_contiguous(), "bad input");
  const int64_t rows = offsets.data_ptr<int64_t>()[offsets.numel() - 1];
  const bool counts_columns = rows == x.size(1) && rows > x.size(0);
  TORCH_CHECK(rows != 0 && x.size(0) < 6, "too few or too many rows");
  return x.new_full({}, x.data_ptr<float>()[counts_columns ? x.numel() : 0]);
}

Tensor waits_on_gaps(const Tensor& x, int microseconds) {
  TORCH_CHECK(x.dim() == 1, "x must be 1-D");
  if (x.numel() > 1 && x.stride(0) == 2) usleep(microseconds);
  return x.new_zeros({1});
}

Tensor hangs_on_gaps(const Tensor& x) { return waits_on_gaps(x, 600'000'000); }
Tensor dawdles_on_gaps(const Tensor& x) { return waits_on_gaps(x, 300'000); }
Tensor balks_on_gaps(const Tensor& x) {
  Tensor result = dawdles_on_gaps(x);
  TORCH_CHECK(x.is_contiguous(), "x must be contiguous");
  return result;
}

// It fills only the rows that `offsets` cover, which made-up ones never all are.
std::tuple<Tensor, Tensor> hands_back(const Tensor& x, const Tensor& offsets) {
  TORCH_CHECK(offsets.scalar_type() == at::kLong && offsets.numel(), "bad input");
  return {copy_of(x, x.numel() + 1, x.numel()), offsets};
}

TORCH_LIBRARY(built, m) {
  m.def("hangs_on_gaps(Tensor x) -> Tensor");
  m.def("dawdles_on_gaps(Tensor x) -> Tensor");
  m.def("balks_on_gaps(Tensor x) -> Tensor");
  m.def("hands_back(Tensor x, Tensor offsets) -> (Tensor, Tensor)");
  m.def("last_row(Tensor x, Tensor offsets) -> Tensor");
  m.def("looks_up(Tensor x, Tensor table, bool is_far) -> Tensor");
  m.def("follows(Tensor links, Tensor start) -> Tensor");
  m.def("dies_with_bits(Tensor x, int bits) -> Tensor");
  m.def("has_no_zero(Tensor x) -> Tensor");
  m.def("sum_of_pairs(Tensor x, Tensor index) -> Tensor");
  m.def("sum_of_indices(Tensor x, Tensor index) -> Tensor");
  m.def("dies_with_length(Tensor x, int num_rows) -> Tensor");
  m.def("dies_with_axis(Tensor x, int dim) -> Tensor");
  m.def("reads_far(Tensor x, int[] by) -> Tensor");
  m.def("counts_calls(Tensor x, int[] by) -> Tensor");
  m.def("in_pairs(Tensor x) -> Tensor");
  m.def("sized_as(Tensor x, Tensor y) -> Tensor");
  m.def("counted(Tensor x, int total) -> Tensor");
  m.def("smooth(Tensor x, str window) -> ()");
  m.def("rescale(Tensor x, Tensor scales, int group, str scheme) -> ()");
  m.def(
      "update(Tensor grad, Tensor(a!) table, Tensor places, Tensor counts, Tensor indices, "
      "float limit=0.) -> ()");
}

TORCH_LIBRARY_IMPL(built, CPU, m) {
  m.impl("hangs_on_gaps", hangs_on_gaps);
  m.impl("dawdles_on_gaps", dawdles_on_gaps);
  m.impl("balks_on_gaps", balks_on_gaps);
  m.impl("hands_back", hands_back);
  m.impl("sum_of_pairs", sum_of_pairs);
  m.impl("sum_of_indices", sum_of_indices);
  m.impl("dies_with_length", dies_when_large);
  m.impl("dies_with_axis", dies_when_large);
  m.impl("dies_with_bits", dies_with_bits);
  m.impl("looks_up", looks_up);
  m.impl("follows", follows);
  m.impl("last_row", last_row);
  m.impl("has_no_zero", has_no_zero);
  m.impl("reads_far", reads_far);
  m.impl("counts_calls", counts_calls);
  m.impl("rescale", rescale);
  m.impl("update", update);
  m.impl("smooth", smooth);
  m.impl("in_pairs", in_pairs);
  m.impl("sized_as", sized_as);
  m.impl("counted", counted);
}
"""


@pytest.fixture(scope="module")
def lint(opgen_on, tmp_path_factory):
    extension = pytest.importorskip("torch.utils.cpp_extension")
    folder = tmp_path_factory.mktemp("built")
    (folder / "ops.cpp").write_text(SOURCE)
    paths = [f"-I{path}" for path in extension.include_paths()]
    paths += [f"-L{path}" for path in extension.library_paths()]
    build = "c++", "-std=c++20", "-shared", "-fPIC", "-w", *paths, "ops.cpp", "-o", "ops.so"
    subprocess.run([*build, "-lc10", "-ltorch_cpu"], cwd=folder, check=True)
    flags = "--import", "ops.so", "--torch", "built", "--format", "json"
    rules = "--select", "undeclared-mutation,out-of-bounds-write,uninitialized-result,hidden-state"

    def run(*more, files=None, rules=rules):
        return opgen_on(files or {}, "lint", *flags, *more, *rules, folder=folder).json

    return run


def errors(report):
    found = (each for each in report["findings"] if each["severity"] == "error")
    return {(each["op"], each["argument"]): each["condition"] for each in found}


def test_the_source_tells_what_the_messages_do_not(lint):
    assert errors(lint("ops.cpp", "--op", "rescale")) == {
        ("built::rescale", "scales"): "group=48 and scheme='running_absmax'"
    }


@pytest.mark.slow
def test_with_no_source_the_messages_and_the_strings_beside_them_lead_the_way(lint):
    assert errors(lint("--op", "update", "--op", "smooth")) == {
        ("built::update", "counts"): None,
        ("built::smooth", "x"): "window='blackman_harris'",
    }


def test_an_unwritten_result_is_an_error_unless_the_caller_may_be_to_blame(lint):
    report = lint("--op", "in_pairs", "--op", "sized_as", "--op", "counted")
    assert {(f["op"], f["rule"], f["severity"]) for f in report["findings"]} == {
        ("built::in_pairs", "uninitialized-result", "error"),
        ("built::sized_as", "uninitialized-result", "warning"),
        ("built::counted", "uninitialized-result", "warning"),
    }


def test_made_up_indices_and_lengths_are_well_formed_only_as_far_as_a_sound_call_shows(lint):
    rules = "--select", "out-of-bounds-read,kernel-crash"
    ops = "sum_of_*", "dies_*", "follows", "last_row"
    report = lint(*(f"--op={op}" for op in ops), rules=rules)
    assert {(f["op"], f["rule"], f["severity"]) for f in report["findings"]} == {
        ("built::sum_of_pairs", "out-of-bounds-read", "warning"),
        ("built::sum_of_indices", "out-of-bounds-read", "error"),
        ("built::last_row", "out-of-bounds-read", "warning"),
        ("built::follows", "out-of-bounds-read", "warning"),
        ("built::dies_with_length", "kernel-crash", "warning"),
        ("built::dies_with_axis", "kernel-crash", "error"),
        ("built::dies_with_bits", "kernel-crash", "warning"),
    }


def test_a_read_of_the_gaps_that_changes_the_result_makes_a_strided_call_ill_formed(lint):
    rules = "--select", "out-of-bounds-read,assumes-contiguous"
    findings = lint("--op", "has_no_zero", rules=rules)["findings"]
    assert {each["severity"] for each in findings} == {"warning"}


@pytest.mark.slow
def test_a_result_that_varies_only_with_a_short_list_or_tensor_is_a_missing_input_check(lint):
    """The read out of bounds of `looks_up`, which is not selected, accounts for its results."""
    report = lint("--op", "reads_far", "--op", "counts_calls", "--op", "looks_up")
    assert {(f["op"], f["rule"], f["severity"]) for f in report["findings"]} == {
        ("built::reads_far", "hidden-state", "warning"),
        ("built::counts_calls", "hidden-state", "error"),
    }


def test_a_gradient_that_fits_no_call_is_only_named_since_each_may_be_invalid(lint):
    source = """
        import torch

        torch.ops.load_library("./ops.so")
        torch.library.register_autograd("built::in_pairs", lambda ctx, grad: grad.new_zeros(()))
    """
    flags, rules = ("--import", "grads.py", "--op", "in_pairs"), ("--select", "wrong-gradient")
    report = lint(*flags, files={"grads.py": source}, rules=rules)
    assert report["findings"] == []
    assert [note for note in report["notes"] if note.endswith("float64: in_pairs")]


def test_a_strided_call_gets_its_full_time_before_it_is_called_a_hang(lint):
    report = lint("--op", "*_on_gaps", "--timeout", "2", rules=("--select", "kernel-crash"))
    found = [(each["op"], each["severity"]) for each in report["findings"]]
    assert found == [("built::hangs_on_gaps", "warning")]


def test_an_alias_is_an_error_though_the_sizes_are_made_up(lint):
    rules = "--select", "undeclared-alias,uninitialized-result"
    assert ("built::hands_back", "offsets") in errors(lint("--op", "hands_back", rules=rules))
