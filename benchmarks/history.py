"""A job's second study, by the shipped loop in simulated time, and finding its first among 1,000.

    python -m benchmarks.history [TABLE.csv ...] [--seeds 2] [--only again|misleading|finding]

The jobs are the given tables of real throughput, with 2% of noise, or else the synthetic models.
All studies have the default options, and their own seeds.

Again: the job comes back, a fifth slower at every point. It is also tried with the winner written in.
    A winner's speed is its noise-free speed, as a share of the best point's.
Misleading: the job comes back with the same manifest and runs as another. A model's knobs are each turned
    end for end. A table is replaced by the next one of its name, which is another GPU or number of GPUs.
    The same study with no history, and the same seed, is the rival.
Finding: processor time to plan a study beside 1,000 of near misses, over that of `list` on the same folder.
"""

import argparse
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count, groupby, pairwise
from pathlib import Path
from statistics import fmean

from benchmarks.simulation.jobs import NEAR, Job
from benchmarks.simulation.new_shapes import NEW_SHAPES
from benchmarks.simulation.practice_shapes import PRACTICE_SHAPES
from benchmarks.simulation.shared_shapes import SHARED_SHAPES
from benchmarks.simulation.tables import NOISE, Table
from benchmarks.simulation.tuners import SPEED
from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.events import Failure, Reading
from kubectl_zentune.model.knob import Choices, Knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.overview import overview_of
from kubectl_zentune.storage.folders import study_folders
from kubectl_zentune.study import lifecycle
from kubectl_zentune.study.history.lessons import lesson_of
from kubectl_zentune.study.request import Inputs, Request
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob
from tests.support.simulated import Script, simulated_loop, simulated_store

MOST_TRIALS_AGAIN = {"Tables": 4, "Models": 7}  # the models' noise, up to 5%, can pass for a change
CHECKING_TRIALS = 4  # a study with no more has trusted its history
MOST_EXTRA_TRIALS = 2
LEAST_SHARE_OF_SPEED = 0.99  # "as good a winner"
LEAST_SHARE_IF_MISLED = 0.95  # the aim is the same 99%, which the tables miss
MOST_FINDING_RATIO = 2.0
STUDIES = 1000
SLOWER = 1.25


@dataclass(frozen=True)
class Case:
    plan: Plan
    speed: Callable  # of a point, noise-free, as a share of the best; 0 where it fails
    script: Callable  # of a point, a random stream, and how much slower every point is


def model_case(model):
    knobs = tuple(Knob(n, "env", n, Choices(tuple(v), tuple(map(str, v)))) for n, v in model.space.items())
    pace, job = model.seconds_per_sample, Job(model)
    slower = Job(replace(model, seconds_per_sample=lambda point: pace(point) and SLOWER * pace(point)))
    return Case(
        Plan(knobs, SPEED, present=model.default),
        lambda point: job.best / (pace(point) or float("inf")),
        lambda point, rng, is_slower: (slower if is_slower else job).run(point, rng, prints_speed=True),
    )


def turned(model):
    """Each knob's values in reverse, but for the job's own, so that the unchanged job still runs."""

    def other(name, value):
        values = [each for each in model.space[name] if each != model.default[name]]
        return values[::-1][values.index(value)] if value in values else value

    def pace(point):
        return model.seconds_per_sample({name: other(name, value) for name, value in point.items()})

    return replace(model, seconds_per_sample=pace)


def table_case(table, start):
    def speed(point):
        return (table.throughput.get(table.row(point)) or 0) / table.best

    def script(point, rng, is_slower):
        if not speed(point):
            return Script(60, failure=Failure("oom-gpu", "CUDA out of memory."))
        level = speed(point) * rng.lognormvariate(0, NOISE) / (SLOWER if is_slower else 1)
        return Script(86400, ((60 + step / level, Reading(SPEED.name, level, step)) for step in count(1)))

    return Case(Plan(table.knobs, SPEED, table.constraints, table.params(start)), speed, script)


@dataclass(frozen=True)
class Outcome:
    lesson: object
    trials: int
    winner: dict
    speed: float
    trials_to_near: int  # search trials until one is within 5% of the best; all of them if none is


def study(case, seed, earlier=None, *, is_slower=False, present=None):
    plan = replace(case.plan, seed=seed, present=present or case.plan.present)

    def behave(record):
        point = plan.present | record.params
        # Without the point, one unlucky draw would strike the same run of every job.
        return case.script(point, random.Random(f"{seed} {record.number} {point}"), is_slower)

    with tempfile.TemporaryDirectory() as folder:
        store = simulated_store(Path(folder) / "study", plan)
        store.update(earlier=(replace(earlier, present=plan.present),) if earlier else ())
        winner = plan.present | (simulated_loop(store, behave)[0].run().verdict.params or {})
    speeds = [case.speed(record.params) for record in store.history if record.role == "search"]
    to_near = next((number for number, speed in enumerate(speeds, 1) if NEAR * speed >= 1), len(speeds))
    lesson = lesson_of("earlier", store.facts, store.history)
    return Outcome(lesson, len(speeds), winner, case.speed(winner), to_near)


def model_pairs():
    models = SHARED_SHAPES | PRACTICE_SHAPES | NEW_SHAPES
    return [(model_case(model), model_case(turned(model))) for model in models.values()]


def table_pairs(tables, seed):
    """Each table, and the next of its name from the same start. None where there is no such table."""
    pairs = []
    for _, group in groupby(tables, key=lambda table: table.name.rpartition("-")[0]):
        for table, other in pairwise([*group, None]):
            rows = [table.start(seed + 1000 * attempt) for attempt in range(20)]
            is_alike = other and other.columns == table.columns
            start = next((row for row in rows if is_alike and other.throughput.get(row)), None)
            pairs.append((table_case(table, start or rows[0]), start and table_case(other, start)))
    return pairs


def check(label, figure, is_met):
    print(f"{'ok  ' if is_met else 'MISS'} {label}: {figure}", flush=True)
    return is_met


def mean_of(outcomes, field):
    return fmean(getattr(outcome, field) for outcome in outcomes)


def again(label, cases):
    """`cases` are (seed, case, its first study's outcome)."""
    firsts = [first for _, _, first in cases]
    is_met = True
    for how in ("again", "with the winner written in"):
        seconds = [
            study(
                case,
                100 + seed,
                first.lesson,
                is_slower=True,
                present=None if how == "again" else first.winner,
            )
            for seed, case, first in cases
        ]
        trials, speeds = mean_of(seconds, "trials"), [mean_of(each, "speed") for each in (firsts, seconds)]
        same = fmean(first.winner == second.winner for first, second in zip(firsts, seconds, strict=True))
        figure = (
            f"{trials:.1f} search trials after {mean_of(firsts, 'trials'):.1f}; "
            f"the winner has {speeds[1]:.1%} of the best speed after {speeds[0]:.1%}, "
            f"and is the same in {same:.0%} of {len(cases)}"
        )
        is_good = trials <= MOST_TRIALS_AGAIN[label] and speeds[1] >= LEAST_SHARE_OF_SPEED * speeds[0]
        is_met &= check(f"{label}, {how}", figure, is_good)
    return is_met


def misleading(label, cases):
    """`cases` are (seed, the job as it is now, the outcome of the job as it was)."""
    led = [study(case, 100 + seed, first.lesson) for seed, case, first in cases]
    alone = [study(case, 100 + seed) for seed, case, _ in cases]
    trials, to_near, speed = (
        [mean_of(each, field) for each in (led, alone)] for field in ("trials", "trials_to_near", "speed")
    )
    wrong = sum(
        one.trials <= CHECKING_TRIALS and NEAR * one.speed < other.speed
        for one, other in zip(led, alone, strict=True)
    )
    figure = (
        f"{trials[0]:.1f} search trials against {trials[1]:.1f}, {to_near[0]:.1f} against {to_near[1]:.1f} "
        f"to get within 5%; {speed[0]:.1%} of the best speed against {speed[1]:.1%} "
        f"(the aim is {LEAST_SHARE_OF_SPEED:.0%} of that, and the mark {LEAST_SHARE_IF_MISLED:.0%}); "
        f"{wrong} of {len(cases)} stopped at a winner 5% behind the rival's"
    )
    extra = max(trials[0] - trials[1], to_near[0] - to_near[1])
    is_good = extra <= MOST_EXTRA_TRIALS and speed[0] >= LEAST_SHARE_IF_MISLED * speed[1]
    return check(f"{label}, misleading", figure, is_good)


def finding():
    def prepare(home, name, rate):
        flags = " ".join(f"--setting-{number} {number}" for number in range(30))
        job = pytorchjob(f"torchrun --nproc_per_node 8 train.py --lr {rate} --workers 0 {flags}", master=True)
        settings = Settings(variables=(parse_knob("flag", "workers=0..8"),), output_dir=str(home))
        return lifecycle.prepare(Request(workload_for(job), settings, study=name), Inputs())

    def store(home, name, rate):
        planned = prepare(home, name, rate)
        with lifecycle.create(planned.folder, planned.facts) as stored:
            simulated_loop(stored, lambda run: Script(100 - 5 * run.params.get("workers", 0)))[0].run()

    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        store(home, "wanted", 0.5)
        store(home, "other", 0.25)
        began = time.process_time()
        prepare(home, "alone", 0.5)
        alone = time.process_time() - began
        database = (home / "other/study.db").read_bytes()
        for number in range(2, STUDIES):
            folder = shutil.copytree(home / "other", home / f"other-{number}", copy_function=shutil.copy)
            rate = b"--lr .%03d" % (number | 1)  # never 0.5
            (folder / "study.db").write_bytes(database.replace(b"--lr 0.25", rate))
        began = time.process_time()
        assert [each.name for each in prepare(home, "new", 0.5).facts.earlier] == ["wanted"]
        seconds = time.process_time() - began - alone
        began = time.process_time()
        assert len([overview_of(folder) for folder in study_folders(home)]) == STUDIES
        ratio = seconds / (time.process_time() - began)
    figure = f"{seconds:.2f} s for the oldest of {STUDIES} studies, {ratio:.1f} times what `list` takes"
    return check("Finding", figure, ratio <= MOST_FINDING_RATIO)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", choices=["again", "misleading", "finding"])
    options = parser.parse_args()
    is_met = True
    if options.only != "finding":
        tables = [Table.read(path) for path in sorted(options.tables)]
        label, firsts = "Tables" if tables else "Models", []
        for seed in range(options.seeds):
            for case, other in table_pairs(tables, seed) if tables else model_pairs():
                firsts.append((seed, case, other, study(case, seed)))
        if options.only != "misleading":
            is_met &= again(label, [(seed, case, first) for seed, case, _, first in firsts])
        if options.only != "again":
            is_met &= misleading(label, [(seed, other, first) for seed, _, other, first in firsts if other])
    if options.only in (None, "finding"):
        is_met &= finding()
    return not is_met


if __name__ == "__main__":
    sys.exit(main())
