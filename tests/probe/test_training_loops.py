"""What the probe counts in real PyTorch."""

from pathlib import Path

import pytest

from kubectl_zentune.model.profile import Option
from tests.probe.running import reported, run_probed
from tests.support.paths import TORCH_PYTHON, TORCHRUN

pytestmark = pytest.mark.pytorch

PROGRAMS = Path(__file__).with_name("programs.py")
# Updates, samples, and what else happened after the first update.
COUNTS = {
    "epochs_with_validation": (18, 132, {"evaluation": 3, "checkpoint": 3, "epoch": 2}),
    "accumulation": (5, 40, {}),
    "evaluation_on_the_training_loader": (10, 80, {"evaluation": 2, "epoch": 1}),
    "two_loaders_zipped": (5, 50, {}),
    "batches_of_many_sizes": (3, 6, {}),
    "saves_only_its_losses": (5, 40, {}),
    "batches_that_are_kept": (20, 152, {}),  # the first that was kept might have been read ahead
    "a_new_optimizer_each_round": (15, 120, {"epoch": 2}),
    "two_optimizers": (5, 40, {}),
    "an_optimizer_that_steps_in_parts": (5, 40, {}),
    "a_second_phase": (22, 176, {"epoch": 1}),
    "no_optimizer": (5, 40, {}),
    "no_loader": (7, 280, {}),
    "time_comes_first": (6, 18, {}),
    "rollouts_and_accumulation": (6, 60, {}),
    "episodes_of_many_lengths": (6, None, {}),
    "packed_batches": (9, 72, {}),
    "items_that_are_batches": (5, 35, {}),
    "one_sample_a_batch": (5, 5, {}),
    "a_stream": (5, 40, {}),
    "workers": (5, 40, {}),
    "a_compiled_step": (20, 160, {}),
    "reentrant_checkpoints": (5, 40, {}),
    "calls_the_engine_itself": (5, 40, {}),
    "a_loader_that_makes_its_own_iterator": (5, 40, {}),
    "a_sampler_whose_length_is_not_free": (10, 80, {"epoch": 1}),
}


def test_each_kind_of_training_loop_is_counted_truly(tmp_path):
    """One test, since importing PyTorch takes longer than all of them."""
    done = run_probed(tmp_path, TORCH_PYTHON, PROGRAMS, tmp_path, settings={"inputs": True})
    seen = {path.name: reported(path.read_bytes()) for path in tmp_path.iterdir() if path.is_file()}
    assert done.returncode == 0, (done.stderr, {name: each.text for name, each in seen.items()})

    def counts(report):
        last = report.progress[-1]
        return last.steps, last.samples, {kind: report.milestones.count(kind) for kind in report.milestones}

    assert {name: counts(seen[name]) for name in COUNTS} == COUNTS

    epochs = seen["epochs_with_validation"]
    assert epochs.progress[-1].total_steps == 18
    assert epochs.inspection.options == {
        "epochs": Option(3, "--epochs", spellings=("-e", "--epochs")),
        "amp": Option(False, "--amp", True, ("--amp",)),
    }
    loader = epochs.inspection.loader
    assert (loader.file, loader.arguments["batch_size"], loader.batches) == (str(PROGRAMS), 8, 6)
    assert "the training loader" in PROGRAMS.read_text().splitlines()[loader.line - 1]

    streams = [seen[name].inspection.loader for name in ("a_stream", "a_stream_that_shards_itself")]
    assert [(each.is_stream, each.shards_itself) for each in streams] == [(True, False), (True, True)]
    assert seen["slow_data"].values["input_wait"] > 0.5
    assert "input_wait" not in seen["no_loader"].values
    assert (seen["diverges"].values["not_finite"] >= 3, epochs.values["not_finite"]) == (True, 0)
    assert seen["every_step_overflows"].values["skipped_steps"] == 3
    assert seen["a_fused_optimizer_overflows"].values["skipped_steps"] == 2
    assert seen["a_sampler_whose_length_is_not_free"].inspection.loader.batches == 5
    assert epochs.inspection.trains
    assert {name: each.errors for name, each in seen.items() if each.errors} == {}


def test_the_wait_is_the_slowest_ranks_and_progress_is_counted_once(tmp_path):
    program = Path(__file__).with_name("frameworks") / "uneven_ranks.py"
    launch = ["--nproc-per-node", 2, "--standalone", "--local-addr", "127.0.0.1"]
    done = run_probed(tmp_path, TORCHRUN, *launch, program, env={"OMP_NUM_THREADS": "1"})
    assert done.returncode == 0, done.stderr
    seen = reported(done.stderr)
    assert (seen.progress[-1].steps, seen.progress[-1].samples, seen.errors) == (40, 2 * 40 * 4, [])
    assert seen.values["input_wait"] > 0.5
    assert seen.values["not_finite"] >= 2
