import json

import pytest

from kubectl_zentune.model.knob import settings_for
from kubectl_zentune.planning.presets.picking import pick_knobs
from tests.support.presets import baseline, combinations, job, options, picked, points

SIZE, STEPS = "per_device_train_batch_size", "gradient_accumulation_steps"
PAIR = f"--{SIZE} 4 --{STEPS} 3"


def trainer(flags=None, **more):
    arguments = {SIZE: 4, STEPS: 3, "bf16": True, "gradient_checkpointing": False} | more.pop("trainer", {})
    flags = {f"--{name}": str(value).lower() for name, value in arguments.items()} if flags is None else flags
    return baseline(framework="transformers", trainer=arguments, options=flags, **more)


def test_the_split_keeps_its_product():
    pairs = combinations(job(f"python t.py {PAIR}", gpus=1), f"{SIZE} {STEPS}")
    assert pairs == {(2, 6), (4, 3), (6, 2), (12, 1)}


def test_an_accumulation_counts_only_once_it_is_seen():
    workload = job(f"trl sft --config /in/the/image.yaml --{SIZE} 4", cpu=1)
    assert SIZE not in picked(workload)
    assert combinations(workload, f"{SIZE} {STEPS}", after=trainer()) == {(4, 3), (6, 2), (12, 1)}


def test_a_flag_beats_the_recipe_as_a_factor():
    files = {"/r.yaml": f"{SIZE}: 2\n{STEPS}: 8"}
    pairs = combinations(job(f"trl sft --config /r.yaml --{SIZE} 4", files=files), f"{SIZE} {STEPS}")
    assert {size * steps for size, steps in pairs} == {32}


def test_a_flag_is_added_only_where_the_program_is_known_to_have_it():
    workload = job(f"python t.py {PAIR}", cpu=1)
    assert "dataloader_num_workers" not in picked(workload)
    assert "dataloader_num_workers" in picked(job(f"python run_clm.py {PAIR}", cpu=1))
    assert "dataloader_num_workers" in picked(
        workload, after=trainer({"--dataloader_num_workers": 0}, wait=0.5)
    )
    assert "loader.num_workers" in picked(workload, after=trainer(wait=0.5))


def test_trls_bare_checkpointing_flag_is_given_false_since_its_default_is_true():
    assert "--flag gradient_checkpointing=true,false" in options(job("trl sft --gradient_checkpointing"))


def test_the_new_name_for_checkpointing_is_tuned_where_both_are_set():
    knobs = picked(job("trl sft --gradient_checkpointing true --activation_checkpointing true"))
    assert "activation_checkpointing" in knobs and "gradient_checkpointing" not in knobs


def test_grpo_keeps_its_generation_batch():
    workload = job(f"trl grpo --{SIZE} 4 --{STEPS} 4 --steps_per_generation 2", gpus=1)
    triples = combinations(workload, f"{SIZE} {STEPS} steps_per_generation", "batch")
    assert triples == {(2, 8, 4), (4, 4, 2), (8, 2, 1)}


@pytest.mark.parametrize(
    ("script", "after"),
    [
        (f"trl kto {PAIR}", None),
        (f"llamafactory-cli train --stage kto {PAIR}", None),
        (f"trl kto {PAIR}", trainer()),
    ],
)
def test_a_loss_that_depends_on_the_pass_needs_leave(script, after):
    workload = job(script, gpus=1)
    assert SIZE not in picked(workload, after=after) and SIZE in picked(workload, "batch", after=after)
    assert f"--allow batch would add {SIZE}, {STEPS}." in pick_knobs(workload, baseline=after).notes


def deepspeed(steps):
    return {"/ds.json": json.dumps({STEPS: steps, "zero_optimization": {"stage": 3}})}


@pytest.mark.parametrize(
    ("script", "files", "is_tuned"),
    [
        (f"python t.py {PAIR} --deepspeed /ds.json", deepspeed("auto"), True),
        (f"python t.py {PAIR} --deepspeed /ds.json", deepspeed(3), False),
        (f"python t.py {PAIR} --deepspeed /ds.json", None, False),
        (f"accelerate launch --config_file /a.yaml t.py {PAIR}", None, False),
        (f"accelerate launch --config_file /a.yaml t.py {PAIR}", {"/a.yaml": "distributed_type: FSDP"}, True),
        (
            f"accelerate launch --config_file /a.yaml t.py {PAIR}",
            {"/a.yaml": f"distributed_type: DEEPSPEED\ndeepspeed_config:\n  {STEPS}: 3"},
            False,
        ),
        (f"python t.py {PAIR} --auto_find_batch_size", None, False),
    ],
)
def test_the_split_is_left_alone_where_a_config_may_repeat_it(script, files, is_tuned):
    assert (SIZE in picked(job(script, gpus=1, files=files), "batch")) is is_tuned


@pytest.mark.parametrize(
    ("variables", "is_tuned"), [({}, True), ({"ACCELERATE_USE_DEEPSPEED": "true"}, False)]
)
def test_the_probe_tells_whether_an_unread_accelerate_config_starts_deepspeed(variables, is_tuned):
    workload = job(f"accelerate launch --config_file /a.yaml t.py {PAIR}", gpus=1)
    assert (SIZE in picked(workload, after=trainer(variables=variables))) is is_tuned


def test_kernels_are_offered_only_where_they_are_installed():
    flags = {"--attn_implementation": None, "--use_liger_kernel": "false", "--torch_compile": "false"}
    workload, names = job("trl sft", gpus=1), {"attn_implementation", "use_liger_kernel", "torch_compile"}
    assert not names & picked(workload, after=trainer(flags)).keys()
    knobs = picked(workload, after=trainer(flags, installed=("flash_attn", "liger_kernel", "triton")))
    assert names <= knobs.keys() and knobs["attn_implementation"] == "sdpa,flash_attention_2"


@pytest.mark.parametrize(
    ("gpu", "installed", "kernels"),
    [
        ("NVIDIA H100 80GB HBM3", ("flash_attn", "flash_attn_interface"), "2,flash_attention_3"),
        ("NVIDIA GH200 480GB", ("flash_attn_interface",), "3"),
        ("NVIDIA A100-SXM4-80GB", ("flash_attn", "flash_attn_interface"), "2"),
        ("AMD Instinct MI300X", ("flash_attn",), "2"),
    ],
)
def test_each_flash_attention_is_offered_on_the_gpus_that_run_it(gpu, installed, kernels):
    seen = trainer({"--attn_implementation": None}, gpu=gpu, installed=installed)
    assert picked(job("trl sft"), after=seen)["attn_implementation"] == f"sdpa,flash_attention_{kernels}"


def test_amds_gpus_get_bf16_and_no_tf32():
    knobs = picked(job("python run_clm.py --output_dir /o", more={"amd.com/gpu": 1}), "precision")
    assert "bf16" in knobs and "tf32" not in knobs


def test_compiling_a_job_in_fp32_needs_leave_since_the_trainer_then_turns_on_tf32():
    workload = job("python run_clm.py --output_dir /o", gpus=1)
    assert not {"torch_compile", "bf16", "tf32"} & picked(workload).keys()
    assert {"torch_compile", "bf16", "tf32"} <= picked(workload, "precision").keys()
    assert "torch_compile" in picked(job("python run_clm.py --bf16", gpus=1))
    assert "bf16" not in picked(job("python run_clm.py --fp16", gpus=1), "precision")


def test_no_point_has_a_prefetch_factor_without_workers():
    flags = {"--dataloader_num_workers": 0, "--dataloader_prefetch_factor": None}
    workload = job("python run_clm.py --dataloader_num_workers 0", gpus=1)
    pairs = combinations(
        workload, "dataloader_num_workers dataloader_prefetch_factor", after=trainer(flags, wait=0.3)
    )
    assert min(pairs) == (2, 2)


@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("llamafactory-cli train /r.yaml", "disable_gradient_checkpointing=true dataloader_num_workers=2"),
        ("swift sft /r.yaml", "--gradient_checkpointing false --dataloader_num_workers 2"),
        ("axolotl train /r.yaml", "--gradient-checkpointing false --dataloader-num-workers 2"),
    ],
)
def test_a_recipe_in_the_image_is_overridden_in_its_frameworks_syntax(script, ending):
    workload = job(script, cpu=1, env={"OMP_NUM_THREADS": "1"})
    chosen = pick_knobs(workload)
    tuned = workload.with_settings(settings_for(chosen.knobs, list(points(chosen))[-1]))
    assert tuned.program_view().text.replace("=", " ").endswith(ending.replace("=", " "))
    assert bool(tuned.program_view().args) is ("=" in ending)


@pytest.mark.parametrize("flag", ["--fsdp", "--cpu_offload", "--fsdp_reshard_after_forward"])
def test_a_way_to_save_memory_that_the_job_leaves_unset_is_no_knob(flag):
    after = trainer({flag: None})
    assert flag[2:] not in picked(job("python run_clm.py --output_dir /o", gpus=2), after=after)


def test_the_sharding_that_a_job_asks_for_is_a_knob():
    workload = job("python run_clm.py --fsdp full_shard", gpus=2)
    assert picked(workload, after=trainer({"--fsdp": "full_shard"}))["fsdp"] == "full_shard,shard_grad_op"
