"""A study's verdict for people: what was found, what it cost, and what to type next."""

import os
import shlex

from kubectl_zentune.cli.terminal.output import short_path, show, show_diff, wrap
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.pods.config_maps import edits_between
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage.folders import state_folder
from kubectl_zentune.study.phases import searched

_COLOURS = {"improved": "green", "unconfirmed": "yellow", "failed": "red"}


def show_summary(findings: StudyResult) -> None:
    show()
    show(wrap(findings.headline()), bold=True, fg=_COLOURS.get(findings.verdict.name))
    if findings.verdict.note:
        show(wrap(findings.verdict.note, "  "))
    for label, text in findings.key_figures().items():
        show(wrap(text, f"  {label + ':':<8}"))
    for caution in findings.cautions():
        show(wrap(caution.text, "  Check:  "), fg="yellow")
    if diff := findings.diff():
        show()
        show_diff(diff, "  ")
    show()
    show("Next:")
    for command in _next_commands(findings):
        show(f"  kubectl zentune {command}")


def study_words(findings: StudyResult) -> str:
    """What names this study on a command line."""
    home = findings.folder.parent
    where = "" if home.resolve() == state_folder().resolve() else f" --output-dir {short_path(home)}"
    return shlex.quote(findings.name) + where


def _file_options(findings: StudyResult) -> str:
    """The files that the study was given, and stand-ins for those of live objects that the winner changes."""
    source = findings.facts.source
    files = [short_path(source.file) if source.file else "JOB.yaml", *map(short_path, source.more_files)]
    names = {os.path.basename(file) for file in source.files}
    for place, _, _ in edits_between(findings.original.references, findings.tuned().references):
        is_given = place.name in source.given_config_maps or place.key in names
        if place.kind == "ConfigMap" and not is_given and "CONFIGMAP.yaml" not in files:
            files.append("CONFIGMAP.yaml")
    return " ".join(f"-f {file}" for file in files)


def _next_commands(findings: StudyResult) -> list[str]:
    facts, verdict, study = findings.facts, findings.verdict, study_words(findings)
    plan, resume, report = facts.plan, f"tune --resume {study}", f"report {study}"
    if facts.verdict is None:
        return [resume]
    more = f" --budget {format_duration(plan.budget * 3)}" if plan.budget else ""
    if verdict.name == "failed":
        failed = [trial for trial in findings.trials if trial.state == "failed"]
        return [f"logs {study} {failed[0].number}" if failed else resume + more]
    if verdict.lacks:
        longer = f" --timeout-per-trial {format_duration(plan.timeout_per_trial * 3)}"
        options = {"runs": f" --confirm {plan.confirm + 3}", "long-run": longer, "budget": ""}
        return [resume + options[verdict.lacks] + more, *[report] * bool(verdict.params)]
    if verdict.name == "unconfirmed" and not (verdict.params or findings.runs.drift()):
        return [resume + more]
    count = searched(findings.trials)
    may_go_on = plan.n_trials is None and plan.trial_limit <= count < plan.points and not plan.open_ended
    further = [f"{resume} --n-trials {2 * count}{more}  # to search further"] * may_go_on
    if verdict.name == "improved":
        return [
            f"export {study}" + ("" if facts.plan.open_ended else f" {_file_options(findings)} --in-place"),
            report,
            *further,
        ]
    return [report, *further]
