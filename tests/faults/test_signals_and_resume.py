import resource
import signal
import sqlite3
from contextlib import closing

import pytest

from tests.support.builders import pytorchjob
from tests.support.lab_study import GATE, endings

FIRST_IS_QUICK = f'echo "on $HOSTNAME $RANDOM"; [ $ZENITH_TUNE_TRIAL_ID = 1 ] && {{ {GATE}; }}; echo loss: $X'


def values(result):
    return sorted(trial["value"] for trial in result["trials"] if trial["state"] == "complete")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_deletes_the_trial_and_a_resume_runs_only_what_is_owed(study, number):
    """Report 21."""
    study.source(FIRST_IS_QUICK)
    study.start(x="1,2")
    study.until_logged("on", trial=1)
    study.process.send_signal(number)
    assert endings(study.finish(128 + number))[1:] == ["interrupted"]
    study.resume()
    result = study.finish()
    assert (values(result), len(result["trials"])) == ([1, 2], 3)


@pytest.mark.parametrize("ends_unseen", [False, True], ids=["still running", "ended meanwhile"])
def test_after_sigkill_a_resume_adopts_the_trial_even_with_the_source_gone(study, ends_unseen):
    """Report 21."""
    study.source(FIRST_IS_QUICK)
    study.start(x="1,2")
    pod = study.until_logged("on", trial=1)
    study.kill()
    first_line = study.log(1)
    study.namespace.kubectl("delete", "pytorchjob", "job")
    if ends_unseen:
        study.release(pod)
        study.until_exited(pod)
    study.resume()
    if not ends_unseen:
        study.until(lambda: study.stderr.count("STATE") == 2)
        study.release(pod)
    result = study.finish()
    assert (values(result), len(result["trials"])) == ([1, 2], 2)
    assert study.log(1) == f"{first_line}loss: {result['trials'][1]['params']['X']}\n"


def test_a_second_process_and_a_changed_space_are_refused_and_clean_takes_only_its_own(study):
    """Report 24."""
    namespace, run = study.namespace, study.plugin.run
    strangers = pytorchjob("true", "strangers-trial")
    strangers["metadata"]["labels"] = {"zentune/study-id": "0123456789abcdef", "zentune/trial": "0"}
    namespace.create_source(strangers)
    study.source("echo ready; sleep 600")
    study.start(x="1,2")
    study.until_logged("ready")
    resume = ("tune", "--resume", study.name, *study.flags)
    assert "Another process" in run(*resume, code=2).stderr
    run("clean", *study.flags)
    study.kill()
    assert "cannot change the knobs" in run(*resume, "--env", "X=1,2,3", code=2).stderr
    assert len(namespace.trial_jobs()) == 2
    assert len(study.plugin.json("clean", *study.flags)["deleted"]) == 1
    left = [item["metadata"]["name"] for item in namespace.items("pytorchjobs,pods")]
    assert left == ["job", "strangers-trial"]


@pytest.mark.parametrize("victim", ["log", "database"])
def test_a_full_disk_leaves_no_job_and_a_study_that_resumes(study, victim):
    script = f"echo ready; [ $ZENITH_TUNE_TRIAL_ID = 1 ] && {{ {GATE}; }}; "
    study.source(
        script + ("printf '%0999d\\n' $(seq 2000); echo loss: $X" if victim == "log" else "echo loss: $X")
    )
    study.start(x="1,2")
    pod = study.until_logged("ready", trial=1)
    most = 2**20 if victim == "log" else 6000
    resource.prlimit(study.process.pid, resource.RLIMIT_FSIZE, (most, most))
    study.release(pod)
    study.finish(1)
    assert f"--resume {study.name}" in study.stderr
    with closing(sqlite3.connect(study.folder / "study.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    study.resume()
    while study.process.poll() is None:
        for running in study.namespace.running_trial_pods():
            study.release(running["metadata"]["name"])
    assert values(study.finish()) == [1, 2]


def test_the_cluster_ends_an_orphan_and_a_resume_counts_only_the_time_that_it_ran(study):
    study.source("echo loss: 1; sleep 600", resources={"limits": {"nvidia.com/gpu": 1}})
    study.start("--timeout-per-trial", "10s", "--start-timeout", "15s")
    pod = study.until_logged("loss")
    study.kill()
    study.until_exited(pod)
    study.resume()
    [trial] = study.finish(code=1)["trials"]
    assert trial["reason"] == "timeout"
    assert 10 <= trial["seconds"] <= 25
