"""How many updates a run has, by the program's own options, or else by its config files."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping

from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.profile import Inspection
from kubectl_zentune.model.units import quantity
from kubectl_zentune.probe.protocol import STEP_LIMIT

_EPOCHS = re.compile(r"((n|num|max|total|train)_)*epochs")
_STEPS = re.compile(STEP_LIMIT)
# Without such a word, steps and iterations may be a diffusion model's, a solver's or a rollout's.
_OF_THE_RUN = re.compile(r"(\w+_)?(max|total|train|training)_\w+")
_TRAINING_SECTION = re.compile(r"train(ing|er)?|solver|run")
_TOP_SECTION = re.compile(r"(hparams|hyperparameters)?")

Counts = Mapping[str, float]


def counts_in_files(view: ProgramView) -> Counts:
    """The epochs and steps in its config files. None if the command or two files may say otherwise."""
    if any(_is_count(name) for name in (*view.flags, *view.args, *view.env)):
        return {}
    found = [
        (key, quantity(text or ""))
        for values in view.files.values()
        for key, text in values.items()
        if _is_count(key) and _may_be_the_runs(key)
    ]
    is_clear = len(dict(found)) == len(found)
    return {key: float(count) for key, count in found if is_clear and count is not None}


def total_steps(
    inspection: Inspection, batches_a_step: int, in_files: Counts, counts_a_step: int | None = None
) -> int | None:
    """None wherever the settings can be read in two ways. `counts_a_step` is of the program's own steps."""
    in_options = {
        key: float(option.value)
        for key, option in inspection.options.items()
        if _is_count(key) and isinstance(option.value, int | float) and not isinstance(option.value, bool)
    }
    counts = {key: count for key, count in (in_options or in_files).items() if count > 0}
    if any(map(_is_doubtful, counts)):
        return None
    counts = {key: count for key, count in counts.items() if _may_be_the_runs(key)}
    epochs, steps = _named(_EPOCHS, counts), _named(_STEPS, counts)
    batches = inspection.loader.batches if inspection.loader else None
    if len(epochs) > 1 or len(steps) > 1 or (steps and batches_a_step > 1 and not counts_a_step):
        return None  # under accumulation, a script's steps may be batches or updates
    steps = [(name, count / (counts_a_step or 1)) for name, count in steps]
    if not epochs:
        return math.ceil(steps[0][1]) if steps else None
    if batches is None:
        return None
    total = math.ceil(epochs[0][1] * math.ceil(batches / batches_a_step))
    if not steps:
        return total
    name, limit = steps[0]
    return min(total, math.ceil(limit)) if name.startswith("max_") else None


def _name_of(key: str) -> str:
    return key.rpartition(".")[2].lower().replace("-", "_")


def _section_of(key: str) -> str:
    return key.rpartition(".")[0].lower()


def _may_be_the_runs(key: str) -> bool:
    """Not so `diffusion.num_steps` or `warmup.epochs`."""
    return any(pattern.fullmatch(_section_of(key)) for pattern in (_TRAINING_SECTION, _TOP_SECTION))


def _is_doubtful(key: str) -> bool:
    """Whether its name and its section leave open what it counts, as in `num_steps` or `optim.max_steps`."""
    name, section = _name_of(key), _section_of(key)
    if _TOP_SECTION.fullmatch(section):
        return not (name == "steps" or _EPOCHS.fullmatch(name) or _OF_THE_RUN.fullmatch(name))
    return bool(_OF_THE_RUN.fullmatch(name)) and not _TRAINING_SECTION.fullmatch(section)


def _is_count(key: str) -> bool:
    return any(pattern.fullmatch(_name_of(key)) for pattern in (_EPOCHS, _STEPS))


def _named(pattern: re.Pattern[str], counts: Counts) -> list[tuple[str, float]]:
    named = ((_name_of(key), count) for key, count in counts.items())
    return [(name, count) for name, count in named if pattern.fullmatch(name)]
