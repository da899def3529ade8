"""Run a manifest's commands here, as the user, with no container and no image."""

import os
import shutil
import tempfile
import threading
from collections.abc import Collection, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from kubectl_zentune.backends.base import Backend, TrialRun, log_path
from kubectl_zentune.backends.local.config_objects import Sources
from kubectl_zentune.backends.local.machine import Lease, Machine, Need, Share
from kubectl_zentune.backends.local.pods import LocalPod
from kubectl_zentune.backends.local.process import Exits, GroupExit, LaunchCommand, Process, run_side_by_side
from kubectl_zentune.backends.replica_log import ReplicaLog
from kubectl_zentune.backends.secret_values import hiding_secrets
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.events import Broken, Emit, Ended, Failure, Gone, Started, Waiting
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.masking import is_secret_name
from kubectl_zentune.workloads.base import Workload

_FOLDER_PREFIX = "zentune-"
_CLOCK_ERROR = 0.02  # seconds by which starting a process, and hearing of its end, vary


class LocalBackend(Backend):
    """`documents` are the other objects in the job's file; its ConfigMaps and Secrets are used."""

    def __init__(self, documents: Sequence[Manifest] = ()) -> None:
        self._documents = list(documents)
        self._machine = Machine()
        self._trials: dict[str, LocalTrial] = {}

    def check(self, trial: Workload) -> list[str]:
        needs, sources = _needs_of(trial), Sources(self._documents)
        warnings = self._machine.check(needs)
        with tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX) as folder:
            for pod in _pods_of(trial, Lease([Share()] * len(needs), port=1), folder, sources):
                # A later command may be one that an earlier one installs.
                commands = [*pod.init_commands().values(), pod.training_command()]
                _check_program(commands[0])
                for command in (each for each in commands if any(each.volumes.values())):
                    with closing(Process(command)) as process:
                        process.prepare()  # it raises where the volumes cannot be protected
                warnings += pod.warnings
        warnings += [
            f"The Secret '{name}' is not in the job's file. "
            "Its variables come from your shell, and its files are absent."
            for name in sorted(sources.missing_secrets)
        ]
        warnings += [
            f"The '{pods.name}' pods are not run on the local backend."
            for pods in trial.pod_sets()
            if pods.container is None
        ]
        return list(dict.fromkeys(warnings))

    def start(self, run: TrialRun, emit: Emit) -> None:
        sources = Sources(self._documents)
        # A Secret that is not in the file comes from the user's shell.
        inherited = [value for name, value in os.environ.items() if is_secret_name(name)]
        emit = hiding_secrets(emit, run.workload, sources.secret, inherited)
        self._trials = {job: trial for job, trial in self._trials.items() if trial.is_alive()}
        self._trials[run.job] = LocalTrial(run, emit, self._machine, sources)
        self._trials[run.job].start()

    def adopt(self, run: TrialRun, emit: Emit) -> None:
        """A local trial ends with the process that began it, so it is run again."""
        for log in run.folder.glob(log_path(run.folder, "*").name + "*"):
            log.unlink()
        self.start(run, emit)

    def stop(self, job: str) -> None:
        if job in self._trials:
            self._trials[job].stop()

    def clean(self, keep: Collection[str] = ()) -> list[str]:
        trials = {job: trial for job, trial in self._trials.items() if job not in keep and trial.is_alive()}
        for trial in trials.values():
            trial.stop()
        for trial in trials.values():
            trial.join()
        return list(trials)

    def close(self) -> None:
        self.clean()


def _check_program(command: LaunchCommand) -> None:
    program = command.argv[0]
    wanted = os.path.join(command.cwd, program) if "/" in program else program
    if not shutil.which(wanted, path=command.env["PATH"]):
        name = os.path.basename(program) if program.startswith(command.folder) else program
        raise InputError(
            f"The job runs '{name}', which is not an executable on this machine.",
            "The local backend uses no image. Install it, or activate the environment that has it.",
        )


def _needs_of(trial: Workload) -> list[Need]:
    return [Need.of(replica.pod_set.trainer) for replica in trial.local_replicas(port=1)]


def _pods_of(trial: Workload, lease: Lease, folder: str, sources: Sources) -> list[LocalPod]:
    return [
        LocalPod(trial, replica, share, lease.port, Path(folder), sources)
        for replica, share in zip(trial.local_replicas(lease.port), lease.shares, strict=True)
    ]


class LocalTrial(threading.Thread):
    def __init__(self, run: TrialRun, emit: Emit, machine: Machine, sources: Sources) -> None:
        super().__init__(name=f"trial {run.job}", daemon=True)
        self._run, self._emit, self._machine, self._sources = run, emit, machine, sources
        self._stopping = threading.Event()
        self._exits = Exits()
        self._peak_memory: int | None = None

    def stop(self) -> None:
        self._stopping.set()
        self._exits.put(None)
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
            message = f"A trial could not be run or saved: {error}."
            self._emit(Broken(job, ZentuneError(message, "Fix that, then use --resume.")))
        except Exception as error:
            self._emit(Broken(job, error))
        self._stopping.wait()
        self._emit(Gone(job, self._peak_memory))

    def _wait_and_run(self) -> GroupExit | None:
        needs = _needs_of(self._run.workload)
        self._machine.check(needs)
        waiting = Waiting(self._run.job, "Other trials hold the cores or GPUs that it needs.", held=True)
        lease = self._machine.acquire(needs, partial(self._emit, waiting), self._stopping)
        if lease is None:
            return None
        try:
            with tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, ignore_cleanup_errors=True) as folder:
                pods = _pods_of(self._run.workload, lease, folder, self._sources)
                return self._prepare(pods) or self._train(pods)
        finally:
            self._machine.release(lease)

    def _prepare(self, pods: list[LocalPod]) -> GroupExit | None:
        """Run the init containers. Returns an outcome only if training is not to start."""
        unread = replace(self._run, read_samples=False, probe=None)
        open_log = partial(ReplicaLog, unread, emit=lambda _: None)
        for pod in pods:
            for name, command in pod.init_commands().items():
                tell = partial(self._emit, Waiting(self._run.job, f"The init container '{name}' runs."))
                alone = {f"{pod.name}.{name}": command}
                failure = run_side_by_side(alone, open_log, bool, tell, self._exits).failure
                if failure:
                    message = f"The init container '{name}' failed: {failure.message}"
                    return GroupExit(failure=Failure(failure.reason, message))
                if self._stopping.is_set():
                    return GroupExit()
        return None

    def _train(self, pods: list[LocalPod]) -> GroupExit:
        outcome = run_side_by_side(
            {pod.name: pod.training_command(self._run.probe) for pod in pods},
            partial(ReplicaLog, self._run, emit=self._emit),
            self._run.workload.is_finished,
            partial(self._emit, Started(self._run.job)),
            self._exits,
        )
        self._peak_memory = outcome.peak_memory
        return outcome
