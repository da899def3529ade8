"""What a watcher tells whoever shows it: each event, the present state, and a summary at the end."""

import statistics
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from kubectl_zentune.model.trial import TrialRecord

SUMMARY_VERSION = 1
_KEPT = 1000  # of each list, since a watcher may run for months


@dataclass(frozen=True)
class Row:
    job: str
    state: str
    trials_done: int
    trials: int  # at most
    seconds_left: float
    note: str = ""


@dataclass(frozen=True)
class Overview:
    rows: tuple[Row, ...] = ()  # all running studies, then the oldest waiting ones
    running: int = 0
    waiting: int = 0
    ended: int = 0
    seconds_left: float = 0.0


class Listener:
    """Hears from the scheduler's thread. This one ignores it."""

    def event(self, word: str, job: str, text: str) -> None:
        """`job` is `namespace/name`, or empty for an event of the watcher itself."""

    def overview(self, now: Overview) -> None: ...


@dataclass
class Summary:
    """Of one run of the watcher."""

    counts: Counter[str] = field(default_factory=Counter)  # of jobs, by how they ended
    jobs: deque[dict[str, Any]] = field(default_factory=lambda: deque(maxlen=_KEPT))
    trials: int = 0
    failures: Counter[str] = field(default_factory=Counter)  # of trials, by reason
    # Of the estimates that rested on something that ran; a default guess says nothing about them.
    trial_errors: deque[float] = field(default_factory=lambda: deque(maxlen=_KEPT))
    study_errors: deque[float] = field(default_factory=lambda: deque(maxlen=_KEPT))
    fault: BaseException | None = None  # what ended the run; raise it once the summary is shown

    def add_job(self, job: str, status: str, message: str, study: str = "", verdict: str = "") -> None:
        self.counts[status] += 1
        result = {"study": study or None, "verdict": verdict or None, "message": message}
        self.jobs.append({"job": job, "status": status, **result})

    def add_trial(self, trial: TrialRecord) -> None:
        self.trials += 1
        if trial.state == "failed":
            self.failures[trial.reason or "crashed"] += 1

    def headline(self) -> str:
        counts = self.counts
        return (
            f"Jobs: {counts['finished']} tuned, {counts['failed']} failed, {counts['skipped']} skipped, "
            f"{counts['left']} left for the next start."
        )

    def document(self) -> dict[str, Any]:
        """The result of `-o json`. Programs read it, so keys may be added but never changed."""
        return {
            "version": SUMMARY_VERSION,
            "counts": {status: self.counts[status] for status in ("finished", "failed", "skipped", "left")},
            "jobs": list(self.jobs),
            "trials": self.trials,
            "failed_trials": dict(self.failures),
            "out_of_memory": {"cpu": self.failures["oom-cpu"], "gpu": self.failures["oom-gpu"]},
            "estimate_error": {
                name: round(statistics.median(errors), 3) if errors else None
                for name, errors in (("trial", self.trial_errors), ("study", self.study_errors))
            },
        }


def relative_error(estimate: float, real: float) -> float:
    return abs(estimate - real) / max(real, 0.01)
