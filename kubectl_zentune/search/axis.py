"""One parameter as numbers. A value's code is its index, or its coordinate in [0, 1] on a real range."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from kubectl_zentune.model.knob import Choices, IntRange, Space, Value
from kubectl_zentune.model.units import quantity

Floats = NDArray[np.float64]

# A job's own value may lie outside the space; further out than this, it says no more about the edge.
FURTHEST = 0.5
LOG_SHARE = 0.4  # of a count's coordinate; the rest is its rank


class Axis(ABC):
    distribution: BaseDistribution
    size: int | None  # None for a real range
    ordered: bool = True

    @abstractmethod
    def value(self, code: float) -> Value: ...

    @abstractmethod
    def code(self, value: Value) -> float | None:
        """None for a value outside the space."""

    @abstractmethod
    def coords(self, codes: Floats) -> Floats:
        """Where the model sees the codes: in [0, 1] if ordered, else as they are."""

    @abstractmethod
    def codes_near(self, coords: Floats) -> Floats:
        """The inverse of `coords`, for coordinates in [0, 1]."""

    @abstractmethod
    def coord_outside(self, amount: float) -> float:
        """The coordinate of a number that is not one of the values."""

    def coord(self, value: Value | None) -> float:
        """NaN for a value that is unknown, or that has no coordinate among the others."""
        if value is None:
            return math.nan
        code = self.code(value)
        if code is not None:
            return float(self.coords(np.array([code]))[0])
        amount = quantity(value) if self.ordered else None
        if amount is None:
            return math.nan
        return min(max(self.coord_outside(float(amount)), -FURTHEST), 1 + FURTHEST)

    def ratios(self, coords: Floats) -> Floats:
        """The logarithm of the amount at each coordinate, less that of the least. For an ordered axis."""
        ratios: Floats = np.interp(np.nan_to_num(coords, nan=0.5), *self._ratio_table)
        return ratios

    @cached_property
    def _ratio_table(self) -> tuple[Floats, Floats]:
        codes = np.unique(self.codes_near(np.linspace(0, 1, 65)))
        coords = np.sort(self.coords(codes))
        amounts = np.sort([float(quantity(self.value(code)) or 0) for code in codes])
        if amounts[0] < 0 or amounts[0] == amounts[-1]:
            return coords, coords
        shift = 0.0 if amounts[0] else amounts[amounts > 0][0] / 2
        return coords, np.log((amounts + shift) / (amounts[0] + shift))

    @property
    def listed_values(self) -> list[Value]:
        """All of a few values, the ends of many, and none of a real range."""
        if self.size is None:
            return []
        return [self.value(code) for code in (range(self.size) if self.size <= 64 else (0, self.size - 1))]

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        if self.size is not None and self.size <= 64:
            return rng.integers(self.size, size=count).astype(float)
        return self.codes_near(rng.random(count))


class ChoiceAxis(Axis):
    def __init__(self, distribution: CategoricalDistribution) -> None:
        self.distribution = distribution
        self._values: tuple[Value, ...] = tuple(distribution.choices)  # type: ignore[arg-type]
        self.size = len(self._values)
        amounts = [quantity(value) for value in self._values]
        self.ordered = self.size > 1 and None not in amounts
        self._coords = np.arange(self.size, dtype=float)
        self._amounts = np.array([float(amount or 0) for amount in amounts])
        if self.ordered:
            ranks = np.argsort(np.argsort(self._amounts)) / (self.size - 1)
            low, high = self._amounts.min(), self._amounts.max()
            self._coords = _blend(ranks, self._amounts, low, high, np.diff(np.sort(self._amounts))[0])

    def value(self, code: float) -> Value:
        return self._values[int(code)]

    def code(self, value: Value) -> float | None:
        if value in self._values:
            return float(self._values.index(value))
        amount = quantity(value)  # 1024Mi is 1Gi, and "4" is 4
        same = [i for i, own in enumerate(self._values) if amount is not None and quantity(own) == amount]
        return float(same[0]) if same else None

    def coords(self, codes: Floats) -> Floats:
        return np.take(self._coords, codes.astype(int))

    def codes_near(self, coords: Floats) -> Floats:
        if not self.ordered:
            share: Floats = np.minimum(np.floor(coords * len(self._values)), len(self._values) - 1)
            return share
        nearest: Floats = np.abs(coords[:, None] - self._coords).argmin(axis=1).astype(float)
        return nearest

    def coord_outside(self, amount: float) -> float:
        amounts, step = np.sort(self._amounts), 1 / len(self._amounts)
        return float(np.interp(amount, amounts, np.sort(self._coords), left=-step, right=1 + step))


class RangeAxis(Axis):
    def __init__(self, distribution: IntDistribution | FloatDistribution) -> None:
        self.distribution = distribution
        self._low, self._high, self._log = distribution.low, distribution.high, distribution.log
        self._step = distribution.step or (1 if self._low == self._high else None)
        self._whole = isinstance(distribution, IntDistribution)
        self.size = round((self._high - self._low) / self._step) + 1 if self._step else None

    def value(self, code: float) -> Value:
        if self._whole:
            return int(self._low + int(code) * int(self._step or 1))
        # The value ends up in the user's file, where more digits than these would be clutter.
        if self._step:
            amount, digits = self._low + code * self._step, 12
        else:
            low, high = self._low, self._high
            amount = low * (high / low) ** code if self._log else low + code * (high - low)
            digits = 4 + max(0, round(math.log10(max(abs(low), abs(high)) / (high - low))))
        rounded = float(f"{amount:.{digits}g}")
        return float(min(max(rounded, self._low), self._high))

    def code(self, value: Value) -> float | None:
        exact = quantity(value)
        if exact is None:
            return None
        amount = float(exact)
        if not self._low <= amount <= self._high:
            return None
        if not self._step:
            return self.coord_outside(amount)
        steps = (amount - self._low) / self._step
        return float(round(steps)) if abs(steps - round(steps)) < 1e-6 else None

    def coords(self, codes: Floats) -> Floats:
        return self._coords_of(self._low + codes * self._step) if self._step else codes

    def codes_near(self, coords: Floats) -> Floats:
        if self.size is None:
            return coords
        ends = np.concatenate([np.linspace(1, self.size, 200), np.geomspace(1, self.size, 200)])
        known = np.unique(ends) - 1
        return np.round(np.interp(coords, self.coords(known), known))

    def coord_outside(self, amount: float) -> float:
        if amount < self._low and amount <= 0 <= self._low:
            return -FURTHEST / 2
        return float(self._coords_of(np.array([amount]))[0])

    def _coords_of(self, amounts: Floats) -> Floats:
        if self._low == self._high:
            return np.sign(amounts - self._low)
        if self._log:
            return np.log(amounts / self._low) / math.log(self._high / self._low)
        even = (amounts - self._low) / (self._high - self._low)
        return _blend(even, amounts, self._low, self._high, self._step or 1) if self._whole else even


def _blend(even: Floats, amounts: Floats, low: float, high: float, first_step: float) -> Floats:
    """Counts act by ratio: from 1 worker to 2 is a longer way than from 15 to 16."""
    shift = first_step / 2 if low == 0 else 0.0
    if low + shift <= 0 or low == high:
        return even
    ratio = np.log((amounts + shift) / (low + shift)) / math.log((high + shift) / (low + shift))
    blended: Floats = (1 - LOG_SHARE) * even + LOG_SHARE * ratio
    return blended


def distribution_of(space: Space) -> BaseDistribution:
    if isinstance(space, Choices):
        return CategoricalDistribution(space.values)
    if isinstance(space, IntRange):
        return IntDistribution(space.low, space.high, log=space.log and space.step == 1, step=space.step)
    return FloatDistribution(space.low, space.high, log=space.log)


def axis_of(distribution: BaseDistribution) -> Axis:
    if isinstance(distribution, CategoricalDistribution):
        return ChoiceAxis(distribution)
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    return RangeAxis(distribution)
