"""What a job kind or a knob kind is stays in its own package."""

import ast
import re
from functools import cache
from typing import get_args

import pytest

from kubectl_zentune.config.schema import KnobSetting
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.model.knob import KnobKind
from kubectl_zentune.workloads.kinds import KINDS
from tests.support.paths import ROOT

PACKAGE = ROOT / "kubectl_zentune"
# The PET_* variables and MASTER_ADDR are torchrun's, whichever controller sets them.
OF_A_JOB_KIND = re.compile(
    r"ReplicaSpecs|runPolicy|elasticPolicy|schedulingPolicy|minResources|rdzv(Id|Host|Conf|Backend)"
    r"|[nN](um)?[pP]rocPerNode|numNodes|resourcesPerNode|runtimeRef|runtimePatches|pod(Spec|Template)Overrides"
    r"|trainingRuntimeSpec|replicatedJobs|mlPolicy|spec\.trainer|(PYTORCH|TRAIN)JOB_NAME"
    r"|(training|trainer)\.kubeflow\.org|jobset\.sigs\.k8s\.io|^(Master|Worker|Launcher)$"
    r"|^job-name$|spec\.(parallelism|completions)|completionMode|backoffLimit|JOB_COMPLETION_INDEX"
    r"|slotsPerWorker|rayClusterSpec|GroupSpec|runtimeEnvYAML|ray\.io/(?!priority)"
)


@cache
def trees():
    return {path: ast.parse(path.read_text()) for path in sorted(PACKAGE.rglob("*.py"))}


def nodes_outside(package):
    for path, tree in trees().items():
        if not path.is_relative_to(PACKAGE / package):
            for node in ast.walk(tree):
                yield path.relative_to(PACKAGE), node


def texts_in(node):
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant)]


def asks_for_a_knob_kind(node):
    if not isinstance(node, ast.Compare) or not ast.unparse(node.left).endswith("kind"):
        return False
    return any(text in KNOB_KINDS for text in texts_in(node))


def test_no_other_package_names_a_job_kinds_fields_labels_or_variables():
    found = [
        f"{path}:{node.lineno}: {node.value}"
        for path, node in nodes_outside("workloads")
        if isinstance(node, ast.Constant) and OF_A_JOB_KIND.search(str(node.value))
    ]
    assert found == []


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.resource.kind)
def test_that_search_knows_each_job_kind(kind):
    for text in (kind.job_name_label, *kind.fields.size_paths):
        assert OF_A_JOB_KIND.search(text)


def test_no_other_package_asks_which_kind_a_knob_is():
    assert asks_for_a_knob_kind(ast.parse("knob.kind in ('flag', 'switch')", mode="eval").body)
    assert [
        f"{path}:{node.lineno}" for path, node in nodes_outside("knobs") if asks_for_a_knob_kind(node)
    ] == []


def test_each_knob_kind_can_be_stored_and_named_in_a_config_file():
    assert tuple(KNOB_KINDS) == get_args(KnobKind)
    assert {f"target_{name}" for name in KNOB_KINDS} <= KnobSetting.model_fields.keys()
