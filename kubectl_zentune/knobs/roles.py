"""What a knob does to a job. A preset's knob carries its role, and any other's is read from its name."""

import re
from collections.abc import Iterable

from kubectl_zentune.frameworks.pytorch import MICRO_BATCH
from kubectl_zentune.frameworks.settings.base import Offer
from kubectl_zentune.frameworks.settings.loader import WORKERS, WORKERS_VARIABLE
from kubectl_zentune.frameworks.traits import is_named
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.resources import CAPS
from kubectl_zentune.model.knob import Knob, KnobRole

BATCH_ROLES: tuple[KnobRole, ...] = ("micro-batch", "accumulation", "batch")
SIZE_ROLES: tuple[KnobRole, ...] = (*BATCH_ROLES, "sequence", "devices")  # they may change the work in a step

# These are searched for in a name in lower case, with `_` around each of its words.
_NOT_TRAINING = r"_(eval|val|valid|test)_|norm"
_SEQUENCE = r"seq(uence)?_?len|block_size|max_length|context_len|(image|img|crop)_size|resolution"
_DEVICES = r"nproc|replicas|num_processes|num_machines|world_size|_(n?nodes|n?gpus?|devices)_$"
_PRECISION = r"precision|dtype|quant|_(fp8|fp16|bf16|tf32|amp|half)_"
_RECIPE = r"learning_rate|weight_decay|dropout|momentum|warmup|_(lr|optim|optimizer|epochs?)_"
_LENGTH = r"^_((max|train|num|total)_)*(steps|iters|iterations)_$"
_MODEL = (
    r"_(num|n)_((hidden|attention|kv)_)?(layers?|heads?|experts)_$|hidden_(size|dim)|_(d_model|n_embd)_"
    r"|_lora_(r|rank|alpha)_|_(arch|model|model_(name|name_or_path|size|id))_$"
)
_PLACEMENT = "recompute|checkpoint|offload|pipeline|prefetch|compile|cache"  # of layers, which stay the same
# The first that matches counts.
_BY_NAME: tuple[tuple[str, KnobRole], ...] = (
    (_NOT_TRAINING, "speed"),
    (_SEQUENCE, "sequence"),
    (r"accum|_gas_", "accumulation"),
    (r"batch|_(bs|bsz|mbs|gbs)_", "batch"),
    (_DEVICES, "devices"),
    (f"{_PRECISION}|{_RECIPE}|{_LENGTH}", "maths"),
    (_PLACEMENT, "speed"),
    (_MODEL, "maths"),
    (r"_threads_", "threads"),
)
_BY_TOPIC: dict[str, KnobRole] = {"batch": "batch", "loader": "loader", "minor": "runtime"}


def role_of(knob: Knob) -> KnobRole:
    if knob.role:
        return knob.role
    kind, target = KNOB_KINDS[knob.kind], knob.target
    if kind.changes_spec and target in (*CAPS, *CAPS.values()):
        return "resources"
    if is_named(kind.parameter_name(target), WORKERS_VARIABLE if kind.is_variable else WORKERS):
        return "workers"
    return role_named(target)


def role_named(name: str) -> KnobRole:
    """For a parameter of which nothing else is known."""
    if is_named(name, rf"(.*[.:_])?{MICRO_BATCH}"):
        return "micro-batch"
    words = f"_{re.sub('[^a-z0-9]+', '_', name.lower())}_"
    return next((role for pattern, role in _BY_NAME if re.search(pattern, words)), "speed")


def preset_role(knob: Knob, offer: Offer) -> KnobRole:
    """The offer knows whether the maths change. An offer of several places leaves sizes to their names."""
    role = role_of(knob)
    if role not in ("maths", "speed"):
        return role
    if offer.needs == "batch":  # packing and grouping fill the batches otherwise
        return "batch"
    return _BY_TOPIC.get(offer.topic, "maths" if offer.needs else "speed")


def having(knobs: Iterable[Knob], *roles: KnobRole) -> list[Knob]:
    return [knob for knob in knobs if role_of(knob) in roles]
