"""Public TrainJob manifests, edited with no cluster. Their commands are never run."""

import difflib

import pytest

from kubectl_zentune.lookup.references import resolve_references
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.results.user_files import UserFile, UserFiles
from tests.support.paths import SHARED, needs_corpus

# For a new flag: the end of the line that gets it, or the words of the refusal.
CASES = {
    "aicr-no-command": "'nccl-all-reduce-runtime' for its command",
    "awsome-pointworld": "+--zz=4",
    "kai-simple": "+- --zz=4",
    "kubeflow-kueue": "reads no arguments",
    "kubeflow-multi-step": "reads no arguments",
    "kubeflow-runtime-patches": "reads no arguments",
    "odh-mpirun-wrapper": '+- "4"',
    "odh-runtime-only": "'mpi' for its command",
}
pytestmark = needs_corpus


def exported(name, *setting):
    """The lines that an export adds and removes, and the job that it holds afterwards."""
    file = UserFile.parse((SHARED / f"corpus/manifests/trainjob-{name}.yaml").read_bytes(), name)
    files = UserFiles([file])
    job = resolve_references(files.job(), files.documents, None, None)
    [edited] = files.edited(job, job, job.with_settings([Setting(*setting)]))
    lines = list(difflib.ndiff(file.text.splitlines(), edited.text.splitlines()))
    added, removed = ([line[2:].strip() for line in lines if line[0] == sign] for sign in "+-")
    again = UserFiles([UserFile.parse(edited.data, name)])
    return added, removed, resolve_references(again.job(), again.documents, None, None)


@pytest.mark.parametrize("name", CASES)
def test_a_variable_is_added_and_no_line_changes(name):
    added, removed, job = exported(name, "env", "OMP_NUM_THREADS", "7")
    assert job.program_view().env["OMP_NUM_THREADS"] == "7"
    assert not removed and len(added) <= 4


@pytest.mark.parametrize(("name", "outcome"), CASES.items())
def test_a_new_flag_follows_the_program_or_is_refused(name, outcome):
    if not outcome.startswith("+"):
        with pytest.raises(InputError, match=outcome):
            exported(name, "flag", "zz", "4")
        return
    added, _, job = exported(name, "flag", "zz", "4")
    assert added[-1].endswith(outcome[1:]) and job.program_view().flags["zz"] == "4"


@pytest.mark.parametrize(
    ("name", "setting", "lines"),
    [
        ("kai-simple", ("flag", "epochs", "3"), ["- --epochs=3"]),
        ("awsome-pointworld", ("flag", "distributed", "false"), ["--distributed=false \\"]),
        ("odh-mpirun-wrapper", ("env", "BENCH_BATCH_SIZE", "8"), ['value: "8"']),
        ("odh-mpirun-wrapper", ("field", "gpu", "4"), ['nvidia.com/gpu: "4"'] * 2),
        ("kubeflow-multi-step", ("field", "nodes", "4"), ["numNodes: 4"]),
    ],
)
def test_a_known_value_changes_in_its_own_line(name, setting, lines):
    added, removed, _ = exported(name, *setting)
    assert added == lines and len(removed) == len(lines)
