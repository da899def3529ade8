import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.workloads.kinds import find_job, kind_named
from tests.support.builders import pytorchjob


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([], "holds no PyTorchJob"),
        ([None, {"kind": "Job"}], "only: Job"),
        ([pytorchjob()] * 2, "holds 2 jobs"),
    ],
)
def test_a_file_must_hold_one_job(documents, cause):
    with pytest.raises(InputError, match=cause):
        find_job(documents, "f.yaml")


def test_an_unknown_kind_suggests_the_nearest():
    with pytest.raises(InputError, match="Did you mean 'pytorchjob'"):
        kind_named("pytorch")
