"""A finding about a launch that was found by reading."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opgen.checks.rule import Finding

if TYPE_CHECKING:
    from opgen.sources.cpp.launches import Launch


def launch_finding(launch: Launch, fault: str, advice: str) -> Finding:
    """It stands at the launch, since that is what has to change."""
    *calls, last = launch.steps
    notes = [f"likewise at {', '.join(map(str, launch.others))}"] if launch.others else []
    return Finding(
        launch.op,
        None,
        f"{launch.what} {fault}",
        advice=advice,
        span=last.span,
        notes=tuple(notes),
        trace=launch.steps if calls else (),
    )
