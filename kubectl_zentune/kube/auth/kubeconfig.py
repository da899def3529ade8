"""Which server and which user, decided as kubectl decides it.

The Python client's loader merges files in another order and drops impersonation, so it is not used.
"""

import base64
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from kubectl_zentune.documents.read import decode, read_documents
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError, did_you_mean

Entry = dict[str, Any]

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_MAX_BYTES = 64 * 2**20  # hundreds of clusters with inline certificates


@dataclass(frozen=True, repr=False)  # it holds secrets
class Target:
    """`cluster` and `user` have a kubeconfig's keys, with the flags applied and the paths absolute."""

    server: str
    cluster: Entry
    user: Entry
    namespace: str
    context: str | None


@dataclass(repr=False)
class _Merged:
    current: str
    entries: dict[str, dict[str, Entry]]  # by kind (cluster, context, user), then by name

    def pick(self, kind: str, flag: str | None, fallback: object) -> Entry:
        known = self.entries[kind]
        if flag and flag not in known:
            hint = did_you_mean(flag, known) if known else "Check --kubeconfig and $KUBECONFIG."
            raise InputError(f"The kubeconfig has no {kind} named '{flag}'.", hint)
        return dict(known.get(flag or str(fallback or ""), {}))


def find_target(options: ConnectionOptions) -> Target:
    paths = _paths(options)
    merged = _merge(paths)
    name = options.context or merged.current
    context = merged.pick("context", name, None)
    cluster = _cluster_with_flags(merged.pick("cluster", options.cluster, context.get("cluster")), options)
    user = _user_with_flags(merged.pick("user", options.user, context.get("user")), options)
    if not cluster.get("server"):
        if name or options.cluster:
            raise InputError(
                f"The kubeconfig gives no server for '{options.cluster or name}'.",
                "Check it with `kubectl config view`, or pass --context.",
            )
        if not _in_cluster():
            raise _no_cluster(paths, merged)
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ["KUBERNETES_SERVICE_PORT"]
        cluster["server"] = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        if not cluster.get("insecure-skip-tls-verify"):
            cluster.setdefault("certificate-authority", str(SERVICE_ACCOUNT / "ca.crt"))
        if not options.token:
            user["tokenFile"] = str(SERVICE_ACCOUNT / "token")
    namespace = options.namespace or context.get("namespace") or _own_namespace() or "default"
    return Target(_server_url(cluster, user), cluster, user, str(namespace), name or None)


def pem(entry: Entry, key: str) -> bytes | None:
    """The certificate or key that an entry holds inline, or in a file."""
    try:
        inline = entry.get(f"{key}-data")
        if inline:
            return base64.b64decode(inline)
        return Path(entry[key]).read_bytes() if entry.get(key) else None
    except OSError as error:
        message = f"Cannot read the {key} {entry[key]}: {error.strerror}."
    except (ValueError, TypeError):
        message = f"The kubeconfig's {key}-data is not base64."
    raise InputError(message, "Get a fresh kubeconfig for this cluster.")


def _paths(options: ConnectionOptions) -> list[Path]:
    if options.kubeconfig:
        if not Path(options.kubeconfig).exists():
            raise InputError(f"The kubeconfig {options.kubeconfig} does not exist.", "Check --kubeconfig.")
        return [Path(options.kubeconfig)]
    listed = os.environ.get("KUBECONFIG")
    if listed:
        return [Path(word) for word in listed.split(os.pathsep) if word]
    return [Path(os.path.expanduser("~/.kube/config"))]


def _merge(paths: list[Path]) -> _Merged:
    """The first file that has a name, or a current context, wins."""
    merged = _Merged("", {"cluster": {}, "context": {}, "user": {}})
    for path in paths:
        config = _read(path)
        try:
            merged.current = merged.current or str(config.get("current-context") or "")
            for kind, known in merged.entries.items():
                for item in config.get(f"{kind}s") or []:
                    entry = _anchored(dict(item.get(kind) or {}), path.absolute().parent)
                    known.setdefault(str(item.get("name") or ""), entry)
        except (AttributeError, TypeError, ValueError):
            raise _malformed(path) from None
    return merged


def _read(path: Path) -> Entry:
    try:
        documents = read_documents(decode(path.read_bytes(), str(path)), str(path), max_bytes=_MAX_BYTES)
    except FileNotFoundError:
        return {}
    except OSError as error:
        message = f"Cannot read the kubeconfig {path}: {error.strerror}."
        raise InputError(message, "Check --kubeconfig and $KUBECONFIG.") from None
    except InputError:
        raise _malformed(path) from None  # the parser's message may quote a token
    config = documents[0] if documents else {}
    if not isinstance(config, dict) or config.get("kind", "Config") not in ("Config", ""):
        raise _malformed(path)
    return config


def _malformed(path: Path) -> InputError:
    hint = f"`kubectl config view --kubeconfig {path}` shows what is wrong with it."
    return InputError(f"{path} is not a valid kubeconfig.", hint)


def _anchored(entry: Entry, folder: Path) -> Entry:
    """The entry with its paths read from the folder of the file that holds it."""
    entry |= {key: str(folder / entry[key]) for key in _PATH_KEYS if entry.get(key)}
    command = (entry.get("exec") or {}).get("command") or ""
    if os.sep in command:
        entry["exec"] = entry["exec"] | {"command": str(folder / command)}
    return entry


def _cluster_with_flags(cluster: Entry, options: ConnectionOptions) -> Entry:
    if options.certificate_authority or options.insecure_skip_tls_verify:
        cluster.pop("certificate-authority-data", None)
        cluster["certificate-authority"] = options.certificate_authority
        cluster["insecure-skip-tls-verify"] = bool(options.insecure_skip_tls_verify)
    if options.server or options.tls_server_name:
        cluster["tls-server-name"] = options.tls_server_name
    cluster["server"] = options.server or cluster.get("server")
    return {key: value for key, value in cluster.items() if value}


def _user_with_flags(user: Entry, options: ConnectionOptions) -> Entry:
    flags = {
        "token": options.token,
        "username": options.username,
        "password": options.password,
        "client-certificate": options.client_certificate,
        "client-key": options.client_key,
        "as": options.as_user,
        "as-uid": options.as_uid,
        "as-groups": list(options.as_groups),
    }
    for key, value in flags.items():
        if value:
            user[key] = value
            user.pop(f"{key}-data", None)
    if not user.get("as") and any(user.get(key) for key in ("as-uid", "as-groups", "as-user-extra")):
        raise InputError("Impersonating a group or a UID needs a user too.", "Add --as USER.")
    return user


def _server_url(cluster: Entry, user: Entry) -> str:
    server = str(cluster["server"]).rstrip("/")
    has_authority = "certificate-authority" in cluster or "certificate-authority-data" in cluster
    if has_authority and "insecure-skip-tls-verify" in cluster:
        raise InputError(
            "A certificate authority and insecure-skip-tls-verify are both set.", "Remove one of them."
        )
    if "://" not in server:
        has_certificate = user.get("client-certificate") or user.get("client-certificate-data")
        secure = has_authority or has_certificate or "insecure-skip-tls-verify" in cluster
        server = f"{'https' if secure else 'http'}://{server}"
    with suppress(ValueError):
        parts = urlsplit(server)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    raise InputError("The server's address is not a URL.", "Write it like https://host:6443.")


def _in_cluster() -> bool:
    if os.environ.get("ZENITHTUNE_K8S_IN_CLUSTER_DISABLE") == "1":
        return False
    address = os.environ.get("KUBERNETES_SERVICE_HOST") and os.environ.get("KUBERNETES_SERVICE_PORT")
    return bool(address) and (SERVICE_ACCOUNT / "token").is_file()


def _own_namespace() -> str | None:
    if not _in_cluster():
        return None
    path = SERVICE_ACCOUNT / "namespace"
    return os.environ.get("POD_NAMESPACE") or (path.read_text().strip() if path.is_file() else None)


def _no_cluster(paths: list[Path], merged: _Merged) -> InputError:
    contexts = merged.entries["context"]
    if contexts:
        hint = f"Pass --context with one of: {', '.join(sorted(contexts))}."
        return InputError("The kubeconfig has no current context.", hint)
    return InputError(
        f"No kubeconfig names a cluster (looked in {', '.join(map(str, paths)) or '$KUBECONFIG'}).",
        "Pass --kubeconfig or set $KUBECONFIG. With no cluster, use `tune -f FILE --backend local`.",
    )
