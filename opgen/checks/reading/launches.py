"""A finding about a launch that was found by reading."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opgen.checks.rule import Finding

if TYPE_CHECKING:
    from opgen.sources.cpp.launches import TracedLaunch
    from opgen.sources.trace import TraceStep


def launch_finding(launch: TracedLaunch, step: TraceStep, fault: str, advice: str) -> Finding:
    """It stands at the step that has to change."""
    notes = [f"likewise at {', '.join(map(str, launch.others))}"] if launch.others else []
    return Finding(
        launch.op,
        None,
        f"{launch.what} {fault}",
        advice=advice,
        span=step.span,
        notes=tuple(notes),
        trace=launch.steps if len(launch.steps) > 1 else (),
    )
