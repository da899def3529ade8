"""Cluster time and trials of the shipped study loop against Optuna's default sampler, in simulated time.

    python -m benchmarks.search [--seeds 3] [--first-seed 0] [--only cost|trials|shapes|verdict|suggestion]

The rival runs every trial in full and answers with its best run. It pays for no baseline and no confirmation.
Our studies use the default options. Every run pays its start-up, also one that runs out of memory.

Success: the answer's noise-free speed is within 5% of the best point's. Our answer is `best.params`, so
    `no-gain` answers with the job as it is.
Cluster time at equal success: the rival gets the fewest trials, the same for all models, with which it
    succeeds as often as our whole studies do. The figure is the geometric mean over models of its mean
    seconds over ours. "Matched by model" lets it choose that number for each model, with hindsight.
    It gets at most 100 trials; `>` marks a figure where it was still behind.
Trials to get within 5%: the mean number of runs until the answer first succeeds, the baseline and failed runs
    included, at most 60 on both sides; the geometric mean over models of the ratio. Confirmation follows the
    search and changes no point, so it is shown as a second figure.
False claims: the share of studies that end `improved` on jobs with less than 2% to gain.
A suggestion: the processor time of one `ask` by a new search, with 200 trials behind it.

The `cost` and `trials` parts run on the models in ../shared/search. Without that folder they run on the
practice shapes, and are held to no mark, since the marks were set for the other models and the default seeds.
"""

import argparse
import random
import sys
from collections import Counter
from functools import cache
from itertools import accumulate
from statistics import fmean, geometric_mean

from benchmarks.simulation.jobs import Job
from benchmarks.simulation.new_shapes import NEW_SHAPES
from benchmarks.simulation.practice_shapes import PRACTICE_SHAPES
from benchmarks.simulation.shared_shapes import SHARED_SHAPES, SOURCE
from benchmarks.simulation.special_jobs import NOTHING_TO_GAIN, SHORT
from benchmarks.simulation.tuners import LOSS, RUN_TIME, SPEED, default_sampler, suggestion_seconds, zentune

RIVAL_TRIALS = 100
MOST_TRIALS = 60
JOBS = {name: Job(model) for name, model in (SHARED_SHAPES | PRACTICE_SHAPES | NEW_SHAPES).items()}
MAIN_SHAPES = SHARED_SHAPES or PRACTICE_SHAPES

misses = []


@cache
def study(job, seed, objective, **options):
    """A study in which no run reached its end would go the same way on a longer job, so it is not redone."""
    if job.shorter:
        same = study(job.shorter, seed, objective, **options)
        if all(record.measured.cut_short or record.state == "failed" for record in same.history):
            return same
    return zentune(job, seed, objective, **options)


def check(label, figure, is_met, target, is_judged=True):
    if not is_judged:
        print(f"     {label}: {figure} (no mark on these models)\n", flush=True)
        return
    print(f"{'ok  ' if is_met else 'MISS'} {label}: {figure} (mark {target})\n", flush=True)
    if not is_met:
        misses.append(label)


@cache
def rival(name, seed):
    """A longer job keeps the order of its runs, which is all that the sampler reads, so one trace serves."""
    return default_sampler(JOBS[name], seed, RIVAL_TRIALS if name in MAIN_SHAPES else MOST_TRIALS)


def rival_curves(name, job, seeds):
    """Its share of successes and its mean seconds, after each trial."""
    rng, traces = random.Random(name), [rival(name, seed) for seed in seeds]
    steps = list(zip(*traces, strict=True))
    seconds = (
        fmean(job.run(params, rng, prints_speed=False).seconds for params, _ in step) for step in steps
    )
    return [fmean(near for _, near in step) for step in steps], list(accumulate(seconds))


def first_to_reach(shares, wanted):
    """The index, and a mark if it was never reached."""
    index = next((i for i, share in enumerate(shares) if share >= wanted - 1e-9), None)
    return (len(shares) - 1, ">") if index is None else (index, "")


def cluster_time(label, jobs, objective, seeds, target):
    print(f"{label}\n{'model':18} success  trials  confirm  seconds | rival: trials  seconds  ratio")
    rows, matched = [], []
    for name, job in jobs.items():
        studies = [study(job, seed, objective) for seed in seeds]
        success = fmean(job.is_near_best(s.verdict.params) for s in studies)
        seconds = fmean(s.seconds for s in studies)
        shares, costs = rival_curves(name, job, seeds)
        index, mark = first_to_reach(shares, success)
        rows.append((success, seconds, shares, costs))
        matched.append(costs[index] / seconds)
        trials, confirm = (fmean(s.runs(role) for s in studies) for role in ("search", "confirm"))
        print(
            f"{name:18} {success:7.0%} {trials:7.1f} {confirm:8.1f} {seconds:8.0f} | "
            f"{mark + str(index + 1):>13} {costs[index]:8.0f} {matched[-1]:6.1f}",
            flush=True,
        )
    success = fmean(row[0] for row in rows)
    index, mark = first_to_reach([fmean(s) for s in zip(*(row[2] for row in rows), strict=True)], success)
    ratio = geometric_mean(costs[index] / seconds for _, seconds, _, costs in rows)
    figure = (
        f"{mark}{ratio:.1f}x less at {success:.0%} success, against {mark}{index + 1} trials; "
        f"{geometric_mean(matched):.1f}x matched by model"
    )
    print(where_time_goes([study(job, seed, objective) for job in jobs.values() for seed in seeds]))
    check(label, figure, ratio >= target, f"{target}x", bool(SHARED_SHAPES))
    return success


def where_time_goes(studies):
    shares = Counter()
    for each in studies:
        for record in each.history:
            shares[record.reason or record.role] += record.seconds / each.seconds / len(studies)
    return "Our time goes to: " + ", ".join(f"{name} {share:.0%}" for name, share in shares.most_common())


def runs_until_near(job, seed):
    """A study that stops short of the best is run again, along the same path, with more trials."""
    for options in ({}, {"n_trials": MOST_TRIALS - 1, "confirm": 0}):
        for count, answer in enumerate(study(job, seed, SPEED, **options).answers(), 1):
            if job.is_near_best(answer):
                return count
    return MOST_TRIALS


def trials_needed(label, names, seeds, target, is_judged=True):
    print(f"{label}\n{'model':18}   ours  rival  ratio  success")
    ratios, with_confirmation = [], []
    for name in names:
        job = JOBS[name]
        ours = fmean(runs_until_near(job, seed) for seed in seeds)
        traces = ([near for _, near in rival(name, seed)[:MOST_TRIALS]] for seed in seeds)
        theirs = fmean(first_to_reach(trace, 1)[0] + 1 for trace in traces)
        studies = [study(job, seed, SPEED) for seed in seeds]
        ratios.append(theirs / ours)
        with_confirmation.append(theirs / (ours + fmean(s.runs("confirm") for s in studies)))
        success = fmean(job.is_near_best(s.verdict.params) for s in studies)
        print(f"{name:18} {ours:6.1f} {theirs:6.1f} {ratios[-1]:6.1f} {success:8.0%}", flush=True)
    ratio = geometric_mean(ratios)
    figure = f"{ratio:.2f}x fewer; {geometric_mean(with_confirmation):.2f}x with confirmation runs added"
    check(label, figure, ratio >= target, f"{target}x", is_judged)


def verdicts(seeds):
    many = range(2 * seeds.start, 2 * seeds.stop)
    print(f"Nothing to gain\n{'model':26} studies  improved  unconfirmed  no-gain  confirm")
    claims = []
    for name, job in NOTHING_TO_GAIN.items():
        studies = [study(job, s, SPEED) for s in seeds] + [zentune(job, s, RUN_TIME) for s in many]
        names = [s.verdict.name for s in studies]
        improved, unconfirmed, no_gain = (
            names.count(n) / len(names) for n in ("improved", "unconfirmed", "no-gain")
        )
        confirm = fmean(s.runs("confirm") for s in studies)
        print(
            f"{name:26} {len(names):7} {improved:9.1%} {unconfirmed:12.0%} {no_gain:8.0%} {confirm:8.1f}",
            flush=True,
        )
        claims.append(improved)
    check(
        "False claims",
        f"{fmean(claims):.1%}; {max(claims):.1%} on the worst model",
        fmean(claims) <= 0.03,
        "3%",
    )

    studies = [zentune(SHORT, s, objective, n_trials=10) for s in many for objective in (SPEED, RUN_TIME)]
    share = fmean(s.verdict.name == "improved" for s in studies)
    confirm = fmean(s.runs("confirm") for s in studies)
    figure = f"{share:.1%} of {len(studies)}, with {confirm:.1f} confirmation runs"
    check("A short, noisy job ends improved", figure, share >= 0.97, "97%")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", choices=["cost", "trials", "shapes", "verdict", "suggestion"])
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    if not SHARED_SHAPES:
        print(f"Left out: the models of {SOURCE}, which is not there.")
        print("`cost` and `trials` run on the practice shapes instead, and `verdict` lacks already_tuned.\n")
    if options.only in (None, "cost"):
        jobs = {name: JOBS[name] for name in MAIN_SHAPES}
        success = cluster_time("Cluster time", jobs, SPEED, seeds, 15)
        check("Studies within 5% by 30 trials", f"{success:.0%}", success >= 0.85, "85%", bool(SHARED_SHAPES))
        hour_long = {name: job.lasting(3600) for name, job in jobs.items()}
        cluster_time("Cluster time, one-hour jobs", hour_long, SPEED, seeds, 55)
        cluster_time("Cluster time, no per-step signal", jobs, RUN_TIME, seeds, 2)
    if options.only in (None, "trials"):
        trials_needed("Trials to get within 5%", MAIN_SHAPES, seeds, 2.5, bool(SHARED_SHAPES))
    if options.only in (None, "shapes"):
        trials_needed("Trials to get within 5%, new shapes", NEW_SHAPES, seeds, 1.5)
        trials_needed("Trials to get within 5%, practice shapes", PRACTICE_SHAPES, seeds, 1)
    if options.only in (None, "verdict"):
        verdicts(seeds)
    if options.only in (None, "suggestion"):
        job = JOBS.get("mixed_stack") or max(JOBS.values(), key=lambda each: len(each.model.space))
        seconds = max(suggestion_seconds(job, 200, objective) for objective in (SPEED, LOSS))
        check("A suggestion at 200 trials", f"{seconds:.2f} s", seconds < 0.5, "0.5 s")
    return bool(misses)


if __name__ == "__main__":
    sys.exit(main())
