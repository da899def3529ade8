"""The one place where a cause gets its knobs."""

import re
from dataclasses import replace

from kubectl_zentune.frameworks.meanings import meaning_of
from kubectl_zentune.knobs.roles import BATCH_ROLES, role_of
from kubectl_zentune.model.budget import Cause, Finding
from kubectl_zentune.model.knob import Knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.profile import Inspection

# These are searched for in a name, in lower case and with `_` between its words.
_KNOBS: dict[Cause, str] = {
    "input": r"workers|prefetch_factor|pin_memory|^cpu$|keep_in_memory"
    r"|(^|(?<!use)(?<!empty)_)cache(_images|_data|_dataset)?$",  # not attention's cache, or the allocator's
    "cpu-limit": r"threads|workers|cpu$",
    "debugging": r"anomaly|launch_blocking|profiler$",
    "padding": r"padding$|pad_to|group_by_length|packing$|sampling_strategy",
    "garbage-collection": r"gc_collect|empty_cache",
    "evaluation": r"(eval|val|valid|validation|test)_batch_size",
    "checkpoint": r"async_(save|checkpoint|mode)",
    "communication": r"find_unused|bucket_view|overlap|^nccl_",
}
_PARTS = {"epoch-start": "persistent_workers", "optimizer": "(^|_)optim(izer)?$|_fused$"}
# How often to evaluate or to save is the user's choice, so such a setting is only named.
_INTERVAL = r"\w*_(steps|interval|every\w*|freq\w*)$"
_CHOICES: dict[Cause, str] = {
    "evaluation": rf"(^|_)(eval|val|test){_INTERVAL}",
    "checkpoint": rf"(^|_)(save|ckpt|checkpoint){_INTERVAL}",
}


def with_remedies(finding: Finding, plan: Plan, inspection: Inspection) -> Finding:
    """The study's own knobs that bear on it, or else the program's options that do."""
    options = [option.flag or name for name, option in inspection.options.items()]
    knobs = _matching(_KNOBS.get(finding.cause), [knob.name for knob in plan.knobs])
    flags = [] if knobs else _matching(_KNOBS.get(finding.cause), options)
    named = flags + _matching(_CHOICES.get(finding.cause), options)
    advice = finding.advice + (f" See {', '.join(named)}." if named else "")
    return replace(finding, knobs=knobs or [flag.lstrip("-") for flag in flags], advice=advice)


def cost_of(knob: Knob) -> str:
    """The time that it acts on: a cause, a part of one, or else the forward and backward passes."""
    meaning, role = meaning_of(knob.target, knob.space.sample_values), role_of(knob)
    if meaning and meaning.role == "checkpointing":
        return "recomputing"
    patterns = [] if role in BATCH_ROLES else [*_PARTS.items(), *_KNOBS.items()]
    by_name = (cost for cost, pattern in patterns if _matching(pattern, [knob.name]))
    return "input" if role == "workers" else next(by_name, "passes")


def _matching(pattern: str | None, names: list[str]) -> list[str]:
    return [name for name in names if pattern and re.search(pattern, re.sub(r"\W", "_", name.lower()))]
