"""Jobs whose settings are in mounted files."""

from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob

RECIPE = "# the recipe\ndata:\n  workers: 0  # few\n  root: /data/in\noutput_dir: /data/out\n"
MOUNTS = [{"name": "cfg", "mountPath": "/cfg"}, {"name": "data", "mountPath": "/data"}]


def recipe_map(files=None, name="recipe"):
    data = files or {"a.yaml": RECIPE}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def pod_with(volume=None):
    volume = volume or {"configMap": {"name": "recipe"}}
    return {
        "volumes": [{"name": "cfg", **volume}, {"name": "data", "persistentVolumeClaim": {"claimName": "d"}}]
    }


def recipe_manifest(script="python t.py --config /cfg/a.yaml", volume=None, **fields):
    return pytorchjob(script, pod=pod_with(volume), **{"volumeMounts": MOUNTS} | fields)


def recipe_job(script="python t.py --config /cfg/a.yaml", files=None, **fields):
    return workload_for(recipe_manifest(script, **fields), [recipe_map(files)])


def files_of(job):
    """What the training container finds mounted, by path."""
    return job.commands(None)[0].editor.inputs.files
