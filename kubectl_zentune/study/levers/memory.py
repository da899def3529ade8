"""How much of the memory that holds the model a point needs, from one run's peak and the knobs' meanings."""

import numpy as np

from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.search.model.priors import EFFECTS
from kubectl_zentune.search.search import knob_domain

_UNKNOWN = 1e-9  # without a GPU, a peak is mostly libraries. Loads then only rank points against failures


def load_of(plan: Plan, point: Params, like: TrialRecord) -> float:
    """As a share of the GPU's memory."""
    gauges, seen = like.measured.gauges, like.measured.budget.counts if like.measured.budget else {}
    peak = gauges["peak_gpu_memory"] / gauges["gpu_memory"] if gauges.get("gpu_memory") else _UNKNOWN
    share = seen["activations"] / seen["gpu_memory"] if seen.get("activations") else 1 / 2
    domain = knob_domain(plan.knobs, plan.constraints)
    own, known = domain.amounts(domain.coords_of([point, plan.present | like.params]))
    effects = [EFFECTS[meaning.role] for meaning in domain.meanings.values()]
    weights = np.exp((own - known) @ [each.weights for each in effects])
    activations = np.exp((own - known) @ [each.activations for each in effects])
    return peak * float((1 - share) * weights + share * activations)
