import itertools

import pytest

from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.constraint import Constraint
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.planning.advice import plan_warnings
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import make_plan
from kubectl_zentune.planning.presets.picking import pick_knobs
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob
from tests.support.paths import SHARED, needs_corpus

TRAINER = "python train.py --per_device_train_batch_size 4 --do_train --logging_steps 1 --output_dir /tmp/o"
MEGATRON = (
    "torchrun --nproc-per-node 8 pretrain_gpt.py --num-layers 24 --hidden-size 1024 --num-attention-heads 16 "
    "--micro-batch-size 2 --global-batch-size 96 --tensor-model-parallel-size 2"
)


def job(script, *, cpu=None, gpus=None, more=None, **fields):
    limits = {"cpu": cpu, "nvidia.com/gpu": gpus, **(more or {})}
    resources = {"limits": {name: amount for name, amount in limits.items() if amount}}
    return workload_for(pytorchjob(script, resources=resources, **fields))


def picked(workload, **inputs):
    """Each knob's values, by its name."""
    return {knob.name: ",".join(knob.space.texts) for knob in pick_knobs(workload, **inputs).knobs}


def script_file(text):
    return [{"kind": "ConfigMap", "data": {"train.py": text}}]


@pytest.mark.parametrize(
    ("script", "cpu", "knobs"),
    [
        ("python train.py", "1", {"OMP_NUM_THREADS": "1"}),
        ("python train.py", "5500m", {"OMP_NUM_THREADS": "1,2,4,6"}),
        ("torchrun --nproc-per-node 4 train.py", "8", {"OMP_NUM_THREADS": "1,2"}),
        ("MKL_NUM_THREADS=16 python train.py", "2", {"MKL_NUM_THREADS": "1,2,16"}),
        (
            "python t.py --workers=3 --lr 1 --batch-size 8",
            "1",
            {"OMP_NUM_THREADS": "1", "workers": "0,1,2,3"},
        ),
        (
            "python t.py --num-workers 2 --prefetch-factor 2 --eval-num-workers 2",
            "1",
            {"OMP_NUM_THREADS": "1", "num-workers": "1,2", "prefetch-factor": "2,4,8"},
        ),
    ],
)
def test_any_job_gets_threads_from_its_limit_and_the_loader_flags_that_it_has(script, cpu, knobs):
    assert picked(job(script, cpu=cpu)) == knobs


def test_a_loader_flag_is_found_where_the_image_names_the_program():
    assert picked(job([], args=["--num-workers", "8"])) == {"num-workers": "0,1,2,4,8"}


def test_the_allocator_keeps_the_jobs_other_settings():
    knobs = pick_knobs(
        job("python t.py", gpus=1, env={"PYTORCH_CUDA_ALLOC_CONF": "max_split_size_mb:64"})
    ).knobs
    assert all(text.startswith("max_split_size_mb:64") for text in knobs[-1].space.texts)
    assert "max_split_size_mb:64,expandable_segments:True" in knobs[-1].space.texts


@pytest.mark.parametrize(
    ("workload", "log", "names"),
    [
        (job("python t.py", gpus=8), "", ""),
        (job("python t.py --backend gloo", gpus=1, workers=2), "", ""),
        (job("python t.py", gpus=8, workers=2), "", "BUFFSIZE SOCKET_NTHREADS NSOCKS_PERTHREAD"),
        (
            job("python t.py", gpus=8, workers=2),
            "NCCL INFO Using network IB",
            "BUFFSIZE IB_QPS_PER_CONNECTION",
        ),
        (job("python t.py", gpus=8, workers=2, more={"rdma/ib": 1}), "", "BUFFSIZE IB_QPS_PER_CONNECTION"),
        (job("python t.py", gpus=8, workers=2, more={"vpc.amazonaws.com/efa": 4}), "", "BUFFSIZE"),
    ],
)
def test_nccl_settings_suit_the_network_between_nodes(workload, log, names):
    assert [name[5:] for name in picked(workload, log=log) if name.startswith("NCCL_")] == names.split()


def test_the_trainers_batch_split_keeps_its_product():
    chosen = pick_knobs(job(f"{TRAINER} --gradient_accumulation_steps 3", cpu=2, gpus=1))
    spaces = {knob.name: knob.space.values for knob in chosen.knobs}
    assert {"dataloader_pin_memory", "dataloader_prefetch_factor"} < spaces.keys()
    assert 0 not in spaces["dataloader_num_workers"]
    names = ["per_device_train_batch_size", "gradient_accumulation_steps"]
    (constraint,) = map(Constraint, chosen.constraints)
    pairs = itertools.product(*(spaces[name] for name in names))
    allowed = [pair for pair in pairs if constraint.holds(dict(zip(names, pair, strict=True)))]
    assert allowed == [(1, 12), (2, 6), (3, 4), (4, 3), (6, 2), (12, 1)]


@pytest.mark.parametrize(
    ("script", "inputs", "adds"),
    [
        (TRAINER, {}, True),
        ("python run_clm.py --output_dir /tmp/o", {}, True),
        ("python train.py", {"documents": script_file("HfArgumentParser((Data, TrainingArguments))")}, True),
        (
            "python train.py --output_dir o",
            {"log": "Training/evaluation parameters TrainingArguments("},
            True,
        ),
        (TRAINER, {"documents": script_file("argparse.ArgumentParser()")}, False),
        (TRAINER.replace("train.py", "run_clm_no_trainer.py"), {}, False),
        ("python train.py --per_device_train_batch_size 4", {}, False),
    ],
)
def test_a_flag_is_added_only_for_a_program_that_parses_training_arguments(script, inputs, adds):
    assert (picked(job(script, cpu=1), **inputs).keys() != {"OMP_NUM_THREADS"}) is adds


@pytest.mark.parametrize(
    "script",
    [
        f"{TRAINER} --deepspeed ds.json",
        f"{TRAINER} --gradient_accumulation_steps $(cat steps)",
        "python t.py --micro-batch-size 2",
        f"{MEGATRON} --rampup-batch-size 16 16 100",
    ],
)
def test_a_batch_is_left_alone_where_the_total_cannot_be_kept(script):
    assert not [name for name in picked(job(script, cpu=16)) if "batch" in name or "accum" in name]


def test_megatrons_micro_batch_divides_each_copys_share_of_the_global_batch():
    knobs = picked(job(MEGATRON, gpus=8, workers=2))
    assert knobs["micro-batch-size"] == "1,2,3,4,6,12"
    assert knobs["recompute-activations"] == "false,true"


def test_full_recomputation_is_thinned_and_not_mixed_with_selective():
    full = f"{MEGATRON} --recompute-granularity full --recompute-method uniform --recompute-num-layers 1"
    knobs = picked(job(full, gpus=8))
    assert (knobs["recompute-method"], knobs["recompute-num-layers"]) == ("uniform,block", "1,2,4,8,24")
    assert "recompute-activations" not in knobs


def test_a_hydra_program_gets_only_the_loader_keys_that_it_has():
    script = "python t.py +model.train_ds.num_workers=2 val_ds.num_workers=2 data.pin_memory=True lr=1"
    knobs = pick_knobs(job(script, cpu=2, gpus=1)).knobs
    assert [format_knob(knob) for knob in knobs if knob.kind != "env"] == [
        "--arg model.train_ds.num_workers=1,2,4",
        "--arg data.pin_memory=True,False",
    ]


@pytest.mark.parametrize("script", [f"{TRAINER} --bf16 --learning_rate 1e-4", f"{MEGATRON} --lr 0.1 --bf16"])
def test_a_preset_never_draws_the_warning_about_learning(script):
    workload = job(script, cpu=16, gpus=8, workers=2)
    assert plan_warnings(make_plan(workload, Settings(), Hooks()), workload) == []


@pytest.mark.parametrize("workload", [job("sleep 1"), job("OMP_NUM_THREADS=1 python t.py", cpu=1)])
def test_with_nothing_safe_the_error_shows_how_to_name_a_knob(workload):
    with pytest.raises(InputError, match=r"(?s)anything safe to tune.*--env"):
        pick_knobs(workload)


@needs_corpus
@pytest.mark.parametrize("path", sorted(SHARED.glob("corpus/manifests/*.yaml")), ids=lambda path: path.stem)
def test_each_corpus_manifest_gets_a_plan_or_a_reason(path, capsys, monkeypatch, tmp_path):
    from kubectl_zentune.cli.main import zentune

    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    try:
        zentune(["tune", "-f", str(path), "--dry-run"], standalone_mode=False)
    except InputError as refusal:
        assert refusal.hint
    else:
        plan = capsys.readouterr().err
        assert "Why: " in plan and "  kubectl zentune tune " in plan
        assert "may change what the model learns" not in plan
