import pytest

from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions


@pytest.fixture
def cluster(fake, tmp_path):
    """A connection to `fake`, whose trials run until they are deleted."""
    fake.trial_seconds = None
    made = connect(ConnectionOptions(fake.kubeconfig(tmp_path / "kubeconfig")))
    yield made
    made.close()
