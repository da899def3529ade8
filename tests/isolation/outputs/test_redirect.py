"""Volumes are read-only in a trial, and what it is known to write goes to scratch."""

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.trials import safety_notes
from tests.workloads.jobs import DATA, config_map, containers, env_of, job, pods, script_of, trial


def mounts(made):
    return {mount["mountPath"]: mount for mount in containers(made)[0]["volumeMounts"]}


# `@` marks where the scratch folder appears in the trial.
@pytest.mark.parametrize(
    "script",
    [
        "python t.py --output_dir @/data/out --model_name_or_path /data/m --data-dir /data/d",
        "python t.py --save=@/data/c --load=@/data/c --save-interval 5 --tensorboard-dir @/data/tb",
        "python t.py --checkpoint-dir @/data/c --pretrained-checkpoint /data/p --init_ckpt /data/i",
        "python t.py --checkpoint-file /data/c.pt /data/imagenet",
        "python t.py --ckpt_path /data/start.pt --default_root_dir @/data/run",
        "python t.py --output_dir @/data --train_file /data/t.json --model /data/m",
        "python t.py --output_dir @/data/run --model_path /data/run/base --cache_dir /data/hf",
        "python t.py exp_manager.exp_dir=@/data/e ++hydra.run.dir=@/data/h model.data.dataset_path=/data/d",
        "tune run x checkpointer.checkpoint_dir=/data/m checkpointer.output_dir=@/data/o",
        "python t.py --output_dir /tmp/out --log-file /database/x --log_level info",
        'ROOT=/data; python t.py --out "@$ROOT/out" --data "$ROOT/d"',
        "python t.py --output_dir @/data/run-$(date +%s)",
        'ARGS="--output_dir @/data/o --data /data/d"; python t.py $ARGS',
        "mkdir -p @/data/logs && python t.py 2>&1 | tee -a @/data/logs/t.log",
        "rm -rf @/data/o; torchrun --log-dir @/data/l t.py --output_dir @/data/o > @/data/t.log",
        "cp /data/in /tmp/in; python train.py; cp -r /tmp/out @/data/final",
        "torchrun t.py --output_dir @/data/o; python eval.py --model @/data/o/last; ls @/data/o",
        "echo a: 1 > @/data/c.yaml; python t.py --config @/data/c.yaml",
        "export OUTPUT_DIR=@/data/o TMPDIR=@/data/t DATA_DIR=/data/d; python t.py --out $OUTPUT_DIR",
        "export WORK_DIR=/data/w; cd $WORK_DIR; python t.py --log_config /data/log.yaml",
        "[ -f @/data/o/done ] || python t.py --output_dir @/data/o",
        'if [[ -d "@/data/o/last" && -f /data/x ]]; then R=--resume; fi; python t.py --save @/data/o $R',
        "LAST=$(ls -t @/data/o | head -1); python t.py --output_dir @/data/o --resume $LAST",
        "test -f /data/o/base/w.pt && python t.py --output_dir @/data/o --model /data/o/base",
        "python t.py --checkpoint_path /data/c --log_dir @/data/l --saved_model /data/m",
        "python /data/code/t.py --num_outputs 3 --log_every 10",
    ],
)
def test_outputs_move_and_inputs_stay(script):
    assert script_of(trial(job(script.replace("@", ""), **DATA))) == script.replace("@", "/zentune-scratch")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("cd /data/run && python t.py --output_dir out", "--output_dir /zentune-scratch/data/run/out"),
        ("python t.py --output_dir s3://bucket/run", "--output_dir /zentune-scratch/output-dir"),
        ("python t.py --output_dir $FROM_IMAGE", "--output_dir /zentune-scratch/output-dir"),
        ("python t.py --save_steps $FROM_IMAGE", "--save_steps $FROM_IMAGE"),
        ("export RESULTS_DIR=/data/r; python t.py --model $RESULTS_DIR/base", "--model /data/r/base"),
    ],
)
def test_relative_remote_and_unknown_outputs_move(before, after):
    assert script_of(trial(job(before, **DATA))).endswith(after)


@pytest.mark.parametrize("writable", [(), ("data",)])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("mv -f /data/last.pt /data/o/a", "cp -Rp -f /data/last.pt @/data/o/a"),
        ("/bin/mv $FROM_IMAGE /data/o", "cp -Rp $FROM_IMAGE @/data/o"),
        ("mv -f /data/o/a /data/o/b", "mv -f @/data/o/a @/data/o/b"),
        ("mv /tmp/a /tmp/b", "mv /tmp/a /tmp/b"),
    ],
)
def test_no_real_file_is_moved_into_scratch_and_lost(before, after, writable):
    made = trial(job(f"python t.py --output_dir /data/o; {before}", **DATA), writable=writable)
    assert script_of(made).partition("; ")[2] == after.replace("@", "/zentune-scratch")


def test_warm_caches_stay_and_those_of_native_writers_move():
    env = env_of(trial(job(env={"HF_HOME": "/data/hf", "CHECKPOINT_DIR": "/data/c"}, **DATA)))
    assert (env["HF_HOME"], env["CHECKPOINT_DIR"]) == ("/data/hf", "/zentune-scratch/data/c")
    assert "HF_DATASETS_CACHE" not in env
    assert env["HF_XET_CACHE"].startswith("/zentune-scratch/")


def test_an_output_from_a_config_map_is_overridden():
    made = job(
        references=[config_map("c", OUTPUT_DIR="/data/o")], envFrom=[{"configMapRef": {"name": "c"}}], **DATA
    )
    assert env_of(trial(made))["OUTPUT_DIR"] == "/zentune-scratch/data/o"


@pytest.mark.parametrize(
    ("script", "folders"),
    [
        ("python t.py --output_dir /data/a/b | tee /data/logs/t.log", {"data/a/b", "data/logs"}),
        ("mkdir /data/a/b; python t.py --output_dir /data/a/b", {"data/a"}),
        ("python t.py --save-path /data/a/model.pt", {"data/a"}),
        ("python t.py --output_dir /data/a/run-$RANK", {"data/a"}),
    ],
)
def test_folders_exist_in_scratch_as_they_did_on_the_volume(script, folders):
    assert {each.get("subPath") for each in mounts(trial(job(script, **DATA))).values()} - {None} == folders


@pytest.mark.parametrize(
    ("source", "path", "is_read_only"),
    [
        ({"nfs": {"path": "/"}}, "/v", True),
        ({"csi": {"driver": "d"}}, "/v", True),
        ({"cephfs": {}}, "/v", True),
        ({"hostPath": {"path": "/mnt"}}, "/v", True),
        ({"hostPath": {"path": "/dev/shm"}}, "/dev/shm", False),
        ({"emptyDir": {}}, "/v", False),
        ({"ephemeral": {}}, "/v", False),
        ({}, "/v", False),
    ],
)
def test_a_volume_that_outlives_the_pod_is_read_only_in_every_container(source, path, is_read_only):
    mounted = [{"name": "v", "mountPath": path}]
    pod = {"volumes": [{"name": "v", **source}], "initContainers": [{"name": "i", "volumeMounts": mounted}]}
    [made] = pods(trial(job(pod=pod, volumeMounts=mounted)))
    states = [
        each["volumeMounts"][0].get("readOnly", False) for each in made["initContainers"] + made["containers"]
    ]
    assert states == [is_read_only] * 2


@pytest.mark.parametrize("name", ["data", "claim"])
def test_a_writable_volume_still_keeps_the_checkpoint_from_trials(name):
    made = trial(job("python t.py --output_dir /data/o > /data/log", **DATA), writable=(name,))
    assert "readOnly" not in mounts(made)["/data"]
    assert script_of(made) == "python t.py --output_dir /zentune-scratch/data/o > /data/log"


@pytest.mark.parametrize("path", ["/data/hidden", "/data", "/elsewhere"])
def test_scratch_is_an_empty_folder_at_its_path(path):
    made = trial(job(**DATA), scratch=(path,))
    assert {"name": mounts(made)[path]["name"], "emptyDir": {}} in pods(made)[0]["volumes"]
    assert "readOnly" not in mounts(made)[path]


def test_scratch_that_the_command_names_needs_no_folder_on_the_volume():
    made = trial(job("python t.py --stuff /data/new", **DATA), scratch=("/data/new/",))
    assert script_of(made) == "python t.py --stuff /zentune-scratch/data/new"
    assert "/data/new" not in mounts(made)


@pytest.mark.parametrize(
    ("protection", "cause"),
    [({"writable": ("dta",)}, "Did you mean 'data'"), ({"scratch": ("out",)}, "absolute path")],
)
def test_a_wrong_protection_option_is_refused(protection, cause):
    with pytest.raises(InputError, match=cause):
        safety_notes(job(**DATA), Protection(**protection))


def test_the_plan_says_what_is_protected_and_what_is_not():
    notes = safety_notes(job("python t.py --output_dir /data/o --resume /data/last.pt", **DATA), Protection())
    assert "Read-only volumes: data." in notes.protected
    assert any("--output_dir /data/o" in note for note in notes.protected)
    assert any("--resume /data/last.pt" in note for note in notes.unprotected)
