"""How often `improved` is false of the whole run, and what finding that out costs, in simulated time.

    python -m benchmarks.whole_job [--jobs 100] [--first-seed 0] [--processes 2]

The jobs of `simulation/traps.py` are played through the shipped readers and study loop, with no objective
named: once with the probe's records, and once with their logs alone. A trap begins to show within the first
85 s of its training: what comes after the long run, no study sees.

False improved: the share of all studies that end `improved` with a setting whose whole run, without noise, is
    less than 2% faster, or does not end, or learns nothing.
True gains confirmed: of the jobs with a setting of 1.2x or more, the share that end truly `improved`.
Added cost: the run time of long runs past their first window, and of all runs spent on winners that fell.
"""

import argparse
import random
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from multiprocessing import Pool
from pathlib import Path
from statistics import fmean

from benchmarks.marks import Marks
from benchmarks.simulation.traps import MEMORY_LIMIT, draw_job
from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.study.ranking import Ranking
from tests.support.builders import pytorchjob
from tests.support.simulated import simulated_loop, simulated_store

NAMES = "abc"


def study(job, seed, probe):
    settings = dict(zip(NAMES, job.settings, strict=False))
    plan = Plan((parse_knob("env", f"X={','.join(settings)}"),), sampler="grid", seed=seed, probe=probe)

    def behave(record):
        rng = random.Random(f"{seed} {record.number}")
        slowness = rng.lognormvariate(0, job.run_noise) * (rng.choice([1, 2]) if job.has_neighbour else 1)
        program = settings[record.params["X"]].program if record.params else job.base
        return program.script(rng.random(), slowness)

    manifest = pytorchjob("python train.py", resources={"limits": {"memory": str(MEMORY_LIMIT)}})
    with tempfile.TemporaryDirectory() as folder:
        store = simulated_store(Path(folder) / "study", plan, manifest)
        verdict = simulated_loop(store, behave)[0].run().verdict
    return store, verdict, settings[verdict.params["X"]] if verdict.name == "improved" else None


def added_seconds(store):
    fallen = Ranking(store.facts.plan, store.history).falls
    added, is_for_fallen = 0.0, False
    for record in store.history:
        if record.order.repeats is not None:
            is_for_fallen = record.order.repeats in fallen
        if is_for_fallen:
            added += record.seconds
        elif record.order.goal.is_long and record.measured.window:
            added += record.seconds - record.measured.window[1]
    return added


@dataclass(frozen=True)
class Outcome:
    seed: int
    verdict: str
    winner: str | None  # its kind, if the study ended `improved`
    claimed: float | None
    truth: float  # the winner's speed-up
    best: float  # of any setting
    seconds: float
    added: float
    hour_share: float | None  # for an hour-long job with a gain and no trap


def outcome(seed, probe):
    job = draw_job(random.Random(seed))
    store, verdict, winner = study(job, seed, probe)
    seconds, whole = sum(record.seconds for record in store.history), job.base.whole_seconds()
    is_plain_hour = whole > 3000 and {setting.kind for setting in job.settings} == {"gain", "nothing"}
    return Outcome(
        seed,
        verdict.name,
        winner and winner.kind,
        verdict.speedup,
        job.speedup(winner) if winner else 0.0,
        max(map(job.speedup, job.settings)),
        seconds,
        added_seconds(store),
        seconds / whole if is_plain_hour else None,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=2)
    options = parser.parse_args()
    seeds, has_missed = range(options.first_seed, options.first_seed + options.jobs), False
    for probe in (True, False):
        print("With the probe" if probe else "\nWithout the probe")
        with Pool(options.processes) as pool:
            has_missed |= report(pool.map(partial(outcome, probe=probe), seeds, chunksize=1))
    return has_missed


def report(outcomes):
    false = [each for each in outcomes if each.winner and each.truth < 1.02]
    true = [each for each in outcomes if each.winner and each.truth >= 1.02]
    gains = [each for each in outcomes if each.best >= 1.2]
    missed = [each for each in gains if each not in true]
    for each in [*false, *missed]:
        print(f"Wrong: {each}")
    false_share, found = len(false) / len(outcomes), 1 - len(missed) / len(gains)
    near = fmean(abs(each.claimed / each.truth - 1) <= 0.1 for each in true)
    seconds, added = fmean(each.seconds for each in outcomes), fmean(each.added for each in outcomes)
    marks = Marks()
    marks.at_most(f"False improved, of {len(outcomes)}", false_share, 0.02)
    marks.at_least(f"True gains confirmed, of {len(gains)}", found, 0.95)
    print(f"Speed-ups within 10% of whole runs: {near:.1%} of {len(true)}")
    print(f"A study takes {seconds:.0f} s on average, of which {added:.0f} s are added cost")
    shares = [f"{each.hour_share:.1%} ({each.best:.1f}x)" for each in outcomes if each.hour_share]
    print(f"Hour-long jobs with a gain and no trap cost, of one run: {', '.join(shares)}")
    return marks.has_missed


if __name__ == "__main__":
    sys.exit(main())
