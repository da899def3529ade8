"""How long a whole run spends on compiling again, from how often its first steps needed none.

Steps are taken to draw their shapes from a set of unknown size, and to compile each shape once.
"""

from __future__ import annotations

import numpy as np

from kubectl_zentune.model.events import Progress

ENOUGH_REPEATS = 20  # steps that compiled nothing; the number of shapes is then known to about a fifth
_SIZES = np.geomspace(1, 1e9, 400)


def whole_run_seconds(progress: Progress) -> float:
    if not (progress.compiled_steps and progress.total_steps):
        return 0.0
    lengths = (progress.steps - 1, progress.total_steps)
    seen, whole = (-_SIZES * np.expm1(-steps / _SIZES) for steps in lengths)  # shapes met, by the set's size
    shapes = max(float(np.interp(progress.compiled_steps, seen, whole)), progress.compiled_steps)
    return progress.compile_seconds * shapes / progress.compiled_steps


def is_unknown(progress: Progress) -> bool:
    return progress.compiled_steps > 1 and progress.steps - progress.compiled_steps < ENOUGH_REPEATS
