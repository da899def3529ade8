"""The plugin's end of supervised commands: it runs them side by side, and tells how they ended."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, dataclass
from queue import Empty, SimpleQueue
from typing import Any

from kubectl_zentune.backends.local import supervisor
from kubectl_zentune.backends.replica_log import ReplicaLog
from kubectl_zentune.capacity.amounts import format_amount
from kubectl_zentune.logs.diagnosis import root_cause
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.events import Failure
from kubectl_zentune.model.process.environment import is_bundle
from kubectl_zentune.probe.protocol import PIPES_VARIABLE, SETTINGS_VARIABLE

_READ_BYTES = 64 * 1024
_GRACE_SECONDS = 2.0  # once the outcome is known, for the other replicas' last words

# A replica's name and how it ended. None is put there to stop the trial.
Exits = SimpleQueue[tuple[str, Failure | Exception | None] | None]


@dataclass(frozen=True)
class LaunchCommand:
    argv: list[str]
    env: dict[str, str]
    cwd: str
    cores: tuple[int, ...]  # empty for any
    memory: int | None
    folder: str  # removed by the supervisor if the plugin dies
    volumes: dict[str, bool]  # real paths on this machine, and whether each is to be read-only


@dataclass(frozen=True)
class GroupExit:
    seconds: float = 0.0
    failure: Failure | None = None
    peak_memory: int | None = None  # of the largest replica, as a limit is set for each


class Process:
    """`facts` fills in as the supervisor reports: ready; started, pid; memory; ended, code, peak, oom."""

    def __init__(self, command: LaunchCommand) -> None:
        self._command = command
        self.facts: dict[str, Any] = {}
        program = [sys.executable] if is_bundle() else [sys.executable, "-P", supervisor.__file__]
        self._supervisor = subprocess.Popen(
            [*program, supervisor.FLAG],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for the plugin to handle
        )
        assert self._supervisor.stdin and self._supervisor.stdout and self._supervisor.stderr
        self._orders, self._reports = self._supervisor.stdin, self._supervisor.stdout
        self._output = self._supervisor.stderr
        self._follower: threading.Thread | None = None
        os.set_blocking(self._output.fileno(), False)

    def prepare(self) -> None:
        """Wait until the command could start at once."""
        order = asdict(self._command)
        if SETTINGS_VARIABLE in order["env"]:
            order["env"][PIPES_VARIABLE] = f"/proc/{self._supervisor.pid}/fd/2"
        self._order(json.dumps(order))
        while not self.facts and self._read_report():
            pass
        if "unprotected" in self.facts:
            paths = ", ".join(path for path, read_only in self._command.volumes.items() if read_only)
            raise InputError(
                f"Trials could change your files in {paths}: this system does not let the plugin mount "
                f"them read-only ({self.facts['unprotected']}).",
                "Allow user namespaces here, or run on a cluster. Or mount a copy that trials may change, "
                "and name its volume with --writable.",
            )
        if "ready" not in self.facts:
            words = (self._output.read() or b"").decode(errors="replace").strip().rpartition("\n")[2]
            raise ZentuneError(f"A local process could not be started. {words}")

    def start(self, name: str, log: ReplicaLog, began: float, exits: Exits) -> None:
        def follow() -> None:
            try:
                with closing(log):
                    self._copy_output(log, began)
                exits.put((name, self._failure(log)))
            except Exception as error:
                exits.put((name, error))

        self._order(supervisor.GO)
        self._follower = threading.Thread(target=follow, name=f"replica {name}", daemon=True)
        self._follower.start()

    def _copy_output(self, log: ReplicaLog, began: float) -> None:
        """Until the supervisor has exited, and so nothing of the command is left."""
        while True:
            readable, _, _ = select.select([self._output, self._reports], [], [])
            if chunk := self._output.read(_READ_BYTES):
                log.write(chunk, time.monotonic() - began)
            if self._reports in readable and not self._read_report():
                break
            if "memory" in self.facts:
                used, peak = self.facts.pop("memory")
                log.add_memory(used, peak, time.monotonic() - began)
        while "code" in self.facts and (chunk := self._output.read(_READ_BYTES)):
            log.write(chunk, time.monotonic() - began)

    def _failure(self, log: ReplicaLog) -> Failure | None:
        facts, limit = self.facts, self._command.memory
        if "code" not in facts:
            return Failure("evicted", "Something outside the trial killed its supervising process.")
        if facts.get("oom") and limit:
            used, allowed = (format_amount("memory", amount) for amount in (facts["peak"], limit))
            return Failure("oom-cpu", f"It used {used} of memory, over its limit of {allowed}.")
        return log.diagnose(facts["code"], oom_killed=False)

    def kill(self) -> None:
        self._order("")

    def _order(self, line: str) -> None:
        with suppress(BrokenPipeError):
            self._orders.write(line.encode() + b"\n")

    def _read_report(self) -> bool:
        line = self._reports.readline()
        if line.startswith(b'{"'):  # a sitecustomize module may print too
            self.facts.update(json.loads(line))
        return bool(line)

    def close(self) -> None:
        """Kill the command if it runs, and wait until it is gone."""
        with self._supervisor:
            self.kill()
            if self._follower:
                self._follower.join()
            while self._read_report():
                pass
        if "pid" in self.facts and "code" not in self.facts:  # someone killed the supervisor
            with suppress(OSError):
                os.killpg(self.facts["pid"], signal.SIGKILL)


def run_side_by_side(
    commands: Mapping[str, LaunchCommand],
    open_log: Callable[[str], ReplicaLog],
    is_finished: Callable[[frozenset[str]], bool],
    on_start: Callable[[], None],
    exits: Exits,
) -> GroupExit:
    with ExitStack() as stack:
        processes = {name: stack.enter_context(closing(Process(each))) for name, each in commands.items()}
        for process in processes.values():
            process.prepare()
        began = time.monotonic()
        on_start()
        for name, process in processes.items():
            process.start(name, open_log(name), began, exits)
        decider, failure = _await_outcome(len(processes), is_finished, exits)
        for process in processes.values():
            process.kill()  # all at once, so that none fills its log with the loss of a peer
    facts = [process.facts for process in processes.values()]
    started = min((each["started"] for each in facts if "started" in each), default=began)
    ended = processes[decider].facts.get("ended", time.monotonic()) if decider else started
    return GroupExit(max(ended - started, 0.0), failure, max(each.get("peak", 0) for each in facts) or None)


def _await_outcome(
    count: int, is_finished: Callable[[frozenset[str]], bool], exits: Exits
) -> tuple[str | None, Failure | None]:
    """The replica whose exit decided it, unless the trial was stopped, and the cause if it failed."""
    decider, deadline, ended, failures = None, None, set[str](), list[Failure]()
    with suppress(Empty):
        for _ in range(count):
            news = exits.get(timeout=deadline and max(deadline - time.monotonic(), 0))
            if news is None:
                break
            name, failure = news
            if isinstance(failure, Exception):
                raise failure
            ended.add(name)
            if failure and (failures or not decider):  # after success, a peer's lost connection means nothing
                failures.append(failure)
            if not decider and (failure or len(ended) == count or is_finished(frozenset(ended))):
                decider, deadline = name, time.monotonic() + _GRACE_SECONDS
    return decider, root_cause(failures)
