"""What is said of a trial that is taking its time."""

from __future__ import annotations

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.study.trials.observer import LiveTrial

EVERY = 30.0  # seconds between lines of progress; a tenth of the run time once that is more
NO_PROGRESS = 60.0
LONGEST_START = 900.0  # beyond the baseline's; compiling may take this long
LONGEST_STALL = 600.0


def next_notice(ran: float) -> float:
    return ran + max(EVERY, ran / 10)


def is_hopeless(plan: Plan, trial: LiveTrial, ran: float) -> bool:
    """Whether a search trial that needs steps to be measured has long shown none."""
    reference, objective = trial.reference, plan.objective
    if not (reference and objective and objective.is_pace and trial.record.role == "search"):
        return False
    clocks = trial.speedometer.all_clocks().values()
    if not clocks:
        return ran > LONGEST_START + 5 * (reference.startup_seconds or 0.0)
    return all(ran - clock.last.at > LONGEST_STALL + 2 * reference.last_attempt_seconds for clock in clocks)


def no_progress(plan: Plan, trial: LiveTrial, ran: float) -> str | None:
    """A warning, if the trial should end once its speed is known, and there is none to be seen."""
    if (plan.objective and plan.objective.reduce != "steady") or trial.speedometer.sees_progress:
        return None
    reference = trial.reference
    usual_start = reference and (reference.startup_seconds or reference.last_attempt_seconds)
    if ran < NO_PROGRESS + 2 * (usual_start or 0.0):
        return None
    limit = format_duration(min(plan.timeout_per_trial, plan.budget or plan.timeout_per_trial))
    seen = f"Trial {trial.record.number} has shown no training progress in {format_duration(ran)}."
    if reference:
        if plan.objective and plan.objective.is_pace:
            limit = format_duration(min(plan.timeout_per_trial, LONGEST_START + 5 * (usual_start or 0.0)))
        return (
            f"{seen} Its settings may start slowly, or hide its steps. If none come, it runs for up to "
            f"{limit} and gives no value. Lower --timeout-per-trial to spend less on such trials."
        )
    return (
        f"{seen} It may still be starting. If no steps come, each trial is a whole run, of up to {limit}. "
        "To avoid that, stop now and have the job print a line such as 'step 10' as it trains, "
        "or shorten the job, or set --budget."
    )
