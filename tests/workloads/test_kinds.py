import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.workloads.kinds import find_job, kind_named
from tests.support.builders import batch_job, pytorchjob

SUPPORTED = "Give a PyTorchJob, TrainJob, Job, JobSet, MPIJob or RayJob."
TWO_JOBS = [batch_job(name="download"), batch_job(name="train")]


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([], "holds no PyTorchJob"),
        ([None, {"kind": "ConfigMap"}], "only: ConfigMap"),
        ([pytorchjob()] * 2, "holds 2 jobs named pytorchjob/job"),
        (TWO_JOBS, "holds 2 jobs: job/download, job/train.\n.*-f FILE job/train"),
    ],
)
def test_a_file_must_hold_one_job(documents, cause):
    with pytest.raises(InputError, match=cause):
        find_job(documents, "f.yaml")


@pytest.mark.parametrize("target", ["train", "job/train", "jobs.batch/train"])
def test_a_name_says_which_of_a_files_jobs_is_meant(target):
    assert find_job(TWO_JOBS, "f.yaml", target) is TWO_JOBS[1]


@pytest.mark.parametrize("target", ["other", "jobset/train"])
def test_a_name_that_the_file_lacks_gets_those_that_it_has(target):
    with pytest.raises(InputError, match="It holds: job/download, job/train"):
        find_job(TWO_JOBS, "f.yaml", target)


def test_a_job_beside_a_pytorchjob_is_meant_only_when_it_is_named():
    documents = [TWO_JOBS[0], pytorchjob()]
    assert find_job(documents, "f.yaml") is documents[1]
    assert find_job(documents, "f.yaml", "job/download") is documents[0]


@pytest.mark.parametrize("word", ["tfjob", "cronjob", "pytorch", "jobs.batch.volcano.sh"])
def test_a_kind_that_we_lack_gets_the_list_and_no_guess(word):
    with pytest.raises(InputError) as raised:
        kind_named(word)
    assert (raised.value.message, raised.value.hint) == (f"'{word}' is not supported.", SUPPORTED)


@pytest.mark.parametrize(
    ("document", "name"),
    [
        ({"apiVersion": "kubeflow.org/v1", "kind": "TFJob"}, "TFJob"),
        ({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job"}, "The Job of batch.volcano.sh/v1alpha1"),
    ],
)
def test_so_does_a_file_of_such_a_kind(document, name):
    with pytest.raises(InputError) as raised:
        find_job([{"kind": "Service"}, document], "f.yaml")
    assert (raised.value.message, raised.value.hint) == (f"f.yaml: {name} is not supported.", SUPPORTED)
