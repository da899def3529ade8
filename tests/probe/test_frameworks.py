"""Real frameworks with their default logging, on the cluster: the probe against whole runs without it."""

import json
import time
from datetime import datetime
from pathlib import Path

import pytest

from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until

PROGRAMS = Path(__file__).with_name("frameworks")
SAMPLES = 144  # that one rank sees between the two marks in its log
JOBS = {  # the launcher, the program, and its ranks
    "plain": ("python", "plain.py", 1),
    "ddp": ("torchrun", "ddp.py", 2),
    "hugging-face": ("python", "hugging_face.py", 1),
    "lightning": ("python", "with_lightning.py", 1),
}


def job_of(name, workers):
    launcher, program, ranks = JOBS[name]
    volumes = [{"name": "app", "configMap": {"name": "app"}}]
    return pytorchjob(
        [launcher, f"/app/{program}", "--workers", str(workers)],
        f"{name}-{workers}",
        master=True,
        workers=ranks - 1,
        env={"OMP_NUM_THREADS": "1"},
        resources={"requests": {"cpu": "100m"}},  # with none, another pod's start stalls it for seconds
        volumeMounts=[{"name": "app", "mountPath": "/app"}],
        pod={"volumes": volumes, "terminationGracePeriodSeconds": 1},
        spec={"nprocPerNode": "1"},
    )


def training_seconds(namespace, job):
    """From outside: the time between two lines of a whole run's log. None until both are there."""
    time.sleep(1)  # each call of kubectl takes processor time from the run
    log = namespace.kubectl("logs", f"{job}-master-0", "--timestamps", check=False)
    lines = (line.partition(" ") for line in log.splitlines())
    times = [datetime.fromisoformat(stamp) for stamp, _, text in lines if text.endswith("mark")]
    return (times[1] - times[0]).total_seconds() if len(times) == 2 else None


@pytest.mark.timed
@pytest.mark.timeout(600)
@pytest.mark.parametrize("names", [("plain", "hugging-face"), ("ddp", "lightning")], ids=" and ".join)
def test_a_short_trial_gives_the_speed_of_a_whole_run(plugin, namespace, names):
    """Two at a time, as they mostly wait for their data."""
    files = [f"--from-file={path}" for path in PROGRAMS.glob("*.py")]
    namespace.kubectl("create", "configmap", "app", *files)
    namespace.create(*(job_of(name, workers) for name in names for workers in (1, 2)))
    # These end before the studies begin, so that no trial is measured while they start.
    whole = {
        job: wait_until(lambda job=job: training_seconds(namespace, job), 240, f"the end of {job}")
        for job in (f"{name}-{workers}" for name in names for workers in (1, 2))
    }
    options = ["--flag", "workers=2", "--confirm", "0", *namespace.flags, "-o", "json"]
    studies = {name: plugin.start("tune", f"{name}-1", *options) for name in names}
    for name, study in studies.items():
        stdout, stderr = study.communicate()
        assert study.returncode == 0, stderr
        result = json.loads(stdout)
        assert (result["objective"]["unit"], result["objective"]["source"]) == ("samples/s", "probe")
        baseline, tuned = result["trials"]
        assert tuned["state"] == "complete", stderr
        assert tuned["seconds"] < 90 and tuned["peak_memory"] > 50e6
        assert baseline["metrics"]["input_wait"] > 0.5
        before, after = whole[f"{name}-1"], whole[f"{name}-2"]
        assert baseline["value"] == pytest.approx(JOBS[name][2] * SAMPLES / before, rel=0.1), name
        assert tuned["value"] / baseline["value"] == pytest.approx(before / after, rel=0.1), name
        assert result["projected"]["baseline_seconds"] > 0.9 * before
