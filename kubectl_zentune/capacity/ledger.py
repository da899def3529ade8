"""A cluster's nodes, pods and quotas as they change, and reservations for trials just submitted."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

from kubectl_zentune.capacity.amounts import container_defaults
from kubectl_zentune.capacity.demand import Demand, Footprint, Placement
from kubectl_zentune.capacity.free import Free
from kubectl_zentune.capacity.nodes import ClusterNode, NodeTable
from kubectl_zentune.capacity.quotas import Quota
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.jobs.pods import Manifest

_MOST_VERDICTS = 50_000


@dataclass(frozen=True)
class Reservation:
    owner: str  # a study
    namespace: str
    labels: Mapping[str, str]  # that the trial's pods will have
    placements: list[Placement]


class Ledger:
    """Not thread-safe. `put` and `drop` say whether anything changed that a verdict rests on."""

    def __init__(self) -> None:
        self.sees_nodes = True
        self.reservations: dict[str, Reservation] = {}  # by job
        self._nodes: dict[str, ClusterNode] = {}
        self._pods: dict[str, dict[str, Placement]] = {}  # by namespace and name
        self._permanent: dict[tuple[str, str], Placement] = {}  # pods of DaemonSets, and static pods
        self._quotas: dict[tuple[str, str], Quota] = {}
        self._limit_ranges: dict[str, dict[str, Manifest]] = {}
        self._table: NodeTable | None = None
        self._someday: Free | None = None
        self._verdicts: dict[Hashable, Failure | None] = {}

    def put(self, kind: str, item: Manifest) -> bool:
        namespace, name = item["metadata"].get("namespace") or "", item["metadata"]["name"]
        if kind == "Pod":
            return self._put_pod(namespace, name, item)
        if kind == "Node":
            node = ClusterNode.of(item)
            before = self._nodes.get(name)
            if before:
                node = node.remembering(before)
                if node == before:
                    return False
            self._nodes[name], self._table = node, None
        elif kind == "ResourceQuota":
            old, new = self._quotas.get((namespace, name)), Quota.of(item)
            self._quotas[namespace, name] = new
            if old and (old.hard, old.scopes) == (new.hard, new.scopes):
                return old != new
        else:
            self._limit_ranges.setdefault(namespace, {})[name] = {"spec": item.get("spec")}
        self._someday = None
        return True

    def _put_pod(self, namespace: str, name: str, pod: Manifest) -> bool:
        status = pod.get("status") or {}
        if status.get("phase") in ("Succeeded", "Failed"):
            return self.drop("Pod", namespace, name)
        # A nominated pod has had others evicted for it, so that capacity is spoken for.
        node = pod["spec"].get("nodeName") or status.get("nominatedNodeName")
        placement = Placement(node, Footprint.of(pod, namespace))
        pods = self._pods.setdefault(namespace, {})
        if pods.get(name) == placement:
            return False
        pods[name] = placement
        owners = pod["metadata"].get("ownerReferences") or []
        if any(owner.get("kind") in ("DaemonSet", "Node") for owner in owners):
            self._permanent[namespace, name], self._someday = placement, None
        return True

    def drop(self, kind: str, namespace: str, name: str) -> bool:
        if kind == "Pod":
            if self._permanent.pop((namespace, name), None):
                self._someday = None
            return self._pods.get(namespace, {}).pop(name, None) is not None
        if kind == "Node":
            self._nodes.pop(name, None)
            self._table = None
        elif kind == "ResourceQuota":
            self._quotas.pop((namespace, name), None)
        else:
            self._limit_ranges.get(namespace, {}).pop(name, None)
        self._someday = None
        return True

    def forget_nodes(self) -> None:
        self.sees_nodes, self._nodes, self._table, self._someday = False, {}, None, None

    def _empty(self, *, someday: bool) -> Free:
        if self._table is None and self.sees_nodes:
            self._table = NodeTable(self._nodes.values())
        defaults = {name: container_defaults(ranges.values()) for name, ranges in self._limit_ranges.items()}
        return Free(self._table, self._quotas.values(), defaults, someday=someday)

    def free(self) -> Free:
        free = self._empty(someday=False)
        for pods in self._pods.values():
            free.take(pods.values())
        # Pods and quotas arrive on different watches, so either may be ahead.
        free.trust_quota_status()
        for reservation in self.reservations.values():
            pending, unborn = _unfilled(reservation.placements, self._pods_of(reservation))
            free.take(pending, charge=False)
            free.take(unborn)
        return free

    def never_fits(self, demand: Demand) -> Failure | None:
        """Why the demand would not fit even if all other work ended; None if it would."""
        if self._someday is None or len(self._verdicts) > _MOST_VERDICTS:
            self._someday, self._verdicts = self._empty(someday=True), {}
            self._someday.take(self._permanent.values())
        if demand.key not in self._verdicts:
            fits = self._someday.holds(demand)
            self._verdicts[demand.key] = None if fits else self._someday.why_not(demand)
        return self._verdicts[demand.key]

    def holdings(self) -> dict[str, list[Placement]]:
        """What each study's trials take up or have reserved."""
        held: dict[str, list[Placement]] = {}
        for reservation in self.reservations.values():
            pods = self._pods_of(reservation)
            pending, unborn = _unfilled(reservation.placements, pods)
            placed = [pod for pod in pods if pod.node]
            held.setdefault(reservation.owner, []).extend(placed + pending + unborn)
        return held

    def _pods_of(self, reservation: Reservation) -> list[Placement]:
        pods = self._pods.get(reservation.namespace, {}).values()
        return [placement for placement in pods if reservation.labels.items() <= placement.pod.labels.items()]


def _unfilled(placements: list[Placement], pods: list[Placement]) -> tuple[list[Placement], list[Placement]]:
    """The reserved placements whose pod has no node yet, and those whose pod does not exist yet."""
    left = [placement.pods for placement in placements]
    pending = []
    for pod in sorted(pods, key=lambda pod: pod.node is None):
        likeness = {
            at: (placement.pod.requests == pod.pod.requests, placement.node == pod.node)
            for at, placement in enumerate(placements)
            if left[at]
        }
        if likeness:
            at = max(likeness, key=likeness.__getitem__)
            left[at] -= 1
            if pod.node is None:
                pending.append(placements[at]._replace(pods=1))
    unborn = [each._replace(pods=count) for each, count in zip(placements, left, strict=True) if count]
    return pending, unborn
