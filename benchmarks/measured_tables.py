"""Trials of the shipped study loop on throughput that others measured, beside two rivals, in simulated time.

    python -m benchmarks.measured_tables FOLDER [--seeds 10] [--only PATTERN ...] [--gpu-memory GB]

Each CSV file in FOLDER is a table: a column for each knob, `throughput` (empty for a run that failed), and
perhaps `peak_memory_gb`. Only its rows are allowed. The knobs reach the study as a user's would, by their
names, with constraints. This tests the choice of points, and not the window: a trial prints one steady speed.

A study starts from a random row that ran and is at least 10% behind the best. Each run has 2% noise, and a
failed one is out of memory. With --gpu-memory, a run also reports its peak and that size, as the probe does.

Trials: until the answer is first within 5% of the best row, with the baseline and without confirmation. A
    miss counts as 60. The mean is geometric, over all studies.
Failed: the share of the first ten trials, the baseline among them.
By default: the share of our studies that get there before they end by themselves.
"""

import argparse
import sys
from functools import partial
from pathlib import Path
from statistics import fmean, geometric_mean

import optuna

from benchmarks.marks import Marks
from benchmarks.simulation import replay
from benchmarks.simulation.tables import Table

OURS, OPTUNA = "auto", "Optuna's default"
AIM = 2.5
LEAST_RATIO, LEAST_FOUND, MOST_FAILED = 2.4, 0.95, 0.17  # for the tables that were set aside


def trials(studies):
    return geometric_mean(study.found_at or replay.MOST_TRIALS for _, study in studies)


def found_by(count, studies):
    return fmean(study.found_at is not None and study.found_at <= count for _, study in studies)


def failed(studies):
    return fmean(not table.throughput[row] for table, study in studies for row in study.rows[: replay.FIRST])


def summarise(studies):
    """Prints the figures, and returns whether they pass."""
    print(f"\n{'':18} trials  by 10  by 30  failed")
    for name, own in studies.items():
        shares = f"{found_by(10, own):6.0%} {found_by(30, own):6.0%} {failed(own):7.1%}"
        print(f"{name:18} {trials(own):6.1f} {shares}")
    ours = studies[OURS]
    print(f"By default: {fmean(bool(study.found_at) and not study.gave_up for _, study in ours):.0%}\n")
    ratio = trials(studies[OPTUNA]) / trials(ours)
    marks = Marks()
    marks.at_least(f"Times fewer trials than {OPTUNA} (the aim is {AIM}x)", ratio, LEAST_RATIO, "{:.2f}x")
    marks.at_least("Within 5% by 30 trials", found_by(30, ours), LEAST_FOUND)
    marks.at_most("Failed, of the first ten", failed(ours), MOST_FAILED)
    return not marks.has_missed


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--only", nargs="+", default=["*"], metavar="PATTERN", help="like 'zeus-*'")
    parser.add_argument("--gpu-memory", type=float, metavar="GB")
    options = parser.parse_args()
    paths = sorted({path for pattern in options.only for path in options.folder.glob(f"{pattern}.csv")})
    if not paths:
        parser.error(f"{options.folder} has no such .csv file.")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    tuners = {
        OURS: partial(replay.zentune, gpu_memory=options.gpu_memory),
        OPTUNA: replay.default_sampler,
        "Nearest neighbour": replay.neighbours,
    }
    studies = {name: [] for name in tuners}
    print(f"{'Trials, by 30, failed':26}", *(f"{name:>18}" for name in tuners))
    for table in map(Table.read, paths):
        if not table.starts:
            print(f"{table.name:26} left out: no row is 10% behind the best")
            continue
        cells = []
        for name, tuner in tuners.items():
            own = [(table, tuner(table, seed)) for seed in range(options.seeds)]
            studies[name] += own
            cells.append(f"{trials(own):8.1f} {found_by(30, own):4.0%} {failed(own):4.0%}")
        print(f"{table.name:26}", *cells, flush=True)
    return not (studies[OURS] and summarise(studies))


if __name__ == "__main__":
    sys.exit(main())
