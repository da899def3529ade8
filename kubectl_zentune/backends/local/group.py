"""Run a trial's containers side by side, and tell how they ended."""

from __future__ import annotations

import selectors
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass

from kubectl_zentune.backends.local.process import LaunchCommand, Process
from kubectl_zentune.backends.replica_log import ReplicaLog
from kubectl_zentune.capacity.amounts import format_amount
from kubectl_zentune.logs.diagnosis import root_cause
from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.events import Failure

_GRACE_SECONDS = 2.0  # once the outcome is known, for the other replicas' last words


@dataclass(frozen=True)
class GroupExit:
    seconds: float
    failure: Failure | None
    peak_memory: int | None  # of the largest replica, as a limit is set for each


class Group:
    """`stop_signal` is a descriptor that becomes readable when the trial is to stop."""

    def __init__(
        self,
        commands: Mapping[str, LaunchCommand],
        open_log: Callable[[str], ReplicaLog],
        is_finished: Callable[[frozenset[str]], bool],
        stop_signal: int,
    ) -> None:
        self._commands, self._is_finished, self._stop_signal = commands, is_finished, stop_signal
        self._logs = {name: open_log(name) for name in commands}
        self._selector = selectors.DefaultSelector()
        self._processes: dict[str, Process] = {}
        self._running: set[str] = set()
        self._succeeded: frozenset[str] = frozenset()
        self._failures: list[Failure] = []
        self._began: float | None = None
        self._decided: float | None = None
        self._kill_at: float | None = None
        self._killed = False

    def run(self, on_start: Callable[[], None]) -> GroupExit:
        with ExitStack() as stack:
            stack.enter_context(self._selector)
            self._selector.register(self._stop_signal, selectors.EVENT_READ)
            for name, command in self._commands.items():
                stack.callback(self._logs[name].close)
                process = self._processes[name] = Process(command)
                stack.callback(process.close)
                self._running.add(name)
                self._selector.register(process.log, selectors.EVENT_READ, name)
                self._selector.register(process.reports, selectors.EVENT_READ, name)
            while self._running:
                self._poll()
                ready = all("ready" in process.facts for process in self._processes.values())
                if ready and self._began is None and not self._killed:
                    self._began = time.monotonic()
                    on_start()
                    for process in self._processes.values():
                        process.go()
        facts = [process.facts for process in self._processes.values()]
        started = min((each["started"] for each in facts if "started" in each), default=None)
        seconds = max(0.0, self._decided - started) if self._decided and started else 0.0
        return GroupExit(
            seconds, root_cause(self._failures), max(each.get("peak", 0) for each in facts) or None
        )

    def _poll(self) -> None:
        waits = self._kill_at is not None and not self._killed
        timeout = max(0.0, self._kill_at - time.monotonic()) if self._kill_at and waits else None
        for key, _ in self._selector.select(timeout):
            if key.data is None:
                self._selector.unregister(self._stop_signal)
                self._kill_at = time.monotonic()
            elif key.data in self._running:
                process = self._processes[key.data]
                if key.fileobj is process.log:
                    self._copy_log(key.data)
                elif not process.read_reports():
                    self._finish(key.data)
                elif "memory" in process.facts and self._began:
                    used, peak = process.facts.pop("memory")
                    self._logs[key.data].add_memory(used, peak, time.monotonic() - self._began)
        if self._kill_at is not None and not self._killed and time.monotonic() >= self._kill_at:
            self._killed = True
            for process in self._processes.values():
                process.kill()

    def _copy_log(self, name: str) -> bool:
        chunk = self._processes[name].read_log()
        if chunk:
            self._logs[name].write(chunk, time.monotonic() - self._began if self._began else 0.0)
        return bool(chunk)

    def _finish(self, name: str) -> None:
        process, log = self._processes[name], self._logs[name]
        self._running.remove(name)
        self._selector.unregister(process.log)
        self._selector.unregister(process.reports)
        while "code" in process.facts and self._copy_log(name):
            pass
        self._copy_log(name)
        process.close()
        log.close()
        if self._killed:
            return
        if "ready" not in process.facts:
            problem = log.diagnose(1, oom_killed=False)
            raise ZentuneError(f"A local process could not be started. {problem.message if problem else ''}")
        failure = self._failure(process, log)
        if failure is None:
            self._succeeded |= {name}
        elif self._decided is None or self._failures:  # after success, a peer's lost connection means nothing
            self._failures.append(failure)
        if self._decided is None and (failure or not self._running or self._is_finished(self._succeeded)):
            self._decided = process.facts.get("ended", time.monotonic())
            self._kill_at = self._kill_at or time.monotonic() + _GRACE_SECONDS

    @staticmethod
    def _failure(process: Process, log: ReplicaLog) -> Failure | None:
        facts, limit = process.facts, process.command.memory
        if "code" not in facts:
            return Failure("evicted", "Something outside the trial killed its supervising process.")
        if facts.get("oom") and limit:
            used, allowed = (format_amount("memory", amount) for amount in (facts["peak"], limit))
            return Failure("oom-cpu", f"It used {used} of memory, over its limit of {allowed}.")
        return log.diagnose(facts["code"], oom_killed=False)
