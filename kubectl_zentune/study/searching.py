"""Who picks the next point, and when the search is over: earlier studies, then the profile, then Optuna."""

from dataclasses import replace
from functools import cached_property

from optuna import Study, Trial
from optuna.samplers import BaseSampler

from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.trial import Goal, TrialRecord
from kubectl_zentune.search.search import Search
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study import cheapest, goals, phases, sameness
from kubectl_zentune.study.confirmation.comparison import Comparison
from kubectl_zentune.study.guided import Guide
from kubectl_zentune.study.history.guide import advise
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.significance import USUAL_SPREAD


class Searching:
    def __init__(self, facts: StudyRecord, runs: Ranking, sampler: BaseSampler | None) -> None:
        self._facts, self._runs, self._sampler = facts, runs, sampler
        self._guide = Guide(runs) if runs.is_profiled and sampler is None else None
        self._is_users_turn = bool(runs.plan.default_params) and not runs.having("search")
        self.advice = advise(facts, runs)
        # Then each point rests on the last, so that they run one at a time.
        self.is_guided = bool(self._guide and self._guide.settles_all)

    @cached_property
    def _first(self) -> Params | None:
        """The point that comes before any of Optuna's."""
        return self.advice.point or (self._guide.point if self._guide and not self._is_users_turn else None)

    @property
    def is_found(self) -> bool:
        """A search that ends early for the sake of one winner opens again if that winner falls."""
        if self.advice.holds or cheapest.is_cheapest_found(self._facts, self._runs):
            return True
        return self.is_guided and not (self._first or self._is_users_turn)

    @property
    def goal(self) -> Goal:
        """Of a trial with new settings."""
        if self._guide and (self.is_guided or self._first):
            return goals.may_go_on(self._runs, self._facts.inspection)
        return goals.usual(self._runs)

    def next_trial(self, study: Study, search: Search) -> Trial | None:
        """Optuna goes on without the knobs that change the training, and holds those that are settled."""
        runs, first = self._runs, self._first
        plan, standings = runs.plan, runs.standings
        if plan.presets:
            if first and self._guide:
                return search.take(study, first)
            plan, standings = sameness.narrowed(runs, standings)
            if not plan.knobs:
                return None
        may_settle = first is None and plan.n_trials is None
        if may_settle and self._guide:
            plan = replace(plan, constraints=(*plan.constraints, *self._guide.settled))
        search = search if plan == runs.plan else Search(plan, self._sampler)
        if may_settle and search.is_settled(standings, runs.price_of_a_run(runs.best)):
            return None
        return search.ask(study, standings, first)

    def long_run_for(self, run: TrialRecord) -> Goal | None:
        """A clear winner goes on as its long run, which spares a start. Guesses and trims come after.

        Among a search's many trials luck picks the best, and a guard needs fresh values from the first step.
        """
        runs = self._runs
        is_open = bool(self._guide and self._guide.grounded) or self.advice.point
        if not self.is_guided or runs.plan.guards or (run.role == "search" and is_open):
            return None
        winner, trim = runs.choice()
        if winner is None or winner.number != run.number or (trim and run.role != "search"):
            return None
        order = phases.next_confirmation(runs, winner, self._facts.inspection)
        is_clear = Comparison(runs, winner).lead >= USUAL_SPREAD
        return goals.going_on(order.goal, run) if order and is_clear else None
