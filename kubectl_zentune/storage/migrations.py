"""Brings a study's stored record from the format of an earlier release to today's.

A record is migrated in memory each time that it is read, so `show` and `list` change no file. It is stored
in the new format once the study goes on. Optuna lets no finished trial change, so one study may hold trials
of several formats, and a trial's is told by its shape.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.metric import GAUGES

FORMAT_KEY = "zentune_format"
FACTS_KEY = "zentune"

Stored = dict[str, Any]


def _name_the_source(record: Stored) -> None:
    """Format 2 says in the objective where its values come from."""
    objective = record["plan"].get("objective")
    if objective and record.get("has_extractor"):
        objective["source"] = "hook"


def _code_the_cautions(record: Stored) -> None:
    """Format 3 gives each caution a code, and has in the plan whether a hook makes its trials."""
    record["plan"].setdefault("open_ended", record.get("has_converter", False))
    for verdict in filter(None, (record.get("verdict"), record.get("verdict_so_far"))):
        cautions = verdict.get("cautions", [])
        verdict["cautions"] = [
            {"code": "other", "text": each} if isinstance(each, str) else each for each in cautions
        ]


# The first leads from format 1 to format 2. Add one for each change that an earlier release would misread.
_MIGRATIONS: tuple[Callable[[Stored], None], ...] = (_name_the_source, _code_the_cautions)

FORMAT_VERSION = len(_MIGRATIONS) + 1


def migrated(attributes: Stored, folder: Path) -> Stored:
    """The record in a study's user attributes, which it changes."""
    record: Stored = attributes.get(FACTS_KEY, {})
    if not record:
        raise InputError(
            f"The study in {folder} was not made by kubectl zentune.",
            "Resume a ZenithTune study with PyTorchJobTuner(db_path=...).",
        )
    version = attributes.get(FORMAT_KEY, 1)
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise InputError(
            f"The study in {folder} has format {version}; this version reads up to {FORMAT_VERSION}.",
            "Upgrade kubectl zentune.",
        )
    for migrate in _MIGRATIONS[version - 1 :]:
        migrate(record)
    return record


def migrated_trial(flat: Stored) -> Stored:
    """Before format 3, a trial's order, measurements and ruling lay side by side. Each part takes its own."""
    if "order" in flat:
        return flat
    guarded, long_run = flat.get("guarded", {}), flat.get("long_run") or {}
    goal = long_run | {
        "metrics": {name: each["goal"] for name, each in guarded.items()},
        "steps": long_run.get("until_steps", 0.0),
        "checkpoint": long_run.get("awaits_checkpoint", False),
    }
    gauges = {name: value for name, value in flat.get("metrics", {}).items() if name in GAUGES}
    # With no window, an estimate was only a bound, which follows from the run's seconds.
    estimate = flat.get("estimate") if flat.get("window") or flat["reason"] == "guard" else None
    measured = flat | {
        "seconds": flat["seconds"] - flat["lost_seconds"],
        "value": estimate if flat["value"] is None else flat["value"],
        "steps": next(
            (each["steps"] for each in flat.get("timings", {}).values()), flat.get("last_step") or 0
        ),
        "curves": flat.get("quality", {})
        | {name: each["points"] for name, each in guarded.items() if each["points"]},
        "gauges": gauges | ({"peak_memory": flat["peak_memory"]} if flat["peak_memory"] else {}),
    }
    return flat | {"order": flat | {"goal": goal}, "measured": measured, "ruling": flat}
