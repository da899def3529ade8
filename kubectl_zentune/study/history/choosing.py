"""Which earlier studies a study starts from, new or resumed: those of its job, or the one of `--from`."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.config.schema import ObjectiveSettings, Settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import format_params
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.storage import folders
from kubectl_zentune.storage.record import EarlierStudy, StudyRecord
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study.history import fitting
from kubectl_zentune.study.history.finding import NewJob, earlier_studies
from kubectl_zentune.study.history.lessons import lesson_of

Earlier = tuple[EarlierStudy, ...]

_LEAVE_OUT = "Name another study, or leave --from out."


def for_new_study(home: Path, facts: StudyRecord, settings: Settings, named: EarlierStudy | None) -> Earlier:
    if named:
        return _start_from(named, facts)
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
        return _start_from(named, facts)
    if not named and (settings.history is False or not (has_searched or _wants_history(settings))):
        return ()
    if has_searched and settings.n_trials and (before.verdict or settings.n_trials != before.plan.n_trials):
        return tuple(replace(study, may_stop=False) for study in earlier)
    return earlier


def read_named(home: Path, name: str) -> EarlierStudy:
    """By its name in the state folder, or by the path of its folder."""
    with closing(StudyStore.open(_folder_of(home, name) / folders.DATABASE)) as store:
        if store.facts.plan.open_ended:
            raise InputError(
                f"A job_converter made the trials of '{store.name}', so their settings are not known.",
                "Give its best values as default_params, and leave --from out.",
            )
        lesson = lesson_of(store.folder.name, store.facts, store.history)
    if lesson is None:
        raise InputError(
            f"The study '{store.name}' has measured no other settings to start from.", _LEAVE_OUT
        )
    return replace(lesson, is_named=True)


def _folder_of(home: Path, name: str) -> Path:
    path = Path(os.path.expanduser(name))
    if os.sep not in name and (home / name / folders.DATABASE).is_file():
        return home / name
    if name and (path / folders.DATABASE).is_file():
        return path.resolve()
    if os.sep in name or not name:
        raise InputError(
            f"There is no study at '{name}'.",
            f"Give --from the folder with its {folders.DATABASE}, or a name from 'kubectl zentune list'.",
        )
    return folders.find_study(home, name)


def with_its_question(settings: Settings, study: EarlierStudy) -> Settings:
    """A user who names no knob means those of that study, and what it aimed at.

    Presets pick their knobs again, since their limits follow from the job.
    """
    plan = study.plan
    if settings.variables:
        return settings
    own: dict[str, object] = {"allow": plan.allow, "guards": plan.guards}
    if plan.presets is None:
        own |= {"variables": plan.knobs, "constraints": plan.constraints, "program": plan.program}
    else:
        own["constraints"] = plan.presets.own_constraints
    if settings.objective == ObjectiveSettings():
        own |= _aim_of(plan)
    return Settings().model_copy(update=own).under(settings)


def _aim_of(plan: Plan) -> dict[str, object]:
    aim: dict[str, object] = {}
    objective, cheapest = plan.objective, plan.cheapest
    if objective and not objective.is_pace and objective.source != "hook":
        aim["objective"] = ObjectiveSettings(
            name=objective.name,
            direction=objective.direction,
            regex=objective.regex,
            selector=objective.reduce,
        )
    if cheapest:
        prices = vars(cheapest.given_prices) if cheapest.given_prices else None
        aim |= {"cheapest": True, "max_slowdown": cheapest.max_slowdown, "prices": prices}
    return aim


def _start_from(study: EarlierStudy, facts: StudyRecord) -> Earlier:
    """Raises InputError if the new study could make nothing of it."""
    plan = facts.plan
    if plan.open_ended:
        raise InputError(
            "--from cannot set the parameters that a job_converter suggests.",
            "Give the values as default_params, and leave --from out.",
        )
    study = NewJob(facts).knowing(study)
    if plan.presets and not plan.presets.saw_baseline and plan.baseline:
        return (study,)  # the knobs are not yet known
    its_knobs = " ".join(map(format_knob, study.plan.knobs))
    if not fitting.pairs(study.plan, plan):
        raise InputError(
            f"The study '{study.name}' tuned none of this study's knobs.",
            f"It had: {its_knobs}. {_LEAVE_OUT}",
        )
    winner = fitting.renamed(study.winner, study.plan, plan)
    is_whole = len(winner) == len(plan.knobs)
    is_outside = not fitting.may_run(plan, winner) if is_whole else not fitting.within(plan, winner)
    if plan.n_trials == 1 and is_outside and winner != plan.present:
        raise InputError(
            f"The winner of '{study.name}', {format_params(winner)}, lies outside this study's space.",
            "Name no knob, to use that study's own, or widen the space.",
        )
    return (study,)
