"""Who a trial is, and what it is kept from doing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from kubectl_zentune.model.jobs.pods import STUDY_LABEL, TRIAL_LABEL


@dataclass(frozen=True)
class TrialIdentity:
    name: str
    source: str  # the name of the job that is tuned
    namespace: str | None
    study_id: str
    number: int
    env: Mapping[str, str]  # the ZENITH_TUNE_* variables
    local_folder: str | None = None  # where a trial on the local backend starts

    @property
    def labels(self) -> dict[str, str]:
        return {STUDY_LABEL: self.study_id, TRIAL_LABEL: str(self.number)}


@dataclass(frozen=True)
class SafetyNotes:
    """For the plan: short sentences on what a trial is kept from, and what it cannot be kept from."""

    protected: tuple[str, ...] = ()
    unprotected: tuple[str, ...] = ()
    guesses: tuple[str, ...] = ()  # where the manifest does not show whether a path is read or written

    def and_also(self, protected: Iterable[str] = (), unprotected: Iterable[str] = ()) -> SafetyNotes:
        return SafetyNotes((*self.protected, *protected), (*self.unprotected, *unprotected), self.guesses)
