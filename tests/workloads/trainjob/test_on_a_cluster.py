"""The installed executable on TrainJobs. These pass with the test controller and with the real Trainer."""

import json
import re

from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import IMAGE, replicated_job, runtime, trainjob
from tests.support.cluster import wait_until
from tests.support.paths import ROOT
from tests.workloads.jobs import add_file

ONCE = ["--no-baseline", "--confirm", "0"]
QUICK = ["--env", "X=1", "--minimize", "score", *ONCE]
SCORE = 'echo "score=$X"'


def create_source(namespace, job, its_runtime):
    """Suspended, so that only its trials run."""
    job["spec"]["suspend"] = True
    namespace.create(its_runtime)
    # The real webhook reads runtimes from a cache.
    wait_until(lambda: namespace.kubectl("create", "-f", "-", input=json.dumps(job), check=False))


def only_trial(plugin, namespace, *words, code=0):
    return plugin.json("tune", "trainjob/job", *(words or QUICK), *namespace.flags, code=code)["trials"][-1]


def test_a_flag_in_the_runtimes_command_is_tuned_and_exported_and_nothing_is_left(plugin, trainer):
    script = 'echo "score=$(($2 * 100 + PET_NNODES * 10 + PET_NODE_RANK)) unbuffered=$PYTHONUNBUFFERED"'
    files = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": {"train": script}}
    its_runtime = runtime(
        command=["sh", "/code/train"],
        args=["--size", "9"],
        pod={"volumes": [{"name": "code", "configMap": {"name": "code"}}]},
        volumeMounts=[{"name": "code", "mountPath": "/code"}],
    )
    trainer.create(files)
    create_source(trainer, trainjob(numNodes=2), its_runtime)
    [source] = trainer.items("trainjobs")
    options = ["--flag", "size=1,2", "--minimize", "score", *ONCE, "--parallel", "2"]
    result = plugin.json("tune", "job", *options, *trainer.flags)
    assert sorted(trial["value"] for trial in result["trials"]) == [120, 220]  # of rank 0
    assert "unbuffered=1" in plugin.run("logs", result["study"], "0").stdout
    assert [(job["metadata"]["uid"], job["spec"]) for job in trainer.items("trainjobs")] == [
        (source["metadata"]["uid"], source["spec"])
    ]
    assert trainer.items("pods") == []
    made = trainer.kubectl("create", "-f", "-", "-o", "json", input=plugin.run("export", "--force").stdout)
    name = json.loads(made)["metadata"]["name"]
    trainer.kubectl("wait", "--for=condition=Complete", f"trainjob/{name}", "--timeout=120s")
    assert plugin.json("metrics", name, *trainer.flags)["metrics"]["score"] == [120]


def test_a_runtimes_volume_is_read_and_never_written(plugin, trainer, tmp_path):
    data = tmp_path / "data"
    (data / "more").mkdir(parents=True)
    (data / "seed").write_text("7")
    script = """mkdir -p $OUTPUT_DIR && touch $OUTPUT_DIR/model $CACHE_DIR/x /own/x || exit 1
    (dd if=/dev/null of=/data/x || dd if=/dev/null of=/more/x) 2> /dev/null || echo score=$(cat /data/seed)"""
    its_runtime = runtime(
        env=[{"name": "OUTPUT_DIR", "value": "/data/out"}, {"name": "CACHE_DIR", "value": "/data/cache"}],
        pod={"volumes": [{"name": "data", "hostPath": {"path": str(data)}}]},
        volumeMounts=[
            {"name": "data", "mountPath": "/data"},
            {"name": "data", "mountPath": "/more", "subPath": "more"},
            {"name": "data", "mountPath": "/own/", "subPath": "more"},
        ],
    )
    create_source(trainer, trainjob(script), its_runtime)
    assert only_trial(plugin, trainer, *QUICK, "--scratch", "/own")["value"] == 7
    assert sorted(path.name for path in data.rglob("*")) == ["more", "seed"]


def test_a_crash_ends_the_trial_though_its_container_restarts(plugin, trainer):
    create_source(trainer, trainjob('echo "torch.OutOfMemoryError: CUDA out of memory."; exit 1'), runtime())
    trial = only_trial(plugin, trainer, code=1)
    assert (trial["state"], trial["reason"]) == ("failed", "oom-gpu")
    assert trainer.items("pods") == []


def test_an_initializers_time_is_not_run_time_and_its_longer_names_fit(plugin, trainer):
    first = replicated_job("dataset-initializer", "dataset-initializer", command=["sleep", "6"])
    create_source(
        trainer, trainjob("echo hello"), runtime(first, replicated_job(after="dataset-initializer"))
    )
    trial = only_trial(plugin, trainer, "--env", "X=1", "--minimize", "duration", *ONCE, "--study", "s" * 60)
    assert trial["state"] == "complete" and trial["value"] < 5 and len(trial["job"]) == 33


def test_a_job_set_that_is_refused_shows_its_event(plugin, trainer):
    policy = {"successPolicy": {"operator": "All", "targetReplicatedJobs": ["nobody"]}}
    create_source(trainer, trainjob(SCORE), runtime(job_set=policy))
    trial = only_trial(plugin, trainer, code=1)
    assert trial["reason"] == "rejected" and "nobody" in trial["message"]


def test_a_job_that_gets_no_pods_says_why(plugin, trainer):
    trainer.kubectl("create", "quota", "cores", "--hard=limits.cpu=4")
    wait_until(lambda: trainer.items("quota")[0]["status"].get("used"))
    create_source(trainer, trainjob(SCORE), runtime())
    trial = only_trial(plugin, trainer, code=1)
    assert trial["reason"] == "quota" and "must specify limits.cpu" in trial["message"]


def test_a_files_runtime_comes_from_the_cluster_and_must_match_it(plugin, trainer):
    served = runtime(command=["python", "train.py", "--size=9"], resources={"limits": {"nvidia.com/gpu": 2}})
    plugin.write("job.yaml", trainjob(numNodes=3))
    tune = ["tune", "-f", "job.yaml", "--flag", "size=1,2", "--set", "gpu=1", "--dry-run", *trainer.flags]
    assert "TrainingRuntime 'torch', but the cluster has none" in plugin.run(*tune, code=2).stderr
    trainer.create(served)
    plan = plugin.run(*tune).stderr
    assert "Trainer 2.3" in plan and "3 pods, nvidia.com/gpu 6" in plan
    edited = plugin.json("export", "-f", "job.yaml", "--flag", "size=4", *trainer.flags)
    assert edited["spec"]["trainer"] == {"numNodes": 3, "command": ["python", "train.py", "--size=4"]}

    on_server = ["tune", "-f", "job.yaml", *QUICK, "--dry-run=server", *trainer.flags]
    plugin.write("job.yaml", served, trainjob())
    plugin.run(*on_server)
    plugin.write("job.yaml", runtime(), trainjob(SCORE))
    assert "differs" in plugin.run(*on_server, code=2).stderr
    assert trainer.items("trainjobs") == []


def test_the_example_role_is_enough_for_a_user_of_one_namespace(plugin, trainer):
    trainer.kubectl("create", "-f", ROOT / "examples/role-tune.yaml")
    trainer.kubectl("create", "rolebinding", "tuner", "--role=zentune", "--user=tuner")
    create_source(trainer, trainjob(SCORE), runtime())
    assert only_trial(plugin, trainer, *QUICK, "--as", "tuner")["value"] == 1
    job = trainjob(SCORE, spec={"runtimeRef": {"name": "shared"}})
    plugin.write("job.yaml", job)
    done = plugin.run("tune", "-f", "job.yaml", *QUICK, "--as", "tuner", *trainer.flags, code=2)
    assert re.search(r"ClusterTrainingRuntime\s+'shared'.*forbidden", done.stderr, re.S)
    assert "ClusterRole" in done.stderr and "role-tune.yaml" not in done.stderr


def test_watch_tunes_a_trainjob_when_a_rule_names_the_kind(plugin, trainer):
    job = trainjob(SCORE)
    config = {
        "variables": [{"name": "X", "type": "categorical", "choices": [3]}],
        "objective": {"name": "score", "direction": "minimize"},
    }
    job["metadata"]["annotations"] = {CONFIG_ANNOTATION: json.dumps(config)}
    trainer.create(runtime())
    wait_until(lambda: trainer.kubectl("create", "-f", "-", input=json.dumps(job), check=False))
    rule = {"job_filter": {"kinds": ["TrainJob"]}, "tuning_config": {"baseline": False, "confirm": 0}}
    rules = plugin.write("rules.yaml", {"tuning_rules": [rule]})
    summary = plugin.json("watch", "--config", rules, "--once", "--existing", *trainer.flags)
    assert summary["counts"]["finished"] == 1
    assert [trial["value"] for trial in plugin.json("show")["trials"]] == [3]


def test_the_example_is_accepted_by_the_cluster(plugin, trainer):
    text = re.sub(r"image: \S+", f"image: {IMAGE}", (ROOT / "examples/trainjob.yaml").read_text())
    trainer.kubectl("create", "-f", "-", input=text.rpartition("\n---\n")[0])
    plugin.write("job.yaml", text)
    assert plugin.json("tune", "-f", "job.yaml", "--dry-run=server", *trainer.flags)["kind"] == "TrainJob"


def test_a_file_in_an_annotation_reaches_the_pods_through_an_override(plugin, trainer):
    job = workload_for(trainjob('echo "$WRAPPED $NOTE"; cat /notes/note'), [runtime()])
    create_source(trainer, job.with_training_pods(add_file).manifest, runtime())
    result = plugin.json("tune", "trainjob/job", *QUICK, *trainer.flags)
    assert result["trials"][-1]["value"] == 7
    assert "1 $(HOME)" in plugin.run("logs", result["study"], "0").stdout
