"""Sends what a container is known to write to the trial's scratch folder. What it reads stays where it is.

A path keeps its shape below the scratch folder, so that two uses of one folder still agree.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kubectl_zentune.commands.arguments import is_flag
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.launchers import base_name
from kubectl_zentune.commands.source_text import COMPUTED, UNDEFINED, Splice, Uneditable, is_known
from kubectl_zentune.commands.trace import REDIRECT
from kubectl_zentune.isolation.outputs.paths import (
    PROGRAM,
    REMOTE,
    PathUse,
    holds_only_logs,
    names_a_file,
    names_a_place,
    path_uses_in,
)
from kubectl_zentune.isolation.volumes import SCRATCH, Mounts
from kubectl_zentune.knobs.variables import receiving_invocations, set_variable
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import folders_holding, is_within

_MAX_ROUNDS = 100
# A script looks into its output folder to decide whether to resume, or to skip the training.
_FOLLOWERS = {"[", "test", "ls", "find", "chmod", "chown"}
# Compilers are other programs, whose writes the probe does not see. By default their caches are in a home.
_COMPILER_CACHES = ("TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR")
_WRITTEN_BELOW = {"HF_HOME": ("HF_XET_CACHE",), "XDG_CACHE_HOME": _COMPILER_CACHES, "HOME": _COMPILER_CACHES}
_IN_DOUBT = "{} is taken to be a model to load. If the job saves there, trials will overwrite it."
_BUCKET = (
    "{} becomes a local folder in trials, so nothing is written to that bucket. A command that takes only a "
    "bucket there will fail: skip it where ZENITH_TUNE_ENABLED is set."
)


class OutputRedirect:
    """Edits one container. Afterwards the attributes say what was done."""

    def __init__(
        self,
        editor: Editor,
        mounts: Mounts,
        asked: Sequence[str] = (),
        *,
        trains: bool = True,
        start_folder: str | None = None,
    ) -> None:
        self.editor = editor
        self.moved: dict[str, None] = {}  # for people, in order
        self.stuck: dict[str, None] = {}
        self._mounts = mounts
        self._asked = asked  # the --scratch paths that are moved, and not mounted over
        self._trains = trains
        self._start_folder = start_folder  # where the manifest does not tell the working folder
        path_uses = list(self._path_uses())
        programs = {each.path for each in path_uses if each.name == PROGRAM and each.path}
        self._code_folders = {folder for path in programs for folder in folders_holding(path)}
        self._has_output = any(
            each.use == "output" and each.path and not holds_only_logs(each.name) for each in path_uses
        )
        self._outputs = {each.path for each in path_uses if each.path and self._is_output(each)}
        self._made = {each.path for each in path_uses if each.name == "mkdir"}
        streams = [each for each in path_uses if each.name in (REDIRECT, "tee")]
        self._files = {each.path for each in streams if self._moves(each)}
        self._inputs = {each.path for each in path_uses if each.use == "input" and not each.is_after_training}
        opened = mounts.writable - {"/"}
        remote = [each for each in path_uses if REMOTE.match(each.text.value)]
        buckets = list(filter(self._is_named_output, remote))
        self.guesses = [
            _IN_DOUBT.format(each)
            for each in path_uses
            if each.use == "checkpoint" and self._has_output and mounts.holding(each.path or "") in opened
        ]
        self._redirect()
        self._copy_in_place_of_moving()
        self.guesses += [_BUCKET.format(each) for each in map(str, buckets) if each not in self.stuck]
        path_uses = list(self._path_uses())
        self.folders = {self._folder_for(each) for each in path_uses if each.is_moved}  # to exist in scratch
        self._redirect_default_caches()
        resumes = [each for each in path_uses if each.use == "resume" and not each.is_moved]
        self.resumes = [str(each) for each in resumes if each.path and mounts.is_persistent(each.path)]

    def _path_uses(self) -> Iterator[PathUse]:
        """A download that will find its files on a read-only volume writes nothing, and so stays."""
        for found in path_uses_in(self.editor):
            lacks_folder = self._start_folder and not found.folder
            each = replace(found, folder=self._start_folder) if lacks_folder else found
            if not (each.is_fetched_once and self._mounts.is_read_only(each.path or "")):
                yield each

    def _is_named_output(self, path_use: PathUse) -> bool:
        """`--checkpoint PATH` may be loaded or saved, so it moves only where a save would do harm."""
        if path_use.use != "checkpoint":
            return path_use.use == "output"
        return not (self._has_output or self._mounts.is_read_only(path_use.path or ""))

    def _is_output(self, path_use: PathUse) -> bool:
        path = path_use.path or ""
        holds_code = path_use.is_variable and path in self._code_folders
        return self._is_named_output(path_use) and self._mounts.source_may_write(path) and not holds_code

    def _is_asked(self, path_use: PathUse) -> bool:
        return any(is_within(path_use.path or "", each) for each in self._asked)

    def _moves(self, path_use: PathUse) -> bool:
        """Whether it is written to, where a trial may not write."""
        path = path_use.path or ""
        if path_use.is_written or path_use.use == "cache":
            return self._mounts.is_read_only(path) or not self._outputs.isdisjoint(folders_holding(path))
        return self._is_output(path_use)

    def _wanted(self, path_use: PathUse) -> str:
        """The value that a trial should see."""
        value, path = path_use.text.value, path_use.path
        if path is None:
            return self._wanted_elsewhere(path_use)
        is_in_output = bool(self._outputs.intersection(folders_holding(path)) - self._mounts.read_only)
        follows = (
            path in self._files
            or (path in self._outputs and path_use.use == "resume" and path not in self._inputs)
            or (is_in_output and (path_use.is_after_training or self._looks_at_output(path_use)))
        )
        if self._moves(path_use) or follows or self._is_asked(path_use):
            if path_use.is_moved:
                return value
            return SCRATCH + (value if value.startswith("/") and ".." not in value else path)
        if path_use.is_moved and path_use.use == "input" and path in self._inputs and is_known(value):
            return value.removeprefix(SCRATCH)  # it is built on a variable that has moved
        return value

    def _looks_at_output(self, path_use: PathUse) -> bool:
        """Outside training, such a look decides whether a download is needed, and the real one is there."""
        is_input = not self._inputs.isdisjoint(folders_holding(path_use.path or ""))
        return path_use.name in _FOLLOWERS and self._trains and not is_input

    def _wanted_elsewhere(self, path_use: PathUse) -> str:
        """For a bucket, or a path that is known only at run time."""
        value = path_use.text.value
        is_unknown = value.startswith((COMPUTED, UNDEFINED)) and names_a_place(path_use.name)
        has_volumes = bool(self._mounts.read_only or self._mounts.writable)
        if self._is_named_output(path_use) and (REMOTE.match(value) or (is_unknown and has_volumes)):
            return f"{SCRATCH}/{re.sub(r'[^a-z0-9]+', '-', path_use.name.lower()).strip('-')}"
        return value

    def _redirect(self) -> None:
        """Each round reads the command anew, so it edits all that it safely can."""
        for _ in range(_MAX_ROUNDS):
            pending = self._pending()
            if not pending:
                return
            batch = _next_batch(pending)
            try:
                self.editor = self._edited(batch)
            except (Uneditable, InputError):
                self.stuck |= dict.fromkeys(map(str, batch))
            for each in batch:
                if each.use and not each.is_moved and str(each) not in self.stuck:
                    self.moved[str(each)] = None
        self.stuck |= dict.fromkeys(map(str, self._pending()))

    def _pending(self) -> list[PathUse]:
        pending = [each for each in self._path_uses() if self._wanted(each) != each.text.value]
        return [each for each in pending if str(each) not in self.stuck]

    def _edited(self, batch: Sequence[PathUse]) -> Editor:
        first = batch[0]
        if len(batch) == 1 and first.is_variable and is_known(self._wanted(first)):
            edited = set_variable(self.editor, first.name, self._wanted(first), outdo_unread=False)
        else:
            edited = self.editor.spliced(self._splices(batch))
        if edited.trace.problem or edited.is_same(self.editor):
            raise Uneditable("the script undoes the change")
        return edited

    def _splices(self, batch: Sequence[PathUse]) -> Iterator[Splice]:
        """One edit for each place. Where paths through the script disagree on it, the first decides."""
        edited_places: set[object] = set()
        for path_use in batch:
            value, wanted = path_use.text.value, self._wanted(path_use)
            end, new = (0, SCRATCH) if wanted == SCRATCH + value else (len(value), wanted)
            try:
                splices = path_use.text.replace(0, end, new) if is_known(new) else []
            except Uneditable:
                splices = []
            places = {(splice.path, splice.start) for splice in splices}
            if not splices:
                self.stuck[str(path_use)] = None
            elif edited_places.isdisjoint(places):
                edited_places |= places
                yield from splices

    def _copy_in_place_of_moving(self) -> None:
        """A real file that `mv` took into scratch would be lost with the trial."""
        splices: list[Splice] = []
        for each in self.editor.trace.invocations:
            in_scratch = {SCRATCH in word.value for word in each.arguments if not is_flag(word.value)}
            if each.program and base_name(each.program.value) == "mv" and in_scratch == {True, False}:
                try:
                    splices += each.program.rewritten(0, "cp") + each.program.followed_by(["-Rp"])
                except Uneditable as error:
                    raise InputError(
                        f"A trial's `mv` would take a real file away, and must stay, because {error}.",
                        "Use `cp` there, or skip it where ZENITH_TUNE_ENABLED is set.",
                    ) from None
        if splices:
            self.editor = self.editor.spliced(splices)

    def _folder_for(self, path_use: PathUse) -> str:
        """The folder that must exist for a moved path to work as it did."""
        path = path_use.path or "/"
        known_part = re.split(f"[{COMPUTED}{UNDEFINED}%{{*?$]", path)[0]
        is_asked = path in self._asked
        is_written = is_asked or path_use.use == "cache" or self._is_named_output(path_use)
        is_folder = is_written and not names_a_file(path_use.name, path)
        is_folder |= is_asked and path_use.use != "checkpoint"  # --scratch may name a checkpoint's file
        is_folder |= path_use.text.value.endswith("/")
        is_made_later = known_part != path or path in self._made
        return path if is_folder and not is_made_later else posixpath.dirname(known_part)

    def _redirect_default_caches(self) -> None:
        variables = receiving_invocations(self.editor)[0].scope.variables
        homes = [name for name in _WRITTEN_BELOW if name in variables]
        closed = [name for name in homes if self._mounts.is_read_only(variables[name].value)]
        names = [cache for name in closed for cache in _WRITTEN_BELOW[name]]
        if self._mounts.is_read_only("/tmp"):
            names.append("TMPDIR")
        for name in dict.fromkeys(names):
            if name not in variables:
                self.editor = self.editor.with_env_entry(name, f"{SCRATCH}/{name.lower()}")
                self.folders.add(name.lower())
                self.moved[name] = None


def _next_batch(pending: Sequence[PathUse]) -> Sequence[PathUse]:
    """Variables go first, since what is built on one moves with it.

    A config file's value goes alone, as another may share it through an anchor.
    """
    variables = [each for each in pending if each.is_variable]
    texts = {id(each.text) for each in variables}
    roots = [each for each in variables if texts.isdisjoint(map(id, each.text.definitions_at(0)))]
    if roots:
        return list(filter(_can_take_a_prefix, roots)) or roots[:1]
    return pending[:1] if pending[0].is_in_file else [each for each in pending if not each.is_in_file]


def _can_take_a_prefix(path_use: PathUse) -> bool:
    try:
        return bool(path_use.text.replace(0, 0, SCRATCH))
    except Uneditable:
        return False


def uses_path(editor: Editor, folder: str) -> bool:
    """Whether the container names this folder or something in it, and only where that can be edited."""
    path_uses = [each for each in path_uses_in(editor) if each.path and is_within(each.path, folder)]
    return bool(path_uses) and all(each.is_variable or _can_take_a_prefix(each) for each in path_uses)
