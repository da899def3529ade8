"""Sends what a container is known to write to the trial's scratch folder. What it reads stays where it is.

A path keeps its shape below the scratch folder, so that two mentions of one folder still agree.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kubectl_zentune.editing import arguments
from kubectl_zentune.editing.container import BY_OPERATOR
from kubectl_zentune.editing.editor import Editor
from kubectl_zentune.editing.launchers import base_name
from kubectl_zentune.editing.programs import is_utility
from kubectl_zentune.editing.runs import Run
from kubectl_zentune.editing.text import COMPUTED, UNDEFINED, Text, Uneditable, excerpt, is_known, shown
from kubectl_zentune.editing.trace import REDIRECT
from kubectl_zentune.editing.variable_knobs import receiving_runs, set_variable
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.workloads.output_names import Use, names_a_file, names_a_place, use_of
from kubectl_zentune.workloads.templates import is_within, normal_path
from kubectl_zentune.workloads.volumes import SCRATCH, Mounts

REMOTE = re.compile(r"(?:s3a?|gs|gcs|az|abfss?|wasbs?|hdfs|oss|r2|oci|hf)://")
_MAX_EDITS = 200
_PROGRAM = "the program's file"
_WRITES_ALL = {REDIRECT, "tee", "mkdir", "touch", "rm", "rmdir"}
_WRITES_LAST = {"cp", "mv", "rsync", "ln"}
_FOLLOWS_ONLY = {"chmod", "chown"}
_DOWNLOAD_TO = {"wget": "O", "curl": "o"}
_HF_CACHES = ("HF_DATASETS_CACHE", "HF_MODULES_CACHE")
_KERNEL_CACHES = ("TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")
# Each home holds models, which stay readable, and by default these caches, which must be writable.
_HOMES = {
    "HF_HOME": _HF_CACHES,
    "XDG_CACHE_HOME": _HF_CACHES + _KERNEL_CACHES,
    "HOME": _HF_CACHES + _KERNEL_CACHES,
}


@dataclass(frozen=True)
class _Mention:
    """A value that may be a path."""

    name: str  # the flag, key, variable or utility
    text: Text
    folder: str | None  # what a relative path starts from
    use: Use | None = None
    is_variable: bool = False
    is_written: bool = False  # by the script itself
    is_after_training: bool = False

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


class Diversion:
    """Edits one container. Afterwards the attributes say what was done."""

    def __init__(self, editor: Editor, mounts: Mounts, asked: Sequence[str]) -> None:
        self.editor = editor
        self.moved: dict[str, None] = {}  # for people, in order
        self.stuck: dict[str, None] = {}
        self.folders: set[str] = set()  # to exist below the scratch folder
        self._mounts = mounts
        self._asked = asked  # with --scratch
        mentions = list(_mentions(editor))
        self._programs = [each.path for each in mentions if each.name == _PROGRAM and each.path]
        has_output = any(each.use == "output" and each.path for each in mentions)
        self._output_uses = ("output",) if has_output else ("output", "checkpoint")
        self._outputs = {each.path for each in mentions if each.path and self._is_output(each)}
        self._made = {each.path for each in mentions if each.name == "mkdir"}
        self._files = {each.path for each in mentions if each.name in (REDIRECT, "tee") and self._moves(each)}
        self._inputs = {each.path for each in mentions if each.use == "input" and not each.is_after_training}
        self._divert()
        self._divert_default_caches()
        self.resumes = [
            f"{each.name} {shown(each.text.value)}"
            for each in _mentions(self.editor)
            if each.use == "resume" and not each.is_moved and each.path and mounts.is_persistent(each.path)
        ]

    def _is_output(self, mention: _Mention) -> bool:
        path = mention.path or ""
        holds_code = mention.is_variable and any(is_within(each, path) for each in self._programs)
        return mention.use in self._output_uses and self._mounts.is_persistent(path) and not holds_code

    def _moves(self, mention: _Mention) -> bool:
        """Whether it is written to, where a trial may not write."""
        path = mention.path or ""
        if mention.is_written or mention.use == "cache":
            return self._mounts.is_read_only(path) or any(is_within(path, each) for each in self._outputs)
        return self._is_output(mention)

    def _wanted(self, mention: _Mention) -> str:
        """The value that a trial should see."""
        value, path = mention.text.value, mention.path
        if path is None:
            return self._wanted_elsewhere(mention)
        is_in_output = any(
            is_within(path, each) and each not in self._mounts.read_only for each in self._outputs
        )
        follows = (
            path in self._files
            or (path in self._outputs and mention.use == "resume" and path not in self._inputs)
            or (is_in_output and (mention.is_after_training or mention.name in _FOLLOWS_ONLY))
        )
        if self._moves(mention) or follows or any(is_within(path, each) for each in self._asked):
            if mention.is_moved:
                return value
            return SCRATCH + (value if value.startswith("/") and ".." not in value else path)
        if mention.is_moved and mention.use == "input" and path in self._inputs and is_known(value):
            return value.removeprefix(SCRATCH)  # it is built on a variable that has moved
        return value

    def _wanted_elsewhere(self, mention: _Mention) -> str:
        """For a bucket, or a path that is known only at run time."""
        value = mention.text.value
        is_unknown = value.startswith((COMPUTED, UNDEFINED)) and names_a_place(mention.name)
        has_volumes = bool(self._mounts.read_only or self._mounts.writable)
        if mention.use in self._output_uses and (REMOTE.match(value) or (is_unknown and has_volumes)):
            return f"{SCRATCH}/{re.sub(r'[^a-z0-9]+', '-', mention.name.lower()).strip('-')}"
        return value

    def _divert(self) -> None:
        for _ in range(_MAX_EDITS):
            pending = (each for each in _mentions(self.editor) if self._wanted(each) != each.text.value)
            mention = next((each for each in pending if _described(each) not in self.stuck), None)
            if mention is None:
                break
            try:
                self.editor = self._edited(mention, self._wanted(mention))
            except (Uneditable, InputError):
                self.stuck[_described(mention)] = None
            else:
                if self._wanted(mention).startswith(SCRATCH) and not mention.is_written:
                    self.moved[_described(mention)] = None
        self.folders = {self._folder_for(each) for each in _mentions(self.editor) if each.is_moved}

    def _edited(self, mention: _Mention, wanted: str) -> Editor:
        value = mention.text.value
        end, new = (0, SCRATCH) if wanted == SCRATCH + value else (len(value), wanted)
        if not is_known(new):
            raise Uneditable("its text is put together at run time")
        if mention.is_variable and is_known(wanted):
            edited = set_variable(self.editor, mention.name, wanted, outdo_unread=False)
        else:
            edited = self.editor.spliced(mention.text.replace(0, end, new))
        if edited.trace.problem or edited.container == self.editor.container:
            raise Uneditable("the script undoes the change")
        return edited

    def _folder_for(self, mention: _Mention) -> str:
        """The folder that must exist for a moved path to work as it did."""
        path = mention.path or "/"
        known_part = re.split(f"[{COMPUTED}{UNDEFINED}%{{*?$]", path)[0]
        is_folder = mention.text.value.endswith("/") or path in self._asked
        if mention.use in (*self._output_uses, "cache") and not names_a_file(mention.name, path):
            is_folder = True
        is_made_later = known_part != path or path in self._made
        return path if is_folder and not is_made_later else posixpath.dirname(known_part)

    def _divert_default_caches(self) -> None:
        variables = receiving_runs(self.editor)[0].scope.variables
        homes = {name: variables[name].value for name in _HOMES if name in variables}
        names = [
            cache for name, path in homes.items() if self._mounts.is_read_only(path) for cache in _HOMES[name]
        ]
        for name in dict.fromkeys(names + ["TMPDIR"] * self._mounts.is_read_only("/tmp")):
            if name not in variables:
                self.editor = self.editor.with_env_entry(name, f"{SCRATCH}/{name.lower()}")
                self.folders.add(name.lower())
                self.moved[name] = None


def mentions_path(editor: Editor, folder: str) -> bool:
    """Whether the container names this folder or something in it, and only where that can be edited."""
    mentions = [each for each in _mentions(editor) if each.path and is_within(each.path, folder)]
    try:
        return all(each.is_variable or each.text.replace(0, 0, SCRATCH) for each in mentions) and bool(
            mentions
        )
    except Uneditable:
        return False


def _described(mention: _Mention) -> str:
    return f"{mention.name} {shown(mention.text.value)}".strip()


def _mentions(editor: Editor) -> Iterator[_Mention]:
    training, runs = receiving_runs(editor), editor.trace.runs
    for run in training:
        for name, variable in run.scope.variables.items():
            if (
                variable.exported
                and variable.where != BY_OPERATOR
                and ":/" not in REMOTE.sub("", variable.value)
            ):
                yield _Mention(name, variable.text, run.scope.folder, use_of(name), is_variable=True)
    last = max((index for index, run in enumerate(runs) if run is training[-1]), default=len(runs))
    for index, run in enumerate(runs):
        for mention in _of_utility(run) if is_utility(run) else _of_program(run):
            yield replace(mention, is_after_training=index > last)


def _of_program(run: Run) -> Iterator[_Mention]:
    folder = run.scope.folder
    if run.program and not run.inline:
        yield _Mention(_PROGRAM, run.program.text, folder, "input")
    for words in (run.launcher_arguments, run.arguments):
        named = [*arguments.pairs_in(words), *arguments.flags_in(words)]
        for each in named:
            if each.holder:
                name = (
                    each.name if each.word.value.lstrip("+")[0] != "-" else each.word.value.partition("=")[0]
                )
                quoted = re.match("[\"']?", each.value or "")  # Hydra's own quotes
                text = excerpt(each.holder.text, each.offset + (quoted.end() if quoted else 0))
                yield _Mention(name, text, folder, use_of(each.name))
        taken = [word for each in named for word in (each.word, each.holder)]
        yield from (
            _Mention("", word.text, folder) for word in words if not any(word is each for each in taken)
        )


def _of_utility(run: Run) -> Iterator[_Mention]:
    name = base_name(run.name or "")
    for index, word in enumerate(run.arguments):
        previous = run.arguments[index - 1].value if index else ""
        is_target = name in _DOWNLOAD_TO and re.fullmatch(rf"-[a-zA-Z]*{_DOWNLOAD_TO[name]}", previous)
        is_operand = not word.value.startswith("-") and previous != "-m"
        is_written = name in _WRITES_ALL or (name in _WRITES_LAST and word is run.arguments[-1])
        yield _Mention(
            name, word.text, run.scope.folder, is_written=is_operand and bool(is_written or is_target)
        )
