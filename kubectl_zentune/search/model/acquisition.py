"""The acquisition function: try the untried point with the highest expected gain.

With EI from `surrogate` and the probability p that the point runs from `feasibility`:

    a(x) = EI(x) * p(x) * clip((p(x) - HOPELESS) / (LONG_SHOT - HOPELESS), 1e-6, 1)^2

A failed trial says nothing of speed, so after n failures among the RECENT trials, the point is chosen by
a(x) * p(x)^(CAUTION * n * min(1, EARLY / trials)^2). The caution fades, as the safe points get used up.

In a space of more than LISTED_POINTS, this is maximised over a sample of the untried points and two rounds of
local search: around the three best trials, then around the three best candidates.

While no trial has a value there is no EI. The job's own settings go first. After that, with r(x) the distance
to the nearest trial, the score is min(r(x), median r) * p(x)^2, times a random factor from 0.8 to 1.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from kubectl_zentune.search.axis import Floats
from kubectl_zentune.search.domain import Domain
from kubectl_zentune.search.model.feasibility import CAUSES, feasibility
from kubectl_zentune.search.model.kernels import distances
from kubectl_zentune.search.model.surrogate import Surrogate
from kubectl_zentune.search.observations import LISTED_POINTS, SearchState

RANDOM_POINTS = 200
VARIATIONS = 150
LINE_POINTS = 17
CAUTION, RECENT, EARLY = 2.5, 6, 9
# Between these chances to run, a point is shunned more and more, even if it would be far the best.
LONG_SHOT, HOPELESS = 0.3, 0.06


@dataclass(frozen=True)
class Suggestion:
    row: Floats
    gain: float  # the most that any one point is expected to gain; 0.01 is 1% of a speed


def propose(state: SearchState, open_points: Floats, rng: np.random.Generator) -> Suggestion:
    domain = state.domain
    if not state.having("measured").any():
        return Suggestion(_without_a_model(state, open_points, rng), np.inf)
    model = Surrogate(state, rng)
    chance_to_run = feasibility(state, rng)
    failures = state.having(*CAUSES)[-RECENT:].sum()
    caution = CAUTION * failures * min(1, EARLY / len(state.observations)) ** 2

    def gains_of(rows: Floats) -> Floats:
        """Each row's expected gain, and the same with caution."""
        coords = domain.coords(rows)
        chance = chance_to_run(coords)
        risk_weight = np.clip((chance - HOPELESS) / (LONG_SHOT - HOPELESS), 1e-6, 1) ** 2
        gains = model.expected_gain(coords) * chance * risk_weight
        return np.array([gains, gains * chance**caution])

    rows, gains = open_points, gains_of(open_points)
    leaders = np.array([domain.nearest(coords) for coords in model.coords[np.argsort(model.means)[:3]]])
    # Look around the best trials, and then around the most promising points.
    for _ in range(2 if domain.size > LISTED_POINTS else 0):
        nearby = state.untried(np.unique(_variations(domain, leaders, rng), axis=0))
        if len(nearby):
            rows, gains = np.vstack([rows, nearby]), np.hstack([gains, gains_of(nearby)])
        leaders = rows[np.argsort(-gains[1])[:3]]
    jittered = gains[1] * rng.uniform(0.99, 1, len(rows))  # breaks ties
    return Suggestion(rows[jittered.argmax()], float(gains[0].max()))


def _variations(domain: Domain, leaders: Floats, rng: np.random.Generator) -> Floats:
    """The best points with a few knobs changed, and every line through the very best."""
    rows = leaders[np.minimum(rng.geometric(0.6, VARIATIONS), len(leaders)) - 1]
    steps = rng.normal(size=rows.shape) * rng.choice([0.03, 0.15, 0.4], (VARIATIONS, 1))
    moved = np.clip(domain.coords(rows) + steps, 0, 1)
    changed = rng.random(rows.shape) < rng.uniform(0.2, 0.9, (VARIATIONS, 1))
    lines = []
    for column, axis in enumerate(domain.axes.values()):
        other = axis.codes_near(moved[:, column]) if axis.ordered else axis.draw(rng, VARIATIONS)
        rows[:, column] = np.where(changed[:, column], other, rows[:, column])
        codes = np.unique(axis.codes_near(np.linspace(0, 1, LINE_POINTS)))
        lines.append(np.tile(leaders[0], (len(codes), 1)))
        lines[-1][:, column] = codes
    return domain.repaired(np.vstack([rows, *lines]), rng)


def _without_a_model(state: SearchState, open_points: Floats, rng: np.random.Generator) -> Floats:
    """The job's own settings first; then points that are likely to run and far from those tried."""
    domain = state.domain
    if state.start and not state.observations:
        own = domain.nearest(domain.coords_of([state.start])[0])
        return domain.repaired(own[None], rng).ravel()
    coords = domain.coords(open_points)
    if not state.observations:
        return rng.permutation(open_points)[:1].ravel()
    squares = (distances(coords, state.coords, domain.ordered) ** 2).sum(axis=0)
    to_nearest = np.sqrt(squares).min(axis=1)
    scores = np.minimum(to_nearest, np.median(to_nearest)) * feasibility(state, rng)(coords) ** 2
    row: Floats = open_points[(scores * rng.uniform(0.8, 1, len(scores))).argmax()]
    return row
