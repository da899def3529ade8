"""One study by the shipped loop, and one by Optuna's default sampler with full runs."""

import random
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import optuna

from kubectl_zentune.model.knob import Choices, Knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import Verdict
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.search.search import Search
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.verdict import verdict_of
from tests.support.simulated import simulated_loop, simulated_store
from tests.support.trials import standings, trial_record

SPEED = Objective("samples_per_second", "maximize", "steady", kind="rate")
RUN_TIME = Objective("Elapsed time", "minimize", kind="run-time")
LOSS = Objective("loss", "minimize")


@dataclass(frozen=True)
class Study:
    plan: Plan
    history: list[TrialRecord]
    verdict: Verdict

    @property
    def seconds(self):
        return sum(record.seconds for record in self.history)

    def runs(self, role):
        return sum(record.role == role for record in self.history)

    def answers(self):
        """What it would have answered after each trial, the baseline being the first."""
        for count in range(1, len(self.history) - self.runs("confirm") + 1):
            yield verdict_of(Ranking(replace(self.plan, confirm=0), self.history[:count])).params


def _plan(job, objective, **options):
    space = job.model.space
    knobs = tuple(Knob(n, "env", n, Choices(tuple(v), tuple(map(str, v)))) for n, v in space.items())
    return Plan(knobs, objective, present=job.model.default, **options)


def zentune(job, seed, objective, **options):
    plan = _plan(job, objective, seed=seed, **options)

    def behave(record):
        rng = random.Random(f"zentune {seed} {record.number}")
        return job.run(record.params, rng, prints_speed=objective is SPEED, is_first=record.number == 0)

    with tempfile.TemporaryDirectory() as folder:
        store = simulated_store(Path(folder) / "study", plan)
        outcome = simulated_loop(store, behave)[0].run()
    return Study(plan, store.history, outcome.verdict)


def suggestion_seconds(job, trials, objective):
    rng, history = random.Random(0), []
    for number in range(trials):
        params = {name: rng.choice(values) for name, values in job.model.space.items()}
        pace = job.model.seconds_per_sample(params)
        ending = (
            {"state": "complete", "value": 1 / pace} if pace else {"state": "failed", "reason": "oom-gpu"}
        )
        history.append(trial_record(number, "search", params, **ending))
    began = time.process_time()
    plan = _plan(job, objective)
    Search(plan).ask(optuna.create_study(), standings(plan, history))
    return time.process_time() - began


def default_sampler(job, seed, trials):
    """Each trial's point, and whether the best run so far is truly near the best point.

    Numeric knobs are ordered, and a failed run is pruned, so that the sampler learns all that it can.
    """
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    rng = random.Random(f"default {seed}")
    best, is_near, trace = float("inf"), False, []
    for _ in range(trials):
        trial = study.ask()
        params = {name: suggest(trial, name, values) for name, values in job.model.space.items()}
        run = job.run(params, rng, prints_speed=False)
        if run.failure:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        else:
            study.tell(trial, value := run.samples[0][1])
            if value < best:
                best, is_near = value, job.is_near_best(params)
        trace.append((params, is_near))
    return trace


def suggest(trial, name, values):
    if isinstance(values[0], bool | str):
        return trial.suggest_categorical(name, values)
    return values[trial.suggest_int(name, 0, len(values) - 1)]
