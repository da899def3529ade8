"""The core alone: a kind that gives only the abstract methods."""

import pytest

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import PodSet, Resource
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.workloads.base import Workload
from tests.support.builders import container
from tests.workloads.jobs import DATA, containers, env_of, script_of, trial, tuned


class Gang(Workload):
    resource = Resource("example.com/v1", "Gang", "gangs")
    job_name_label = "example.com/gang"

    def templates(self):
        spec = self.manifest["spec"]
        return [PodSet("member", spec["size"], spec["template"], "pytorch")]

    def controller_env(self, rank=None, port=None):
        return {"MEMBER": None}

    def check_spec(self):
        pass

    def trial_spec(self, hosts):
        return self.authored_spec() | {"retries": 0}

    def pod_hosts(self, job_name):
        return ["member"], f"{job_name}-member-0"

    def name_limit(self):
        return 40

    def replica_of(self, pod):
        return None

    def is_finished(self, succeeded):
        return "member-0" in succeeded


@pytest.fixture
def gang():
    main = container("python train.py --host job-member-0 --bs 8", volumeMounts=DATA["volumeMounts"])
    spec = {"size": 2, "template": {"spec": {"containers": [main], **DATA["pod"]}}}
    return Gang({"metadata": {"name": "job", "uid": "1"}, "spec": spec, "status": {}})


def test_knobs_and_safety_edits_need_nothing_more(gang):
    settings = [Setting("flag", "bs", "4"), Setting("env", "N", "7"), Setting("field", "cpu", "2")]
    made = trial(gang.with_settings(settings))
    [main] = containers(made)
    assert script_of(made) == "python train.py --host study-3-member-0 --bs 4"
    assert (env_of(made)["N"], main["resources"]["limits"]) == ("7", {"cpu": 2})
    assert main["volumeMounts"][0]["readOnly"]
    assert (made.manifest["spec"]["retries"], made.pod_selector()) == (0, "example.com/gang=study-3")
    assert made.replica_names() == ["member-0", "member-1"]


def test_an_export_learns_its_name_from_the_kinds_label(gang):
    exported = gang.with_manifest(gang.as_export())
    assert "--host $(GANG_NAME)-member-0" in script_of(exported)
    assert "example.com/gang" in str(containers(exported)[0]["env"])


def test_what_the_kind_cannot_do_is_refused(gang):
    with pytest.raises(InputError, match="nodes cannot be tuned in this Gang"):
        tuned(gang, nodes=3)
    with pytest.raises(InputError, match="local backend cannot run this Gang"):
        gang.local_replicas(1)
    with pytest.raises(InputError, match="MEMBER is set by the operator"):
        gang.locate("env", "MEMBER")
