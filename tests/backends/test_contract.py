"""What the study loop may expect of any backend."""

import pytest

from kubectl_zentune.backends.base import log_path
from kubectl_zentune.backends.local.backend import LocalBackend
from kubectl_zentune.model.events import Ended, Gone, Resumed, Sample, Started
from tests.support.backend_driver import Driver
from tests.support.cluster import wait_until

ON_A_CLUSTER = [pytest.param(name, marks=pytest.mark.cluster) for name in ("kubernetes", "waiting")]


@pytest.fixture(params=["local", *ON_A_CLUSTER])
def driver(request, tmp_path):
    namespace = None if request.param == "local" else request.getfixturevalue("namespace")
    if namespace:
        made = Driver.on_cluster(namespace, tmp_path, wait_resources=request.param == "waiting")
    else:
        made = Driver(LocalBackend(), tmp_path)
    yield made
    made.backend.close()
    if namespace:
        assert not namespace.items("pytorchjobs")
        # An operator may still make a pod for a job that was deleted at once. The cluster collects it.
        wait_until(lambda: not namespace.items("pods"))


def test_a_trial_starts_sends_its_samples_ends_and_goes(driver):
    run = driver.trial("echo loss: 3; echo other: 9; sleep 2; printf 'loss: 1'")
    assert driver.backend.check(run.workload) == []
    driver.backend.start(run, driver.emit)
    started, *between, ended = driver.events_until(Ended)
    # A backend may also tell of the trial's node and memory.
    samples = [each for each in between if isinstance(each, Sample) and each.source == "log"]
    first, second, other = sorted(samples, key=lambda each: each.reading.name)
    assert (type(started), ended.failure) == (Started, None)
    assert [(each.replica, each.reading.value) for each in (first, second)] == [
        ("worker-0", 3),
        ("worker-0", 1),
    ]
    assert (other.reading.name, other.reading.value) == ("other", 9)
    assert 1 < second.at - first.at <= ended.seconds + 0.1
    assert 0 < ended.clock_error < 1
    assert log_path(run.folder, "worker-0").read_text() == "loss: 3\nother: 9\nloss: 1"
    driver.backend.stop(run.job)
    assert [type(event) for event in driver.events_until(Gone)] == [Gone]


@pytest.mark.parametrize(
    ("script", "reason", "words"),
    [
        ("echo 'ValueError: bad shape'; exit 1", "crashed", "bad shape"),
        ("echo 'train.py: error: unrecognized arguments: --x' >&2; exit 2", "bad-flag", "--x"),
        ("[ $RANK = 0 ] && sleep 600; echo 'CUDA out of memory.'; exit 1", "oom-gpu", "CUDA"),
    ],
)
def test_a_failure_has_its_reason_and_the_logs_words(driver, script, reason, words):
    driver.backend.start(driver.trial(script, master="RANK" in script), driver.emit)
    failure = driver.events_until(Ended)[-1].failure
    assert failure.reason == reason
    assert words in failure.message


def test_every_replica_is_followed_and_a_resume_is_told(driver):
    run = driver.trial("echo 'Resuming from checkpoint last.ckpt'; echo loss: 1", workers=2)
    driver.backend.start(run, driver.emit)
    events = driver.events_until(Ended)
    assert sorted(each.replica for each in events if isinstance(each, Sample)) == ["worker-0", "worker-1"]
    assert any(isinstance(each, Resumed) for each in events)


def test_a_stopped_trial_is_gone_with_no_end_and_its_log_stays(driver):
    run = driver.trial("echo loss: 1; sleep 600")
    driver.backend.start(run, driver.emit)
    driver.events_until(Sample)
    wait_until(lambda: driver.backend.still_runs(run.job))
    driver.backend.stop(run.job)
    assert [type(event) for event in driver.events_until(Gone)] == [Gone]
    assert log_path(run.folder, "worker-0").read_text() == "loss: 1\n"


def test_a_trial_may_be_stopped_before_it_has_started(driver):
    run = driver.trial("sleep 600")
    driver.backend.start(run, driver.emit)
    driver.backend.stop(run.job)
    assert not any(isinstance(event, Ended) for event in driver.events_until(Gone))


def test_adopting_a_trial_that_is_gone_runs_it_afresh(driver):
    run = driver.trial("echo loss: 2")
    log_path(run.folder, "worker-0").write_text("loss: 99\n")
    driver.backend.adopt(run, driver.emit)
    assert [each.reading.value for each in driver.events_until(Ended) if isinstance(each, Sample)] == [2]
    assert log_path(run.folder, "worker-0").read_text() == "loss: 2\n"


def test_clean_spares_what_it_is_told_to_keep_and_close_does_not(driver):
    runs = [driver.trial("echo loss: 1; sleep 600") for _ in range(2)]
    for run in runs:
        driver.backend.start(run, driver.emit)
        driver.events_until(Sample)
    assert driver.backend.clean(keep=[runs[0].job]) == [runs[1].job]
    wait_until(lambda: driver.backend.still_runs(runs[0].job))
