"""The config files that a container's program is given, and edits to those whose text is at hand."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.container import mounted_text
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.source_text import (
    Splice,
    Text,
    Uneditable,
    Word,
    excerpt,
    is_known,
    shown,
    splices_to,
)
from kubectl_zentune.documents.config_file import (
    dotted,
    is_config_name,
    leaves,
    read_config,
    value_text,
    with_value,
)
from kubectl_zentune.knobs.variables import receiving_invocations
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import is_within, normal_path

_NAMES_A_CONFIG = re.compile(
    r"(config|cfg|conf|recipe|deepspeed)([-_]?(file|path|json|yaml))?$|^(c|ds)$", re.I
)
_NAMES_DATA = re.compile(r"data|train|val|test|out|save|log|result|vocab|tokenizer|file$", re.I)
_OF_ANOTHER_TOOL = re.compile(r"deepspeed|^ds(?![a-z])|accelerate|fsdp", re.IGNORECASE)
USERS_COPY = "your copy"  # the origin of a file that was given by itself, with -f
_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_MAX_REFERENCES = 8  # in one value, which may also refer to itself
_COPIES = "/zentune-files"
_MAX_PATH = 4096
_MAX_FILES = 32  # that one program is followed into


@dataclass(frozen=True)
class ConfigFile:
    path: str  # in the container, as far as it is known
    option: str  # the flag, key or variable that names it; "" for a positional argument
    text: Text | None = None  # None for a file in the image, on a volume or in a Secret
    origin: str = ""  # of its text, for people
    is_secret: bool = False
    name_text: Text | None = None  # where the command names it
    word: Word | None = None
    words: Sequence[Word] = ()  # those among which `word` stands, and which may override its keys
    is_programs_own: bool = False  # not the launcher's, DeepSpeed's, or one that another file names

    @property
    def name(self) -> str:
        return shown(posixpath.basename(self.path))

    def data(self) -> Mapping[str, Any]:
        """Raises InputError if it does not parse."""
        return read_config(self.text.value, shown(self.path)) if self.text else {}

    @cached_property
    def problem(self) -> InputError | None:
        try:
            self.data()
        except InputError as error:
            return error
        return None

    @property
    def is_readable(self) -> bool:
        return self.text is not None and self.problem is None

    def values(self) -> dict[str, str | None]:
        """By dotted key. None is a value that is known only at run time."""
        texts = {dotted(keys): value_text(value) for keys, value in leaves(self.data())}
        return {key: text if is_known(text) else None for key, text in texts.items()}

    def strings(self) -> list[ConfigValue]:
        """With OmegaConf's references to other keys, `${a.b}`, filled in."""
        if not (self.text and self.is_readable):
            return []
        return [ConfigValue(self, *each) for each in _strings_in(self.text.value, shown(self.path))]

    def splices_for(self, key: str, value: Any) -> list[Splice]:
        assert self.text
        return splices_to(self.text, with_value(self.text.value, shown(self.path), key, value))


@lru_cache(maxsize=64)
def _strings_in(text: str, path: str) -> list[tuple[str, str]]:
    found = {dotted(keys): value for keys, value in leaves(read_config(text, path)) if isinstance(value, str)}
    return [(key, _interpolated(value, found)) for key, value in found.items()]


class ConfigValue(Text):
    """A string in a config file."""

    def __init__(self, file: ConfigFile, key: str, value: str) -> None:
        self.file = file
        self.key = key
        self.value = value

    def replace(self, start: int, end: int, new: str) -> list[Splice]:
        try:
            return self.file.splices_for(self.key, self.value[:start] + new + self.value[end:])
        except InputError:
            raise Uneditable(f"of how {self.file.name} is written") from None


def config_files(editor: Editor, invocation: Invocation) -> list[ConfigFile]:
    """Those that its arguments or variables name, and those that these files name in turn."""
    found: dict[str, list[ConfigFile]] = {}
    waiting = list(_named_by(invocation))
    while waiting and len(found) < _MAX_FILES:
        versions = _with_text(waiting.pop(0), editor, invocation)
        if not versions or versions[0].path in found:
            continue
        found[versions[0].path] = versions
        for file in versions:
            names = [each for each in file.strings() if is_config_name(each.value)]
            waiting += [ConfigFile(each.value, each.key, name_text=each) for each in names]
    return [file for versions in found.values() for file in versions]


def unnamed_files(editor: Editor, named: Sequence[ConfigFile]) -> list[ConfigFile]:
    """Those that the container has, and that nothing names. The program may open one by itself."""
    paths = {file.path for file in named}
    return [
        ConfigFile(path, "", mounted_text(editor.inputs, path), "a ConfigMap")
        for path in editor.inputs.files
        if is_config_name(path) and path.startswith("/") and path not in paths
    ]


def with_copies_named(editor: Editor) -> tuple[Editor, dict[str, str]]:
    """The command that reads the user's copies of its files, and the text of each by its path there."""
    paths = {}
    for _ in range(_MAX_FILES):
        files = (file for each in receiving_invocations(editor) for file in config_files(editor, each))
        file = next((each for each in files if each.origin == USERS_COPY and each.path not in paths), None)
        if file is None:
            break
        path = posixpath.join(_COPIES, file.name)
        try:
            if file.name_text is None:
                raise Uneditable("the command gives its folder and its name apart")
            editor = editor.spliced(file.name_text.replace(0, len(file.name_text.value), path))
        except Uneditable as error:
            if not file.path.startswith("/") or not is_known(file.path):
                raise InputError(
                    f"A trial cannot be given your copy of {file.name}, because {error}.",
                    "Give the program the file's absolute path, or leave this -f out.",
                ) from None
            path = file.path
        paths[path] = file.name
    return editor, {path: editor.inputs.files[name] for path, name in paths.items()}


def _interpolated(value: str, strings: Mapping[str, str]) -> str:
    for _ in range(_MAX_REFERENCES):
        found = next((each for each in _REFERENCE.finditer(value) if each[1] in strings), None)
        if found is None or len(strings[found[1]]) > _MAX_PATH:
            break
        value = value[: found.start()] + strings[found[1]] + value[found.end() :]
    return value


def _named_by(invocation: Invocation) -> Iterator[ConfigFile]:
    of_caller = invocation.caller.arguments if invocation.caller else ()
    for words in (invocation.arguments, invocation.launcher_arguments, of_caller):
        named = {each.holder: each for each in arguments.flags_and_pairs_in(words) if each.holder}
        hydra = _hydra_file(words)
        if hydra:
            yield hydra
        for word in words:
            argument = named.get(word)
            if argument is None and arguments.is_flag(word.value):
                continue
            text = excerpt(word.text, argument.offset if argument else 0)
            option = argument.name if argument else ""
            if hydra and option.replace("_", "-") in ("config-path", "config-name"):
                continue
            # The Trainer's flags do not override DeepSpeed's keys of the same name: the two must agree.
            overriders = () if _OF_ANOTHER_TOOL.search(option) else words
            is_own = bool(overriders) and words is not invocation.launcher_arguments
            yield ConfigFile(
                text.value, option, name_text=text, word=word, words=overriders, is_programs_own=is_own
            )
    for name, variable in invocation.scope.variables.items():
        if variable.exported and is_config_name(variable.value):
            is_own = not _OF_ANOTHER_TOOL.search(name)
            words = invocation.arguments if is_own else ()
            yield ConfigFile(
                variable.value, name, name_text=variable.text, words=words, is_programs_own=is_own
            )


def _hydra_file(words: Sequence[Word]) -> ConfigFile | None:
    flags = {flag.name.replace("_", "-"): flag for flag in arguments.flags_in(words)}
    name = flags.get("config-name") or flags.get("cn")
    if not name or not name.value:
        return None
    folder = next((flags[key].value for key in ("config-path", "cp", "config-dir", "cd") if key in flags), "")
    file = name.value if is_config_name(name.value) else f"{name.value}.yaml"
    return ConfigFile(posixpath.join(folder or "", file), name.name, words=words, is_programs_own=True)


def _with_text(file: ConfigFile, editor: Editor, invocation: Invocation) -> list[ConfigFile]:
    """Nothing if it is no config file, and several where a script writes it in several places."""
    is_named_so = bool(_NAMES_A_CONFIG.search(file.option))
    if not (is_config_name(file.path) or (is_named_so and re.fullmatch(r"[\w./-]+", file.path))):
        return []
    path = invocation.scope.path_of(file.path)
    file = replace(file, path=path)
    if path in invocation.written_files:
        texts = invocation.written_files[path]
        return [replace(file, text=text, origin="the script") for text in texts] or [file]
    mounted = [each for each in editor.inputs.files if each == path or _may_be(each, path)]
    if len(mounted) == 1:
        return [
            replace(file, path=mounted[0], text=mounted_text(editor.inputs, mounted[0]), origin="a ConfigMap")
        ]
    if any(is_within(path, each) for each in editor.inputs.secrets):
        return [replace(file, is_secret=True)]
    if posixpath.basename(path) in editor.inputs.files:
        return [replace(file, text=mounted_text(editor.inputs, posixpath.basename(path)), origin=USERS_COPY)]
    is_data = path.lower().endswith(".json") and _NAMES_DATA.search(file.option) and not is_named_so
    is_choice = not is_config_name(path) and "/" not in path and file.option not in ("config", "cfg")
    return [] if is_data or is_choice else [file]


def _may_be(mounted: str, path: str) -> bool:
    """A relative path starts from the image's own folder, which cannot be seen."""
    return not path.startswith("/") and mounted.endswith(normal_path(path))
