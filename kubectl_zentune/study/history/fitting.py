"""How far an earlier study fits a new plan: its objective, its knobs and the effort that it took."""

import math
from dataclasses import replace

from kubectl_zentune.config.knobs import place_of
from kubectl_zentune.config.spaces import value_in
from kubectl_zentune.model.expressions import Constraint
from kubectl_zentune.model.knob import Choices, FloatRange, IntRange, Knob, Params, Space, Value
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.search.search import knob_domain
from kubectl_zentune.storage.record import EarlierStudy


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
    return set(plan.guards), plan.is_scored_outside, cheapest and (cheapest.max_slowdown, cheapest.prices)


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


def may_run(plan: Plan, params: Params) -> bool:
    """Whether it is a whole point of the plan's space."""
    if len(params) < len(plan.knobs) or not within(plan, params):
        return False
    return all(Constraint(expression).holds(params) for expression in plan.constraints)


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


def is_same_study(old: Plan, new: Plan) -> bool:
    """Whether the two ask the same of the same space, so that one's result stands for the other's."""
    if old.open_ended != new.open_ended or not asks_the_same(old, new):
        return False
    if old.presets and new.presets:
        return (old.allow, old.presets.own_constraints) == (new.allow, new.presets.own_constraints)
    return has_no_new_point(old, new) and has_no_new_point(new, old)


def _lies_within(inner: Space, outer: Space) -> bool:
    texts = inner.sample_values
    if isinstance(inner, FloatRange) and not isinstance(outer, FloatRange):
        return False
    if isinstance(inner, IntRange):
        # A range that is longer than the other fails within that many values.
        most = len(outer.values) + 1 if isinstance(outer, Choices) else 2
        texts = (*texts, *map(str, range(inner.low, inner.high + 1, inner.step)[:most]))
    return all(contains(outer, value_in(outer, text)) for text in texts)


def _searched_enough(study: EarlierStudy, plan: Plan) -> bool:
    """Whether it took as much trouble as `plan` asks for."""
    old = study.plan
    tried = study.searched + (old.baseline and may_run(old, old.present))
    if tried > plan.trial_limit or tried >= knob_domain(old.knobs, old.constraints).size:
        return True
    if not study.is_finished or (old.budget or math.inf) < (plan.budget or math.inf):
        return False
    if old.n_trials is None or plan.n_trials is None:
        return old.n_trials == plan.n_trials
    return old.n_trials >= plan.n_trials


def point_to_run(plan: Plan, study: EarlierStudy, params: Params) -> Params | None:
    """An old point as one that `plan` can measure, by a trial or by its baseline."""
    point = point_in(plan, study, params)
    is_baseline = plan.baseline and point == plan.present
    return point if point is not None and (is_baseline or may_run(plan, point)) else None


def why_not_enough(study: EarlierStudy, plan: Plan, machine: dict[str, str]) -> str | None:
    """None if the search may end once that study's winner is seen to lead."""
    # A guard is measured from the unchanged job, so with another one it allows other points.
    has_moved = point_in(plan, study, study.plan.present) != plan.present
    if plan.sampler != "auto":
        return f"--sampler {plan.sampler} asks for that sampler's trials"
    if any(study.machine.get(key, own) != own for key, own in machine.items()):
        return "it had other hardware"
    if not asks_the_same(study.plan, plan) or (has_moved and (plan.guards or plan.cheapest)):
        return "it had another objective, or other limits on a winner"
    if not has_no_new_point(study.plan, plan) or point_to_run(plan, study, study.winner) is None:
        return "it had other knobs or ranges"
    if all(point_to_run(plan, study, rival.params) is None for rival in study.rivals):
        return "it left no rival to hold its winner against"
    if not (study.may_stop and _searched_enough(study, plan)):
        return "this study asks for more trials"
    return None


def first_guess(plan: Plan, study: EarlierStudy) -> Params:
    """As much of its winner as the plan can try. Empty if that is the job as it is."""
    if not (study.is_named or asks_the_same(study.plan, plan)):
        return {}
    spaces = {knob.name: knob.space for knob in plan.knobs}
    winner = renamed(study.winner, study.plan, plan)
    guess = {name: value for name, value in winner.items() if contains(spaces[name], value)}
    return {} if plan.baseline and guess.items() <= plan.present.items() else guess
