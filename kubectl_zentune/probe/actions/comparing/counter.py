"""What a limit such as `max_steps` counts: updates in one program, and batches in the next.

The variables on the lines that name such a limit are read after each of the first updates.
"""

from __future__ import annotations

import linecache
import re
from typing import Any

from kubectl_zentune.probe.actions.comparing import bounds
from kubectl_zentune.probe.hooks import callers, variables_of
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.protocol import COMPARED_UPDATES, STEP_LIMIT

_readings: list[dict[Any, int]] = []
_limits: list[tuple[int, list[list[int]]]] = []  # by update: the backward passes so far, and `bounds.read`


def stepped(_optimizer: Any) -> None:
    if loop.steps > COMPARED_UPDATES:
        return
    values = {}
    _limits.append((loop.backwards, []))
    for frame in callers():
        code = frame.f_code
        if "-packages/" not in code.co_filename:
            _limits[-1][1].extend(bounds.read(frame))
            lines = linecache.getlines(code.co_filename)
            limits = " ".join(line for line in lines if re.match(rf"(?i)[^%#]*\b{STEP_LIMIT}\b[^%]*$", line))
            for name, value in variables_of(frame, re.findall(r"\w+", limits)).items():
                if type(value) is int:
                    values[code, name] = value
    _readings.append(values)


def growth() -> int | None:
    """By how much those variables grow with each update. None unless all that grow agree."""
    pairs = zip(_readings, _readings[1:])
    steps = {new[key] - old[key] for old, new in pairs for key in old.keys() & new.keys()} - {0}
    return steps.pop() if len(steps) == 1 and min(steps) > 0 else None


def batch_bounds() -> list[int]:
    """The fixed numbers that a count of batches has yet to reach."""
    found = set()
    for (before, olds), (passes, news) in zip(_limits[-2:], _limits[-2:][1:]):
        for pairs in (list(zip(old, new)) for old, new in zip(olds, news)):
            counts = [new for old, new in pairs if new - old == passes - before]
            found |= {new for old, new in pairs if counts and old == new > counts[0]}
    return sorted(found)
