import threading

import pytest

from kubectl_zentune.backends.kubernetes.backend import KubernetesBackend
from kubectl_zentune.model.events import Ended, Gone, Sample
from tests.capacity.clusters import GPU, gpus_down, node
from tests.support.backend_driver import KIND, STUDY_ID, Driver


@pytest.fixture
def driver(cluster, tmp_path):
    made = Driver(KubernetesBackend(cluster, "team", STUDY_ID, KIND, wait_resources=True), tmp_path, "team")
    yield made
    made.backend.close()


def test_a_trial_is_held_while_a_device_plugin_restarts_and_then_runs(fake, driver):
    down = fake.create(gpus_down("a", 8))
    run = driver.trial("true", resources={"limits": {GPU: 8}})
    driver.backend.check(run.workload)
    driver.backend.start(run, driver.emit)
    waiting = driver.next_event()
    assert (waiting.held, "device plugin" in waiting.message, fake.trials) == (True, True, [])
    fake.put(down | {"status": node("a", gpu=8)["status"]})
    driver.events_until(Sample)


def test_a_held_trial_is_stopped_with_no_request_for_its_job(fake, driver):
    fake.create(gpus_down("a", 8))
    run = driver.trial("true", resources={"limits": {GPU: 8}})
    driver.backend.start(run, driver.emit)
    assert driver.next_event().held
    driver.backend.stop(run.job)
    driver.events_until(Gone)
    assert not any(run.job in path for _, _, path in fake.requests)


def test_a_trial_that_could_never_fit_ends_with_no_job(fake, driver):
    fake.create(node("a", gpu=4))
    driver.backend.start(driver.trial("true", resources={"limits": {GPU: 8}}), driver.emit)
    failure = driver.events_until(Ended)[-1].failure
    assert (failure.reason, "could never fit" in failure.message, fake.trials) == ("unschedulable", True, [])


@pytest.mark.parametrize("how", ["stop", "close"])
def test_a_running_trial_is_deleted_though_its_adoption_is_cut_short(fake, driver, how):
    run, answered = driver.trial("true"), threading.Event()
    fake.create(run.workload.manifest)
    fake.refuse = lambda verb, plural, name: plural == "nodes" and not answered.wait()
    driver.backend.adopt(run, driver.emit)
    driver.backend.stop(run.job) if how == "stop" else driver.backend.close()
    driver.events_until(Gone)
    answered.set()
    assert fake.items("pytorchjobs") == []
