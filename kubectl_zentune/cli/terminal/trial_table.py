"""A trial as a row of the table that `tune` and `show` print."""

from kubectl_zentune.cli.terminal.output import wrap
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import TrialRecord
from kubectl_zentune.model.units import format_duration

_DETAIL_INDENT = " " * 7
_COLUMNS = "{:>3} {:<8} {:<13} {:>9} {:>6}  "

HEADER = _COLUMNS.format("#", "ROLE", "STATE", "VALUE", "TIME") + "SETTINGS"


def row(plan: Plan, trial: TrialRecord, state: str, value: str, seconds: float, detail: str = "") -> str:
    settings = "(unchanged)" if trial.is_unchanged_job else plan.shown(trial.params)
    line = wrap(settings, _COLUMNS.format(trial.number, trial.role, state, value, format_duration(seconds)))
    return f"{line}\n{wrap(detail, _DETAIL_INDENT)}" if detail else line


def stored_row(plan: Plan, trial: TrialRecord) -> str:
    detail = trial.message.partition("\n")[0][:400] if trial.state == "failed" else ""
    if trial.reason == "budget":  # the one word says nothing to those who meet it first here
        detail = "Stopped, because the study's --budget ran out. Resume with a larger one to go on."
    return row(plan, trial, trial.reason or trial.state, trial.shown_value, trial.seconds, detail)
