"""Turn a replica's pod template into commands for this machine."""

import os
import re
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import cast

from kubectl_zentune.backends.local.config_objects import Sources
from kubectl_zentune.backends.local.environment import (
    LOOPBACK,
    container_variables,
    expand,
    pod_fields,
    search_path,
    without_login,
)
from kubectl_zentune.backends.local.machine import Need, Share
from kubectl_zentune.backends.local.probe import with_probe
from kubectl_zentune.backends.local.process import LaunchCommand
from kubectl_zentune.backends.local.volumes import LocalMounts
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.process.environment import child_environment
from kubectl_zentune.probe.protocol import CODE_NAME
from kubectl_zentune.workloads.base import Replica, Workload

# Parallel trials that kept such a port would join each other's rendezvous.
_FIXED_PORT = re.compile(r"((?:master|main.process).port[= ]|MASTER_PORT=|rdzv.endpoint[= ][^\s:]+:)\d+\b")
_PORT_FLAG = re.compile(r"--(?:master|main.process).port")
_NOT_THE_USERS = ("/dev", "/sys", "/run", "/tmp", "/var/tmp", "~/.cache", "~/.triton")
_DEVICES = "CUDA_VISIBLE_DEVICES"


class LocalPod:
    def __init__(
        self, trial: Workload, replica: Replica, share: Share, port: int, folder: Path, sources: Sources
    ) -> None:
        self.name = replica.name
        self.warnings: list[str] = []
        self._replica, self._share, self._port = replica, share, port
        self._folder, self._sources = folder, sources
        self._spec = replica.pod_set.pod
        namespace = str(trial.metadata.get("namespace") or "default")
        self._fields = pod_fields(f"{trial.name}-{replica.name}", namespace, replica.pod_set.template)
        job, sets = re.escape(trial.name), "|".join(re.escape(each.name.lower()) for each in trial.pod_sets())
        self._hosts = re.compile(
            rf"(?:(?<=//)|(?<![\w./-]))(?:{job}-(?:{sets})(?:-\d+)+(?:\.{job})?"
            rf"|(?:{job}|\$[({{]?\w+[)}}]?)(?:-(?:{sets}))?(?:-\d+)+\.{job})"
            rf"(?:\.[a-z0-9-]+\.svc(?:\.cluster\.local)?|\.{re.escape(namespace)})?(?![\w-]|\.\w)"
        )

    def init_commands(self) -> dict[str, LaunchCommand]:
        """By container name, in order."""
        commands = {}
        for container in self._spec.get("initContainers") or []:
            name = str(container.get("name"))
            if container.get("restartPolicy") == "Always":
                self.warnings.append(f"The sidecar '{name}' is not run on the local backend.")
            elif not container.get("command"):
                self.warnings.append(
                    f"The init container '{name}' is not run, since only its image has its command."
                )
            else:
                commands[name] = self._command(container, {})
        return commands

    def training_command(self, probe: Mapping[str, object] | None = None) -> LaunchCommand:
        container = self._replica.pod_set.trainer
        self.warnings += [
            f"The sidecar '{other.get('name')}' is not run on the local backend."
            for other in self._spec["containers"]
            if other is not container
        ]
        if not container.get("command"):
            raise InputError(
                f"The container '{container.get('name')}' has no command, and no image is used here.",
                "Write the image's entrypoint as `command` in the manifest.",
            )
        command = self._command(container, dict(self._replica.operator_env))
        if probe is None:
            return command
        folder = self._folder / self.name
        # With these it names a file by its path in the pod, and forces no save into the user's own folders.
        places = {"local_root": f"{folder}/{container['name']}", "own_folder": str(folder.resolve())}
        # Every file here is the user's, but for what programs keep for themselves.
        own = [*map(os.path.expanduser, _NOT_THE_USERS), tempfile.gettempdir()]
        files = {"/": True, command.cwd: True} | dict.fromkeys([*own, str(self._folder)], False)
        files |= cast(dict[str, bool], probe.get("files", {}))
        orders = {**probe, **places, "files": files}
        return replace(command, env=with_probe(command.env, folder / f"_{CODE_NAME}", orders))

    def _command(self, container: Manifest, operator_env: dict[str, str]) -> LaunchCommand:
        mounts = LocalMounts(self._spec, container, self._folder / self.name)

        def localize(text: str) -> str:
            text = self._hosts.sub(LOOPBACK, mounts.rewrite(text))
            return _FIXED_PORT.sub(lambda match: f"{match[1]}{self._port}", text)

        mounts.make(self._replica.pod_set.template, self._sources, localize)
        variables = container_variables(container, self._fields, self._sources, localize)
        if "MASTER_PORT" in variables:
            variables["MASTER_PORT"] = str(self._port)
        variables |= operator_env
        env = child_environment() | variables
        env["PATH"] = search_path(variables.get("PATH", ""))
        if self._share.gpus:
            env[_DEVICES] = self._devices(variables.get(_DEVICES))
        cwd = env["PWD"] = self._working_dir(container, mounts)
        argv = [expand(word, variables) for word in self._words(container, localize)]
        volumes = mounts.on_this_machine() | {os.path.realpath(self._folder): False}
        memory = Need.of(container).memory
        return LaunchCommand(argv, env, cwd, self._share.cores, memory, str(self._folder), volumes)

    def _words(self, container: Manifest, localize: Callable[[str], str]) -> list[str]:
        words = [localize(str(word)) for word in [*container["command"], *(container.get("args") or [])]]
        words = without_login(words)
        return [
            str(self._port) if word.isdigit() and _PORT_FLAG.fullmatch(before) else word
            for before, word in zip(["", *words], words, strict=False)
        ]

    def _devices(self, own_choice: str | None) -> str:
        """In a pod, the manifest's own choice counts within the GPUs that the pod was given."""
        gpus = self._share.gpus
        if own_choice is None:
            return ",".join(gpus)
        indexes = [int(index) for index in own_choice.split(",") if index.strip().isdecimal()]
        return ",".join(gpus[index] for index in indexes if index < len(gpus))

    def _working_dir(self, container: Manifest, mounts: LocalMounts) -> str:
        wanted = container.get("workingDir")
        if not wanted:
            return os.getcwd()
        path = os.path.abspath(mounts.rewrite(wanted))
        if path != os.path.abspath(wanted):
            os.makedirs(path, exist_ok=True)
        if os.path.isdir(path):
            return path
        around_mounts = f"{mounts.root}{path}"
        if os.path.isdir(around_mounts):
            return around_mounts
        self.warnings.append(
            f"The workingDir {wanted} is not on this machine, so commands run in {os.getcwd()}."
        )
        return os.getcwd()
