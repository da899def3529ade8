"""How much each knob matters, from an additive model of the search trials."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.model.space import Value
from kubectl_zentune.model.text import format_value
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import quantity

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
        total = sum(float(part.var()) for part in self._parts.values())
        self.shares = {name: float(part.var()) / total for name, part in self._parts.items() if total > 1e-18}
        # Knobs that move as one have equal shares, up to rounding that differs between processors.
        self.axes = sorted(axes, key=lambda axis: -round(self.shares.get(axis.name, 0), 9))

    def _fit(self, axes: Sequence[KnobAxis]) -> dict[str, Array]:
        """Each knob's part of each trial's score, by ridge regression on its levels."""
        blocks = []
        for axis in axes:
            levels = min(len(axis.values), _MOST_LEVELS)
            column = [
                int(axis.position(t) * levels) if axis.name in t.params else levels for t in self.scored
            ]
            blocks.append(np.eye(levels + 1)[column])
        design = np.hstack(blocks)
        normal = design.T @ design + _SHRINKAGE * np.eye(design.shape[1])
        weights = np.linalg.solve(normal, design.T @ (self._scores - self._scores.mean()))
        each = np.split(weights, np.cumsum([block.shape[1] for block in blocks])[:-1])
        return {axis.name: block @ own for axis, block, own in zip(axes, blocks, each, strict=True)}

    def leading_pair(self) -> tuple[KnobAxis, KnobAxis] | None:
        """The two knobs that matter most. Two that move as one, as in a batch split, span no plane."""
        for across, up in itertools.combinations(self.axes, 2):
            pairs = {(trial.params.get(across.name), trial.params.get(up.name)) for trial in self.searched}
            # Where no pair repeats, as with real ranges, the match may be chance.
            is_tied = len(pairs) == len(across.values) == len(up.values) < len(self.searched)
            if not is_tied:
                return across, up
        return None

    def surface(self, across: KnobAxis, up: KnobAxis, cells: int) -> Array | None:
        """The objective over two knobs, rows from the bottom, with the other knobs' parts taken out."""
        pair = {across.name, up.name}
        rows = [index for index, trial in enumerate(self.scored) if pair <= trial.params.keys()]
        if len(rows) < MIN_TRIALS:
            return None
        scores = self._scores - sum(part for name, part in self._parts.items() if name not in pair)
        points = np.array([(across.position(self.scored[i]), up.position(self.scored[i])) for i in rows])
        middles = (np.arange(cells) + 0.5) / cells
        squared = (middles[None, :, None] - points[:, 0]) ** 2 + (middles[:, None, None] - points[:, 1]) ** 2
        weights = (squared + 0.003) ** -2.0
        smoothed: Array = (weights * scores[rows]).sum(axis=2) / weights.sum(axis=2)
        return np.exp(smoothed) if self._is_log else smoothed
