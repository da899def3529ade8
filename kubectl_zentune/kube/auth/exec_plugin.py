"""Run a kubeconfig's credential plugin."""

from __future__ import annotations

import base64
import json
import math
import os
import subprocess
from datetime import datetime

from kubectl_zentune.kube.auth.kubeconfig import Entry, Target, pem
from kubectl_zentune.kube.errors import LOGIN_HINT, LoginError
from kubectl_zentune.model.process.environment import child_environment

_LOGIN_SECONDS = 300  # long enough for a person to log in through a browser
_CLUSTER_KEYS = ("tls-server-name", "insecure-skip-tls-verify", "proxy-url")


def run_plugin(target: Target) -> tuple[Entry, float]:
    """The plugin's credential, and when it expires in seconds since the epoch."""
    plugin = target.user["exec"]
    command = str(plugin.get("command") or "")
    name = f"The kubeconfig's credential plugin `{command}`"
    mode = plugin.get("interactiveMode")
    interactive = mode != "Never" and os.isatty(0)
    if mode == "Always" and not interactive:
        raise LoginError(f"{name} needs a terminal.", "Run this command from a terminal.")
    env = child_environment() | {str(item["name"]): str(item["value"]) for item in plugin.get("env") or []}
    env["KUBERNETES_EXEC_INFO"] = json.dumps(_request(target, interactive))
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
    try:
        reply = json.loads(done.stdout)
        status = reply["status"]
        expiry = status.get("expirationTimestamp")
        has_secret = status.get("token") or (status["clientCertificateData"] and status["clientKeyData"])
        if has_secret and reply["apiVersion"] == plugin.get("apiVersion"):
            return status, datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise LoginError(f"{name} printed no ExecCredential of version {plugin.get('apiVersion')}.", LOGIN_HINT)


def _request(target: Target, interactive: bool) -> Entry:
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
