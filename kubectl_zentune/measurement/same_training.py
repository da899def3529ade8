"""Whether a run draws the same samples as another, makes the same updates, and has as much work."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kubectl_zentune.measurement.pace.step_size import packing
from kubectl_zentune.model.training import Draws, Updates
from kubectl_zentune.model.trial import Measured
from kubectl_zentune.model.work import Timing

# The distance between gradients that rounding explains, by the coarsest type. benchmarks/README.md has
# what was measured.
FULL_PRECISION = 5e-3
ROUNDING = {"tf32": 2e-2, "torch.float16": 5e-2, "torch.bfloat16": 5e-2}
GROWTH = 100.0  # of a distance from one update to the next; a deep network with ReLU was seen to reach 50
SAME_AMOUNT = 1.1  # an epoch's last batch is smaller
SAME_BY_THE_CLOCK = 1.25  # two clocks' windows differ, and the smallest change of a split is a third
OFTENER = 1.5  # workers that copy each other at least double the repeats, or halve the rest
SURE = 3.0  # standard deviations of a count that is left to chance
TWINS = 0.05  # of an epoch's rows; data sets have some, and padding decides whether they show


class Finding(NamedTuple):
    is_same: bool | None  # None if that cannot be told
    words: str = ""  # why not; empty where the probe saw nothing


def _distances(own: object, base: object) -> Iterator[float]:
    """Between two runs' folded gradients, over their length, for each pair that has any."""
    for pair in zip(np.array(own, dtype=float), np.array(base, dtype=float), strict=False):
        one, other = (np.append(sums[:-1], math.sqrt(sums[-1])) for sums in pair)
        length = max(np.linalg.norm(one), np.linalg.norm(other))
        if length and np.isfinite([one, other]).all():
            yield float(np.linalg.norm(one - other) / length)


def _whole(ranks: Sequence[Updates]) -> object:
    """Shards add up, and replicas, which agree, count once."""
    if not ranks or len({each.rank for each in ranks}) < ranks[0].ranks:
        return []
    parts = [np.array(each.sums, dtype=float) for each in ranks]
    return sum({f"{np.nansum(part[:, -1]):.5g}": part for part in parts}.values())


def gradients(own: Measured, base: Measured, *, may_round_more: bool, may_resize: bool = False) -> Finding:
    """`may_resize` says that its settings may change an update's size, which constant data would hide."""
    size, gaps = _step_size(own, base), list(_distances(_whole(own.updates), _whole(base.updates)))
    if size != 1 and (may_resize or not _begin_alike(own, base)):
        return Finding(False, f"Its updates have {size:.3g} times as many samples.")
    if not gaps:
        return Finding(None)
    mine, usual = (min(run.updates, key=lambda each: each.rank) for run in (own, base))
    if not np.allclose(mine.rates, usual.rates, rtol=FULL_PRECISION, atol=0):
        return Finding(False, "Its first updates have another learning rate.")
    rounding = max(_rounding(mine), _rounding(usual))
    if rounding > _rounding(usual) and not may_round_more:
        return Finding(False, "It computes with less precision.")
    # A later update counts for what it adds, as where a layer that started at zero hid the change.
    pairs = zip(gaps, [0.0, *gaps], strict=False)
    gap = next((gap for gap, before in pairs if gap > max(rounding, GROWTH * before)), None)
    if mine.passes != usual.passes and (mine.starts_short or usual.starts_short):
        # Each update then begins at another sample. It is enough that each sample counts as before.
        gap = max(_distances(mine.rows, usual.rows), default=gap)
    if gap is None or gap <= rounding:
        return Finding(True)
    if mine.has_chance or usual.has_chance:
        return Finding(None, "Its steps draw random numbers, so its gradients could not be compared.")
    return Finding(False, f"Its first gradients differ from the unchanged job's by {100 * gap:.2g}%.")


def _begin_alike(own: Measured, base: Measured) -> bool:
    """Then their updates are as large. Two windows may still differ, where a warm-up makes updates grow."""
    gap = next(_distances(_whole(own.updates), _whole(base.updates)), None)
    return gap is not None and own.updates[0].passes == base.updates[0].passes and gap <= FULL_PRECISION


def _rounding(updates: Updates) -> float:
    return max((ROUNDING.get(each, FULL_PRECISION) for each in updates.types), default=FULL_PRECISION)


def samples(
    own: Draws | None, base: Draws | None, others: Sequence[Draws], *, caches: bool = False
) -> Finding:
    """`others` are of sound runs, which may have come through more epochs than the unchanged job.

    A run that `caches` its samples may keep their augmentation too.
    """
    if not (own and base and (own.seeded or own.unseeded)):
        return Finding(None)
    for mine, usual in ((own.seeded, base.seeded), (own.unseeded, base.unseeded)):
        if shares := _repeats_more(mine, usual, TWINS):
            return Finding(False, f"Its data repeats within an epoch: {shares}.")
    if (own.num_workers, own.persistent_workers) == (
        base.num_workers,
        base.persistent_workers,
    ) and not caches:
        return Finding(True)
    if own.is_stream and not own.is_shared_out and max(own.num_workers, 1) != max(base.num_workers, 1):
        return Finding(None, "Its stream was not seen to be shared out, so each worker may repeat it.")
    alike = (each for each in others if each.persistent_workers == base.persistent_workers)
    base = base if base.again else max([base, *alike], key=lambda each: len(each.again))
    for mine, usual in ((own.again, base.again), (own.in_order, base.in_order)):
        if shares := _repeats_more(mine, usual, 0.0):
            return Finding(False, f"Each epoch repeats the one before: {shares}.")
    if own.persistent_workers != base.persistent_workers and not (own.again and base.again):
        return Finding(None, "No second epoch was seen on both sides, which workers that stay may repeat.")
    return Finding(True)


def _repeats_more(own: str, base: str, ignored_share: float) -> str:
    """Over as many rows on both sides. Empty if it does not."""
    rows = min(len(own), len(base))
    mine, usual = own[:rows].count("1"), base[:rows].count("1")
    for more, fewer in ((mine, usual), (rows - usual, rows - mine)):
        if more > OFTENER * fewer + SURE * math.sqrt(fewer + 1) + ignored_share * rows:
            return f"{mine} of {rows} rows, against {usual} as it is"
    return ""


def work(own: Measured, base: Measured) -> Finding:
    found = _work_ratio(own, base)
    if found is None:
        words = "Nothing shows whether the job's length is counted in batches, updates or epochs."
        return Finding(None, words if own.updates else "")
    return (
        Finding(True)
        if _is_near(*found)
        else Finding(False, f"A whole run does {found[0]:.2g} times the work.")
    )


def _work_ratio(own: Measured, base: Measured) -> tuple[float, float] | None:
    """The samples of a whole run over the unchanged job's, and how far off that may be."""
    probed = own.timings.get("probe"), base.timings.get("probe")
    if not (probed[0] and probed[1] and own.updates and base.updates):
        return None
    size, mine, usual = _step_size(own, base), own.updates[0], base.updates[0]
    if probed[0].total_steps and probed[1].total_steps:
        return size * probed[0].total_steps / probed[1].total_steps, SAME_AMOUNT
    lengths = _updates_by_log(own), _updates_by_log(base)
    if lengths[0] and lengths[1] and mine.passes != usual.passes:
        return size * lengths[0] / lengths[1], SAME_BY_THE_CLOCK
    # Whatever the program counts, it counts as before.
    is_alike = mine.passes == usual.passes and (size == 1 or _begin_alike(own, base))
    return (1.0, SAME_AMOUNT) if is_alike else None


def _updates_by_log(run: Measured) -> float | None:
    probed, logged = run.timings["probe"], run.timings.get("log")
    if not (logged and logged.length and logged.step_seconds and probed.step_seconds):
        return None
    return logged.length * logged.step_seconds / probed.step_seconds


def _step_size(own: Measured, base: Measured) -> float:
    """A loader that reads ahead blurs the count, and a small change shows in the gradients."""
    timings = [run.timings.get("probe", Timing(0)) for run in (own, base)]
    if own.step_size and packing(*timings):
        return own.step_size
    mine, usual = (each.step_samples for each in timings)
    return mine / usual if mine and usual and not _is_near(mine / usual, SAME_BY_THE_CLOCK) else 1.0


def _is_near(ratio: float, factor: float) -> bool:
    return 1 / factor <= ratio <= factor
