"""A program whose only lever is in its code, from its name to the exported job."""

import json

import pytest

from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until

PROGRAM = """\
import gc, os, time, torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
before = gc.get_stats()[-1]["collections"]
for step in range(int(os.environ["STEPS"])):
    model(torch.ones(4)).backward()
    time.sleep(0.05)  # as if it waited for a device
    optimizer.step()
    gc.collect()
print("collections:", gc.get_stats()[-1]["collections"] - before)
"""


@pytest.mark.exclusive
@pytest.mark.timeout(400)
def test_a_script_in_a_config_map_is_tuned_and_its_export_runs(plugin, namespace):
    metadata = {"name": "script"}
    script = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"train.py": PROGRAM}}
    namespace.kubectl("create", "-f", "-", input=json.dumps(script))
    job = pytorchjob(
        ["python", "/app/train.py"],
        env={"STEPS": "100000", "OMP_NUM_THREADS": "1"},
        resources={"limits": {"cpu": "1"}},
        volumeMounts=[{"name": "app", "mountPath": "/app"}],
    )
    [replicas] = job["spec"]["pytorchReplicaSpecs"].values()
    replicas["template"]["spec"]["volumes"] = [{"name": "app", "configMap": metadata}]
    namespace.create_source(job)

    quick = ["--min-window", "2s", "--confirm", "0"]
    result = plugin.json("tune", job["metadata"]["name"], *namespace.flags, *quick)
    assert result["best"]["code_changes"] == [
        {"file": "/app/train.py", "line": 9, "name": "gc_collect", "value": False}
    ]
    assert result["profile"]["findings"][0]["knobs"] == ["code.gc_collect"]

    exported = plugin.json("export", "--force")
    assert exported["items"][0]["data"] == {"train.py": PROGRAM.replace("    gc.collect()\n", "")}
    namespace.kubectl("create", "-f", "-", input=json.dumps(exported).replace('"100000"', '"5"'))

    def finished():
        return [pod for pod in namespace.items("pods") if pod["status"]["phase"] == "Succeeded"]

    wait_until(finished, 60)
    assert "collections: 0" in namespace.kubectl("logs", finished()[0]["metadata"]["name"])
