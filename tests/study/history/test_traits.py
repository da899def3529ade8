"""Which jobs are the same job."""

import pytest

from kubectl_zentune.study.history.traits import traits_of
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import batch_job, job_set, job_set_entry, mpijob, pytorchjob, rayjob

COMMAND = (
    "torchrun --nproc_per_node 4 --rdzv-id night-1 /app/v1/train.py sft "
    "--model_name_or_path /models/llama-8b "
    "--data /data/2026-12-25/a.jsonl --output_dir out --run_name monday --seed 1 --max_len 2048 --bf16 "
    "--note at-20261225-0300 optim.lr=1e-4 --sizes 1 2"
)
GPUS = {"limits": {"nvidia.com/gpu": 4, "cpu": "8"}}
ENV = {
    "DATA": "s3://bucket/a",
    "NCCL_ALGO": "Ring",
    "HF_TOKEN": "first",
    "BUILD": "3fa9c1d",
    "WANDB_NAME": "a",
}


def traits(manifest, *references):
    return traits_of(workload_for(manifest, references).clone(), None)


def job(old="", new="", *, env=None, name="night-1", **more):
    assert old in COMMAND
    fields = {"image": "registry.test:5000/llm:2026-12-25", "resources": GPUS} | more
    return pytorchjob(COMMAND.replace(old, new, 1), name, env=ENV | (env or {}), **fields)


SAME = {
    "name": job(name="other"),
    "tag": job(image="registry.test:5000/llm:latest"),
    "digest": job(image="registry.test:5000/llm@sha256:" + "ab" * 32),
    "data": job("/data/2026-12-25/a.jsonl", "/mnt/new/b.jsonl"),
    "output": job("--output_dir out", "--output_dir /runs/$(date +%F)"),
    "script's folder": job("/app/v1/", "./"),
    "model's folder": job("/models/", "/mnt/2026/"),
    "run": job("monday --seed 1", "tuesday --seed 2"),
    "rendezvous": job("night-1", "night-2"),
    "date": job("20261225-0300", "2027-01-02T04:10:00Z"),
    "spelling": job("--max_len 2048 --bf16", "--bf16   --max_len=2048"),
    "number's spelling": job("1e-4", "0.0001"),
    "quantity": job(resources={"limits": {"cpu": "8000m", "nvidia.com/gpu": "4"}, "requests": {"cpu": 8}}),
    "variables": job(env={"DATA": "gs://b/c", "HF_TOKEN": "second", "BUILD": "77e0b2a", "WANDB_NAME": "b"}),
    "preparation": job("torchrun", "pip install -q wandb==0.19 && torchrun"),
}
OTHER = {
    "image": job(image="registry.test:5000/vision:2026-12-25"),
    "program": job("train.py", "train_dpo.py"),
    "positional": job(" sft ", " dpo "),
    "model": job("llama-8b", "llama-70b"),
    "setting": job("2048", "4096"),
    "switch": job(" --bf16", ""),
    "pair": job("1e-4", "2e-4"),
    "list": job("--sizes 1 2", "--sizes 1 3"),
    "variable": job(env={"NCCL_ALGO": "Tree"}),
    "processes": job("node 4", "node 2"),
    "replicas": job(workers=2),
    "gpus": job(resources={"limits": {"nvidia.com/gpu": 8, "cpu": "8"}}),
    "nodes": job(pod={"nodeSelector": {"gpu": "h100"}}),
}


@pytest.mark.parametrize("change", SAME)
def test_tags_dates_paths_and_spelling_are_set_aside(change):
    assert traits(SAME[change]) == traits(job())


@pytest.mark.parametrize("change", OTHER)
def test_program_settings_size_and_hardware_tell_jobs_apart(change):
    assert traits(OTHER[change]) != traits(job())


@pytest.mark.parametrize("setting", ["experiment=", "experiment=vision/", "run=", "--dataset org/"])
def test_a_setting_that_is_not_known_to_be_a_label_or_a_path_tells_jobs_apart(setting):
    assert traits(job("--bf16", f"{setting}resnet18")) != traits(job("--bf16", f"{setting}vit_huge"))


def mounted(command, name, **files):
    manifest = pytorchjob(
        command,
        volumeMounts=[{"name": "files", "mountPath": "/files"}],
        pod={"volumes": [{"name": "files", "configMap": {"name": name}}]},
    )
    data = {key.replace("_", "."): text for key, text in files.items()}
    return traits(
        manifest, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
    )


def test_mounted_code_and_config_files_count_by_what_they_hold():
    def of(name="a", code="train('/data/a', 8)", config="layers: 8\nout_dir: /a\n"):
        return mounted("python /files/t.py --config /files/c.yaml", name, t_py=code, c_yaml=config)

    assert of() == of("b", "train('/data/b', 8)", "out_dir: b  # new\nlayers: 8\n")
    assert of() != of(code="train('/data/a', 9)")
    assert of() != of(config="layers: 9\nout_dir: /a\n")


def test_a_script_with_no_program_is_known_by_its_text():
    def of(script):
        return traits(pytorchjob(script))

    assert of("ls /data/2026-01-01; sleep $((8/2))") == of("ls /other; sleep $((8/2))")
    assert of("ls /data; sleep $((8/2))") != of("ls /data; sleep $((8/4))")


@pytest.mark.parametrize(
    "make",
    [
        lambda script, name: batch_job(script, name, pods=2),
        lambda script, name: job_set(job_set_entry("node", script, pods=2), name=name),
        lambda script, name: mpijob(f"mpirun -np 2 {script}", name),
        rayjob,
    ],
)
def test_every_kind_is_known_again(make):
    first = traits(make("python train.py --size 1 --data /a", "one"))
    assert first == traits(make("python train.py --size 1 --data /b", "two"))
    assert first != traits(make("python train.py --size 2 --data /a", "one"))
