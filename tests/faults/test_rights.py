from pathlib import Path

import pytest
import yaml

from tests.support.cluster import wait_until
from tests.support.lab_study import endings, limit_namespace
from tests.support.paths import ROOT

ROLE = ROOT / "examples/role-tune.yaml"


@pytest.fixture
def tenant(study, kubeconfig):
    """The study runs as a user with no rights: the lab's own, else an impersonated one."""
    own = Path(kubeconfig).with_name("tenant.kubeconfig")
    study.flags += ["--kubeconfig", str(own)] if own.exists() else ["--as", "tenant"]
    return own if own.exists() else Path(kubeconfig)


def grant(namespace, role):
    namespace.create(role)
    namespace.kubectl("create", "rolebinding", "zentune", "--role", "zentune", "--user", "tenant")
    wait_until(
        lambda: "yes" in namespace.kubectl("auth", "can-i", "list", "pods", "--as", "tenant", check=False)
    )


def test_the_documented_role_is_enough_and_no_token_is_stored(study, tenant):
    grant(study.namespace, yaml.safe_load(ROLE.read_text()))
    limit_namespace(study.namespace, {"limits.cpu": "1"})
    study.source("echo loss: 1", resources={"limits": {"cpu": "500m"}})
    assert set(endings(study.tune("--set", "cpu=1,2"))) == {1, "quota"}
    assert "warning" not in study.stderr
    user = yaml.safe_load(tenant.read_text())["users"][0]["user"]
    secret = (user.get("token") or user["client-key-data"]).encode()
    assert not [
        path for path in study.plugin.folder.rglob("*") if path.is_file() and secret in path.read_bytes()
    ]


def test_a_right_that_would_be_missed_only_later_is_named_before_any_trial(study, tenant):
    role = yaml.safe_load(ROLE.read_text())
    role["rules"][0]["verbs"].remove("delete")
    role["rules"] = [rule for rule in role["rules"] if rule["resources"] != ["pods/log"]]
    grant(study.namespace, role)
    study.source("echo loss: 1")
    study.tune(code=2)
    assert "delete pytorchjobs, get pods/log" in study.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["jbo"], "Did you mean 'job'?"),
        (["job", "--as", "tenant"], "role-tune.yaml"),
        (["job", "--submit-namespace", "no-such-namespace"], "There is no namespace"),
        (["job", "--kubeconfig", "missing"], "does not exist"),
    ],
    ids=["no such job", "no rights", "no such namespace", "no kubeconfig"],
)
def test_a_bad_connection_is_bad_input(study, words, said):
    study.source("echo loss: 1")
    assert said in study.plugin.run("tune", *study.flags, "--env", "X=1", *words, code=2).stderr
    assert not study.namespace.trial_jobs()


def test_an_unreachable_server_is_bad_input(study, relay):
    relay.cut()
    assert "Cannot reach the API server" in study.plugin.run("tune", "job", *study.flags, code=2).stderr
