"""How much each knob matters, from an additive model of the search trials."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.model.knob import Value, format_value
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import quantity
from kubectl_zentune.study.significance import ASSUMED_NOISE

Array = NDArray[np.float64]

MIN_TRIALS = 4  # with fewer, a share would be noise
_MOST_LEVELS = 6  # a knob with more values is fitted in bands
_MOST_TICKS = 7
_SHRINKAGE = 0.5  # pulls toward zero the effect of a level that few trials saw


@dataclass(frozen=True)
class KnobAxis:
    """A knob's tried values, evenly spaced from 0 to 1 in their order."""

    name: str
    values: list[Value]

    @classmethod
    def of(cls, name: str, trials: Sequence[TrialRecord]) -> KnobAxis:
        tried = {trial.params[name] for trial in trials if name in trial.params}
        return cls(name, sorted(tried, key=lambda value: (quantity(value) or 0, str(value))))

    def position(self, trial: TrialRecord) -> float:
        return (self.values.index(trial.params[self.name]) + 0.5) / len(self.values)

    @property
    def levels(self) -> int:
        return min(len(self.values), _MOST_LEVELS)

    def level(self, trial: TrialRecord) -> int:
        """One more than the last for a trial that lacks the knob."""
        return int(self.position(trial) * self.levels) if self.name in trial.params else self.levels

    def ticks(self) -> list[tuple[float, str]]:
        count = len(self.values)
        shown = range(0, count, math.ceil(count / _MOST_TICKS))
        return [((index + 0.5) / count, format_value(self.values[index])) for index in shown]


class Effects:
    def __init__(self, trials: Sequence[TrialRecord]) -> None:
        self.searched = [trial for trial in trials if trial.role == "search" and trial.state != "running"]
        self.scored = [trial for trial in self.searched if trial.ranked_value is not None]
        names = dict.fromkeys(name for trial in self.scored for name in trial.params)
        every_axis = [KnobAxis.of(name, self.searched) for name in names]
        axes = [axis for axis in every_axis if len(axis.values) > 1]
        values = np.array([trial.ranked_value for trial in self.scored], dtype=float)
        self._is_log = bool((values > 0).all())  # speeds and times combine by factors
        self._scores: Array = np.log(values) if self._is_log else values
        self._parts = self._fit(axes) if axes and len(self.scored) >= MIN_TRIALS else {}
        unexplained = float(np.std(self._scores - sum(self._parts.values()))) if self._parts else 0.0
        noise = max(2 * unexplained, ASSUMED_NOISE if self._is_log else 1e-9)
        clear = {name: float(part.var()) for name, part in self._parts.items() if np.ptp(part) > noise}
        self.shares = {name: variance / sum(clear.values()) for name, variance in clear.items()}
        # Knobs that move as one have equal shares, up to rounding that differs between processors.
        self.axes = sorted(axes, key=lambda axis: -round(self.shares.get(axis.name, 0), 9))

    def _fit(self, axes: Sequence[KnobAxis]) -> dict[str, Array]:
        """Each knob's part of each trial's score, by ridge regression on its levels."""
        blocks = [np.eye(axis.levels + 1)[list(map(axis.level, self.scored))] for axis in axes]
        design = np.hstack(blocks)
        normal = design.T @ design + _SHRINKAGE * np.eye(design.shape[1])
        weights = np.linalg.solve(normal, design.T @ (self._scores - self._scores.mean()))
        each = np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1])
        return {axis.name: block @ own for axis, block, own in zip(axes, blocks, each, strict=True)}

    def leading_pair(self) -> tuple[KnobAxis, KnobAxis] | None:
        """The two knobs that matter most. Two that move as one, as in a batch split, span no plane."""
        for across, up in itertools.combinations(self.axes[: len(self.shares)], 2):
            pairs = {(trial.params.get(across.name), trial.params.get(up.name)) for trial in self.searched}
            # Where no pair repeats, as with real ranges, the match may be chance.
            is_tied = len(pairs) == len(across.values) == len(up.values) < len(self.searched)
            if not is_tied:
                return across, up
        return None

    def cells(self, across: KnobAxis, up: KnobAxis) -> dict[tuple[int, int], float]:
        """The objective at each pair of levels that was tried, with the other knobs' parts taken out."""
        pair = {across.name, up.name}
        scores = self._scores - sum(part for name, part in self._parts.items() if name not in pair)
        tried: dict[tuple[int, int], list[float]] = {}
        for trial, score in zip(self.scored, scores, strict=True):
            if pair <= trial.params.keys():
                tried.setdefault((across.level(trial), up.level(trial)), []).append(score)
        return {cell: math.exp(fmean(each)) if self._is_log else fmean(each) for cell, each in tried.items()}
