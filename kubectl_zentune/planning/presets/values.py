"""The values that a preset tries at a place. An empty list leaves the place alone."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence

from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.planning.presets.job_traits import JobTraits, Place

Values = Callable[[JobTraits, Place], Sequence[int | str]]

ASSUMED_CORES = 8  # with no CPU limit or request
MOST_WORKERS = 16  # each one copies the data set's index, so more mostly costs memory
BATCH_REACH = 8  # a batch this many times larger or smaller than today's is not worth a trial


def fixed(*values: int | str) -> Values:
    return lambda _traits, _place: values


def _doublings(top: int) -> list[int]:
    return [*(2**power for power in range(top.bit_length())), top]


def threads(traits: JobTraits, _place: Place) -> list[int]:
    return _doublings(traits.cores or ASSUMED_CORES)


def loader_workers(traits: JobTraits, place: Place) -> list[int]:
    if place.text == "" or re.search(r"(^|[._-])(val|valid|validation|test|eval)([._-]|$)", place.name):
        return []
    # A DataLoader refuses prefetching or persistent workers with no worker. A GPU needs one to stay fed.
    needs_one = traits.gpus or traits.options(r"\w*(prefetch_factor|persistent_workers)")
    most = min(max(2 * (traits.cores or ASSUMED_CORES // 2), 2), MOST_WORKERS)
    return _doublings(most) if needs_one else [0, *_doublings(most)]


def booleans(_traits: JobTraits, place: Place) -> list[str]:
    """Both Booleans, in the spelling that the job uses."""
    if place.text in ("true", "false", None):
        return ["true", "false"]
    if place.text in ("True", "False"):
        return ["True", "False"]
    return []


def switch(_traits: JobTraits, place: Place) -> list[str]:
    """Only for a bare flag: argparse's `type=bool` reads the word `False` as true."""
    return ["false", "true"] if place.text == "" else []


def allocator(_traits: JobTraits, place: Place) -> list[str]:
    settings = [part for part in (place.text or "").split(",") if part]
    if any(part.startswith("backend:") or "$" in part for part in settings):
        return []  # only the native allocator has segments
    others = [part for part in settings if not part.startswith("expandable_segments:")]
    return [",".join([*others, f"expandable_segments:{state}"]) for state in (True, False)]


def _divisors_near(total: int, present: int) -> list[int]:
    reach = range(math.ceil(present / BATCH_REACH), min(total, present * BATCH_REACH, 1 << 16) + 1)
    return [size for size in reach if total % size == 0]


def trainer_batch(traits: JobTraits) -> int | None:
    """The samples that one device of a Hugging Face Trainer sees in an optimizer step."""
    size, steps = (
        traits.number("per_device_train_batch_size"),
        traits.number("gradient_accumulation_steps", 1),
    )
    # A DeepSpeed config may repeat both numbers, and the Trainer refuses a mismatch.
    is_pinned = traits.options("deepspeed|auto_find_batch_size")
    return size * steps if size and steps and not is_pinned else None


def device_batches(traits: JobTraits, _place: Place) -> list[int]:
    total, present = trainer_batch(traits), traits.number("per_device_train_batch_size")
    return _divisors_near(total, present) if total and present else []


def accumulation_steps(traits: JobTraits, place: Place) -> list[int]:
    return [(trainer_batch(traits) or 0) // size for size in device_batches(traits, place)]


def micro_batches(traits: JobTraits, place: Place) -> list[int]:
    """Megatron needs the global batch to be a multiple of the micro-batch times the data-parallel size."""
    total, present = traits.number("global_batch_size"), place.number
    if not total or not present or traits.options("rampup_batch_size"):
        return []
    splits = ("tensor_model_parallel_size", "pipeline_model_parallel_size", "context_parallel_size")
    # A Hydra program keeps the sizes that are not given in a file that we cannot see.
    default = None if KNOB_KINDS[place.kind].overrides_config else 1
    sizes = [traits.number(name, default) for name in splits]
    copies = max(traits.nodes * traits.processes // math.prod(size or 1 for size in sizes), 1)
    if traits.options(r"\w*virtual\w*"):  # an interleaved schedule needs whole rounds of the pipeline
        copies *= sizes[1] or 1
    share = total // copies if total % (copies * present) == 0 else present
    return _divisors_near(share, present)


def recomputed_layers(traits: JobTraits, place: Place) -> list[int]:
    layers, stages = traits.number("num_layers"), traits.number("pipeline_model_parallel_size", 1)
    if not layers or not stages or traits.options(r"\w*virtual\w*"):
        return _doublings(place.number or 1)
    per_stage = max(layers // stages, 1)
    return [count for count in _doublings(per_stage) if per_stage % count == 0]
