"""Gives commands to their frameworks' parsers. Run by `test_parsers.py`, with a Python that has them."""

import contextlib
import functools
import io
import json
import os
import sys
from pathlib import Path
from unittest import mock


@functools.cache
def trainer_parser():
    from transformers import HfArgumentParser, TrainingArguments

    return HfArgumentParser(TrainingArguments)


def transformers(words, _gpus):
    trainer_parser().parse_args_into_dataclasses(words[1:], look_for_args_file=False)


def trl(words, _gpus):
    from trl import GRPOConfig, KTOConfig, ModelConfig, SFTConfig, TrlParser

    config = {"sft": SFTConfig, "grpo": GRPOConfig, "kto": KTOConfig}[words[0]]
    TrlParser((config, ModelConfig)).parse_args_and_config(words[1:])


def accelerate(words, _gpus):
    from accelerate.commands.launch import _validate_launch_command, launch_command_parser
    from accelerate.utils import FullyShardedDataParallelPlugin, patch_environment
    from accelerate.utils.launch import prepare_multi_gpu_env

    arguments = _validate_launch_command(launch_command_parser().parse_args(words[1:]))[0]
    variables = {name: value for name, value in prepare_multi_gpu_env(arguments).items() if "FSDP" in name}
    with patch_environment(**variables):
        FullyShardedDataParallelPlugin(sync_module_states=False, cpu_ram_efficient_loading=False)


def lightning(words, _gpus):
    from lightning.pytorch import LightningDataModule
    from lightning.pytorch.cli import LightningCLI
    from lightning.pytorch.demos.boring_classes import BoringModel
    from torch.utils.data import DataLoader

    class Data(LightningDataModule):
        def __init__(self, batch_size: int, num_workers: int, persistent_workers: bool):
            super().__init__()
            DataLoader([0], batch_size, num_workers=num_workers, persistent_workers=persistent_workers)

    LightningCLI(BoringModel, Data, args=words[2:], run=False, seed_everything_default=False)


def deepspeed(words, _gpus):
    from deepspeed.runtime.config import DeepSpeedConfig

    DeepSpeedConfig(words[2])


def torchtitan(words, gpus):
    from torchtitan.config import ConfigManager
    from torchtitan.distributed import ParallelDims

    config = ConfigManager().parse_args(words[2:])
    sizes, training = config.parallelism, config.training
    dims = ParallelDims(1, sizes.data_parallel_shard_degree, 1, sizes.tensor_parallel_degree, 1, 1, 1, gpus)
    assert training.global_batch_size % (training.local_batch_size * dims.dp_shard) == 0


def megatron_training(words, gpus):
    from megatron.core.num_microbatches_calculator import ConstantNumMicroBatchesCalculator
    from megatron.training.arguments import core_transformer_config_from_args, parse_args, validate_args

    os.environ.update(WORLD_SIZE=str(gpus), CUDA_DEVICE_MAX_CONNECTIONS="1")
    sys.argv = words
    try:
        with mock.patch("megatron.training.arguments.get_device_arch_version", lambda: 9):  # an H100's
            arguments = validate_args(parse_args())
    finally:
        del os.environ["WORLD_SIZE"]
    core_transformer_config_from_args(arguments)
    sizes = arguments.global_batch_size, arguments.micro_batch_size, arguments.data_parallel_size
    ConstantNumMicroBatchesCalculator(*sizes, False, 1)


def llamafactory(words, _gpus):
    from llamafactory.hparams.parser import _parse_train_args

    sys.argv = words
    _parse_train_args()


def axolotl(words, _gpus):
    import yaml
    from axolotl.cli.main import train
    from axolotl.utils.schemas.config import AxolotlInputConfig

    context = train.make_context("train", words[1:])
    assert not context.args, context.args
    config = yaml.safe_load(Path(words[1]).read_text())
    given = {key: value for key, value in context.params.items() if value is not None}
    for key in given.keys() & AxolotlInputConfig.model_fields.keys():
        config[key] = yaml.safe_load(str(given[key]))
    AxolotlInputConfig(**config)


@functools.cache
def swift_parser():
    from swift.arguments import SftArguments
    from transformers import HfArgumentParser

    return HfArgumentParser(SftArguments)


def swift(words, _gpus):
    swift_parser().parse_args(words[1:])  # its dataclass would go on to load the model


def verl(words, _gpus):
    from hydra import compose, initialize_config_dir

    folder = next(path for path in (Path(each, "verl/trainer/config") for each in sys.path) if path.is_dir())
    with initialize_config_dir(str(folder), version_base=None):
        compose("_generated_ppo_trainer", words[2:])


def refusal(command):
    for name, text in command["files"].items():
        Path(name).write_text(text)
    printed = io.StringIO()
    try:
        with contextlib.redirect_stderr(printed):
            globals()[command["parser"].replace(".", "_")](command["words"], command["gpus"])
    except (Exception, SystemExit) as error:
        return f"{error!r} {printed.getvalue()[-200:]}"
    return None


if __name__ == "__main__":
    Path("refusals.json").write_text(json.dumps([refusal(command) for command in json.load(sys.stdin)]))
