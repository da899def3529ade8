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
