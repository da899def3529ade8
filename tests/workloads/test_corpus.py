"""Public PyTorchJob manifests. Their commands are never run."""

import json
import re

import pytest

from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.isolation.volumes import persistent_volumes
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.workloads.kinds import find_job, workload_for
from tests.support.paths import SHARED, needs_corpus
from tests.workloads.jobs import containers, pods, trial

FOLDER = SHARED / "corpus" / "manifests"
CASES = json.loads((FOLDER / "expected.json").read_text()) if FOLDER.is_dir() else []
TAKE_NO_FLAG = {
    "sdk-heredoc-sft.yaml": "reads no arguments",
    "quickstart-ddp-inline.yaml": "reads no arguments",
    "quickstart-neuron-inline.yaml": "reads no arguments",
    "do-eks-fsdp-opaque-cmd.yaml": "known only at run time",
    "fms-sft-configmap.yaml": "no command or args",
    "pytorch-operator-no-command.yaml": "no command or args",
}
pytestmark = [
    needs_corpus,
    pytest.mark.parametrize(
        "case", [case for case in CASES if case["replica_types"]], ids=lambda case: case["file"]
    ),
]


def load(case):
    documents = read_documents((FOLDER / case["file"]).read_text(), case["file"])
    return workload_for(find_job(documents, case["file"]), documents)


def words(workload):
    return [
        " ".join(map(str, each.get("command", []) + each.get("args", []))) for each in containers(workload)
    ]


def test_a_new_flag_follows_the_program_or_is_refused(case):
    job, settings = load(case), [Setting("flag", "zz", "4")]
    if case["file"] in TAKE_NO_FLAG:
        with pytest.raises(InputError, match=TAKE_NO_FLAG[case["file"]]):
            job.with_settings(settings)
        return
    tuned = job.with_settings(settings)
    assert (tuned.program_view().name, tuned.program_view().flags["zz"]) == (case["program"], "4")
    assert [re.sub(" --zz[ =]4", "", text, count=1) for text in words(tuned)] == words(job)
    assert all(text.index("--zz") > text.rindex(case["program"] or "--", 0, -6) for text in words(tuned))


def test_a_variable_and_a_known_flag_land_on_every_replica_type(case):
    job, flag = load(case), case["existing_flag"]
    expected = {("env", "OMP_NUM_THREADS"): None}
    if flag:
        expected["flag" if flag.startswith("-") else "arg", flag.lstrip("-")] = case["existing_value"]
    for (kind, target), present in expected.items():
        assert not present or {each.present for each in job.locate(kind, target)} == {present}
        locations = job.with_settings([Setting(kind, target, "77")]).locate(kind, target)
        assert [(each.where.partition(":")[0], each.present) for each in locations] == [
            (name, "77") for name in case["replica_types"]
        ]


def test_a_trial_keeps_its_program_and_images_and_can_write_to_no_volume(case):
    job = load(case)
    made = trial(job)
    assert made.program_view().name == job.program_view().name
    assert [each["image"] for each in containers(made)] == [each["image"] for each in containers(job)]
    for pod, container in zip(pods(made), containers(made), strict=True):
        mounts = [
            each for each in container.get("volumeMounts", []) if each["name"] in persistent_volumes(pod)
        ]
        assert all(each["readOnly"] for each in mounts)
