"""The config files that a container's program is given, and edits to those whose text is at hand."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.container import mounted_text
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.source_text import Splice, Text, excerpt, is_known, shown, splices_to
from kubectl_zentune.commands.words import Word
from kubectl_zentune.documents.config_file import (
    dotted,
    is_config_name,
    leaves,
    read_config,
    value_text,
    with_value,
)
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.manifests import is_within, normal_path

_NAMES_A_CONFIG = re.compile(
    r"(config|cfg|conf|recipe|deepspeed)([-_]?(file|path|json|yaml))?$|^(c|ds)$", re.I
)
_NAMES_DATA = re.compile(r"data|train|val|test|out|save|log|result|vocab|tokenizer|file$", re.I)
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

    @property
    def name(self) -> str:
        return shown(posixpath.basename(self.path))

    def data(self) -> Mapping[str, Any]:
        """Raises InputError if it does not parse."""
        return read_config(self.text.value, shown(self.path)) if self.text else {}

    @property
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

    def splices_for(self, key: str, value: Any) -> list[Splice]:
        assert self.text
        return splices_to(self.text, with_value(self.text.value, shown(self.path), key, value))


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
            values = file.values() if file.is_readable else {}
            waiting += [
                ConfigFile(text, key) for key, text in values.items() if text and is_config_name(text)
            ]
    return [file for versions in found.values() for file in versions]


def unnamed_files(editor: Editor, named: Sequence[ConfigFile]) -> list[ConfigFile]:
    """Those that the container has, and that nothing names. The program may open one by itself."""
    paths = {file.path for file in named}
    return [
        ConfigFile(path, "", mounted_text(editor.inputs, path), "a ConfigMap")
        for path in editor.inputs.files
        if is_config_name(path) and path.startswith("/") and path not in paths
    ]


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
            overriders = () if re.search(r"deepspeed|^ds", option) else words
            yield ConfigFile(text.value, option, name_text=text, word=word, words=overriders)
    for name, variable in invocation.scope.variables.items():
        if variable.exported and is_config_name(variable.value):
            yield ConfigFile(variable.value, name, name_text=variable.text)


def _hydra_file(words: Sequence[Word]) -> ConfigFile | None:
    flags = {flag.name.replace("_", "-"): flag for flag in arguments.flags_in(words)}
    name = flags.get("config-name") or flags.get("cn")
    if not name or not name.value:
        return None
    folder = next((flags[key].value for key in ("config-path", "cp", "config-dir", "cd") if key in flags), "")
    file = name.value if is_config_name(name.value) else f"{name.value}.yaml"
    return ConfigFile(posixpath.join(folder or "", file), name.name, words=words)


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
        return [replace(file, text=mounted_text(editor.inputs, posixpath.basename(path)), origin="your copy")]
    is_data = path.lower().endswith(".json") and _NAMES_DATA.search(file.option) and not is_named_so
    is_choice = not is_config_name(path) and "/" not in path and file.option not in ("config", "cfg")
    return [] if is_data or is_choice else [file]


def _may_be(mounted: str, path: str) -> bool:
    """A relative path starts from the image's own folder, which cannot be seen."""
    return not path.startswith("/") and mounted.endswith(normal_path(path))
