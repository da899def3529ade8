"""What the earlier studies say to a search, given its trials. It keeps no state, so a resume agrees."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import BLAMELESS, TrialRecord, reference_of
from kubectl_zentune.model.space import Params
from kubectl_zentune.storage.earlier import EarlierStudy
from kubectl_zentune.study.history import fitting
from kubectl_zentune.study.history.points import (
    Key,
    Points,
    agree,
    as_trial,
    key_of,
    loss_of,
    merged,
    points_in,
    scale_of,
)

WITNESSES = 2
CLEARLY_BEHIND = 0.05  # a nearer rival could take the winner's place by luck alone

Finding = Literal[
    "checking",  # old points have yet to run again
    "holds",  # they ran as before, and the search may end
    "guides",  # they ran as before, but the plan asks for more than was done then
    "differs",  # they did not
    "unfit",  # the old runs do not compare with this study's, so at most their winner is tried
]


class Guide:
    """`seen` are the study's trials as its search sees them."""

    def __init__(self, plan: Plan, studies: Sequence[EarlierStudy], seen: Sequence[TrialRecord]) -> None:
        self._plan = plan
        self._seen = [record for record in seen if record.role != "confirm"]
        self._new = points_in(plan, self._seen)
        self._comparable = [study for study in studies if self._compares(study)]
        enough = [study for study in self._comparable if self._is_enough(study)]
        self._may_stop = bool(enough)
        self.study = (enough or self._comparable or studies)[0]
        self._old = fitting.points_for(plan, self.study) if self._comparable else {}

    def _compares(self, study: EarlierStudy) -> bool:
        if self._plan.sampler != "auto":
            return False  # whoever names a sampler wants that sampler's trials
        reference = reference_of(self._seen)
        machine = reference.machine if reference else {}
        if any(study.machine.get(key, own) != own for key, own in machine.items()):
            return False
        if not fitting.asks_the_same(study.plan, self._plan):
            return False
        return self._anchor_in(study) is not None

    def _is_enough(self, study: EarlierStudy) -> bool:
        plan = self._plan
        winner = fitting.point_in(plan, study, study.winner)
        # A guard is measured from the unchanged job, so with another one it allows other points.
        has_moved = fitting.point_in(plan, study, study.plan.present) != plan.present
        return (
            study.may_stop
            and not (has_moved and (plan.guards or plan.cheapest))
            and winner is not None
            and key_of(winner) == self._anchor_in(study)
            and fitting.has_no_new_point(study.plan, plan)
            and fitting.searched_enough(study, plan)
        )

    def _anchor_in(self, study: EarlierStudy) -> Key | None:
        """Its winner, or else its best point that this study can run."""
        points = fitting.points_for(self._plan, study)
        usable = [
            key
            for key, point in points.items()
            if point.losses and not point.is_bound and self._can_measure(point.params)
        ]
        winner = fitting.point_in(self._plan, study, study.winner)
        if winner is not None and key_of(winner) in usable:
            return key_of(winner)
        if not any(fitting.may_run(self._plan, points[key].params) for key in usable):
            return None
        return min(usable, key=lambda key: loss_of(points[key]))

    def _can_measure(self, params: Params) -> bool:
        return (self._plan.baseline and params == self._plan.present) or fitting.may_run(self._plan, params)

    @cached_property
    def _anchor(self) -> Key:
        anchor = self._anchor_in(self.study)
        assert anchor is not None
        return anchor

    @cached_property
    def _checks(self) -> list[Params]:
        """The old winner, then old points that differ most from all that will have run."""
        plan, old = self._plan, self._old
        best, scale = loss_of(old[self._anchor]), scale_of(plan, old)
        chosen = [old[self._anchor].params]
        rivals = [point for point in old.values() if point.losses and fitting.may_run(plan, point.params)]

        def distance(params: Params) -> int:
            others = [*chosen, plan.present]
            return min(sum(params[name] != other.get(name) for name in params) for other in others)

        # A guard that no longer binds would leave every gap as it was, so its nearest miss is one of them.
        misses = [
            point
            for point in old.values()
            if point.failure == "guard" and fitting.may_run(plan, point.params)
        ]
        if misses:
            chosen.append(min(misses, key=lambda point: point.guard_excess or math.inf).params)
        for _ in range(WITNESSES - bool(misses)):
            left = [point for point in rivals if distance(point.params)]
            behind = [point for point in left if loss_of(point) - best >= CLEARLY_BEHIND * scale]
            if left:
                witness = max(
                    behind or left,
                    key=lambda point: (not point.is_bound, distance(point.params), -loss_of(point)),
                )
                chosen.append(witness.params)
        return chosen

    @cached_property
    def finding(self) -> Finding:
        if not self._comparable:
            return "unfit"
        if self._anchor not in self._new:
            return "checking"
        if not agree(self._old, self._new, self._anchor, scale_of(self._plan, self._old)):
            return "differs"
        if any(key_of(params) not in self._new for params in self._checks):
            return "checking"
        if len(self._old.keys() & self._new.keys()) < 2:
            return "unfit"  # one point shows no gap
        return "holds" if self._may_stop else "guides"

    @property
    def is_borne_out(self) -> bool:
        """Whether all that has run of the old points ran as before."""
        has_gap = len(self._old.keys() & self._new.keys()) >= 2 and self._anchor in self._new
        return has_gap and self.finding != "differs"

    def explain(self) -> str:
        """The finding, for people."""
        name = self.study.name
        if self.finding == "holds":
            return f"The result of {name} holds, so the search ends here."
        if self.finding == "guides":
            return f"The trials of {name} hold. This study asks for more, so the search goes on from them."
        if self.finding == "differs":
            return f"The job no longer runs as it did in {name}, so the search starts afresh."
        if self._plan.sampler != "auto":
            return f"With --sampler {self._plan.sampler}, only the winner of {name} is tried again."
        why = "it had other hardware, or other knobs"
        if not fitting.asks_the_same(self.study.plan, self._plan):
            why = "it had another objective, or other limits on a winner"
        return f"The trials of {name} do not compare with this study's: {why}."

    def next_point(self) -> Params | None:
        """The old point to run now. It may lack knobs that the earlier study did not have."""
        started = [record.params for record in self._seen if record.reason not in BLAMELESS]
        if self._plan.default_params and not (any(started) or self.study.is_named):
            return self._plan.default_params
        if self.finding == "checking":
            waiting = (each for each in self._checks if key_of(each) not in self._new)
            return next((each for each in waiting if each not in started), None)
        if self.finding != "unfit" or any(started):
            return None
        return first_guess(self._plan, self.study) or None

    def points(self) -> Points:
        """This study's points, with those of each earlier study that they bear out."""
        known = self._new
        if not self.is_borne_out:
            return known
        known = merged(known, self._old)
        for study in self._comparable:
            other = fitting.points_for(self._plan, study)
            has_anchor = self._anchor in other and not other[self._anchor].is_bound
            has_gap = has_anchor and len(other.keys() & known.keys()) >= 2
            if has_gap and agree(other, known, self._anchor, scale_of(self._plan, known)):
                known = merged(known, other)
        return known

    def old_trials(self) -> list[TrialRecord]:
        """For the search to know, ahead of the study's own. Their numbers are negative."""
        if self.finding != "guides":
            return []
        old = [point for key, point in self.points().items() if key not in self._new]
        whole = [point for point in old if fitting.may_run(self._plan, point.params)]
        return [as_trial(self._plan, index - len(whole), point) for index, point in enumerate(whole)]


def first_guess(plan: Plan, study: EarlierStudy) -> Params:
    """As much of its winner as the plan can try. Empty if that is the job as it is."""
    if not (study.is_named or fitting.asks_the_same(study.plan, plan)):
        return {}
    spaces = {knob.name: knob.space for knob in plan.knobs}
    winner = fitting.renamed(study.winner, study.plan, plan)
    guess = {name: value for name, value in winner.items() if fitting.contains(spaces[name], value)}
    return {} if plan.baseline and guess.items() <= plan.present.items() else guess
