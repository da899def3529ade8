"""ResourceQuotas, and what a pod is charged under one."""

from __future__ import annotations

from dataclasses import dataclass

from kubectl_zentune.capacity.amounts import Amounts, is_device, read_amounts, times, total
from kubectl_zentune.capacity.demand import Demand, Footprint
from kubectl_zentune.capacity.selectors import Requirement, Requirements, expressions
from kubectl_zentune.model.jobs.pods import Manifest


@dataclass(frozen=True)
class Quota:
    namespace: str
    name: str
    hard: Amounts
    used: Amounts
    scopes: Requirements

    @classmethod
    def of(cls, quota: Manifest) -> Quota:
        spec, status = quota.get("spec") or {}, quota.get("status") or {}
        scopes = tuple(Requirement(scope, "Exists") for scope in spec.get("scopes") or ())
        return cls(
            quota["metadata"]["namespace"],
            quota["metadata"]["name"],
            read_amounts(status.get("hard") or spec.get("hard")),
            read_amounts(status.get("used")),
            scopes + expressions((spec.get("scopeSelector") or {}).get("matchExpressions"), "scopeName"),
        )

    def charge(self, pod: Footprint) -> Amounts:
        """By this quota's own names; empty for a pod outside its scopes."""
        if not all(_is_in_scope(scope, pod) for scope in self.scopes):
            return {}
        charges = {name: _charged(name, pod) for name in self.hard}
        return {name: amount for name, amount in charges.items() if amount}

    def charge_for(self, demand: Demand) -> Amounts:
        return total(times(self.charge(shape.pod), shape.count) for shape in demand.shapes)


def _charged(name: str, pod: Footprint) -> int:
    if name.startswith("limits."):
        return pod.limits.get(name.removeprefix("limits."), 0)
    if name.startswith(("requests.", "count/")):
        return pod.requests.get(name.removeprefix("requests.").removeprefix("count/"), 0)
    return 0 if is_device(name) else pod.requests.get(name, 0)  # a bare `nvidia.com/gpu` limits nothing


def _is_in_scope(scope: Requirement, pod: Footprint) -> bool:
    if scope.key == "PriorityClass":
        return scope.admits(pod.priority_class or None)
    best_effort = not {"cpu", "memory"} & {*pod.requests, *pod.limits}
    holds = {
        "BestEffort": best_effort,
        "NotBestEffort": not best_effort,
        "Terminating": pod.has_deadline,
        "NotTerminating": not pod.has_deadline,
    }
    return holds.get(scope.key, False)
