"""Runs a Python with the probe, and reads what it reports."""

import os
import subprocess
import sys
from types import SimpleNamespace

from kubectl_zentune.backends.local.probe import with_probe
from kubectl_zentune.logs.probe.reader import ProbeReader
from kubectl_zentune.logs.probe.records import RecordSplitter
from kubectl_zentune.model.events import Inspected, Milestone, Progress, Sample


def run_probed(folder, *argv, env=None, settings=None, **options):
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    probed = with_probe(clean | (env or {}), folder / "probe", settings or {})
    return subprocess.run(list(map(str, argv)), env=probed, capture_output=True, cwd=folder, **options)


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
        events=events,
        progress=each(Progress),
        milestones=[event.kind for event in each(Milestone)],
        inspection=each(Inspected)[-1].inspection if each(Inspected) else None,
        values={event.reading.name: event.reading.value for event in each(Sample)},
    )
