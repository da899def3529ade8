"""The probe has the real Hugging Face Trainer evaluate and save early, for the long run."""

import subprocess
from pathlib import Path

import pytest

from kubectl_zentune.backends.local.machine import Share
from kubectl_zentune.backends.local.pods import LocalPod
from kubectl_zentune.model.events import Milestone
from kubectl_zentune.workloads.kinds import workload_for
from tests.probe.running import reported, run_probed
from tests.support.builders import pytorchjob
from tests.support.paths import TORCH_PYTHON

pytestmark = pytest.mark.pytorch

PROGRAM = Path(__file__).with_name("frameworks") / "evaluates_late.py"


def test_the_trainer_evaluates_and_saves_early_and_deletes_no_checkpoint(tmp_path):
    settings = {"bring_forward": {"at": 3, "save": True}, "own_folder": str(tmp_path.resolve())}
    done = run_probed(tmp_path, TORCH_PYTHON, PROGRAM, "out", settings=settings)
    assert done.returncode == 0, done.stderr
    early = [each for each in reported(done.stderr).events if isinstance(each, Milestone) and each.every]
    assert [(each.kind, each.every) for each in early] == [("evaluation", 20), ("checkpoint", 20)]
    assert {"checkpoint-8", "checkpoint-20"} <= {path.name for path in (tmp_path / "out").iterdir()}
    assert done.stdout.count(b"eval_runtime") >= 2
    assert (reported(done.stderr).errors, reported(done.stderr).inspection.refused) == ([], {})


def test_on_the_local_backend_no_save_is_forced_into_a_folder_that_the_code_names(plugin):
    python = TORCH_PYTHON
    job = workload_for(pytorchjob([str(python), str(PROGRAM), "out"]))
    pod = LocalPod(job, job.local_replicas(port=1)[0], Share(), 0, plugin.folder / "trial", None)
    command = pod.training_command({"bring_forward": {"at": 3, "save": True}})
    done = subprocess.run(command.argv, env=command.env, cwd=plugin.folder, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert "checkpoint-8" not in {path.name for path in (plugin.folder / "out").iterdir()}
    seen = reported(done.stderr)
    assert [each.kind for each in seen.events if isinstance(each, Milestone) and each.every] == ["evaluation"]
    assert list(seen.inspection.refused) == ["bring_forward.checkpoint"]
