import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.planning.advice import plan_warnings
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.knob_effects import learning_knobs
from kubectl_zentune.planning.planner import make_plan
from tests.support.presets import job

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


KTO = "trl kto --per_device_train_batch_size 4 --gradient_accumulation_steps 2"
SPLIT = ["flag per_device_train_batch_size=4,8", "flag gradient_accumulation_steps=1,2"]
TITAN = {"/r.toml": "[training]\nlocal_batch_size = 2\nglobal_batch_size = 16"}


@pytest.mark.parametrize(
    ("workload", "knobs", "words"),
    [
        (job(KTO), SPLIT, "may change what the model learns"),
        (job(KTO.replace("kto", "sft")), SPLIT, None),
        (job("python t.py --config /r.toml", files=TITAN), ["key training.local_batch_size=2,4"], None),
        (job("swift sft --deepspeed zero3", gpus=2), ["flag deepspeed=zero2,zero3"], "may not load"),
    ],
)
def test_a_named_knob_draws_the_cautions_of_its_frameworks_description(workload, knobs, words):
    constraints = ["per_device_train_batch_size * gradient_accumulation_steps == 8"] if knobs == SPLIT else []
    settings = Settings(variables=[parse_knob(*knob.split()) for knob in knobs], constraints=constraints)
    warnings = plan_warnings(make_plan(workload, settings, Hooks()), workload)
    assert [words in warning for warning in warnings] == ([True] if words else [])
