"""Jobs and JobSets under their real controllers, with real PyTorch."""

import json

import pytest

from tests.support.builders import batch_job, job_set, job_set_entry
from tests.support.cluster import wait_until
from tests.support.paths import ROOT
from tests.workloads.training import CODE, ONCE, check_tuned, crash_of, with_code

TORCHRUN = "torchrun --nnodes 2 --node_rank $JOB_COMPLETION_INDEX --master_addr job-0.peers /code/train.py"
GLOO = "WORLD_SIZE=2 MASTER_ADDR=job-leader-0-0.peers MASTER_PORT=29500 python /code/train.py"
SERVICE = {
    "apiVersion": "v1",
    "kind": "Service",
    "metadata": {"name": "peers"},
    "spec": {"clusterIP": "None", "selector": {"job-name": "job"}},
}
SUSPENDED = {"suspend": True}


def bind_tenant(namespace, role):
    namespace.kubectl("create", "-f", "-", input=role)
    namespace.kubectl("create", "rolebinding", "zentune", "--role", "zentune", "--user", "tenant")


def test_a_job_is_tuned_and_its_export_runs(plugin, namespace):
    namespace.create(CODE, batch_job("python /code/train.py", spec=SUSPENDED, **with_code()))
    best = check_tuned(plugin, namespace, "job/job", 1, "--parallel", "2")["best"]["params"]
    made = namespace.kubectl("create", "-f", "-", "-o", "json", input=plugin.run("export", "--force").stdout)
    name = json.loads(made)["metadata"]["name"]
    namespace.kubectl("wait", "--for=condition=Complete", f"job/{name}", "--timeout=120s")
    assert plugin.json("metrics", name, *namespace.flags)["metrics"]["delays"] == [float(best["DELAY"])]


def test_an_indexed_jobs_pods_meet_each_other_while_the_source_waits_for_a_peer(plugin, namespace):
    listen = "import socket; socket.create_server(('', 29500)).accept(); print('joined')"
    script = f'if [ -z "$ZENITH_TUNE_ENABLED" ]; then python -c "{listen}"; else {TORCHRUN}; fi'
    namespace.create(CODE, SERVICE, batch_job(script, pods=2, **with_code(subdomain="peers")))
    bind_tenant(namespace, (ROOT / "examples/role-tune.yaml").read_text())
    check_tuned(plugin, namespace, "job/job", 2, "--as", "tenant")
    assert [pod["status"]["phase"] for pod in namespace.items("pods")] == ["Running"] * 2
    assert [each["metadata"]["name"] for each in namespace.items("services")] == ["peers"]


def test_the_right_to_create_the_trials_service_is_named_before_any_trial(plugin, namespace):
    namespace.create(batch_job("echo loss=1", pods=2, spec=SUSPENDED, pod={"subdomain": "peers"}))
    role = (ROOT / "examples/role-tune.yaml").read_text()
    bind_tenant(namespace, role.replace("[services]", "[endpoints]"))
    done = plugin.run("tune", "job", "--env", "X=1,2", "--as", "tenant", *namespace.flags, code=2)
    assert "forbidden to you to: create services" in " ".join(done.stderr.split())
    assert namespace.trial_jobs("jobs") == []


def test_a_pod_that_fails_is_the_cause_although_the_controller_deletes_its_peer(plugin, namespace):
    script = '[ "$JOB_COMPLETION_INDEX" = 0 ] && sleep 100; echo "CUDA out of memory"; exit 1'
    namespace.create(batch_job(script, pods=2, spec=SUSPENDED | {"backoffLimit": 6}))
    options = ["--env", "X=1", "--minimize", "loss", *ONCE, *namespace.flags]
    [trial] = plugin.json("tune", "job", *options, code=1)["trials"]
    assert trial["reason"] == "oom-gpu"


@pytest.mark.jobset
@pytest.mark.timeout(900)
def test_a_jobset_is_tuned_in_the_jobs_that_train(plugin, namespace, tmp_path):
    shared = with_code(
        [{"name": "data", "hostPath": {"path": str(tmp_path)}}], [{"name": "data", "mountPath": "/data"}]
    )
    training = shared | {"env": {"OUTPUT_DIR": "/data/out"}, "after": "download"}
    source = job_set(
        job_set_entry("download", "python -c 'print(1)'"),
        job_set_entry("leader", f"RANK=0 {GLOO}", **training),
        job_set_entry("workers", f"RANK=1 {GLOO}", **training),
        job_set_entry("upload", "touch /data/uploaded", after="leader", **shared),
        network={"subdomain": "peers"},
        successPolicy={"operator": "All"},
        **SUSPENDED,
    )
    namespace.create(CODE, source)
    check_tuned(plugin, namespace, "jobset/job", 2)
    assert not (tmp_path / "out").exists()
    reason, message = crash_of(plugin, namespace, "job")
    assert reason == "crashed" and "could not convert string to float" in message
    wait_until(lambda: not namespace.items("pods"))
