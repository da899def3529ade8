"""The installed executable, with trials as pods."""

import json
import subprocess

import pytest

from tests.support.builders import IMAGE, pytorchjob
from tests.support.cluster import wait_until
from tests.support.paths import ROOT, SHARED, needs_corpus

QUICK = ["--env", "X=1,2", "--minimize", "score", "--no-baseline", "--confirm", "0"]
SCORE = 'echo "score=$X"'


def through_kubectl(plugin, namespace, *words):
    argv = ["kubectl", "zentune", *words, *namespace.flags, "-o", "json"]
    done = subprocess.run(argv, env=plugin.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def create_example(namespace, path):
    text = path.read_text()
    for line in text.splitlines():
        if line.strip().startswith("image:"):
            text = text.replace(line.split()[1], IMAGE)
    namespace.kubectl(
        "create", "-f", "-", input=text.replace("\nspec:\n", "\nspec:\n  runPolicy: {suspend: true}\n")
    )


@needs_corpus
@pytest.mark.exclusive
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "options",
    [["--env", "OMP_NUM_THREADS=1..8", "--flag", "num-workers=0..4", "--minimize", "Elapsed time"], []],
    ids=["with knobs", "by its name alone"],
)
def test_the_main_job_gets_twice_as_fast_and_nothing_is_left(plugin, namespace, options):
    create_example(namespace, SHARED / "lab/job_training.yaml")
    source = namespace.items("pytorchjobs")[0]
    result = through_kubectl(plugin, namespace, "tune", "job-training", *options)
    # The verdict is of the whole run, and importing PyTorch is much of so short a one. On a noisy machine
    # three pairs may not show that smaller gain, so do as the summary then says.
    if result["verdict"] == "unconfirmed":
        result = through_kubectl(plugin, namespace, "tune", "--resume", result["study"], "--confirm", "7")
    values = result["baseline"]["value"], result["best"]["value"]
    assert result["verdict"] == "improved" and max(values) / min(values) >= 2
    assert [(job["metadata"]["uid"], job["spec"]) for job in namespace.items("pytorchjobs")] == [
        (source["metadata"]["uid"], source["spec"])
    ]
    wait_until(lambda: not namespace.items("pods,services"))
    namespace.kubectl("create", "--dry-run=server", "-f", "-", input=plugin.run("export").stdout)


@pytest.mark.exclusive
def test_the_two_replica_example_trains_with_real_pytorch(plugin, namespace):
    create_example(namespace, ROOT / "examples/pytorch-job.yaml")
    options = [
        "--maximize",
        "samples_per_second",
        "--env",
        "OMP_NUM_THREADS=1",
        "--no-baseline",
        "--confirm",
        "0",
    ]
    assert through_kubectl(plugin, namespace, "tune", "shapes", *options)["best"]["value"] > 0


@pytest.mark.timed
@pytest.mark.timeout(900)
def test_the_slow_loader_example_is_improved_by_its_name_alone(plugin, namespace):
    example = ROOT / "examples/slow-loader.yaml"
    create_example(namespace, example)
    result = through_kubectl(plugin, namespace, "tune", "tones")
    assert (result["verdict"], result["objective"]["name"]) == ("improved", "pace")
    assert result["trial_seconds"] < 600
    workers = result["best"]["params"]["num-workers"]
    exported = plugin.run("export", "-f", example).stdout
    assert workers > 0 and exported == example.read_text().replace("workers 0", f"workers {workers}")


@pytest.mark.parametrize(
    "shape",
    [
        {},
        {"workers": 0, "master": True},
        {"workers": 2, "master": True},
        {
            "workers": 2,
            "spec": {"elasticPolicy": {"rdzvBackend": "c10d", "minReplicas": 1, "maxReplicas": 2}},
        },
    ],
    ids=["worker", "master", "master and workers", "elastic"],
)
def test_each_shape_of_job_is_tuned(plugin, namespace, shape):
    namespace.create_source(pytorchjob(SCORE, **shape))
    result = plugin.json("tune", "pytorchjob/job", *QUICK, "--parallel", "2", *namespace.flags)
    assert sorted(trial["value"] for trial in result["trials"]) == [1, 2]
    assert namespace.trial_jobs() == []


def test_trials_run_where_they_are_sent_and_clean_removes_kept_ones(plugin, namespace):
    job = pytorchjob(SCORE)
    job["metadata"]["namespace"] = "not-there"
    plugin.write("job.yaml", job)
    connection = ["--kubeconfig", namespace.kubeconfig]
    plugin.run(
        "tune", "-f", "job.yaml", *QUICK, "--submit-namespace", namespace.name, "--keep-trials", *connection
    )
    names = sorted(job["metadata"]["name"] for job in namespace.trial_jobs())
    assert len(names) == 2 and sorted(plugin.json("clean", *connection)["deleted"]) == names
    assert namespace.trial_jobs() == []


def test_a_server_dry_run_asks_the_cluster_and_creates_nothing(plugin, namespace):
    plugin.write("job.yaml", pytorchjob(SCORE))
    assert (
        plugin.json("tune", "-f", "job.yaml", *QUICK, "--dry-run=server", *namespace.flags)["kind"]
        == "PyTorchJob"
    )
    plugin.write("job.yaml", pytorchjob(SCORE, pod={"hostNetwork": "maybe"}))
    assert (
        "hostNetwork"
        in plugin.run("tune", "-f", "job.yaml", *QUICK, "--dry-run=server", *namespace.flags, code=2).stderr
    )
    assert namespace.items("pytorchjobs") == []


def test_a_document_that_the_cluster_lacks_is_named_and_not_created(plugin, namespace):
    job = pytorchjob(SCORE, envFrom=[{"configMapRef": {"name": "settings"}}])
    plugin.write("job.yaml", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}, job)
    assert "settings" in plugin.run("tune", "-f", "job.yaml", *QUICK, *namespace.flags, code=2).stderr
    assert "settings" not in namespace.kubectl("get", "configmaps") and namespace.trial_jobs() == []


def test_a_misspelt_job_gets_a_suggestion_and_completion_knows_its_name(plugin, namespace):
    namespace.create_source(pytorchjob(name="llama-sft"))
    assert "llama-sft" in plugin.run("tune", "lama-sft", *namespace.flags, code=2).stderr

    def completed():  # on a busy machine, the first try may run out of its two seconds
        argv = ["kubectl", "__complete", "zentune", "tune", *namespace.flags, "ll"]
        return "llama-sft\t" in subprocess.run(argv, env=plugin.env, capture_output=True, text=True).stdout

    assert wait_until(completed)
