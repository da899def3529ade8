"""How often `improved` is false of the whole run, and what finding that out costs, in simulated time.

    python -m benchmarks.whole_job [--jobs 200] [--first-seed 0]

The jobs of `simulation/traps.py` are played as their logs, through the shipped reader and study loop, with no
probe and no objective named. A trap begins to show within the first 85 s of its training: what comes after
the long run, no study sees.

False improved: the share of all studies that end `improved` with a setting whose whole run, without noise, is
    less than 2% faster, or does not end, or learns nothing.
True gains confirmed: of the jobs with a setting of 1.2x or more, the share that end truly `improved`.
Added cost: the run time of long runs past their first window, and of all runs spent on winners that fell.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean, median

from benchmarks.simulation.traps import MEMORY_LIMIT, draw_job
from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.study.confirmation.candidates import falls
from tests.support.builders import pytorchjob
from tests.support.simulated import simulated_loop, simulated_store

NAMES = "abc"


def study(job, seed):
    settings = dict(zip(NAMES, job.settings, strict=False))
    plan = Plan((parse_knob("env", f"X={','.join(settings)}"),), sampler="grid", seed=seed)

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
    fallen = {fall.winner.number for fall in falls(store.facts.plan, store.history)}
    added, is_for_fallen = 0.0, False
    for record in store.history:
        if record.repeats is not None:
            is_for_fallen = record.repeats in fallen
        if is_for_fallen:
            added += record.seconds
        elif record.long_run and record.window:
            added += record.seconds - record.window[1]
    return added


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    false, confirmed, errors, spent, added, hour_shares = Counter(), [], [], [], [], []
    for seed in range(options.first_seed, options.first_seed + options.jobs):
        job = draw_job(random.Random(seed))
        store, verdict, winner = study(job, seed)
        truth = job.speedup(winner) if winner else 0.0
        kinds = [setting.kind for setting in job.settings]
        if winner and truth < 1.02:
            false["neighbour" if job.has_neighbour else winner.kind] += 1
            print(f"job {seed} ({job.base.form}): falsely improved with '{winner.kind}'", flush=True)
        elif winner:
            errors.append(abs(verdict.speedup / truth - 1))
        best = max(map(job.speedup, job.settings))
        if best >= 1.2:
            confirmed.append(truth >= 1.02)
            if truth < 1.02:
                print(f"job {seed} ({job.base.form}; {kinds}): {best:.2f}x ended {verdict.name}", flush=True)
        spent.append(sum(record.seconds for record in store.history))
        added.append(added_seconds(store))
        if job.base.whole_seconds() > 3000 and set(kinds) == {"gain", "nothing"}:
            hour_shares.append(spent[-1] / job.base.whole_seconds())

    false_share, found = false.total() / options.jobs, fmean(confirmed)
    print(f"\nFalse improved: {false_share:.1%} of {options.jobs} (target at most 3%) {dict(false)}")
    print(f"True gains confirmed: {found:.1%} of {len(confirmed)} (target 90%)")
    print(
        f"Speed-ups within 10% of whole runs: {fmean(error <= 0.1 for error in errors):.1%} of {len(errors)}"
    )
    print(f"A study takes {fmean(spent):.0f} s on average, of which {fmean(added):.0f} s are added cost")
    if hour_shares:
        figures = f"{median(hour_shares):.1%} in the median, {max(hour_shares):.1%} at most"
        print(
            f"An hour-long job with a gain and no trap costs {figures}, of one run ({len(hour_shares)} jobs)"
        )
    return false_share > 0.03 or found < 0.9


if __name__ == "__main__":
    sys.exit(main())
