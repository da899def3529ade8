"""MPIJobs and RayJobs under their real operators, with real PyTorch.

The test image needs Open MPI and sshd for the first, and Ray 2.52 or later for the second.
A Ray that it lacks is mounted from ZENTUNE_TEST_RAY, a folder that `pip install --target` has filled.
"""

import os

import pytest

from tests.support.builders import mpijob, rayjob
from tests.support.cluster import wait_until
from tests.workloads.training import CODE, check_tuned, crash_of, with_code

pytestmark = pytest.mark.timeout(1200)

SSHD = (
    "echo sshd:x:100:100::/:/bin/false >> /etc/passwd; mkdir -p /run/sshd; "
    "exec /usr/sbin/sshd -De -f /dev/null -h /root/.ssh/id_rsa -o StrictModes=no"
)
LINK = "ln -s $(command -v orterun) /tmp/mpirun"  # an image need not have Debian's alternatives
MPIRUN = (
    '/tmp/mpirun --allow-run-as-root -np 2 -bind-to none -mca plm_rsh_args "-o StrictHostKeyChecking=no'
    ' -o UserKnownHostsFile=/dev/null -o ConnectionAttempts=10" -x PATH -x OUTPUT_DIR'
    " -x MASTER_ADDR -x MASTER_PORT=29500 {more} python /code/train.py"
)
PATIENT_RAY = {  # its own limits are too short for a busy node
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S": "300",
    "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": "300",
    "RAY_NUM_REDIS_GET_RETRIES": "300",
    "RAY_raylet_start_wait_time_s": "300",
    "RAY_agent_register_timeout_ms": "300000",
    "RAY_worker_register_timeout_seconds": "300",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "300",
}


def with_data(folder, volumes=(), mounts=()):
    data = {"name": "data", "hostPath": {"path": str(folder)}}
    return with_code([data, *volumes], [{"name": "data", "mountPath": "/data"}, *mounts])


def create_mpijob(namespace, script, folder, **env):
    env |= {"OUTPUT_DIR": "/data/out", "MASTER_ADDR": "job-worker-0.job"}
    spec = {"runPolicy": {"suspend": True}}
    job = mpijob(script, spec=spec, launcher={"env": env}, command=["sh", "-c", SSHD], **with_data(folder))
    namespace.create(CODE, job)


@pytest.mark.mpi_operator
def test_an_mpijobs_workers_get_the_knob_the_probe_and_the_safety_edits(plugin, namespace, tmp_path):
    create_mpijob(namespace, f"{LINK}; {MPIRUN.format(more='')}", tmp_path)
    check_tuned(plugin, namespace, "mpijob/job", 2)
    assert not (tmp_path / "out").exists()
    reason, message = crash_of(plugin, namespace, "job")
    assert reason == "crashed" and "could not convert string to float" in message


@pytest.mark.mpi_operator
def test_so_do_those_of_an_mpirun_that_the_manifest_does_not_show(plugin, namespace, tmp_path):
    script = f"{LINK}; {MPIRUN.format(more='-x DELAY')}"
    create_mpijob(namespace, "printenv HIDDEN > /tmp/run.sh; bash /tmp/run.sh", tmp_path, HIDDEN=script)
    check_tuned(plugin, namespace, "mpijob/job", 2)


@pytest.mark.kuberay
def test_a_rayjobs_workers_get_the_knob_the_probe_and_the_safety_edits(plugin, namespace, tmp_path):
    ray = os.environ.get("ZENTUNE_TEST_RAY")
    volumes = [{"name": "ray", "hostPath": {"path": ray}}] if ray else []
    mounts = [{"name": "ray", "mountPath": "/ray"}] if ray else []
    env = {"PYTHONPATH": "/ray", "PATH": f"/ray/bin:{os.environ.get('ZENTUNE_TEST_TORCH_BIN')}:/usr/bin"}
    fields = with_data(tmp_path, volumes, mounts) | {"env": PATIENT_RAY | (env if ray else {})}
    spec = {"runtimeEnvYAML": "env_vars:\n  OUTPUT_DIR: /data/out\n", "shutdownAfterJobFinishes": True}
    job = rayjob("python /code/train.py --ray", spec=spec | {"suspend": True}, **fields)
    cluster = job["spec"]["rayClusterSpec"]
    cluster.update(rayVersion="2.52.0", authOptions={"mode": "token"})  # recent Rays need a token
    address = {"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}
    for group, cpus in ((cluster["headGroupSpec"], "0"), (cluster["workerGroupSpecs"][0], "1")):
        # Ray is told its address, which it cannot find in a cluster with no route out.
        group["template"]["spec"]["containers"][0].setdefault("env", []).append(address)
        own = {"node-ip-address": "$POD_IP", "disable-usage-stats": "true"}
        group["rayStartParams"] = own | {"num-cpus": cpus, "object-store-memory": "100000000"}
    job["spec"]["submitterPodTemplate"] = cluster["headGroupSpec"]["template"]
    namespace.create(CODE, job)
    check_tuned(plugin, namespace, "rayjob/job", 2)
    assert not (tmp_path / "out").exists()
    reason, message = crash_of(plugin, namespace, "job")
    assert reason == "crashed" and "could not convert string to float" in message
    wait_until(lambda: not namespace.items("rayclusters,pods"))
