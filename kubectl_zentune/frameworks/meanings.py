"""What a knob's name and values say about it, whether a preset picked it or the user named it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from kubectl_zentune.frameworks.pytorch import BATCH, MICRO_BATCH
from kubectl_zentune.frameworks.settings.base import Topic
from kubectl_zentune.frameworks.settings.ladder import Ladder
from kubectl_zentune.frameworks.table import ALL_FRAMEWORKS
from kubectl_zentune.frameworks.traits import is_named
from kubectl_zentune.model.knob import Value
from kubectl_zentune.model.units import quantity

Role = Topic | Literal["tensor", "pipeline", "context", "expert", "sequence"]


@dataclass(frozen=True)
class Meaning:
    role: Role
    # How much of the role each value has, from 0 to 1. Empty for a size, which acts by its ratio.
    levels: Mapping[Value, float] = field(default_factory=dict)


def _size_of(short: str, long: str) -> str:
    return rf"({short}|{long}_(model_)?parallel(ism)?)(_size|_degree)?"


_SIZES: dict[Role, str] = {
    "batch": rf"(\w+_)?{MICRO_BATCH}|{BATCH}|mb",
    "tensor": _size_of("tp", "tensor") + "|model_parallel(_size)?",
    "pipeline": _size_of("pp", "pipe(line)?") + "|(num_)?pipeline_stages",
    "context": _size_of("cp", "context") + "|(ulysses_)?sequence_parallel_(size|degree)",
    "expert": _size_of("ep", "expert"),
}

_OFF, _ON = "false|0|no|off|none|null|disabled?", "true|1|yes|on|enabled?"
_SWITCH = {_OFF: 0.0, _ON: 1.0}
# For each role, its names and the level of each value. The first value that matches counts.
_LEVELS: tuple[tuple[Role, str, Mapping[str, float]], ...] = (
    (
        "checkpointing",
        r"(act(ivations?)?|grad(ient)?)_(checkpoint(ing)?|ckpt|recomput(e|ation))|checkpoint(ing|_activations)|"
        r"recomput(e|ation)(_granularity|_activations)?|remat",
        {**_SWITCH, "sel.*|partial": 0.3, "full.*|all|every.*": 1.0},
    ),
    ("offload", r"(\w+_)?offload(ing)?(_\w+)?", {**_SWITCH, "cpu|nvme": 1.0}),
    (
        "sharding",
        r"zero(_stage|_level|_optimization.stage)?|(fsdp_)?sharding(_strategy|_stage)?",
        {
            f"{_OFF}|no_shard|ddp": 0.0,
            "(zero_?)?1": 0.5,
            "(zero_?)?2|shard_grad_op": 0.7,
            "hybrid_shard": 0.85,
            "(zero_?)?3|full_shard": 1.0,
        },
    ),
    ("sharding", r"distributed_optimizer", {_OFF: 0.0, _ON: 0.5}),
    ("sequence", r"seq(uence)?_parallel(ism)?", _SWITCH),
    (
        "attention",
        r"(flash_)?(attn|attention)(_impl(ementation)?|_backend|_kernel)?|kernel",
        {
            f"{_OFF}|eager|math|naive|torch|unfused": 0.0,
            "fused": 0.4,
            r"(flash|fa)\D*[2-9].*": 1.0,
            f"{_ON}|flash.*|sdpa|xformers|triton": 0.8,
        },
    ),
    ("kernels", r"fused?_\w+|\w+_(fusion|kernels?)", _SWITCH),
    ("precision", r"(mixed_)?precision|dtype", {"(fp|float)?32.*|no": 0.0, "tf32": 0.5, r"\D*16.*|fp8": 1.0}),
)
_NEGATION = re.compile(r"\b(no|disable)[-_]", re.IGNORECASE)
# A ladder ends with its fastest value, which has the least of these.
_SAVERS = ("checkpointing", "offload", "sharding")


def meaning_of(name: str, values: Sequence[Value]) -> Meaning | None:
    """None unless the name is known and the values fit it: `checkpointing=100,500` is something else."""
    if len(values) < 2:
        return None
    for role, names in _SIZES.items():
        if _ends_with(name, names) and all((quantity(value) or 0) >= 1 for value in values):
            return Meaning(role)
    plain_name, negations = _NEGATION.subn("", name)
    candidates = [(role, levels) for role, names, levels in _LEVELS if _ends_with(plain_name, names)]
    for role, patterns in candidates + _ladders_named(plain_name):
        levels = _levels(values, patterns)
        if levels:
            return Meaning(role, {v: 1 - level for v, level in levels.items()} if negations else levels)
    return None


def _ends_with(name: str, names: str) -> bool:
    return is_named(name, rf"(.*\.)?(use_|enable_)?({names})")


def _ladders_named(name: str) -> list[tuple[Role, Mapping[str, float]]]:
    found: list[tuple[Role, Mapping[str, float]]] = []
    for framework in ALL_FRAMEWORKS:
        for ladder in framework.settings:
            if isinstance(ladder, Ladder) and any(is_named(name, key) for key in ladder.keys.split()):
                rungs = ladder.rungs[::-1] if ladder.topic in _SAVERS else ladder.rungs
                patterns = [{"false": _OFF, "true": _ON}.get(rung, re.escape(rung)) for rung in rungs]
                found.append((ladder.topic, {each: i / (len(rungs) - 1) for i, each in enumerate(patterns)}))
    return found


def _levels(values: Sequence[Value], patterns: Mapping[str, float]) -> dict[Value, float]:
    """Empty unless two values are known. Any other word counts as half way, and a number rules it out."""
    known: dict[Value, float] = {}
    for pattern, level in patterns.items():
        for value in values:
            if re.fullmatch(pattern, str(value), re.IGNORECASE):
                known.setdefault(value, level)
    if len(known) < 2 or any(quantity(value) is not None for value in values if value not in known):
        return {}
    return {value: known.get(value, 0.5) for value in values}
