"""examples/watch-deployment.yaml on the test cluster, with its own role, rules and restrictions."""

import json
import os
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.builders import IMAGE
from tests.support.cluster import Namespace, wait_until
from tests.support.paths import ROOT
from tests.support.plugin import BIN
from tests.watch.jobs import shell_job
from tests.watch.test_on_a_cluster import events

WATCHER = "app=zentune-watch"


def run_this_installation(pod, api_server):
    """In place of an image, the pod is lent this Python. The cluster has no kube-proxy for a Service."""
    (container,) = pod["containers"]
    container |= {"image": IMAGE, "command": [str(BIN / container["command"][0])]}
    container["env"].append({"name": "KUBERNETES_SERVICE_HOST", "value": api_server["addresses"][0]["ip"]})
    container["env"].append({"name": "KUBERNETES_SERVICE_PORT", "value": str(api_server["ports"][0]["port"])})
    folders = {Path(each) for each in (sys.base_prefix, sys.prefix, ROOT, *sys.path) if os.path.isdir(each)}
    outermost = [each for each in folders if each.is_absolute() and not folders.intersection(each.parents)]
    for index, folder in enumerate(each for each in outermost if not each.is_relative_to("/usr")):
        pod["volumes"].append({"name": f"lent-{index}", "hostPath": {"path": str(folder)}})
        container["volumeMounts"].append(
            {"name": f"lent-{index}", "mountPath": str(folder), "readOnly": True}
        )


@pytest.fixture
def state(namespace, tmp_path):
    """The example is running, and its claim is bound to this folder."""
    folder = tmp_path / "volume"
    folder.mkdir()
    folder.chmod(0o777)  # fsGroup does not apply to a hostPath
    example = list(yaml.safe_load_all((ROOT / "examples/watch-deployment.yaml").read_text()))
    by_kind = {each["kind"]: each for each in example}
    endpoints = Namespace(namespace.kubeconfig, "default").kubectl(
        "get", "endpoints", "kubernetes", "-o", "json"
    )
    run_this_installation(
        by_kind["Deployment"]["spec"]["template"]["spec"], json.loads(endpoints)["subsets"][0]
    )
    claim = by_kind["PersistentVolumeClaim"]
    volume = {
        "capacity": claim["spec"]["resources"]["requests"],
        "accessModes": claim["spec"]["accessModes"],
        "hostPath": {"path": str(folder)},
        "claimRef": {"namespace": namespace.name, "name": claim["metadata"]["name"]},
    }
    claim["spec"]["volumeName"] = namespace.name
    made = {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": namespace.name},
        "spec": volume,
    }
    namespace.create(made, *example)
    yield folder / "zentune"
    namespace.kubectl("delete", "persistentvolume", namespace.name, "--wait=false")


def test_after_its_pod_is_killed_it_adopts_the_trial_and_a_like_job_reuses_the_result(
    namespace, state, plugin, tmp_path
):
    gate = tmp_path / "gate"
    gate.mkdir()

    def submit(name):
        """Its trials wait for the gate. No value of X beats the job's own, so none is confirmed."""
        config = {"n_trials": 1, "objective": {"name": "loss", "direction": "maximize"}}
        mounts = [{"name": "gate", "mountPath": "/gate"}]
        pod = {"volumes": [{"name": "gate", "hostPath": {"path": str(gate)}}]}
        job = shell_job(
            name, "until [ -e /gate/open ]; do sleep 0.2; done", config, pod=pod, volumeMounts=mounts
        )
        job["metadata"]["labels"] = {"zentune": "auto"}
        namespace.create(job)

    def watcher_says(text):
        wait_until(
            lambda: text in namespace.kubectl("logs", "-l", WATCHER, "--tail=-1", check=False), 180, text
        )

    watcher_says("Watching the namespace")
    submit("monday")
    wait_until(namespace.running_trial_pods, 180)
    (orphan,) = namespace.trial_jobs()
    namespace.kubectl("delete", "pods", "-l", WATCHER, "--grace-period=1")
    watcher_says("resumed")
    (gate / "open").touch()
    wait_until(lambda: ("monday", "TuningFinished") in events(namespace)[0], 180)
    submit("tuesday")
    told = wait_until(lambda: events(namespace)[0].get(("tuesday", "TuningFinished")), 180)

    (study,) = plugin.json("list", "--output-dir", state)["studies"]
    assert (study["namespace"], study["verdict"]) == (namespace.name, "no-gain")
    assert "gets no study" in told and study["study"] in told
    baseline, searched = plugin.json("show", "--output-dir", state)["trials"]
    assert (baseline["job"], baseline["state"]) == (orphan["metadata"]["name"], "complete")
    assert searched["state"] == "complete"
    assert not namespace.trial_jobs()
