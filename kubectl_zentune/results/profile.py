"""The baseline's profile, for people and for programs."""

import dataclasses
import shlex
from statistics import fmean
from typing import Any

from kubectl_zentune.model.budget import Finding
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.profile import Inspection, Profile
from kubectl_zentune.model.units import counted, format_duration, format_number, quantity
from kubectl_zentune.planning.cost import gpu_count
from kubectl_zentune.results.held_writes import held_in
from kubectl_zentune.results.result import StudyResult

PROFILE_VERSION = 1
_MINOR = 1 / 3  # of the step's own time; a smaller finding is not what holds the job back
_CAUSES = {
    "cpu-limit": "The CPU limit", "startup": "Start-up", "checkpoint": "Saving checkpoints",
    "garbage-collection": "Garbage collection", "host-sync": "Reading from the device",
    "straggler": "One slow rank", "python": "Python outside the step",
}  # fmt: skip


def profile_document(result: StudyResult) -> dict[str, Any]:
    """The answer of `profile -o json`. Programs read it, so keys may be added but never changed."""
    fields: dict[str, Any] = dict.fromkeys(field.name for field in dataclasses.fields(Profile))
    fields |= {"bottleneck": "unknown", "findings": []}
    if result.profile:
        fields = dataclasses.asdict(result.profile)
    rounded = {key: round(value, 3) if isinstance(value, float) else value for key, value in fields.items()}
    knobs = [knob.name for knob in result.facts.plan.knobs]
    held = [dataclasses.asdict(each) for each in held_in(result.trials)]
    return {"version": PROFILE_VERSION, "study": result.name, **rounded, "knobs": knobs, "held_writes": held}


def describe_figures(result: StudyResult) -> dict[str, str]:
    """Sentences by their labels; none until the baseline has given a value."""
    profile, inspection = result.profile, result.facts.inspection or Inspection()
    if profile is None:
        return {}
    lines = {
        "Speed": _speed(profile),
        "Whole run": _length(profile),
        "Bottleneck": _bottleneck(profile, inspection, result),
        "Device": _device(result, inspection),
        "Memory": _memory(profile, _containers(result)),
    }
    return {label: text for label, text in lines.items() if text}


def describe_profile(result: StudyResult) -> dict[str, str]:
    """With the budget and the findings in words, for a place that draws nothing."""
    profile = result.profile
    if not (profile and profile.time):
        return describe_figures(result)
    lines = {"Time": ", ".join(f"{phase} {share:.0%}" for phase, share in shown_phases(profile.time).items())}
    lines |= {
        f"Finding {number}": f"{each.share:.0%} {heading_of(each)}. {each.advice}"
        for number, each in enumerate(profile.findings, 1)
    }
    return describe_figures(result) | lines


def profile_headline(result: StudyResult) -> str:
    """Empty unless the study is only a profile so far."""
    is_profile = result.facts.verdict is None and all(trial.role == "baseline" for trial in result.trials)
    return describe_figures(result).get("Bottleneck", "").partition(". ")[0] if is_profile else ""


def shown_phases(time: dict[str, float]) -> dict[str, float]:
    return {phase: share for phase, share in time.items() if f"{share:.0%}" != "0%"}


def heading_of(finding: Finding) -> str:
    rank = "" if finding.rank is None else f" on rank {finding.rank}"
    return finding.cause + rank + (f", at {finding.file}:{finding.line}" if finding.file else "")


def describe_job(result: StudyResult) -> dict[str, str]:
    """What was measured, and where."""
    containers, site = _containers(result), result.facts.site
    commands = ([*(each.get("command") or []), *(each.get("args") or [])] for each in containers)
    size = counted(len(result.original.replica_names()), "pod")
    gpus = gpu_count(result.original)
    if gpus:
        size += f", {counted(gpus, 'GPU')}"
    machines = (trial.measured.machine for trial in result.trials)
    models = dict.fromkeys(filter(None, (each.get("gpu") or each.get("cpu") for each in machines)))
    namespace = "none: trials ran as local processes" if site.backend == "local" else site.namespace
    lines = {
        "Command": "\n".join(dict.fromkeys(shlex.join(map(str, words)) for words in commands if words)),
        "Image": ", ".join(dict.fromkeys(str(each.get("image")) for each in containers)),
        "Namespace": namespace,
        "Hardware": "; ".join([size, *models]),
    }
    return {label: text for label, text in lines.items() if text}


def _containers(result: StudyResult) -> list[Manifest]:
    return [each.trainer for each in result.original.computing_sets()]


def _speed(profile: Profile) -> str:
    if profile.pace is None:
        return "Not known: no training step was seen."
    source = "the probe" if profile.pace.source == "probe" else "the log's step counter"
    return f"{format_number(profile.pace.value)} {profile.pace.unit}, by {source}."


def _length(profile: Profile) -> str:
    start_up = profile.startup_seconds and format_duration(profile.startup_seconds)
    if profile.projected_seconds is None:
        known = f" Start-up takes {start_up}." if start_up else ""
        return f"Not known: the job does not show how many steps it has.{known}"
    share = f", of which {start_up} is start-up" if start_up else ""
    return f"About {format_duration(profile.projected_seconds)}{share}."


def _bottleneck(profile: Profile, inspection: Inspection, result: StudyResult) -> str:
    if profile.bottleneck == "compute":
        return "The training step itself." + (" Nothing else takes much time." if profile.time else "")
    step = sum(profile.time[phase] for phase in ("forward", "backward", "optimizer")) if profile.time else 0.0
    if profile.findings and profile.findings[0].share < _MINOR * step:
        cause = _CAUSES.get(profile.bottleneck, profile.bottleneck.capitalize())
        minor = profile.findings[0].share
        return f"The training step itself: {step:.0%} of the time. {cause} takes {minor:.0%}."
    if profile.bottleneck == "input":
        share = profile.findings[0].share if profile.time else profile.input_wait
        return f"Input: the job waits for data {share:.0%} of the time.{_loader(inspection)}"
    if profile.findings:
        first = profile.findings[0]
        return f"{_CAUSES.get(first.cause, first.cause.capitalize())}: {first.share:.0%} of the time."
    if not result.facts.plan.probe:
        return "Not known: the trial ran without the probe."
    return f"Not known: the probe saw {'too little' if inspection.trains else 'no PyTorch or JAX'} training."


def _device(result: StudyResult, inspection: Inspection) -> str:
    budget = result.runs.reference and result.runs.reference.measured.budget
    if not (budget and inspection.gpu):
        return ""
    busy = [rank.busy for rank in budget.ranks if rank.busy is not None]
    if not busy:
        return f"{inspection.gpu}. Its queue and its memory cannot be seen, so all times are the host's."
    return f"{inspection.gpu}, with work to do {fmean(busy):.0%} of the time in training."


def _loader(inspection: Inspection) -> str:
    loader = inspection.loader
    if loader is None:
        return ""
    place = f" ({loader.file}, line {loader.line})" if loader.file and not loader.in_library else ""
    return f" Its DataLoader has num_workers={loader.arguments.get('num_workers')}{place}."


def _memory(profile: Profile, containers: list[Manifest]) -> str:
    lines = []
    if profile.peak_gpu_memory and profile.gpu_memory:
        lines.append(f"On the GPU: {_use(profile.peak_gpu_memory, profile.gpu_memory, '')}")
    if profile.peak_memory:
        limits = [quantity(dig(each, "resources", "limits", "memory")) for each in containers]
        limit = min(filter(None, limits), default=None)
        if limit:
            lines.append(f"In a pod: {_use(profile.peak_memory, float(limit), 'a limit of ')}")
        else:
            lines.append(f"In a pod: {format_bytes(profile.peak_memory)} at most, with no limit.")
    return "\n".join(lines)


def _use(peak: float, size: float, what: str) -> str:
    return f"{format_bytes(peak)} of {what}{format_bytes(size)}, so {max(1 - peak / size, 0):.0%} is spare."


def format_bytes(amount: float) -> str:
    return f"{amount / 2**30:.1f} GiB" if amount >= 2**30 else f"{amount / 2**20:.0f} MiB"
