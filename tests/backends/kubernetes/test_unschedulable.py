import pytest

from kubectl_zentune.backends.kubernetes.diagnosis.startup import can_never_run
from tests.capacity.clusters import GPU, gpus_down, node, node_affinity, pod_spec

TOO_SMALL = (
    "0/1 nodes are available: 1 Insufficient {}. "
    "preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
)


def unscheduled(spec=None, lacking=GPU):
    conditions = [{"type": "PodScheduled", "status": "False", "message": TOO_SMALL.format(lacking)}]
    return {"metadata": {"uid": "1"}, "spec": pod_spec(spec, gpu=8), "status": {"conditions": conditions}}


@pytest.mark.parametrize(
    ("only_node", "spec", "hopeless"),
    [
        (gpus_down("a", 8), None, False),
        (gpus_down("a", 0), None, False),
        (gpus_down("a", 4), None, True),
        (node("a"), None, True),
        (node("a", gpu=8), node_affinity([("host", "In", "b")]), True),
    ],
)
def test_the_nodes_tell_a_restarting_device_plugin_from_too_few_gpus(
    fake, cluster, only_node, spec, hopeless
):
    fake.create(only_node)
    assert can_never_run(cluster, "team", unscheduled(spec), has_waited_long=False) is hopeless


@pytest.mark.parametrize(
    ("lacking", "is_long", "hopeless"), [(GPU, False, False), (GPU, True, True), ("cpu", False, True)]
)
def test_with_no_right_to_the_nodes_a_lack_of_gpus_is_believed_only_in_time(
    fake, cluster, lacking, is_long, hopeless
):
    fake.refuse = lambda verb, plural, name: plural == "nodes" and (403, 'cannot list resource "nodes"')
    assert can_never_run(cluster, "team", unscheduled(lacking=lacking), has_waited_long=is_long) is hopeless
