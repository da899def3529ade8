"""Where the manifest does not show what happens at a path, the plan says what a trial will do."""

from dataclasses import replace

import pytest

from kubectl_zentune.commands import editor
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.trials import as_trial, safety_notes
from tests.support.builders import container
from tests.workloads.jobs import DATA, IDENTITY, job, pods, script_of, trial


def warnings_for(script):
    return " ".join(safety_notes(job(script, **DATA), Protection()).guesses)


def test_a_bucket_that_becomes_a_folder_is_named():
    assert "takes only a bucket" in warnings_for("OUTPUT_URI=s3://b/run python t.py")


@pytest.mark.parametrize("script", ["python t.py --model-dir /data/m", "AIM_REPO=/data/aim python t.py"])
def test_a_path_whose_use_is_unknown_stays_and_its_writes_land_in_scratch(script):
    notes = safety_notes(job(script, **DATA), Protection())
    assert script_of(trial(job(script, **DATA))) == script
    assert "What a trial writes in these folders lands in its own scratch: /data." in notes.protected


def test_plain_inputs_are_not():
    assert not warnings_for("ls /data; HF_HOME=/data/hf python /data/t.py --data-dir /data/d --model /data/m")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("python fetch.py --output /data/c --skip-if-exists", None),
        ("wget -nc -O /data/c.tar http://a.invalid", None),
        ("[ -d /data/c ] || python get.py --output /data/c", "[ -d /data/c ] || python get.py --output {}"),
    ],
)
def test_a_download_that_is_already_on_the_volume_is_not_repeated(before, after):
    fetch = container(before, name="fetch", volumeMounts=DATA["volumeMounts"])
    [made] = pods(trial(job(pod=DATA["pod"] | {"initContainers": [fetch]})))[0]["initContainers"]
    assert made["command"][-1] == (after or before).format("/zentune-scratch/data/c")


def test_on_this_machine_outputs_move_wherever_they_are():
    source = job("python t.py --output_dir out --log-file /dev/stdout --save /tmp/m --data d/x && ls out/a")
    made = as_trial(source, replace(IDENTITY, local_folder="/home/me"), Protection())
    moved = "/zentune-scratch/home/me/out"
    assert script_of(made) == (
        f"python t.py --output_dir {moved} --log-file /dev/stdout --save /zentune-scratch/tmp/m --data d/x"
        f" && ls {moved}/a"
    )


def test_a_script_is_read_as_often_however_many_outputs_and_uploads_it_has(monkeypatch):
    trace, reads = editor.trace, []
    monkeypatch.setattr(editor, "trace", lambda *given: reads.append(1) or trace(*given))

    def reads_for(count):
        lines = (
            f"export LOG_DIR_{i}=$R/x{i}; export TB_{i}=$LOG_DIR_{i}/tb; git push\n" for i in range(count)
        )
        reads.clear()
        script = script_of(trial(job(f"R=/data\n{''.join(lines)}python t.py", **DATA)))
        assert (script.count("/zentune-scratch"), script.count("true git")) == (count, count)
        return len(reads)

    assert reads_for(150) == reads_for(3)
