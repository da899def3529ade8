"""Which earlier studies a study starts from, when it begins and when it is resumed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.storage.earlier import EarlierStudy
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study.history.finding import earlier_studies
from kubectl_zentune.study.history.named import start_from

Earlier = tuple[EarlierStudy, ...]


def for_new_study(home: Path, facts: StudyRecord, settings: Settings, named: EarlierStudy | None) -> Earlier:
    if named:
        return start_from(named, facts)
    if facts.plan.open_ended or not _wants_history(settings):
        return ()
    return earlier_studies(home, facts)


def _wants_history(settings: Settings) -> bool:
    """Whoever gives a seed wants the trials that follow from it alone."""
    return settings.history is not False and settings.seed is None


def for_resume(
    facts: StudyRecord,
    before: StudyRecord,
    settings: Settings,
    named: EarlierStudy | None,
    has_searched: bool,
) -> Earlier:
    """`facts` has the resume's limits, and `before` the stored ones."""
    earlier = facts.earlier
    if named and [named.name] != [study.name for study in earlier]:
        if has_searched:
            raise InputError(
                f"This study's search has begun, so it can no longer start from '{named.name}'.",
                "Leave --from out, or start a new study with it.",
            )
        return start_from(named, facts)
    if not named and (settings.history is False or not (has_searched or _wants_history(settings))):
        return ()
    if has_searched and settings.n_trials and (before.verdict or settings.n_trials != before.plan.n_trials):
        return tuple(replace(study, may_stop=False) for study in earlier)
    return earlier
