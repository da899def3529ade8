from tests.support.builders import pytorchjob
from tests.support.lab_study import endings

PRINTED = {
    "-7.5e-05": -7.5e-05, "12e2": 1200, "1.2E+32": 1.2e32, "888": 888, "888.33": 888.33, ".98": 0.98, "+3": 3,
    "nan": "not-finite", "-inf": "not-finite", "''": "not-finite",
}  # fmt: skip


def test_numbers_are_read_exactly_and_a_run_that_ends_in_nan_never_wins(study):
    """Reports 1, 2 and 3."""
    study.source(f"forms=({' '.join(PRINTED)}); echo loss=-1; echo loss=${{forms[$X]}}")
    result = study.tune("--parallel", "5", "--n-trials", "10", "--sampler", "grid", x="0..9")
    found = {
        trial["params"]["X"]: ending for trial, ending in zip(result["trials"], endings(result), strict=True)
    }
    assert found == dict(enumerate(PRINTED.values()))
    assert result["best"]["params"] == {"X": 0}


def test_a_metric_that_is_never_printed_ends_the_study_with_the_pattern_and_the_logs_tail(study):
    """Report 4."""
    study.source("echo final accuracy 0.93")
    result = study.tune("--regex", "Loss=([0-9.]+)", x="1..9", only=(), code=1)
    assert endings(result) == ["no-metric"]
    assert "Loss=([0-9.]+)" in study.stderr
    assert "final accuracy 0.93" in study.stderr


def test_a_small_space_is_run_once_through_also_in_parallel(study):
    """Reports 9, 10 and 23."""
    study.source("echo loss: $X$Y")
    result = study.tune("--env", "Y=1,2", "--n-trials", "20", "--parallel", "4", x="1,2,3")
    assert sorted(endings(result)) == [11, 12, 21, 22, 31, 32]


def test_the_longest_names_give_distinct_trials_that_the_cluster_accepts(study):
    """Report 11."""
    names = []
    for last in "ab":
        path = study.plugin.write("job.yaml", pytorchjob("true", "n" * 62 + last, workers=100))
        words = ("-f", path, "--env", "X=1", "--minimize", "loss", "--dry-run=server", *study.flags)
        names.append(study.plugin.json("tune", *words)["metadata"]["name"])
        study.namespace.kubectl(
            "create", "service", "clusterip", f"{names[-1]}-worker-99", "--clusterip=None"
        )
    assert names[0] != names[1]
    assert not study.namespace.trial_jobs()


def test_a_slower_trial_is_stopped_from_its_streamed_values_and_its_slot_reused(study):
    """Report 12."""
    loop = 'for i in $(seq 6000); do echo "step $i samples/s: $((X + i % 2))"; sleep 0.05; done'
    study.source(loop, env={"X": "1000"})
    result = study.tune(x="100,200", objective=("--maximize", "samples/s"), only=("--confirm", "0"))
    assert [trial["state"] for trial in result["trials"]] == ["complete", "stopped", "stopped"]
    assert endings(result)[1:] == ["slower", "slower"]


def test_more_nodes_keep_the_launcher_and_the_elastic_bounds_in_step(study):
    """Report 17."""
    study.source("torchrun --nnodes=1 train.py", spec={"elasticPolicy": {"minReplicas": 1, "maxReplicas": 1}})
    dry_run = ("tune", "job", "--minimize", "loss", "--dry-run=server", *study.flags)
    assert "WORLD_SIZE" in study.plugin.run(*dry_run, "--env", "WORLD_SIZE=1,2", code=2).stderr
    spec = study.plugin.json(*dry_run, "--set", "nodes=2")["spec"]
    workers, bounds = spec["pytorchReplicaSpecs"]["Worker"], spec["elasticPolicy"]
    assert (workers["replicas"], bounds["minReplicas"], bounds["maxReplicas"]) == (2, 2, 2)
    assert workers["template"]["spec"]["containers"][0]["command"][-1] == "torchrun --nnodes=2 train.py"


def test_the_search_moves_away_from_points_that_run_out_of_memory(study):
    """Report 20. Three quarters of the space fail."""
    study.source(
        "[ $X -gt 100 ] && { echo 'torch.OutOfMemoryError: CUDA out of memory.'; exit 1; }; echo loss: -$X"
    )
    config = study.plugin.write("config.yaml", {"default_params": {"X": 20}})
    result = study.tune("--n-trials", "12", "--seed", "1", "--parallel", "2", "--config", config, x="1..400")
    failed = [trial["params"]["X"] for trial in result["trials"] if trial["reason"] == "oom-gpu"]
    assert failed
    assert all(trial["params"]["X"] < 200 for trial in result["trials"][-4:])
    assert result["best"]["params"]["X"] <= 100
