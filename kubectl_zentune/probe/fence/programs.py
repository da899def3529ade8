"""Skips the tools that a job starts, where they would write. A skipped one succeeds and prints nothing."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from kubectl_zentune.probe.orders import order
from kubectl_zentune.probe.protocol import SCRATCH
from kubectl_zentune.probe.stand_ins import HELD, TOOLS, stand_in

# Whoever pipes into a skipped tool must not meet a closed pipe.
_READS_INPUT = {"-", "@-", "pipe", "rcat"}
_BLOCK = 2**20  # bytes of that input at a time


def start() -> None:
    os.environ.update(stand_in(os.environ, sys.executable, _places()))


def _places() -> Iterator[str]:
    own = order("own_folder")
    yield from [own] if own else (SCRATCH, "/tmp", "/var/tmp", "/dev/shm")


def ask() -> None:
    """What a stand-in runs."""
    if _is_held(sys.argv[1], sys.argv[2:]):
        while _READS_INPUT.intersection(sys.argv) and sys.stdin.buffer.read(_BLOCK):
            pass
        sys.exit(HELD)


def _is_held(tool: str, words: Sequence[str]) -> bool:
    from kubectl_zentune.probe.fence.gate import holds  # late, as most processes start no tool
    from kubectl_zentune.probe.writes import write_by

    write = write_by(tool, words)
    return write is not None and holds(*write)


def fence_subprocess(module: Any) -> None:
    """For a tool that is named by its path, or started with another PATH."""
    execute = module.Popen._execute_child

    def _execute_child(self: Any, args: Any, executable: Any, *rest: Any) -> Any:
        words = [os.fsdecode(each) for each in args] if isinstance(args, (list, tuple)) else []
        if words and os.path.basename(words[0]) in TOOLS and _is_held(os.path.basename(words[0]), words[1:]):
            script = "cat >/dev/null" if _READS_INPUT.intersection(words) else ":"
            args, executable = ["/bin/sh", "-c", script], None
        return execute(self, args, executable, *rest)

    module.Popen._execute_child = _execute_child
