"""What is free on nodes and in quotas at one moment, and whether a job fits in it."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping

import numpy as np

from kubectl_zentune.capacity.amounts import Amounts, format_amount
from kubectl_zentune.capacity.demand import Demand, Placement, PodShape
from kubectl_zentune.capacity.nodes import Mask, NodeTable
from kubectl_zentune.capacity.packing import pack, pack_among, places
from kubectl_zentune.capacity.quotas import Quota
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.jobs.pods import Manifest


class Free:
    """A scratch copy: taking from it changes nothing in the cluster. With no `table`, nodes are unknown.

    With `someday`, it stands for the best case, in which nodes and devices recover and neighbours come.
    """

    def __init__(
        self,
        table: NodeTable | None,
        quotas: Iterable[Quota] = (),
        defaults: Mapping[str, Manifest] | None = None,
        *,
        someday: bool = False,
    ) -> None:
        self._table = table
        self._defaults = defaults or {}  # by namespace
        self._someday = someday
        totals = {} if table is None else table.total_someday() if someday else table.total
        self._columns = {name: column.copy() for name, column in totals.items()}
        self._quotas: dict[str, list[tuple[Quota, Amounts]]] = {}  # by namespace, each with what is left
        for quota in quotas:
            self._quotas.setdefault(quota.namespace, []).append((quota, dict(quota.hard)))
        self._placed: dict[int, Placement] = {}
        self._most: Amounts = {}  # on any one node

    def copy(self) -> Free:
        other = copy.copy(self)
        other._columns = {name: column.copy() for name, column in self._columns.items()}
        other._quotas = {
            ns: [(quota, dict(left)) for quota, left in rows] for ns, rows in self._quotas.items()
        }
        other._placed, other._most = dict(self._placed), {}
        return other

    def take(self, placements: Iterable[Placement], *, charge: bool = True) -> None:
        for placement in placements:
            self._placed[id(placement)] = placement
            self._change(placement, -placement.pods, charge)

    def give_back(self, placements: Iterable[Placement]) -> None:
        for placement in placements:
            self._placed.pop(id(placement), None)
            self._change(placement, placement.pods, True)

    def _change(self, placement: Placement, count: int, charge: bool) -> None:
        self._most.clear()
        at = self._table.index.get(placement.node or "") if self._table else None
        if at is not None:
            for name, amount in placement.pod.requests.items():
                if name in self._columns:
                    self._columns[name][at] += amount * count
        for quota, left in self._quotas.get(placement.pod.namespace, ()) if charge else ():
            for name, amount in quota.charge(placement.pod).items():
                left[name] += amount * count

    def trust_quota_status(self) -> None:
        """Count the use that quotas report, where it is above that of the pods taken so far."""
        for rows in self._quotas.values():
            for quota, left in rows:
                for name, hard in quota.hard.items():
                    left[name] = min(left[name], hard - quota.used.get(name, 0))

    def limit_to(self, other: Free) -> None:
        """Keep only what is free in `other`, a copy of this one, too."""
        self._most.clear()
        for name, column in self._columns.items():
            np.minimum(column, other._columns[name], out=column)
        for namespace, rows in self._quotas.items():
            for (_, left), (_, theirs) in zip(rows, other._quotas[namespace], strict=True):
                left.update({name: min(amount, theirs[name]) for name, amount in left.items()})
        self._placed |= other._placed

    def amount(self, name: str) -> float | None:
        """Over all nodes; None when they are unknown."""
        if self._table is None:
            return None
        return float(self._columns[name].clip(0).sum(dtype=float)) if name in self._columns else 0.0

    def fit(self, demand: Demand) -> list[Placement] | None:
        """Placements for all of the demand's pods together, or None. They are not taken yet."""
        demand = self._admitted(demand)
        if self._over_quota(demand):
            return None
        if self._table is None:
            return [Placement(None, shape.pod, shape.count) for shape in demand.shapes]
        if any(self._lacking(shape) for shape in demand.shapes):
            return None
        allowed = [self._allowed(self._table, shape) for shape in demand.shapes]
        if any(shape.terms for shape in demand.shapes):
            others = None if self._someday else self._placed.values()
            return pack_among(self._table, self._columns, demand.shapes, allowed, others)
        return pack(self._table, self._columns, demand.shapes, allowed)

    def holds(self, demand: Demand) -> bool:
        """Whether `fit` would find placements. Like pods need only be counted, which is quicker."""
        if self._table is None or len(demand.shapes) != 1 or demand.shapes[0].terms:
            return self.fit(demand) is not None
        demand = self._admitted(demand)
        (shape,) = demand.shapes
        if self._over_quota(demand) or self._lacking(shape):
            return False
        at = np.flatnonzero(self._allowed(self._table, shape))
        for some in (at[: shape.count], at):  # the first few nodes often settle it
            columns = {name: self._columns[name][some] for name in shape.pod.requests}
            if places(columns, shape.pod, np.ones(len(some), bool)).sum() >= shape.count:
                return True
        return False

    def why_not(self, demand: Demand) -> Failure:
        """For a demand that does not fit."""
        demand = self._admitted(demand)
        over = self._over_quota(demand)
        if over:
            quota, name, asked, left = over
            has = f"allows {format_amount(name, left)}" if self._someday else "has too little left"
            where = f"the quota {quota.namespace}/{quota.name}"
            return Failure("quota", f"It needs {format_amount(name, asked)} {name}, and {where} {has}.")
        assert self._table
        reasons = (self._why_not_shape(self._table, shape) for shape in demand.shapes)
        return Failure("unschedulable", next(filter(None, reasons), None) or self._why_not_together(demand))

    def _admitted(self, demand: Demand) -> Demand:
        defaults = self._defaults.get(demand.namespace)
        return demand.with_defaults(defaults) if defaults else demand

    def _over_quota(self, demand: Demand) -> tuple[Quota, str, int, int] | None:
        for quota, left in self._quotas.get(demand.namespace, ()):
            for name, asked in quota.charge_for(demand).items():
                if asked > left[name]:
                    return quota, name, asked, left[name]
        return None

    def _lacking(self, shape: PodShape) -> bool:
        """A quick no, for a full cluster and a long queue."""
        if not self._most:
            self._most.update({name: int(column.max(initial=0)) for name, column in self._columns.items()})
        return any(amount > self._most.get(name, 0) for name, amount in shape.pod.requests.items())

    def _allowed(self, table: NodeTable, shape: PodShape) -> Mask:
        mask = table.open_to(shape.rules.tolerations, someday=self._someday)
        is_choosy = shape.rules.selector or shape.rules.terms is not None
        return mask & table.selected(shape.rules) if is_choosy else mask

    def _why_not_shape(self, table: NodeTable, shape: PodShape) -> str | None:
        selected, allowed = table.selected(shape.rules), self._allowed(table, shape)
        if not selected.any():
            groups = (shape.rules.selector, *(shape.rules.terms or ()))
            named = ", ".join(sorted({each.key for group in groups for each in group}))
            return f"No node matches its node selector and affinity ({named or 'no nodes'})."
        if not allowed.any():
            taints = {taint.key for at in np.flatnonzero(selected) for taint in table.nodes[at].taints}
            return f"Each node that it could use is cordoned or tainted ({', '.join(sorted(taints))})."
        if places(self._columns, shape.pod, allowed).sum() >= shape.count:
            return None
        requests = shape.pod.requests
        columns = {name: self._columns.get(name, 0) * allowed for name in requests}
        capacity = {name: int((columns[name] // need).clip(0).sum()) for name, need in requests.items()}
        name = min(capacity, key=capacity.__getitem__)
        if capacity[name] >= shape.count:  # each resource is there, but not on the same nodes
            return None
        need = f"{format_amount(name, requests[name])} {name}"
        pods = f"{shape.count} pods of {need} each" if shape.count > 1 else f"{need} on one node"
        if not self._someday:  # no figure, so that the message stays the same while other pods come and go
            return f"It needs {pods}, and less is free.{_out_of_service(table, allowed, name)}"
        if capacity[name]:
            return f"It needs {pods}, and the nodes that it can use hold {capacity[name]} such."
        most = format_amount(name, int(columns[name].max()))
        return f"It needs {pods}, and no node that it can use has more than {most}."

    def _why_not_together(self, demand: Demand) -> str:
        needs = ", ".join(f"{format_amount(name, amount)} {name}" for name, amount in demand.totals.items())
        rules = ", under its pod affinity rules" if any(shape.terms for shape in demand.shapes) else ""
        return f"The nodes that it can use have no room for all of its pods together ({needs}){rules}."


def _out_of_service(table: NodeTable, allowed: Mask, name: str) -> str:
    for node in (table.nodes[at] for at in np.flatnonzero(allowed)):
        if name in node.devices and node.total.get(name, 0) < (node.devices[name] or 1):
            return f" On the node {node.name}, some are out of service or their device plugin is down."
    return ""
