"""A study on disk: a plain Optuna study, with our facts and trial records in its user attributes."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.objective import Direction, Objective
from kubectl_zentune.model.trial import BLAMELESS, Measured, Order, Ruling, TrialRecord
from kubectl_zentune.storage.folders import DATABASE, trial_folder, write_private
from kubectl_zentune.storage.listing import reading
from kubectl_zentune.storage.migrations import FACTS_KEY, FORMAT_KEY, FORMAT_VERSION, migrated, migrated_trial
from kubectl_zentune.storage.record import StudyRecord, from_json, to_json
from kubectl_zentune.storage.sqlite import close_database, new_database, open_database, storage_faults

_DIRECTIONS: dict[StudyDirection, Direction] = {
    StudyDirection.MINIMIZE: "minimize",
    StudyDirection.MAXIMIZE: "maximize",
}

optuna.logging.set_verbosity(optuna.logging.WARNING)


class StudyStore:
    """Whoever writes holds the study's lock (`locks.locked`); readers need none."""

    def __init__(self, folder: Path, storage: BaseStorage, name: str, facts: StudyRecord) -> None:
        self.folder = folder
        self.name = name
        self.facts = facts
        self._attach(storage)
        trials = self.study.get_trials(deepcopy=False)
        self.history = [_record_of(trial) for trial in trials if trial.state != TrialState.WAITING]

    def _attach(self, storage: BaseStorage) -> None:
        self._storage = storage
        self._id = storage.get_study_id_from_name(self.name)
        self.study = optuna.load_study(study_name=self.name, storage=storage)

    @classmethod
    def create(cls, folder: Path, facts: StudyRecord, storage: BaseStorage | None = None) -> StudyStore:
        # An objective that the baseline decides is most often a rate.
        direction = facts.plan.objective.direction if facts.plan.objective else "maximize"
        with storage_errors(folder):
            storage = _new_study(folder, folder.name, direction, facts, [], storage)
            return cls(folder, storage, folder.name, facts)

    @classmethod
    def open(cls, database: Path, facts_if_foreign: StudyRecord | None = None) -> StudyStore:
        """Open a study. One that another tool made opens only with `facts_if_foreign`."""
        folder = database.parent
        with reading(folder):
            try:
                storage = open_database(database)
                studies = storage.get_all_studies()
                found = next((each for each in studies if each.study_name == folder.name), None) or studies[0]
                facts = _facts_of(found.user_attrs, _DIRECTIONS[found.direction], folder, facts_if_foreign)
                return cls(folder, storage, found.study_name, facts)
            except storage_faults(IndexError, RuntimeError, AssertionError) as error:
                raise ValueError(_cause(error)) from error

    def update(self, **changes: Any) -> None:
        """Change the study's facts."""
        self.facts = dataclasses.replace(self.facts, **changes)
        with storage_errors(self.folder):
            _write_facts(self.study, self.facts)

    @property
    def direction(self) -> Direction:
        return _DIRECTIONS[self.study.direction]

    def set_direction(self, direction: Direction) -> None:
        """For an objective that the baseline decides. Optuna fixes it at creation, so the study is copied."""
        if self.direction == direction:
            return
        with storage_errors(self.folder):
            trials = self.study.get_trials()
            in_memory = InMemoryStorage() if isinstance(self._storage, InMemoryStorage) else None
            self.close()
            self._attach(_new_study(self.folder, self.name, direction, self.facts, trials, in_memory))

    def reserve_number(self) -> int:
        """A trial that the sampler never sees, for a baseline or a confirmation."""
        with storage_errors(self.folder):
            return self._storage.get_trial_number_from_id(self._storage.create_new_trial(self._id))

    def save(self, record: TrialRecord) -> None:
        with storage_errors(self.folder):
            trial_id = self._storage.get_trial_id_from_study_id_trial_number(self._id, record.number)
            self._storage.set_trial_user_attr(trial_id, FACTS_KEY, to_json(record))
        # A new list, so that what was read from the old one stays true of it.
        others = [known for known in self.history if known.number != record.number]
        self.history = sorted([*others, record], key=lambda known: known.number)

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

    def set_logs_aside(self, record: TrialRecord) -> None:
        """Keep an attempt's logs, and leave the trial's folder ready for the next."""
        folder = trial_folder(self.folder, record.number)
        with storage_errors(self.folder):
            for path in folder.glob("*.log*"):
                kept = folder / f"attempt-{record.attempt}"
                kept.mkdir(mode=0o700, exist_ok=True)
                path.replace(kept / path.name)

    def close(self) -> None:
        close_database(self._storage)


@contextmanager
def storage_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except storage_faults() as error:
        raise ZentuneError(
            f"Cannot write to the study in {folder}: {_cause(error)}",
            f"Free some space there, then go on with: kubectl zentune tune --resume {folder.name}",
        ) from error


def _cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return "it is empty" if isinstance(error, IndexError) else str(error).partition("\n")[0]


def _new_study(
    folder: Path,
    name: str,
    direction: Direction,
    facts: StudyRecord,
    trials: list[FrozenTrial],
    storage: BaseStorage | None,
) -> BaseStorage:
    """With no `storage`, the folder's database is made or replaced."""
    if storage is None:
        # Made under another name, so that a study.db is whole whenever the process dies.
        draft = folder / f"{DATABASE}.draft"
        close_database(_new_study(folder, name, direction, facts, trials, new_database(draft)))
        draft.replace(folder / DATABASE)
        return open_database(folder / DATABASE)
    study = optuna.create_study(storage=storage, study_name=name, direction=direction)
    _write_facts(study, facts)
    study.add_trials(trials)
    return storage


def _write_facts(study: optuna.Study, facts: StudyRecord) -> None:
    # The record first: migrating it a second time does no harm, but skipping a migration would.
    study.set_user_attr(FACTS_KEY, to_json(facts))
    study.set_user_attr(FORMAT_KEY, FORMAT_VERSION)


def _facts_of(
    attributes: dict[str, Any], direction: Direction, folder: Path, facts_if_foreign: StudyRecord | None
) -> StudyRecord:
    if attributes.get(FACTS_KEY) or facts_if_foreign is None:
        return from_json(StudyRecord, migrated(attributes, folder))
    plan = dataclasses.replace(facts_if_foreign.plan, objective=Objective("value", direction, source="hook"))
    return dataclasses.replace(facts_if_foreign, plan=plan)


def _record_of(trial: FrozenTrial) -> TrialRecord:
    stored = trial.user_attrs.get(FACTS_KEY)
    if stored:
        return from_json(TrialRecord, migrated_trial(stored))
    # Another tool made this trial, or a process died between asking for it and describing it.
    value, ruling = None, Ruling("stopped", "interrupted")
    if trial.state == TrialState.COMPLETE and trial.value is not None and abs(trial.value) != float("inf"):
        value, ruling = trial.value, Ruling("complete")
    elif trial.state in (TrialState.COMPLETE, TrialState.PRUNED):
        ruling = Ruling("failed", "no-metric", "It gave no value.")
    measured = Measured(trial.duration.total_seconds() if trial.duration else 0.0, value=value)
    began = trial.datetime_start.timestamp() if trial.datetime_start else None
    return TrialRecord(trial.number, Order("search", dict(trial.params)), measured, ruling, started_at=began)
