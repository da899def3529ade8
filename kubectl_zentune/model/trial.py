"""Who a trial is, and what it is kept from doing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class TrialIdentity:
    name: str
    source: str  # the name of the job that is tuned
    namespace: str | None
    study_id: str
    number: int
    env: Mapping[str, str]  # the ZENITH_TUNE_* variables


@dataclass(frozen=True)
class SafetyNotes:
    """For the plan: short sentences on what a trial is kept from, and what it cannot be kept from."""

    protected: tuple[str, ...] = ()
    unprotected: tuple[str, ...] = ()
    guesses: tuple[str, ...] = ()  # where the manifest does not show whether a path is read or written
