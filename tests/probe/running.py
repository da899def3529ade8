"""Runs a Python with the probe, and reads what it reports."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

from kubectl_zentune.backends.local.environment import expand
from kubectl_zentune.backends.local.probe import with_probe
from kubectl_zentune.logs.probe.reader import ProbeReader
from kubectl_zentune.logs.probe.records import RecordSplitter
from kubectl_zentune.model.events import Held, Inspected, Milestone, ProbeFailed, Progress, Sample
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.pods.probe import ANNOTATION, FOLDER, add_probe
from kubectl_zentune.probe.bundle import FILE


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


def probed_environment(folder, env=None, settings=None):
    return with_probe(clean_environment() | (env or {}), folder / "probe", settings or {})


def run_probed(folder, *argv, env=None, settings=None, **options):
    probed = probed_environment(folder, env, settings)
    return subprocess.run(list(map(str, argv)), env=probed, capture_output=True, cwd=folder, **options)


def run_as_in_a_pod(folder, *argv, env=None, settings=None):
    """Behind the shell that a trial's container gets, with `folder` in place of the mount."""
    container = {"command": list(map(str, argv))}
    template = {"spec": {"containers": [container]}}
    add_probe(TrainingPod("worker", template, container, True, True), settings or {})
    if "metadata" in template:  # the fence alone travels in a variable
        (folder / FILE).write_text(template["metadata"]["annotations"][ANNOTATION])
    wrapper = [expand(word, {}).replace(FOLDER, str(folder)) for word in container["command"][: -len(argv)]]
    variables = (
        clean_environment()
        | {each["name"]: expand(each["value"], {}) for each in container["env"]}
        | (env or {})
    )
    return subprocess.run([*wrapper, *map(str, argv)], env=variables, capture_output=True, cwd=folder)


def base_python():
    """One that is in no virtual environment, as in most images."""
    return sys._base_executable


def reported(log):
    part = RecordSplitter().feed(log)
    reader = ProbeReader("job", "worker-0")
    events = [event for record in part.records for event in reader.read(record, 0.0)]

    def each(kind):
        return [event for event in events if isinstance(event, kind)]

    return SimpleNamespace(
        text=part.text,
        records=[json.loads(record) for record in part.records if record],
        events=events,
        progress=each(Progress),
        milestones=[event.kind for event in each(Milestone)],
        errors=[event.message for event in each(ProbeFailed)],
        inspection=each(Inspected)[-1].inspection if each(Inspected) else None,
        values={event.reading.name: event.reading.value for event in each(Sample)},
    )


def fence(folder, *allow):
    """The orders for the fence alone."""
    trial = f"trial-{os.urandom(3).hex()}"
    return {"meters": False, "fence": {"trial": trial, "allow": allow}, "own_folder": str(folder)}


def run_fenced(folder, *argv, env=None, allow=()):
    """Runs it to a good end. Returns its output, and the method and address of each held request."""
    direct = {"no_proxy": "127.0.0.1,localhost", "NO_PROXY": "127.0.0.1,localhost"}
    done = run_probed(folder, *argv, env=direct | (env or {}), settings=fence(folder, *allow), timeout=120)
    said = reported(done.stderr)
    assert (done.returncode, said.errors) == (0, []), said.text.decode()
    return done.stdout.decode(), [
        (each.method, each.address) for each in said.events if isinstance(each, Held)
    ]
