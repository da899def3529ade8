"""The part of a plan that makes cost its aim."""

from __future__ import annotations

from dataclasses import replace

from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.cost import Cheapest, Prices
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.planning.cost import requested_by
from kubectl_zentune.workloads.base import Workload


def cheapest_for(job: Workload, settings: Settings, stored: Cheapest | None = None) -> Cheapest | None:
    """What `settings` ask for. Where they are silent, `stored` stands."""
    is_wanted = stored is not None if settings.cheapest is None else settings.cheapest
    if not is_wanted:
        return None
    cheapest = stored or Cheapest(requested_by(job))
    if settings.max_slowdown is not None:
        cheapest = replace(cheapest, max_slowdown=settings.max_slowdown)
    if settings.prices:
        cheapest = replace(cheapest, given_prices=Prices(**settings.prices))
    if cheapest.prices.of(cheapest.requested) <= 0:
        raise InputError(
            f"'{job.name}' requests no GPU, cpu or memory that has a price, so it cannot be made cheaper.",
            "Give its training container requests or limits that are sure to be enough, and prices above 0.",
        )
    return cheapest


def check_cheapest(plan: Plan) -> None:
    """Cost and slowdown both need the job's time, and the unchanged job to hold it against."""
    if plan.cheapest is None:
        return
    if not plan.baseline:
        raise InputError(
            "--cheapest compares with the unchanged job, but --no-baseline skips that run.",
            "Leave one of them out.",
        )
    objective = plan.objective
    if objective and not objective.is_speed:
        raise InputError(
            f"--cheapest needs the job's speed, and to {objective.direction} '{objective.name}' is not to "
            "make it faster.",
            "Leave the objective out, or name a speed or a run time. To hold a loss, use --guard.",
        )
