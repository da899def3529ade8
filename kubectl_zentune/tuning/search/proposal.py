"""The `auto` method: try the untried point with the highest expected gain."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kubectl_zentune.tuning.search.axis import Floats
from kubectl_zentune.tuning.search.domain import Domain
from kubectl_zentune.tuning.search.evidence import Evidence
from kubectl_zentune.tuning.search.feasibility import chance_to_run
from kubectl_zentune.tuning.search.process import distances
from kubectl_zentune.tuning.search.surrogate import Surrogate

RANDOM_POINTS = 300
VARIATIONS = 400
LINE_POINTS = 17
LOCAL = 0.5
EDGE = 0.3
EARLY = 8
FEASIBLE = 2


@dataclass(frozen=True)
class Proposal:
    row: Floats
    gain: float  # the most that any one point is expected to gain; 0.01 is 1% of a speed


def propose(evidence: Evidence, open_points: Floats, rng: np.random.Generator) -> Proposal:
    domain = evidence.domain
    if not evidence.having("measured").any():
        return Proposal(_without_a_model(evidence, open_points, rng), np.inf)
    model = Surrogate(evidence)
    leaders = model.places[np.argsort(model.means)[:3]]
    rows = open_points
    if domain.size > RANDOM_POINTS:
        nearby = _variations(domain, np.array([domain.nearest(places) for places in leaders]), rng)
        rows = np.vstack([rows, evidence.untried(nearby)])
    places = domain.places(rows)
    gains = model.expected_gain(places) * chance_to_run(evidence, places, rng) ** FEASIBLE
    caution = _caution(evidence, places, leaders[0])
    scores = gains * np.exp(-caution + 0.01 * rng.random(len(rows)))
    return Proposal(rows[scores.argmax()], float(gains.max()))


def _caution(evidence: Evidence, places: Floats, leader: Floats) -> Floats:
    """A young model expects most of the far corners, which it knows least; they are seldom good."""
    ordered = evidence.domain.ordered
    youth = max(0.0, 1 - len(evidence.observations) / (EARLY + len(ordered)))
    far = (distances(places, leader[None], ordered)[:, :, 0] ** 2).sum(axis=0)
    outward = np.maximum(0, (2 * places - 1) ** 4 - (2 * np.nan_to_num(leader, nan=0.5) - 1) ** 4)
    caution: Floats = youth * (LOCAL * far + EDGE * outward[:, ordered].sum(axis=1))
    return caution


def _variations(domain: Domain, leaders: Floats, rng: np.random.Generator) -> Floats:
    """The best points with a few knobs changed, and every line through the very best."""
    rows = leaders[np.minimum(rng.geometric(0.6, VARIATIONS), len(leaders)) - 1]
    moved = np.clip(
        domain.places(rows) + rng.normal(size=rows.shape) * rng.choice([0.03, 0.15, 0.4], (VARIATIONS, 1)),
        0,
        1,
    )
    changed = rng.random(rows.shape) < rng.uniform(0.2, 0.9, (VARIATIONS, 1))
    lines = []
    for column, axis in enumerate(domain.axes.values()):
        other = axis.codes_near(moved[:, column]) if axis.ordered else axis.draw(rng, VARIATIONS)
        rows[:, column] = np.where(changed[:, column], other, rows[:, column])
        codes = np.unique(axis.codes_near(np.linspace(0, 1, LINE_POINTS)))
        lines.append(np.tile(leaders[0], (len(codes), 1)))
        lines[-1][:, column] = codes
    return domain.mended(np.vstack([rows, *lines]), rng)


def _without_a_model(evidence: Evidence, open_points: Floats, rng: np.random.Generator) -> Floats:
    """The job's own settings first; then points that are likely to run and far from those tried."""
    domain = evidence.domain
    if evidence.start and not evidence.observations:
        own = domain.nearest(domain.places_of([evidence.start])[0])
        return domain.mended(own[None], rng).ravel()
    places = domain.places(open_points)
    if not evidence.observations:
        return rng.permutation(open_points)[:1].ravel()
    room = np.sqrt((distances(places, evidence.places, domain.ordered) ** 2).sum(axis=0)).min(axis=1)
    scores = np.minimum(room, np.median(room)) * chance_to_run(evidence, places, rng) ** 2
    row: Floats = open_points[(scores * rng.uniform(0.8, 1, len(scores))).argmax()]
    return row
