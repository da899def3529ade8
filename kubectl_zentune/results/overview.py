"""A study's line in `list`. A finished one is read without Optuna or any of the search's libraries."""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.units import format_stamp
from kubectl_zentune.storage.folders import MANIFEST_FILE, trial_folder
from kubectl_zentune.storage.listing import StoredRun, read_stored, reading, status_of

Entry = dict[str, Any]


def overview_of(folder: Path) -> Entry:
    """Raises UnreadableStudyError. Programs read it, so keys may be added but never changed."""
    stored = read_stored(folder, with_runs=True)
    runs = stored.runs
    with reading(folder):
        facts = stored.facts
        verdict = facts.get("verdict") or facts.get("verdict_so_far") or _verdict_so_far(folder)
        is_profile = bool(dig(facts, "verdict_so_far", "baseline")) and not any(run.params for run in runs)
        status = status_of(folder, has_verdict=bool(facts.get("verdict")), is_profile=is_profile)
        if status != "finished" and verdict["name"] == "failed":  # its next trial may yet give a value
            verdict = verdict | {"name": "unconfirmed"}
        metadata = facts["source"]["manifest"].get("metadata") or {}
        is_adoptable = status == "finished" and verdict["name"] == "improved"
        saving = verdict.get("saving") if is_adoptable else None
        winner = dict(verdict.get("params") or {})
        kept = (facts["plan"].get("present") or {}).items() if facts["plan"].get("presets") else ()
        return {
            "study": stored.name,
            "job": str(metadata.get("name") or metadata.get("generateName") or "job").rstrip("-"),
            "status": status,
            "verdict": str(verdict["name"]),
            "speedup": float(verdict["speedup"]) if verdict.get("speedup") else None,
            "trials": stored.trials,
            "created": format_stamp(facts["created_at"]),
            "namespace": metadata.get("namespace") or facts["site"].get("namespace"),
            "winner": winner,
            "changes": {name: value for name, value in winner.items() if (name, value) not in kept},
            "trial_seconds": round(sum(run.seconds for run in runs), 3),
            "gpu_hours": round(_gpu_seconds(folder, facts, runs) / 3600, 4),
            "saved_seconds": _saved_seconds(verdict, runs) if is_adoptable and not saving else None,
            "saving": float(saving["share"]) if saving else None,
        }


def totals_of(entries: Sequence[Entry]) -> Entry:
    def total(key: str) -> float:
        return float(round(sum(entry[key] or 0.0 for entry in entries), 4))

    finished = [entry for entry in entries if entry["status"] == "finished"]
    return {
        "studies": len(entries),
        "improved": sum(entry["verdict"] == "improved" for entry in finished),
        "trials": sum(entry["trials"] for entry in entries),
        **{key: total(key) for key in ("trial_seconds", "gpu_hours", "saved_seconds")},
    }


def _verdict_so_far(folder: Path) -> Entry:
    """Of a study that runs or was killed, which has stored none."""
    from kubectl_zentune.results.result import StudyResult

    verdict = StudyResult.read(folder).verdict
    return {"name": verdict.name, "speedup": verdict.speedup, "params": verdict.params}


def _saved_seconds(verdict: Entry, runs: Sequence[StoredRun]) -> float | None:
    """In one run of the whole job. None where its length is not known."""
    projected = verdict.get("projected")
    if projected:
        return float(round(projected["baseline_seconds"] - projected["best_seconds"], 3))
    before = [run.whole_seconds for run in runs if run.whole_seconds and not run.params]
    after = [run.whole_seconds for run in runs if run.whole_seconds and run.params == verdict["params"]]
    return round(median(before) - median(after), 3) if verdict.get("speedup") and before and after else None


def _gpu_seconds(folder: Path, facts: Entry, runs: Sequence[StoredRun]) -> float:
    uncounted = [run for run in runs if run.gpus is None and run.seconds]
    seconds = sum(run.seconds * (run.gpus or 0) for run in runs)
    if not uncounted:
        return seconds
    # Earlier releases stored no count, and the manifests that have it are slow to import and to read.
    from kubectl_zentune.planning.cost import gpu_count
    from kubectl_zentune.workloads.kinds import workload_for

    source = workload_for(facts["source"]["manifest"], facts["source"].get("references") or [])
    own = gpu_count(source)
    may_vary = any(map(facts["plan"].get, ("devices_vary", "patches", "open_ended")))
    for run in uncounted:
        path = trial_folder(folder, run.number) / MANIFEST_FILE
        is_known = may_vary and path.is_file()
        gpus = gpu_count(source.with_manifest(json.loads(path.read_text()))) if is_known else own
        seconds += run.seconds * gpus
    return seconds
