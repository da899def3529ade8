"""Adds up what each rank says of its time, and scales that to a whole run."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from statistics import fmean
from typing import TypeVar

from kubectl_zentune.model.budget import NOTABLE, PHASES, Budget, RankTime, Spot
from kubectl_zentune.model.events import TimeSpent
from kubectl_zentune.model.trial import Measured
from kubectl_zentune.probe.protocol import LOOK_EVERY

MOST_RECORDS = 64  # of a rank; beyond that, neighbours are joined
MOST_SPOTS = 40  # the rest are kept without their lines
_AT_START = {
    "import": "imports", "recompiling": "compiling", "loading": "loading weights", "input": "reading data",
    "forward": "the first passes", "backward": "the first passes", "optimizer": "making the optimizer",
    "other": "",
}  # fmt: skip

Key = TypeVar("Key")


class Ledger:
    def __init__(self) -> None:
        self._startup: Mapping[Spot, float] = {}
        self._ranks: dict[int, list[TimeSpent]] = defaultdict(list)

    def add(self, spent: TimeSpent) -> None:
        if spent.is_startup:
            self._startup = self._startup or spent.spots
            return
        records = self._ranks[spent.rank]
        if len(records) == MOST_RECORDS:
            records[:] = [_joined(records[at : at + 2]) for at in range(0, MOST_RECORDS, 2)]
        records.append(spent)

    @property
    def sample_tokens(self) -> float | None:
        counts = _joined(self._ranks[0]).counts if self._ranks.get(0) else {}
        return counts["filling"] / counts["filled"] if counts.get("filled") else None

    def budget(self, run: Measured) -> Budget | None:
        """None if the probe saw no training."""
        window = run.window if run.cut_short and run.window else (0.0, math.inf)
        by_rank = {rank: _within(records, window) for rank, records in sorted(self._ranks.items())}
        if not by_rank:
            return None
        whole, timing = run.projected_seconds, run.timings.get("probe")
        startup = min((run.startup_seconds or sum(self._startup.values())) / whole, 1.0) if whole else 0.0
        compiling = min(timing.compile_seconds / whole, 1 - startup) if whole and timing else 0.0
        rare = _sum([(_only_outside(self._ranks[min(by_rank)], window), 1 / (whole or math.inf))])
        training = max(1 - startup - compiling - sum(rare.values()), 0.0)
        # What compiling takes in the window says little of the whole run, which is worked out by itself.
        left_out = "recompiling" if compiling else None
        spots = {rank: _shares(spent.spots, left_out) for rank, spent in by_rank.items()}
        ranks = [_rank_time(by_rank[rank], own) for rank, own in spots.items() if own]
        if not ranks:
            return None
        time = {phase: training * fmean(rank.time[phase] for rank in ranks) for phase in PHASES}
        time |= {"startup": startup, "other": time["other"] + compiling}
        for spot, share in rare.items():
            time[spot.label] += share
        straggler = _straggler(ranks, min(spent.seconds for spent in by_rank.values()))
        setting_pace = [straggler[0]] if straggler else [rank.rank for rank in ranks]
        seen = _joined([by_rank[rank] for rank in setting_pace])
        shares = _sum((spots[rank], training / len(setting_pace)) for rank in setting_pace)
        compiled = {spot: seconds for spot, seconds in seen.spots.items() if spot.label == left_out}
        shares |= _sum([(_shares(compiled) or {Spot("recompiling", "", None, None): 1.0}, compiling)])
        shares |= rare | _sum([(self._startup_shares(startup * (whole or 0.0)), startup)])
        counts = _sum([({**seen.counts, "seconds": seen.seconds}, 1 / len(setting_pace))]) | dict(seen.facts)
        straggler = straggler and (straggler[0], straggler[1] * training)
        return Budget(time, _largest(shares), training, counts, ranks, straggler)

    def _startup_shares(self, seconds: float) -> dict[Spot, float]:
        """The sampler starts with PyTorch's import."""
        unseen = {Spot("other", "starting Python", None, None): max(seconds - sum(self._startup.values()), 0)}
        spots = (*self._startup.items(), *unseen.items())
        return _shares(_sum(({_at_start(spot): each}, 1.0) for spot, each in spots))


def _at_start(spot: Spot) -> Spot:
    return spot._replace(label="startup", call=_AT_START.get(spot.label, spot.label) or spot.call)


def _sum(weighted: Iterable[tuple[Mapping[Key, float], float]]) -> dict[Key, float]:
    total: dict[Key, float] = defaultdict(float)
    for amounts, weight in weighted:
        for key, amount in amounts.items():
            total[key] += amount * weight
    return {key: amount for key, amount in total.items() if amount > 0}


def _shares(seconds: Mapping[Spot, float], left_out: str | None = None) -> dict[Spot, float]:
    kept = {spot: each for spot, each in seconds.items() if spot.label != left_out and each > 0}
    return _sum([(kept, 1 / (sum(kept.values()) or 1.0))])


def _joined(records: list[TimeSpent], weights: list[float] | None = None) -> TimeSpent:
    weighted = list(zip(records, weights or [1.0] * len(records), strict=True))
    return replace(
        records[-1],
        seconds=sum(spent.seconds * weight for spent, weight in weighted),
        spots=_sum((spent.spots, weight) for spent, weight in weighted),
        counts=_sum((spent.counts, weight) for spent, weight in weighted),
    )


def _within(records: list[TimeSpent], window: tuple[float, float]) -> TimeSpent:
    """A rank that was last heard before the window is taken as it was then."""
    overlaps = [min(each.at, window[1]) - max(each.at - each.seconds, window[0]) for each in records]
    weights = [max(part, 0.0) / (each.seconds or 1.0) for part, each in zip(overlaps, records, strict=True)]
    return _joined(records, weights) if any(weights) else records[-1]


def _only_outside(records: list[TimeSpent], window: tuple[float, float]) -> dict[Spot, float]:
    """The seconds of evaluations and saves that the window has none of. A whole run has at least these."""
    missed = {"evaluation", "checkpoint"} - {spot.label for spot in _within(records, window).spots}
    return {spot: each for spot, each in _joined(records).spots.items() if spot.label in missed}


def _rank_time(spent: TimeSpent, spots: Mapping[Spot, float]) -> RankTime:
    time = dict.fromkeys(PHASES, 0.0)
    for spot, share in spots.items():
        time[spot.label if spot.label in time else "other"] += share
    batches, has_device = spent.counts.get("batches"), spent.facts.get("device")
    return RankTime(
        spent.rank,
        time,
        spent.counts.get("elements", 0.0) / batches if batches else None,
        min(spent.counts.get("busy", 0.0) / sum(spent.spots.values()), 1.0) if has_device else None,
        spent.facts.get("gpu_memory") or None,
    )


def _straggler(ranks: list[RankTime], seconds: float) -> tuple[int, float] | None:
    """The rank that waits least. Of many, one does so by chance alone, and that much does not count."""
    least = min(ranks, key=lambda rank: rank.time["communication"])
    usual = min(fmean(rank.time["communication"] for rank in ranks), 1.0)
    error = math.sqrt(usual * (1 - usual) * LOOK_EVERY / max(seconds, LOOK_EVERY))
    waste = usual - least.time["communication"]
    return (least.rank, waste) if waste > NOTABLE + error * math.sqrt(2 * math.log(len(ranks))) else None


def _largest(shares: Mapping[Spot, float]) -> list[tuple[Spot, float]]:
    ordered = sorted(shares.items(), key=lambda pair: -pair[1])
    rest = (({Spot(spot.label, "", None, None): share}, 1.0) for spot, share in ordered[MOST_SPOTS:])
    return [*ordered[:MOST_SPOTS], *_sum(rest).items()]
