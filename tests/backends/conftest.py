import pytest

from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.pods import ConnectionOptions
from tests.support.fake_cluster import FakeCluster


@pytest.fixture
def fake():
    made = FakeCluster(trial_seconds=None)
    yield made
    made.close()


@pytest.fixture
def cluster(fake, tmp_path):
    """A connection to `fake`."""
    made = connect(ConnectionOptions(fake.kubeconfig(tmp_path / "kubeconfig")))
    yield made
    made.close()
