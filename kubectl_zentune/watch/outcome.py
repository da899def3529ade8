"""A study's result in the words of an Event, which many may read who may not read logs."""

from __future__ import annotations

from kubectl_zentune.model.knob import format_params
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.study.confirmation.comparison import faults_of


def outcome_of(result: StudyResult, failure: str = "") -> str:
    verdict = result.verdict
    best = f"Best: {format_params(verdict.params)}." if verdict.params else ""
    may_quote_a_log = faults_of([trial for trial in result.trials if trial.role == "confirm"])
    doubt = verdict.note if verdict.name == "unconfirmed" and not may_quote_a_log else ""
    return " ".join(f"Study {result.name}: {result.headline()} {best} {failure or doubt}".split())
