"""A job's offers, with those first that are likeliest to make it faster."""

import math
from dataclasses import dataclass, replace
from typing import get_args

from kubectl_zentune.capacity.gpus import gpus_in
from kubectl_zentune.frameworks.settings.base import Offer, Topic
from kubectl_zentune.frameworks.settings.loader import why_left_alone
from kubectl_zentune.frameworks.table import framework_of, frameworks_of
from kubectl_zentune.frameworks.traits import JobTraits
from kubectl_zentune.model.jobs.manifests import container_named
from kubectl_zentune.model.profile import Inspection, Profile
from kubectl_zentune.model.units import quantity
from kubectl_zentune.planning.presets.fixes import fixes
from kubectl_zentune.planning.presets.in_code import code_offers
from kubectl_zentune.workloads.base import Workload

_MOSTLY = 0.5  # of the time; a job that waits so long for data has little to gain from its threads


@dataclass(frozen=True)
class Baseline:
    """What the run of the unchanged job showed."""

    inspection: Inspection | None = None
    profile: Profile | None = None
    log: str = ""
    cores: float | None = None  # that its busiest pod used
    has_saved: bool = False  # it came through a checkpoint, or to its end
    shows_gradients: bool = True


def traits_of(job: Workload, program: str | None, baseline: Baseline) -> JobTraits:
    resources: dict[str, float] = {}
    memory_limits = []
    training = job.computing_sets()
    for pod_set in training:
        asked = container_named(pod_set.pod, pod_set.container).get("resources") or {}
        limits = asked.get("limits") or {}
        memory_limits.append(float(quantity(limits.get("memory", "")) or math.inf))
        for name, text in ((asked.get("requests") or {}) | limits).items():
            amount = quantity(text)
            if amount:
                resources[name] = min(float(amount), resources.get(name, math.inf))
    view = job.program_view(program)
    return JobTraits(
        view,
        nodes=sum(pod_set.replicas for pod_set in training),
        gpus=min((gpus_in(pod_set.template, job.references) for pod_set in training), default=0),
        resources=resources,
        memory_limit=min(memory_limits, default=None),
        override=framework_of(view, baseline.inspection).override,
        inspection=baseline.inspection,
        profile=baseline.profile,
        log=baseline.log,
    )


def ranked_offers(traits: JobTraits, notes: list[str]) -> list[Offer]:
    """Adds to `notes` why a setting is passed over."""
    offers = [
        replace(offer, reason=f"{offer.reason} ({framework.name})")
        for framework in frameworks_of(traits.view, traits.inspection)
        for setting in framework.settings
        for offer in setting.offers(traits)
    ]
    if traits.profile and not any(offer.topic == "loader" for offer in offers):
        notes.append(why_left_alone(traits))
    offers += [*fixes(traits, notes), *code_offers(traits, offers, notes)]
    if traits.profile and not any(offer.topic in ("batch", "layout") for offer in offers):
        notes.append("The batch is left alone: no one setting was found that decides it.")
    return sorted(offers, key=lambda offer: get_args(Topic).index(offer.topic))


def is_minor(offer: Offer, traits: JobTraits) -> bool:
    """Whether it is worth a trial only where the job has nothing else."""
    if offer.topic != "threads":
        return offer.topic == "minor"
    if traits.is_throttled:
        return False
    return traits.has_gpu or (traits.input_wait or 0.0) >= _MOSTLY
