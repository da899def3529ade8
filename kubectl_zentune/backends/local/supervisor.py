"""The process that stands in for a container: it runs one command, and ends all that the command started.

It is a process of its own so that it can still do so after the plugin has been killed. Its standard input
brings one JSON line with the command, and then stays open as a lifeline. Its standard output takes JSON
reports, and its standard error is the command's log. It is run by its path, so it imports no sibling.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import psutil

FLAG = "--supervise-local-replica"

_PR_SET_CHILD_SUBREAPER = 36
_REPORT_SECONDS = 0.5
_POLL_SECONDS = 0.1
_POLL_SHARE = 0.02  # of one core at most, so that measuring does not slow the trial
_KILL_SECONDS = 30.0  # a process that is stuck in a driver cannot be killed
_KILOBYTES = re.compile(rb"^(\w+): +(\d+) kB", re.MULTILINE)


def run_if_asked() -> None:
    """The bundle has no Python to run this file with, so its entry point calls this first."""
    if sys.argv[1:] == [FLAG]:
        _supervise()


def _report(**facts: object) -> None:
    with contextlib.suppress(OSError):  # the plugin may be dead
        os.write(1, json.dumps(facts).encode() + b"\n")


def _memory(process: psutil.Process) -> tuple[int, int]:
    """Its share of what a container's limit counts, and the mapped files, which the kernel can drop."""
    try:
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_bytes()
        sizes = {name: int(size) * 1024 for name, size in _KILOBYTES.findall(rollup)}
        return sizes[b"Pss_Anon"] + sizes[b"Pss_Shmem"], sizes[b"Rss"] - sizes[b"Anonymous"]
    except (OSError, KeyError):
        info = process.memory_info()
        shared = getattr(info, "shared", 0)
        return info.rss - shared, shared


class _Family:
    """The command and its descendants. On Linux, orphans become this process's children, so none is lost."""

    def __init__(self, leader: int, limit: int | None) -> None:
        self.peak = 0
        self._leader = leader
        self._limit = limit
        self._mapped = 0
        self._seen: set[psutil.Process] = set()  # elsewhere, orphans are known only from earlier polls
        self._own_size = psutil.Process().memory_info().rss

    @property
    def is_over_limit(self) -> bool:
        return self._limit is not None and self.peak > self._limit

    def _members(self) -> set[psutil.Process]:
        members = set(psutil.Process().children(recursive=True))
        self._seen = members | {process for process in self._seen - members if process.is_running()}
        return self._seen

    def watch_memory(self) -> None:
        next_report = time.monotonic() + _REPORT_SECONDS
        while not self.is_over_limit:
            began, total = time.thread_time(), 0
            for process in self._members():
                with contextlib.suppress(psutil.Error):
                    counted, mapped = _memory(process)
                    total, self._mapped = total + counted, max(self._mapped, mapped)
            self.peak = max(self.peak, total)
            if time.monotonic() >= next_report:
                next_report = time.monotonic() + _REPORT_SECONDS
                _report(memory=[total, self.peak])
            if not self.is_over_limit:
                time.sleep(max(_POLL_SECONDS, (time.thread_time() - began) / _POLL_SHARE))
        self.kill()

    def count_spike(self, max_rss: int) -> None:
        """The kernel's own record catches a peak between polls. It starts at this process's size."""
        largest = max_rss * (1 if sys.platform == "darwin" else 1024)
        if largest > 2 * self._own_size:
            self.peak = max(self.peak, largest - self._mapped)

    def kill(self) -> bool:
        """Returns whether any was left."""
        members = self._members()
        if any(process.pid == self._leader for process in members):
            with contextlib.suppress(OSError):
                os.killpg(self._leader, signal.SIGKILL)
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.kill()
        return bool(members)

    def kill_and_reap(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._leader, signal.SIGKILL)
        deadline = time.monotonic() + _KILL_SECONDS
        while self.kill() and time.monotonic() < deadline:
            time.sleep(0.002)
            with contextlib.suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass


def _start(order: dict[str, Any]) -> subprocess.Popen[bytes]:
    def pin() -> None:
        if order["cores"] and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, order["cores"])

    return subprocess.Popen(
        order["argv"],
        env=order["env"],
        cwd=order["cwd"],
        stdin=subprocess.DEVNULL,
        stdout=2,
        start_new_session=True,
        preexec_fn=pin,
    )


def _run(order: dict[str, Any], abandoned: threading.Event) -> None:
    try:
        command = _start(order)
    except (OSError, ValueError) as error:
        problem = "command not found" if isinstance(error, FileNotFoundError) else error
        os.write(2, f"{order['argv'][0]}: {problem}\n".encode())
        _report(started=time.monotonic(), ended=time.monotonic(), code=127)
        return
    _report(started=time.monotonic(), pid=command.pid)
    family = _Family(command.pid, order["memory"])

    def hold_lifeline() -> None:
        if not os.read(0, 1):
            abandoned.set()
        family.kill()

    try:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: family.kill())
        for task in (hold_lifeline, family.watch_memory):
            threading.Thread(target=task, daemon=True).start()
        pid = 0
        while pid != command.pid:
            pid, status, usage = os.wait4(-1, 0)
        ended = time.monotonic()
        family.count_spike(usage.ru_maxrss)
        _report(
            ended=ended, code=os.waitstatus_to_exitcode(status), peak=family.peak, oom=family.is_over_limit
        )
    finally:
        family.kill_and_reap()


def _supervise() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _report(ready=True)
    with open(0, "rb", buffering=0, closefd=False) as orders:  # unbuffered, to leave a stop order unread
        line = orders.readline()
    if line.strip():
        order, abandoned = json.loads(line), threading.Event()
        _run(order, abandoned)
        if abandoned.is_set():
            shutil.rmtree(order["folder"], ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    run_if_asked()
