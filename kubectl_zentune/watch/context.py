"""What the parts of one watcher share, in any of its threads."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import ParamSpec

from kubectl_zentune.backends.kubernetes.capacity_monitor import CapacityMonitor
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.watch.rules.rules import RuleSet
from kubectl_zentune.watch.status import Listener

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

    def __post_init__(self) -> None:
        # It reads no node or pod until a study has `wait_resources`.
        self.monitor = CapacityMonitor(self.cluster, self.wake, everywhere=self.scope.namespace is None)

    def post(self, action: Callable[P, None], *args: P.args, **kwargs: P.kwargs) -> None:
        """Have the watcher's thread make this call. Safe in signal handlers too."""
        self.inbox.put(partial(action, *args, **kwargs))

    def wake(self) -> None:
        self.post(lambda: None)
