"""The plan, as people read it before any trial runs."""

from __future__ import annotations

import shlex

from kubectl_zentune.capacity.amounts import Amounts, format_amount, pod_amounts, times, total
from kubectl_zentune.cli.output import short_path, unbroken, width, wrap
from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.model.knob import Knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.tuning import cost
from kubectl_zentune.tuning.building import patched_clone
from kubectl_zentune.tuning.facts import StudyFacts
from kubectl_zentune.tuning.planning import plan_warnings
from kubectl_zentune.tuning.slips import likely_slips
from kubectl_zentune.workloads.base import Workload

_LABEL = 13


def describe_objective(objective: Objective) -> str:
    if objective.is_duration:
        return f"{objective.direction} duration, the training container's run time"
    how = "its level after warm-up; a trial ends once that is known"
    if objective.reduce != "steady":
        how = f"the {objective.reduce} value"
    return f"{objective.direction} '{objective.name}' ({how})"


def describe_plan(name: str, facts: StudyFacts, *, in_full: bool) -> str:
    """`in_full` adds the pods, the presets' reasons and the explicit command."""
    plan, site = facts.plan, facts.site
    job = patched_clone(facts.source.workload(), plan.patches)
    slips = likely_slips(plan.knobs, job.program_view(plan.program))
    notes = job.safety_notes(plan.protection, plan.program)
    where = f"in namespace {site.namespace}" if site.namespace else "on the cluster"
    where += f" (context {site.context})" if site.context else ""
    where = "on this machine" if site.backend == "local" else where
    knobs = [_knob(knob, job, plan, with_reason=in_full) for knob in plan.knobs]
    sections = {
        "Study": [name],
        "Job": [f"{job.resource.kind} {job.name}; trials run {where}", *job.details()],
        "Pods": _pods(job) if in_full else [],
        "Knobs": knobs + ["those that job_converter suggests"] * facts.has_converter,
        "Only where": list(plan.constraints),
        "Objective": [_objective(facts)],
        "At most": [_most_cost(job, facts)],
        "Protected": list(notes.protected) if site.backend != "local" else [],
        "Unprotected": list(notes.unprotected)
        if site.backend != "local"
        else ["Commands run as you, with no container: they can write wherever you can."],
    }
    lines = [
        wrap(line.strip(), (title if index == 0 else "").ljust(_LABEL) + indent, " " * (_LABEL + 2) + indent)
        for title, items in sections.items()
        for index, line in enumerate("\n".join(items).splitlines())
        for indent in [" " * (len(line) - len(line.lstrip()))]
    ]
    if in_full and any(knob.reason for knob in plan.knobs):
        lines += ["", "The same study, spelled out for you to edit:", _explicit_command(job, facts)]
    lines += [
        wrap(warning, "warning: ", "  ")
        for warning in (*facts.source.workload().cautions(), *plan_warnings(plan, job), *slips)
    ]
    return "\n".join(lines) + "\n"


def _pods(job: Workload) -> list[str]:
    """Each pod set and what it requests. Pods that only prepare have ended before training starts."""
    lines, totals, pods = [], [], 0
    for each in job.pod_sets():
        asked = pod_amounts(each.template["spec"], "requests")
        role = "" if each.container else " (does not train)"
        lines.append(f"{each.name}{role}: {each.replicas} x {_amounts(asked)}")
        if each.container:
            totals.append(times(asked, each.replicas))
            pods += each.replicas
    return lines + [f"In all, to train: {pods} pods, {_amounts(total(totals))}"] * (pods > 1)


def _amounts(amounts: Amounts) -> str:
    words = (f"{name} {format_amount(name, amount)}" for name, amount in sorted(amounts.items()))
    return ", ".join(words) or "no requests"


def _knob(knob: Knob, job: Workload, plan: Plan, *, with_reason: bool) -> str:
    lines = [unbroken(format_knob(knob)) + (f" (as {knob.name})" if knob.name != knob.target else "")]
    for landing in job.locate(knob.kind, knob.target, plan.program):
        lines.append(f"  {landing.where}" + ("" if landing.present is None else f"; now {landing.present}"))
    return "\n".join(lines + [f"  Why: {knob.reason}"] * bool(with_reason and knob.reason))


def _objective(facts: StudyFacts) -> str:
    objective = facts.plan.objective
    if objective is None:
        return "the baseline's log decides: a per-step speed, else a printed run time, else duration"
    if facts.has_extractor:
        return f"{objective.direction} what value_extractor returns"
    return describe_objective(objective) + (f", read by {objective.regex}" if objective.regex else "")


def _most_cost(job: Workload, facts: StudyFacts) -> str:
    plan = facts.plan
    searches = cost.most_search_trials(plan, has_converter=facts.has_converter)
    parts = {"baseline": int(plan.baseline), "search": searches, "to confirm": 2 * plan.confirm}
    runs = sum(parts.values())
    seconds = min(runs * plan.timeout_per_trial, plan.budget or float("inf"))
    text = f"{runs} trials ({', '.join(f'{count} {role}' for role, count in parts.items() if count)})"
    text += (
        f" in {format_duration(seconds)}"
        if plan.budget
        else f" of up to {format_duration(plan.timeout_per_trial)}"
    )
    if gpus := cost.most_gpus(job, plan):
        text += f", on {gpus} GPU{'s' * (gpus > 1)}: {unbroken(cost.format_gpu_hours(gpus * seconds))}"
    else:
        text += ", with no GPU-hours"
    return text + ("." if plan.budget else ". --budget sets a lower limit.")


def _explicit_command(job: Workload, facts: StudyFacts) -> str:
    plan, file = facts.plan, facts.source.file
    words = [f"-f {short_path(file)}" if file else f"{job.resource.kind.lower()}/{job.name}"]
    if namespace := facts.source.workload().metadata.get("namespace"):
        words.append(f"-n {namespace}")
    words += ["--backend local"] * (facts.site.backend == "local")
    words += [format_knob(knob) for knob in plan.knobs]
    named = [("constraint", text) for text in plan.constraints] + [("program", plan.program or "")]
    if plan.objective:
        objective = plan.objective
        named += [
            (objective.direction, objective.name),
            ("regex", objective.regex or ""),
            ("reduce", objective.reduce),
        ]
    named += [("scratch", path) for path in plan.protection.scratch]
    named += [("writable", volume) for volume in plan.protection.writable]
    named += [
        ("priority-class", plan.protection.priority_class or ""),
        ("n-trials", str(plan.n_trials or "")),
    ]
    named += [("budget", f"{plan.budget:g}s" if plan.budget else "")]
    named += [("submit-namespace", facts.site.namespace or "")] * (facts.site.namespace != namespace)
    words += [f"--{option} {shlex.quote(value)}" for option, value in named if value]
    lines = ["  kubectl zentune tune"]
    for word in words:
        if len(lines[-1]) + len(word) + 3 > width():
            lines.append("   ")
        lines[-1] += f" {word}"
    return " \\\n".join(lines)
