"""What the rest of a study is likely to cost, once its baseline has run."""

from dataclasses import dataclass

from kubectl_zentune.model.units import counted, format_duration
from kubectl_zentune.planning.cost import format_gpu_hours, most_runs
from kubectl_zentune.study import goals
from kubectl_zentune.study.guided import Guide
from kubectl_zentune.study.levers.credit import levers_in
from kubectl_zentune.study.ranking import Ranking

USUAL_TRIALS, TRIALS_A_KNOB = 6, 3  # after which the search has mostly settled


@dataclass(frozen=True)
class Forecast:
    runs: tuple[int, int]  # at the least, and at the most if nothing fails
    seconds: tuple[float, float]

    def describe(self, gpus: int) -> str:
        least, most = self.runs
        runs = counted(most, "more run") if least == most else f"{least} to {most} more runs"
        time = " to ".join(dict.fromkeys(map(format_duration, self.seconds)))
        hours = " to ".join(dict.fromkeys(format_gpu_hours(gpus * each) for each in self.seconds))
        cost = f" ({hours.replace(' GPU-hours to', ' to')})" if gpus else ""
        return f"Ahead: likely {runs}, of {time} in all{cost}."


def forecast(runs: Ranking) -> Forecast | None:
    """None if no run is left. It leaves out the wait for a place in the cluster."""
    plan, reference = runs.plan, runs.reference
    guide = Guide(runs) if runs.is_profiled else None
    limit = most_runs(plan)["search"]
    if reference is None or not (plan.knobs or plan.open_ended):
        return None
    levers, may_settle = levers_in(runs), plan.n_trials is None and plan.sampler == "auto"
    least = min(limit, USUAL_TRIALS) if may_settle else limit
    most = min(limit, least + TRIALS_A_KNOB * len(plan.knobs)) + max(len(levers) - 1, 0)
    if guide and guide.settles_all:
        # One trial if it wins outright, another for each change that must be shown to matter, and a guess.
        least, most = min(len(guide.moves), 1), min(len(guide.moves) + bool(guide.moves), limit)
    elif guide and may_settle and all(lever.settings for lever in levers):
        least, most = 1, min(limit, USUAL_TRIALS)  # the profile is likely to settle them after a trial
    if not most:
        return None
    pairs = plan.confirm if reference.is_unchanged_job else 0
    least, most = least + min(pairs, 1), most + 2 * min(pairs, 2)
    each = reference.measured.seconds
    longer = goals.long_seconds(reference) - each if pairs and runs.objective.is_steady_speed else 0.0
    seconds = (least * each / 2, most * each + goals.LEEWAY * max(longer, 0.0))
    return Forecast((least, most), (min(seconds[0], runs.left), min(seconds[1], runs.left)))
