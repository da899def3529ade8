"""What the probe counts in real PyTorch."""

from pathlib import Path

import pytest

from kubectl_zentune.model.profile import Option
from tests.probe.running import reported, run_probed
from tests.support.paths import TORCHRUN

pytestmark = pytest.mark.pytorch

PROGRAMS = Path(__file__).with_name("programs.py")
# Updates, samples, and what else happened after the first update.
COUNTS = {
    "epochs_with_validation": (18, 132, {"evaluation": 3, "checkpoint": 3, "epoch": 2}),
    "accumulation": (5, 40, {}),
    "evaluation_on_the_training_loader": (10, 80, {"evaluation": 2, "epoch": 1}),
    "two_optimizers": (5, 40, {}),
    "an_optimizer_that_steps_in_parts": (5, 40, {}),
    "a_second_phase": (22, 176, {"epoch": 1}),
    "no_optimizer": (5, 40, {}),
    "no_loader": (7, None, {}),
    "packed_batches": (9, 72, {}),
    "a_stream": (5, 40, {}),
    "workers": (5, 40, {}),
    "a_compiled_step": (20, 160, {}),
}


def test_each_kind_of_training_loop_is_counted_truly(tmp_path):
    """One test, since importing PyTorch takes longer than all of them."""
    done = run_probed(tmp_path, Path(TORCHRUN).with_name("python"), PROGRAMS, tmp_path)
    seen = {path.name: reported(path.read_bytes()) for path in tmp_path.iterdir() if path.is_file()}
    assert done.returncode == 0, (done.stderr, {name: each.text for name, each in seen.items()})

    def counts(report):
        last = report.progress[-1]
        return last.steps, last.samples, {kind: report.milestones.count(kind) for kind in report.milestones}

    assert {name: counts(seen[name]) for name in COUNTS} == COUNTS

    epochs = seen["epochs_with_validation"]
    assert epochs.progress[-1].total_steps == 18
    assert epochs.inspection.options == {"epochs": Option(3, "--epochs"), "amp": Option(False, "--amp", True)}
    loader = epochs.inspection.loader
    assert (loader.file, loader.arguments["batch_size"], loader.batches) == (str(PROGRAMS), 8, 6)
    assert "the training loader" in PROGRAMS.read_text().splitlines()[loader.line - 1]

    streams = [seen[name].inspection.loader for name in ("a_stream", "a_stream_that_shards_itself")]
    assert [(each.is_stream, each.shards_itself) for each in streams] == [(True, False), (True, True)]
    assert seen["slow_data"].values["input_wait"] > 0.5
    assert "input_wait" not in seen["no_loader"].values
    assert (seen["diverges"].values["not_finite"] >= 3, epochs.values["not_finite"]) == (True, 0)
    assert seen["every_step_overflows"].values["skipped_steps"] == 3
