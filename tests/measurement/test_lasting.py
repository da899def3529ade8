"""The pace that a long run keeps up."""

import numpy as np
import pytest

from kubectl_zentune.measurement.pace.lasting import lasting_pace
from kubectl_zentune.measurement.steady.track import Track
from kubectl_zentune.measurement.steady.window import Level
from kubectl_zentune.model.events import Milestone


def lasting(extra, steps=400, total=None, early=()):
    """Of steps that take 0.25 s, plus `extra(step)`."""
    work = np.arange(1.0, steps + 1)
    seconds = np.cumsum([0.25 + extra(step) for step in work])
    return lasting_pace(Track(work, seconds, seconds), Level(4.0, 0.0, (1.0, 11.0)), total, early)


@pytest.mark.parametrize(
    ("extra", "slowdown", "is_settled"),
    [
        (lambda step: 0, 1, True),
        (lambda step: 25 * (step % 150 == 0), 1 + 25 / 37.5, True),
        (lambda step: 25 * (step == 300), 1 + 25 / 75, False),
        (lambda step: 25 * (step == 100), 1, True),
        (lambda step: 0.25 * (step > 100), 2, True),
        (lambda step: 0.25 * (step > 340), 2, False),
    ],
    ids=["even", "periodic", "once, late", "once, long ago", "slower", "slower at the end"],
)
def test_the_rest_goes_as_the_end_did_with_the_stalls_that_repeat(extra, slowdown, is_settled):
    found = lasting(extra)
    assert (found.slowdown, found.is_settled) == (pytest.approx(slowdown, rel=0.03), is_settled)


def test_an_evaluation_that_was_brought_forward_counts_as_often_as_it_really_comes():
    early = [Milestone("job", "pod", 200 * 0.25 + 50, "evaluation", 50.25, every=2000)]
    found = lasting(lambda step: 50 * (step == 200), early=early)
    assert (found.slowdown, found.is_settled) == (pytest.approx(1.1, rel=0.01), True)
