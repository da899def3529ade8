"""Who the user is on each request. Credentials are renewed, since a study outlives most of them."""

import base64
import json
import math
import os
import subprocess
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from kubectl_zentune.kube.auth.kubeconfig import Entry, Target, find_target, pem
from kubectl_zentune.kube.errors import LOGIN_HINT, LoginError
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.process.environment import child_environment

_TOKEN_FILE_SECONDS = 60.0  # kubectl's period for reading a rotated token
_FAILED_LOGIN_SECONDS = 10.0  # every waiting watch and log would else run a failing plugin again and again
_LOGIN_SECONDS = 300  # long enough for a person to log in through a browser
_CLUSTER_KEYS = ("tls-server-name", "insecure-skip-tls-verify", "proxy-url")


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
        status, expires = _run_plugin(target)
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


def _run_plugin(target: Target) -> tuple[Entry, float]:
    """The plugin's credential, and when it expires in seconds since the epoch."""
    plugin = target.user["exec"]
    command = str(plugin.get("command") or "")
    name = f"The kubeconfig's credential plugin `{command}`"
    mode = plugin.get("interactiveMode")
    interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not interactive:
        raise LoginError(f"{name} needs a terminal.", "Run this command from a terminal.")
    env = child_environment() | {str(item["name"]): str(item["value"]) for item in plugin.get("env") or []}
    env["KUBERNETES_EXEC_INFO"] = json.dumps(_plugin_request(target, interactive))
    try:
        # Standard error stays the user's, as with kubectl: plugins print their login prompts there.
        done = subprocess.run(
            [command, *map(str, plugin.get("args") or [])],
            env=env,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            timeout=_LOGIN_SECONDS,
        )
    except OSError as error:
        install = str(plugin.get("installHint") or "Install it, or put it on PATH.").strip()
        raise LoginError(f"{name} cannot be run: {error.strerror}.", install) from None
    except subprocess.TimeoutExpired:
        raise LoginError(f"{name} gave no answer in {_LOGIN_SECONDS} s.", LOGIN_HINT) from None
    if done.returncode:
        raise LoginError(f"{name} failed with exit code {done.returncode}.", LOGIN_HINT)
    with suppress(ValueError, KeyError, TypeError, AttributeError):
        reply = json.loads(done.stdout)
        status = reply["status"]
        expiry = status.get("expirationTimestamp")
        has_secret = status.get("token") or (status["clientCertificateData"] and status["clientKeyData"])
        if has_secret and reply["apiVersion"] == plugin.get("apiVersion"):
            return status, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    raise LoginError(f"{name} printed no ExecCredential of version {plugin.get('apiVersion')}.", LOGIN_HINT)


def _plugin_request(target: Target, interactive: bool) -> Entry:
    plugin = target.user["exec"]
    spec: Entry = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        cluster = {key: target.cluster[key] for key in _CLUSTER_KEYS if key in target.cluster}
        cluster |= {"server": target.server, "config": None}
        authority = pem(target.cluster, "certificate-authority")
        if authority:
            cluster["certificate-authority-data"] = base64.b64encode(authority).decode()
        for extension in target.cluster.get("extensions") or []:
            if extension.get("name") == "client.authentication.k8s.io/exec":
                cluster["config"] = extension.get("extension")
        spec["cluster"] = cluster
    return {"kind": "ExecCredential", "apiVersion": plugin.get("apiVersion"), "spec": spec}
