"""Keeps a caller's copy of some objects in step with the cluster, as client-go's informers do."""

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Self

from kubectl_zentune.kube.cluster import Cluster, path_of
from kubectl_zentune.kube.errors import Backoff, as_object, refusal
from kubectl_zentune.kube.objects import uid_of
from kubectl_zentune.kube.transport import Reply, SilenceError
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Manifest, Resource

_SILENCE_SECONDS = 70.0  # a healthy watch gets a bookmark about once a minute
_WATCH_SECONDS = 1800  # lets the server drop a watch whose client has vanished
_HEALTHY_SECONDS = 1.0  # a watch that ends sooner is opened again only after a pause

Status = Literal["listing", "listed", "interrupted", "restored", "refused"]
Action = Callable[[], None]


@dataclass(eq=False)
class Informer:
    """Lists, then watches, from a thread of its own. Each list is compared with `keys`: no deletion is lost.

    The caller holds the objects, or only what it needs of them. `deliver` runs each call back, together with
    the change to the public fields: under the caller's lock, or later and in order in its thread.
    """

    cluster: Cluster
    resource: Resource
    namespace: str | None
    deliver: Callable[[Action], None]
    _: KW_ONLY
    on_change: Callable[[Manifest], None]
    # It gets no last state if only a list showed the object gone.
    on_delete: Callable[[str, Manifest | None], None] = lambda _key, _last_state: None
    on_status: Callable[[Status], None] = lambda _status: None
    key_of: Callable[[Manifest], str] = uid_of
    keys: set[str] = field(default_factory=set)  # of the objects that the caller takes to exist
    label_selector: str = ""
    field_selector: str = ""
    silence: float = _SILENCE_SECONDS

    def __post_init__(self) -> None:
        self.synced = False  # False until the first list is in, and while a list is read again
        self.outage: ClusterError | None = None  # the watch keeps trying, and no change is lost
        self.error: Exception | None = None  # why it has ended: no right, no such type, or a call back raised
        self._unlisted: set[str] = set()
        self._version: str | None = None
        self._interrupted = False
        self._stopped = threading.Event()
        self._reply: Reply | None = None

    def start(self) -> Self:
        threading.Thread(target=self._run, name=f"watch-{self.resource.plural}", daemon=True).start()
        return self

    def stop(self) -> None:
        """Returns at once. No call back begins after it."""
        self._stopped.set()
        reply = self._reply
        if reply:
            reply.abort()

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
                return self._tell(self._refuse, error)
            if not self._interrupted and time.monotonic() - began > _HEALTHY_SECONDS:
                backoff.reset()
            if fault and (fault.status == 410 or "Too large resource version" in fault.message):
                self._version = None
            elif fault and not backoff.should_retry(fault):
                return self._tell(self._refuse, fault)
            elif fault and not self._interrupted:
                self._interrupted = True
                self._tell(self._set_status, "interrupted", fault)
            self._stopped.wait(backoff.pause(fault))
        return None

    def _list(self) -> None:
        self._tell(self._set_status, "listing")
        pages = self.cluster.pages(self.resource, self.namespace, self.label_selector, self.field_selector)
        for page in pages:
            if self._stopped.is_set():
                return
            for item in page.pop("items"):
                self._tell(self._put, item)
        self._version = page["metadata"].get("resourceVersion", "")
        self._tell(self._set_status, "listed")

    def _watch(self) -> None:
        query = {
            "watch": "true",
            "labelSelector": self.label_selector,
            "fieldSelector": self.field_selector,
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": _WATCH_SECONDS,
        }
        self._reply = self.cluster.open(path_of(self.resource, self.namespace), query, self.silence)
        if self._stopped.is_set():
            self._reply.abort()
        if self._interrupted:
            self._interrupted = False
            self._tell(self._set_status, "restored")
        with suppress(SilenceError):  # quiet or dead: a new connection tells which
            for line in _lines(self._reply.chunks()):
                self._dispatch(as_object(line, self.cluster.server))

    def _dispatch(self, event: Manifest) -> None:
        kind, item = event.get("type"), event.get("object") or {}
        if kind == "ERROR":
            raise refusal(item.get("code") or 500, json.dumps(item), None)
        self._version = (item.get("metadata") or {}).get("resourceVersion") or self._version
        if kind in ("ADDED", "MODIFIED"):
            self._tell(self._put, item)
        elif kind == "DELETED":
            self._tell(self._drop, self.key_of(item), item)

    def _tell(self, change: Callable[..., None], *arguments: object) -> None:
        def action() -> None:
            if not self._stopped.is_set():  # it may have been stopped while this waited for its turn
                change(*arguments)

        if not self._stopped.is_set():
            self.deliver(action)

    def _put(self, item: Manifest) -> None:
        key = self.key_of(item)
        self.keys.add(key)
        self._unlisted.discard(key)
        self.on_change(item)

    def _drop(self, key: str, last_state: Manifest | None) -> None:
        self.keys.discard(key)
        self.on_delete(key, last_state)

    def _set_status(self, status: Status, outage: ClusterError | None = None) -> None:
        if status == "listing":
            self.synced, self._unlisted = False, set(self.keys)
        elif status == "listed":
            while self._unlisted:
                self._drop(self._unlisted.pop(), None)
            self.synced = True
        else:
            self.outage = outage
        self.on_status(status)

    def _refuse(self, error: Exception) -> None:
        self.error = error
        self._set_status("refused")


def under(lock: AbstractContextManager[object]) -> Callable[[Action], None]:
    """A `deliver` for a caller that guards its copy with a lock."""

    def deliver(action: Action) -> None:
        with lock:
            action()

    return deliver


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from filter(bytes.strip, lines)
