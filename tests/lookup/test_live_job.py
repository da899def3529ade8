"""Which kind a bare name means."""

import pytest

from kubectl_zentune.cli.job_source import connect_to, live_job
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from tests.support.builders import batch_job, mpijob, pytorchjob, rayjob


def kind_found(fake, *jobs):
    for job in jobs:
        fake.create(job)
    return live_job(connect_to(ConnectionOptions()), "job").resource.kind


def test_a_pytorchjob_comes_first_and_needs_no_right_to_other_kinds(fake):
    assert kind_found(fake, batch_job(), pytorchjob()) == "PyTorchJob"
    assert not [path for _, _, path in fake.requests if "/batch/" in path]


def test_a_role_with_only_jobs_finds_one(fake):
    fake.refuse = lambda verb, plural, name: None if plural == "jobs" else (403, f"{plural} is forbidden")
    assert kind_found(fake, batch_job()) == "Job"


def test_among_the_other_kinds_it_must_be_unique(fake):
    with pytest.raises(InputError, match="Say which: job/job or mpijob/job"):
        kind_found(fake, batch_job(), mpijob())


def test_a_rayjobs_own_submitter_does_not_count(fake):
    submitter = batch_job()
    submitter["metadata"]["ownerReferences"] = [{"kind": "RayJob", "name": "job"}]
    assert kind_found(fake, submitter, rayjob()) == "RayJob"
