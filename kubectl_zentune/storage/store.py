"""A study on disk: a plain Optuna study, with our facts and trial records in its user attributes."""

from __future__ import annotations

import dataclasses
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.exceptions import StorageInternalError
from optuna.storages import BaseStorage, RDBStorage
from optuna.trial import FrozenTrial, TrialState
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import URL, Dialect
from sqlalchemy.exc import SQLAlchemyError

from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.objective import Direction, Objective
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.result import BLAMELESS, TrialRecord
from kubectl_zentune.storage.folders import DATABASE, trial_folder, write_private
from kubectl_zentune.storage.record import StudyRecord

FORMAT_VERSION = 1
FORMAT_KEY = "zentune_format"
FACTS_KEY = "zentune"

_FACTS = TypeAdapter(StudyRecord)
_RECORD = TypeAdapter(TrialRecord)
_EMPTY_DATABASE: list[bytes] = []
_DIALECTS: dict[str, Dialect] = {}
_COMPILED_STATEMENTS: dict[Any, Any] = {}  # Optuna has a few dozen
_STORAGE_ERRORS = (OSError, sqlite3.Error, SQLAlchemyError, StorageInternalError)

optuna.logging.set_verbosity(optuna.logging.WARNING)


class StudyStore:
    """Whoever writes holds the study's lock (`locks.StudyLock`); readers need none."""

    def __init__(self, folder: Path, storage: BaseStorage, name: str, facts: StudyRecord) -> None:
        self.folder = folder
        self.name = name
        self.facts = facts
        self._storage = storage
        self._id = storage.get_study_id_from_name(name)
        self.study = optuna.load_study(study_name=name, storage=storage)
        self.history: list[TrialRecord] = []
        self.reload()

    @classmethod
    def create(cls, folder: Path, facts: StudyRecord, storage: BaseStorage | None = None) -> StudyStore:
        direction = facts.plan.objective.direction if facts.plan.objective else "minimize"
        with storage_errors(folder):
            if storage is not None:
                optuna.create_study(storage=storage, study_name=folder.name, direction=direction)
                store = cls(folder, storage, folder.name, facts)
                store.update()
                return store
            # Made under another name, so that a study.db is whole whenever the process dies.
            draft = folder / f"{DATABASE}.draft"
            cls.create(folder, facts, _new_sqlite(draft)).close()
            draft.replace(folder / DATABASE)
        return cls.open(folder / DATABASE)

    @classmethod
    def open(cls, database: Path, facts_if_foreign: StudyRecord | None = None) -> StudyStore:
        """Open a study. One that another tool made opens only with `facts_if_foreign`."""
        folder, remedy = database.parent, "Run 'kubectl zentune list' to see the studies that can be opened."
        try:
            storage = _sqlite(database, skip_table_creation=True)
            studies = storage.get_all_studies()
            found = next((study for study in studies if study.study_name == folder.name), None) or studies[0]
            version = found.user_attrs.get(FORMAT_KEY, FORMAT_VERSION)
            if version != FORMAT_VERSION:
                raise InputError(
                    f"The study in {folder} has format {version}; this version reads {FORMAT_VERSION}.",
                    "Upgrade kubectl zentune.",
                )
            stored = found.user_attrs.get(FACTS_KEY)
            facts = _FACTS.validate_python(stored) if stored else facts_if_foreign
            if facts is None:
                raise InputError(
                    f"The study in {folder} was not made by kubectl zentune.",
                    "Resume a ZenithTune study with PyTorchJobTuner(db_path=...).",
                )
            if not stored:
                objective = Objective(
                    "value", "maximize" if found.direction.name == "MAXIMIZE" else "minimize"
                )
                facts = dataclasses.replace(facts, plan=dataclasses.replace(facts.plan, objective=objective))
            return cls(folder, storage, found.study_name, facts)
        except (*_STORAGE_ERRORS, IndexError, RuntimeError, AssertionError, ValidationError) as error:
            raise InputError(f"Cannot read the study in {database}: {_cause(error)}", remedy) from error

    def reload(self) -> None:
        trials = self.study.get_trials(deepcopy=False)
        self.history = [_record_of(trial) for trial in trials if trial.state != TrialState.WAITING]

    def update(self, **changes: Any) -> None:
        """Change the study's facts."""
        self.facts = dataclasses.replace(self.facts, **changes)
        with storage_errors(self.folder):
            self.study.set_user_attr(FORMAT_KEY, FORMAT_VERSION)
            self.study.set_user_attr(FACTS_KEY, _FACTS.dump_python(self.facts, mode="json"))

    @property
    def direction(self) -> Direction:
        return "maximize" if self.study.direction.name == "MAXIMIZE" else "minimize"

    def set_direction(self, direction: Direction) -> None:
        """For an objective that the baseline decides. Optuna has no call for it; no trial has a value yet."""
        if self.direction == direction:
            return
        with storage_errors(self.folder):
            if isinstance(self._storage, RDBStorage):
                with self._storage.engine.begin() as connection:
                    statement = "UPDATE study_directions SET direction = ? WHERE study_id = ?"
                    connection.exec_driver_sql(statement, (direction.upper(), self._id))
            else:
                self._storage.get_study_directions(self._id)[0] = optuna.study.StudyDirection[
                    direction.upper()
                ]
            self.study = optuna.load_study(study_name=self.name, storage=self._storage)

    def reserve_number(self) -> int:
        """A trial that the sampler never sees, for a baseline or a confirmation."""
        with storage_errors(self.folder):
            return self._storage.get_trial_number_from_id(self._storage.create_new_trial(self._id))

    def save(self, record: TrialRecord) -> None:
        with storage_errors(self.folder):
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._id, record.number)
            self._storage.set_trial_user_attr(trial_id, FACTS_KEY, _RECORD.dump_python(record, mode="json"))
        if not any(known is record for known in reversed(self.history)):
            self.history.append(record)

    def finalize(self, record: TrialRecord) -> None:
        """Tell Optuna how a trial ended, after which it cannot change.

        Only a search trial is COMPLETE, so `best_trial` is never a baseline or a confirmation.
        A fault of the parameters is PRUNED, because samplers learn nothing from FAIL.
        """
        self.save(record)
        counts = record.role == "search" and record.state == "complete"
        state = TrialState.FAIL if record.reason in BLAMELESS else TrialState.PRUNED
        with storage_errors(self.folder):
            try:
                self.study.tell(record.number, record.value if counts else None, None if counts else state)
            except RuntimeError:  # a user's GridSampler raises this after recording its last trial
                if record.number in self.unfinalized():
                    raise

    def unfinalized(self) -> set[int]:
        return {trial.number for trial in self.study.get_trials(deepcopy=False, states=[TrialState.RUNNING])}

    def write_manifest(self, number: int, name: str, manifest: Manifest) -> None:
        with storage_errors(self.folder):
            write_private(trial_folder(self.folder, number) / name, json.dumps(manifest, indent=1))

    def close(self) -> None:
        if isinstance(self._storage, RDBStorage):
            self._storage.remove_session()
            self._storage.engine.dispose()


@contextmanager
def storage_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except _STORAGE_ERRORS as error:
        raise ZentuneError(
            f"Cannot write to the study in {folder}: {_cause(error)}",
            f"Free some space there, then go on with: kubectl zentune tune --resume {folder.name}",
        ) from error


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return "it is empty" if isinstance(error, IndexError) else str(error).partition("\n")[0]


def _sqlite(database: Path, *, skip_table_creation: bool = False) -> RDBStorage:
    url = URL.create("sqlite", database=str(database.absolute())).render_as_string()
    waits = {"connect_args": {"timeout": 30}}  # for a reader such as optuna-dashboard
    storage = RDBStorage(url, engine_kwargs=waits, skip_table_creation=skip_table_creation)
    # SQLAlchemy keeps compiled statements by dialect, and makes a dialect for each engine. Unshared, every
    # study would compile them again, and hundreds of finished studies would stay in a watcher's memory.
    engine = storage.engine
    engine.dialect = _DIALECTS.setdefault(engine.name, engine.dialect)
    engine.update_execution_options(compiled_cache=_COMPILED_STATEMENTS)
    return storage


def _new_sqlite(database: Path) -> RDBStorage:
    """Making Optuna's tables is half of a study's set-up, so a watcher's later studies copy the first's."""
    write_private(database, "")
    if _EMPTY_DATABASE:
        database.write_bytes(_EMPTY_DATABASE[0])
        return _sqlite(database, skip_table_creation=True)
    storage = _sqlite(database)
    _EMPTY_DATABASE.append(database.read_bytes())
    return storage


def _record_of(trial: FrozenTrial) -> TrialRecord:
    if stored := trial.user_attrs.get(FACTS_KEY):
        return _RECORD.validate_python(stored)
    # Another tool made this trial, or a process died between asking for it and describing it.
    record = TrialRecord(trial.number, "search", dict(trial.params), state="failed")
    if trial.datetime_start:
        record.started_at = trial.datetime_start.timestamp()
        record.seconds = trial.duration.total_seconds() if trial.duration else 0.0
    if trial.state == TrialState.COMPLETE and trial.value is not None and abs(trial.value) != float("inf"):
        record.state, record.value = "complete", trial.value
    elif trial.state in (TrialState.COMPLETE, TrialState.PRUNED):
        record.reason, record.message = "no-metric", "It gave no value."
    else:
        record.state, record.reason = "stopped", "interrupted"
    return record
