from collections.abc import Iterator

from opgen.checks.rule import Finding, Scope, Severity, rule
from opgen.effects import Kind, OpResult
from opgen.sources.op import Op


@rule("undeclared-randomness", Severity.ERROR, Scope.RUN, Kind.DRAWS)
def undeclared_randomness(op: Op, seen: OpResult) -> Iterator[Finding]:
    """The kernel draws random numbers, and lacks the tag `nondeterministic_seeded`.

    Without the tag a compiler may merge two equal calls, fold one into a constant, or run one again
    in the backward pass without restoring the generator. Draw from a `Generator` argument too, so
    that torch can seed it.

    Wrong:

    ```yaml
    - func: jitter(Tensor self) -> Tensor
    ```

    ```python
    import numpy as np

    def jitter_cpu(self):
        return self + np.random.default_rng().random(self.shape)
    ```

    Right:

    ```yaml
    - func: jitter(Tensor self, Generator? generator=None) -> Tensor
      tags: nondeterministic_seeded
    ```

    ```python
    import numpy as np

    def jitter_cpu(self, generator):
        return self + (generator or np.random).random(self.shape)
    ```
    """
    for _, evidence in seen.of(Kind.DRAWS):
        message = "draws random numbers, and is not tagged as doing so"
        yield Finding(op, None, message, evidence, advice="tags: nondeterministic_seeded")
