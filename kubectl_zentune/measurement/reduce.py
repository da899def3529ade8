"""Turn a series into one value."""

from __future__ import annotations

import math
import statistics
from array import array

from kubectl_zentune.model.objective import Reduce


class Reducer:
    """Non-finite values are skipped, but a series that ends in one has diverged: its value is NaN."""

    def __init__(self, reduce: Reduce) -> None:
        if reduce == "steady":
            raise ValueError("'steady' needs each sample's time, so it is not a plain reduction")
        self.count = 0
        self._reduce = reduce
        self._diverged = False
        self._finite = 0
        self._so_far = 0.0
        self._kept = array("d")  # for the median alone

    def add(self, value: float) -> None:
        self.count += 1
        self._diverged = not math.isfinite(value)
        if self._diverged:
            return
        self._finite += 1
        if self._reduce == "median":
            self._kept.append(value)
        elif self._finite == 1 or self._reduce == "last":
            self._so_far = value
        elif self._reduce == "min":
            self._so_far = min(self._so_far, value)
        elif self._reduce == "max":
            self._so_far = max(self._so_far, value)
        elif self._reduce == "mean":
            self._so_far += value / self._finite - self._so_far / self._finite

    @property
    def value(self) -> float | None:
        if not self.count:
            return None
        if self._diverged:
            return math.nan
        return statistics.median(self._kept) if self._reduce == "median" else self._so_far
