"""The Kubernetes client's connection pool, set up for one server and one client certificate.

Other packages pin the client as low as 31, so only what 31 to 37 have in common is used: `Configuration`,
and the `pool_manager` of `RESTClientObject`. What their defaults differ in is set here for all of them.
"""

import ipaddress
import socket
import ssl
import tempfile
import warnings
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies

import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.rest import RESTClientObject, should_bypass_proxies

from kubectl_zentune.kube.auth.kubeconfig import Target, pem
from kubectl_zentune.model.errors import InputError

_POOL_SIZE = 256  # every watch and followed log holds a connection
# Go's defaults, so that a load balancer does not drop a quiet watch. macOS calls the first TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPALIVE": 30, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 9}


def open_pool(target: Target, key_pair: bytes) -> urllib3.PoolManager:
    settings = Configuration(host=target.server)
    settings.retries = False
    settings.connection_pool_maxsize = _POOL_SIZE
    settings.verify_ssl = "insecure-skip-tls-verify" not in target.cluster
    settings.tls_server_name = target.cluster.get("tls-server-name")
    try:
        pool = _pool_through(_proxy_for(target), settings)
    except ImportError:
        raise InputError("A SOCKS proxy needs PySocks.", "Run `pip install pysocks`.") from None
    except ValueError:
        raise InputError("The proxy's address is not a URL.", "Check proxy-url and $HTTPS_PROXY.") from None
    pool.connection_pool_kw["socket_options"] = _socket_options()
    # Older clients add the public authorities, which would then be trusted beside the kubeconfig's own.
    pool.connection_pool_kw["ca_certs"] = None
    if target.server.startswith("https:"):
        pool.connection_pool_kw["ssl_context"] = _tls_context(target, key_pair)
    return pool


def _proxy_for(target: Target) -> str | None:
    proxy = target.cluster.get("proxy-url")
    if not proxy:
        server, variables = urlsplit(target.server), getproxies()
        if _is_loopback(server.hostname or ""):
            return None  # as in Go, the proxy variables never apply to this machine
        proxy = variables.get(server.scheme) or variables.get("all")
        if not proxy or should_bypass_proxies(target.server, variables.get("no", "")):
            return None
    return str(proxy) if "://" in str(proxy) else f"http://{proxy}"


def _pool_through(proxy: str | None, settings: Configuration) -> urllib3.PoolManager:
    settings.proxy, settings.no_proxy = None, ""
    parts = urlsplit(proxy or "")
    if proxy and parts.scheme.startswith("socks"):  # the client knows these only from 37 on
        from urllib3.contrib.socks import SOCKSProxyManager

        return SOCKSProxyManager(proxy, **RESTClientObject(settings).pool_manager.connection_pool_kw)
    settings.proxy = proxy
    if parts.username:
        login = unquote(f"{parts.username}:{parts.password or ''}")
        settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)
    pool: urllib3.PoolManager = RESTClientObject(settings).pool_manager
    return pool


def _socket_options() -> list[tuple[int, int, int | bytes]]:
    options = list(urllib3.connection.HTTPConnection.default_socket_options)
    options.append((socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1))
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            options.append((socket.IPPROTO_TCP, getattr(socket, name), value))
    return options


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _tls_context(target: Target, key_pair: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # as in Go, an intermediate may be the anchor
    authority = pem(target.cluster, "certificate-authority")
    try:
        if "insecure-skip-tls-verify" in target.cluster:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            warnings.simplefilter("ignore", urllib3.exceptions.InsecureRequestWarning)
        elif authority:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        else:
            context.load_default_certs()
        if key_pair:
            # OpenSSL reads keys only from files. This one is gone before any request is sent.
            with tempfile.NamedTemporaryFile() as file:
                file.write(key_pair)
                file.flush()
                context.load_cert_chain(file.name, password="")
    except (OSError, ValueError) as error:
        message = f"The kubeconfig's certificates or key cannot be used: {error}"
        raise InputError(message, "Get a fresh kubeconfig for this cluster.") from None
    return context
