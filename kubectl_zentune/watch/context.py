"""What the parts of one watcher share, in any of its threads."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, ParamSpec

from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.watch.rules.rules import RuleSet
from kubectl_zentune.watch.status import Listener

if TYPE_CHECKING:
    from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor

P = ParamSpec("P")


@dataclass(frozen=True)
class WatchScope:
    namespace: str | None  # None is all
    existing: bool = False  # jobs from before the first start count too
    once: bool = False


@dataclass
class WatchContext:
    cluster: Cluster
    rule_set: RuleSet
    home: Path
    scope: WatchScope
    listener: Listener  # for the watcher's thread alone
    inbox: SimpleQueue[Callable[[], None]] = field(default_factory=SimpleQueue)
    reusing: threading.Lock = field(default_factory=threading.Lock)  # so that like jobs do not both begin
    _monitor: CapacityMonitor | None = None
    _making: threading.Lock = field(default_factory=threading.Lock)

    def post(self, action: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        """Have the watcher's thread make this call. Safe in signal handlers too."""
        self.inbox.put(partial(action, *args, **kwargs))

    def wake(self) -> None:
        self.post(lambda: None)

    def monitor(self) -> CapacityMonitor:
        """Made on first use: without `wait_resources`, no node or pod is ever read."""
        from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor

        with self._making:
            everywhere = self.scope.namespace is None
            self._monitor = self._monitor or CapacityMonitor(self.cluster, self.wake, everywhere=everywhere)
            return self._monitor

    def close(self) -> None:
        if self._monitor:
            self._monitor.close()
