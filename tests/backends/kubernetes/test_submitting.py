"""A create whose reply is lost makes one job, and never takes another's for its own."""

import pytest

from kubectl_zentune.backends.kubernetes.backend import KubernetesBackend
from kubectl_zentune.model.events import Ended, Gone
from tests.support.backend_driver import KIND, STUDY_ID, Driver


@pytest.fixture
def driver(cluster, tmp_path):
    made = Driver(KubernetesBackend(cluster, "team", STUDY_ID, KIND), tmp_path, "team")
    yield made
    made.backend.close()


def run_with_a_lost_reply(fake, driver, run, made_meanwhile, until):
    def refuse(verb, plural, name):
        if verb == "POST" and not fake.items("pytorchjobs"):
            fake.create(made_meanwhile)
            return 500, "the reply is lost"
        return None

    fake.refuse, fake.trial_seconds = refuse, 0
    driver.backend.start(run, driver.emit)
    last = driver.events_until(until)[-1]
    driver.backend.stop(run.job)
    driver.events_until(Gone)
    return last


def test_a_create_that_went_through_unseen_yields_the_one_job(fake, driver):
    run = driver.trial("true")
    assert run_with_a_lost_reply(fake, driver, run, run.workload.manifest, Ended).failure is None
    assert (len(fake.trials), fake.items("pytorchjobs")) == (1, [])


def test_another_owners_job_is_neither_followed_nor_deleted(fake, driver):
    run = driver.trial("true")
    theirs = run.workload.manifest | {"metadata": {"name": run.job}}
    assert "not this study's" in run_with_a_lost_reply(fake, driver, run, theirs, Ended).failure.message
    assert len(fake.items("pytorchjobs")) == 1
