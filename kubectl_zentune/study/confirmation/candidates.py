"""Which search trial is put to confirmation, and which one next if it falls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kubectl_zentune.model.cost import relative_price
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.search.search import Search
from kubectl_zentune.study.confirmation.comparison import Comparison, Fall
from kubectl_zentune.study.confirmation.whole_job import WholeJob
from kubectl_zentune.study.guards.rulings import rejudged

History = Sequence[TrialRecord]

MOST_FALLS = 3  # each may have cost a long run


def falls(plan: Plan, history: History) -> list[Fall]:
    """In the order in which they came."""
    numbers = dict.fromkeys(record.repeats for record in history if record.repeats is not None)
    by_number = {record.number: record for record in history}
    found = (Comparison(plan, history, _as_winner(by_number[number])).fall for number in numbers)
    return [fall for fall in found if fall]


def for_search(plan: Plan, history: History) -> list[TrialRecord]:
    """The trials as the search should see them: by the whole job at their price, and knowing which fell."""
    if plan.objective is None:
        return list(history)
    whole = WholeJob(plan.objective, history)
    fallen = {fall.winner.number: fall for fall in falls(plan, history)}
    seen = []
    for record in rejudged(plan, history):
        if record.number in fallen:
            reason = fallen[record.number].reason
            seen.append(replace(record, state="failed", reason=reason, value=None, estimate=None))
        elif record.state != "running" and not record.ran_like(whole.reference):
            seen.append(replace(record, state="failed", reason="evicted", value=None, estimate=None))
        elif whole.training_seconds and (record.value or record.estimate):
            lead = whole.lead_of(record)
            value, estimate = (
                each and whole.with_startup(each, lead) for each in (record.value, record.estimate)
            )
            seen.append(replace(record, value=value, estimate=estimate))
        else:
            seen.append(record)
    return [_priced(plan, record) for record in seen] if plan.cheapest else seen


def at_price(plan: Plan, record: TrialRecord, value: float) -> float:
    """The speed at which the unchanged job's resources would cost as much as this trial's do at `value`."""
    assert plan.objective is not None
    price = relative_price(plan.cheapest, record.requested)
    return value / price if plan.objective.kind == "rate" else value * price


def _priced(plan: Plan, record: TrialRecord) -> TrialRecord:
    value, estimate = (each and at_price(plan, record, each) for each in (record.value, record.estimate))
    return replace(record, value=value, estimate=estimate)


def winner_of(plan: Plan, history: History, search: Search | None = None) -> TrialRecord | None:
    if plan.objective is None or not any(record.state == "complete" for record in history):
        return None
    by_number = {record.number: record for record in history}
    fallen = [fall.winner for fall in falls(plan, history)]
    latest = next((record for record in reversed(history) if not record.is_unchanged_job), None)
    if latest and latest.repeats is not None and all(each.number != latest.repeats for each in fallen):
        return _as_winner(by_number[latest.repeats])  # its confirmation has begun
    seen = for_search(plan, history)
    best = _next_best(plan, history, seen, fallen) if fallen else (search or Search(plan)).recommend(seen)
    return best and _as_winner(by_number[best.number])


def _next_best(plan: Plan, history: History, seen: History, fallen: list[TrialRecord]) -> TrialRecord | None:
    """One that was stopped as slower than a fallen winner counts too."""
    assert plan.objective is not None
    last_search = max(record.number for record in history if record.role == "search")
    repeated = {record.repeats for record in history if record.number > last_search}
    if sum(each.number in repeated for each in fallen) >= MOST_FALLS:
        return None
    loss = plan.objective.loss
    by_number = {record.number: record for record in history}
    ranked = sorted(
        (each for each in map(_as_winner, seen) if each.role == "search" and each.value is not None),
        key=lambda each: loss(each.value or 0.0),
    )
    promising = [
        each
        for each in ranked
        if each.reason != "guard"
        and not each.resumed
        and Comparison(plan, history, _as_winner(by_number[each.number])).is_promising
    ]
    # The best trials are often neighbours with the same fault, so what all the fallen share is avoided.
    changes = [set(each.params.items()) - set(plan.present.items()) for each in fallen]
    suspects = set.intersection(*changes)

    def suspicion(record: TrialRecord) -> int:
        shared = len(suspects & set(record.params.items()))
        is_last_chance = len(fallen) == MOST_FALLS - 1
        return shared if is_last_chance else int(bool(suspects) and shared == len(suspects))

    # One that was let pass for the sake of noise is likely to fall too.
    return min(promising, key=lambda each: ((each.guard_excess or 0) > 0, suspicion(each)), default=None)


def _as_winner(record: TrialRecord) -> TrialRecord:
    return replace(record, value=record.estimate) if record.value is None and record.estimate else record
