import pytest

from kubectl_zentune.frameworks.meanings import meaning_of


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("micro-batch-size", "batch"),
        ("per_device_train_batch_size", "batch"),
        ("BATCH_SIZE", "batch"),
        ("actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu", "batch"),
        ("TP", "tensor"),
        ("model.tensor_model_parallel_size", "tensor"),
        ("parallelism.pipeline_parallel_degree", "pipeline"),
        ("cp_size", "context"),
        ("expert-model-parallel-size", "expert"),
        ("global_batch_size", None),
        ("eval.batch_size", None),
        ("per_device_eval_batch_size", None),
        ("virtual_pipeline_model_parallel_size", None),
        ("gradient_checkpointing", None),
        ("num_workers", None),
    ],
)
def test_a_size_is_known_by_its_name(name, role):
    meaning = meaning_of(name, [1, 2, 4])
    assert (meaning and meaning.role) == role


@pytest.mark.parametrize(
    ("name", "role", "least_first"),
    [
        ("gradient_checkpointing", "checkpointing", [False, True]),
        ("use-act-ckpt", "checkpointing", [0, 1]),
        ("recompute_granularity", "checkpointing", ["None", "selective", "full"]),
        ("disable_gradient_checkpointing", "checkpointing", ["true", "false"]),
        ("activation_checkpoint.mode", "checkpointing", ["none", "selective", "full"]),
        ("zero_stage", "sharding", [0, 1, 2, 3]),
        ("zero_optimization.stage", "sharding", [0, 1, 2, 3]),
        ("deepspeed", "sharding", ["zero1", "zero2", "zero3"]),
        ("zero_optimization.offload_param.device", "offload", ["none", "cpu"]),
        ("attn_implementation", "attention", ["eager", "sdpa", "flash_attention_2"]),
        ("precision", "precision", ["fp32", "tf32", "bf16-mixed"]),
        ("recompute", "checkpointing", ["none", "attention_only", "full"]),
        ("no-bias-gelu-fusion", "kernels", [True, False]),
        ("torch_compile", "compile", [False, True]),
        ("actor_rollout_ref.rollout.enforce_eager", "compile", [True, False]),
    ],
)
def test_values_are_put_in_the_order_of_their_effect(name, role, least_first):
    meaning = meaning_of(name, least_first[::-1])
    levels = [meaning.levels[value] for value in least_first]
    assert meaning.role == role
    assert levels == sorted(set(levels))


@pytest.mark.parametrize(
    ("name", "values"),
    [("checkpointing", [100, 500]), ("kernel", [3, 5]), ("batch_size", ["auto", 8]), ("tp", [2]), ("tp", [])],
)
def test_a_known_name_with_other_values_means_nothing(name, values):
    assert meaning_of(name, values) is None
