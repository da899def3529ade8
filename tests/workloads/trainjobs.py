"""TrainJobs with their runtimes, as each Trainer release would serve them."""

from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import replicated_job, runtime

RELEASES = {
    "2.0": "podSpecOverrides",
    "2.1": "podTemplateOverrides",
    "2.2": "runtimePatches",
    "2.3": "runtimePatches",
}


def resolved(job, its_runtime=None, release="2.3"):
    schema = {
        "kind": "OpenAPISchema",
        "specFields": ["trainer", RELEASES[release]],
        "podPatchFields": ["terminationGracePeriodSeconds"] * (release == "2.3"),
    }
    return workload_for(job, [its_runtime or runtime(), schema])


def override(pod, release="2.3", manager="example.com/team", **template):
    """One entry that changes the pods of `node`."""
    if release < "2.2":
        return {"targetJobs": [{"name": "node"}], **(pod if release == "2.0" else {"spec": pod, **template})}
    jobs = [{"name": "node", "template": {"spec": {"template": {"spec": pod, **template}}}}]
    return {"manager": manager, "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": jobs}}}}


def patch(pod, release="2.3"):
    return {RELEASES[release]: [override(pod, release)]}


def mpi_runtime(*, as_node):
    jobs = replicated_job("node", None, command=["/usr/sbin/sshd"]), replicated_job("launcher")
    return runtime(*jobs, policy={"numNodes": 1, "mpi": {"runLauncherAsNode": as_node}})
