"""`profile`, and what a study does when the probe is in the way."""

import sys

import pytest

from kubectl_zentune.measurement.findings import profile_of
from tests.support.builders import pytorchjob
from tests.support.cluster import wait_until
from tests.support.trials import trial_record

STEPS = 'for step in $(seq 1 30); do sleep 0.1; echo "step $step/30 loss=0.5"; done'
LOCAL = ("--backend", "local")


def test_it_runs_the_baseline_alone_and_tune_goes_on_from_there(plugin):
    file = plugin.write("job.yaml", pytorchjob(STEPS))
    profile = plugin.json("profile", "-f", file, *LOCAL, "--study", "study")
    assert (profile["pace"]["unit"], profile["pace"]["source"]) == ("steps/s", "log")
    assert (profile["bottleneck"], profile["input_wait"], profile["gpu_memory"]) == ("unknown", None, None)
    assert profile["projected_seconds"] > 3
    assert [trial["role"] for trial in plugin.json("show")["trials"]] == ["baseline"]

    result = plugin.json("tune", "--resume", "study", "--env", "X=1,2", "--confirm", "0")
    assert sorted(trial["params"].get("X", 0) for trial in result["trials"]) == [0, 1, 2]
    assert "cannot change the knobs" in plugin.run("tune", "--resume", "study", "--env", "Y=1", code=2).stderr
    assert "- Image: zentune.test/pytorch:lab" in plugin.run("report", "-o", "markdown").stdout


def test_a_job_that_fails_has_no_profile(plugin):
    file = plugin.write("job.yaml", pytorchjob("exit 3"))
    assert plugin.json("profile", "-f", file, *LOCAL, code=1)["pace"] is None


@pytest.mark.parametrize(
    ("wait", "throttled", "bottleneck"),
    [
        (0.66, 0.0, "input"),
        (0.66, 0.3, "input"),
        (0.3, 0.9, "cpu-limit"),
        (None, 0.9, "cpu-limit"),
        (0.03, 0.1, "compute"),
        (None, 0.1, "unknown"),
    ],
)
def test_the_larger_share_names_the_bottleneck(wait, throttled, bottleneck):
    metrics = {"cpu_throttled": throttled} | ({"input_wait": wait} if wait else {})
    assert (
        profile_of([trial_record(0, "baseline", state="complete", gauges=metrics)]).bottleneck == bottleneck
    )


def tune(plugin, script, *words, code=0):
    file = plugin.write("job.yaml", pytorchjob(script))
    options = ("--env", "X=1", "--minimize", "loss", "--confirm", "0")
    return plugin.run("tune", "-f", file, *LOCAL, *options, *words, code=code)


def test_a_baseline_that_fails_with_the_probe_runs_once_without_and_so_do_all_trials(plugin):
    done = tune(plugin, 'echo "$ZENTUNE_PROBE" | grep -v variables | grep -q fence && echo loss=1')
    assert "the probe may be the cause" in " ".join(done.stderr.split())
    assert [trial["value"] for trial in plugin.json("show")["trials"]] == [1, 1]


def test_a_baseline_that_fails_either_way_gets_the_probe_back_on_a_resume(plugin):
    script = (
        "case $ZENTUNE_PROBE in *variables*) echo with;; *) echo;; esac >> runs; [ -e mended ] && echo loss=1"
    )
    tune(plugin, script, "--study", "study", code=1)
    plugin.write("mended", "")
    plugin.run("tune", "--resume", "study")
    assert (plugin.folder / "runs").read_text().splitlines() == ["with", "with", "", "with", "with"]


@pytest.mark.parametrize(("words", "loaded"), [((), 1), (("--no-probe",), 0)])
def test_trials_carry_it_unless_told_not_to(plugin, words, loaded):
    code = "import argparse, sys; print('loss:', int('zentune_probe.adapters.options' in sys.modules))"
    tune(plugin, [sys.executable, "-c", code], *words)
    assert [trial["value"] for trial in plugin.json("show")["trials"]] == [loaded, loaded]


def test_a_cluster_that_refuses_it_gets_trials_without_it(plugin, namespace):
    rule = {"apiGroups": ["kubeflow.org"], "apiVersions": ["v1"], "operations": ["CREATE"]}
    allowed = "!has(object.spec.pytorchReplicaSpecs.Worker.template.spec.volumes)"
    where = {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": namespace.name}}
    matches = {"resourceRules": [rule | {"resources": ["pytorchjobs"]}], "namespaceSelector": where}
    policy = {"matchConstraints": matches, "validations": [{"expression": allowed, "message": "no volumes"}]}
    binding = {"policyName": namespace.name, "validationActions": ["Deny"]}
    namespace.create(
        head | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        head | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    )
    words = ("tune", "-f", plugin.write("job.yaml", pytorchjob()), "--env", "X=1", "--dry-run=server")
    try:
        wait_until(lambda: "mountPath: /zentune-probe" not in plugin.run(*words, *namespace.flags).stdout)
        done = plugin.run(*words, *namespace.flags)
        assert "no volumes" in " ".join(done.stderr.split())
        assert "ZENTUNE_FENCE" in done.stdout
    finally:
        namespace.kubectl(
            "delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", namespace.name
        )
