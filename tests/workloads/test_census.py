"""Public manifests of all kinds: each gets the right program, pods and GPUs, or the true reason."""

import pytest

from tests.support.paths import SHARED, needs_corpus

CENSUS = SHARED / "corpus/census"
PLANS = {
    "accplat-maxtext-grpo": ("/train.sh", 8),
    "aks-llm": ("a variable that trials add, by way of spec.runtimeEnvYAML", 1),
    "awsome-dsv3-bridge": ("Worker: 2 x", 16),
    "awsome-fsdp-llama": ("Worker: 2 x", 16),
    "awsome-nemo-rl": ("/shared/scripts/rayjob_entrypoint.sh", 16),
    "awsome-qlora-ds": ("Master: 1 x", 8),
    "doeks-mpi-imagenet": ("in front of /app/imagenet.py, after mpirun", 2),
    "gke-axolotl": ("X=1,2 a variable that trials add", 1),
    "gke-gemma": ("X=1,2 a variable that trials add", 8),
    "gke-ray-mnist": ("small-group: 4 x cpu 4", 0),
    "hf-trl-full": ("--output_dir /data/gemma-2b-SFT", 4),
    "jobset-resnet": ("workers: 4 x", 0),
    "kuberay-resnet": ("gpu-group: 4 x", 4),
    "mpiop-horovod": ("in front of /examples/tensorflow_mnist.py, after mpirun", 0),
    "nemorl-jobset": ("driver: an assignment in front of examples/run_sft.py", 16),
    "zeus-dp": ("Master: 1 x", 0),
}
REASONS = {
    "deepops-roce": "The MPIJob of kubeflow.org/v1",
    "tpu-llama70b": "Several containers of slice-job have accelerators",
}

pytestmark = needs_corpus


def said(plugin, name, code=0):
    done = plugin.run("tune", "-f", CENSUS / f"{name}.yaml", "--env", "X=1,2", "--dry-run=client", code=code)
    return " ".join(done.stderr.split())


def test_every_file_is_here():
    assert {path.stem for path in CENSUS.glob("*.yaml")} == PLANS.keys() | REASONS.keys()


@pytest.mark.parametrize("name", PLANS)
def test_the_plan_has_the_knobs_place_and_the_gpus(plugin, name):
    (words, gpus), plan = PLANS[name], said(plugin, name)
    assert words in plan
    assert f"on {gpus or 'no'} GPU" in plan


@pytest.mark.parametrize("name", REASONS)
def test_the_others_get_their_reason(plugin, name):
    assert REASONS[name] in said(plugin, name, code=2)
