"""Holds presets to the same training: which trials fail for it, and which knobs the search goes on without.

What a knob may change decides only what must be shown. Threads need no proof, the loader's settings must keep
the samples, and any other knob must also keep the gradients and the work.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from kubectl_zentune.knobs.roles import BATCH_ROLES, SIZE_ROLES, having
from kubectl_zentune.measurement import same_training
from kubectl_zentune.measurement.same_training import Finding
from kubectl_zentune.model.expressions import Constraint, identifier
from kubectl_zentune.model.knob import Knob, format_params
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import Caution, CautionCode
from kubectl_zentune.model.trial import Standing, TrialRecord
from kubectl_zentune.planning.remedies import cost_of
from kubectl_zentune.study.runs import Runs
from kubectl_zentune.study.significance import LEAST_GAIN

_UNSEEN = "The probe could not see its {}, so nothing shows that it trains the same."


class Objection(NamedTuple):
    run: TrialRecord
    suspects: list[Knob]  # the likeliest first
    words: str


def _changed(plan: Plan, run: TrialRecord) -> list[Knob]:
    return [
        knob for knob in plan.knobs if run.params.get(knob.name) not in (None, plan.present.get(knob.name))
    ]


def _split(plan: Plan, run: TrialRecord) -> tuple[list[Knob], list[Knob]]:
    """Its changes to the loader, and those others that may bear on training."""
    changed = _changed(plan, run)
    loader = having(changed, "workers", "loader")
    harmless = having(changed, "threads", "runtime", "resources")
    return loader, [knob for knob in changed if knob not in loader + harmless]


def _gradients(runs: Runs, run: TrialRecord) -> Finding:
    assert runs.reference
    may_round_more = runs.plan.presets is None or "precision" in runs.plan.allow
    may_resize = bool(having(_changed(runs.plan, run), *SIZE_ROLES))
    own, base = run.measured, runs.reference.measured
    return same_training.gradients(own, base, may_round_more=may_round_more, may_resize=may_resize)


def _unproven(runs: Runs, knobs: Sequence[Knob]) -> list[Knob]:
    """Those that no run has changed and still had the unchanged job's gradients."""
    agreeing = (run for run in runs.trials if run.measured.updates and _gradients(runs, run).is_same)
    proven = [knob for run in agreeing for knob in _changed(runs.plan, run)]
    return [knob for knob in knobs if knob not in proven]


def findings(runs: Runs, run: TrialRecord) -> dict[str, Finding]:
    """By the names of `SameTraining`. There are none without a run of the unchanged job."""
    if not (runs.reference and runs.reference.is_unchanged_job):
        return {}
    own, base = run.measured, runs.reference.measured
    draws = [each.measured.draws for each in runs.counted(runs.trials) if each.measured.draws]
    gradients, (loader, others) = _gradients(runs, run), _split(runs.plan, run)
    if gradients.is_same is False and not (others or runs.plan.open_ended):
        gradients = Finding(None)  # the program leaves something to chance
    elif gradients.is_same is False and _unproven(runs, having(loader, "workers")):
        gradients = Finding(
            None, "Its gradients differ, but other workers may only have drawn other samples."
        )
    caches = any(cost_of(knob) == "input" for knob in others)
    samples = same_training.samples(own.draws, base.draws, draws, caches=caches)
    return {"samples": samples, "gradients": gradients, "work": same_training.work(own, base)}


def objection(runs: Runs, run: TrialRecord) -> Objection | None:
    """Why a preset's trial may not win."""
    plan, found = runs.plan, findings(runs, run) if runs.plan.presets else {}
    if not found:
        return None
    loader, others = _split(plan, run)
    samples, gradients, work = found.values()
    is_brief = run.reason == "slower"  # it may have been stopped before it could show all
    if loader and (samples.is_same is False or not (samples.is_same or is_brief)):
        loader.sort(key=lambda knob: ("persistent" not in knob.name, "workers" not in knob.name.lower()))
        return Objection(run, loader, samples.words or _UNSEEN.format("samples"))
    sizes = having(others, *BATCH_ROLES) + having(others, "devices", "sequence")
    if not others or (sizes and "batch" in plan.allow):
        return None
    others = sizes + [knob for knob in others if knob not in sizes]
    for finding in (work, samples):
        if finding.is_same is False:
            return Objection(run, others, finding.words + (_leave(sizes) if sizes else ""))
    suspects = _unproven(runs, others) or (others if gradients.is_same is False else [])
    if "precision" in plan.allow:
        suspects = having(suspects, *SIZE_ROLES)
    if suspects and not gradients.is_same:
        workers = _unproven(runs, having(loader, "workers")) if run.measured.updates else []
        words = gradients.words or _UNSEEN.format("gradients")
        return Objection(run, workers + suspects, words + _leave(suspects))
    if sizes and not (work.is_same or is_brief):
        return Objection(run, sizes, (work.words or _UNSEEN.format("work")) + _leave(sizes))
    return None


def _leave(suspects: Sequence[Knob]) -> str:
    return f" --allow {'batch' if having(suspects, *SIZE_ROLES) else 'precision'} lets it count."


def dropped(runs: Runs) -> dict[str, Objection]:
    """Few knobs that explain every objection. One that a later trial clears is searched again."""
    judged = (run for run in runs.trials if run.reason in ("changes-training", "slower"))
    found: dict[str, Objection] = {}
    for each in sorted(filter(None, (objection(runs, run) for run in judged)), key=lambda each: len(each[1])):
        if not any(knob.name in found for knob in each.suspects):
            found[each.suspects[0].name] = each
    return found


def dropped_names(runs: Runs) -> set[str]:
    plan, names = runs.plan, set(dropped(runs))
    if any(knob.name in names and not plan.present.get(knob.name) for knob in having(plan.knobs, "workers")):
        names |= {knob.name for knob in having(plan.knobs, "loader")}  # they need workers
    return names


def narrowed(runs: Runs, standings: Sequence[Standing]) -> tuple[Plan, list[Standing]]:
    """What the search goes on with: the dropped knobs stay as the job has them."""
    plan, names = runs.plan, dropped_names(runs)
    constraints = list(plan.constraints)
    for name in names & plan.present.keys():
        value = repr(plan.present[name])
        constraints = [re.sub(rf"\b{identifier(name)}\b", value, text) for text in constraints]
    kept = []
    for run, loss in standings:
        if run.reason != "changes-training" and not any(each.name in names for each in _changed(plan, run)):
            params = {name: value for name, value in run.params.items() if name not in names}
            kept.append(Standing(replace(run, order=replace(run.order, params=params)), loss))
    knobs = tuple(knob for knob in plan.knobs if knob.name not in names)
    return replace(plan, knobs=knobs, constraints=tuple(c for c in constraints if Constraint(c).names)), kept


def on_dropped(runs: Runs) -> Iterator[Caution]:
    for name, (run, _, words) in dropped(runs).items():
        assert runs.reference
        gain = (
            math.exp(runs.loss(runs.reference) - runs.loss(run))
            if runs.is_ratio and run.measured.value
            else 0
        )
        changes = format_params({knob.name: run.params[knob.name] for knob in _changed(runs.plan, run)})
        looked = f"would have gained {gain:.2f}x" if gain > 1 + LEAST_GAIN else "showed no gain"
        yield Caution("changes-training", f"{name} was left as it is. {changes} {looked}. {words}")


def on_winner(runs: Runs, run: TrialRecord) -> Iterator[Caution]:
    """What differs, where the user named the knobs or allowed it."""
    for name, found in findings(runs, run).items() if run.measured.updates or run.measured.draws else ():
        is_at_issue = any(_split(runs.plan, run)[name != "samples" :])
        if found.is_same is False or (found.words and is_at_issue):
            how = "may train" if found.is_same is None else "trains"
            code: CautionCode = "other-work" if name == "work" else "changes-training"
            yield Caution(code, f"The winner {how} differently. {found.words}")
