from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.program import ProgramView
from kubectl_zentune.planning.knob_effects import learning_knobs

LEARNING = [
    "batch-size", "precision", "lr", "seq_len", "max_steps", "num-layers", "NUM_LAYERS",
    "hidden-size", "lora-r", "model", "model_name_or_path", "model.n_head", "num_experts",
]  # fmt: skip
SPEED_ONLY = [
    "num-workers", "OMP_NUM_THREADS", "eval_batch_size", "recompute-num-layers", "compile_model",
    "tensor-model-parallel-size", "num-layers-per-virtual-pipeline-stage", "model.use_flash_attention",
]  # fmt: skip


def test_only_knobs_that_may_change_what_is_learned_are_named():
    knobs = [parse_knob("arg", f"{name}=1,2") for name in LEARNING + SPEED_ONLY]
    assert learning_knobs(knobs, (), ProgramView("train.py")) == LEARNING
