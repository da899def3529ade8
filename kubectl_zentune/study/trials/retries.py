"""Which failures get another attempt: the cluster's, and a baseline's that the probe may have caused."""

from __future__ import annotations

import dataclasses

from kubectl_zentune.model.events import Failure, Reason
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.storage.store import StudyStore, storage_errors
from kubectl_zentune.study.trials.observer import LiveTrial, Observer

EVICTION_RETRIES = 2
_MAY_BE_THE_PROBES: frozenset[Reason] = frozenset({"crashed", "nccl", "rejected"})


class Retries:
    def __init__(self, store: StudyStore, observer: Observer) -> None:
        self._store = store
        self._observer = observer
        self._suspects_probe = False

    def runs_again(self, record: TrialRecord, failure: Failure) -> bool:
        if failure.reason == "evicted" and record.attempt < EVICTION_RETRIES:
            self._observer.warning(f"Trial {record.number} will run again. {failure.message}")
            return True
        if not record.is_first_baseline or failure.reason not in _MAY_BE_THE_PROBES or failure.hint:
            return False
        if self._suspects_probe:  # it fails without the probe too, so a resume gets it back
            self._carry_probe(True)
            return False
        if not self._store.facts.plan.probe:
            return False
        self._carry_probe(False)
        self._observer.warning(
            f"The baseline failed ({failure.reason}), and the probe may be the cause. It runs once more "
            f"without it, and if that works, so do all trials. {failure.message}"
        )
        return True

    def _carry_probe(self, probe: bool) -> None:
        self._suspects_probe = not probe
        self._store.update(plan=dataclasses.replace(self._store.facts.plan, probe=probe), inspection=None)

    def set_aside(self, trial: LiveTrial) -> None:
        """Keep an attempt's logs, and make its record ready for the next."""
        record = trial.record
        with storage_errors(self._store.folder):
            for path in trial.run.folder.glob("*.log*"):
                kept = trial.run.folder / f"attempt-{record.attempt}"
                kept.mkdir(mode=0o700, exist_ok=True)
                path.replace(kept / path.name)
        record.attempt, record.job, record.resumed = record.attempt + 1, "", False
