"""A node that is unwell for a while means waiting, not refusal."""

import pytest

from tests.capacity.clusters import demand, gpus_down, ledger_of, node, pods, verdict


def tainted(key):
    return node("a", spec={"taints": [{"key": key, "effect": "NoSchedule"}]}, gpu=8)


# The nodes' states in the order in which they were seen, and the verdict on nine GPUs. Eight always wait.
STATES = {
    "the device plugin restarts": ([gpus_down("a", 8)], "never"),
    "a GPU is unhealthy": ([gpus_down("a", 8, 7)], "never"),
    "allocatable lags behind capacity": ([gpus_down("a", 8, None)], "never"),
    "the kubelet restarts in our sight": ([node("a", gpu=8), node("b", gpu=1), gpus_down("a", 0)], "never"),
    "it did so before, and a peer gives the count": (
        [gpus_down("a", 0), node("b", spec={"unschedulable": True}, gpu=8)],
        "never",
    ),
    "no node gives the count": ([gpus_down("a", 0)], "waits"),
    "the node is out of reach": ([tainted("node.kubernetes.io/unreachable")], "never"),
    "its network is starting": ([tainted("node.cilium.io/agent-not-ready")], "never"),
    "it has a start-up taint": ([tainted("startup-taint.cluster-autoscaler.kubernetes.io/gpu")], "never"),
}


@pytest.mark.parametrize(("nodes", "on_nine"), STATES.values(), ids=STATES)
def test_a_job_waits_for_a_node_to_recover_unless_it_is_too_large_even_then(nodes, on_nine):
    ledger, eight = ledger_of(*nodes), demand(pods(1, gpu=8))
    assert [verdict(ledger, eight), verdict(ledger, demand(pods(1, gpu=9)))] == ["waits", on_nine]
    ledger.put("Node", node("a", gpu=8))
    assert verdict(ledger, eight) == "fits"


@pytest.mark.parametrize(("capacity", "allocatable", "is_named"), [(8, 7, True), (0, 0, True), (7, 7, False)])
def test_the_wait_names_a_node_whose_devices_are_out_of_service(capacity, allocatable, is_named):
    why = ledger_of(gpus_down("a", capacity, allocatable)).free().why_not(demand(pods(1, gpu=8)))
    assert ("On the node a, some are out of service" in why.message) is is_named
