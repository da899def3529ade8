"""A cluster's nodes as columns, so that a question about all of them is one array operation."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kubectl_zentune.capacity.amounts import Amounts, read_amounts
from kubectl_zentune.capacity.demand import NODE_NAME, NodeRules
from kubectl_zentune.capacity.selectors import Requirement, Requirements, Taint, Toleration
from kubectl_zentune.model.pods import Manifest

Mask = NDArray[np.bool_]
Column = NDArray[np.int64]

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
# Taints that tell of a node's state, and so may be gone in a while.
_PASSING = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedBy", "karpenter.sh/")


@dataclass(frozen=True)
class Node:
    name: str
    labels: Mapping[str, str]
    taints: frozenset[Taint]  # those that keep pods off, with a cordon
    total: Amounts

    @classmethod
    def of(cls, node: Manifest) -> Node:
        name, spec = node["metadata"]["name"], node.get("spec") or {}
        taints = {
            Taint(each["key"], each.get("value") or "", each["effect"]) for each in spec.get("taints") or []
        }
        if spec.get("unschedulable"):
            taints.add(_CORDON)
        return cls(
            name,
            (node["metadata"].get("labels") or {}) | {NODE_NAME: name},
            frozenset(taint for taint in taints if taint.effect != "PreferNoSchedule"),
            read_amounts((node.get("status") or {}).get("allocatable")),
        )


class NodeTable:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.index = {node.name: at for at, node in enumerate(self.nodes)}
        names = {name for node in self.nodes for name in node.total}
        self.total: dict[str, Column] = {
            name: np.array([node.total.get(name, 0) for node in self.nodes], np.int64) for name in names
        }
        self._meeting: dict[Requirement, Mask] = {}
        self._open: dict[tuple[tuple[Toleration, ...], bool], Mask] = {}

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
                if not (someday and taint.key.startswith(_PASSING))
                and not any(toleration.tolerates(taint) for toleration in tolerations)
            }
            self._open[tolerations, someday] = np.array([not n.taints & barring for n in self.nodes], bool)
        return self._open[tolerations, someday]

    def _meeting_all(self, requirements: Requirements) -> Mask:
        mask = np.ones(len(self.nodes), bool)
        for each in requirements:
            if each not in self._meeting:
                self._meeting[each] = np.array(
                    [each.admits(n.labels.get(each.key)) for n in self.nodes], bool
                )
            mask &= self._meeting[each]
        return mask
