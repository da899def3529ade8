"""One local trial, from waiting for its share of the machine to leaving nothing behind."""

from __future__ import annotations

import os
import tempfile
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path

from kubectl_zentune.backends.base import TrialRun
from kubectl_zentune.backends.local.config_objects import Sources
from kubectl_zentune.backends.local.group import Group, GroupExit
from kubectl_zentune.backends.local.machine import Lease, Machine, Need
from kubectl_zentune.backends.local.pods import LocalPod, training_container
from kubectl_zentune.backends.replica_log import ReplicaLog
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.events import Broken, Emit, Ended, Failure, Gone, Started, Waiting
from kubectl_zentune.workloads.base import Workload

FOLDER_PREFIX = "zentune-"
_CLOCK_ERROR = 0.02  # seconds by which starting a process, and hearing of its end, vary


def needs_of(trial: Workload) -> list[Need]:
    return [Need.of(training_container(replica)) for replica in trial.local_replicas(port=1)]


def pods_of(trial: Workload, lease: Lease, folder: str, sources: Sources) -> list[LocalPod]:
    return [
        LocalPod(trial, replica, share, lease.port, Path(folder), sources)
        for replica, share in zip(trial.local_replicas(lease.port), lease.shares, strict=True)
    ]


class LocalTrial(threading.Thread):
    def __init__(self, run: TrialRun, emit: Emit, machine: Machine, sources: Sources) -> None:
        super().__init__(name=f"trial {run.job}", daemon=True)
        self._run, self._emit, self._machine, self._sources = run, emit, machine, sources
        self._stopping = threading.Event()
        self._stop_lock = threading.Lock()
        self._stop_signal, self._stop_sender = os.pipe()
        self._peak_memory: int | None = None

    def stop(self) -> None:
        with self._stop_lock:
            if not self._stopping.is_set():
                self._stopping.set()
                os.close(self._stop_sender)
        self._machine.wake()

    def run(self) -> None:
        job = self._run.job
        try:
            outcome = self._wait_and_run()
            if outcome and not self._stopping.is_set():
                self._emit(Ended(job, outcome.seconds, outcome.failure, outcome.peak_memory, _CLOCK_ERROR))
        except InputError as error:  # these parameters cannot run here, though others may
            self._emit(Ended(job, 0.0, Failure("unschedulable", error.message)))
        except OSError as error:
            problem = ZentuneError(
                f"A trial could not be run or saved: {error}.", "Fix that, then use --resume."
            )
            self._emit(Broken(job, problem))
        except Exception as error:
            self._emit(Broken(job, error))
        self._stopping.wait()
        os.close(self._stop_signal)
        self._emit(Gone(job, self._peak_memory))

    def _wait_and_run(self) -> GroupExit | None:
        needs = needs_of(self._run.workload)
        self._machine.check(needs)
        waiting = Waiting(self._run.job, "Other trials hold the cores or GPUs that it needs.", held=True)
        lease = self._machine.acquire(needs, partial(self._emit, waiting), self._stopping)
        if lease is None:
            return None
        try:
            with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX, ignore_cleanup_errors=True) as folder:
                pods = pods_of(self._run.workload, lease, folder, self._sources)
                return self._prepare(pods) or self._train(pods)
        finally:
            self._machine.release(lease)

    def _prepare(self, pods: list[LocalPod]) -> GroupExit | None:
        """Run the init containers. Returns an outcome only if training is not to start."""
        unread = replace(self._run, read_samples=False, probe=None)
        for pod in pods:
            for name, command in pod.init_commands().items():
                group = Group(
                    {f"{pod.name}.{name}": command},
                    lambda log_name: ReplicaLog(unread, log_name, lambda _: None),
                    bool,
                    self._stop_signal,
                )
                failure = group.run(
                    partial(self._emit, Waiting(self._run.job, f"The init container '{name}' runs."))
                ).failure
                if failure:
                    message = f"The init container '{name}' failed: {failure.message}"
                    return GroupExit(0.0, Failure(failure.reason, message), None)
                if self._stopping.is_set():
                    return GroupExit(0.0, None, None)
        return None

    def _train(self, pods: list[LocalPod]) -> GroupExit:
        group = Group(
            {pod.name: pod.training_command(self._run.probe) for pod in pods},
            lambda replica: ReplicaLog(self._run, replica, self._emit),
            self._run.workload.is_finished,
            self._stop_signal,
        )
        outcome = group.run(partial(self._emit, Started(self._run.job)))
        self._peak_memory = outcome.peak_memory
        return outcome
