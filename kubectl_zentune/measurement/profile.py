"""What a study's baseline shows about the job."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.measurement.findings import findings_in
from kubectl_zentune.model.budget import Finding
from kubectl_zentune.model.profile import NOTABLE_THROTTLING, Profile
from kubectl_zentune.model.trial import TrialRecord


def profile_of(history: Sequence[TrialRecord]) -> Profile | None:
    """None until a baseline has given a value."""
    baselines = [trial for trial in history if trial.role == "baseline" and trial.state == "complete"]
    if not baselines:
        return None
    baseline = baselines[-1].measured
    gauges = baseline.gauges
    unchanged = (trial.measured for trial in history if trial.is_unchanged_job and trial.state == "complete")
    whole_run = next((each for each in unchanged if not each.cut_short and not each.resumed), None)
    profile = Profile(
        pace=baseline.pace,
        startup_seconds=baseline.startup_seconds,
        projected_seconds=whole_run.seconds if whole_run else baseline.projected_seconds,
        bottleneck="unknown",
        input_wait=gauges.get("input_wait"),
        cpu_throttled=gauges.get("cpu_throttled"),
        peak_memory=baseline.peak_memory,
        peak_gpu_memory=int(gauges.get("peak_gpu_memory", 0)) or None,
        gpu_memory=int(gauges.get("gpu_memory", 0)) or None,
    )
    budget = baseline.budget
    findings = findings_in(budget) if budget else []
    if profile.cpu_throttled and profile.cpu_throttled >= NOTABLE_THROTTLING:
        advice = (
            f"The job is throttled {profile.cpu_throttled:.0%} of the time in training. Raise its CPU limit, "
        )
        share = profile.cpu_throttled * (budget.training if budget else 1.0)
        findings.append(Finding("cpu-limit", share, advice=advice + "or run fewer threads and workers."))
    if budget is None:  # a program with no PyTorch or JAX, or a study of an earlier release
        return replace(profile, bottleneck=profile.starved_of, findings=findings)
    findings.sort(key=lambda finding: -finding.share)
    profile = replace(profile, time=budget.time, findings=findings)
    return replace(profile, bottleneck=findings[0].cause if findings else "compute")
