"""The plugin's end of a supervised command."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
from dataclasses import asdict, dataclass
from typing import Any

from kubectl_zentune.backends.local import supervisor
from kubectl_zentune.model.process.environment import is_bundle
from kubectl_zentune.probe.protocol import PIPES_VARIABLE, SETTINGS_VARIABLE

_READ_BYTES = 64 * 1024


@dataclass(frozen=True)
class LaunchCommand:
    argv: list[str]
    env: dict[str, str]
    cwd: str
    cores: tuple[int, ...]  # empty for any
    memory: int | None
    folder: str  # removed by the supervisor if the plugin dies


class Process:
    """`facts` fills in as the supervisor reports: ready; started, pid; ended, code, peak, oom."""

    def __init__(self, command: LaunchCommand) -> None:
        self.command = command
        self.facts: dict[str, Any] = {}
        program = [sys.executable] if is_bundle() else [sys.executable, "-P", supervisor.__file__]
        self._supervisor = subprocess.Popen(
            [*program, supervisor.FLAG],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the plugin to handle
        )
        assert self._supervisor.stdin and self._supervisor.stdout and self._supervisor.stderr
        self._orders = self._supervisor.stdin
        self.reports = self._supervisor.stdout
        self.log = self._supervisor.stderr
        self._unread = b""
        os.set_blocking(self.log.fileno(), False)

    def go(self) -> None:
        order = asdict(self.command)
        if SETTINGS_VARIABLE in order["env"]:
            order["env"][PIPES_VARIABLE] = f"/proc/{self._supervisor.pid}/fd/2"
        self._order(json.dumps(order))

    def kill(self) -> None:
        self._order("")

    def _order(self, line: str) -> None:
        if not self._orders.closed:
            with contextlib.suppress(BrokenPipeError):
                self._orders.write(line.encode() + b"\n")
                self._orders.flush()

    def read_log(self) -> bytes:
        try:
            return os.read(self.log.fileno(), _READ_BYTES)
        except BlockingIOError:
            return b""

    def read_reports(self) -> bool:
        """Returns False once the supervisor has exited, and so nothing of the command is left."""
        data = os.read(self.reports.fileno(), _READ_BYTES)
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            if line.startswith(b'{"'):  # a sitecustomize module may print too
                self.facts.update(json.loads(line))
        return bool(data)

    def close(self) -> None:
        """Kill the command if it runs, and wait until it is gone."""
        if self.reports.closed:
            return
        self.kill()
        while self.read_reports():
            pass
        self._supervisor.wait()
        if "pid" in self.facts and "code" not in self.facts:  # someone killed the supervisor
            with contextlib.suppress(OSError):
                os.killpg(self.facts["pid"], signal.SIGKILL)
        for pipe in (self._orders, self.reports, self.log):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()
