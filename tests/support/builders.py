"""Small manifests for tests."""

import copy
import os

IMAGE = os.environ.get("ZENTUNE_TEST_IMAGE", "zentune.test/pytorch:lab")


def container(script="true", env=None, **fields):
    """A training container; `script` is a shell script, or a list for the exec form."""
    made = {"name": "pytorch", "image": IMAGE}
    made["command"] = ["bash", "-c", script] if isinstance(script, str) else list(script)
    if env:
        made["env"] = [{"name": name, "value": value} for name, value in env.items()]
    return made | fields


def pytorchjob(script="true", name="job", *, workers=1, master=False, pod=None, spec=None, **fields):
    """A PyTorchJob. `pod` and `spec` add fields at those levels; other keywords go to the container."""

    def replicas(count):
        template = {"spec": {"containers": [container(script, **fields)], **(pod or {})}}
        return {"replicas": count, "restartPolicy": "Never", "template": template}

    roles = {"Master": replicas(1)} if master else {}
    if workers:
        roles["Worker"] = replicas(workers)
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": name},
        "spec": {"pytorchReplicaSpecs": roles, **(spec or {})},
    }


def replicated_job(name="node", step="trainer", *, pod=None, labels=None, after=None, **fields):
    """One job of a runtime. Other keywords go to its container, which is `node` unless it initializes."""
    main = {"name": name if step and step != "trainer" else "node", "image": IMAGE} | fields
    template = {"spec": {"containers": [main], **(pod or {})}} | (
        {"metadata": {"labels": labels}} if labels else {}
    )
    marks = {"metadata": {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": step}}} if step else {}
    order = {"dependsOn": [{"name": after, "status": "Complete"}]} if after else {}
    return {"name": name, **order, "template": {**marks, "spec": {"template": template}}}


def runtime(*jobs, name="torch", policy=None, job_set=None, **fields):
    """A TrainingRuntime of these replicated jobs; with none, of one trainer that gets the other keywords."""
    spec = {"replicatedJobs": list(jobs) or [replicated_job(**fields)], **(job_set or {})}
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainingRuntime",
        "metadata": {"name": name},
        "spec": {"mlPolicy": policy or {"numNodes": 1, "torch": {}}, "template": {"spec": spec}},
    }


def trainjob(script=None, name="job", *, runtime="torch", env=None, spec=None, **trainer):
    """A TrainJob. With no `script` the command is the runtime's. Other keywords go to `spec.trainer`."""
    made = container(script or "", env)
    trainer |= {key: made[key] for key, given in (("command", script), ("env", env)) if given}
    reference = {"runtimeRef": {"name": runtime, "kind": "TrainingRuntime"}}
    return {
        "apiVersion": "trainer.kubeflow.org/v1alpha1",
        "kind": "TrainJob",
        "metadata": {"name": name},
        "spec": reference | ({"trainer": trainer} if trainer else {}) | (spec or {}),
    }


def pod_template(script="true", *, pod=None, **fields):
    return {"spec": {"containers": [container(script, **fields)], **(pod or {})}}


def batch_job(script="true", name="job", *, pods=None, spec=None, pod=None, **fields):
    """A Job, which is Indexed if `pods` is given. Other keywords go to the container."""
    size = {"completionMode": "Indexed", "completions": pods, "parallelism": pods} if pods else {}
    template = pod_template(script, pod={"restartPolicy": "Never", **(pod or {})}, **fields)
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {**size, "template": template, **(spec or {})},
    }


def job_set_entry(name, script="true", *, pods=1, replicas=1, after=None, **fields):
    order = {"dependsOn": [{"name": after, "status": "Complete"}]} if after else {}
    spec = batch_job(script, pods=pods, **fields)["spec"]
    return {"name": name, "replicas": replicas, **order, "template": {"spec": spec}}


def job_set(*entries, name="job", **spec):
    return {
        "apiVersion": "jobset.x-k8s.io/v1alpha2",
        "kind": "JobSet",
        "metadata": {"name": name},
        "spec": {"replicatedJobs": list(entries), **spec},
    }


def mpijob(script="true", name="job", *, workers=2, spec=None, launcher=None, **fields):
    """`launcher` adds to the launcher's container, and other keywords to the workers' pods."""
    worker = pod_template(["/usr/sbin/sshd", "-De"], **fields)
    roles = {
        "Launcher": {"replicas": 1, "template": pod_template(script, **(launcher or {}))},
        "Worker": {"replicas": workers, "template": worker},
    }
    return {
        "apiVersion": "kubeflow.org/v2beta1",
        "kind": "MPIJob",
        "metadata": {"name": name},
        "spec": {"mpiReplicaSpecs": roles, **(spec or {})},
    }


def rayjob(entrypoint="true", name="job", *, workers=2, spec=None, **fields):
    """Other keywords go to the pods of both the head and the workers."""

    def group():
        template = pod_template(**copy.deepcopy(fields))
        del template["spec"]["containers"][0]["command"]
        return {"rayStartParams": {}, "template": template}

    size = dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), workers)
    cluster = {"headGroupSpec": group(), "workerGroupSpecs": [{"groupName": "worker", **size, **group()}]}
    return {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": name},
        "spec": {"entrypoint": entrypoint, "rayClusterSpec": cluster, **(spec or {})},
    }
