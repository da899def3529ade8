"""What every kind of job promises."""

import copy
import re
from contextlib import suppress

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.abilities import Resizable, RunsLocally
from kubectl_zentune.workloads.base import WAIT_FOR_A_SCHEDULER
from kubectl_zentune.workloads.kinds import KINDS, kind_named
from kubectl_zentune.workloads.trials import as_trial, safety_notes, trial_name
from tests.commands.real_shell import RealShell
from tests.workloads.jobs import (
    ALL_MAKERS,
    DATA,
    IDENTITY,
    containers,
    env_of,
    pods,
    script_of,
    starters,
    trial,
    tuned,
)

SETTINGS = [
    Setting("env", "N", "7"),
    Setting("flag", "bs", "4"),
    Setting("switch", "amp", "true"),
    Setting("arg", "a.b", "c"),
    Setting("field", "cpu", "2"),
    Setting("field", "memory", "4Gi"),
    Setting("field", "gpu", "2"),
]
SIZES = [Setting("field", "nodes", "3"), Setting("field", "nproc", "2")]


def makers_of(ability):
    able = {kind: make for kind, make in ALL_MAKERS.items() if isinstance(make(), ability)}
    return pytest.mark.parametrize("make", able.values(), ids=able)


@pytest.fixture(params=ALL_MAKERS)
def make(request):
    return ALL_MAKERS[request.param]


def test_every_kind_is_under_this_contract():
    assert [type(make()) for make in ALL_MAKERS.values()] == list(KINDS)


def test_a_kind_is_found_by_the_words_that_kubectl_takes(make):
    kind = type(make())
    group = kind.resource.api_version.partition("/")[0]
    assert {kind_named(word) for word in (kind.resource.kind, f"{kind.resource.plural}.{group}")} == {kind}


def test_knobs_reach_the_program_on_every_replica(make, tmp_path):
    job, shell = (
        make("export N=1; torchrun train.py --bs 8 a.b=x | cat").with_settings(SETTINGS),
        RealShell(tmp_path),
    )
    calls = [shell.training(each) for each in starters(job)]
    assert {(call.env["N"], *call.arguments) for call in calls} == {("7", "--bs", "4", "a.b=c", "--amp")}
    assert [each["resources"]["limits"]["cpu"] for each in containers(job)] == [2] * len(pods(job))


@makers_of(Resizable)
def test_a_size_is_read_back_and_the_counts_in_the_command_follow(make):
    job = make("torchrun --nnodes 2 --nproc_per_node 1 train.py").with_settings(SIZES)
    job.validate()
    assert sum(each.replicas for each in job.computing_sets()) == 3
    assert script_of(job) == "torchrun --nnodes 3 --nproc_per_node 2 train.py"


@makers_of(Resizable)
@pytest.mark.parametrize("setting", SIZES, ids=lambda each: each.target)
def test_a_size_that_only_the_spec_holds_is_read_back(make, setting):
    test_a_setting_is_read_back_and_setting_it_again_changes_nothing(make, setting)


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda each: each.target)
def test_a_setting_is_read_back_and_setting_it_again_changes_nothing(make, setting):
    job = make().with_settings([setting])
    job.validate()
    assert {location.present for location in job.locate(setting.kind, setting.target)} == {setting.text}
    assert job.with_settings([setting]).manifest == job.manifest


def test_no_method_changes_the_source(make):
    job = make("torchrun train.py --output_dir /data/out", **copy.deepcopy(DATA))
    before = copy.deepcopy((job.manifest, job.references))
    job.with_settings(SETTINGS + SIZES if isinstance(job, Resizable) else SETTINGS)
    as_trial(job, IDENTITY, Protection(scratch=("/x",)))
    with suppress(InputError):  # not every kind can set a class
        as_trial(job, IDENTITY, Protection(priority_class="low"))
    safety_notes(job.clone(), Protection())
    job.as_export()
    assert (job.manifest, job.references) == before


def test_no_settings_change_nothing(make):
    assert make().with_settings([]).manifest == make().manifest


@pytest.mark.parametrize(("name", "instead"), [("WORLD_SIZE", "nodes"), ("PET_NPROC_PER_NODE", "nproc")])
def test_a_variable_that_the_operator_sets_is_refused_with_the_knob_to_use(make, name, instead):
    with pytest.raises(InputError, match=f"--set {instead}"):
        make().locate("env", name)


def test_a_clone_has_no_server_fields_owners_or_gitops_marks(make):
    job = make()
    live = job.metadata | {
        "uid": "1",
        "resourceVersion": "2",
        "finalizers": ["x"],
        "ownerReferences": [{"kind": "Workflow"}],
        "labels": {"team": "a", "app.kubernetes.io/instance": "app", "kustomize.toolkit.fluxcd.io/name": "f"},
        "annotations": {"argocd.argoproj.io/tracking-id": "t", "meta.helm.sh/release-name": "r"},
    }
    clone = job.with_manifest(job.manifest | {"metadata": live, "status": {"conditions": []}}).clone()
    assert clone.metadata == job.metadata | {"labels": {"team": "a"}}
    assert "status" not in clone.manifest


def test_a_trial_and_its_pods_carry_its_identity(make):
    made, labels = trial(make()), {"zentune/study-id": "a1b2", "zentune/trial": "3"}
    assert (made.name, made.metadata["namespace"]) == ("study-3", "team")
    assert made.metadata["annotations"]["zenith-tune/created-by"] == "PyTorchJobTuner"
    for metadata in (made.metadata, *(each.template["metadata"] for each in made.pod_sets())):
        assert labels.items() <= metadata["labels"].items()
    assert env_of(made)["ZENITH_TUNE_TRIAL_ID"] == "3"
    assert made.pod_selector().endswith("=study-3")
    made.validate()


def test_a_trial_reads_a_volume_and_writes_to_scratch(make):
    made = trial(make("torchrun train.py --model /data/m --output_dir /data/out", **copy.deepcopy(DATA)))
    for pod, container in zip(pods(made), containers(made), strict=True):
        mounts = {mount["mountPath"]: mount for mount in container["volumeMounts"]}
        assert mounts["/data"]["readOnly"] is True
        assert {"name": mounts["/zentune-scratch"]["name"], "emptyDir": {}} in pod["volumes"]
        assert script_of(made).endswith("--model /data/m --output_dir /zentune-scratch/data/out")


def test_a_trial_keeps_its_queue(make):
    job = make()
    metadata = job.metadata | {"labels": {"kueue.x-k8s.io/queue-name": "gpus"}}
    assert trial(job.with_manifest(job.manifest | {"metadata": metadata})).queue() == "gpus"


@pytest.mark.parametrize("study", ["a" * 63, "9 Odd_Name.", "学習", "x" * 40 + "-" * 30])
def test_trial_names_are_valid_and_distinct(make, study):
    job = tuned(make(), nodes=100) if isinstance(make(), Resizable) else make()
    names = [
        trial_name(job, study, id_, n, attempt) for id_ in "ab" for n in (1, 11, 1000) for attempt in (0, 1)
    ]
    assert len(set(names)) == len(names)
    for name in names:
        assert re.fullmatch(r"[a-z]([-a-z0-9]*[a-z0-9])?", name)
        assert len(f"{name}-{job.replica_names()[-1]}") <= 63


def test_an_export_lets_the_server_name_it(make):
    assert make().as_export()["metadata"] == {"generateName": "job-"}


@makers_of(RunsLocally)
def test_local_replicas_meet_on_loopback_in_rank_order(make):
    replicas = make().local_replicas(4000)
    assert [each.name for each in replicas] == make().replica_names()
    if "PET_NNODES" in make().controller_env():
        keys = ("PET_NODE_RANK", "PET_NNODES", "PET_MASTER_ADDR", "PET_MASTER_PORT")
        seen = [[each.operator_env[key] for key in keys] for each in replicas]
        assert seen == [["0", "2", "127.0.0.1", "4000"], ["1", "2", "127.0.0.1", "4000"]]
    else:
        assert [each.operator_env for each in replicas] == [{"JOB_COMPLETION_INDEX": each} for each in "01"]


@pytest.mark.parametrize("kind", ["MPIJob", "RayJob"])
def test_the_local_backend_says_which_kinds_it_cannot_run(kind):
    with pytest.raises(InputError, match=f"The local backend cannot run this {kind}"):
        ALL_MAKERS[kind]().local_replicas(1)


def test_training_is_over_once_all_have_exited_and_not_before_any(make):
    job = make()
    assert job.is_finished(frozenset(job.replica_names()))
    assert not job.is_finished(frozenset())
    assert job.state().phase == "active"
    assert job.replica_of({"metadata": {}}) is None


def test_needed_objects_name_the_claim(make):
    needed = make(**copy.deepcopy(DATA)).needed_objects()
    core = [each for each in needed if each.resource.api_version == "v1"]
    assert [(each.resource.kind, each.name) for each in core] == [("PersistentVolumeClaim", "claim")]


def test_the_program_view_shows_what_the_program_gets(make):
    view = make(
        "export A=1; torchrun --nproc_per_node=4 train.py --bs 8 --out $(pwd) ++k=v --amp"
    ).program_view()
    assert (view.name, view.env["A"], view.args) == ("train.py", "1", {"k": "v"})
    assert view.nproc == (4 if isinstance(make(), Resizable) else None)
    assert view.flags == {"bs": "8", "out": None, "amp": ""}


def test_a_command_that_cannot_be_read_is_named_as_unprotected(make):
    job = make("python 'train.py")
    assert job.program_view().name is None
    assert any("cannot be read" in note for note in safety_notes(job, Protection()).unprotected)


def test_every_kind_takes_a_deadline_and_keeps_a_shorter_one(make):
    limited = trial(make()).with_deadline(75).with_deadline(900)
    limits = set(map(int, re.findall(r"'activeDeadlineSeconds': (\d+)", str(limited.manifest))))
    assert limits - {75 + WAIT_FOR_A_SCHEDULER} == {75}


@pytest.mark.parametrize("kind", sorted(ALL_MAKERS.keys() - {"RayJob"}))  # whose status has no conditions
def test_a_finished_job_tells_its_run_time_by_its_conditions_where_it_has_no_times(kind):
    job = ALL_MAKERS[kind]()
    began = {"type": "Suspended", "status": "False", "lastTransitionTime": "2026-01-01T00:00:00Z"}
    ended = {"type": job.success_condition, "status": "True", "lastTransitionTime": "2026-01-01T00:10:00Z"}
    job = job.with_manifest(job.manifest | {"status": {"conditions": [began, ended]}})
    assert (job.state().phase, job.run_seconds()) == ("succeeded", 600)
