"""Additions to a training pod that every kind of job can carry."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kubectl_zentune.commands.container import with_env_entry
from kubectl_zentune.commands.programs import SPELL_IT_OUT
from kubectl_zentune.commands.source_text import quote
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import normal_path, overwrite, section
from kubectl_zentune.model.jobs.pods import Manifest


@dataclass(frozen=True)
class TrainingPod:
    """A copy of one pod set's template, which these methods change. Values are taken literally."""

    name: str
    template: Manifest
    container: Manifest  # the training container, inside `template`
    starts_program: bool  # not so for a worker whose processes a launcher starts
    may_wrap_command: bool  # not so where there is none, or where its controller looks at it
    is_remote: bool = False  # its variables and wrapper go to processes in other pods, which it starts

    def annotate(self, name: str, text: str) -> None:
        section(self.template, "metadata", "annotations")[name] = text

    def mount_annotations(self, volume: str, folder: str, files: Mapping[str, str]) -> None:
        """Shows annotations as files, by the downward API. `files` has each file's annotation."""
        pod = self.template["spec"]
        volumes, mounts = pod.get("volumes") or [], self.container.get("volumeMounts") or []
        if any(each.get("name") == volume for each in volumes):
            raise InputError(f"The job already has a volume named '{volume}'.", "Give it another name.")
        if any(normal_path(each.get("mountPath")) == normal_path(folder) for each in mounts):
            raise InputError(f"The job already mounts a volume at {folder}.", "Mount it elsewhere.")
        items = [
            {"path": file, "fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}
            for file, annotation in files.items()
        ]
        pod["volumes"] = [*volumes, {"name": volume, "downwardAPI": {"items": items}}]
        self.container["volumeMounts"] = [*mounts, {"name": volume, "mountPath": folder, "readOnly": True}]

    def set_variable(self, name: str, value: str) -> None:
        """Sets it in the container's env. A script may set it again."""
        overwrite(self.container, with_env_entry(self.container, name, value))

    def wrap_command(self, words: Sequence[str]) -> None:
        """Puts these words in front of the command, which becomes their arguments."""
        if not self.container.get("command"):
            message = "The container has no command, and the image's own cannot be seen."
            raise InputError(message, SPELL_IT_OUT)
        wrapper = [quote(word, "kubernetes") for word in words]
        self.container["command"] = [*wrapper, *self.container["command"]]
