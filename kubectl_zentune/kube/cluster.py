"""A connection to one cluster, shared by any number of threads."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar
from urllib.parse import quote

from kubectl_zentune.kube.auth.credentials import Credentials
from kubectl_zentune.kube.auth.kubeconfig import find_target
from kubectl_zentune.kube.errors import (
    Backoff,
    LoginError,
    NotServedError,
    UntrustedError,
    as_object,
    is_outage,
)
from kubectl_zentune.kube.transport import Reply, Transport
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Manifest, Resource

T = TypeVar("T")

PAGE_SIZE = 250
_READ_SECONDS = 15.0
_WRITE_SECONDS = 35.0  # admission webhooks may take 30 s
_RETRY_SECONDS = 3.0  # a person is waiting; running trials wait longer, with `retry_until_answered`
_THROTTLED_SECONDS = 30.0  # a 429 shows that the server is there


def connect(options: ConnectionOptions) -> Cluster:
    """Read the kubeconfig. No request is made and no credential plugin is run yet."""
    return Cluster(options)


def path_of(resource: Resource, namespace: str | None, name: str = "") -> str:
    root = "apis" if "/" in resource.api_version else "api"
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace and resource.namespaced else ""
    return f"/{root}/{resource.api_version}{scope}/{resource.plural}/{quote(name, safe='')}".rstrip("/")


class Cluster:
    """Every call retries for a few seconds, then raises ClusterError with the HTTP status (0 for none)."""

    def __init__(self, options: ConnectionOptions) -> None:
        target = find_target(options)
        self.namespace = target.namespace
        self.server = target.server
        self.context = target.context
        self.retry_seconds = _RETRY_SECONDS
        self._timeout = options.request_timeout
        self._transport = Transport(target, Credentials(target, options))
        self._closed = threading.Event()

    def __repr__(self) -> str:
        return f"Cluster({self.server})"

    def now(self) -> float:
        """The API server's time, which the stamps on objects are closer to than ours."""
        return time.time() + self._transport.clock_offset

    def get(self, resource: Resource, namespace: str | None, name: str) -> Manifest:
        return self._call("GET", resource, namespace, name)

    def find(self, resource: Resource, namespace: str | None, name: str) -> Manifest | None:
        """Like `get`, but None for an object that is not there."""
        try:
            return self.get(resource, namespace, name)
        except ClusterError as error:
            if error.status != 404:
                raise
            return None

    def get_path(self, path: str) -> Manifest:
        """The JSON at an address that is no object's, such as /openapi/v3."""
        return self._retried(lambda: self._once("GET", path, {}, None))

    def list(
        self, resource: Resource, namespace: str | None, label_selector: str = "", field_selector: str = ""
    ) -> Iterator[Manifest]:
        """The objects in a namespace, or in all for None. Only one page is held at a time."""
        for page in self.pages(resource, namespace, label_selector, field_selector):
            yield from page.pop("items")

    def pages(
        self, resource: Resource, namespace: str | None, label_selector: str = "", field_selector: str = ""
    ) -> Iterator[Manifest]:
        query = {"labelSelector": label_selector, "fieldSelector": field_selector, "limit": PAGE_SIZE}
        while True:
            page = self._call("GET", resource, namespace, query=query)
            page["items"] = page.get("items") or []
            for item in page["items"]:  # a list of a built-in type leaves these out
                item.update(apiVersion=resource.api_version, kind=resource.kind)
            query["continue"] = page.setdefault("metadata", {}).get("continue")
            yield page
            if not query["continue"]:
                return

    def create(
        self, resource: Resource, namespace: str | None, body: Manifest, dry_run: bool = False
    ) -> Manifest:
        """If the reply to a first attempt is lost, a later one gets a 409: the object may be the caller's.

        A dry run also refuses unknown fields, as kubectl does. The server would drop them without a word.
        """
        query = {"dryRun": "All", "fieldValidation": "Strict"} if dry_run else {}
        body = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        return self._call("POST", resource, namespace, query=query, body=body)

    def delete(self, resource: Resource, namespace: str | None, name: str, uid: str | None = None) -> bool:
        """Delete an object and, in the background, what it owns. False if it, or that `uid`, is not there."""
        body = {"propagationPolicy": "Background", **({"preconditions": {"uid": uid}} if uid else {})}
        try:
            self._call("DELETE", resource, namespace, name, body=body)
        except ClusterError as error:
            if error.status not in (404, 409):
                raise
            return False
        return True

    def open(self, path: str, query: Mapping[str, object], silence: float) -> Reply:
        """Begin a streamed reply, with no retry. It fails after `silence` seconds with no data."""
        return self._transport.send("GET", path, query, None, silence)

    def open_retried(self, path: str, query: Mapping[str, object]) -> Reply:
        return self._retried(lambda: self.open(path, query, self._timeout or _READ_SECONDS))

    def close(self) -> None:
        self._closed.set()
        self._transport.close()

    def _call(
        self,
        method: str,
        resource: Resource,
        namespace: str | None,
        name: str = "",
        query: Mapping[str, object] | None = None,
        body: object = None,
    ) -> Manifest:
        path = path_of(resource, namespace, name)
        try:
            return self._retried(lambda: self._once(method, path, query or {}, body))
        except ClusterError as error:
            if error.status != 404 or '" not found' in error.message:
                raise
            # A 404 that quotes no name is about the type, not about an object.
            raise NotServedError(
                f"The cluster at {self.server} does not serve {resource.kind} ({resource.api_version}).",
                f"Check --context, or install the operator that has the {resource.kind} CRD.",
                404,
            ) from None

    def _once(self, method: str, path: str, query: Mapping[str, object], body: object) -> Manifest:
        wait = self._timeout or (_WRITE_SECONDS if method == "POST" else _READ_SECONDS)
        return as_object(self._transport.send(method, path, query, body, wait).read(), self.server)

    def _retried(self, call: Callable[[], T]) -> T:
        began, backoff = time.monotonic(), Backoff()
        while True:
            try:
                return call()
            except (LoginError, UntrustedError):
                raise
            except ClusterError as error:
                pause = backoff.pause(error)
                limit = _THROTTLED_SECONDS if error.status == 429 else self.retry_seconds
                is_late = time.monotonic() + pause - began > limit
                if not is_outage(error) or is_late or self._closed.wait(pause):
                    raise
