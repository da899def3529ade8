"""What the versions of the Kubernetes client differ in. CI runs these on the oldest and on the newest."""

import socket
import sys
from types import SimpleNamespace

import certifi
import pytest
import trustme

from kubectl_zentune.kube.connection_pool import open_pool
from kubectl_zentune.kube.errors import UntrustedError
from kubectl_zentune.model.errors import InputError
from tests.support.api_server import authority, inline

PROXY = "http://proxy.test:3128"


@pytest.fixture
def pool_for(monkeypatch):
    """Nothing connects: a pool opens no socket before its first request."""

    def make(server="https://api.corp.test", variables=None, **entry):
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        for name, value in (variables or {}).items():
            monkeypatch.setenv(name, value)
        return open_pool(SimpleNamespace(server=server, cluster=entry), b"")

    return make


@pytest.mark.parametrize(
    ("server", "variables", "proxy"),
    [
        ("https://api.corp.test", {}, None),
        ("https://api.corp.test", {"HTTPS_PROXY": PROXY}, PROXY),
        ("https://api.corp.test", {"HTTPS_PROXY": "proxy.test:3128"}, PROXY),
        ("https://api.corp.test", {"HTTP_PROXY": PROXY}, None),
        ("https://api.corp.test", {"https_proxy": PROXY, "http_proxy": "http://other.test:1"}, PROXY),
        ("https://api.corp.test", {"HTTPS_PROXY": PROXY, "NO_PROXY": "a.test,.corp.test"}, None),
        ("https://api.corp.test", {"HTTPS_PROXY": PROXY, "NO_PROXY": "*"}, None),
        ("https://192.0.2.7:6443", {"HTTPS_PROXY": PROXY, "NO_PROXY": "192.0.2.0/24"}, None),
        ("https://127.0.0.1:6443", {"HTTPS_PROXY": PROXY}, None),
    ],
)
def test_the_proxy_variables_count_as_they_do_for_kubectl(pool_for, server, variables, proxy):
    used = pool_for(server, variables).proxy
    assert (used.url if used else None) == proxy


def test_a_proxys_login_is_sent_to_it(pool_for):
    pool = pool_for(**{"proxy-url": "http://ann:a%40b@proxy.test:3128"})
    assert pool.proxy_headers == {"proxy-authorization": "Basic YW5uOmFAYg=="}


@pytest.mark.filterwarnings("ignore:SOCKS support")
def test_a_socks_proxy_without_its_library_names_the_cure(pool_for, monkeypatch):
    monkeypatch.setitem(sys.modules, "socks", None)
    with pytest.raises(InputError, match="pip install pysocks"):
        pool_for(**{"proxy-url": "socks5://proxy.test:1080"})


def test_a_quiet_connection_is_kept_alive(pool_for):
    assert (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1) in pool_for().connection_pool_kw["socket_options"]


def test_a_public_authority_is_not_trusted_beside_the_kubeconfigs(server, connect_as, monkeypatch, tmp_path):
    authority().cert_pem.write_to_path(tmp_path / "public.pem")
    monkeypatch.setattr(certifi, "where", lambda: str(tmp_path / "public.pem"))
    server.on("GET", "/version", {})
    cluster = connect_as({"token": "t"}, {"certificate-authority-data": inline(trustme.CA().cert_pem)})
    with pytest.raises(UntrustedError):
        cluster.get_path("/version")
