import json
import re

import pytest

from kubectl_zentune.cli.group import zentune
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.planning.advice import plan_warnings
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import complete_presets, make_plan
from kubectl_zentune.planning.presets.picking import pick_knobs
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import mpijob, replicated_job, runtime
from tests.support.paths import SHARED, needs_corpus
from tests.support.presets import baseline, job, picked

SCRIPT = "python t.py --batch-size 2 --accum 4 --workers 0 --activation-checkpointing"
SPENDERS = {"batch-size", "accum", "activation-checkpointing"}


def plan_for(workload, **settings):
    return make_plan(workload, Settings(**settings), Hooks())


def test_a_job_that_waits_for_data_gets_workers_and_one_that_does_not_gets_none():
    workload = job(SCRIPT, cpu=2, gpus=1)
    assert picked(workload, after=baseline(wait=0.8))["workers"] == "0,2,4,8"
    assert picked(workload, after=baseline(wait=0.04))["workers"] == "0,2"
    assert picked(workload, after=baseline(wait=0.001)).keys() == SPENDERS


@pytest.mark.parametrize(
    ("workload", "used"),
    [
        (job(SCRIPT, gpus=1), lambda share: {"peak_gpu_memory": share * 1e9, "gpu_memory": 1e9}),
        (job(SCRIPT, more={"memory": "1G"}), lambda share: {"peak_memory": share * 1e9}),
    ],
)
def test_only_spare_memory_is_spent(workload, used):
    assert picked(workload, after=baseline(profile=used(0.5))).keys() >= SPENDERS
    assert not picked(workload, after=baseline(profile=used(0.95))).keys() & SPENDERS


def test_minor_variables_come_only_alone_and_the_plan_says_so():
    assert not [name for name in picked(job(SCRIPT, gpus=8, workers=2)) if name.isupper()]
    assert not any("Only variables" in note for note in pick_knobs(job(SCRIPT, gpus=1)).notes)
    assert any("Only variables" in note for note in pick_knobs(job("python t.py", gpus=1)).notes)


def test_a_launcher_without_a_gpu_does_not_make_a_job_one_for_cpus():
    manifest = mpijob("mpirun python t.py --workers 1", resources={"limits": {"nvidia.com/gpu": 1}})
    manifest["spec"]["mpiReplicaSpecs"]["Launcher"]["template"]["spec"]["containers"][0].pop(
        "resources", None
    )
    assert picked(workload_for(manifest)) == {"workers": "1,2,4,8"}


@pytest.mark.parametrize(("wait", "throttled"), [(0.0, 0.0), (0.6, 0.5)])
def test_a_job_with_more_workers_than_its_cores_can_serve_gets_fewer_too(wait, throttled):
    after = baseline(wait=wait, workers=4, options={"--workers": 4}, profile={"cpu_throttled": throttled})
    knobs = picked(job("python t.py", cpu=1), after=after)
    assert knobs["workers"].startswith("0,1,2,4") and "OMP_NUM_THREADS" in knobs


def test_threads_are_not_called_minor_where_the_job_is_throttled():
    for throttled in (0.0, 0.9):
        after = baseline(profile={"cpu_throttled": throttled})
        notes = pick_knobs(job("python t.py", cpu=1), baseline=after).notes
        assert any("Only variables" in note for note in notes) is not bool(throttled)


def test_a_throttled_job_gets_threads_although_it_has_a_gpu():
    after = baseline(profile={"bottleneck": "cpu-limit", "cpu_throttled": 0.9})
    assert picked(job(SCRIPT, cpu=2, gpus=1), after=after)["OMP_NUM_THREADS"] == "1,2"


@pytest.mark.parametrize(
    ("script", "after", "knob"),
    [
        ("python t.py", baseline(wait=0.3, options={"--num-workers": 0}), "num-workers"),
        ("python t.py", baseline(wait=0.3), "loader.num_workers"),
        ("python t.py --workers 8", baseline(wait=0.3), "loader.num_workers"),
        ("NUM_WORKERS=2 python t.py", baseline(wait=0.3, workers=2), "NUM_WORKERS"),
        ("NUM_WORKERS=2 python t.py", None, None),
        ("python t.py --workers 0", baseline(wait=0.9, loader={"is_stream": True}), None),
        (
            "python t.py",
            baseline(wait=0.9, loader={"is_stream": True, "shards_itself": True}),
            "loader.num_workers",
        ),
        ("python t.py --workers 0 --streaming", None, None),
    ],
)
def test_workers_are_tuned_where_the_loader_takes_them_from(script, after, knob):
    names = [name for name in picked(job(script, cpu=1), after=after) if "workers" in name.lower()]
    assert names == ([knob] if knob else [])


def test_of_several_programs_the_one_that_trains_is_tuned():
    workload = job(
        "python transfer.py --workers 9; python train.py --workers 0; python run.py --workers 1", gpus=1
    )
    plan = plan_for(workload)
    assert (plan.program, plan.present) == ("train.py", {"workers": 0})
    seen = complete_presets(plan, workload, baseline(program="run.py", workers=1, wait=0.3))
    assert (seen.program, seen.present) == ("run.py", {"workers": 1})
    assert "--program" in plan_for(job("python a.py --workers 1; python b.py", gpus=1)).presets.notes[0]


def test_a_users_constraint_outlives_the_second_stage():
    workload = job(SCRIPT, cpu=4)
    plan = plan_for(workload, constraints=["workers + OMP_NUM_THREADS <= 3"])
    completed = complete_presets(plan, workload, baseline())
    assert "workers + OMP_NUM_THREADS <= 3" in completed.constraints
    assert {knob.name: knob.space.texts for knob in completed.knobs}["workers"] == ("0",)


def test_a_preset_draws_the_warning_about_learning_only_with_leave():
    workload = job(SCRIPT, cpu=16, gpus=8, workers=2)
    assert plan_warnings(plan_for(workload), workload) == []
    (warning,) = plan_warnings(plan_for(workload, allow="batch"), workload)
    assert warning.startswith("batch-size, accum may change what the model learns")
    assert plan_warnings(plan_for(workload, allow="batch", guards=["loss <= baseline"]), workload) == []


@pytest.mark.parametrize("workload", [job("sleep 1"), job("OMP_NUM_THREADS=1 python t.py", cpu=1)])
def test_with_no_knob_in_the_manifest_only_a_study_that_cannot_look_further_is_refused(workload):
    assert plan_for(workload).knobs == ()
    assert make_plan(workload, Settings(probe=False), Hooks(), baseline_only=True).knobs == ()
    with pytest.raises(InputError, match=r"(?s)anything safe to tune.*--env"):
        plan_for(workload, probe=False)


# The corpus's GPU jobs whose manifests show a batch, workers, checkpointing, offload or a layout.
# The list is model-labelled.
SHOW_A_SETTING = {
    "ai-on-eks-esm1-hydra", "awsome-dsv3-bridge", "awsome-fsdp-llama", "deepops-roce", "do-eks-imagenet-wget",
    "doeks-mpi-imagenet", "esm2-bionemo-literal", "esm2-bionemo-template", "fms-sft-configmap", "gke-gemma",
    "hf-trl-full", "kai-mnist-args", "localzone-boto3-pip", "nemorl-jobset", "resnet18-master-init",
    "sdk-heredoc-sft", "sichek-merge-key", "trainjob-odh-mpirun-wrapper",
}  # fmt: skip


def filled_in(text):
    """As `envsubst` would, with 2 for a count."""
    counts = "NUM|COUNT|PER_|GPU|EFA|SIZE|STEPS|WORKERS|CPU|MEM"
    return re.sub(
        r"\$\{?([A-Z][A-Z_0-9]*)\}?", lambda found: "2" if re.search(counts, found[1]) else "x", text
    )


def with_runtime(text, kind, name):
    """A stand-in for the one in the cluster."""
    is_mpi = "mpi" in name
    jobs = [replicated_job("launcher"), replicated_job(step=None)] if is_mpi else []
    stand_in = runtime(*jobs, name=name, policy={"mpi": {"runLauncherAsNode": True}} if is_mpi else None)
    return f"{text}\n---\n{json.dumps(stand_in | {'kind': kind})}"


@needs_corpus
def test_most_of_the_corpus_gets_a_plan_and_most_settings_that_it_shows_are_tuned(
    capsys, monkeypatch, tmp_path
):
    def plan_of(text, tries=3):
        (tmp_path / "job.yaml").write_text(text)
        try:
            zentune(
                ["tune", "-f", str(tmp_path / "job.yaml"), "--dry-run", "--allow", "batch"],
                standalone_mode=False,
            )
        except InputError as refusal:
            assert refusal.hint
            missing = re.match(r"The job needs the (\w+Runtime) '(.*?)'", refusal.message)
            if tries and (missing or "envsubst" in refusal.hint):
                return plan_of(
                    with_runtime(text, *missing.groups()) if missing else filled_in(text), tries - 1
                )
            return None
        return " ".join(capsys.readouterr().err.split())

    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    plans = {path.stem: plan_of(path.read_text()) for path in sorted(SHARED.glob("corpus/*/*.yaml"))}
    refused = [name for name, plan in plans.items() if plan is None]
    missed = [
        name
        for name in SHOW_A_SETTING
        if "Why: " not in (plans[name] or "") or "Only variables" in plans[name]
    ]
    print(f"Of {len(plans)}, refused: {refused}. Of {len(SHOW_A_SETTING)}, missed: {missed}")
    assert len(refused) <= 0.1 * len(plans) and len(missed) <= 0.25 * len(SHOW_A_SETTING)
