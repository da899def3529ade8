"""Jobs that test the verdict: some with nothing to gain, and a short one with much."""

from dataclasses import replace

from benchmarks.simulation.jobs import Job, Landscape
from benchmarks.simulation.shared_shapes import SHARED_SHAPES

_FLAT = Landscape(
    {"a": [1, 2, 4, 8], "b": [0, 1, 2, 3, 4]}, {"a": 2, "b": 1}, lambda _: 0.01, 20, 6400, 200, 0.04, 0.08
)

NOTHING_TO_GAIN = {
    "flat, 1% noise": Job(replace(_FLAT, run_noise=0.01)),
    "flat, 10% noise": Job(replace(_FLAT, run_noise=0.1)),
    "flat, 20% noise": Job(replace(_FLAT, run_noise=0.2)),
    "flat, first run 2x slower": Job(_FLAT, cold=2.0),
}
if SHARED_SHAPES:
    NOTHING_TO_GAIN["already_tuned"] = Job(SHARED_SHAPES["already_tuned"])


def _one_core(p):
    return (1 + 0.33 * (p["threads"] - 1) + 0.05 * p["workers"]) / 3840


# Twelve lines in one to four seconds, 15% noise between runs, and 3.5x to gain.
SHORT = Job(
    Landscape(
        {"threads": list(range(1, 9)), "workers": list(range(5))},
        {"threads": 8, "workers": 4},
        _one_core, 2, 3840, 60, 0.15, 0.4,
    ),
    log_every=5,
)  # fmt: skip
