"""A thread that reports the container's figures, whatever the program does.

Any line also makes the container's runtime pass on a progress bar that it holds for want of a newline.
"""

from __future__ import annotations

import _thread
import atexit
import os
from time import sleep
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.meters.cgroup import Cgroup
from kubectl_zentune.probe.meters.threads import start_thread
from kubectl_zentune.probe.protocol import MARKER

_EVERY = 0.5  # seconds; a bar's readings are timed no better than this
# The thread's folder in /proc. Children start no heartbeat while that is there, and `exec` removes it.
_THREAD_VARIABLE = "ZENTUNE_PROBE_BEATS"

_gauges = guarded(Cgroup().gauges)


def start() -> None:
    if not channel.pipes or os.path.exists(os.environ.get(_THREAD_VARIABLE, "")):
        return
    started = _thread.allocate_lock()
    started.acquire()
    start_thread(_run, started)
    started.acquire()
    atexit.register(_beat)


def stand_by(_framework: Any) -> None:
    """A launcher may end and leave its ranks running. Then the pod's first rank takes over."""
    from kubectl_zentune.probe.loop import loop  # late, as most processes never train

    if os.environ.get("LOCAL_RANK", "0") == "0":
        loop.on_survey.add(start)


def _run(started: Any) -> None:
    try:
        os.environ[_THREAD_VARIABLE] = f"/proc/{os.getpid()}/task/{_thread.get_native_id()}"
    finally:
        started.release()
    while True:
        _beat()
        sleep(_EVERY)


@guarded
def _beat() -> None:
    channel.send_total("container", **(_gauges() or {}))
    try:
        for pipe in channel.pipes[1:]:
            pipe.write(MARKER + b"\n")
    except OSError:
        pass  # a full pipe holds no bar back
