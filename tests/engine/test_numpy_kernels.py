"""The running rules on NumPy kernels, with writes that NumPy's own hooks miss."""

SCHEMAS = [
    "sorts(Tensor x) -> Tensor",
    "scatters(Tensor bins, Tensor index) -> Tensor",
    "reshapes(Tensor x) -> Tensor",
    "on_negative_strides(Tensor x) -> Tensor",
    "keywords(Tensor from, Tensor result, *, int lambda=1) -> Tensor",
    "draws_from_its_own(Tensor x) -> Tensor",
    "draws_from_argument(Tensor x, Generator generator) -> Tensor",
    "makes_an_unused_generator(Tensor x) -> Tensor",
    "blank(Tensor x) -> Tensor",
    "blank.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)\n  dispatch: {CPU: blank_into}",
    "lone.out(Tensor x, *, Tensor(a!) out) -> Tensor(a!)\n  dispatch: {CPU: lone_into}",
    "halve(Tensor x) -> Tensor",
    "laid_out(Tensor x, *, MemoryFormat order=contiguous_format) -> Tensor",
    "halve_(Tensor(a!) x) -> Tensor(a!)",
]
KERNELS = """
    import numpy as np

    OWN = np.random.default_rng(5)

    def sorts_cpu(x):
        x.sort()
        return x.copy()

    def scatters_cpu(bins, index):
        if index.ndim != 1 or bins.ndim != 1:
            raise ValueError("expected 1-D bins and index")
        np.add.at(bins, index, 1)
        return bins.copy()

    def reshapes_cpu(x):
        x.shape = (x.size,)
        return x.copy()

    def on_negative_strides_cpu(x):
        if min(x.strides, default=0) < 0:
            x.fill(0)
        return x.copy()

    def keywords_cpu(from_, result, *, lambda_):
        result += from_
        return from_.copy()

    def draws_from_its_own_cpu(x):
        return x + OWN.random()

    def draws_from_argument_cpu(x, generator):
        return x + generator.random()

    def makes_an_unused_generator_cpu(x):
        np.random.default_rng()
        return x.copy()

    def blank_cpu(x):
        return np.empty_like(x)

    def blank_into(x, *, out):
        return out

    def lone_into(x, *, out):
        out += x
        return out

    def laid_out_cpu(x, *, order):
        return x.copy({"contiguous_format": "C", "preserve_format": "K"}[order])

    def halve_cpu(x):
        return x / 2

    def halve__cpu(x):
        x //= 2
        return x
"""


def test_faults_and_their_proofs(lint_kernels, run_scripts):
    result = lint_kernels(SCHEMAS, KERNELS, "--ignore", "unused-mutation")
    assert set(result.findings) == {
        ("undeclared-mutation", "sorts", "x"),
        ("undeclared-mutation", "scatters", "bins"),
        ("undeclared-mutation", "reshapes", "x"),
        ("undeclared-mutation", "on_negative_strides", "x"),
        ("undeclared-mutation", "keywords", "result"),
        ("undeclared-randomness", "draws_from_its_own", None),
        ("undeclared-randomness", "draws_from_argument", None),
        ("uninitialized-result", "blank", None),
        ("variant-mismatch", "lone.out", "out"),
        ("unsafe-overlap", "lone.out", "x"),
        ("variant-mismatch", "halve_", "x"),
    }
    assert {row["status"] for row in result.json["ops"]} == {"checked"}
    assert set(run_scripts(f["reproducer"] for f in result.json["findings"])) == {"fails"}


def test_a_reproducer_passes_once_the_kernel_is_mended(lint_kernels, write, run_scripts):
    (finding,) = lint_kernels(SCHEMAS[:1], KERNELS).json["findings"]
    write({"kernels/ops.py": "def sorts_cpu(x): return x.copy()"})
    assert run_scripts([finding["reproducer"]]) == ["passes"]


def test_one_report_for_any_number_of_jobs(lint_kernels):
    schemas = SCHEMAS[:3] + SCHEMAS[5:6]
    one, three = (
        lint_kernels(schemas, KERNELS, "--jobs", jobs, "--no-cache").out for jobs in (1, 3)
    )
    assert one == three
    assert one != lint_kernels(schemas, KERNELS, "--seed", 1).out


def test_search_learns_from_messages(lint_kernels):
    source = """
        def picky_cpu(x, table, mode):
            if x.ndim != 3:
                raise ValueError(f"x must be 3-D, got {x.ndim}")
            if x.dtype.name != "int16":
                raise TypeError(f"x must be int16, got {x.dtype}")
            if table.shape != (7, 5):
                raise ValueError(f"table must have shape (7, 5), got {table.shape}")
            if len(mode) != 4 or hash(mode) != hash("".join(map(chr, b"wrap"))):
                raise ValueError("mode must be one of 'wrap'")
            table[...] = 0
            return x.copy()
    """
    result = lint_kernels(["picky(Tensor x, Tensor table, str mode) -> Tensor"], source)
    assert result.findings == [("undeclared-mutation", "picky", "table")]


def test_modes_are_read_from_classes_and_enums(lint_kernels):
    source = """
        import enum

        class Names:
            FAST = "turbo"

        class Rounding(enum.Enum):
            EVEN, ODD = "even", "odd"

        def tuned_cpu(x, y, speed, rounding):
            if speed == Names.FAST:
                x.fill(0)
            if Rounding(rounding) is Rounding.ODD:
                y.fill(0)
    """
    schema = 'tuned(Tensor x, Tensor y, str speed="slow", str rounding="even") -> ()'
    findings = lint_kernels([schema], source, "--select", "undeclared-mutation").json["findings"]
    conditions = {finding["argument"]: finding["condition"] for finding in findings}
    assert conditions == {"x": "speed='turbo'", "y": "rounding='odd'"}


def test_a_condition_names_one_number_only_if_its_neighbours_are_safe(lint_kernels):
    source = """
        def blend_cpu(x, y, z, share):
            if share == 0.5:
                x.fill(0)
            if share * (1 - share) > 0:
                y.fill(0)
            if share < 0:
                z.fill(0)
    """
    schema = "blend(Tensor x, Tensor y, Tensor z, float share=1.0) -> ()"
    findings = lint_kernels([schema], source, "--select", "undeclared-mutation").json["findings"]
    conditions = {finding["argument"]: finding["condition"] for finding in findings}
    assert conditions == {"x": "share=0.5", "y": None, "z": "share < 0.0"}


def test_optional_tensors_are_fitted_or_else_named(lint_kernels):
    source = """
        def terse_cpu(x, extra, never):
            if never is not None or x.ndim != 2:
                raise ValueError
            if extra is not None:
                if (extra.shape, extra.dtype) != (x.shape[:1], bool):
                    raise ValueError
                extra[...] = False
            return x.copy()
    """
    result = lint_kernels(["terse(Tensor x, Tensor? extra, Tensor? never) -> Tensor"], source)
    assert result.findings == [("undeclared-mutation", "terse", "extra")]
    (note,) = result.json["notes"]
    assert note.endswith("not ruled out: terse(never)")


def test_an_op_that_takes_only_empty_tensors_is_not_checked(lint_kernels):
    source = """
        def void_cpu(x):
            if x.size:
                raise ValueError("expected 0 elements, and shape [0]")
            return x.copy()
    """
    (row,) = lint_kernels(["void(Tensor x) -> Tensor"], source).json["ops"]
    assert row["status"] == "not-checked"
    assert "--samples" in row["reason"]


def test_kernels_out_of_reach(opgen, write):
    write({"ops.yaml": "- func: f(Tensor x) -> Tensor\n- func: g(Tensor x) -> Tensor"})
    result = opgen("lint", "ops.yaml")
    assert result.status == 1
    assert (result.out + result.err).count("--torch NAMESPACE") == 1
    assert "2 not checked" in result.out
