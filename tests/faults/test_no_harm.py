import json

import pytest

from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until
from tests.support.lab_study import GATE, endings, pod_of

MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
TRAINER = """
import argparse, pathlib
parser = argparse.ArgumentParser()
parser.add_argument("--output_dir", type=pathlib.Path)
folder = parser.parse_args().output_dir
assert not (folder / "last.ckpt").exists()
folder.mkdir(parents=True, exist_ok=True)
(folder / "last.ckpt").write_text("trial")
print("loss:", open("/data/set").read())
"""


class Volume:
    """A folder on the node with a data set and the source's checkpoint, and a pod that can see it."""

    def __init__(self, namespace):
        self._namespace = namespace
        path = {"path": f"/tmp/zentune-{namespace.name}", "type": "DirectoryOrCreate"}
        self.pod = {"volumes": [{"name": "data", "hostPath": path}]}
        fill = 'cd /data; mkdir run; echo source > run/last.ckpt; echo "$CODE" > train.py; echo 8 > set'
        keeper = pod_of(f"{fill}; sleep 600", "keeper", env={"CODE": TRAINER}, **MOUNT)
        keeper["spec"] |= self.pod
        namespace.create(keeper)
        wait_until(lambda: self.run("cat /data/set"))

    def run(self, script):
        return self._namespace.kubectl("exec", "keeper", "--", "bash", "-c", script, check=False)


@pytest.fixture
def volume(namespace):
    made = Volume(namespace)
    yield made
    made.run("rm -r /data/run /data/train.py /data/set")


def test_a_trial_reads_the_data_but_neither_sees_nor_touches_the_checkpoint(study, volume):
    study.source("python /data/train.py --output_dir /data/run", pod=volume.pod, **MOUNT)
    assert endings(study.tune()) == [8]
    assert volume.run("cat /data/run/*") == "source\n"


@pytest.mark.parametrize(
    ("option", "ending", "checkpoint"),
    [
        ((), 8, "source"),
        (("--scratch", "/data/run"), 8, "source"),
        (("--writable", "data"), 8, "trial"),
    ],
    ids=["by default", "--scratch", "--writable"],
)
def test_a_write_to_a_path_that_only_the_program_knows(study, volume, option, ending, checkpoint):
    script = """python -c 'open("/data" + "/run/last.ckpt", "w").write("trial")' && echo loss: 8"""
    study.source(script, pod=volume.pod, **MOUNT)
    result = study.tune(*option)
    assert (endings(result), volume.run("cat /data/run/*").strip()) == ([ending], checkpoint)


def test_a_resume_from_a_checkpoint_warns_and_is_never_an_improvement(study):
    script = "[ $X = 1 ] && echo 'Resuming from checkpoint /data/run/last.ckpt'; echo loss: $X"
    study.source(script, env={"X": "9"})
    result = study.tune(only=())
    assert result["verdict"] != "improved"
    assert "resumed from a checkpoint" in study.stderr


def test_a_running_source_is_neither_changed_nor_joined(study):
    namespace = study.namespace
    job = pytorchjob(f'echo "meets at $PEER"; {GATE}; echo loss: 1', env={"PEER": "job-worker-0:23456"})
    job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["metadata"] = {"labels": {"app": "job"}}
    namespace.create(job)
    namespace.kubectl("create", "service", "clusterip", "job", "--clusterip=None")  # selects app=job
    before = json.loads(namespace.kubectl("get", "pytorchjob", "job", "-o", "json"))
    study.start()
    pod = study.until_logged("meets at")
    assert study.log() == f"meets at {pod}:23456\n"
    assert [each["metadata"]["name"] for each in namespace.items("pods", "app=job")] == ["job-worker-0"]
    study.release(pod)
    assert endings(study.finish()) == [1]
    [after] = namespace.items("pytorchjobs")
    assert (after["spec"], after["metadata"]["generation"]) == (
        before["spec"],
        before["metadata"]["generation"],
    )
    assert [each["status"]["phase"] for each in namespace.items("pods")] == ["Running"]
