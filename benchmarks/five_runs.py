"""What a study by name alone costs and finds, in simulated time, with the probe and the long run.

    python -m benchmarks.five_runs [--jobs 100] [--first-seed 0] [--noise 0.02] [-v]

Random jobs of `tests/support/profiled.py` go through the shipped presets and study loop. Each has any of:
too few workers, too many, a small micro-batch, checkpointing, garbage collection, little memory, and a
setting that crashes. They are model-written, so they only guard against losses.

Of the best: the answer's noise-free speed, as a share of that of the best point in the presets' space.
Healthy: a job with under 5% to gain.
Forecast: the share of studies whose runs and run time after the baseline lie in the ranges foretold.
"""

import argparse
import random
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks.marks import Marks
from kubectl_zentune.study.forecast import forecast
from kubectl_zentune.study.ranking import Ranking
from tests.support.presets import points
from tests.support.profiled import CHECKPOINTING, ProfiledJob, profiled_study


def draw_job(rng):
    def sometimes(chance, value):
        return value if rng.random() < chance else 0

    compute, gpus = rng.uniform(0.05, 1.0), int(rng.random() < 0.8)
    accum, batch = rng.choice([1, 1, 4, 8, 16]), rng.choice([1, 2, 4, 8])
    weights, checkpointing = rng.uniform(0.1, 0.7), rng.random() < 0.35
    room = (0.85 - weights) * 30 ** -rng.random() if gpus else 0
    culprit = rng.choice(["batch-size", "workers", CHECKPOINTING])
    return ProfiledJob(
        compute,
        per_pass=compute * 20 ** -rng.random() / 2,
        loading=compute * (sometimes(0.45, rng.uniform(0.3, 6)) or 0.01),
        loading_cpu=rng.choice([0.2, 1.0]),
        collecting=sometimes(0.15, compute * rng.uniform(0.2, 1.5)),
        batch=batch,
        accum=accum,
        workers=rng.choice([0, 0, 1, 2, 4]),
        checkpointing=checkpointing,
        cores=rng.choice([4, 8, 16]) if gpus else 1,
        gpus=gpus,
        weights=weights,
        activations=room / batch * (5 if checkpointing else 1),
        start_up=rng.uniform(10, 90),
        steps=round(rng.choice([1800, 20_000]) / compute),
        crashes={culprit: rng.choice([0, 50])} if rng.random() < 0.1 else {},
    )


@dataclass(frozen=True)
class Outcome:
    seed: int
    verdict: str
    runs: int
    gain: float
    possible: float
    is_foretold: bool


def outcome(seed, noise, verbose):
    model = draw_job(random.Random(seed))
    with tempfile.TemporaryDirectory() as folder:
        store, loop = profiled_study(Path(folder), model, seed=seed, noise=noise)
        verdict = loop.run().verdict
    plan, history, as_it_is = store.facts.plan, store.history, model.whole_seconds({})
    best = min(map(model.whole_seconds, [{}, *points(plan)]))
    answer = verdict.params if verdict.name == "improved" else {}
    ahead = forecast(Ranking(plan, history[:1]))
    spent = (len(history) - 1, sum(run.seconds for run in history[1:]))
    ranges = (ahead.runs, ahead.seconds) if ahead else ((0, 0), (0, 0))
    is_foretold = all(least <= each <= most for each, (least, most) in zip(spent, ranges, strict=True))
    gain = as_it_is / model.whole_seconds(answer)
    found = Outcome(seed, verdict.name, len(history), gain, as_it_is / best, is_foretold)
    if verbose:
        print(found, model, ahead, sep="\n")
        for run in history:
            print(" ", run.role, run.reason or "", run.shown_value, f"{run.seconds:.0f} s", run.params)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--noise", type=float, default=0.02, help="between runs of one job")
    parser.add_argument("-v", "--verbose", action="store_true")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.jobs)
    found = [outcome(seed, options.noise, options.verbose) for seed in seeds]
    healthy = [each for each in found if each.possible < 1.05]
    marks = Marks()
    marks.at_most("Runs in a study", fmean(each.runs for each in found), 4.5, "{:.1f}")
    marks.at_least("Speed, of the best", fmean(each.gain / each.possible for each in found), 0.98)
    is_quick = (each.verdict == "no-gain" and each.runs <= 3 for each in healthy)
    marks.at_least(f"Of {len(healthy)} healthy jobs, no-gain in three runs", fmean(is_quick), 0.85)
    marks.at_most(
        "False improved", fmean(each.verdict == "improved" and each.gain < 1.02 for each in found), 0.02
    )
    marks.at_least("Within the forecast", fmean(each.is_foretold for each in found), 0.8)
    return marks.has_missed


if __name__ == "__main__":
    sys.exit(main())
