"""The job's steps and samples. Ranks move in step, so rank 0 counts for all."""

from __future__ import annotations

from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import length

EVERY = 0.2  # seconds; a short window still gets many points, and a fast loop does not flood the log

_due = 0.0


def _totals() -> dict[str, Any]:
    return {
        "steps": loop.steps,
        "samples": loop.samples * loop.data_parallel or None,
        "batches": loop.batches,
        "total_steps": loop.total_steps,
        "looped": length.size(),
        "skipped": loop.skipped,
        "wait": loop.wait,
        "compiled": [loop.compiled_steps, round(loop.compile_seconds, 4)],
    }


def _stepped(_optimizer: Any) -> None:
    if clock() >= _due and loop.steps + loop.skipped >= loop.untimed_steps:
        send()


def send() -> None:
    global _due
    if loop.rank == 0:
        _due = clock() + EVERY
        channel.send_total("progress", loop.updated_at, **_totals())


def _finished() -> None:
    if loop.rank == 0:
        channel.send_once("finished", loop.updated_at, **_totals())


loop.on_step.add(_stepped)
loop.on_finish.add(_finished)
