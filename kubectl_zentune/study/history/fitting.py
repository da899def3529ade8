"""How far an earlier study fits a new plan: its objective, its knobs and the effort that it took."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache

from kubectl_zentune.config.knobs import place_of
from kubectl_zentune.config.spaces import value_in
from kubectl_zentune.model.constraint import Constraint
from kubectl_zentune.model.knob import Knob
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.space import Choices, FloatRange, IntRange, Params, Space, Value
from kubectl_zentune.search.search import knob_domain
from kubectl_zentune.storage.earlier import EarlierStudy
from kubectl_zentune.study.history.points import Key, Points, by_key, key_of


def asks_the_same(old: Plan, new: Plan) -> bool:
    """Whether the best point of one is the best point of the other.

    Before the baseline has chosen the new objective, any speed may turn out to be it.
    """
    before, now = old.objective, new.objective
    if before is None or _aim(old) != _aim(new):
        return False
    if now is None or now.may_be_pace:
        return before.is_speed
    if before.is_pace != now.is_pace and before.is_steady_speed and now.is_steady_speed:
        return not (old.step_work_varies or new.step_work_varies)  # else steps and samples may disagree
    return replace(before, kind=now.kind) == now


def _aim(plan: Plan) -> object:
    cheapest = plan.cheapest
    return set(plan.guards), cheapest and (cheapest.max_slowdown, cheapest.prices)


def pairs(old: Plan, new: Plan) -> list[tuple[Knob, Knob]]:
    """The knobs that both have, whatever they are called."""
    before = {place_of(knob): knob for knob in old.knobs}
    return [(before[place_of(knob)], knob) for knob in new.knobs if place_of(knob) in before]


def renamed(params: Params, old: Plan, new: Plan) -> Params:
    """The values of the knobs that both have, as the new plan writes them."""
    return {
        now.name: value_in(now.space, before.space.text(params[before.name]))
        for before, now in pairs(old, new)
        if before.name in params
    }


def point_in(plan: Plan, study: EarlierStudy, params: Params) -> Params | None:
    """An old point as one of `plan`. None if it changes a setting that `plan` leaves as it is."""
    shared = pairs(study.plan, plan)
    kept = {before.name for before, _ in shared}
    for knob in study.plan.knobs:
        if knob.name not in kept and params.get(knob.name) != study.present.get(knob.name):
            return None
    # A knob that neither job sets has the program's default, which only the new study may know.
    tuned = {now.name for before, now in shared if before.name in params or before.name in study.present}
    untouched = {name: value for name, value in plan.present.items() if name not in tuned}
    return untouched | renamed(params, study.plan, plan)


def points_for(plan: Plan, study: EarlierStudy) -> Points:
    moved = ((point, point_in(plan, study, point.params)) for point in study.points)
    return by_key(replace(point, params=params) for point, params in moved if params is not None)


def may_run(plan: Plan, params: Params) -> bool:
    """Whether it is a whole point of the plan's space."""
    if len(params) < len(plan.knobs) or not within(plan, params):
        return False
    return _is_allowed(plan.constraints, key_of(params))


@lru_cache(maxsize=4096)  # the guide asks about each old point before every trial
def _is_allowed(constraints: tuple[str, ...], point: Key) -> bool:
    return all(constraint.holds(dict(point)) for constraint in _parsed(constraints))


@lru_cache(maxsize=8)
def _parsed(constraints: tuple[str, ...]) -> list[Constraint]:
    return [Constraint(expression) for expression in constraints]


def within(plan: Plan, params: Params) -> bool:
    return all(contains(knob.space, params[knob.name]) for knob in plan.knobs if knob.name in params)


def contains(space: Space, value: Value) -> bool:
    if isinstance(space, Choices):
        return value in space.values
    if isinstance(value, str | bool) or not space.low <= value <= space.high:
        return False
    return isinstance(space, FloatRange) or (value - space.low) % space.step == 0


def has_no_new_point(old: Plan, new: Plan) -> bool:
    shared = pairs(old, new)
    is_new = [knob for knob in new.knobs if all(knob is not now for _, now in shared)]
    if any(
        knob.space.size != 1 or not contains(knob.space, new.present.get(knob.name, "")) for knob in is_new
    ):
        return False
    if not set(old.constraints) <= set(new.constraints):
        return False
    return all(_lies_within(now.space, before.space) for before, now in shared)


def _lies_within(inner: Space, outer: Space) -> bool:
    texts = inner.sample_values
    if isinstance(inner, FloatRange) and not isinstance(outer, FloatRange):
        return False
    if isinstance(inner, IntRange):
        # A range that is longer than the other fails within that many values.
        most = len(outer.values) + 1 if isinstance(outer, Choices) else 2
        texts = (*texts, *map(str, range(inner.low, inner.high + 1, inner.step)[:most]))
    return all(contains(outer, value_in(outer, text)) for text in texts)


def searched_enough(study: EarlierStudy, plan: Plan) -> bool:
    """Whether it took as much trouble as `plan` asks for."""
    old = study.plan
    tried = sum(may_run(old, point.params) for point in study.points)
    if tried > plan.trial_limit or tried >= knob_domain(old.knobs, old.constraints).size:
        return True
    if not study.is_finished or (old.budget or math.inf) < (plan.budget or math.inf):
        return False
    if old.n_trials is None or plan.n_trials is None:
        return old.n_trials == plan.n_trials
    return old.n_trials >= plan.n_trials
