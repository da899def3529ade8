import os
import subprocess

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from tests.support.recipes import RECIPE, files_of, recipe_job

TUNED = RECIPE.replace("workers: 0", "workers: 4")


def tuned(job, target="data.workers", text="4", kind="key"):
    return job.with_settings([Setting(kind, target, text)])


def script_of(job):
    return job.commands(None)[0].editor.container["command"][-1]


@pytest.mark.parametrize(
    ("script", "fields"),
    [
        ("python t.py --config /cfg/a.yaml", {}),
        ("python t.py --config=/cfg/a.yaml", {}),
        ("torchrun t.py /cfg/a.yaml", {}),
        ("cd /cfg && python t.py recipe=./a.yaml", {}),
        ("python t.py -c cfg/a.yaml", {}),
        ("python t.py --config-path /cfg --config-name a", {}),
        ("python t.py", {"env": {"RECIPE": "/cfg/a.yaml"}}),
        ("accelerate launch --config_file /cfg/a.yaml t.py", {}),
        ("cp /cfg/a.yaml /tmp && python t.py /tmp/a.yaml", {}),
    ],
)
def test_a_file_is_found_however_it_is_named(script, fields):
    job = recipe_job(script, master=True, **fields)
    assert [values["data.workers"] for values in job.program_view().files.values()] == ["0"]
    assert [each.present for each in job.locate("key", "data.workers")] == ["0", "0"]
    after = tuned(job)
    assert (files_of(after), after.manifest) == ({"/cfg/a.yaml": TUNED}, job.manifest)
    assert files_of(job) == {"/cfg/a.yaml": RECIPE}


def test_a_key_that_is_a_whole_section_draws_a_caution():
    (location,) = recipe_job("python t.py --config /cfg/a.yaml").locate("key", "data")
    assert "whole section" in location.caution and "such as data." in location.caution


def test_a_file_that_another_names_is_found_and_data_is_not():
    files = {"a.yaml": "deepspeed: /cfg/ds.json\ntrain_file: /data/t.json\n", "ds.json": '{"stage": 2}'}
    job = recipe_job("python t.py /cfg/a.yaml --base /app/b.yaml --stage 1", files)
    assert job.program_view().unread_files == ("/app/b.yaml",)
    assert files_of(tuned(job, "stage", "3"))["/cfg/ds.json"] == '{"stage": 3}'


@pytest.mark.parametrize(
    "writes",
    [
        "cat > a.yaml <<END\nw: 0\nid: $ID\nEND",
        "cat <<'END' | tee a.yaml >/dev/null\nw: 0\nid: 7\nEND",
        "cat <<-END > ./a.yaml\n\tw: $ID\n\tid: $ID\n\tEND",
        "if true; then cat > a.yaml <<END\nw: 0\nid: 7\nEND\nelse cat > a.yaml <<END\nw: 1\nEND\nfi",
    ],
)
def test_the_shell_writes_the_tuned_heredoc(writes, tmp_path):
    job = tuned(recipe_job(f"{writes}\npython t.py a.yaml", env={"ID": "7"}), "w")
    script = f"python() {{ cat $2; }}\n{script_of(job)}"
    env = os.environ | {"ID": "7"}
    assert subprocess.check_output(["bash", "-c", script], cwd=tmp_path, env=env) == b"w: 4\nid: 7\n"


@pytest.mark.parametrize(
    ("words", "text", "edited", "in_file"),
    [
        ("/cfg/a.yaml --w 2", "4", "/cfg/a.yaml --w 4", "1"),
        ("/cfg/a.yaml w=2", "4", "/cfg/a.yaml w=4", "1"),
        ("--w 2 -c /cfg/a.yaml", "4", "--w 4 -c /cfg/a.yaml", "4"),
        ("/cfg/a.yaml --w", "false", "/cfg/a.yaml", "false"),
        ("/cfg/a.yaml --no_w", "true", "/cfg/a.yaml", "true"),
        ("--deepspeed /cfg/a.yaml --w 2", "4", "--deepspeed /cfg/a.yaml --w 2", "4"),
    ],
)
def test_an_argument_that_overrides_the_key_is_not_left_to_undo_it(words, text, edited, in_file):
    job = tuned(recipe_job(f"python t.py {words}", {"a.yaml": "w: 1"}), "w", text)
    assert (script_of(job), files_of(job)["/cfg/a.yaml"]) == (f"python t.py {edited}", f"w: {in_file}")
    assert job.locate("key", "w")[0].present == text


@pytest.mark.parametrize(
    ("script", "added"),
    [
        ("trl sft --config /app/a.yaml", "--workers 4"),
        ("llamafactory-cli train /data/a.yaml", "workers=4"),
        ("tune run full_finetune --config llama3/8B_full", "workers=4"),
    ],
)
def test_a_file_that_cannot_be_read_is_overridden_as_its_framework_does_it(script, added):
    assert script_of(tuned(recipe_job(script), "workers")) == f"{script} {added}"


def test_a_named_file_gains_a_key_and_settles_a_tie():
    job = recipe_job("python t.py /cfg/a.yaml /cfg/b.toml", {"a.yaml": "w: 1\n", "b.toml": "w = 1\n"})
    after = tuned(tuned(job, "b.toml:w"), "a.yaml:new.v")
    assert files_of(after) == {"/cfg/a.yaml": "w: 1\nnew:\n  v: 4\n", "/cfg/b.toml": "w = 4\n"}


TRL = "trl sft --config /cfg/a.yaml"


@pytest.mark.parametrize(
    ("job", "target", "message"),
    [
        (recipe_job(), "data.worker", "not a key of /cfg/a.yaml.\nDid you mean 'data.workers'.*a.yaml:data"),
        (recipe_job(), "b.yaml:w", "no config file named b.yaml"),
        (recipe_job(f"{TRL} --deepspeed /app/ds.json"), "w", "/app/ds.json, whose text"),
        (recipe_job("python t.py --c /app/a.yaml"), "w", "/app/a.yaml, whose text.*\n.*-f a.yaml"),
        (recipe_job("python t.py", {"t.py": ""}), "w", "names no YAML"),
        (recipe_job(TRL, {"a.yaml": "w: [1"}), "w", "/cfg/a.yaml, line 1"),
        (recipe_job(TRL, volume={"secret": {"secretName": "s"}}), "w", "/cfg/a.yaml.* Secret.*\n.*ConfigMap"),
        (
            recipe_job("python t.py /cfg/a.yaml /cfg/b.json", {"a.yaml": "w: 1", "b.json": '{"w": 1}'}),
            "w",
            "several files: /cfg/a.yaml, /cfg/b.json.\n.*--key a.yaml:w=",
        ),
        (recipe_job("echo 'w: 1' > a.yaml; sed -i s/1/2/ a.yaml; python t.py a.yaml"), "w", "a.yaml"),
    ],
)
def test_a_refusal_names_the_file_and_the_way_on(job, target, message):
    for act in (lambda: job.locate("key", target), lambda: tuned(job, target)):
        with pytest.raises(InputError, match=message):
            act()


@pytest.mark.parametrize(
    ("setting", "old", "new"),
    [
        (("workers", "4", "flag"), "--workers 0", "--workers 4"),
        (("THREADS", "4", "env"), "THREADS=8", "THREADS=4"),
        (("nproc", "4", "field"), "node=2", "node=4"),
    ],
)
def test_a_value_in_a_mounted_script_is_changed_there(setting, old, new):
    script = "export THREADS=8\ntorchrun --nproc-per-node=2 t.py --workers 0\n"
    job = recipe_job("bash /cfg/run.sh", {"run.sh": script}, master=True)
    assert job.locate(setting[2], setting[0])[0].present == old[-1]
    assert files_of(tuned(job, *setting)) == {"/cfg/run.sh": script.replace(old, new)}
