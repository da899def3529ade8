"""The installed executable on TrainJob files, with no cluster or with one that has no Trainer."""

import pytest

from tests.support.api_server import ApiServer, kubeconfig_text
from tests.support.builders import replicated_job, runtime, trainjob

QUICK = ["--minimize", "score", "--no-baseline", "--confirm", "0"]


@pytest.fixture
def bare_cluster(plugin):
    """The plugin's configured cluster, which serves nothing."""
    server = ApiServer()
    plugin.env["KUBECONFIG"] = str(plugin.write("kubeconfig", kubeconfig_text(server.entry, {"token": "t"})))
    yield server
    server.close()


def test_nodes_run_here_with_their_ranks_and_the_winner_goes_into_the_job(plugin):
    script = 'echo "score=$(($1 + 10 * PET_NNODES + PET_NODE_RANK + JOB_COMPLETION_INDEX))"'
    base = runtime(command=["sh", "-c", script, "train", "$(X)"], env=[{"name": "X", "value": "9"}])
    plugin.write("job.yaml", base, trainjob(numNodes=2))
    result = plugin.json("tune", "-f", "job.yaml", "--backend", "local", "--env", "X=1,2", *QUICK)
    assert sorted(trial["value"] for trial in result["trials"]) == [21, 22]
    plugin.write("job.yaml", trainjob(numNodes=2))  # the study knows the runtime
    done = plugin.run("export", "-f", "job.yaml", "--force")
    assert '"X"' in done.stdout and "could not be read" not in done.stderr


def test_a_dry_run_shows_the_resolved_pods_and_presets_see_the_runtimes_command(plugin):
    first = replicated_job("dataset-initializer", "dataset-initializer")
    resources = {"limits": {"cpu": 4, "nvidia.com/gpu": 2}}
    main = replicated_job(command=["torchrun", "t.py", "--num-workers=0"], resources=resources)
    base = runtime(first, main)
    base["spec"]["podGroupPolicy"] = {"volcano": {}}
    plugin.write("job.yaml", base, trainjob(numNodes=3))
    plan = " ".join(plugin.run("tune", "-f", "job.yaml", "--dry-run").stderr.split())
    for words in (
        "gang scheduled by volcano",
        "dataset-initializer (does not train): 1 x no requests",
        "node: 3 x cpu 4, nvidia.com/gpu 2",
        "3 pods, cpu 12, nvidia.com/gpu 6",
        "--flag num-workers=",
        "in a copy of the runtime's command",
    ):
        assert words in plan


def test_a_runtime_that_is_nowhere_is_named(plugin):
    plugin.write("job.yaml", trainjob("python t.py"))
    error = " ".join(plugin.run("tune", "-f", "job.yaml", "--dry-run", code=2).stderr.split())
    assert "TrainingRuntime 'torch', but it is not in the job's file" in error
    done = plugin.run("export", "-f", "job.yaml", "--flag", "size=4")
    assert "t.py --size 4" in done.stdout and "TrainingRuntime" in done.stderr


@pytest.mark.parametrize(
    ("target", "documents"),
    [("trainjob/job", []), ("-fjob.yaml", []), ("-fjob.yaml", [runtime()])],
    ids=["live", "file", "file with its runtime"],
)
def test_a_cluster_with_no_crd_is_named(plugin, bare_cluster, target, documents):
    plugin.write("job.yaml", *documents, trainjob("python t.py"))
    error = " ".join(plugin.run("tune", target, "--env", "X=1", code=2).stderr.split())
    assert "does not serve Train" in error and "install the operator" in error


def test_the_cluster_is_asked_only_for_a_runtime_that_the_file_lacks(plugin, bare_cluster):
    local = ["tune", "-f", "job.yaml", "--env", "X=1", "--backend", "local", "--dry-run"]
    plugin.write("job.yaml", runtime(), trainjob("python t.py"))
    plugin.run(*local)
    assert bare_cluster.calls == []
    plugin.write("job.yaml", trainjob("python t.py", spec={"runtimeRef": {"name": "torch-distributed"}}))
    assert "stock" in plugin.run(*local).stderr and bare_cluster.calls
