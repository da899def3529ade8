"""How much better one set of runs is than another, and how sure that is."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

# With fewer than three degrees of freedom, runs that agree may do so by chance. For a speed, the missing
# ones are filled in with this noise between runs, which is above what shared clusters usually show.
ASSUMED_NOISE = 0.06
LEAST_FREEDOM = 3
LEAST_NOISE = 0.004  # identical values were rounded, not exact


@dataclass(frozen=True)
class Gain:
    """The winner's lead: the logarithm of a speed-up, or a share of the baseline's size."""

    size: float
    error: float
    freedom: int  # 0 when nothing is known of the noise
    is_assumed: bool  # whether `ASSUMED_NOISE` has a part in `error`

    def margin(self, risk: float) -> float:
        """The true gain is below `size - margin` with probability `risk`."""
        return self.error * student_quantile(1 - risk, self.freedom) if self.freedom else math.inf


def compare(
    baseline: Sequence[float],
    winner: Sequence[float],
    earlier: Sequence[float],
    least_noise: float,
    assume_noise: bool,
) -> Gain:
    """From losses. `earlier` runs of the baseline tell about the noise only."""
    groups = [[*baseline, *earlier], winner]
    squares = sum((loss - fmean(group)) ** 2 for group in groups for loss in group)
    freedom = sum(len(group) - 1 for group in groups)
    assumed = max(0, LEAST_FREEDOM - freedom) if assume_noise else 0
    noise = math.sqrt((squares + assumed * ASSUMED_NOISE**2) / max(1, freedom + assumed))
    error = max(noise, least_noise, LEAST_NOISE) * math.sqrt(1 / len(baseline) + 1 / len(winner))
    return Gain(fmean(baseline) - fmean(winner), error, freedom + assumed, assumed > 0)


def student_quantile(probability: float, freedom: int) -> float:
    """Of Student's t, for a probability above one half; by bisection on the angle atan(t / sqrt(freedom))."""
    low, high = 0.0, math.pi / 2
    for _ in range(40):
        angle = (low + high) / 2
        low, high = (angle, high) if _central_mass(angle, freedom) < 2 * probability - 1 else (low, angle)
    return math.sqrt(freedom) * math.tan(low)


def _central_mass(angle: float, freedom: int) -> float:
    """P(|T| < t), by the finite series that whole degrees of freedom allow."""
    odd = freedom % 2
    term, total = math.cos(angle) ** odd, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return 2 / math.pi * (angle + math.sin(angle) * total) if odd else math.sin(angle) * total
