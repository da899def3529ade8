"""Small manifests for tests."""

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
