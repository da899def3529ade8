"""List, then watch, for as long as the caller wants. Nothing is kept here but a resource version."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from kubectl_zentune.kube.cluster import Cluster, path_of
from kubectl_zentune.kube.errors import Backoff, as_object, refusal
from kubectl_zentune.kube.transport import Reply, SilenceError
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Manifest, Resource

SILENCE_SECONDS = 70.0  # a healthy watch gets a bookmark about once a minute
_WATCH_SECONDS = 1800  # lets the server drop a watch whose client has vanished
_HEALTHY_SECONDS = 1.0  # a watch that ends sooner is opened again only after a pause


@dataclass(frozen=True)
class Listing:
    """A full list begins. An object that is not `Changed` before `Listed` no longer exists."""


@dataclass(frozen=True)
class Listed:
    """The list is complete."""


@dataclass(frozen=True)
class Changed:
    item: Manifest


@dataclass(frozen=True)
class Deleted:
    item: Manifest


@dataclass(frozen=True)
class Interrupted:
    """The server is out of reach. The watch keeps trying, and no change is lost."""

    error: ClusterError


@dataclass(frozen=True)
class Restored:
    """The watch works again."""


@dataclass(frozen=True)
class Refused:
    """The watch has ended for good: no right, no such type, or the handler raised."""

    error: Exception


Status = Listing | Listed | Interrupted | Restored | Refused
Notice = Changed | Deleted | Status


class Watch:
    """Calls `handle` from a thread of its own, from `start` until `stop`."""

    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        namespace: str | None,
        handle: Callable[[Notice], None],
        *,
        label_selector: str = "",
        field_selector: str = "",
        silence: float = SILENCE_SECONDS,
    ) -> None:
        self._cluster, self._resource, self._namespace = cluster, resource, namespace
        self._handle = handle
        self._labels, self._fields = label_selector, field_selector
        self._silence = silence
        self._version: str | None = None
        self._interrupted = False
        self._stopped = threading.Event()
        self._reply: Reply | None = None

    def start(self) -> Watch:
        threading.Thread(target=self._run, name=f"watch-{self._resource.plural}", daemon=True).start()
        return self

    def stop(self) -> None:
        """Returns at once. No notice begins after it."""
        self._stopped.set()
        reply = self._reply
        if reply:
            reply.abort()

    def _tell(self, notice: Notice) -> None:
        if not self._stopped.is_set():
            self._handle(notice)

    def _run(self) -> None:
        backoff = Backoff()
        while not self._stopped.is_set():
            fault, began = None, time.monotonic()
            try:
                if self._version is None:
                    self._list()
                    began = time.monotonic()
                self._watch()
            except ClusterError as error:
                fault = error
            except Exception as error:
                return self._tell(Refused(error))
            if not self._interrupted and time.monotonic() - began > _HEALTHY_SECONDS:
                backoff.reset()
            if fault and (fault.status == 410 or "Too large resource version" in fault.message):
                self._version = None
            elif fault and not backoff.should_retry(fault):
                return self._tell(Refused(fault))
            elif fault and not self._interrupted:
                self._interrupted = True
                self._tell(Interrupted(fault))
            self._stopped.wait(backoff.pause(fault))
        return None

    def _list(self) -> None:
        self._tell(Listing())
        for page in self._cluster.pages(self._resource, self._namespace, self._labels, self._fields):
            if self._stopped.is_set():
                return
            for item in page.pop("items"):
                self._tell(Changed(item))
        self._version = page["metadata"].get("resourceVersion", "")
        self._tell(Listed())

    def _watch(self) -> None:
        query = {
            "watch": "true",
            "labelSelector": self._labels,
            "fieldSelector": self._fields,
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        self._reply = self._cluster.open(path_of(self._resource, self._namespace), query, self._silence)
        if self._stopped.is_set():
            self._reply.abort()
        if self._interrupted:
            self._interrupted = False
            self._tell(Restored())
        try:
            for line in _lines(self._reply.chunks()):
                self._dispatch(as_object(line, self._cluster.server))
        except SilenceError:
            pass  # quiet or dead: a new connection tells which

    def _dispatch(self, event: Manifest) -> None:
        kind, item = event.get("type"), event.get("object") or {}
        if kind == "ERROR":
            raise refusal(item.get("code") or 500, json.dumps(item), None)
        self._version = (item.get("metadata") or {}).get("resourceVersion") or self._version
        if kind in ("ADDED", "MODIFIED"):
            self._tell(Changed(item))
        elif kind == "DELETED":
            self._tell(Deleted(item))


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(bytes.strip, lines)
