import contextlib
import json
import os

import pytest

from tests.support.cluster import Namespace, wait_until
from tests.support.paths import SHARED
from tests.workloads.trainjob.controller import API, Controller

KINDS = ("trainjobs", "trainingruntimes", "clustertrainingruntimes")


@pytest.fixture(scope="session")
def has_trainer(kubeconfig):
    """Whether the real Trainer runs here. If not, its CRDs are installed."""
    cluster = Namespace(kubeconfig, "default")
    if "validator.trainjob.trainer.kubeflow.org" in json.dumps(
        cluster.items("validatingwebhookconfigurations")
    ):
        return True

    def served():
        found = cluster.kubectl("get", "--raw", f"/apis/{API}", check=False)
        return all(f'"{kind}"' in found for kind in KINDS)

    for kind in () if served() else KINDS:
        path = SHARED / "crds" / f"trainer.kubeflow.org_{kind}.yaml"
        if not path.exists() and not os.environ.get("CI_REQUIRES_ALL"):
            pytest.skip("the cluster has no TrainJob CRDs, and there is no ../shared/crds")
        cluster.kubectl("create", "-f", path, check=False)  # another worker may have come first
    wait_until(served, what="the TrainJob CRDs")
    return False


@pytest.fixture
def trainer(has_trainer, namespace):
    """A namespace in which TrainJobs run."""
    with contextlib.nullcontext() if has_trainer else Controller(namespace):
        yield namespace
