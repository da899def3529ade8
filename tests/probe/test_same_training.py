"""What the probe shows of real training, and what the host makes of it."""

from dataclasses import replace
from pathlib import Path

import pytest

from kubectl_zentune.measurement import same_training
from kubectl_zentune.model.events import Trained
from kubectl_zentune.model.training import Draws, Updates
from kubectl_zentune.model.trial import Measured
from kubectl_zentune.model.work import Timing
from tests.probe.running import reported, run_probed
from tests.support.paths import TORCH_PYTHON

pytestmark = pytest.mark.pytorch

SAME = (True, True, True)
# Samples, gradients and work, against the run that is named before the comma.
FOUND = {
    "plain, split": SAME,
    "plain, split and workers": SAME,
    "plain, persistent workers": SAME,
    "crops, workers": SAME,
    "crops, workers with one seed": (False, True, True),
    "plain, recomputed": SAME,
    "plain, fused": SAME,
    "plain, another rate": (True, False, True),
    "plain, bf16": (True, False, True),
    "negatives, split": (True, False, True),
    "batch norm, split": (True, False, True),
    "noise, split": (True, None, True),
    "noise, workers": SAME,
    "off by one, split": (True, True, None),
    "off by one with negatives, split": (True, False, None),
    "off by one with batch norm, split": (True, False, None),
    "off by one and undivided, split": (True, False, None),
    "off by one and forgetful, split": (True, False, None),
    "no loader, split": (None, True, None),
    "no loader and negatives, split": (None, None, None),
    "no loader and repeats, split": (None, None, None),
    "own generator, workers": (False, False, True),
    "own generator, one worker": (False, True, True),
    "epochs, persistent workers": (False, True, True),
    "stream, shared out": SAME,
    "stream, only seeded": (None, False, False),  # each worker makes a whole epoch
    "counts updates, split": SAME,
    "counts batches, split": (True, True, False),
    "whole epochs, split": SAME,
    "short epochs, split": (True, True, False),
    "ddp, split and workers": SAME,
    "ddp, another loss": (True, False, True),
    "llama, split": SAME,
    "gpt-2, split": SAME,
    "t5, split": (True, False, True),
}


def measured(log):
    report = reported(log.read_bytes())
    assert not report.errors, log.name
    seen, last = [each.seen for each in report.events if isinstance(each, Trained)], report.progress[-1]
    size = last.samples and last.samples / last.steps
    return Measured(
        timings={"probe": Timing(last.steps, last.total_steps, step_samples=size)},
        updates=[each for each in seen if isinstance(each, Updates)],
        draws=[None, *(each for each in seen if isinstance(each, Draws))][-1],
    )


def compared(own, base):
    found = (
        same_training.samples(own.draws, base.draws, []),
        same_training.gradients(own, base, may_round_more=False),
        same_training.work(own, base),
    )
    return tuple(each.is_same for each in found)


@pytest.mark.timeout(300)
def test_harmless_changes_are_told_from_harmful_ones(tmp_path):
    """One test, since importing the libraries takes longer than all of the runs."""
    python, program = TORCH_PYTHON, Path(__file__).with_name("twins.py")
    done = run_probed(tmp_path, python, program, tmp_path, settings={"compare": True})
    assert done.returncode == 0, done.stderr
    runs = {name: measured(tmp_path / name) for each in FOUND for name in (each, each.partition(",")[0])}
    assert {name: compared(runs[name], runs[name.partition(",")[0]]) for name in FOUND} == FOUND
    assert same_training.gradients(runs["plain, bf16"], runs["plain"], may_round_more=True).is_same
    early, late = (replace(runs["plain"], timings={"probe": Timing(9, step_samples=n)}) for n in (16, 64))
    assert compared(late, early) == SAME  # as where a warm-up makes updates grow
    assert len(runs["ddp"].updates) == 2
    first_timed = reported((tmp_path / "llama").read_bytes()).progress[0]
    assert first_timed.steps == len(runs["llama"].updates[0].sums)
