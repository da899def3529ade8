"""The acquisition function: try the untried point with the highest expected gain.

With EI from `surrogate` and the probability p that the point runs from `feasibility`:

    a(x) = EI(x) * p(x) * clip((p(x) - HOPELESS) / (LONG_SHOT - HOPELESS), 1e-6, 1)^2 * n(x)
    n(x) = product over failed trials of d^2 / (d^2 + NEXT_TO_A_FAILURE^2)        d^2 = sum_k d_k^2

In a space of more than LISTED_POINTS, this is maximised over a sample of the untried points and variations of
the best trials.

While no trial has a value there is no EI. The job's own settings go first. After that, with r(x) the distance
to the nearest trial, the score is min(r(x), median r) * p(x)^2, times a random factor from 0.8 to 1.
"""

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
LEADERS, LEADER_SHARE = 3, 0.6  # the best trial has this share of the variations, and so on
MOVES = (0.03, 0.15, 0.4)  # their deviations, as shares of an axis
CHANGED = (0.2, 0.9)  # the least and the most share of the knobs that one changes
NEXT_TO_A_FAILURE = 0.1  # a failure that no limit explains would else be followed by all its neighbours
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
    model, rows = Surrogate(state, rng), open_points
    if domain.size > LISTED_POINTS:
        leaders = np.array([domain.nearest(each) for each in model.coords[np.argsort(model.means)[:LEADERS]]])
        rows = np.vstack([rows, state.untried(np.unique(_variations(domain, leaders, rng), axis=0))])
    coords = domain.coords(rows)
    chance = feasibility(state, rng)(coords)
    risk_weight = np.clip((chance - HOPELESS) / (LONG_SHOT - HOPELESS), 1e-6, 1) ** 2
    squares = (distances(coords, state.coords[state.having(*CAUSES)], domain.ordered) ** 2).sum(axis=0)
    clearance = (squares / (squares + NEXT_TO_A_FAILURE**2)).prod(axis=1)
    gains = model.expected_gain(coords) * chance * risk_weight * clearance
    jittered = gains * rng.uniform(0.99, 1, len(rows))  # breaks ties
    return Suggestion(rows[jittered.argmax()], float(gains.max()))


def _variations(domain: Domain, leaders: Floats, rng: np.random.Generator) -> Floats:
    """The best points with a few knobs changed."""
    rows = leaders[np.minimum(rng.geometric(LEADER_SHARE, VARIATIONS), len(leaders)) - 1]
    steps = rng.normal(size=rows.shape) * rng.choice(MOVES, (VARIATIONS, 1))
    moved = np.clip(domain.coords(rows) + steps, 0, 1)
    changed = rng.random(rows.shape) < rng.uniform(*CHANGED, (VARIATIONS, 1))
    for column, axis in enumerate(domain.axes.values()):
        other = axis.codes_near(moved[:, column]) if axis.ordered else axis.draw(rng, VARIATIONS)
        rows[:, column] = np.where(changed[:, column], other, rows[:, column])
    return domain.repaired(rows, rng)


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
