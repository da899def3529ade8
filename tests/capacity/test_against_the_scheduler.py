"""Fit verdicts against the real scheduler, on nodes that exist only as objects."""

import json
import random

import pytest

from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor
from kubectl_zentune.capacity.demand import Demand
from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.jobs.pods import PodSet
from tests.capacity.clusters import GPU, node, pod, pods
from tests.capacity.test_fit import CASES
from tests.support.builders import IMAGE
from tests.support.cluster import wait_until

# These nodes have no kubelet, and so are never ready for long.
UNWELL = [{"key": f"node.kubernetes.io/{key}", "operator": "Exists"} for key in ("not-ready", "unreachable")]
NOT_FOR_A_SCHEDULER = {
    "a finished pod holds nothing", "a pod with no node holds nothing", "a DaemonSet never leaves",
    "an initializer is not there", "an absurd size", "a node may recover", "a node by name", "an empty term",
    "one zone has capacity",  # the scheduler places one pod at a time, and may begin in the other zone
}  # fmt: skip


def random_case(rng):
    def asking(**fields):
        return {
            "name": f"c{rng.random()}".replace(".", ""),
            "resources": {"requests": {"cpu": rng.randint(1, 4)}},
            **fields,
        }

    objects = [node(name, cpu=rng.randint(4, 16), gpu=rng.randint(1, 8)) for name in "abc"]
    objects += [pod(f"p{name}", name, cpu=rng.randint(1, 4), gpu=1) for name in "ab"]
    starting = [asking(**rng.choice([{}, {"restartPolicy": "Always"}])) for _ in range(rng.randint(0, 2))]
    return objects, [
        pods(rng.randint(1, 5), {"initContainers": starting}, cpu=rng.randint(1, 4), gpu=rng.randint(1, 3))
    ]


def runnable(spec):
    for container in (*spec["containers"], *spec.get("initContainers", [])):
        requests = container["resources"]["requests"]
        container["image"] = IMAGE
        container["resources"]["limits"] = {GPU: requests[GPU]} if GPU in requests else {}
    return spec | {"terminationGracePeriodSeconds": 0, "tolerations": spec.get("tolerations", []) + UNWELL}


def isolated(objects, pod_sets, tag, namespace):
    """The case with names, labels and nodes of its own. Returns what exists, its pod sets, and their pods."""
    text = json.dumps([objects, [(each.replicas, each.template["spec"]) for each in pod_sets]])
    for word in ("a", "b", "c", "p", "q", "pa", "pb", "ours", "cache"):
        text = text.replace(f'"{word}"', f'"{tag}-{word}"')
    objects, sets = json.loads(text)
    for each in objects:
        each["apiVersion"] = "v1"
        if each["kind"] == "Node":
            each["metadata"]["labels"] |= {"case": tag, "test": namespace}
            each["spec"].setdefault("taints", []).append({"key": "test", "effect": "NoSchedule"})
            each["status"]["capacity"] = each["status"]["allocatable"]
        else:
            each["metadata"] |= {"namespace": namespace, "ownerReferences": []}
            each["spec"] = runnable(each["spec"])
    made, wanted = [], []
    for count, spec in sets:
        spec["nodeSelector"] = spec.get("nodeSelector", {}) | {"case": tag}
        spec["tolerations"] = [*spec.get("tolerations", []), {"key": "test", "operator": "Exists"}]
        template = {"metadata": {"labels": {"job": f"{tag}-ours", "case": tag}}, "spec": runnable(spec)}
        made.append(PodSet("Worker", count, template, "main"))
        for _ in range(count):
            metadata = template["metadata"] | {"name": f"{tag}-{len(wanted)}"}
            wanted.append({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
    return objects, made, wanted


@pytest.mark.exclusive
def test_a_job_fits_exactly_when_the_scheduler_places_all_of_its_pods(namespace):
    rng = random.Random(7)
    cases = {
        name: (objects, pod_sets)
        for name, (objects, pod_sets, _) in CASES.items()
        if name not in NOT_FOR_A_SCHEDULER and all(each["kind"] in ("Node", "Pod") for each in objects)
    } | {f"random {number}": random_case(rng) for number in range(25)}
    tags = {name: f"{namespace.name}-{number}" for number, name in enumerate(cases)}
    built = {name: isolated(*case, tags[name], namespace.name) for name, case in cases.items()}
    monitor = CapacityMonitor(connect(ConnectionOptions(kubeconfig=namespace.kubeconfig)))
    try:
        namespace.create(*(each for objects, _, _ in built.values() for each in objects))
        monitor.cover(namespace.name)
        with monitor.ledger(60) as ledger:
            free = ledger.free()
        ours = {name: bool(free.fit(Demand.of(sets, namespace.name))) for name, (_, sets, _) in built.items()}
        namespace.create(*(each for _, _, wanted in built.values() for each in wanted))

        def judged():
            listed = namespace.items("pods", "case")
            return all(each["status"].get("conditions") for each in listed) and listed

        unplaced = {
            p["metadata"]["labels"]["case"] for p in wait_until(judged) if not p["spec"].get("nodeName")
        }
        assert ours == {name: tag not in unplaced for name, tag in tags.items()}
        assert 15 < sum(ours.values()) < len(ours) - 15
    finally:
        monitor.close()
        namespace.kubectl("delete", "--raw", f"/api/v1/nodes?labelSelector=test%3D{namespace.name}")
