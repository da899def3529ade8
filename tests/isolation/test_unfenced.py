"""What the fence does not reach is turned off, or the study does not start."""

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.workloads.trials import safety_notes
from tests.commands.real_shell import RealShell
from tests.support.recipes import recipe_job
from tests.workloads.jobs import containers, job, pods, script_of, trial


def with_sidecar(**fields):
    sidecar = {"name": "sync", "image": "example/helper", "restartPolicy": "Always", **fields}
    return job("python t.py", pod={"initContainers": [sidecar]})


@pytest.mark.parametrize(
    ("image", "args"),
    [("amazon/aws-cli", "s3 sync /out s3://b/run --delete"), ("rclone/rclone:1", "sync /out store:b")],
)
def test_a_sidecar_that_only_uploads_is_left_out_and_named(image, args):
    source = with_sidecar(image=image, args=args.split())
    assert pods(trial(source))[0]["initContainers"] == []
    assert "the container 'sync' is left out" in str(safety_notes(source, Protection()).protected)


@pytest.mark.parametrize(
    ("source", "host"),
    [
        (with_sidecar(command=["python", "mirror.py", "s3://prod/run"]), "prod"),
        (with_sidecar(env=[{"name": "TO", "value": "https://me:secret@store.corp/a"}]), "store.corp"),
        (with_sidecar(command=["sh", "-c", "trap 'git push' EXIT; sleep 9"]), "*"),
        (job("python t.py", env={"MLFLOW_TRACKING_URI": "postgresql://me:secret@db:5432/runs"}), "db"),
        (job("python -I t.py --tracker http://mlflow:5000"), "mlflow"),
    ],
)
def test_a_place_that_nothing_guards_must_be_allowed(source, host):
    with pytest.raises(InputError) as raised:
        trial(source)
    assert f"--allow-writes '{host}'" in raised.value.hint
    assert "secret" not in str(raised.value)
    notes = safety_notes(source, Protection(allow_writes=(host,)))
    assert f"Trials may send any request to: {host}." in notes.unprotected


@pytest.mark.parametrize("start", ["python -I", "env -i PATH=$PATH python", "sudo python", "python -u"])
def test_the_plan_promises_no_fence_to_a_python_that_cannot_load_it(start):
    notes, loads = safety_notes(job(f"{start} t.py"), Protection()), start == "python -u"
    assert ("are held back" in str(notes.protected)) == loads
    assert ("has no probe" in str(notes.unprotected)) != loads


def test_a_download_and_a_skipped_upload_need_no_option():
    script = "aws s3 cp s3://b/data /in; while :; do aws s3 sync /out s3://b/run; sleep 9; done"
    [sidecar] = pods(trial(with_sidecar(command=["sh", "-c", script])))[0]["initContainers"]
    assert sidecar["command"][-1] == script.replace("do aws", "do true aws")


def test_an_upload_to_an_allowed_place_or_a_local_port_is_left_to_run_time():
    script = "curl -d a localhost:80/x; aws s3 sync /out s3://tests/a; python t.py"
    assert script_of(trial(job(script), allow_writes=("tests",))) == script


@pytest.mark.parametrize("setting", ["export PYTHONPATH=/code;", 'PYTHONPATH="/code"'])
def test_a_script_that_sets_pythonpath_anew_keeps_the_fence(tmp_path, setting):
    made = trial(job(f"{setting} python train.py", env={"PYTHONUSERBASE": "/probe"}))
    assert RealShell(tmp_path).training(containers(made)[0]).env["PYTHONPATH"] == "/probe:/code"


def test_a_bucket_that_cannot_be_moved_is_not_said_to_be():
    notes = safety_notes(
        recipe_job(files={"a.yaml": f"output_dir: s3://b/run\n#{'x' * 204_000}\n"}), Protection()
    )
    assert "Could not be sent to an empty folder: output_dir s3://b/run" in notes.unprotected[0]
    assert "s3://b/run" not in str((notes.protected, notes.guesses))
