import pytest

from kubectl_zentune.frameworks.table import override_of
from kubectl_zentune.isolation.outputs.paths import use_of
from kubectl_zentune.model.knob import Setting
from tests.support.presets import job

TITAN = "torchrun -m torchtitan.train --job.config_file a.toml"


@pytest.mark.parametrize(
    ("command", "key", "text", "expected"),
    [
        ("trl sft --config a.yaml", "max_length", "8", ("flag", "max_length", "8")),
        ("python -m trl.scripts.sft --config a.yaml", "bf16", "false", ("flag", "bf16", "false")),
        ("llamafactory-cli train a.yaml", "cutoff_len", "8", ("arg", "cutoff_len", "8")),
        ("axolotl train a.yaml", "micro_batch_size", "4", ("flag", "micro-batch-size", "4")),
        ("axolotl train a.yaml", "sample_packing", "false", ("switch", "no-sample-packing", "true")),
        ("axolotl train a.yaml", "torch_compile", "false", ("flag", "torch-compile", "false")),
        ("swift sft a.yaml", "attn_impl", "sdpa", ("flag", "attn_impl", "sdpa")),
        ("tune run full --config llama3/8B", "dataset.packed", "true", ("arg", "dataset.packed", "true")),
        (TITAN, "compile.enable", "false", ("switch", "compile.no-enable", "true")),
        ("CONFIG_FILE=a.toml ./run_train.sh", "training.steps", "2", ("flag", "training.steps", "2")),
        ("torchrun -m torchtitan.train --module m --config f", "training.steps", "2", None),
        ("python main.py fit --config a.yaml", "data.workers", "2", ("flag", "data.workers", "2")),
        ("python -m verl.trainer.main_ppo", "data.seed", "2", ("arg", "data.seed", "2")),
        ("python train.py --config-name big", "data.workers", "2", ("arg", "data.workers", "2")),
        ("python train.py --config a.yaml", "data.workers", "2", None),
    ],
)
def test_a_key_is_overridden_in_its_frameworks_own_syntax(command, key, text, expected):
    assert override_of(job(command).program_view(), key, text) == (expected and Setting(*expected))


def test_a_description_says_what_a_path_is_for_where_its_name_does_not():
    assert (use_of("trainer.default_local_dir"), use_of("checkpointer.checkpoint_dir")) == ("output", "input")
