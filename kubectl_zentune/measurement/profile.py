"""What a study's baseline shows about the job."""

from __future__ import annotations

from collections.abc import Sequence

from kubectl_zentune.model.profile import NOTABLE_THROTTLING, Bottleneck, Profile
from kubectl_zentune.model.trial import TrialRecord

NOTABLE_WAIT = 0.1  # a loader that keeps up still takes a few percent


def profile_of(history: Sequence[TrialRecord]) -> Profile | None:
    """None until a baseline has given a value."""
    baselines = [trial for trial in history if trial.role == "baseline" and trial.state == "complete"]
    if not baselines:
        return None
    baseline = baselines[-1].measured
    gauges = baseline.gauges
    unchanged = (trial.measured for trial in history if trial.is_unchanged_job and trial.state == "complete")
    whole_run = next((each for each in unchanged if not each.cut_short and not each.resumed), None)
    return Profile(
        pace=baseline.pace,
        startup_seconds=baseline.startup_seconds,
        projected_seconds=whole_run.seconds if whole_run else baseline.projected_seconds,
        bottleneck=_bottleneck(gauges.get("input_wait"), gauges.get("cpu_throttled")),
        input_wait=gauges.get("input_wait"),
        cpu_throttled=gauges.get("cpu_throttled"),
        peak_memory=baseline.peak_memory,
        peak_gpu_memory=int(gauges.get("peak_gpu_memory", 0)) or None,
        gpu_memory=int(gauges.get("gpu_memory", 0)) or None,
    )


def _bottleneck(input_wait: float | None, throttled: float | None) -> Bottleneck:
    if throttled is not None and throttled >= max(NOTABLE_THROTTLING, input_wait or 0.0):
        return "cpu-limit"
    if input_wait is None:
        return "unknown"
    return "input" if input_wait >= NOTABLE_WAIT else "compute"
