"""A study's verdict for people: what was found, what it cost, and what to type next."""

from __future__ import annotations

import shlex

from kubectl_zentune.cli.output import short_path, show, show_diff, wrap
from kubectl_zentune.tuning.findings import Findings
from kubectl_zentune.tuning.folders import state_folder

_COLOURS = {"improved": "green", "unconfirmed": "yellow", "failed": "red"}


def show_summary(findings: Findings) -> None:
    show()
    show(wrap(findings.headline()), bold=True, fg=_COLOURS.get(findings.verdict.name))
    if findings.verdict.note:
        show(wrap(findings.verdict.note, "  "))
    for label, text in findings.key_figures().items():
        show(wrap(text, f"  {label + ':':<8}"))
    for caution in findings.cautions():
        show(wrap(caution, "  Check:  "), fg="yellow")
    if diff := findings.diff():
        show()
        show_diff(diff, "  ")
    show()
    show("Next:")
    for command in _next_commands(findings):
        show(f"  kubectl zentune {command}")


def _next_commands(findings: Findings) -> list[str]:
    facts, verdict = findings.facts, findings.verdict
    home, name = findings.folder.parent, shlex.quote(findings.name)
    where = "" if home.resolve() == state_folder().resolve() else f" --output-dir {short_path(home)}"
    failed = [trial for trial in findings.trials if trial.state == "failed"]
    if facts.verdict is None:
        return [f"tune --resume {name}{where}"]
    more = f" --budget {facts.plan.budget * 3:g}s" if facts.plan.budget else ""
    if verdict.name == "failed":
        return [f"logs {name} {failed[0].number}{where}" if failed else f"tune --resume {name}{where}{more}"]
    commands = [f"report {name}{where}"]
    if verdict.name == "improved":
        file = short_path(facts.source.file) if facts.source.file else "JOB.yaml"
        commands.insert(
            0, f"export {name}{where}" + ("" if facts.has_converter else f" -f {file} --in-place")
        )
    elif (
        verdict.name == "unconfirmed" and facts.plan.baseline and not any(t.resumed for t in findings.trials)
    ):
        commands.insert(0, f"tune --resume {name}{where} --confirm {facts.plan.confirm + 3}{more}")
    return commands
