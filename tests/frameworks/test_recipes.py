"""The frameworks whose presets are little more than a list of keys."""

import json

import pytest

from tests.support.presets import combinations, job, options, picked

TITAN = """
[training]
local_batch_size = 2
global_batch_size = 32
[parallelism]
tensor_parallel_degree = 2
[activation_checkpoint]
mode = "full"
"""
TORCHTUNE = (
    "batch_size: 2\ngradient_accumulation_steps: 2\nenable_activation_checkpointing: True\ncompile: False"
)
FSDP = (
    "distributed_type: FSDP\nfsdp_config:\n  fsdp_reshard_after_forward: true\n  fsdp_offload_params: false"
)
ZERO = {
    "train_micro_batch_size_per_gpu": 2,
    "gradient_accumulation_steps": 2,
    "train_batch_size": 32,
    "zero_optimization": {"stage": 3, "offload_optimizer": {"device": "cpu"}, "overlap_comm": True},
}
VERL = (
    "python -m verl.trainer.main_ppo trainer.n_gpus_per_node=8 trainer.nnodes=1 "
    "actor_rollout_ref.actor.ppo_mini_batch_size=64 actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=2 "
    "actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu=4 "
    "actor_rollout_ref.actor.fsdp_config.param_offload=True"
)


@pytest.mark.parametrize(
    ("script", "files", "expected"),
    [
        (
            "torchrun -m torchtitan.train --job.config_file /r.toml",
            {"/r.toml": TITAN},
            [
                "--key training.local_batch_size=1,2,4,8",
                "--key activation_checkpoint.mode=full,selective,none",
                "--key parallelism.tensor_parallel_degree=1,2",
                "--flag parallelism.fsdp_reshard_after_forward=default,never",
                "--switch compile.enable",
            ],
        ),
        (
            "tune run full_finetune_distributed --config /r.yaml",
            {"/r.yaml": TORCHTUNE},
            [
                "--key batch_size=1,2,4",
                "--key gradient_accumulation_steps=1,2,4",
                "--key enable_activation_checkpointing=true,false",
                "--key compile=false,true",
            ],
        ),
        (
            "accelerate launch --config_file /a.yaml t.py",
            {"/a.yaml": FSDP},
            ["--key fsdp_config.fsdp_reshard_after_forward=true,false"],
        ),
        (
            "accelerate launch --use_fsdp --fsdp_sharding_strategy FULL_SHARD t.py",
            None,
            ["--flag fsdp_sharding_strategy=FULL_SHARD,SHARD_GRAD_OP"],
        ),
        (
            "deepspeed t.py --deepspeed_config /ds.json",
            {"/ds.json": json.dumps(ZERO)},
            [
                "--key train_micro_batch_size_per_gpu=1,2,4",
                "--key gradient_accumulation_steps=1,2,4",
                "--key zero_optimization.offload_optimizer.device=cpu,none",
                "--key zero_optimization.stage=1,2,3",
            ],
        ),
        (
            VERL,
            None,
            [
                "--arg actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=1,2,4,8",
                "--arg actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu=2,4,8",
                "--arg actor_rollout_ref.model.enable_gradient_checkpointing=True,False",
                "--arg actor_rollout_ref.actor.fsdp_config.param_offload=True,False",
            ],
        ),
        (
            "python main.py fit --config /c.yaml",
            {"/c.yaml": "trainer: {strategy: deepspeed_stage_3}\ndata: {init_args: {num_workers: 1}}"},
            [
                "--key trainer.strategy=deepspeed_stage_3,deepspeed_stage_2",
                "--key data.init_args.num_workers=1,2",
            ],
        ),
    ],
)
def test_a_frameworks_speed_settings_are_found_where_they_are_written(script, files, expected):
    assert options(job(script, gpus=8, cpu=8, files=files)) == expected


def test_deepspeeds_total_is_kept_even_with_leave():
    workload = job("deepspeed t.py --deepspeed_config /ds.json", gpus=8, files={"/ds.json": json.dumps(ZERO)})
    pairs = combinations(workload, "train_micro_batch_size_per_gpu gradient_accumulation_steps", "batch")
    assert pairs == {(1, 4), (2, 2), (4, 1)}


def test_torchtune_keeps_checkpointing_under_offloading_and_one_pass_under_an_optimizer_in_backward():
    recipe = f"{TORCHTUNE}\nenable_activation_offloading: True\noptimizer_in_bwd: True"
    knobs = picked(job("tune run r --config /r.yaml", gpus=1, files={"/r.yaml": recipe}))
    assert knobs.keys() == {"enable_activation_offloading", "compile"}


def test_torchtitans_tensor_degree_is_left_alone_where_the_shards_are_counted_out():
    files = {"/r.toml": TITAN.replace("[parallelism]", "[parallelism]\ndata_parallel_shard_degree = 4")}
    knobs = picked(job("torchrun -m torchtitan.train --job.config_file /r.toml", gpus=8, files=files))
    assert "training.local_batch_size" in knobs and "parallelism.tensor_parallel_degree" not in knobs
