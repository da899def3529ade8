"""Run a manifest's commands here, as the user, with no container and no image."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
from collections.abc import Collection, Sequence

from kubectl_zentune.backends.base import Backend, TrialRun, log_path
from kubectl_zentune.backends.local.config_objects import Sources
from kubectl_zentune.backends.local.machine import Lease, Machine, Share
from kubectl_zentune.backends.local.process import LaunchCommand
from kubectl_zentune.backends.local.trial import FOLDER_PREFIX, LocalTrial, needs_of, pods_of
from kubectl_zentune.backends.secret_values import hiding_secrets
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Emit
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.masking import is_secret_name
from kubectl_zentune.workloads.base import Workload


class LocalBackend(Backend):
    """`documents` are the other objects in the job's file; its ConfigMaps and Secrets are used."""

    def __init__(self, documents: Sequence[Manifest] = ()) -> None:
        self._documents = list(documents)
        self._machine = Machine()
        self._lock = threading.Lock()
        self._trials: dict[str, LocalTrial] = {}  # until they are stopped
        self._threads: list[LocalTrial] = []

    def check(self, trial: Workload) -> list[str]:
        needs, sources = needs_of(trial), Sources(self._documents)
        warnings = self._machine.check(needs)
        with tempfile.TemporaryDirectory(prefix=FOLDER_PREFIX) as folder:
            for pod in pods_of(trial, Lease([Share()] * len(needs), port=1), folder, sources):
                # A later command may be one that an earlier one installs.
                _check_program([*pod.init_commands().values(), pod.training_command()][0])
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
        trial = LocalTrial(run, emit, self._machine, sources)
        with self._lock:
            self._trials[run.job] = trial
            self._threads = [thread for thread in self._threads if thread.is_alive()] + [trial]
            trial.start()

    def adopt(self, run: TrialRun, emit: Emit) -> None:
        """A local trial ends with the process that began it, so it is run again."""
        for log in run.folder.glob(log_path(run.folder, "*").name + "*"):
            log.unlink()
        self.start(run, emit)

    def stop(self, job: str) -> None:
        with self._lock:
            trial = self._trials.pop(job, None)
        if trial:
            trial.stop()

    def clean(self, keep: Collection[str] = ()) -> list[str]:
        with self._lock:
            trials = {job: trial for job, trial in self._trials.items() if job not in keep}
        for job in trials:
            self.stop(job)
        for trial in trials.values():
            trial.join()
        return list(trials)

    def close(self) -> None:
        self.clean()
        for thread in self._threads:
            thread.join()


def _check_program(command: LaunchCommand) -> None:
    program = command.argv[0]
    wanted = os.path.join(command.cwd, program) if "/" in program else program
    if not shutil.which(wanted, path=command.env["PATH"]):
        name = os.path.basename(program) if program.startswith(command.folder) else program
        raise InputError(
            f"The job runs '{name}', which is not an executable on this machine.",
            "The local backend uses no image. Install it, or activate the environment that has it.",
        )
