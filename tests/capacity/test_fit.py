import itertools
import random

import pytest

from kubectl_zentune.capacity.amounts import pod_amounts, times, total
from kubectl_zentune.capacity.ledger import Reservation
from kubectl_zentune.model.jobs.pods import PodSet
from tests.capacity.clusters import (
    GPU,
    demand,
    ledger_of,
    node,
    node_affinity,
    pod,
    pod_affinity,
    pod_spec,
    pods,
    quota,
    verdict,
)


def cpu(amount, side="requests", **fields):
    return {"name": "c", "resources": {side: {"cpu": amount}}, **fields}


SIDECAR = {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("spec", "thousandths"),
    [
        ({"containers": [cpu("500m"), cpu(1)]}, 1500),
        ({"containers": [cpu(2, "limits")]}, 2000),
        ({"containers": [{"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 4}}}]}, 1000),
        ({"containers": [cpu(1)], "initContainers": [cpu(3), cpu(2)]}, 3000),
        ({"containers": [cpu(1)], "initContainers": [cpu(1, **SIDECAR)]}, 2000),
        ({"containers": [cpu(1)], "initContainers": [cpu(1, **SIDECAR), cpu(3)]}, 4000),
        ({"containers": [cpu(1)], "initContainers": [cpu(3), cpu(1, **SIDECAR)]}, 3000),
        ({"containers": [cpu(1)], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [cpu(1)], "resources": {"requests": {"cpu": 5}}}, 5000),
        ({"containers": [{}], "resources": {"limits": {"cpu": 5}}}, 5000),
        ({"containers": [cpu("0.0001")]}, 1),
    ],
)
def test_requests_follow_the_formula_of_kubernetes(spec, thousandths):
    assert pod_amounts(spec, "requests") == {"cpu": thousandths}


def test_a_container_that_is_being_shrunk_still_counts_in_full():
    assert pod_amounts({"containers": [cpu(1)]}, "requests", status={"containerStatuses": [cpu(4)]}) == {
        "cpu": 4000
    }


A, B = node("a", {"zone": "1", "rank": "5"}, gpu=8), node("b", {"zone": "2"}, gpu=8)
TAINTED = node("a", spec={"taints": [{"key": "team", "value": "x", "effect": "NoSchedule"}]}, gpu=8)
NOT_READY = node("a", spec={"taints": [{"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}]})
PREFERRED = node("a", spec={"taints": [{"key": "team", "effect": "PreferNoSchedule"}]})
APART = pod_affinity("podAntiAffinity", "host", job="ours")
TOGETHER = pod_affinity("podAffinity", "zone", job="ours")
NEAR_CACHE = pod_affinity("podAffinity", "host", app="cache")
DEFAULTS = {
    "kind": "LimitRange",
    "metadata": {"name": "defaults", "namespace": "team"},
    "spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 2}, "default": {"cpu": 4}}]},
}
HIGH = {
    "scopeSelector": {
        "matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]
    }
}


def tolerating(**toleration):
    return {"tolerations": [toleration]}


CASES = {
    "seven of eight GPUs are free": ([A, pod("p", "a", gpu=1)], [pods(1, gpu=7)], "fits"),
    "the eighth is busy": ([A, pod("p", "a", gpu=1)], [pods(1, gpu=8)], "waits"),
    "a finished pod holds nothing": ([A, pod("p", "a", phase="Succeeded", gpu=8)], [pods(1, gpu=8)], "fits"),
    "a pod with no node holds nothing": ([A, pod("p", None, gpu=8)], [pods(1, gpu=8)], "fits"),
    "free GPUs are split": ([A, B, pod("p", "a", gpu=4), pod("q", "b", gpu=4)], [pods(1, gpu=8)], "waits"),
    "no node is so large": ([A, B], [pods(1, gpu=9)], "never"),
    "replicas do not divide": ([A, B], [pods(3, gpu=5)], "never"),
    "a master and its workers": ([A, B], [pods(1, gpu=4), pods(3, gpu=4)], "fits"),
    "each set fits but not both": ([A], [pods(1, gpu=5), pods(1, gpu=4)], "never"),
    "an unknown resource": ([node("a")], [pods(1, gpu=1)], "never"),
    "no nodes": ([], [pods(1)], "never"),
    "the pod count": ([node("a", pods=2), pod("p", "a")], [pods(2)], "waits"),
    "a DaemonSet never leaves": ([A, pod("p", "a", owner="DaemonSet", cpu=1)], [pods(1, cpu=64)], "never"),
    "an initializer is not there": (
        [A],
        [PodSet("init", 1, {"spec": pod_spec(gpu=8)}, None), pods(1, gpu=8)],
        "fits",
    ),
    "an absurd size": ([A], [pods(10**9, memory="900Ei")], "never"),
    "a cordon may be lifted": ([node("a", spec={"unschedulable": True})], [pods(1)], "waits"),
    "a node may recover": ([NOT_READY], [pods(1)], "waits"),
    "a taint": ([TAINTED], [pods(1)], "never"),
    "a mere preference": ([PREFERRED], [pods(1)], "fits"),
    "a toleration": ([TAINTED], [pods(1, tolerating(key="team", value="x"))], "fits"),
    "one for everything": ([TAINTED], [pods(1, tolerating(operator="Exists"))], "fits"),
    "one for another value": ([TAINTED], [pods(1, tolerating(key="team", value="y"))], "never"),
    "one for another effect": (
        [TAINTED],
        [pods(1, tolerating(operator="Exists", effect="NoExecute"))],
        "never",
    ),
    "a selector": ([A, B, pod("p", "b", gpu=8)], [pods(1, {"nodeSelector": {"zone": "2"}}, gpu=1)], "waits"),
    "a node by name": ([A, B], [pods(2, {"nodeName": "a"}, gpu=8)], "never"),
    "terms are alternatives": (
        [A, B],
        [pods(2, node_affinity([("zone", "In", "1")], [("zone", "In", "2")]), gpu=8)],
        "fits",
    ),
    "a term needs all": (
        [A, B],
        [pods(1, node_affinity([("zone", "In", "2"), ("rank", "Exists")]))],
        "never",
    ),
    "NotIn takes a missing key": ([B], [pods(1, node_affinity([("rank", "NotIn", "5")]))], "fits"),
    "Gt": ([A, B], [pods(1, node_affinity([("rank", "Gt", "4")]))], "fits"),
    "Lt": ([A, B], [pods(1, node_affinity([("rank", "Lt", "5")]))], "never"),
    "an empty term": ([A], [pods(1, node_affinity([]))], "never"),
    "one replica a host": ([A, B], [pods(2, APART, gpu=1)], "fits"),
    "too few hosts": ([A, B], [pods(3, APART, gpu=1)], "never"),
    "a host is taken by its like": ([A, B, pod("p", "a", {"job": "ours"})], [pods(2, APART)], "waits"),
    "one zone has capacity": ([A, B, pod("p", "a", gpu=4)], [pods(2, TOGETHER, gpu=4)], "fits"),
    "no zone is so large": ([A, B], [pods(2, TOGETHER, gpu=8)], "never"),
    "its neighbour is there": ([A, B, pod("p", "b", {"app": "cache"})], [pods(1, NEAR_CACHE)], "fits"),
    "its neighbour may come": ([A, B], [pods(1, NEAR_CACHE)], "waits"),
    "within quota": ([A, quota({f"requests.{GPU}": 4})], [pods(2, gpu=2)], "fits"),
    "above quota": ([A, quota({f"requests.{GPU}": 4})], [pods(3, gpu=2)], "never"),
    "quota reports use": ([A, quota({"cpu": 4}, {"cpu": "3500m"})], [pods(1, cpu=1)], "waits"),
    "quota lags its pods": ([A, quota({"cpu": 4}), pod("p", "a", cpu=4)], [pods(1, cpu=1)], "waits"),
    "use is not counted twice": (
        [A, quota({"cpu": 4}, {"cpu": 2}), pod("p", "a", cpu=2)],
        [pods(1, cpu=2)],
        "fits",
    ),
    "another namespace's use": (
        [A, quota({"cpu": 4}), pod("p", "a", namespace="x", cpu=4)],
        [pods(1, cpu=4)],
        "fits",
    ),
    "a quota on pods": ([A, quota({"count/pods": 1})], [pods(2)], "never"),
    "outside a scope": ([A, quota({"pods": 0}, **HIGH)], [pods(1)], "fits"),
    "inside a scope": ([A, quota({"pods": 0}, **HIGH)], [pods(1, {"priorityClassName": "high"})], "never"),
    "not best effort": ([A, quota({"pods": 0}, scopes=["BestEffort"])], [pods(1, cpu=1)], "fits"),
    "a default limit": ([A, DEFAULTS, quota({"limits.cpu": 7})], [pods(2)], "never"),
    "a default request": ([node("a", cpu=3), DEFAULTS], [pods(2)], "never"),
}


@pytest.mark.parametrize(("objects", "pod_sets", "expected"), CASES.values(), ids=CASES)
def test_a_job_fits_waits_or_is_refused(objects, pod_sets, expected):
    ledger, wanted = ledger_of(*objects), demand(*pod_sets)
    assert verdict(ledger, wanted) == expected
    assert expected == "fits" or ledger.free().why_not(wanted).message.endswith(".")


@pytest.mark.parametrize(
    ("case", "reason", "words"),
    [
        (
            "no node is so large",
            "unschedulable",
            f"9 {GPU} on one node, and no node that it can use has more than 8",
        ),
        ("replicas do not divide", "unschedulable", f"3 pods of 5 {GPU} each"),
        ("each set fits but not both", "unschedulable", f"9 {GPU}"),
        ("a taint", "unschedulable", "tainted (team)"),
        ("a term needs all", "unschedulable", "(rank, zone)"),
        ("above quota", "quota", f"6 requests.{GPU}, and the quota team/share allows 4"),
    ],
)
def test_a_refusal_names_what_is_short(case, reason, words):
    objects, pod_sets, _ = CASES[case]
    failure = ledger_of(*objects).never_fits(demand(*pod_sets))
    assert failure.reason == reason
    assert words in failure.message


def test_the_verdict_on_unlike_pods_is_that_of_trying_every_placement():
    rng, seen = random.Random(1), set()
    for _ in range(300):
        sizes = [(rng.randint(2, 8), rng.randint(2, 8)) for _ in range(3)]
        sets = [
            (count, rng.randint(1, 4), rng.randint(1, 4))
            for count in (1, rng.randint(1, 2), rng.randint(1, 3))
        ]
        each = [(cpus, gpus) for count, cpus, gpus in sets for _ in range(count)]
        possible = any(
            all(
                sum(size[axis] for size, at in zip(each, where, strict=True) if at == n) <= sizes[n][axis]
                for n in range(3)
                for axis in (0, 1)
            )
            for where in itertools.product(range(3), repeat=len(each))
        )
        free = ledger_of(*(node(str(n), cpu=cpus, gpu=gpus) for n, (cpus, gpus) in enumerate(sizes))).free()
        placements = free.fit(demand(*(pods(count, cpu=cpus, gpu=gpus) for count, cpus, gpus in sets)))
        assert (placements is not None) == possible
        seen.add(possible)
        assert not possible or sum(placement.pods for placement in placements) == len(each)
        for n, (cpus, gpus) in enumerate(sizes):
            used = total(
                times(placement.pod.requests, placement.pods)
                for placement in placements or []
                if placement.node == str(n)
            )
            assert used.get("cpu", 0) <= 1000 * cpus and used.get(GPU, 0) <= gpus
    assert seen == {True, False}


def test_a_trial_is_counted_once_from_its_submission_to_its_end():
    ledger = ledger_of(A, B, quota({f"requests.{GPU}": 10}))
    placements = ledger.free().fit(demand(pods(2, gpu=3)))
    ledger.reservations["trial"] = Reservation("study", "team", {"job": "ours"}, placements)
    steps = [[], [("w0", None)], [("w0", "b"), ("w1", None)], [("w1", "b")]]
    for step in steps:
        for name, on in step:
            ledger.put("Pod", pod(name, on, {"job": "ours"}, gpu=3))
        assert ledger.free().amount(GPU) == 10
        assert [verdict(ledger, demand(pods(count, gpu=1))) for count in (4, 5)] == ["fits", "waits"]
        assert sum(placement.pods for placement in ledger.holdings()["study"]) == 2
    on_b = {"nodeName": "b"}
    assert [verdict(ledger, demand(pods(1, on_b, gpu=count))) for count in (2, 3)] == ["fits", "waits"]


def test_a_refusal_is_not_kept_once_a_large_node_joins():
    ledger, wanted = ledger_of(A), demand(pods(1, gpu=16))
    assert verdict(ledger, wanted) == "never"
    assert not ledger.put("Node", A)
    ledger.put("Node", node("big", gpu=16))
    ledger.put("Pod", pod("p", "big", gpu=1))
    assert verdict(ledger, wanted) == "waits"
    ledger.drop("Pod", "team", "p")
    assert verdict(ledger, wanted) == "fits"


def test_without_nodes_quota_alone_decides():
    ledger = ledger_of(quota({"cpu": 4}))
    ledger.forget_nodes()
    assert [verdict(ledger, demand(pods(1, **size))) for size in ({"gpu": 99}, {"cpu": 5})] == [
        "fits",
        "never",
    ]
