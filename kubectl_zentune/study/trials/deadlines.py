"""The limit that the cluster itself puts on a trial, for when no process follows it any more."""

from __future__ import annotations

import math

from kubectl_zentune.model.plan import Plan

_LEAST_START_SECONDS = 45.0
_LONGEST = 2**31 - 1  # the API refuses more


def cluster_deadline(plan: Plan, spent: float = 0.0, longest_start: float = 0.0) -> int:
    """Seconds: as long as the study would let the trial run, and time to start.

    The cluster's clock also counts an image pull and init containers. Allowing the whole start timeout for
    them would let a trial of seconds stay for half an hour, so the allowance follows the starts seen so far.
    """
    run = min(plan.timeout_per_trial, max((plan.budget or math.inf) - spent, 0.0))
    start = min(plan.start_timeout, max(_LEAST_START_SECONDS, run, 2 * longest_start))
    return math.ceil(min(run + start, _LONGEST))
