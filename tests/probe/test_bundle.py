"""What one trial's pods carry."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

from kubectl_zentune import probe
from kubectl_zentune.model.plan import Protection
from kubectl_zentune.pods.probe import abridged, add_probe
from kubectl_zentune.probe.bundle import bundle
from kubectl_zentune.probe.watched import AT_START, ON_ORDER, WATCHED
from kubectl_zentune.workloads.kinds import workload_for
from kubectl_zentune.workloads.trials import as_trial, sample_identity
from tests.probe.running import probed_environment
from tests.support.builders import pytorchjob

EVERYTHING = dict.fromkeys(ON_ORDER, True)
SOURCE = Path(probe.__file__).parent


def files_in(settings):
    names = {"__name__": "unpacked"}
    exec(bundle(settings), names)
    return names["BundleImporter"]().files


def test_it_is_python_3_8_with_the_standard_library_alone():
    for text in (bundle(EVERYTHING), *files_in(EVERYTHING).values()):
        nodes = list(ast.walk(ast.parse(text, feature_version=(3, 8))))
        names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
        names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
        assert {name.partition(".")[0] for name in names} <= {*sys.stdlib_module_names, "zentune_probe"}


def test_every_module_can_be_carried_and_keeps_its_line_numbers():
    def functions(text):
        return [
            (node.name, node.lineno) for node in ast.walk(ast.parse(text)) if type(node) is ast.FunctionDef
        ]

    sources = {path.relative_to(SOURCE).as_posix(): path.read_text() for path in SOURCE.rglob("*.py")}
    del sources["bundle.py"], sources["minify.py"], sources["sitecustomize.py"]
    carried = {file: functions(text) for file, text in files_in(EVERYTHING).items()}
    assert carried == {file: functions(text) for file, text in sources.items()}


@pytest.mark.parametrize("entry", sorted({entry for each in (AT_START, *WATCHED.values()) for entry in each}))
def test_what_is_to_be_called_is_there(entry):
    module, _, function = entry.partition(":")
    text = files_in(EVERYTHING)[module.replace(".", "/") + ".py"]
    assert not function or f"\ndef {function}(" in text


def test_a_trial_carries_only_the_actions_that_it_is_to_take():
    def actions(settings):
        return {Path(file).stem for file in files_in(settings) if file.startswith("actions/")}

    assert actions({"heartbeat": True}) == set()
    assert actions({"loader": True}) == {"__init__", "answers", "arguments", "loader"}
    assert actions({"switches": True}) == {"__init__", "answers", "switches"}


@pytest.mark.parametrize(
    ("settings", "most"), [({}, 30_000), (EVERYTHING, 60_000)], ids=["the meters", "with every action"]
)
def test_a_pod_that_carries_the_probe_itself_stays_small(settings, most):
    job = workload_for(pytorchjob(["torchrun", "train.py", "--epochs", "3"]))
    trial = as_trial(job, sample_identity(job), Protection())
    trial = trial.with_training_pods(lambda pod: add_probe(pod, settings))
    [pod_set] = trial.pod_sets()
    assert len(json.dumps(pod_set.template)) < most
    assert len(json.dumps(abridged(pod_set.template))) < 5_000


@pytest.mark.parametrize(("settings", "output"), [({"fence": {"allow": []}}, b""), ({}, b"ran\n")])
def test_a_python_that_cannot_unpack_the_fence_does_not_run_without_it(tmp_path, settings, output):
    env = probed_environment(tmp_path, settings=settings)
    (tmp_path / "probe/_bz2.py").write_text("raise ImportError('no _bz2')")
    done = subprocess.run([sys.executable, "-c", "print('ran')"], env=env, capture_output=True)
    assert (done.stdout, b"--allow-writes" in done.stderr) == (output, not output)
