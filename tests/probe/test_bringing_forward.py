"""The probe has the real Hugging Face Trainer evaluate and save early, for the long run."""

from pathlib import Path

import pytest

from kubectl_zentune.model.events import Milestone
from tests.probe.running import reported, run_probed
from tests.support.paths import TORCHRUN

pytestmark = pytest.mark.pytorch

PROGRAM = Path(__file__).with_name("frameworks") / "evaluates_late.py"


def test_the_trainer_evaluates_and_saves_early_and_deletes_no_checkpoint(tmp_path):
    settings = {"bring_forward": {"at": 3, "save": True}}
    done = run_probed(tmp_path, Path(TORCHRUN).with_name("python"), PROGRAM, "out", settings=settings)
    assert done.returncode == 0, done.stderr
    early = [each for each in reported(done.stderr).events if isinstance(each, Milestone) and each.every]
    assert [(each.kind, each.every) for each in early] == [("evaluation", 20), ("checkpoint", 20)]
    assert {"checkpoint-8", "checkpoint-20"} <= {path.name for path in (tmp_path / "out").iterdir()}
    assert done.stdout.count(b"eval_runtime") >= 2
