"""Offers of less `cpu` and `memory`, from what the baseline used, and of more where it ran short."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction

from kubectl_zentune.frameworks.settings.base import Offer
from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.knobs.resources import CAPS, written_amounts
from kubectl_zentune.knobs.roles import having
from kubectl_zentune.model.cost import Cheapest
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import container_named
from kubectl_zentune.model.knob import Choices, Knob, Params, Setting
from kubectl_zentune.model.units import quantity
from kubectl_zentune.planning.cost import requested_by
from kubectl_zentune.planning.presets.offers import Baseline
from kubectl_zentune.workloads.base import Workload

# Multiples of what the baseline used. The larger ones leave room for bursts, and for the other knobs.
CPU_MARGINS = (1.25, 2.0, 4.0)
MEMORY_MARGINS = (1.25, 2.0)
GROWTH = (2, 4)  # times today's amount
LEAST_SAVING = 0.01  # of the job's price; a cut that saves less is not worth its trials, or its risk

_MIB = 1 << 20
_LEAST_SPARE = 128 * _MIB
_CPU = "The baseline used {:.2g} cores in its busiest pod. A trial shows whether a lower limit slows it."
_MEMORY = "The baseline used at most {} in a pod, with its checkpoint. A quarter or more is added."
_NO_CHECKPOINT = (
    "memory is left alone: the unchanged job was not seen to save a checkpoint, when a job needs the most. "
    "A larger --budget lets it run further."
)


def cpu_text(cores: float) -> str:
    """Rounded up, to an amount that people would write."""
    step = 50 if cores <= 1 else 500 if cores <= 4 else 1000
    millis = max(math.ceil(cores * 1000 / step) * step, 100)
    return f"{millis}m" if millis % 1000 else str(millis // 1000)


def memory_text(size: float) -> str:
    """Rounded up, to an amount that people would write."""
    step = 64 if size <= 2048 * _MIB else 512 if size <= 8192 * _MIB else 1024
    mebibytes = math.ceil(size / _MIB / step) * step
    return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"


def resource_offers(job: Workload, cheapest: Cheapest, baseline: Baseline, notes: list[str]) -> list[Offer]:
    """Adds to `notes` why a resource is left alone."""
    if baseline.profile is None:
        return []
    offers = []
    cores, peak = baseline.cores, baseline.profile.peak_memory
    if cheapest.requested.cores and cores is None:
        notes.append("cpu is left alone: only the probe, in a pod, measures how much of it a job uses.")
    elif cheapest.requested.cores and cores is not None:
        texts = [cpu_text(margin * cores) for margin in CPU_MARGINS]
        offers += _cut(job, cheapest, "cpu", texts, _CPU.format(cores), notes.append)
    if cheapest.requested.gib and peak is None:
        notes.append("memory is left alone: without the probe, nothing measures how much of it a job uses.")
    elif cheapest.requested.gib and peak is not None:
        cuts = _memory_cut(job, cheapest, peak, notes.append)
        if cuts and not baseline.has_saved:
            notes.append(_NO_CHECKPOINT)
        else:
            offers += cuts
    return offers


def more_resources(job: Workload, traits: JobTraits, *, wants_memory: bool) -> list[Offer]:
    """`wants_memory` says that other offers need more of it."""
    is_starved = traits.profile is not None and traits.profile.starved_of in ("input", "cpu-limit")
    is_full = wants_memory and traits.is_memory_full and not traits.has_gpu
    offers = []
    for name, is_short, text_of in (("cpu", is_starved, cpu_text), ("memory", is_full, memory_text)):
        place = _place(job, name) if is_short else None
        if place is None or place.text is None:
            continue
        texts = [text_of(float(factor * (quantity(place.text) or 0))) for factor in GROWTH]
        with suppress(InputError):  # this kind of job has no such field
            if _keeps_processes(job, job.with_settings([Setting("field", name, texts[0])])):
                # Where a request and a limit differ, no one value is the job's own.
                field = place if place.name == name else Place("field", name, None)
                reason = f"The baseline ran short of {name}. More may cost more than it gains."
                offers.append(Offer("resources", {field: [*texts, place.text]}, reason, needs="resources"))
    return offers


def least_resources(knobs: Iterable[Knob]) -> Params:
    """The presets' best guess, which is tried first: what the baseline used, with the smallest margin."""
    cuts = having(knobs, "resources")
    return {knob.name: knob.space.values[0] for knob in cuts if isinstance(knob.space, Choices)}


def may_cut_memory(job: Workload, cheapest: Cheapest, peak: int) -> bool:
    """Whether a job that needed no more than `peak` could be made notably cheaper."""
    return bool(_memory_cut(job, cheapest, peak, lambda _note: None))


def _memory_cut(job: Workload, cheapest: Cheapest, peak: int, note: Callable[[str], None]) -> list[Offer]:
    texts = [memory_text(max(margin * peak, peak + _LEAST_SPARE)) for margin in MEMORY_MARGINS]
    return _cut(job, cheapest, "memory", texts, _MEMORY.format(f"{peak / _MIB:,.0f} MiB"), note)


def _cut(
    job: Workload,
    cheapest: Cheapest,
    resource: str,
    texts: Iterable[str],
    reason: str,
    note: Callable[[str], None],
) -> list[Offer]:
    place = _place(job, resource)
    if place is None or place.text is None:
        return []
    try:
        lower = [text for text in dict.fromkeys(texts) if _saves(job, cheapest, place, text)]
    except InputError as refusal:
        note(f"{resource} cannot be tuned. {refusal.message}")
        return []
    if not lower:
        note(f"{resource} is left alone: what the job can spare of it is under 1% of its price.")
        return []
    return [Offer("resources", {place: [*lower, place.text]}, reason)]


def _saves(job: Workload, cheapest: Cheapest, place: Place, text: str) -> bool:
    cut = job.with_settings([Setting(place.kind, place.name, text)])
    return _keeps_processes(job, cut) and cheapest.share(requested_by(cut)) <= 1 - LEAST_SAVING


def _keeps_processes(job: Workload, resized: Workload) -> bool:
    """Where each CPU gets a process of its own, another number would change the global batch."""
    return resized.nproc(resized.commands(None)) == job.nproc(job.commands(None))


def _place(job: Workload, resource: str) -> Place | None:
    """The plain field where every request and limit is one amount. Otherwise its cap, which raises none."""
    containers = [container_named(each.pod, each.container) for each in job.computing_sets()]
    written = [written_amounts(container.get("resources"), resource) for container in containers]
    amounts = {quantity(text) or Fraction(0): text for texts in written for text in texts}
    if not amounts:
        return None
    is_one_amount = len(amounts) == 1 and all(written)
    cap = next(name for name, capped in CAPS.items() if capped == resource)
    return Place("field", resource if is_one_amount else cap, amounts[max(amounts)])
