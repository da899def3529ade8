import pytest

from kubectl_zentune.kube import errors
from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from tests.support.api_server import ApiServer, kubeconfig_text


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test sees the developer's own cluster or proxy, or waits long between attempts."""
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "POD_NAMESPACE", "HTTPS_PROXY", "https_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(errors, "LONGEST_PAUSE", 0.02)


@pytest.fixture
def server():
    made = ApiServer()
    yield made
    made.close()


@pytest.fixture
def connect_as(server, tmp_path):
    def make(user, entry=None, **flags):
        path = tmp_path / "kubeconfig"
        path.write_text(kubeconfig_text(server.entry | (entry or {}), user))
        return connect(ConnectionOptions(kubeconfig=str(path), **flags))

    return make


@pytest.fixture
def cluster(connect_as):
    made = connect_as({"token": "s3cret-token"})
    yield made
    made.close()
