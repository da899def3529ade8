import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.knobs.roles import role_of
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.planner import make_plan
from tests.support.presets import job


@pytest.mark.parametrize(
    ("kind", "target", "role"),
    [
        ("flag", "num-workers", "workers"),
        ("loader", "num_workers", "workers"),
        ("key", "run.yaml:data.workers_per_gpu", "workers"),
        ("env", "DATALOADER_WORKERS", "workers"),
        ("env", "NUM_WORKERS", "speed"),  # it may count pods
        ("key", "train_micro_batch_size_per_gpu", "micro-batch"),
        ("flag", "gradient_accumulation_steps", "accumulation"),
        ("env", "BATCH_SIZE", "batch"),
        ("flag", "eval_batch_size", "speed"),
        ("flag", "max_seq_len", "sequence"),
        ("field", "nproc", "devices"),
        ("field", "memory", "resources"),
        ("flag", "memory", "speed"),
        ("env", "OMP_NUM_THREADS", "threads"),
        ("flag", "lr", "maths"),
        ("flag", "recompute-num-layers", "speed"),
    ],
)
def test_a_named_knob_has_the_one_role_that_its_name_tells(kind, target, role):
    assert role_of(parse_knob(kind, f"{target}=1,2")) == role


def test_a_presets_knob_carries_a_role_that_its_name_does_not_tell():
    plan = make_plan(job("python t.py --micro_batch_size 4 --update_freq 4", gpus=1), Settings(), Hooks())
    roles = {knob.name: knob.role for knob in plan.knobs}
    assert roles == {"micro_batch_size": "micro-batch", "update_freq": "batch"}
    assert role_of(parse_knob("flag", "update_freq=1,2")) == "speed"
