"""The plan, as people read it before any trial runs."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import asdict

import click
from click.core import ParameterSource

from kubectl_zentune.capacity.amounts import Amounts, format_amount, pod_amounts, times, total
from kubectl_zentune.cli.terminal.output import LABEL_WIDTH, as_warning, labelled, unbroken, width, wrap
from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.model.expressions import guard_of, metrics_of
from kubectl_zentune.model.knob import Knob, format_params
from kubectl_zentune.model.masking import masked_data
from kubectl_zentune.model.metric import meaning_of
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.units import counted, format_duration
from kubectl_zentune.planning import cost
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.results.saving import describe_resources
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study.guards.wording import lacks_guard
from kubectl_zentune.study.lifecycle import Study
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.trials import safety_notes

# The first two shape only this dry run, the plan has all constraints, and secrets are never echoed.
_NOT_REPEATED = ("dry_run", "output", "constraints", "token", "password")


def describe_objective(objective: Objective) -> str:
    if objective.is_duration:
        return f"{objective.direction} duration, the training container's run time"
    if objective.is_pace:
        source = "the probe" if objective.source == "probe" else "the log's counter"
        return (
            f"maximize pace, in {objective.unit} by {source} and the clock; a trial ends once that is known"
        )
    how = "its level after warm-up; a trial ends once that is known"
    if objective.reduce != "steady":
        how = f"the {objective.reduce} value"
    return f"{objective.direction} '{objective.name}' ({how})"


def describe_plan(study: Study, *, in_full: bool, baseline_only: bool = False) -> str:
    """`in_full` adds the pods and the presets' reasons."""
    facts = study.facts
    plan, site = facts.plan, facts.site
    job = patched_clone(facts.source.workload(), plan.patches)
    where = f"in namespace {site.namespace}" if site.namespace else "on the cluster"
    where += f" (context {site.context})" if site.context else ""
    if site.backend == "local":
        where = "on this machine"
    folder = os.getcwd() if site.backend == "local" else None
    notes = safety_notes(job, plan.protection, plan.program, folder)
    knobs = [_knob(knob, job, plan, with_reason=in_full) for knob in plan.knobs]
    if facts.plan.open_ended:
        knobs.append("those that job_converter suggests")
    sections = {
        "Study": [study.folder.name],
        "Job": [f"{job.resource.kind} {job.name}; trials run {where}", *job.details()],
        "Pods": _pods(job) if in_full else [],
        "Knobs": knobs,
        "Only where": list(plan.constraints),
        "Presets": _preset_notes(plan),
        "Objective": [_objective(facts)],
        "Cheapest": _cheapest(plan),
        "Guards": _guards(plan),
        "History": [] if baseline_only else _history(facts),
        "At most": [_most_cost(job, facts)],
        "Protected": list(notes.protected),
        "Unprotected": list(notes.unprotected),
    }
    if baseline_only:
        limit = format_duration(min(plan.timeout_per_trial, plan.budget or plan.timeout_per_trial))
        sections["At most"] = [f"1 trial of up to {limit}; it ends once the job's speed is known."]
        del sections["Knobs"], sections["Only where"], sections["Presets"], sections["Objective"]
    lines = []
    for title, items in sections.items():
        for index, line in enumerate("\n".join(items).splitlines()):
            indent = " " * (len(line) - len(line.lstrip()))
            first = (title if index == 0 else "").ljust(LABEL_WIDTH) + indent
            lines.append(wrap(line.strip(), first, " " * (LABEL_WIDTH + 2) + indent))
    lines += map(as_warning, study.warnings())
    return "\n".join(lines) + "\n"


def _preset_notes(plan: Plan) -> list[str]:
    if plan.presets is None:
        return []
    if plan.presets.saw_baseline or not (plan.baseline and plan.probe):
        return list(plan.presets.notes)
    found = "These knobs follow from the manifest." if plan.knobs else "The manifest shows no knob."
    rest = "The baseline's profile and the program's own options complete the plan."
    return [f"{found} {rest}", *plan.presets.notes]


def describe_knobs(plan: Plan) -> str:
    return "\n".join(unbroken(format_knob(knob)) for knob in plan.knobs)


def describe_picked(plan: Plan) -> str:
    """The knobs that presets picked after the baseline, for a place among the trials' rows."""
    sections = {"Only where": "\n".join(plan.constraints), "Presets": "\n".join(_preset_notes(plan))}
    return labelled({"Knobs": describe_knobs(plan) or "none", **sections}, "    ")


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
    if pods > 1:
        lines.append(f"In all, to train: {pods} pods, {_amounts(total(totals))}")
    return lines


def _amounts(amounts: Amounts) -> str:
    words = (f"{name} {format_amount(name, amount)}" for name, amount in sorted(amounts.items()))
    return ", ".join(words) or "no requests"


def _knob(knob: Knob, job: Workload, plan: Plan, *, with_reason: bool) -> str:
    lines = [unbroken(format_knob(knob)) + (f" (as {knob.name})" if knob.name != knob.target else "")]
    for location in job.locate(knob.kind, knob.target, plan.program):
        present = masked_data(location.present, knob.target)
        lines.append(f"  {location.where}" + ("" if present is None else f"; now {present}"))
    if with_reason and knob.reason:
        lines.append(f"  Why: {knob.reason}")
    return "\n".join(lines)


def _objective(facts: StudyRecord) -> str:
    objective = facts.plan.objective
    if objective is None:
        return "the baseline decides: the pace of its steps, else a printed run time, else duration"
    if facts.plan.is_scored_outside:
        return f"{objective.direction} what value_extractor returns"
    return describe_objective(objective) + (f", read by {objective.regex}" if objective.regex else "")


def _cheapest(plan: Plan) -> list[str]:
    cheapest = plan.cheapest
    if cheapest is None:
        return []
    prices = ",".join(f"{name}={price:g}" for name, price in asdict(cheapest.prices).items())
    lines = [
        f"minimize the price of the requests times the time, at most {100 * cheapest.max_slowdown:g}% slower",
        f"Now {describe_resources(cheapest.requested)} in all; an hour's prices are {unbroken(prices)}.",
    ]
    if plan.presets and not plan.presets.saw_baseline:
        lines.append("To size its memory, the unchanged job may run a second time, as far as a checkpoint.")
    return lines


def _guards(plan: Plan) -> list[str]:
    lines = list(plan.guards)
    learned = [metric for metric in metrics_of(plan.guards) if meaning_of(metric).is_learned]
    if learned and (plan.objective is None or plan.objective.reduce == "steady"):
        lines.append(
            f"Trials go on until they give {' and '.join(learned)}, at an evaluation or the job's end "
            "if need be, unless they are clearly slower. The baseline shows how long that takes."
        )
    if lacks_guard(plan):
        lines.append("No --guard checks what the model learns. One is suggested after the baseline.")
    if any(guard_of(each).uses_baseline for each in plan.guards):
        lines.append("The unchanged job may run again, to show the noise or to go as far as a trial.")
    return lines


def _history(facts: StudyRecord) -> list[str]:
    if not facts.earlier:
        return []
    lines = []
    for study in facts.earlier:
        age = format_duration(max(round(facts.created_at - study.created_at), 0))
        best = "the job as it was" if study.winner == study.plan.present else format_params(study.winner)
        lines.append(f"{study.name}, {age} earlier: {best}")
    off = "" if facts.earlier[0].is_named else " --no-history starts afresh."
    use = "The old winner is tried first, if these knobs can reach it. The search may end once it holds."
    return [*lines, use + off]


def _most_cost(job: Workload, facts: StudyRecord) -> str:
    plan = facts.plan
    by_role = cost.most_runs(plan)
    runs = sum(by_role.values())
    seconds = min(runs * plan.timeout_per_trial, plan.budget or float("inf"))
    parts = (f"{count} {role.replace('confirm', 'to confirm')}" for role, count in by_role.items() if count)
    limit = "in" if plan.budget else "of up to"
    length = format_duration(seconds if plan.budget else plan.timeout_per_trial)
    text = f"{counted(runs, 'trial')} ({', '.join(parts)}) {limit} {length}"
    if gpus := cost.most_gpus(job, plan):
        text += f", on {counted(gpus, 'GPU')}: {unbroken(cost.format_gpu_hours(gpus * seconds))}"
    else:
        text += ", on no GPU"
    if plan.budget:
        return f"{text}."
    forecast = " After the baseline it says what is likely, often far less." if plan.baseline else ""
    again = " A winner that does not last is replaced, and confirmed anew." if by_role["confirm"] else ""
    return f"{text}.{forecast} --budget sets a lower limit.{again}"


def explicit_command(context: click.Context, plan: Plan) -> str:
    """The `tune` command that the user typed, with what the presets picked written out as options."""
    constraints = (f"--constraint {shlex.quote(text)}" for text in plan.constraints)
    lines = ["  kubectl zentune tune"]
    for part in (*_typed(context), *map(format_knob, plan.knobs), *constraints):
        if len(lines[-1]) + len(part) + 3 > width():
            lines.append("   ")
        lines[-1] += f" {part}"
    return " \\\n".join(lines)


def _typed(context: click.Context) -> Iterator[str]:
    for parameter in context.command.params:
        name = str(parameter.name)
        if name in _NOT_REPEATED or context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        given, option = context.params[name], parameter.opts[0]
        for value in given if parameter.multiple else [given]:
            if not isinstance(parameter, click.Option):
                yield shlex.quote(value)
            elif parameter.is_flag:
                yield option
            elif isinstance(value, bool):
                yield f"{option}={str(value).lower()}"
            else:
                yield f"{option} {shlex.quote(str(value))}"
