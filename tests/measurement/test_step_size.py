"""Packed samples count by their real tokens."""

import pytest

from kubectl_zentune.measurement.pace.step_size import step_size
from kubectl_zentune.model.work import Timing

UNPACKED = Timing(30, total_steps=250, step_seconds=0.4, step_samples=8, sample_tokens=50)


@pytest.mark.parametrize(
    ("tokens", "size"), [(240, 5), (125, 2.5), (55, 1), (None, 1)], ids=["all", "half", "noise", "unseen"]
)
def test_fewer_and_faster_steps_hold_as_much_work_as_their_tokens_show(tokens, size):
    packed = Timing(30, total_steps=50, step_seconds=0.3, step_samples=8, sample_tokens=tokens)
    assert step_size(packed, UNPACKED, True, None) == size
