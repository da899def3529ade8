"""A trial stays out of the source's rendezvous, Services and experiment tracking."""

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.trials import safety_notes
from tests.commands.real_shell import RealShell
from tests.workloads.jobs import config_map, containers, env_of, job, pods, script_of, trial


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("--master_addr=job-master-0", "--master_addr=study-3-master-0"),
        (
            "--rdzv-endpoint job-worker-0.old.svc.cluster.local:29400",
            "--rdzv-endpoint study-3-worker-0.team.svc.cluster.local:29400",
        ),
        ("--master_addr ${A:-job-master-0}", "--master_addr ${A:-study-3-master-0}"),
        ("--master_addr my-service", "--master_addr study-3-master-0"),
        (
            "--rdzv_backend c10d --rdzv_endpoint 10.0.0.7:1",
            "--rdzv_backend c10d --rdzv_endpoint study-3-master-0:1",
        ),
        (
            "--rdzv_backend etcd --rdzv_endpoint etcd:2379 --rdzv_id 7",
            "--rdzv_backend etcd --rdzv_endpoint etcd:2379 --rdzv_id study-3",
        ),
        ("--master_addr $MASTER_ADDR", None),
        ("--master_addr localhost", None),
    ],
)
def test_the_rendezvous_is_the_trials_own(before, after):
    assert script_of(trial(job(f"torchrun {before} t.py", master=True))) == f"torchrun {after or before} t.py"


def test_only_addresses_follow_the_name():
    env = {
        "PEERS": "job-worker-0,job-worker-$i,tcp://job-master-0:1",
        "SAME": "job /runs/job-master-0 my-job-master-0 job-master-data",
    }
    claim = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "job-master-0"}}]}
    made = trial(job(env=env, image="job:1", pod=claim))
    assert env_of(made)["PEERS"] == "study-3-worker-0,study-3-worker-$i,tcp://study-3-master-0:1"
    assert env_of(made)["SAME"] == env["SAME"]
    assert (containers(made)[0]["image"], made.needed_objects()[0].name) == ("job:1", "job-master-0")


@pytest.mark.parametrize(
    ("policy", "host"),
    [
        ({"rdzvHost": "job-worker-0"}, "study-3-worker-0"),
        ({"rdzvHost": "my-service"}, None),
        ({"rdzvHost": "etcd", "rdzvBackend": "etcd"}, "etcd"),
    ],
)
def test_an_elastic_trial_has_its_own_host_or_id(policy, host):
    made = trial(job(spec={"elasticPolicy": policy})).manifest["spec"]["elasticPolicy"]
    assert (made.get("rdzvHost"), made["rdzvId"]) == (host, "study-3")


@pytest.mark.parametrize("references", [[config_map("c", MASTER_ADDR="job-worker-0")], []])
def test_an_address_from_a_config_map_is_overridden(references):
    made = job(
        "torchrun --master_addr $MASTER_ADDR t.py", references, envFrom=[{"configMapRef": {"name": "c"}}]
    )
    assert env_of(trial(made))["MASTER_ADDR"] == "study-3-worker-0"


def test_a_mounted_script_that_names_the_sources_pods_is_changed_or_else_refused():
    def running(script):
        return job(
            "bash /s/run",
            [config_map("c", run=script)],
            pod={"volumes": [{"name": "s", "configMap": {"name": "c"}}]},
            volumeMounts=[{"name": "s", "mountPath": "/s"}],
        )

    script = "torchrun --master_addr job-worker-0 t.py"
    assert [each.name for each in running(script).wanted_references()] == ["c"]
    [command] = trial(running(script)).commands(None)
    assert command.editor.inputs.files == {"/s/run": "torchrun --master_addr study-3-worker-0 t.py"}
    with pytest.raises(InputError, match="would join the source's rendezvous"):
        trial(running(f"{script}\n#{'x' * 200_000}"))


def labelled(labels, references=(), **fields):
    made = job(references=references, **fields)
    made.pod_sets()[0].template["metadata"] = {"labels": labels}
    return made


@pytest.mark.parametrize("selector", [{"app": "bert"}, {"group": "job-a"}, {"tier": "gpu", "team": "job"}])
def test_no_service_of_the_source_selects_a_trial(selector):
    source = labelled(
        {"team": "job", "policy": "on", **selector}, [{"kind": "Service", "spec": {"selector": selector}}]
    )
    assert "Service" in {each.resource.kind for each in source.wanted_references()}
    labels = trial(source).pod_sets()[0].template["metadata"]["labels"]
    assert not selector.items() <= labels.items()
    assert (labels["team"], labels["policy"]) == ("job", "on")


def test_affinity_follows_a_changed_label_and_a_pod_group_is_left():
    rules = [{"labelSelector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["bert"]}]}}]
    made = trial(
        labelled(
            {"app": "bert", "scheduling.x-k8s.io/pod-group": "g"}, pod={"topologySpreadConstraints": rules}
        )
    )
    assert pods(made)[0]["topologySpreadConstraints"][0]["labelSelector"]["matchExpressions"][0][
        "values"
    ] == ["study-3"]
    assert "scheduling.x-k8s.io/pod-group" not in made.pod_sets()[0].template["metadata"]["labels"]


def test_trackers_are_off_even_where_the_script_turns_them_on(tmp_path):
    made = trial(
        job("export WANDB_MODE=online; python train.py", env={"MLFLOW_TRACKING_URI": "http://tracker"})
    )
    env = RealShell(tmp_path).training(containers(made)[0]).env
    # MLflow's server is still read, and the fence holds back the rest.
    assert (env["WANDB_MODE"], env["MLFLOW_TRACKING_URI"]) == ("disabled", "http://tracker")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("python t.py; curl -sT m https://h/m", "python t.py; true curl -sT m https://h/m"),
        ("python t.py && aws s3 sync /out s3://b/o", "python t.py && true aws s3 sync /out s3://b/o"),
        ("python t.py; gsutil -m rm -r gs://b/o", "python t.py; true gsutil -m rm -r gs://b/o"),
        ("python t.py; huggingface-cli upload a/b .", "python t.py; true huggingface-cli upload a/b ."),
        ("aws s3 cp s3://b/data /tmp; python t.py", None),
        ("aws s3 cp s3://b/data /tmp --endpoint-url https://minio; python t.py", None),
        ("aws --endpoint-url https://minio s3 sync s3://b/data /tmp; python t.py", None),
        ("git -C d -c a=b push o; python t.py", "true git -C d -c a=b push o; python t.py"),
        ("git --no-pager lfs push o; python t.py", "true git --no-pager lfs push o; python t.py"),
        ("python t.py; az -o none storage blob upload", "python t.py; true az -o none storage blob upload"),
        ("python t.py; python -m wandb sync .", "python t.py; true python -m wandb sync ."),
        ("python t.py; aws s3 cp -r o s3://b --acl x", "python t.py; true aws s3 cp -r o s3://b --acl x"),
        ("python t.py; aws s3 sync /out $DEST", "python t.py; true aws s3 sync /out $DEST"),
        ("git -C d commit -m push; git stash push; python t.py", None),
        ("aws s3 cp --region eu s3://b/data /tmp; python t.py", None),
    ],
)
def test_uploads_are_off_and_downloads_stay(before, after):
    assert script_of(trial(job(before))) == (after or before)


@pytest.mark.parametrize("hidden", ["trap 'git push' EXIT", "out=$(git push)", "ls | xargs git push"])
def test_an_upload_that_stays_is_never_called_off(hidden):
    notes = safety_notes(job(f"{hidden}\npython t.py\ngit push"), Protection())
    assert "git push" not in str(notes.protected)
    assert "Could not be turned off: git push." in notes.unprotected
