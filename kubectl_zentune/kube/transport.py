"""One HTTP request to the API server, through the Kubernetes client's connection pool."""

from __future__ import annotations

import ipaddress
import ssl
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any
from urllib.parse import unquote, urlencode, urlsplit

import urllib3
from kubernetes.client.configuration import Configuration
from kubernetes.client.exceptions import ApiException
from kubernetes.client.rest import RESTClientObject

from kubectl_zentune import __version__
from kubectl_zentune.kube.auth.credentials import Credentials
from kubectl_zentune.kube.auth.kubeconfig import Target, pem
from kubectl_zentune.kube.errors import UntrustedError, refusal
from kubectl_zentune.model.errors import ClusterError, InputError

CONNECT_SECONDS = 5.0
_POOL_SIZE = 256  # every watch and followed log holds a connection
_CHUNK_BYTES = 2**16
_CONNECTION_FAULTS = (urllib3.exceptions.HTTPError, HTTPException, OSError, ApiException)


class SilenceError(ClusterError):
    """The server sent nothing for as long as the caller would wait."""


class Reply:
    """A successful reply whose body has not been read."""

    def __init__(self, response: urllib3.BaseHTTPResponse, server: str) -> None:
        self._response = response
        self._server = server
        self._lock = threading.Lock()
        self._aborted = False

    def chunks(self) -> Iterator[bytes]:
        """The body as it arrives. Raises ClusterError unless the server itself ended it."""
        try:
            while chunk := self._response.read1(_CHUNK_BYTES, decode_content=True):
                yield chunk
        except _CONNECTION_FAULTS as error:
            raise _unreachable(self._server, error) from None
        finally:
            with self._lock:
                self._response.close()
                self._response.release_conn()
        if self._aborted:
            raise ClusterError("The stream was ended early.")

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def abort(self) -> None:
        """Wake the thread that reads this reply."""
        with self._lock, suppress(RuntimeError, ValueError, OSError):  # it has ended already
            self._aborted = True
            self._response.shutdown()


class Transport:
    def __init__(self, target: Target, credentials: Credentials) -> None:
        self._target = target
        self._credentials = credentials
        self._lock = threading.Lock()
        self._client: Any = None
        self._key_pair = b""
        self.clock_offset = 0.0  # the server's clock less ours, to about half a second

    def send(self, method: str, path: str, query: Mapping[str, object], body: object, wait: float) -> Reply:
        """Raises ClusterError for a failure. `wait` limits each silence, not the whole reply."""
        pairs = [(key, value) for key, value in query.items() if value not in ("", None)]
        url = self._target.server + path + (f"?{urlencode(pairs)}" if pairs else "")
        try:
            return self._send(method, url, body, wait)
        except ClusterError as error:
            if error.status != 401:
                raise
        return self._send(method, url, body, wait)

    def close(self) -> None:
        with self._lock:
            if self._client:
                self._client.close()

    def _send(self, method: str, url: str, body: object, wait: float) -> Reply:
        credential = self._credentials.current()
        headers = urllib3.HTTPHeaderDict(self._credentials.impersonation)
        headers.update({"Accept": "application/json, */*", "User-Agent": f"kubectl-zentune/{__version__}"})
        if body is not None:
            headers["Content-Type"] = "application/json"
        if credential.authorization:
            headers["Authorization"] = credential.authorization
        client = self._client_for(credential.key_pair)
        try:
            timeout = (min(CONNECT_SECONDS, wait), wait)
            response = client.request(method, url, headers, body, _request_timeout=timeout).response
        except _CONNECTION_FAULTS as error:
            client.close()  # the idle connections have most likely died too
            raise _unreachable(self._target.server, error) from None
        with suppress(ValueError):
            stamp = parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
            self.clock_offset = stamp + 0.5 - time.time()
        reply = Reply(response, self._target.server)
        if response.status < 300:
            return reply
        if response.status == 401:
            self._credentials.refused(credential)
        words = credential.scrub(reply.read().decode(errors="replace"))
        raise refusal(response.status, words, response.headers.get("Retry-After"))

    def _client_for(self, key_pair: bytes) -> Any:
        with self._lock:
            if self._client is None or key_pair != self._key_pair:
                self._client, self._key_pair = _build_client(self._target, key_pair), key_pair
            return self._client


def _build_client(target: Target, key_pair: bytes) -> Any:
    settings = Configuration(host=target.server)
    settings.retries = False
    settings.keep_alive = True
    settings.connection_pool_maxsize = _POOL_SIZE
    settings.verify_ssl = "insecure-skip-tls-verify" not in target.cluster
    settings.tls_server_name = target.cluster.get("tls-server-name")
    if proxy := target.cluster.get("proxy-url"):
        settings.proxy, settings.no_proxy = str(proxy), ""
    elif _is_loopback(urlsplit(target.server).hostname or ""):
        settings.proxy = None  # as in Go, the proxy variables never apply to this machine
    try:
        if settings.proxy:
            settings.proxy = settings.proxy if "://" in settings.proxy else f"http://{settings.proxy}"
            if (parts := urlsplit(settings.proxy)).username and parts.scheme.startswith("http"):
                login = unquote(f"{parts.username}:{parts.password or ''}")
                settings.proxy_headers = urllib3.make_headers(proxy_basic_auth=login)
        client = RESTClientObject(settings)
    except ImportError:
        raise InputError("A SOCKS proxy needs PySocks.", "Run `pip install pysocks`.") from None
    except ValueError:
        raise InputError("The proxy's address is not a URL.", "Check proxy-url and $HTTPS_PROXY.") from None
    if target.server.startswith("https:"):
        client.pool_manager.connection_pool_kw["ssl_context"] = _tls_context(target, key_pair)
    return client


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


def _unreachable(server: str, error: BaseException) -> ClusterError:
    hint = "Check the network or VPN, and that --context names the right cluster."
    if isinstance(error, urllib3.exceptions.TimeoutError) and not isinstance(
        error, urllib3.exceptions.NewConnectionError
    ):
        return SilenceError(f"Cannot reach the API server at {server}: it did not answer in time.", hint)
    # Below an HTTPException lie only the parser's troubles with a reply that was cut off.
    while not isinstance(error, HTTPException) and (cause := error.__cause__ or error.__context__):
        error = cause
    if isinstance(error, ssl.SSLCertVerificationError):
        words = getattr(error, "verify_message", None) or error
        return UntrustedError(
            f"The certificate of {server} is not trusted: {words}",
            "Get a fresh kubeconfig, or pass --certificate-authority or --tls-server-name.",
        )
    is_lost = isinstance(error, HTTPException | ssl.SSLEOFError) or not str(error)
    words = "the connection was lost" if is_lost else getattr(error, "strerror", None) or str(error)
    return ClusterError(f"Cannot reach the API server at {server}: {words}.", hint)
