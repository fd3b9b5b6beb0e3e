"""Tell a stop-gradient, which a forward pass asks for with `detach`, from a forgotten term."""

import sys
from dataclasses import replace
from itertools import count
from typing import Any
from unittest.mock import patch

from opgen.detectors.gradients.differences import Differences, Forward, Mismatch, Point

_EXCUSE = "they agree if what the forward pass detaches is held constant"


def excused_by_detaching(function: Differences, found: Mismatch) -> Mismatch:
    """A gradient of 0 is not excused: a kernel is often handed detached inputs for no such end."""
    if found.excuse or not found.claimed or "torch" not in sys.modules:
        return found
    held = replace(function, forward=_holding_detached(function.forward))
    held.forward(held.point)
    return found._replace(excuse=_EXCUSE) if held.bears_out(found) else found


def _holding_detached(forward: Forward) -> Forward:
    """Each `detach` of a later call gives what it gave in the first one."""
    import torch

    detach = torch.Tensor.detach
    first: dict[int, Any] = {}

    def call(point: Point) -> Any:
        positions = count()

        def held(tensor: Any) -> Any:
            return first.setdefault(next(positions), detach(tensor).clone()).clone()

        with patch.object(torch.Tensor, "detach", held):
            return forward(point)

    return call
