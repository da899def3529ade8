"""A cluster's nodes as columns, so that a question about all of them is one array operation."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.capacity.amounts import Amounts, is_device, largest, read_amounts
from kubectl_zentune.capacity.demand import NODE_NAME, NodeRules
from kubectl_zentune.capacity.selectors import Requirement, Requirements, Taint, Toleration
from kubectl_zentune.model.jobs.pods import Manifest

Mask = NDArray[np.bool_]
Column = NDArray[np.int64]

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
# Taints that tell of a node's state, and so may be gone in a while.
_PASSING = re.compile(
    r"node\.(cloudprovider\.)?kubernetes\.io/|ToBeDeletedBy|karpenter\.sh/"
    r"|[\w-]+\.cluster-autoscaler\.kubernetes\.io/|.*not-ready$"
)
_ANY_NUMBER = 2**20  # of a device that no node gives a count for


@dataclass(frozen=True)
class ClusterNode:
    name: str
    labels: Mapping[str, str]
    taints: frozenset[Taint]  # those that keep pods off, with a cordon
    total: Amounts  # allocatable now
    # Healthy or not. The kubelet takes a stopped plugin's devices out of `allocatable` at once. After five
    # minutes, or its own restart, it sets their `capacity` to 0 too, so 0 here means that the count is lost.
    devices: Amounts

    @classmethod
    def of(cls, node: Manifest) -> ClusterNode:
        name, spec, status = node["metadata"]["name"], node.get("spec") or {}, node.get("status") or {}
        total = read_amounts(status.get("allocatable"))
        installed = largest(total, read_amounts(status.get("capacity")))
        taints = {
            Taint(each["key"], each.get("value") or "", each["effect"]) for each in spec.get("taints") or []
        }
        if spec.get("unschedulable"):
            taints.add(_CORDON)
        return cls(
            name,
            (node["metadata"].get("labels") or {}) | {NODE_NAME: name},
            frozenset(taint for taint in taints if taint.effect != "PreferNoSchedule"),
            total,
            {resource: count for resource, count in installed.items() if is_device(resource)},
        )

    def remembering(self, before: ClusterNode) -> ClusterNode:
        """With the device counts that it has lost since `before`."""
        devices = {name: count or before.devices.get(name, 0) for name, count in self.devices.items()}
        return replace(self, devices=devices)


class NodeTable:
    def __init__(self, nodes: Iterable[ClusterNode]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.index = {node.name: at for at, node in enumerate(self.nodes)}
        names = {name for node in self.nodes for name in node.total}
        self.total: dict[str, Column] = {
            name: np.array([node.total.get(name, 0) for node in self.nodes], np.int64) for name in names
        }
        self._meeting: dict[Requirement, Mask] = {}
        self._open: dict[tuple[tuple[Toleration, ...], bool], Mask] = {}

    def total_someday(self) -> dict[str, Column]:
        """With all devices back in service. A node that has lost its count may match the largest."""
        columns = dict(self.total)
        for name in {name for node in self.nodes for name in node.devices}:
            counts = [node.devices.get(name) for node in self.nodes]
            guess = max(filter(None, counts), default=_ANY_NUMBER)
            columns[name] = np.array([0 if count is None else count or guess for count in counts], np.int64)
        return columns

    def selected(self, rules: NodeRules) -> Mask:
        mask = self._meeting_all(rules.selector)
        if rules.terms is not None:
            mask &= np.logical_or.reduce([~self._meeting_all(()), *map(self._meeting_all, rules.terms)])
        return mask

    def open_to(self, tolerations: tuple[Toleration, ...], *, someday: bool) -> Mask:
        """With `someday`, a node counts that is only cordoned or unwell."""
        if (tolerations, someday) not in self._open:
            barring = {
                taint
                for taint in {taint for node in self.nodes for taint in node.taints}
                if not (someday and _PASSING.match(taint.key))
                and not any(toleration.tolerates(taint) for toleration in tolerations)
            }
            self._open[tolerations, someday] = np.array([not n.taints & barring for n in self.nodes], bool)
        return self._open[tolerations, someday]

    def _meeting_all(self, requirements: Requirements) -> Mask:
        mask = np.ones(len(self.nodes), bool)
        for each in requirements:
            if each not in self._meeting:
                values = (node.labels.get(each.key) for node in self.nodes)
                self._meeting[each] = np.array(list(map(each.admits, values)), bool)
            mask &= self._meeting[each]
        return mask
