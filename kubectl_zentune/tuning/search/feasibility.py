"""The chance that a point runs at all, learned from the trials that did not."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.tuning.search.axis import Floats
from kubectl_zentune.tuning.search.evidence import Evidence
from kubectl_zentune.tuning.search.process import distances

DIRECTIONS = 1500
KEPT_DIRECTIONS = 100


def chance_to_run(evidence: Evidence, places: Floats, rng: np.random.Generator) -> Floats:
    failed, ran = evidence.having("too-big", "broken"), evidence.having("measured", "at-least")
    if not failed.any():
        return np.ones(len(places))
    good, bad = evidence.places[ran], evidence.places[failed]
    local = _by_neighbours(evidence, places, good, bad)
    cliff = _by_cliff(evidence, places, good, bad, rng)
    return local if cliff is None else 0.9 * cliff + 0.1 * local


def _by_neighbours(evidence: Evidence, places: Floats, good: Floats, bad: Floats) -> Floats:
    def closeness(others: Floats) -> Floats:
        squares = (distances(places, others, evidence.domain.ordered) ** 2).sum(axis=0)
        total: Floats = ((squares + 0.01) ** -2).sum(axis=1)
        return total

    near_good = closeness(good) + 1
    return near_good / (near_good + closeness(bad))


def _by_cliff(
    evidence: Evidence, places: Floats, good: Floats, bad: Floats, rng: np.random.Generator
) -> Floats | None:
    """Memory is a product of a few knobs, so failures lie beyond a plane. Average the planes that fit."""
    ordered = evidence.domain.ordered
    weights = rng.exponential(size=(len(ordered), DIRECTIONS))
    weights *= rng.random(weights.shape) < 0.5
    rising = 0.5 if evidence.having("broken").any() else 0.9  # more of something takes more memory
    signed = 3 * weights * np.where(rng.random(weights.shape) < rising, 1, -1)
    levels = {
        column: weights[column] * rng.normal(0, 0.5, ((axis.size or 0) + 1, DIRECTIONS))
        for column, axis in enumerate(evidence.domain.axes.values())
        if not axis.ordered
    }

    def load(some: Floats, which: slice | NDArray[np.int64]) -> Floats:
        total: Floats = np.nan_to_num(some[:, ordered], nan=0.5) @ signed[ordered][:, which]
        for column, table in levels.items():
            total += table[:, which][np.nan_to_num(some[:, column], nan=-1).astype(int)]
        return total

    reach = np.abs(signed[ordered]).sum(axis=0) + weights[~ordered].sum(axis=0) + 1e-9
    limit = load(bad, slice(None)).min(axis=0)
    safe = load(good, slice(None)).max(axis=0) if len(good) else limit - reach / 2
    room = (limit - safe) / reach
    if room.max() <= 1e-6:
        return None
    kept = rng.choice(DIRECTIONS, KEPT_DIRECTIONS, p=np.maximum(room, 0) / np.maximum(room, 0).sum())
    chance: Floats = np.clip((limit[kept] - load(places, kept)) / (limit - safe)[kept], 0, 1).mean(axis=1)
    return chance
