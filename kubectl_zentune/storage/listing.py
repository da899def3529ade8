"""Reads a study's attributes straight from Optuna's tables, for `list` and to find a job's earlier studies.

Opening a study through Optuna takes tens of milliseconds, and importing it a second. These four tables are
the same throughout Optuna 5, to which the package is pinned.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.storage.folders import DATABASE
from kubectl_zentune.storage.locks import is_in_use
from kubectl_zentune.storage.migrations import FACTS_KEY, migrated, migrated_trial

_STUDY = "SELECT study_id, study_name FROM studies ORDER BY study_name != ?, study_id LIMIT 1"
_ATTRIBUTES = "SELECT key, value_json FROM study_user_attributes WHERE study_id = ?"
_TRIALS = "SELECT count(*) FROM trials WHERE study_id = ? AND state != 'WAITING'"
_RUNS = """
SELECT value_json FROM trials JOIN trial_user_attributes USING (trial_id)
WHERE study_id = ? AND key = ? AND json_valid(value_json)
"""


class UnreadableStudyError(InputError):
    """Its database is damaged, or is not one of ours."""


class StoredRun(NamedTuple):
    """As much of a trial's record as its cost needs."""

    number: int
    params: dict[str, Any]
    seconds: float
    whole_seconds: float | None  # of a run that went to its end
    gpus: float | None


@dataclass(frozen=True)
class StoredStudy:
    name: str
    facts: dict[str, Any]  # a StudyRecord as JSON, in today's format
    trials: int
    runs: list[StoredRun]  # empty unless asked for


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """A damaged file may hold anything, and so may raise anything that data of the wrong shape does."""
    try:
        yield
    except InputError as error:
        raise UnreadableStudyError(error.message, error.hint) from error
    except (sqlite3.Error, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = str(error).partition("\n")[0]
        raise UnreadableStudyError(
            f"Cannot read the study in {folder / DATABASE}: {cause}",
            "Run 'kubectl zentune list' to see the studies that can be opened.",
        ) from error


def read_stored(folder: Path, *, with_runs: bool = False) -> StoredStudy:
    address = f"{(folder / DATABASE).absolute().as_uri()}?mode=rw"  # a killed writer leaves a journal to undo
    with reading(folder), closing(sqlite3.connect(address, uri=True)) as database:
        [(study_id, name)] = database.execute(_STUDY, [folder.name])
        attributes = {key: json.loads(text) for key, text in database.execute(_ATTRIBUTES, [study_id])}
        facts = migrated(attributes, folder)
        [(trials,)] = database.execute(_TRIALS, [study_id])
        runs = [_run(text) for (text,) in database.execute(_RUNS, [study_id, FACTS_KEY])] if with_runs else []
        return StoredStudy(name, facts, trials, runs)


def _run(text: str) -> StoredRun:
    trial = migrated_trial(json.loads(text))
    order, measured = trial["order"], trial["measured"]
    is_whole = trial["ruling"]["state"] == "complete" and not measured["cut_short"]
    whole, gpus = measured["seconds"] if is_whole else None, (order.get("requested") or {}).get("gpus")
    seconds = trial["lost_seconds"] + measured["seconds"]
    return StoredRun(trial["number"], order["params"], seconds, whole, gpus)


def status_of(folder: Path, *, has_verdict: bool, is_profile: bool) -> str:
    """A profile has stopped with the unchanged job measured, and with nothing else tried."""
    if has_verdict:
        return "finished"
    return "running" if is_in_use(folder) else "profiled" if is_profile else "paused"
