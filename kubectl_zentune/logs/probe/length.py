"""How many updates a run has, by the program's own options."""

from __future__ import annotations

import math
import re

from kubectl_zentune.model.profile import Inspection

_EPOCHS = re.compile(r"((n|num|max|total|train)_)*epochs")
_STEPS = re.compile(r"((n|num|max|total|train|training)_)*(steps|iters|iterations)")


def total_steps(inspection: Inspection, batches_a_step: int) -> int | None:
    """None wherever the options can be read in two ways."""
    epochs, steps = _named(_EPOCHS, inspection), _named(_STEPS, inspection)
    batches = inspection.loader.batches if inspection.loader else None
    if len(epochs) > 1 or len(steps) > 1 or (steps and batches_a_step > 1):
        return None  # under accumulation, a script's steps may be batches or updates
    if not epochs:
        return math.ceil(steps[0][1]) if steps else None
    if batches is None:
        return None
    total = math.ceil(epochs[0][1] * math.ceil(batches / batches_a_step))
    if not steps:
        return total
    name, limit = steps[0]
    return min(total, math.ceil(limit)) if name.startswith("max_") else None


def _named(pattern: re.Pattern[str], inspection: Inspection) -> list[tuple[str, float]]:
    found = []
    for key, option in inspection.options.items():
        name = key.rpartition(".")[2].lower()
        is_count = isinstance(option.value, int | float) and not isinstance(option.value, bool)
        if pattern.fullmatch(name) and is_count and float(option.value or 0) > 0:
            found.append((name, float(option.value or 0)))
    return found
