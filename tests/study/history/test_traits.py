"""Which jobs are the same job."""

import pytest

from kubectl_zentune.study.history.traits import traits_of
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import (
    batch_job,
    job_set,
    job_set_entry,
    mpijob,
    pytorchjob,
    rayjob,
    replicated_job,
    runtime,
    trainjob,
)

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


def traits(manifest, *references, in_full=False):
    return traits_of(workload_for(manifest, references).clone(), None, in_full=in_full)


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


@pytest.mark.parametrize(
    "change", ["name", "tag", "digest", "run", "rendezvous", "date", "spelling", "quantity"]
)
def test_a_result_is_reused_across_what_is_known_not_to_matter(change):
    assert traits(SAME[change], in_full=True) == traits(job(), in_full=True)


def test_a_result_is_reused_on_the_next_night():
    def night(day, commit):
        env = {"HF_TOKEN": day, "BUILD": commit, "WANDB_NAME": day, "DATA": f"s3://bucket/2026-12-{day}"}
        manifest = job(
            "--output_dir out", f"--output_dir /runs/{day}", env=env, name=f"night-{day}", **files(day)
        )
        return traits(manifest, config_map(day, f"out_dir: /{day}\nlayers: 8\n"), in_full=True)

    assert night("25", "3fa9c1d") == night("26", "77e0b2a")


def files(name, **mount):
    volumes = [{"name": "files", "configMap": {"name": name}}]
    return {"volumeMounts": [{"name": "files", "mountPath": "/files", **mount}], "pod": {"volumes": volumes}}


def config_map(name, text):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"c.yaml": text}}


def on_claim(claim="models", namespace="team", **mount):
    volumes = [{"name": "model", "persistentVolumeClaim": {"claimName": claim}}]
    manifest = job(
        volumeMounts=[{"name": "model", "mountPath": "/models", **mount}], pod={"volumes": volumes}
    )
    manifest["metadata"]["namespace"] = namespace
    return [manifest]


def from_field(source, label=""):
    manifest = job()
    template = manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]
    template["spec"]["containers"][0]["env"].append({"name": "SIZE", "valueFrom": source})
    template["metadata"] = {"labels": {"size": label}}
    return [manifest]


def initialized(model):
    jobs = replicated_job("model-initializer", "model-initializer"), replicated_job()
    spec = {"initializer": {"model": {"storageUri": f"hf://org/{model}"}}}
    return [trainjob("python train.py", spec=spec), runtime(*jobs)]


def running(script):
    return lambda model: [pytorchjob(script.replace("@", model), model)]


WITH_A_MODEL = {
    "a model's parent folder": running("python train.py --model /models/@/final"),
    "a model's folder": running("python train.py --model_dir /models/@"),
    "a name like its pods'": running("python train.py --model org/@-chat-2"),
    "a checkpoint": running("python train.py --init_from /ckpt/@.pt"),
    "a config's folder": running("python train.py --config /recipes/@/sft.yaml"),
    "a config's folder by the run's name": running("RUN_NAME=@; python train.py /recipes/$RUN_NAME/a.yaml"),
    "a script's folder": running("python /app/@/train.py"),
    "the folder that it enters": running("cd /app/@ && python train.py"),
    "a download": running("hf download org/@ --local-dir /m && python train.py --model /m"),
    "a path in its code": running("python -c 'train(load(\"/models/@\"))'"),
    "its data": running("python train.py --data s3://bucket/@"),
    "a model's tag": running("MODEL_TAG=@ python train.py"),
    "a model's id": lambda model: running(f"python train.py --model {model.encode().hex()}")("job"),
    "an image's tag": lambda model: [job(image=f"llm:{model}")],
    "a working folder": lambda model: [job(workingDir=f"/app/{model}")],
    "a claim": on_claim,
    "a claim's namespace": lambda model: on_claim(namespace=model),
    "a subPath": lambda model: on_claim(subPath=model),
    "an init container": lambda model: [
        job(pod={"initContainers": [{"name": "fetch", "image": "hub", "args": ["get", model]}]})
    ],
    "a file that nothing names": lambda model: [job(**files("c")), config_map("c", f"model: {model}")],
    "a Secret's key": lambda model: from_field({"secretKeyRef": {"name": "sizes", "key": model}}),
    "a label that it reads": lambda model: from_field(
        {"fieldRef": {"fieldPath": "metadata.labels['size']"}}, model
    ),
    "an initializer": initialized,
    "Ray's runtime": lambda model: [
        rayjob("python train.py", spec={"runtimeEnvYAML": f"working_dir: s3://code/{model}.zip"})
    ],
}


@pytest.mark.parametrize("place", WITH_A_MODEL)
def test_no_result_is_reused_for_another_model_wherever_that_is_named(place):
    small, again, large = (
        traits(*WITH_A_MODEL[place](model), in_full=True) for model in ("llama-8b", "llama-8b", "llama-70b")
    )
    assert small == again != large
