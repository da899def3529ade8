"""Completes a study's plan with what its baseline showed, before the search begins."""

from dataclasses import replace

from kubectl_zentune.config.spaces import value_in
from kubectl_zentune.measurement.findings import profile_of
from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.planner import NAME_A_KNOB, complete_presets
from kubectl_zentune.planning.presets.offers import Baseline
from kubectl_zentune.storage.folders import trial_folder
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.storage.store import StudyStore, storage_errors
from kubectl_zentune.study.runs import Runs
from kubectl_zentune.study.trials import knob_reach

_LOG_HEAD_BYTES = 1 << 18


def baseline_of(store: StudyStore) -> Baseline | None:
    profile = profile_of(store.history)
    if profile is None:
        return None
    runs = [run.measured for run in store.history if run.role == "baseline" and run.state == "complete"]
    return Baseline(
        store.facts.inspection,
        profile,
        _baseline_log(store),
        cores=max((each.gauges["cpu_cores"] for each in runs if "cpu_cores" in each.gauges), default=None),
        has_saved=not runs[-1].cut_short or "checkpoint" in runs[-1].milestones,
        shows_gradients=bool(runs[0].updates),
    )


def completed_plan(facts: StudyRecord, baseline: Baseline) -> Plan:
    """Knobs that the user named stay as they are. Only their present values are filled in."""
    plan = facts.plan
    # A study of cost may have run the unchanged job further since.
    if plan.presets and (plan.cheapest or not plan.presets.saw_baseline):
        plan = complete_presets(plan, facts.source.workload(), baseline)
    present = dict(plan.present)
    for knob in plan.knobs:
        text = knob_reach.value_seen(knob, facts.inspection, plan) if facts.inspection else None
        if text is not None:
            present.setdefault(knob.name, value_in(knob.space, text))
    return replace(plan, present=present)


def _baseline_log(store: StudyStore) -> str:
    with storage_errors(store.folder):
        for path in sorted(trial_folder(store.folder, store.history[-1].number).glob("*.log"))[:1]:
            with path.open("rb") as log:
                return log.read(_LOG_HEAD_BYTES).decode(errors="replace")
    return ""


def reason_not_to_search(facts: StudyRecord, runs: Runs) -> ZentuneError | None:
    """A job whose profile leaves nothing to try is no fault: its verdict is `no-gain`, and says why."""
    plan = facts.plan
    if plan.presets and not (plan.knobs or runs.is_profiled):
        why = " ".join(["No preset finds anything safe to tune in this job.", *plan.presets.notes])
        return ZentuneError(why, NAME_A_KNOB)
    return knob_reach.code_fault(plan, facts.inspection)
