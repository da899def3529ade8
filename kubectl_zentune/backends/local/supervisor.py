"""The process that stands in for a container: it runs one command, and ends all that the command started.

It is a process of its own so that it can still do so after the plugin has been killed. Its standard input
brings one JSON line with the command, then GO, and stays open as a lifeline. Its standard output takes JSON
reports, and its standard error is the command's log. It is run by its path, so it imports no sibling.
"""

import contextlib
import ctypes
import io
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
GO = "go"

# Linux's own numbers.
_PR_SET_CHILD_SUBREAPER, _CLONE_NEWNS, _CLONE_NEWUSER = 36, 0x20000, 0x10000000
_MS_REMOUNT, _MS_BIND, _MS_REC, _MS_SLAVE, _CAPABILITIES_V3 = 0x20, 0x1000, 0x4000, 0x80000, 0x20080522
_REPORT_SECONDS = 0.5
_POLL_SECONDS = 0.1
_POLL_SHARE = 0.02  # of one core at most, so that measuring does not slow the trial
_KILL_SECONDS = 30.0  # a process that is stuck in a driver cannot be killed
_KILOBYTES = re.compile(rb"^(\w+): +(\d+) kB", re.MULTILINE)


def run_if_asked() -> None:
    """The bundle has no Python to run this file with, so its entry point calls this first."""
    if sys.argv[1:] == [FLAG]:
        _supervise(io.FileIO(0, closefd=False))  # unbuffered, to leave a stop order unread
        os._exit(0)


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


def _run(order: dict[str, Any]) -> None:
    try:
        command = _start(order)
    except (OSError, ValueError) as error:
        problem = "command not found" if isinstance(error, FileNotFoundError) else error
        os.write(2, f"{order['argv'][0]}: {problem}\n".encode())
        _report(started=time.monotonic(), ended=time.monotonic(), code=127)
        return
    _report(started=time.monotonic(), pid=command.pid)
    family, abandoned = _Family(command.pid, order["memory"]), threading.Event()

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
    if abandoned.is_set():
        shutil.rmtree(order["folder"], ignore_errors=True)


def _libc(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str | None, path: str, flags: int) -> None:
    _libc("mount", source and os.fsencode(source), os.fsencode(path), None, ctypes.c_ulong(flags), None)


def _protect(volumes: dict[str, bool]) -> None:
    """Mount volumes read-only, as a kubelet would, for this process and its children alone."""
    if sys.platform != "linux":
        raise OSError("that takes Linux")
    user, group, is_privileged = os.geteuid(), os.getegid(), True
    try:
        _libc("unshare", _CLONE_NEWNS)
    except OSError:
        is_privileged = False
        _libc("unshare", _CLONE_NEWNS | _CLONE_NEWUSER)
        same_ids = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in same_ids.items():
            Path("/proc/self", name).write_text(text)
    _mount(None, "/", _MS_REC | _MS_SLAVE)  # so that no mount below reaches the rest of the machine
    for path in sorted(volumes):
        _mount(path, path, _MS_BIND | _MS_REC)
    for path in {*volumes, *(each.mountpoint for each in psutil.disk_partitions(all=True))}:
        holder = max((each for each in volumes if Path(path).is_relative_to(each)), key=len, default="")
        if volumes.get(holder) and os.path.exists(path):
            kept = os.statvfs(path).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
            _mount(None, path, _MS_REMOUNT | _MS_BIND | os.ST_RDONLY | kept)
    if not is_privileged:  # the probe may open this process's pipe only if it has no more rights than theirs
        _libc("capset", (ctypes.c_uint32 * 2)(_CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)())


def _supervise(orders: io.FileIO) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    line = orders.readline().strip()
    if not line:
        return
    order = json.loads(line)
    try:
        if any(order["volumes"].values()):
            _protect(order["volumes"])
    except OSError as error:
        _report(unprotected=str(error))
        return
    _report(ready=True)
    if orders.readline().strip() == GO.encode():
        _run(order)


if __name__ == "__main__":
    run_if_asked()
