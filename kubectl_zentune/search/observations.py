"""What the trials so far say, in the one form that the samplers read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution

from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import MEMORY_FAULTS, Standing, TrialRecord, has_ratios
from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain

LISTED_POINTS = 600  # a space this small is looked at whole

Outcome = Literal["measured", "at-least", "too-big", "broken", "guard", "pending", "void"]


@dataclass(frozen=True)
class Observation:
    number: int
    params: Params
    outcome: Outcome
    loss: float = math.nan  # less is better; the logarithm of time for a speed
    error: float = 0.0
    is_baseline: bool = False
    peak_memory: float | None = None


@dataclass(frozen=True)
class SearchState:
    """All that the next point is chosen from."""

    domain: Domain
    observations: Sequence[Observation]
    is_speed: bool = False
    start: Params = field(default_factory=dict)  # the job's own values
    required: Params = field(default_factory=dict)  # values that the next point must have
    peaks_are_shares: bool = False  # of the limit; if not, the limit is unknown
    activations: float | None = None  # their share of the first run's peak, where the probe saw it

    @cached_property
    def coords(self) -> Floats:
        return self.domain.coords_of([seen.params for seen in self.observations])

    def having(self, *outcomes: Outcome) -> NDArray[np.bool_]:
        return np.array([seen.outcome in outcomes for seen in self.observations], dtype=bool)

    @cached_property
    def _tried(self) -> list[tuple[Floats, NDArray[np.bool_]]]:
        """Each point that ran, and the columns it used: a hook may leave parameters out."""
        tried = []
        for seen in self.observations:
            row = self.domain.row(seen.params)
            used = np.array(
                [seen.is_baseline or name in seen.params for name in self.domain.axes], dtype=bool
            )
            if used.any() or not (seen.is_baseline or self.domain.axes):
                tried.append((row, used))
        return tried

    def untried(self, rows: Floats) -> Floats:
        # Real values are rounded to four digits on their way out, so nearer codes are the same point.
        slack = np.array([0.5 if axis.size else 5e-4 for axis in self.domain.axes.values()])
        fresh = np.ones(len(rows), dtype=bool)
        for row, used in self._tried:
            fresh &= ~((np.abs(rows - row) < slack) | ~used).all(axis=1)
        return rows[fresh]

    def open_points(self, rng: np.random.Generator, count: int) -> Floats:
        """Untried points: all of them in a small space, so that none means none."""
        most = max(count, 4 * len(self.observations))
        if self.domain.size <= max(most, LISTED_POINTS):
            return self.untried(self.domain.listed(max(most, LISTED_POINTS)))
        return self.untried(self.domain.draw(rng, most))


def read_history(plan: Plan, domain: Domain, standings: Sequence[Standing]) -> SearchState:
    records = [each.trial for each in standings]
    peaks, are_shares = _memory(records)
    observations = []
    for (record, loss), peak in zip(standings, peaks, strict=True):
        is_baseline = record.role == "baseline"
        params = plan.present | record.params if is_baseline or plan.presets else record.params
        outcome, error = _outcome(plan, record, loss), record.measured.error or 0.0
        loss = math.nan if loss is None else loss
        observations.append(Observation(record.number, params, outcome, loss, error, is_baseline, peak))
    is_first = all(seen.is_baseline for seen in observations)
    required = plan.default_params if is_first else {}
    is_speed = has_ratios(plan.objective, records)
    seen = next((each.measured.budget.counts for each in records[:1] if each.measured.budget), {})
    activations = seen["activations"] / seen["gpu_memory"] if seen.get("activations") else None
    return SearchState(domain, observations, is_speed, plan.present, required, are_shares, activations)


def _memory(records: Sequence[TrialRecord]) -> tuple[list[float | None], bool]:
    """Each trial's peak of the memory likeliest to run out, and whether they are shares of a limit."""
    measured = [record.measured for record in records]
    # A GPU's peak as a log names it. The probe's `peak_memory` is the container's.
    names = (name for each in measured for name in each.metrics)
    printed = (name for name in names if meaning_of(name).is_peak and name != "peak_memory")
    pairs: list[tuple[float | None, float | None]]
    if any("peak_gpu_memory" in each.gauges for each in measured):
        pairs = [(each.gauges.get("peak_gpu_memory"), each.gauges.get("gpu_memory")) for each in measured]
    elif name := next(printed, None):
        pairs = [(each.metrics.get(name), None) for each in measured]
    elif any(record.reason == "oom-gpu" for record in records):
        pairs = [(None, None)] * len(records)
    else:
        pairs = [(r.order.memory_limit and r.measured.peak_memory, r.order.memory_limit) for r in records]
    are_shares = all(limit for peak, limit in pairs if peak)
    peaks: list[float | None] = []
    for record, (peak, limit) in zip(records, pairs, strict=True):
        # A trial that failed otherwise may not have reached its peak.
        if peak and peak > 0 and (record.is_ranked or record.reason == "memory-margin"):
            peaks.append(peak / limit if limit and are_shares else peak)
        else:
            peaks.append(None)
    return peaks, are_shares


def _outcome(plan: Plan, record: TrialRecord, loss: float | None) -> Outcome:
    if record.state == "running":
        return "pending"
    if record.reason == "guard":
        return "guard"
    if record.measured.resumed and not (plan.objective and plan.objective.reduce == "steady"):
        return "void"  # it did less work than the others
    if loss is not None:
        return "at-least" if record.measured.value is None else "measured"
    if record.reason in MEMORY_FAULTS:
        return "too-big"
    return "void" if record.role == "baseline" else "broken"


def suggested_so_far(study: optuna.Study) -> dict[str, BaseDistribution]:
    """Every parameter that any trial has, over the widest range that it was given."""
    found: dict[str, BaseDistribution] = {}
    for trial in study.get_trials(deepcopy=False):
        for name, new in trial.distributions.items():
            found[name] = _widest(found.get(name, new), new)
    return found


def _widest(old: BaseDistribution, new: BaseDistribution) -> BaseDistribution:
    if old == new:
        return new
    if isinstance(old, IntDistribution) and isinstance(new, IntDistribution) and old.step == new.step == 1:
        return IntDistribution(min(old.low, new.low), max(old.high, new.high), log=old.log and new.log)
    if isinstance(old, FloatDistribution) and isinstance(new, FloatDistribution) and not new.step:
        return FloatDistribution(min(old.low, new.low), max(old.high, new.high), log=old.log and new.log)
    return new
