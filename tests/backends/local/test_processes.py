import json
import os
from pathlib import Path

import psutil
import pytest

from kubectl_zentune.model.events import Ended, Started, Waiting
from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until

# A child, one in a session of its own, and an orphan that ignores SIGTERM. Each writes its id to `pids`.
STRAYS = """
sleep 300 & echo $! >> pids
python -c 'import os, time; os.setsid(); print(os.getpid(), flush=True); time.sleep(300)' >> pids &
(trap '' TERM; sleep 300 & echo $! >> pids)
until [ `wc -l < pids` -eq 3 ]; do sleep 0.02; done
"""
MEBIBYTE = 2**20


def strays(folder):
    wait_until(lambda: (folder / "pids").exists() and len((folder / "pids").read_text().split()) == 3)
    return [int(word) for word in (folder / "pids").read_text().split()]


def running(pids):
    def runs(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(runs, pids))


def test_no_process_outlives_a_trial_that_ends(start, tmp_path):
    start(pytorchjob(STRAYS)).output()
    assert running(strays(tmp_path)) == []


def test_no_process_outlives_a_trial_that_is_stopped(start, tmp_path):
    trial = start(pytorchjob(STRAYS + "wait"))
    pids = strays(tmp_path)
    assert len(running(pids)) == 3
    trial.stop()
    assert running(pids) == []


def test_no_process_or_folder_outlives_a_plugin_that_is_killed(plugin):
    (temporary := plugin.folder / "tmp").mkdir()
    plugin.env["TMPDIR"] = str(temporary)
    plugin.write("job.yaml", pytorchjob(STRAYS + "wait"))
    process = plugin.start("tune", "-f", "job.yaml", "--backend=local", "--env=A=1..2", "--minimize=duration")
    pids = strays(plugin.folder)
    assert len(running(pids)) == 3
    process.kill()
    wait_until(lambda: not running(pids) and not list(temporary.iterdir()))


def test_one_replicas_crash_ends_the_others(start):
    job = pytorchjob('[ $RANK = 0 ] && exec sleep 300; echo "ValueError: bad"; exit 1', master=True)
    failure = start(job).wait_for(Ended).failure
    assert (failure.reason, failure.message) == ("crashed", "ValueError: bad")


def holding(mebibytes, seconds):
    return f"python -c 'import time; data = b\"x\" * ({mebibytes} << 20); time.sleep({seconds})'"


def test_peak_memory_is_recorded(start):
    ended = start(pytorchjob(holding(100, 0), resources={"limits": {"memory": "200Mi"}})).wait_for(Ended)
    assert ended.failure is None
    assert 90 * MEBIBYTE < ended.peak_memory < 140 * MEBIBYTE


@pytest.mark.parametrize(
    "script",
    [holding(200, 300), holding(200, 0), f"{holding(70, 300)} & {holding(70, 300)} | cat"],
    ids=["held", "brief", "summed"],
)
def test_passing_the_memory_limit_is_oom_cpu(start, script):
    failure = start(pytorchjob(script, resources={"limits": {"memory": "120Mi"}})).wait_for(Ended).failure
    assert failure.reason == "oom-cpu" and "limit of 120Mi" in failure.message


def held(name, report, limits):
    """A job that prints `report`, and runs until a file with its name exists."""
    script = f"{report}; until [ -e {name} ]; do sleep 0.02; done"
    return pytorchjob(script, name, resources={"limits": limits})


def shares_of_three(start, report, limits):
    """Two trials fit the machine, and a third has to wait for the first."""
    trials = []
    for name in "abc":
        trials.append(start(held(name, report, limits)))
        event = trials[-1].wait_for(Started | Waiting)
        assert event.held if name == "c" else isinstance(event, Started)
    assert trials[2].log() == ""
    Path("a").touch()
    Path("c").touch()
    first, third = trials[0].output(), trials[2].output()
    Path("b").touch()
    return [json.loads(f"[{lines[0]}]") for lines in (first, trials[1].output(), third)]


def test_parallel_trials_get_disjoint_gpus_and_wait_for_them(start, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7,8")
    shares = shares_of_three(start, "echo $CUDA_VISIBLE_DEVICES", {"nvidia.com/gpu": 2})
    assert shares == [[4, 5], [6, 7], [4, 5]]


@pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or os.cpu_count() < 2, reason="needs two cores on Linux"
)
def test_parallel_trials_get_disjoint_cores_and_wait_for_them(start):
    half = len(os.sched_getaffinity(0)) // 2
    report = "python -c 'import os; print(*sorted(os.sched_getaffinity(0)), sep=\",\")'"
    first, second, third = shares_of_three(start, report, {"cpu": half})
    assert len(first) == len(second) == half
    assert not set(first) & set(second) and third == first


def test_a_waiting_trial_can_be_stopped(start, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    start(held("a", "true", {"nvidia.com/gpu": 1})).wait_for(Started)
    waiting = start(held("b", "touch ran", {"nvidia.com/gpu": 1}))
    waiting.wait_for(Waiting)
    waiting.stop()
    assert not Path("ran").exists()
