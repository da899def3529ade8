"""Whether the winner's fresh runs beat the unchanged job's: a one-sided, two-sample Student's t test.

The data are the runs' losses, which for a speed are logarithms of time. The null hypothesis is a gain of
under `LEAST_GAIN`. The variance is pooled over the two sides. The test is repeated after each pair of runs,
so its level is split among the looks (Bonferroni), and the risks add up to 3%, inside the promised 5%.

One pair has no degrees of freedom. So the pool is filled up to `LEAST_FREEDOM` with `ASSUMED_NOISE`, as a
prior would. The level is exact from there on, and before that as far as the noise is no greater.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

LEAST_GAIN = 0.02  # less is not worth a change to the job
EARLY_RISK = 0.01  # shared by all the looks but the last
LAST_RISK = 0.02
ASSUMED_NOISE = 0.06  # between runs of one job; above what shared clusters usually show
LEAST_FREEDOM = 3  # with fewer, runs that agree may do so by chance
USUAL_SPREAD = 2 * math.sqrt(2) * ASSUMED_NOISE  # two runs with that noise differ by less, 19 times in 20
ROUNDING = 0.004  # identical values were rounded, not exact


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

    def margin_at(self, pairs: int, most_pairs: int) -> float:
        """At the level of the look after so many pairs."""
        is_last = pairs >= most_pairs and not self.is_assumed
        return self.margin(LAST_RISK if is_last else EARLY_RISK / max(2, most_pairs - 1))


def pooled(groups: Sequence[Sequence[float]]) -> tuple[float, int]:
    """The sum of squares within the groups, and its degrees of freedom."""
    squares = sum((value - fmean(group)) ** 2 for group in groups for value in group)
    return squares, sum(len(group) - 1 for group in groups if group)


def compare(
    baseline: Sequence[float], winner: Sequence[float], earlier: Sequence[float], own_error: float | None
) -> Gain:
    """From losses. `earlier` runs of the unchanged job add to the variance's estimate, and not to the mean.

    The noise between runs is at least `own_error`, that of one run's speed. It is None for other objectives,
    of whose noise nothing is assumed.
    """
    squares, freedom = pooled([[*baseline, *earlier], winner])
    assumed = 0 if own_error is None else max(0, LEAST_FREEDOM - freedom)
    noise = math.sqrt((squares + assumed * ASSUMED_NOISE**2) / max(1, freedom + assumed))
    error = max(noise, own_error or 0.0, ROUNDING) * math.sqrt(1 / len(baseline) + 1 / len(winner))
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
