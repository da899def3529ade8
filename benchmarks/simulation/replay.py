"""A study of a measured table by each tuner. It ends once its answer is near the best, after ten trials."""

import itertools
import math
import random
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import optuna

from benchmarks.simulation.tuners import SPEED, suggest
from kubectl_zentune.model.events import Failure, Reading, Sample
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.trials.observer import Observer
from kubectl_zentune.study.verdict import verdict_of
from tests.support.simulated import Script, simulated_loop, simulated_store

MOST_TRIALS = 60
FIRST = 10
START_UP, STEP_SECONDS = 60.0, 2.0
OUT_OF_MEMORY = Failure("oom-gpu", "CUDA out of memory.")


@dataclass
class Replay:
    rows: list = field(default_factory=list)  # of each trial, the baseline first
    found_at: int | None = None  # the trials until its answer was first near the best
    gave_up: bool = False  # with its default options, it would have ended before that

    @property
    def is_over(self):
        return len(self.rows) >= (FIRST if self.found_at else MOST_TRIALS)

    def note_answer(self, table, row):
        if self.found_at is None and table.is_near_best(row):
            self.found_at = len(self.rows)


def _script(table, row, speed, gpu_memory):
    if not speed:
        return Script(START_UP, failure=OUT_OF_MEMORY)
    gauges = {}
    if gpu_memory and table.peak[row]:
        gauges = {"peak_gpu_memory": table.peak[row] * 2**30, "gpu_memory": gpu_memory * 2**30}
    probed = [(START_UP, Sample("", "", START_UP, Reading(*gauge), "probe")) for gauge in gauges.items()]
    lines = ((START_UP + n * STEP_SECONDS, Reading(SPEED.name, speed, n)) for n in itertools.count(1))
    return Script(math.inf, itertools.chain(probed, lines))


def zentune(table, seed, gpu_memory=None):
    """The shipped loop with its default options, and then resumed with more trials if it ended short."""
    start, replay = table.start(seed), Replay()
    plan = Plan(table.knobs, SPEED, table.constraints, table.params(start), seed=seed, confirm=0)

    def behave(record):
        row = table.row(record.params) if record.params else start
        replay.rows.append(row)
        return _script(table, row, table.measured(row, seed, len(replay.rows)), gpu_memory)

    class Judge(Observer):
        def trial_finished(self, _record):
            if replay.found_at is None and any(map(table.is_near_best, replay.rows)):
                answer = verdict_of(Ranking(plan, store.history)).params
                replay.note_answer(table, table.row(answer) if answer else start)
            if replay.is_over:
                loop.controls.pause()

    with tempfile.TemporaryDirectory() as folder:
        store = simulated_store(Path(folder) / "study", plan)
        loop = simulated_loop(store, behave, observer=Judge())[0]
        loop.run()
        if not replay.is_over:
            replay.gave_up = replay.found_at is None
            store.update(plan=replace(store.facts.plan, n_trials=MOST_TRIALS - 1))
            loop = simulated_loop(store, behave, observer=Judge())[0]
            loop.run()
    return replay


def _rival(table, seed, choose):
    """`choose` gets each trial's row and speed, and gives the next row. The answer is the fastest run."""
    replay, runs = Replay(), []
    row = table.start(seed)
    while row and not replay.is_over:
        replay.rows.append(row)
        runs.append((row, table.measured(row, seed, len(replay.rows))))
        replay.note_answer(table, _fastest(runs))
        row = choose(runs)
    return replay


def _fastest(runs):
    return max(runs, key=lambda run: run[1] or 0)[0]


def default_sampler(table, seed):
    """Numeric knobs are ordered, and a failed run is pruned. A row that is not listed becomes the nearest."""
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    rng = random.Random(seed)

    def ask():
        trial = study.ask()
        return trial, tuple(suggest(trial, *knob) for knob in zip(table.columns, table.values, strict=True))

    def choose(runs):
        row, speed = runs[-1]
        study.enqueue_trial(
            {
                name: value if isinstance(values[0], bool | str) else values.index(value)
                for name, values, value in zip(table.columns, table.values, row, strict=True)
            }
        )
        study.tell(ask()[0], speed, None if speed else optuna.trial.TrialState.PRUNED)
        trial, wanted = ask()
        study.tell(trial, state=optuna.trial.TrialState.FAIL)  # the sampler learns from the row that runs
        return table.nearest(wanted, rng)

    return _rival(table, seed, choose)


def neighbours(table, seed):
    """Always the untried row that is nearest to the fastest so far."""
    rng = random.Random(seed)
    return _rival(table, seed, lambda runs: table.nearest(_fastest(runs), rng, [row for row, _ in runs]))
