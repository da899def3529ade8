"""What knobs may change besides speed: what is learned, the work in a step, the number of devices."""

from __future__ import annotations

import re
from collections.abc import Sequence

from kubectl_zentune.frameworks.pytorch import GLOBAL_BATCH, MICRO_BATCH
from kubectl_zentune.frameworks.table import framework_of
from kubectl_zentune.frameworks.traits import JobTraits, is_named
from kubectl_zentune.model.constraint import Constraint, identifier
from kubectl_zentune.model.guard import metrics_of
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import Knob
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.space import Params

_BATCH = re.compile(r"batch|accum|_(bs|bsz|mbs|gbs|gas)_")
_NOT_TRAINING = re.compile(r"_(eval|val|valid|test)_|norm")
_SEQUENCE = re.compile(r"seq(uence)?_?len|block_size|max_length|context_len|(image|img|crop)_size|resolution")
_PRECISION = re.compile(r"precision|dtype|quant|_(fp8|fp16|bf16|tf32|amp|half)_")
_RECIPE = re.compile(r"learning_rate|weight_decay|dropout|momentum|warmup|_(lr|optim|optimizer|epochs?)_")
_MODEL = re.compile(
    r"_(num|n)_((hidden|attention|kv)_)?(layers?|heads?|experts)_$|hidden_(size|dim)|_(d_model|n_embd)_"
    r"|_lora_(r|rank|alpha)_|_(arch|model|model_(name|name_or_path|size|id))_$"
)
# Where layers or a model are kept, which does not change what they are.
_PLACEMENT = re.compile("recompute|checkpoint|offload|pipeline|prefetch|compile|cache")
_LENGTH = re.compile(r"^_((max|train|num|total)_)*(steps|iters|iterations)_$")
_DEVICES = re.compile(r"nproc|replicas|num_processes|num_machines|world_size|_(n?nodes|n?gpus?|devices)_$")


def _words(name: str) -> str:
    return f"_{re.sub('[^a-z0-9]+', '_', name.lower())}_"


def _matching(pattern: re.Pattern[str], knobs: Sequence[Knob]) -> list[Knob]:
    training = [knob for knob in knobs if not _NOT_TRAINING.search(_words(knob.target))]
    return [knob for knob in training if pattern.search(_words(knob.target))]


def _product_is_fixed(batch: Sequence[Knob], constraints: Sequence[str]) -> bool:
    names = {identifier(knob.name) for knob in batch}
    return len(names) > 1 and any("==" in text and names <= Constraint(text).names for text in constraints)


def _global_batch_is_fixed(batch: Sequence[Knob], view: ProgramView) -> bool:
    """Such a program accumulates as many micro-batches as its global batch needs."""
    traits = JobTraits(view)
    total = traits.written(rf"(.*\.)?{GLOBAL_BATCH}") or traits.variables(rf"(\w+_)?{GLOBAL_BATCH}")
    return bool(total) and all(is_named(knob.target, rf"(.*[.:_])?{MICRO_BATCH}") for knob in batch)


def varies_step_work(knobs: Sequence[Knob], constraints: Sequence[str], view: ProgramView) -> bool:
    batch = _matching(_BATCH, knobs)
    # Lightning's log counts micro-batches, so there a fixed product is not enough.
    same = _global_batch_is_fixed(batch, view) or (
        framework_of(view).counts_updates and _product_is_fixed(batch, constraints)
    )
    return bool(batch and not same) or bool(_matching(_SEQUENCE, knobs))


def sizing_knobs(knobs: Sequence[Knob]) -> list[str]:
    """The names of those that may change the work in a step."""
    sizing = [knob for pattern in (_BATCH, _SEQUENCE, _DEVICES) for knob in _matching(pattern, knobs)]
    return [knob.name for knob in knobs if knob in sizing]


def may_resize_steps(plan: Plan, params: Params, reference: Params) -> bool:
    """Whether two runs differ in a setting of the batch, the sequence or the devices."""
    before = plan.present | reference
    changed = {name for name, value in (plan.present | params).items() if value != before.get(name)}
    if (plan.step_work_varies or plan.devices_vary) and changed.intersection(sizing_knobs(plan.knobs)):
        return True
    by_hook = changed - {knob.name for knob in plan.knobs}  # of which only the names are known
    return any(pattern.search(_words(name)) for name in by_hook for pattern in (_BATCH, _SEQUENCE, _DEVICES))


def varies_devices(knobs: Sequence[Knob]) -> bool:
    return bool(_matching(_DEVICES, knobs))


def learning_knobs(knobs: Sequence[Knob], constraints: Sequence[str], view: ProgramView) -> list[str]:
    """The names of the knobs that may change what the model learns."""
    batch = _matching(_BATCH, knobs)
    sizing = batch + _matching(_DEVICES, knobs)
    if _global_batch_is_fixed(batch, view) or _product_is_fixed(sizing, constraints):
        sizing = []
    others = [k for pattern in (_SEQUENCE, _PRECISION, _RECIPE, _LENGTH) for k in _matching(pattern, knobs)]
    others += [k for k in _matching(_MODEL, knobs) if not _PLACEMENT.search(_words(k.target))]
    return [knob.name for knob in knobs if knob in sizing or knob in others]


def learning_cautions(names: Sequence[str], plan: Plan) -> list[str]:
    """None where a guard or the objective checks what is learned."""
    is_guarded = any(meaning_of(name).is_learned for name in metrics_of(plan.guards))
    if not names or is_guarded or (plan.objective and not plan.objective.is_speed):
        return []
    return [
        f"{', '.join(names)} may change what the model learns, and this study measures only speed. "
        "Check the winner's quality before you adopt it."
    ]
