import pytest

from kubectl_zentune.results.user_files import is_same_job
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import batch_job


@pytest.mark.parametrize(
    ("name", "other", "is_same"),
    [
        ("sft-20270101", "sft-20270102", True),
        ("sft-2027-01-01-0300", "sft-2027-01-02-0301", True),
        ("sft-3f9a2c1", "sft-77ab0e2", True),
        ("llama-7b-20270101", "llama-13b-20270102", False),
        ("sft-1", "sft-2", False),
    ],
)
def test_another_days_copy_is_the_same_job(name, other, is_same):
    assert is_same_job(workload_for(batch_job(name=name)), workload_for(batch_job(name=other))) is is_same
