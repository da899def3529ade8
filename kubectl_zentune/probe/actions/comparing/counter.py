"""What a limit such as `max_steps` counts: updates in one program, and batches in the next.

The variables on the lines that name such a limit are read after each of the first updates.
"""

from __future__ import annotations

import linecache
import re
import sys
from typing import Any

from kubectl_zentune.probe.hooks import caller
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.protocol import COMPARED_UPDATES, STEP_LIMIT

_ONLY_THE_FRAMES = 3  # references to its variables' snapshot: its own, the reader's, and the count's argument

_readings: list[dict[Any, int]] = []


def stepped(_optimizer: Any) -> None:
    if loop.steps > COMPARED_UPDATES:
        return
    frame, values = caller(), {}
    while frame:
        code = frame.f_code
        if "-packages/" not in code.co_filename:
            lines = linecache.getlines(code.co_filename)
            limits = " ".join(line for line in lines if re.match(rf"(?i)[^%#]*\b{STEP_LIMIT}\b[^%]*$", line))
            variables = frame.f_locals
            for name in re.findall(r"\w+", limits):
                if type(variables.get(name)) is int:
                    values[code, name] = variables[name]
            if type(variables) is dict and sys.getrefcount(variables) == _ONLY_THE_FRAMES:
                variables.clear()  # before Python 3.13, it would keep this step's tensors alive
            del variables
        frame = frame.f_back
    _readings.append(values)


def growth() -> int | None:
    """By how much those variables grow with each update. None unless all that grow agree."""
    pairs = zip(_readings, _readings[1:])
    steps = {new[key] - old[key] for old, new in pairs for key in old.keys() & new.keys()} - {0}
    return steps.pop() if len(steps) == 1 and min(steps) > 0 else None
