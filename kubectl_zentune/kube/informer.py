"""Keeps a caller's copy of some objects in step with the cluster, as client-go's informers do."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from kubectl_zentune.kube import watching
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.model.errors import ClusterError
from kubectl_zentune.model.jobs.pods import Manifest, Resource

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True)
class Handlers(Generic[Key]):
    """The caller's side. It holds the objects, or only what it needs of them."""

    key_of: Callable[[Manifest], Key]
    known: Callable[[], Iterable[Key]]  # the keys that it holds now
    on_change: Callable[[Manifest], None]
    on_delete: Callable[[Key, Manifest | None], None]  # with no last state if only a list showed it gone
    on_status: Callable[[watching.Status], None]  # after the informer's own fields have changed
    # Runs all of the above for one notice: under the caller's lock, or later and in order in its thread.
    deliver: Callable[[Callable[[], None]], None]
    on_relist: Callable[[Manifest], None] | None = None  # replaces `on_change` for a known object in a list


class Informer(Generic[Key]):
    """Lists, then watches. Each new list is compared with what the caller knows, so no deletion is missed."""

    def __init__(
        self,
        cluster: Cluster,
        resource: Resource,
        namespace: str | None,
        handlers: Handlers[Key],
        *,
        label_selector: str = "",
        field_selector: str = "",
    ) -> None:
        self.synced = False  # False until the first list is in, and while a list is read again
        self.outage: ClusterError | None = None
        self.error: Exception | None = None  # why the watch has ended for good
        self._handlers = handlers
        self._unlisted: set[Key] = set()
        self._watch = watching.Watch(
            cluster,
            resource,
            namespace,
            lambda notice: handlers.deliver(partial(self._apply, notice)),
            label_selector=label_selector,
            field_selector=field_selector,
        )

    def start(self) -> None:
        self._watch.start()

    def stop(self) -> None:
        self._watch.stop()

    def _apply(self, notice: watching.Notice) -> None:
        handlers = self._handlers
        match notice:
            case watching.Changed(item):
                key = handlers.key_of(item)
                is_relisted = key in self._unlisted
                self._unlisted.discard(key)
                if is_relisted and handlers.on_relist:
                    handlers.on_relist(item)
                else:
                    handlers.on_change(item)
            case watching.Deleted(item):
                handlers.on_delete(handlers.key_of(item), item)
            case _:
                self._update_status(notice)
                handlers.on_status(notice)

    def _update_status(self, status: watching.Status) -> None:
        match status:
            case watching.Listing():
                self.synced = False
                self._unlisted = set(self._handlers.known())
            case watching.Listed():
                while self._unlisted:
                    self._handlers.on_delete(self._unlisted.pop(), None)
                self.synced = True
            case watching.Interrupted(error):
                self.outage = error
            case watching.Restored():
                self.outage = None
            case watching.Refused(error):
                self.error, self.outage = error, None
