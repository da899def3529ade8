"""Finds each value of a container's command, variables and config files that may be a path."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.container import BY_OPERATOR
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import base_name
from kubectl_zentune.commands.programs import is_utility
from kubectl_zentune.commands.source_text import Text, excerpt, shown
from kubectl_zentune.commands.trace import REDIRECT
from kubectl_zentune.isolation.outputs.path_roles import Use, names_a_place, use_of
from kubectl_zentune.isolation.volumes import SCRATCH
from kubectl_zentune.knobs.config_files import config_files
from kubectl_zentune.knobs.variables import receiving_invocations
from kubectl_zentune.model.jobs.manifests import is_within, normal_path

REMOTE = re.compile(r"(?:s3a?|gs|gcs|az|abfss?|wasbs?|hdfs|oss|r2|oci|hf)://")
PROGRAM = "the program's file"
_WRITES_ALL = {REDIRECT, "tee", "mkdir", "touch", "rm", "rmdir"}
_WRITES_LAST = {"cp", "mv", "rsync", "ln"}
_DOWNLOAD_TO = {"wget": "O", "curl": "o"}
_FETCHES = re.compile(r"fetch|download|prep|pull|stage|wget|rsync|\bcp\b")
_KEEPS_EXISTING = re.compile(
    r"--((skip|ignore|keep|no)[-_](if[-_])?(exist\w*|present|clobber|overwrite)|if[-_]missing)|-nc"
)


@dataclass(frozen=True)
class PathUse:
    """A value that may be a path."""

    name: str  # the flag, key, variable or utility
    text: Text
    folder: str | None  # what a relative path starts from
    use: Use | None = None
    is_variable: bool = False
    is_in_file: bool = False  # a value of a config file
    is_written: bool = False  # by the script itself
    is_after_training: bool = False
    is_fetched_once: bool = False  # by a download that leaves alone what is already there

    @property
    def path(self) -> str | None:
        """The absolute path that it had in the source."""
        value = self.text.value.removeprefix(SCRATCH)
        if value.startswith("/"):
            return normal_path(value)
        is_relative = self.is_written or names_a_place(self.name) or "/" in value
        if self.folder and is_relative and re.match(r"[\w.]", value) and ":" not in value:
            return normal_path(f"{self.folder}/{value}")
        return None

    @property
    def is_moved(self) -> bool:
        return is_within(self.text.value, SCRATCH)

    def __str__(self) -> str:
        return f"{self.name} {shown(self.text.value)}".strip()


def path_uses_in(editor: Editor) -> Iterator[PathUse]:
    training, invocations = receiving_invocations(editor), editor.trace.invocations
    for invocation in training:
        for name, variable in invocation.scope.variables.items():
            if (
                variable.exported
                and variable.where != BY_OPERATOR
                and ":/" not in REMOTE.sub("", variable.value)
            ):
                yield PathUse(name, variable.text, invocation.scope.folder, use_of(name), is_variable=True)
        for file in config_files(editor, invocation):
            for value in file.strings():
                name = re.sub(r"(\.\d+)+$", "", value.key)  # a list's items go by the list's name
                yield PathUse(name, value, invocation.scope.folder, use_of(name), is_in_file=True)
    last = max(
        (index for index, invocation in enumerate(invocations) if invocation is training[-1]),
        default=len(invocations),
    )
    for index, invocation in enumerate(invocations):
        is_fetched_once = _fetches_once(invocation)
        for path_use in _of_utility(invocation) if is_utility(invocation) else _of_program(invocation):
            yield replace(path_use, is_after_training=index > last, is_fetched_once=is_fetched_once)


def _fetches_once(invocation: Invocation) -> bool:
    words = [word.value for word in invocation.arguments]
    is_a_download = _FETCHES.search(" ".join([base_name(invocation.name or ""), *words[:1]]))
    return bool(is_a_download) and any(map(_KEEPS_EXISTING.fullmatch, words))


def _of_program(invocation: Invocation) -> Iterator[PathUse]:
    folder = invocation.scope.folder
    if invocation.program and not invocation.inline:
        yield PathUse(PROGRAM, invocation.program.text, folder, "input")
    for words in (invocation.launcher_arguments, invocation.arguments):
        named = [*arguments.pairs_in(words), *arguments.flags_in(words)]
        for each in named:
            if each.holder:
                name = (
                    each.name if each.word.value.lstrip("+")[0] != "-" else each.word.value.partition("=")[0]
                )
                quoted = re.match("[\"']?", each.value or "")  # Hydra's own quotes
                text = excerpt(each.holder.text, each.offset + (quoted.end() if quoted else 0))
                yield PathUse(name, text, folder, use_of(each.name))
        taken = {id(word) for each in named for word in (each.word, each.holder)}
        yield from (PathUse("", word.text, folder) for word in words if id(word) not in taken)


def _of_utility(invocation: Invocation) -> Iterator[PathUse]:
    name = base_name(invocation.name or "")
    for index, word in enumerate(invocation.arguments):
        previous = invocation.arguments[index - 1].value if index else ""
        is_target = name in _DOWNLOAD_TO and re.fullmatch(rf"-[a-zA-Z]*{_DOWNLOAD_TO[name]}", previous)
        is_operand = not word.value.startswith("-") and previous != "-m"
        is_written = name in _WRITES_ALL or (name in _WRITES_LAST and word is invocation.arguments[-1])
        yield PathUse(
            name, word.text, invocation.scope.folder, is_written=is_operand and bool(is_written or is_target)
        )
