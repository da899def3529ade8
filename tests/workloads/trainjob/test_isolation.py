"""A TrainJob's clones and trials: what they keep, and what they cannot harm."""

import json

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.pods.probe import FOLDER, add_probe
from kubectl_zentune.workloads.trials import safety_notes, trial_name
from tests.support.builders import IMAGE, replicated_job, runtime, trainjob
from tests.workloads.jobs import DATA, containers, env_of, pods, script_of, trial
from tests.workloads.trainjobs import RELEASES, mpi_runtime, override, patch, resolved

WRITES = "torchrun train.py --output_dir /data/out"
WORKSPACE = {
    "pod": {"volumes": [{"name": "initializer", "persistentVolumeClaim": {"claimName": "shared"}}]},
    "volumeMounts": [{"name": "initializer", "mountPath": "/workspace"}],
}


def mounts_of(container):
    return {
        mount["mountPath"]: (mount["name"], mount.get("readOnly", False))
        for mount in container["volumeMounts"]
    }


def with_helper(script, **fields):
    """A job whose runtime has an init container on the data volume."""
    helper = {"name": "helper", "image": IMAGE, "command": ["sh", "-c", script], **fields}
    pod = DATA["pod"] | {"initContainers": [helper | {"volumeMounts": DATA["volumeMounts"]}]}
    return resolved(trainjob(WRITES), runtime(**DATA | {"pod": pod}))


def with_initializer(**fields):
    first = replicated_job("dataset-initializer", "dataset-initializer", **fields)
    return runtime(first, replicated_job(after="dataset-initializer", **fields))


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("owner", ["runtime", "job"])
def test_a_volume_is_read_only_in_every_release_whoever_mounts_it(release, owner):
    mounted = DATA["pod"] | {"containers": [{"name": "node", "volumeMounts": DATA["volumeMounts"]}]}
    job = trainjob(WRITES, spec=patch(mounted, release) if owner == "job" else {})
    made = trial(resolved(job, runtime(**DATA) if owner == "runtime" else None, release))
    made.validate()
    assert mounts_of(containers(made)[0])["/data"] == ("data", True)
    assert script_of(made).endswith("/zentune-scratch/data/out")
    assert made.manifest["spec"].keys() == {"runtimeRef", "trainer", RELEASES[release]}
    assert ("terminationGracePeriodSeconds" in pods(made)[0]) == (release == "2.3")
    assert ("metadata" in made.pod_sets()[0].template) == (release != "2.0")


def test_no_override_mounts_a_volume_twice_since_the_crd_forbids_it():
    twice = [{"name": "data", "mountPath": f"/{part}", "subPath": part} for part in "abc"]
    made = trial(resolved(trainjob("python t.py"), runtime(pod=DATA["pod"], volumeMounts=twice)))
    assert mounts_of(containers(made)[0]) == {f"/{part}": ("data", True) for part in "abc"} | {
        "/zentune-scratch": ("zentune-scratch", False)
    }
    patches = made.manifest["spec"]["runtimePatches"]
    assert [str(each).count("mountPath") for each in patches] == [2, 1, 1]  # the first also has scratch
    assert len({each["manager"] for each in patches}) == 3


def test_an_mpi_jobs_workers_are_protected_too():
    base = mpi_runtime(as_node=True)
    mounted = DATA["pod"] | {"containers": [{"name": "node", "volumeMounts": DATA["volumeMounts"]}]}
    made = trial(resolved(trainjob("mpirun python t.py", spec=patch(mounted), numNodes=2), base))
    assert mounts_of(containers(made)[1])["/data"] == ("data", True)
    assert "'env'" not in str(made.manifest["spec"]["runtimePatches"])  # the webhook refuses it on `node`


def probed_mpi_trial(script, release="2.3"):
    mounted = DATA["pod"] | {"containers": [{"name": "node", "volumeMounts": DATA["volumeMounts"]}]}
    entries = [override(mounted, release, f"example.com/{name}") for name in ("a", "b")]
    entries[1] = json.loads(json.dumps(entries[1]).replace('"node"', '"launcher"', 1))
    job = trainjob(script, spec={RELEASES[release]: entries}, numNodes=2)
    made = trial(resolved(job, mpi_runtime(as_node=False), release))
    return made.with_training_pods(lambda pod: add_probe(pod, {}))


@pytest.mark.parametrize("release", ["2.1", "2.2", "2.3"])
def test_an_mpi_jobs_ranks_get_the_probe_the_trials_variables_and_its_output_folder(release):
    made = probed_mpi_trial("mpirun python t.py --output_dir /data/out", release)
    ranks = script_of(made).partition("mpirun")[2]
    for word in ("WANDB_MODE=disabled", "ZENITH_TUNE_TRIAL_ID=3", f"PYTHONUSERBASE={FOLDER}"):
        assert word in ranks
    assert ranks.endswith("python t.py --output_dir /zentune-scratch/data/out")
    worker = containers(made)[1]
    assert {FOLDER, "/zentune-scratch"} <= mounts_of(worker).keys()
    assert worker["command"] == ["/usr/sbin/sshd"] and made.starting_replicas() == ["launcher-0"]


def test_so_do_those_of_an_mpirun_that_is_not_seen():
    made = probed_mpi_trial("./run.sh")
    options = made.commands(None)[0].editor.inputs.files[env_of(made)["OMPI_MCA_mca_base_envar_file_prefix"]]
    assert {"-x WANDB_MODE", "-x PYTHONPATH", "-x ZENTUNE_PROBE"} <= set(options.splitlines())
    assert "shows no mpirun" in made.cautions()[0]


def test_a_helpers_mount_and_variables_are_protected_though_its_command_is_fixed():
    made = trial(with_helper("ls /data", env=[{"name": "OUTPUT_DIR", "value": "/data/o"}]))
    [helper] = pods(made)[0]["initContainers"]
    assert mounts_of(helper)["/data"] == ("data", True)
    assert helper["env"] == [{"name": "OUTPUT_DIR", "value": "/zentune-scratch/data/o"}]


@pytest.mark.parametrize(
    ("job", "option", "protection"),
    [
        (with_helper("mkdir -p /data/made"), "--writable data", {"writable": ("data",)}),
        (with_helper("mkdir -p /data/made"), "--scratch /data/made", {"scratch": ("/data/made",)}),
        (
            resolved(trainjob(), with_initializer(**WORKSPACE)),
            "--writable initializer",
            {"writable": ("initializer",)},
        ),
    ],
)
def test_a_write_that_cannot_be_moved_is_refused_and_the_named_option_lets_it_go_ahead(
    job, option, protection
):
    with pytest.raises(InputError, match=option):
        safety_notes(job, Protection())
    trial(job, **protection).validate()


def test_an_initializer_may_fill_a_claim_that_is_made_for_the_trial_alone():
    base = with_initializer(volumeMounts=WORKSPACE["volumeMounts"])
    claims = {
        "templates": [{"metadata": {"name": "initializer"}}],
        "retentionPolicy": {"whenDeleted": "Retain"},
    }
    base["spec"]["template"]["spec"]["volumeClaimPolicies"] = [claims]
    job = resolved(trainjob("python t.py"), base)
    assert "readOnly" not in str(trial(job).manifest)
    assert "leaves behind: initializer" in job.cautions()[0]


def test_torchtunes_output_gets_an_empty_folder_even_on_a_writable_volume():
    base = runtime(command=["tune", "run", "output_dir=/workspace/output"], **WORKSPACE)
    made = trial(resolved(trainjob(["tune", "run"]), base), writable=("initializer",))
    name, _ = mounts_of(containers(made)[0])["/workspace/output"]
    assert {"name": name, "emptyDir": {}} in pods(made)[0]["volumes"]
    assert made.manifest["spec"]["trainer"]["command"] == ["tune", "run"]


@pytest.mark.parametrize(
    ("job", "protection", "words"),
    [
        (resolved(trainjob()), {"priority_class": "low"}, "Leave --priority-class out"),
        (with_helper("nc job-node-0-0.job 1"), {}, "reach the source's pods"),
        (
            resolved(
                trainjob(),
                runtime(pod=DATA["pod"], volumeMounts=[DATA["volumeMounts"][0] | {"readOnly": True}]),
            ),
            {"scratch": ("/data",)},
            "cannot undo",
        ),
        (
            resolved(
                trainjob(spec={"runtimePatches": [override({}, manager=f"a.b/{n}") for n in range(16)]})
            ),
            {},
            "allows 16",
        ),
        (with_helper("aws s3 sync /data s3://bucket"), {}, "nothing can hold that back: aws to s3://bucket"),
    ],
)
def test_what_a_trainjob_cannot_say_is_refused(job, protection, words):
    with pytest.raises(InputError, match=words):
        trial(job, **protection)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (resolved(trainjob(), runtime(labels={"app": "serve"}), "2.0"), "may select trials too: app"),
    ],
)
def test_what_cannot_be_stopped_is_named_and_not_claimed(job, words):
    notes = safety_notes(job, Protection())
    assert words in notes.unprotected[0]
    assert not any("Uploads" in note or "labels" in note for note in notes.protected)


def test_a_label_of_the_runtime_that_a_service_might_select_gets_the_trials_name():
    made = trial(resolved(trainjob(), runtime(labels={"app": "serve", "team": "a"})))
    assert (
        made.pod_sets()[0].template["metadata"]["labels"].items() >= {"app": "study-3", "team": "a"}.items()
    )


@pytest.mark.parametrize("host", ["job-node-0-0.job", "train-service"])
def test_a_trial_meets_at_its_own_first_pod(host):
    made = trial(resolved(trainjob(), runtime(command=["sh", "-c", f"torchrun --master_addr={host} t.py"])))
    assert script_of(made) == "torchrun --master_addr=study-3-node-0-0.study-3 t.py"


def test_an_export_learns_its_own_name_at_run_time():
    trainer = resolved(trainjob(env={"HOST": "job-node-0-0.job"})).as_export()["spec"]["trainer"]
    assert [entry["name"] for entry in trainer["env"]] == ["TRAINJOB_NAME", "HOST"]
    assert trainer["env"][1]["value"] == "$(TRAINJOB_NAME)-node-0-0.$(TRAINJOB_NAME)"


@pytest.mark.parametrize(("env", "expected"), [(None, "1"), ({"PYTHONUNBUFFERED": "x"}, "x")])
def test_pythons_output_is_unbuffered(env, expected):
    assert env_of(trial(resolved(trainjob(env=env))))["PYTHONUNBUFFERED"] == expected


FLAVOR = {"nodeSelector": {"flavor": "spot"}}


@pytest.mark.parametrize(
    ("release", "kueues", "annotations"),
    [
        ("2.3", override(FLAVOR, manager="kueue.x-k8s.io/manager"), {}),
        ("2.1", override(FLAVOR, "2.1", metadata={"labels": {"kueue.x-k8s.io/podset": "node"}}), {}),
        ("2.0", override(FLAVOR, "2.0"), {"kueue.x-k8s.io/trainjob-override-idx": "1"}),
    ],
)
def test_a_clone_keeps_the_users_overrides_and_drops_kueues(release, kueues, annotations):
    own = override({"nodeSelector": {"disk": "ssd"}}, release)
    stamped = own | {"time": "2026-01-01T00:00:00Z"} if release == "2.3" else own
    served = {"suspend": True, "managedBy": "trainer.kubeflow.org/trainjob-controller"}
    live = trainjob(spec={RELEASES[release]: [stamped, kueues], **served})
    live["metadata"]["annotations"] = annotations
    assert resolved(live, release=release).clone().manifest == trainjob(spec={RELEASES[release]: [own]})


@pytest.mark.parametrize(
    ("base", "nodes", "length"), [(runtime(), 10, 48), (runtime(), 11, 47), (with_initializer(), 1, 33)]
)
def test_names_leave_room_for_the_longest_pod_name(base, nodes, length):
    job = resolved(trainjob(name="j" * 60, numNodes=nodes), base)
    assert len(trial_name(job, "s" * 63, "id", 1)) == length
    assert len(job.as_export()["metadata"]["generateName"]) == length - 5


def test_a_trial_has_no_empty_value_that_kueues_update_would_drop():
    job = resolved(trainjob("python t.py", env={"E": ""}, args=[]), runtime())
    made = trial(job.with_settings([Setting("env", "F", "")])).manifest["spec"]["trainer"]
    assert [entry for entry in made["env"] if entry["name"] in "EF"] == [{"name": "E"}, {"name": "F"}]
    assert "args" not in made
