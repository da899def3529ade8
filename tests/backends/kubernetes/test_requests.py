"""What the backend asks of a real API server, and how it takes bad replies."""

import threading

import pytest

from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.kube.errors import refusal
from kubectl_zentune.kube.transport import Transport
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.events import Ended, Gone, Sample
from tests.support.backend_driver import Driver
from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until


class Traffic:
    def __init__(self):
        self.requests = []
        self.spoil = lambda verb, path: None  # may raise, after the server has acted

    def count(self, verb):
        return sum(each == verb for each, _ in self.requests)


@pytest.fixture
def traffic(monkeypatch):
    made, send = Traffic(), Transport.send

    def observed(self, method, path, query, body, wait):
        verb = "WATCH" if query.get("watch") else method
        made.requests.append((verb, path))
        reply = send(self, method, path, query, body, wait)
        made.spoil(verb, path)
        return reply

    monkeypatch.setattr(Transport, "send", observed)
    return made


def run_to_end(driver, script="echo loss: 1"):
    run = driver.trial(script)
    driver.backend.start(run, driver.emit)
    events = driver.events_until(Ended)
    driver.backend.stop(run.job)
    driver.events_until(Gone)
    return [each.reading.value for each in events if isinstance(each, Sample)], events[-1].failure


def test_a_study_takes_at_most_8_requests_a_trial(namespace, tmp_path, traffic):
    driver = Driver.on_cluster(namespace, tmp_path)
    driver.backend.check(driver.trial("true").workload)
    assert [run_to_end(driver) for _ in range(8)] == [([1], None)] * 8
    driver.backend.close()
    assert len(traffic.requests) <= 8 * 8, traffic.requests


def test_a_429_and_a_5xx_on_every_kind_of_request_change_nothing(namespace, tmp_path, traffic):
    def spoil(verb, path):
        if (seen := traffic.requests.count((verb, path))) <= 2:
            raise refusal([503, 429][seen - 1], "", None)

    traffic.spoil = spoil
    driver = Driver.on_cluster(namespace, tmp_path)
    assert run_to_end(driver, "echo loss: 1; echo loss: 2") == ([1, 2], None)
    driver.backend.close()
    assert traffic.count("POST") == 2  # the first went through, and the second was a conflict
    assert not namespace.items("pytorchjobs,pods")


def test_studies_in_one_namespace_share_their_watches_and_end_them(namespace, tmp_path, traffic):
    before, cluster = set(threading.enumerate()), connect(ConnectionOptions(namespace.kubeconfig))
    drivers = [Driver.on_cluster(namespace, tmp_path, cluster) for _ in range(3)]
    for value, driver in enumerate(drivers):
        driver.backend.start(driver.trial(f"sleep {value}; echo loss: {value}"), driver.emit)
    for value, driver in enumerate(drivers):
        assert [each.reading.value for each in driver.events_until(Ended) if isinstance(each, Sample)] == [
            value
        ]
        driver.backend.close()
    watched = [path.rpartition("/")[2] for verb, path in traffic.requests if verb == "WATCH"]
    assert sorted(each for each in watched if each != "events") == ["pods", "pytorchjobs"]
    wait_until(lambda: set(threading.enumerate()) <= before, what="the end of all threads")


def test_keep_trials_leaves_a_finished_job_but_never_a_running_one(namespace, tmp_path):
    driver = Driver.on_cluster(namespace, tmp_path, keep_trials=True)
    run_to_end(driver)
    [finished] = namespace.trial_jobs()
    driver.backend.start(driver.trial("echo loss: 1; sleep 600"), driver.emit)
    driver.events_until(Sample)
    driver.backend.close()
    assert [job["metadata"]["name"] for job in namespace.trial_jobs()] == [finished["metadata"]["name"]]


def test_a_strangers_job_with_a_trials_name_is_neither_adopted_nor_deleted(namespace, tmp_path):
    driver = Driver.on_cluster(namespace, tmp_path)
    run = driver.trial("echo loss: 1")
    namespace.create_source(pytorchjob("true", run.job))
    driver.backend.adopt(run, driver.emit)
    assert "not this study's" in driver.events_until(Ended)[-1].failure.message
    driver.backend.close()
    assert len(namespace.items("pytorchjobs")) == 1
