"""Time, as the study loop sees it. A benchmark puts a simulated clock in its place."""

import time
from queue import Empty, SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")


class Clock:
    def now(self) -> float:
        return time.monotonic()

    def wall(self) -> float:
        """Seconds since the epoch."""
        return time.time()

    def take(self, queue: SimpleQueue[Item], timeout: float) -> Item | None:
        """The queue's next item, or None once `timeout` seconds have passed."""
        try:
            return queue.get(timeout=max(timeout, 0.0))
        except Empty:
            return None
