import pickle

import pytest

from opgen.schema.parser import parse_schema
from opgen.sources.cpp.hints.reader import kernel_hints
from opgen.sources.hints.model import Aspect, CompoundTerm, Indexing, Quantity, Strength, evaluate
from opgen.sources.op import Op
from opgen.sources.registry import read_registry

SOURCE = """
    #define CHECK_RANK(t, n) TORCH_CHECK_EQ(t.dim(), n)
    enum class Pooling { Sum, Mean, None = 7 };
    constexpr int64_t kPadding = -100;

    template <class T>
    void add_rows(T* out, const T* table, const int* rows, const int* offsets, int64_t bags) {
      for (int64_t b = 0; b < bags; ++b)
        for (int i = offsets[b]; i < offsets[b + 1]; ++i)
          if (rows[i] != kPadding) out[b] += table[rows[i]];
    }

    void bag(Tensor out, Tensor table, Tensor rows, Tensor offsets, int64_t mode, string kind) {
      CHECK_RANK(table, 2);
      const auto bags = offsets.numel() - 1;
      TORCH_CHECK(out.size(0) == bags && table.size(-1) % 16 == 0, "bad sizes");
      if (kind != "fp4" && kind != "nf4") throw std::runtime_error("bad kind");
      if (static_cast<Pooling>(mode) == Pooling::None && table.size(0) > 4096) return;
      AT_DISPATCH_FLOATING_TYPES_AND(at::kHalf, table.scalar_type(), "bag", [&] {
        add_rows(out.data_ptr<scalar_t>(), table.data_ptr<scalar_t>(), rows.data_ptr<int>(),
                 offsets.accessor<int, 1>().data(), bags * 1234);
      });
    }

    void bag_cuda(Tensor out, Tensor table, Tensor, Tensor, int64_t mode, std::string) {
      TORCH_CHECK(mode == 99);
    }

    TORCH_LIBRARY(ns, m) {
      m.def("bag(Tensor out, Tensor table, Tensor rows, Tensor offsets, int mode, str kind) -> ()");
      m.impl("bag", torch::kCPU, &bag);
      m.impl("bag", torch::kCUDA, &bag_cuda);
    }
"""


@pytest.fixture
def registry(write):
    return read_registry([write({"ops.cpp": SOURCE})])


def test_hints(registry):
    (hints,) = kernel_hints(registry, registry.ops).values()
    assert pickle.loads(pickle.dumps(hints)) == hints
    assert {str(quantity): set(values) for quantity, values in hints.compared.items()} == {
        "table.rank": {2},
        "table.size(-1)": {16},
        "table.size(0)": {4096},
        "table.dtype": {"float16", "float32", "float64"},
        "kind": {"fp4", "nf4"},
        "mode": {0, 1, 7},
        "rows.element": {-100},
    }
    assert (hints.dtypes["rows"], hints.ranks) == (("int32",), {"table": (2,), "offsets": (1,)})
    assert {str(each.term) for each in hints.constraints} >= {
        "(out.size(0) == (offsets.numel - 1))",
        "((table.size(-1) % 16) == 0)",
        "((kind == 'fp4') || (kind == 'nf4'))",
        "(out.dtype == table.dtype)",
    }
    assert "((mode == 7) && (table.size(0) > 4096))" in map(str, hints.branches)
    assert hints.indexings == (
        Indexing("offsets", "rows", None, True),
        Indexing("rows", "table", None),
    )
    assert (hints.written, 1234 in hints.constants) == (("out",), True)


def test_the_device_chooses_the_kernel(registry):
    (hints,) = kernel_hints(registry, registry.ops, "cuda").values()
    assert (hints.compared, hints.written) == ({Quantity("mode"): (99,)}, ())


def test_a_live_op_gets_hints_from_a_jinja_template(write):
    template = """
        void step_{{ name }}_cpu(Tensor weights, {% if dense %} bool on, {% endif %} {{ more }}) {
          weights.accessor<float, 2>()[0][0] = 0;
        }
        TORCH_LIBRARY_IMPL(ns, CPU, m) { m.impl("step_{{ name }}", step_{{ name }}_cpu); }
    """
    op = Op(parse_schema("step_adam(Tensor weights, Tensor moment, float lr) -> ()"), "ns")
    hints = kernel_hints(read_registry([write({"step.cpp": template})]), [op])[op]
    assert (hints.ranks, hints.written) == ({"weights": (2,)}, ("weights",))


@pytest.mark.parametrize(
    ("operator", "other", "expected"),
    [("/", 2, -3), ("%", 2, -1), ("/", 0, None), ("<", None, None), ("||", None, True)],
)
def test_a_term_is_evaluated_as_in_cpp(operator, other, expected):
    assert (
        evaluate(CompoundTerm(operator, (Quantity("x", Aspect.NUMEL), other)), lambda _: -7)
        == expected
    )


def test_the_shapes_beside_parameters_are_constraints(write):
    source = """
        void gate(Tensor& out,    // [..., d]
                  Tensor& in,     // [..., groups *
                                  //  d]
                  int64_t groups,
                  // [of, the, next]
                  Tensor plain,
                  Tensor gain) {  // [2][d]
          out.zero_();
        }
        TORCH_LIBRARY(ns, m) {
          m.def("gate(Tensor! out, Tensor x, int n, Tensor plain, Tensor gain) -> ()", &gate);
        }
    """
    registry = read_registry([write({"ops.cpp": source})])
    (hints,) = kernel_hints(registry, registry.ops).values()
    assert {each.strength for each in hints.constraints} == {Strength.DOCUMENTED}
    assert {str(each.term) for each in hints.constraints} == {
        *("(out.rank >= 1)", "(x.rank >= 1)", "(gain.rank == 2)"),
        "(slice(x.shape, 0, -1) == slice(out.shape, 0, -1))",
        "(x.size(-1) == (n * out.size(-1)))",
        *("(gain.size(-2) == 2)", "(gain.size(-1) == out.size(-1))"),
    }
