"""A study's line in `list`. A finished one is read without Optuna or any of the search's libraries."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kubectl_zentune.model.units import format_stamp
from kubectl_zentune.storage.listing import read_stored, reading
from kubectl_zentune.storage.locks import is_in_use


def overview_of(folder: Path) -> dict[str, Any]:
    """Raises UnreadableStudyError."""
    stored = read_stored(folder)
    with reading(folder):
        facts, status = stored.facts, "finished"
        verdict = facts.get("verdict")
        if not verdict:
            status = "running" if is_in_use(folder) else "paused"
            verdict = facts.get("verdict_so_far") or _verdict_so_far(folder)
        metadata = facts["source"]["manifest"].get("metadata") or {}
        return {
            "study": stored.name,
            "job": str(metadata.get("name") or metadata.get("generateName") or "job").rstrip("-"),
            "status": status,
            "verdict": str(verdict["name"]),
            "speedup": float(verdict["speedup"]) if verdict.get("speedup") else None,
            "trials": stored.trials,
            "created": format_stamp(facts["created_at"]),
        }


def _verdict_so_far(folder: Path) -> dict[str, Any]:
    """Of a study that runs or was killed, which has stored none."""
    from kubectl_zentune.results.result import StudyResult

    verdict = StudyResult.read(folder).verdict
    return {"name": verdict.name, "speedup": verdict.speedup}
