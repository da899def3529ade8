"""The verbs on Jobs and JobSets, with the local backend."""

import pytest

from tests.support.builders import batch_job, job_set, job_set_entry
from tests.workloads.training import ONCE

# Rank 0 prints the sum of the ranks' $X, which it gets through the address in $PEER.
MEET = """
import os, socket, time
address, x = (os.environ["PEER"], int(os.environ["MASTER_PORT"])), int(os.environ["X"])
if os.environ["RANK"] == "0":
    print("score=%d" % (x + int(socket.create_server(address).accept()[0].recv(9))))
else:
    while (peer := socket.socket()).connect_ex(address):
        time.sleep(0.05)
    peer.send(b"%d" % x)
"""


def meeting(host, field):
    rank = {"name": "RANK", "valueFrom": {"fieldRef": {"fieldPath": f"metadata.annotations['{field}']"}}}
    env = [rank, {"name": "PEER", "value": host}, {"name": "MASTER_PORT", "value": "29500"}]
    return {"name": "main", "image": "none", "command": ["python", "-c", MEET], "env": env}


def indexed_job():
    job = batch_job(pods=2, pod={"subdomain": "peers"})
    main = meeting("job-0.peers", "batch.kubernetes.io/job-completion-index")
    job["spec"]["template"]["spec"]["containers"] = [main]
    return job


def two_copies():
    entry = job_set_entry("node", replicas=2)
    main = meeting("job-node-0-0.job", "jobset.sigs.k8s.io/job-index")
    entry["template"]["spec"]["template"]["spec"]["containers"] = [main]
    return job_set(entry)


@pytest.mark.parametrize("job", [indexed_job(), two_copies()], ids=["Job", "JobSet"])
def test_local_pods_know_their_index_and_meet_on_loopback(plugin, job):
    options = ["--backend", "local", "--env", "X=1,2", "--minimize", "score", *ONCE]
    result = plugin.json("tune", "-f", plugin.write("job.yaml", job), *options)
    assert sorted(trial["value"] for trial in result["trials"]) == [2, 4]


def test_one_of_a_files_jobs_is_named_for_tune_and_found_again_by_export(plugin):
    train = batch_job("echo score=$X", "train", env={"X": "9"})
    path = plugin.write("jobs.yaml", train, batch_job("curl -O data", "download", env={"X": "8"}))
    options = ["-f", path, "--backend", "local", "--env", "X=1,2", "--minimize", "score", *ONCE]
    assert "holds 2 jobs: job/train, job/download" in plugin.run("tune", *options, code=2).stderr
    plugin.run("tune", *options, "job/train")
    assert plugin.run("export", "-f", path, "--force").stdout == path.read_text().replace('"9"', '"1"')
    named = plugin.run("export", "-f", path, "job/download", "--env", "X=3")
    assert named.stdout == path.read_text().replace('"8"', '"3"')
