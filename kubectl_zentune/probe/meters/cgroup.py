"""The container's processor time and memory, from its cgroup in version 1 or 2."""

from __future__ import annotations

import os
from typing import Any

_MOST_BYTES = 1 << 14  # several times the longest of these files


def _read(path: str) -> str:
    with open(path, "rb", buffering=0) as file:
        return file.read(_MOST_BYTES).decode()


def _find(name: str) -> str | None:
    lines = _read("/proc/self/cgroup").splitlines() if os.path.exists("/proc/self/cgroup") else []
    own = [line[len("0::") :] for line in lines if line.startswith("0::")]  # a privileged container sees all
    controller = name.partition(".")[0]
    paths = [f"/sys/fs/cgroup{folder}/{name}" for folder in (f"/{controller}", *own, "")]
    return next(filter(os.path.exists, paths), None)


class Cgroup:
    def __init__(self) -> None:
        self._peak = 0
        self._most_cache = 0
        self._paths: dict[str, str | None] = {}

    def _text(self, name: str) -> str:
        """Empty if there is no file of this name."""
        if name not in self._paths:
            self._paths[name] = _find(name)
        path = self._paths[name]
        return _read(path) if path else ""

    def _table(self, name: str) -> dict[str, int]:
        words = self._text(name).split()
        return dict(zip(words[::2], map(int, words[1::2])))

    def gauges(self) -> dict[str, Any]:
        cpu, memory = self._table("cpu.stat"), self._table("memory.stat")
        used = cpu.get("usage_usec", 0) / 1e6 or int(self._text("cpuacct.usage") or 0) / 1e9
        held = memory.get("anon", memory.get("rss", 0)) + memory.get("shmem", 0)
        # The kernel's own peak sees short spikes too, but it counts file cache, which no job is killed for.
        cache = memory.get("file", memory.get("cache", 0)) - memory.get("shmem", 0)
        self._most_cache = max(self._most_cache, cache + memory.get("slab_reclaimable", 0))
        peak = self._text("memory.peak") or self._text("memory.max_usage_in_bytes")
        self._peak = max(self._peak, held, int(peak or 0) - self._most_cache)
        return {
            "cpu_seconds": round(used, 3),
            "periods": cpu.get("nr_periods"),
            "throttled": cpu.get("nr_throttled"),
            "memory": held,
            "peak_memory": self._peak,
        }
