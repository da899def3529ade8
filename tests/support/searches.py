"""A search with no study loop around it."""

import optuna
from optuna.trial import TrialState

from kubectl_zentune.model.knob import Choices, Knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import BLAMELESS
from kubectl_zentune.search.search import Search
from tests.support.trials import standings, trial_record

TIME = Objective("time", "minimize", "steady", kind="step-time")
LOSS = Objective("loss", "minimize")


def choices(*values):
    return Choices(values, tuple(map(str, values)))


def plan_of(spaces, objective=TIME, **options):
    return Plan(tuple(Knob(name, "env", name, space) for name, space in spaces.items()), objective, **options)


class Driver:
    """Plays the loop's part. `cost` gives a value, the reason for none, or None for a trial that runs on."""

    def __init__(self, plan, cost=lambda _: 1.0, sampler=None, hook=lambda _: None, metrics=lambda _: {}):
        self.plan, self.cost, self.hook, self.metrics = plan, cost, hook, metrics
        self.search, self.study, self.history = Search(plan, sampler), optuna.create_study(), []
        if plan.present and plan.baseline:
            self._end(self.study.ask(), "baseline", cost(plan.present))

    def run(self, count=100):
        points = []
        while len(points) < count:
            trial = self.search.ask(self.study, standings(self.plan, self.history))
            if not trial:
                break
            self.hook(trial)
            self._end(trial, "search", self.cost(trial.params))
            points.append(trial.params)
        return points

    def _end(self, trial, role, result):
        ending = {}
        if isinstance(result, str):
            ending = {"state": "failed", "reason": result}
            self.study.tell(trial, state=TrialState.FAIL if result in BLAMELESS else TrialState.PRUNED)
        elif result is not None:
            ending = {
                "state": "complete",
                "value": result,
                "gauges": self.metrics(trial.params or self.plan.present),
            }
            self.study.tell(trial, *([result] if role == "search" else [None, TrialState.PRUNED]))
        self.history.append(trial_record(trial.number, role, trial.params, **ending))

    @property
    def winner(self):
        return self.search.recommend(standings(self.plan, self.history))
