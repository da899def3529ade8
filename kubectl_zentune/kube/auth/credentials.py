"""Who the user is on each request. Credentials are renewed, since a study outlives most of them."""

from __future__ import annotations

import base64
import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from kubectl_zentune.kube.auth.exec_plugin import run_plugin
from kubectl_zentune.kube.auth.kubeconfig import Entry, Target, find_target, pem
from kubectl_zentune.kube.errors import LoginError
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError

_TOKEN_FILE_SECONDS = 60.0  # kubectl's period for reading a rotated token
_FAILED_LOGIN_SECONDS = 10.0  # every waiting watch and log would else run a failing plugin again and again


@dataclass(frozen=True, repr=False)  # it holds secrets
class Credential:
    authorization: str = ""
    key_pair: bytes = b""  # a client certificate and its key, in PEM
    expires: float = math.inf

    def scrub(self, text: str) -> str:
        secret = self.authorization.partition(" ")[2]
        return text.replace(secret, "[hidden]") if len(secret) >= 6 else text


class Credentials:
    def __init__(self, target: Target, options: ConnectionOptions) -> None:
        self._target = target
        self._options = replace(options, context=target.context)
        self._lock = threading.Lock()  # so that many threads cause one login
        self._current: Credential | None = None
        self._failure: tuple[LoginError, float] | None = None
        self.impersonation = _impersonation(target.user)

    def current(self) -> Credential:
        with self._lock:
            if self._current is None or time.time() >= self._current.expires:
                self._current = self._log_in()
            return self._current

    def _log_in(self) -> Credential:
        if self._failure and time.monotonic() - self._failure[1] < _FAILED_LOGIN_SECONDS:
            raise LoginError(self._failure[0].message, self._failure[0].hint)
        try:
            return _obtain(self._target)
        except LoginError as error:
            self._failure = error, time.monotonic()
            raise

    def refused(self, credential: Credential) -> None:
        """Drop a credential that got a 401. The user may have logged in again, so read the files anew."""
        with self._lock, suppress(InputError):
            if credential is self._current:
                self._current = None
                fresh = find_target(self._options)
                if fresh.server == self._target.server:
                    self._target = fresh


def _obtain(target: Target) -> Credential:
    user = target.user
    if not target.server.startswith("https:"):
        return Credential()  # kubectl sends no secret in the clear
    certificate, key = pem(user, "client-certificate"), pem(user, "client-key")
    if certificate and not key:
        raise InputError("A client certificate is set, but no key.", "Set client-key, or pass --client-key.")
    pair = certificate + b"\n" + key if certificate and key else b""
    path = user.get("tokenFile")
    if path:
        try:
            token = Path(path).read_text(errors="replace")
            return Credential(_bearer(token), pair, time.time() + _TOKEN_FILE_SECONDS)
        except OSError as error:
            if not user.get("token"):
                message = f"Cannot read the token file {path}: {error.strerror}."
                raise LoginError(message, "Check tokenFile in the kubeconfig.") from None
    if user.get("token"):
        return Credential(_bearer(user["token"]), pair)
    if user.get("username"):
        login = f"{user['username']}:{user.get('password') or ''}"
        return Credential(f"Basic {base64.b64encode(login.encode()).decode()}", pair)
    if user.get("auth-provider"):
        return Credential(_bearer(_provider_token(user["auth-provider"])), pair)
    if user.get("exec") and not pair:
        status, expires = run_plugin(target)
        if status.get("clientCertificateData"):
            pair = f"{status['clientCertificateData']}\n{status.get('clientKeyData')}".encode()
        return Credential(_bearer(status["token"]) if status.get("token") else "", pair, expires)
    return Credential(key_pair=pair)


def _bearer(token: object) -> str:
    text = str(token).strip()
    if not (text and text.isascii() and text.isprintable()):
        raise LoginError("The token is empty, or holds characters that no token has.", "Log in again.")
    return f"Bearer {text}"


def _provider_token(provider: Entry) -> object:
    config = provider.get("config") or {}
    if provider.get("name") == "oidc" and config.get("id-token"):
        return config["id-token"]
    raise InputError(
        f"The kubeconfig's auth-provider '{provider.get('name')}' gives no token.",
        "Run any kubectl command to renew an OIDC token, or use your provider's exec plugin.",
    )


def _impersonation(user: Entry) -> list[tuple[str, str]]:
    headers = [("Impersonate-User", user.get("as")), ("Impersonate-Uid", user.get("as-uid"))]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or []]
    for key, values in (user.get("as-user-extra") or {}).items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    # http.client writes Latin-1, and the server reads UTF-8.
    return [(name, str(value).encode().decode("latin-1")) for name, value in headers if value]
