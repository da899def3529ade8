"""Every point of a preset, given to its framework's own parser.

transformers, TRL, accelerate and Lightning must be in the Python that has PyTorch. The others are tried if
ZENTUNE_TEST_FRAMEWORKS names a folder that has them, as `pip install --no-deps --target FOLDER` makes.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from kubectl_zentune.model.knob import settings_for
from kubectl_zentune.planning.presets.picking import pick_knobs
from tests.support.paths import TORCH_PYTHON
from tests.support.presets import baseline, job, points

pytestmark = pytest.mark.pytorch

PAIR = "--per_device_train_batch_size 2 --gradient_accumulation_steps 2"
RECIPE = "per_device_train_batch_size: 2\ngradient_accumulation_steps: 2\nuse_cpu: true\noutput_dir: out\n"
ACCELERATE = "compute_environment: LOCAL_MACHINE\ndistributed_type: FSDP\nnum_processes: 2\nfsdp_config:\n"
FSDP = "  fsdp_activation_checkpointing: true\n  fsdp_offload_params: true\n"
ZERO = {
    "train_micro_batch_size_per_gpu": 2,
    "gradient_accumulation_steps": 2,
    "train_batch_size": 4,
    "zero_optimization": {
        "stage": 3,
        "offload_optimizer": {"device": "cpu"},
        "offload_param": {"device": "cpu"},
        "overlap_comm": False,
    },
}
TITAN = (
    "[training]\nlocal_batch_size = 2\nglobal_batch_size = 16\n[parallelism]\ntensor_parallel_degree = 2\n"
    '[activation_checkpoint]\nmode = "full"'
)
MEGATRON = (
    "--num-layers 4 --hidden-size 64 --num-attention-heads 4 --seq-length 16 --max-position-embeddings 16 "
    "--micro-batch-size 1 --global-batch-size 8 --tensor-model-parallel-size 2 "
    "--pipeline-model-parallel-size 2 "
    "--recompute-granularity full --recompute-method uniform --recompute-num-layers 1"
)
AXOLOTL = (
    "base_model: m\nlearning_rate: 0.1\ndatasets: [{path: d, type: alpaca}]\nbf16: true\n"
    "micro_batch_size: 2\ngradient_accumulation_steps: 2\ngradient_checkpointing: true"
)
VERL = (
    "trainer.n_gpus_per_node=1 trainer.nnodes=1 actor_rollout_ref.actor.ppo_mini_batch_size=4 "
    "actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu=2 "
    "actor_rollout_ref.actor.fsdp_config.param_offload=True "
    "actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu=2"
)
# By parser: the command, its files, and its GPUs. On a CPU, transformers refuses TF32 whatever else is set.
JOBS = [
    ("transformers", f"python run_clm.py {PAIR} --use_cpu --gradient_checkpointing --output_dir out", {}, 0),
    (
        "transformers",
        f"python run_clm.py {PAIR} --use_cpu --bf16 --dataloader_prefetch_factor 2 "
        "--dataloader_num_workers 1",
        {},
        1,
    ),
    ("trl", "trl sft --config r.yaml", {"r.yaml": RECIPE + "bf16: false\nattn_implementation: eager"}, 0),
    ("trl", f"trl grpo {PAIR} --steps_per_generation 4 --use_cpu --gradient_checkpointing", {}, 0),
    ("trl", f"trl kto {PAIR} --use_cpu", {}, 0),
    (
        "accelerate",
        "accelerate launch --config_file a.yaml t.py",
        {"a.yaml": f"{ACCELERATE}{FSDP}  fsdp_version: 2\n  fsdp_reshard_after_forward: true"},
        2,
    ),
    ("accelerate", "accelerate launch --use_fsdp --fsdp_sharding_strategy FULL_SHARD t.py", {}, 2),
    (
        "lightning",
        "python main.py fit --config c.yaml",
        {
            "c.yaml": "trainer: {accumulate_grad_batches: 2, precision: 32-true}\n"
            "data: {batch_size: 2, num_workers: 0, persistent_workers: false}"
        },
        1,
    ),
    ("deepspeed", "deepspeed t.py --deepspeed_config ds.json", {"ds.json": json.dumps(ZERO)}, 1),
    ("torchtitan", "python -m torchtitan.train --job.config_file r.toml", {"r.toml": TITAN}, 4),
    ("megatron.training", f"python pretrain_gpt.py {MEGATRON}", {}, 8),
    ("llamafactory", "llamafactory-cli train r.yaml", {"r.yaml": RECIPE + "model_name_or_path: m"}, 0),
    ("axolotl", "axolotl train r.yaml", {"r.yaml": AXOLOTL}, 1),
    ("swift", f"swift sft {PAIR} --deepspeed zero3 --attn_impl eager", {}, 1),
    ("verl", f"python -m verl.trainer.main_ppo {VERL}", {}, 1),
]
PROGRAMS = ("python", "trl", "accelerate", "deepspeed", "llamafactory-cli", "axolotl", "swift")
# In place of each program, a function that prints its arguments.
STAND_INS = "".join(f'{name}() {{ printf "%s\\0" "$@"; }}\n' for name in PROGRAMS)


def commands_of(script, files, gpus, folder):
    """The words and the files that the program gets at each point."""
    workload = job(
        f"cd /\n{script}", cpu=1, gpus=gpus, files={f"/{name}": text for name, text in files.items()}
    )
    after = baseline(wait=0.2, workers=1) if "prefetch" in script else None
    chosen = pick_knobs(workload, None, ("batch", "precision"), after)
    assert any(not knob.name.isupper() for knob in chosen.knobs), script
    for point in points(chosen):
        tuned = workload.with_settings(settings_for(chosen.knobs, point))
        text = tuned.commands(None)[0].editor.container["command"][-1]
        text = STAND_INS + text.replace("cd /\n", "").replace("cat > /", "cat > ")
        words = subprocess.run(["bash", "-c", text], cwd=folder, capture_output=True, text=True, check=True)
        yield {
            "words": words.stdout.split("\0")[:-1],
            "files": {name: (folder / name).read_text() for name in files},
            "gpus": gpus,
        }


def test_no_point_of_a_preset_is_refused_by_its_framework(tmp_path):
    """One test, since importing the frameworks takes longer than all the parsing."""
    others = os.environ.get("ZENTUNE_TEST_FRAMEWORKS")
    jobs = (
        JOBS
        if others
        else [each for each in JOBS if each[0] in ("transformers", "trl", "accelerate", "lightning")]
    )
    commands = [
        {"parser": parser} | each for parser, *parts in jobs for each in commands_of(*parts, tmp_path)
    ]
    # Each parser must also refuse something, or this test could not fail.
    for parser in dict.fromkeys(each["parser"] for each in commands):
        sample = next(each for each in commands if each["parser"] == parser)
        wrong = {"ds.json": '{"train_batch_size": 3, "train_micro_batch_size_per_gpu": 2}'}
        words = (
            [*sample["words"][:-1], "--no-such=1"]
            if parser == "accelerate"
            else [*sample["words"], "--no-such=1"]
        )
        commands.append(sample | {"words": words, "files": sample["files"] | wrong, "is_wrong": True})
    done = subprocess.run(
        [TORCH_PYTHON, Path(__file__).with_name("parsers.py")],
        input=json.dumps(commands),
        env=os.environ | {"PYTHONPATH": others or "", "OMP_NUM_THREADS": "1"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    refusals = json.loads((tmp_path / "refusals.json").read_text())
    surprises = {
        (command["parser"], refusal)
        for command, refusal in zip(commands, refusals, strict=True)
        if bool(refusal) != ("is_wrong" in command)
    }
    assert surprises == set()
