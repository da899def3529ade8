"""What the winner of a study of cost saves, in words and as data."""

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.capacity.amounts import format_amount
from kubectl_zentune.model.cost import Cheapest, Resources
from kubectl_zentune.model.result import Caution, Verdict
from kubectl_zentune.model.trial import TrialRecord, reference_of
from kubectl_zentune.model.units import format_number
from kubectl_zentune.study.soundness import lowers_limit

_HOUR = 3600.0
_AS_FAST = 0.005  # rounds to 0%


@dataclass(frozen=True)
class Saved:
    """An amount is negative where the winner takes more of it."""

    per: str  # `run`, or where the job's length is not known, `hour` of the unchanged job
    gpu_hours: float
    core_hours: float
    gib_hours: float
    money: float | None  # only with the user's prices


def saved_by(verdict: Verdict, cheapest: Cheapest | None) -> Saved | None:
    if not (cheapest and verdict.saving and verdict.speedup):
        return None
    hours = verdict.projected.baseline_seconds / _HOUR if verdict.projected else 1.0
    own_hours = hours / verdict.speedup
    before, after = cheapest.requested, verdict.saving.requested
    saved = Resources(
        before.gpus * hours - after.gpus * own_hours,
        before.cores * hours - after.cores * own_hours,
        before.gib * hours - after.gib * own_hours,
    )
    money = cheapest.given_prices.of(saved) if cheapest.given_prices else None
    return Saved("run" if verdict.projected else "hour", saved.gpus, saved.cores, saved.gib, money)


def headline(verdict: Verdict) -> str:
    saving, speedup = verdict.saving, verdict.speedup
    assert saving and speedup
    span = " (95% interval {:.0%} to {:.0%})".format(*saving.interval) if saving.interval else ""
    opening = "Improved:" if verdict.name == "improved" else "Unconfirmed: it looks"
    return f"{opening} {saving.share:.0%} cheaper{span}, and {_pace(speedup)}."


def _pace(speedup: float) -> str:
    slowdown = 1 / speedup - 1
    if abs(slowdown) < _AS_FAST:
        return "as fast"
    return f"{slowdown:.0%} slower" if slowdown > 0 else f"{speedup:.2f}x faster"


def key_figures(verdict: Verdict, cheapest: Cheapest | None) -> dict[str, str]:
    saved = saved_by(verdict, cheapest)
    if not (saved and cheapest and verdict.saving):
        return {}
    before, after = cheapest.requested, verdict.saving.requested
    amounts = {"GPU-hours": saved.gpu_hours, "core-hours": saved.core_hours, "GiB-hours": saved.gib_hours}
    listed = [f"{_rounded(amount)} {unit}" for unit, amount in amounts.items() if amount]
    if saved.money is not None:
        listed.append(f"{_money(saved.money)} at your prices")
    per = "a run" if saved.per == "run" else "for each hour that the job takes today"
    return {
        "Needs": f"{describe_resources(after)} in all, in place of {describe_resources(before)}",
        "Saves": f"{', '.join(listed)} {per}",
    }


def _rounded(amount: float) -> str:
    return f"{amount:,.0f}" if abs(amount) >= 100 else format_number(float(f"{amount:.2g}"))


def _money(amount: float) -> str:
    return f"{amount:,.2f}" if abs(amount) >= 0.1 else _rounded(amount)


def describe_resources(resources: Resources) -> str:
    parts = []
    if resources.gpus:
        parts.append(f"gpu {resources.gpus:g}")
    if resources.cores:
        parts.append(f"cpu {resources.cores:g}")
    if resources.gib:
        parts.append(f"memory {format_amount('memory', round(resources.gib * 2**30))}")
    return ", ".join(parts) or "nothing"


def on_memory(verdict: Verdict, winner: TrialRecord, history: Sequence[TrialRecord]) -> list[Caution]:
    """The caution for a winner with less memory that was not seen at each of a job's peaks."""
    unchanged, seen = reference_of(history), verdict.coverage
    if not (unchanged and lowers_limit(winner, unchanged)):
        return []
    runs = (run for run in history if run.params == winner.params and run.state == "complete")
    if any(not run.measured.cut_short for run in runs):
        return []
    peaks = {"evaluate": seen and seen.evaluation, "save a checkpoint": seen and seen.checkpoint}
    unseen = " or ".join(words for words, was_seen in peaks.items() if not was_seen)
    if not unseen:
        return []
    text = f"The winner has less memory, and was not seen to {unseen}. "
    return [Caution("less-memory", f"{text}If the job does that later, it may run out of memory there.")]
