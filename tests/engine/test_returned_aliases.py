"""An undeclared alias, for which torch may raise, is reported on the op that returns it."""

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.torch]

LIBRARY = """
    import torch
    from torch import Tensor
    from torch.library import custom_op

    @custom_op("ns::trains", mutates_args=())
    def trains(x: Tensor) -> Tensor:
        return x.contiguous()

    trains.register_fake(lambda x: x.new_empty(x.shape))
    trains.register_autograd(lambda ctx, grad: grad)

    @custom_op("ns::bumps", mutates_args=())
    def bumps(x: Tensor) -> Tensor:
        return x.add_(1)

    bumps.register_fake(lambda x: torch.empty_like(x))

    @custom_op("ns::calls_it", mutates_args=())
    def calls_it(x: Tensor, is_inner: bool = False) -> Tensor:
        return (trains(x) if is_inner else x).new_zeros(2)

    calls_it.register_fake(lambda x, is_inner=False: x.new_empty(2))

    lib = torch.library.Library("ns", "FRAGMENT")
    lib.define("views(Tensor x) -> Tensor")
    lib.impl("views", lambda x: x.view_as(x), "CPU")
    lib.impl("views", torch.empty_like, "Meta")
    torch.library.register_autograd("ns::views", lambda ctx, grad: grad, lib=lib)

    lib.define("made_of_it(Tensor x) -> Tensor")
    lib.impl("made_of_it", lambda x: torch.ops.ns.views(x).clone(), "CompositeImplicitAutograd")
"""


@pytest.fixture(scope="module")
def report(opgen_on):
    # With this variable, torch's compiler raises for such an alias, where it otherwise warns.
    flags = "--import", "library.py", "--torch", "ns", "--format", "json"
    return opgen_on({"library.py": LIBRARY}, "lint", *flags, env={"CI": "true"})


def test_only_the_ops_at_fault_are_reported(report):
    assert sorted(report.findings) == [
        ("undeclared-alias", "ns::bumps", "x"),
        ("undeclared-alias", "ns::trains", "x"),
        ("undeclared-alias", "ns::views", "x"),
        ("undeclared-mutation", "ns::bumps", "x"),
    ]


def test_every_op_is_checked(report):
    assert {row["status"] for row in report.json["ops"]} == {"checked"}


def test_each_reproducer_fails(report, run_scripts):
    scripts = [finding["reproducer"] for finding in report.json["findings"]]
    assert run_scripts(scripts) == ["fails"] * 4
