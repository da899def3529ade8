"""One HTTP request to the API server, through the Kubernetes client's connection pool."""

import json
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from urllib.parse import urlencode

import urllib3
from urllib3 import exceptions

from kubectl_zentune.kube.auth.credentials import Credentials
from kubectl_zentune.kube.auth.kubeconfig import Target
from kubectl_zentune.kube.connection_pool import open_pool
from kubectl_zentune.kube.errors import UntrustedError, refusal
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.version import __version__

CONNECT_SECONDS = 5.0
_CHUNK_BYTES = 2**16
_CONNECTION_FAULTS = (exceptions.HTTPError, HTTPException, OSError)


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
        self._pool: urllib3.PoolManager | None = None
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
            if self._pool is not None:
                self._pool.clear()

    def _send(self, method: str, url: str, body: object, wait: float) -> Reply:
        credential = self._credentials.current()
        headers = urllib3.HTTPHeaderDict(self._credentials.impersonation)
        headers.update({"Accept": "application/json, */*", "User-Agent": f"kubectl-zentune/{__version__}"})
        if body is not None:
            headers["Content-Type"] = "application/json"
        if credential.authorization:
            headers["Authorization"] = credential.authorization
        pool = self._pool_for(credential.key_pair)
        try:
            response = pool.request(
                method,
                url,
                headers=headers,
                body=None if body is None else json.dumps(body),
                timeout=urllib3.Timeout(connect=min(CONNECT_SECONDS, wait), read=wait),
                preload_content=False,
                redirect=False,
            )
        except _CONNECTION_FAULTS as error:
            pool.clear()  # the idle connections have most likely died too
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

    def _pool_for(self, key_pair: bytes) -> urllib3.PoolManager:
        with self._lock:
            if self._pool is None or key_pair != self._key_pair:
                self._pool, self._key_pair = open_pool(self._target, key_pair), key_pair
            return self._pool


def _unreachable(server: str, error: BaseException) -> ClusterError:
    hint = "Check the network or VPN, and that --context names the right cluster."
    if isinstance(error, exceptions.TimeoutError) and not isinstance(error, exceptions.NewConnectionError):
        return SilenceError(f"Cannot reach the API server at {server}: it did not answer in time.", hint)
    # Below an HTTPException lie only the parser's troubles with a reply that was cut off.
    while not isinstance(error, HTTPException):
        cause = error.__cause__ or error.__context__
        if cause is None:
            break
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
