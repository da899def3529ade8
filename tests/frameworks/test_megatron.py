import pytest

from kubectl_zentune.planning.presets.picking import pick_knobs
from tests.support.presets import combinations, job, picked

TENSOR, PIPELINE = "tensor-model-parallel-size", "pipeline-model-parallel-size"
MEGATRON = (
    "torchrun --nproc-per-node 8 pretrain_gpt.py --num-layers 6 --hidden-size 1024 --num-attention-heads 12 "
    "--micro-batch-size 2 --global-batch-size 96"
)


def test_the_layout_divides_the_gpus_heads_layers_and_batch():
    workload = job(f"{MEGATRON} --{TENSOR} 2 --{PIPELINE} 2", gpus=8, workers=2)
    found = combinations(workload, f"{TENSOR} {PIPELINE} micro-batch-size")
    assert {(tensor, pipeline) for tensor, pipeline, _ in found} == {
        (t, p) for t in (1, 2, 4) for p in (1, 2)
    }
    assert all(96 % (micro * 16 // (tensor * pipeline)) == 0 for tensor, pipeline, micro in found)
    assert any("may not load" in caution for caution in pick_knobs(workload).cautions)


@pytest.mark.parametrize(
    ("flags", "sizes"),
    [
        (f"--{TENSOR} 4", "1,2,4"),
        (f"--{TENSOR} 2 --group-query-attention --num-query-groups 2", "1,2"),
        (f"--{TENSOR} 4 --sequence-parallel --tp-comm-overlap", "2,4"),
        (f"--{TENSOR} 4 --num-experts 8", None),
        (f"--{TENSOR} 2 --{PIPELINE} 2 --num-layers-per-virtual-pipeline-stage 1", None),
    ],
)
def test_a_tensor_size_that_megatron_refuses_is_not_offered(flags, sizes):
    assert picked(job(f"{MEGATRON} {flags}", gpus=8), "batch").get(TENSOR) == sizes


def test_experts_make_the_micro_batch_need_leave_and_a_ramp_fixes_it():
    experts = job(f"{MEGATRON} --num-experts 8", gpus=8)
    assert "micro-batch-size" not in picked(experts)
    assert picked(experts, "batch")["micro-batch-size"] == "1,2,3,4,6,12"
    assert "micro-batch-size" not in picked(job(f"{MEGATRON} --rampup-batch-size 16 16 100", gpus=8), "batch")


def test_full_recomputation_is_thinned_and_not_mixed_with_selective():
    full = f"{MEGATRON} --recompute-granularity full --recompute-method uniform --recompute-num-layers 1"
    found = combinations(job(full, gpus=8), "recompute-method recompute-num-layers")
    assert found == {("uniform", 1), ("block", 1), ("block", 2), ("block", 3)}
    assert "recompute-activations" not in picked(job(full, gpus=8))


def test_nemo_keeps_tensor_parallelism_unless_sequence_parallelism_is_seen_to_be_off():
    script = (
        "python run.py train.micro_batch_size=1 train.global_batch_size=8 model.tensor_model_parallel_size=4"
    )
    key = "model.tensor_model_parallel_size"
    assert picked(job(script, gpus=8))[key] == "2,4"
    assert picked(job(f"{script} model.sequence_parallel=false", gpus=8))[key] == "1,2,4"
