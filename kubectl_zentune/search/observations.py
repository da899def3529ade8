"""What the trials so far say, in the one form that the samplers read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import optuna
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import BLAMELESS, MEMORY_FAULTS, TrialRecord
from kubectl_zentune.model.space import Params
from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain

LISTED_POINTS = 600  # a space this small is looked at whole
_LIMITS = {"peak_gpu_memory": "gpu_memory"}
_REACHED_PEAK = ("slower", "memory-margin", "guard")  # a trial that failed otherwise may not have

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


def read_history(plan: Plan, domain: Domain, history: Sequence[TrialRecord]) -> SearchState:
    """Confirmations are left out, so that the winner does not change while it is being confirmed."""
    records = [r for r in history if r.role != "confirm" and r.reason not in BLAMELESS]
    values = [value for r in records for value in (r.value, r.estimate) if value is not None]
    is_speed = plan.objective is not None and plan.objective.is_speed and all(value > 0 for value in values)
    sign = plan.objective.loss(1.0) if plan.objective else 1.0
    peaks, are_shares = _memory(records)
    observations = []
    for record, peak in zip(records, peaks, strict=True):
        is_baseline = record.role == "baseline"
        value = record.value if record.value is not None else record.estimate
        loss = math.nan if value is None else sign * (math.log(value) if is_speed else value)
        params = plan.present if is_baseline else record.params
        outcome = _outcome(plan, record)
        observations.append(
            Observation(record.number, params, outcome, loss, record.error or 0.0, is_baseline, peak)
        )
    is_first = all(seen.is_baseline for seen in observations)
    required = plan.default_params if is_first else {}
    return SearchState(domain, observations, is_speed, plan.present, required, are_shares)


def _memory(records: Sequence[TrialRecord]) -> tuple[list[float | None], bool]:
    """Each trial's peak of the memory likeliest to run out, and whether they are shares of a limit."""
    names = dict.fromkeys(name for record in records for name in record.metrics)
    # A GPU's peak as a log names it. The probe's `peak_memory` is the container's.
    printed = (name for name in names if meaning_of(name).is_peak and name != "peak_memory")
    name = "peak_gpu_memory" if "peak_gpu_memory" in names else next(printed, None)
    pairs: list[tuple[float | None, float | None]]
    if name:
        pairs = [(r.metrics.get(name), r.metrics.get(_LIMITS.get(name, ""))) for r in records]
    elif any(record.reason == "oom-gpu" for record in records):
        pairs = [(None, None)] * len(records)
    else:
        pairs = [(r.peak_memory, r.memory_limit) if r.memory_limit else (None, None) for r in records]
    are_shares = all(limit for peak, limit in pairs if peak)
    peaks: list[float | None] = []
    for record, (peak, limit) in zip(records, pairs, strict=True):
        is_whole = record.value is not None or record.reason in _REACHED_PEAK
        if peak and peak > 0 and is_whole:
            peaks.append(peak / limit if limit and are_shares else peak)
        else:
            peaks.append(None)
    return peaks, are_shares


def _outcome(plan: Plan, record: TrialRecord) -> Outcome:
    is_steady = plan.objective is not None and plan.objective.reduce == "steady"
    if record.state == "running":
        return "pending"
    if record.reason == "guard":
        return "guard"
    if record.resumed and not is_steady:
        return "void"  # it did less work than the others
    if record.value is not None:
        return "measured"
    if record.estimate is not None:
        return "measured" if is_steady else "at-least"
    if record.role == "baseline" and record.reason not in MEMORY_FAULTS:
        return "void"
    return "too-big" if record.reason in MEMORY_FAULTS else "broken"


def read_study(study: optuna.Study) -> SearchState:
    """From a plain Optuna study, where a pruned trial is a bad point and a failed one says nothing."""
    sign = 1 if study.direction == optuna.study.StudyDirection.MINIMIZE else -1
    observations = []
    for trial in study.get_trials(deepcopy=False):
        if not trial.params or trial.state == TrialState.FAIL:
            continue
        if trial.state == TrialState.COMPLETE and trial.value is not None and math.isfinite(trial.value):
            observations.append(Observation(trial.number, trial.params, "measured", sign * trial.value))
        else:
            outcome: Outcome = "broken" if trial.state.is_finished() else "pending"
            observations.append(Observation(trial.number, trial.params, outcome))
    return SearchState(Domain(suggested_so_far(study)), observations)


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
