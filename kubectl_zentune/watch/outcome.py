"""What a job is told of its own study, or under a rule's `reuse` of a like job's that was tuned lately."""

from pathlib import Path

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage.locks import is_in_use
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study.confirmation.comparison import faults_of
from kubectl_zentune.study.history import fitting
from kubectl_zentune.study.history.finding import LikeStudy, NewJob
from kubectl_zentune.study.shared_faults import shared_fault
from kubectl_zentune.watch.supervisor import Over


def outcome_of(result: StudyResult, failure: str = "") -> str:
    """In the words of an Event, which many may read who may not read logs."""
    verdict = result.verdict
    best = f"Best: {result.facts.plan.shown(verdict.params)}." if verdict.params else ""
    may_quote_a_log = faults_of([trial for trial in result.trials if trial.role == "confirm"])
    doubt = verdict.note if verdict.name == "unconfirmed" and not may_quote_a_log else ""
    return " ".join(f"Study {result.name}: {result.headline()} {best} {failure or doubt}".split())


def instead_of_study(folder: Path, facts: StudyRecord, seconds: float) -> Over | None:
    """None if the study that is planned in `folder` has to run."""
    for like in NewJob(facts, in_full=True).like_studies(folder.parent, since=facts.created_at - seconds):
        if not fitting.is_same_study(like.facts.plan, facts.plan):
            continue
        if like.facts.verdict is None and is_in_use(like.folder):
            text = f"A job like it is being tuned in the study {like.folder.name}, whose result it may reuse."
            return Over("skipped", text, may_pass=True, counts_as_attempt=False)
        result = _result_of(like)
        if result:
            age = format_duration(max(round(facts.created_at - like.facts.created_at), 0))
            text = f"A job like this one was tuned {age} ago, so it gets no study. {_outcome(like, result)}"
            return Over("finished", text, result.verdict.name, reused=str(like.folder))
    return None


def _result_of(like: LikeStudy) -> StudyResult | None:
    """None unless it found something out about a job with these very settings."""
    verdict, plan = like.facts.verdict, like.facts.plan
    if verdict is None or not (verdict.params or verdict.name == "no-gain"):
        return None
    for name, value in like.present.items():
        if value not in (plan.present.get(name), verdict.params.get(name)):
            return None
    try:
        result = StudyResult.read(like.folder)
    except InputError:
        return None
    searched = [trial for trial in result.trials if trial.role == "search"]
    is_measured = any(trial.is_ranked for trial in searched) or (result.runs.is_profiled and not searched)
    if not is_measured or shared_fault(plan, result.trials, result.name, worked=True):
        return None
    return result


def _outcome(like: LikeStudy, result: StudyResult) -> str:
    best = result.verdict.params
    if best and best.items() <= like.present.items():
        return f"{outcome_of(result)} This job has those values already."
    return outcome_of(result)
