"""What a study's thread tells the scheduler's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.watch.rules.job_checks import StudySize

Ending = Literal["finished", "failed", "skipped", "suspended", "dropped", "paused"]


@dataclass(frozen=True)
class Placed:
    """The study is about to be made in this folder. Its thread waits until that is stored."""

    folder: str


@dataclass(frozen=True)
class Begun:
    study_id: str
    size: StudySize
    trials_done: int
    trials_left: int
    resumed: bool


@dataclass(frozen=True)
class TrialWaits:
    note: str  # empty when nothing is in its way
    began: float | None  # None while a queue holds it


@dataclass(frozen=True)
class TrialEnded:
    trial: TrialRecord
    seconds: float  # with the start of its pods, but not its time in a queue
    trials_done: int
    trials_left: int


@dataclass(frozen=True)
class Warned:
    text: str


@dataclass(frozen=True)
class Noted:
    """About the earlier studies that it starts from."""

    text: str


@dataclass(frozen=True)
class Over:
    ending: Ending
    message: str = ""
    verdict: str = ""
    may_pass: bool = False  # it is worth trying again
    counts_as_attempt: bool = True  # if not, no number of tries makes it the job's fault
    reused: str = ""  # the folder of another job's study, whose result this one gets


Report = Placed | Begun | TrialWaits | TrialEnded | Warned | Noted | Over
