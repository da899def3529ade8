"""Keys of the config files that a container's training program is given."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.arguments import Argument
from kubectl_zentune.commands.editor import PROBE, Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import option_name
from kubectl_zentune.commands.source_text import Splice, known, shown
from kubectl_zentune.documents.config_file import find_key, typed_value, value_text
from kubectl_zentune.frameworks.table import override_of
from kubectl_zentune.knobs.arguments import FlagKind, KeyValueKind, SwitchKind
from kubectl_zentune.knobs.base import CommandKind, Tunable, spliced_until_set
from kubectl_zentune.knobs.config_files import ConfigFile, config_files, unnamed_files
from kubectl_zentune.knobs.program_view import common_view
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import KnobLocation, Setting, agreed
from kubectl_zentune.model.profile import Inspection

_ARGUMENT_KINDS: dict[str, CommandKind] = {
    kind.name: kind for kind in (FlagKind(), SwitchKind(), KeyValueKind())
}
_BY_ARGUMENT = "tune it with --flag or --arg, if the program takes it on its command line"


class KeyKind(CommandKind):
    name = "key"
    option = "--key"
    target_pattern = r"(?:[^\s:]+:)?[\w@/+-]+(?:\.[\w@/+-]+)*"
    overrides_config = True

    def plain_name(self, name: str) -> str:
        return re.sub(r"\[(\d+)\]", r".\1", name)

    def parameter_name(self, target: str) -> str:
        return target.rpartition(":")[2]

    def pinned(self, job: Tunable, target: str, program: str | None) -> str:
        unread = _file_to_override(job.commands(program)[0].editor, target)
        return f"{unread.name}:{self.parameter_name(target)}" if unread else target

    def given(self, view: ProgramView) -> Mapping[str, str | None]:
        return {key: value for values in view.files.values() for key, value in values.items()}

    def seen(self, inspection: Inspection, target: str) -> str | None:
        key = self.parameter_name(target)
        # A plain script's option may share a key's name, and yet not be where the file's value goes.
        return inspection.text_of(key) if inspection.framework or "." in key else None

    def locate_in(self, editor: Editor, name: str) -> KnobLocation:
        key = self.parameter_name(name)
        unread = _file_to_override(editor, name)
        if unread:
            override = _override(editor, unread, key, PROBE)
            location = _ARGUMENT_KINDS[override.kind].locate_in(editor, override.target)
            is_bare = any(_is_bare(each, unread) for each in _overrides(unread, key))
            present = "true" if is_bare else location.present
            return KnobLocation(f"{location.where}, which overrides {unread.name}", present, location.caution)
        locations = [
            _location(file, key)
            for invocation in editor.training()
            for file in _files_for(editor, invocation, name)
        ]
        return replace(locations[0], present=agreed(each.present for each in locations))

    def set_in(self, editor: Editor, name: str, text: str) -> Editor:
        unread = _file_to_override(editor, name)
        if unread:
            override = _override(editor, unread, self.parameter_name(name), text)
            return _ARGUMENT_KINDS[override.kind].set_in(editor, override.target, override.text)

        def splices_for(editor: Editor, invocation: Invocation) -> list[Splice]:
            files = _files_for(editor, invocation, name)
            return next(filter(None, (_splices(file, self.parameter_name(name), text) for file in files)), [])

        return spliced_until_set(editor, splices_for, name, f"Write it as a plain value, or {_BY_ARGUMENT}.")


def _file_to_override(editor: Editor, target: str) -> ConfigFile | None:
    """The program's own config file, if it lies in the image or on a volume and may have this key."""
    wanted, _, key = target.rpartition(":")
    files = config_files(editor, editor.training()[0])
    if wanted:
        files = [file for file in files if wanted in (file.name, file.path)]
    if any(_has(file, key) or (file.is_programs_own and (file.problem or file.is_secret)) for file in files):
        return None
    return next((file for file in files if file.text is None and file.is_programs_own), None)


def _override(editor: Editor, file: ConfigFile, key: str, text: str) -> Setting:
    override = override_of(common_view([editor], None), key, text)
    if override is None:
        raise _unreadable(file, key)
    return override


def _files_for(editor: Editor, invocation: Invocation, target: str) -> list[ConfigFile]:
    """The one file in which the key is to be set, in each version that the script may write."""
    wanted, _, key = target.rpartition(":")
    named = config_files(editor, invocation)
    unnamed = unnamed_files(editor, named)
    if wanted:
        chosen = [file for file in named if wanted in (file.name, file.path)]
        chosen = chosen or [file for file in unnamed if wanted in (file.name, file.path)]
        if not chosen:
            names = [file.name for file in (*named, *unnamed)]
            hint = did_you_mean(wanted, set(names)) if names else f"Leave --key out, and {_BY_ARGUMENT}."
            raise InputError(f"The program is given no config file named {wanted}.", hint)
    else:
        chosen = [file for file in named if _has(file, key)]
        if not chosen and all(file.is_readable for file in named):
            chosen = [file for file in unnamed if _has(file, key)]
        chosen = chosen or [file for file in named if file.is_readable and _overrides(file, key)][:1]
        if not chosen:
            raise _in_no_file(key, named or unnamed)
    paths = list(dict.fromkeys(shown(file.path) for file in chosen))
    if len(paths) > 1:
        first = paths[0] if chosen[0].name == chosen[-1].name else chosen[0].name
        raise InputError(
            f"{key} may be the key of several files: {', '.join(paths)}.",
            f"Name the file, as in: --key {first}:{key}=...",
        )
    versions = [file for file in named if file.path == chosen[0].path] or chosen
    for file in versions:
        if not file.is_readable:
            raise _unreadable(file, key)
    return versions


def _has(file: ConfigFile, key: str) -> bool:
    return file.is_readable and find_key(file.data(), key) is not None


def _in_no_file(key: str, files: Sequence[ConfigFile]) -> InputError:
    unread = [file for file in files if not file.is_readable]
    if unread:
        return _unreadable(max(unread, key=lambda file: file.text is not None or file.is_secret), key)
    if not files:
        return InputError(
            f"{key} is in no config file: the command names no YAML, JSON or TOML file.",
            f"Leave --key out, and {_BY_ARGUMENT}.",
        )
    keys = {each for file in files for each in file.values()}
    near = sorted(each for each in keys if each.endswith(f".{key}")) or get_close_matches(key, keys, 1, 0.8)
    hint = f"To add it, name the file: --key {files[0].name}:{key}=..."
    return InputError(
        f"{key} is not a key of {' or '.join(dict.fromkeys(shown(file.path) for file in files))}.",
        f"Did you mean '{near[0]}'? {hint}" if near else hint,
    )


def _unreadable(file: ConfigFile, key: str) -> InputError:
    if file.problem:
        return file.problem
    if file.is_secret:
        return InputError(
            f"{key} cannot be set in {shown(file.path)}: that is in a Secret, which is never read or copied.",
            f"Move the settings to a ConfigMap, or {_BY_ARGUMENT}.",
        )
    return InputError(
        f"{key} cannot be set in {shown(file.path)}, whose text is in nothing that was read.",
        f"Add a copy of the file with -f {file.name}, or its ConfigMap's manifest, or {_BY_ARGUMENT}.",
    )


def _overrides(file: ConfigFile, key: str) -> list[Argument]:
    """The flags and `key=value` arguments that stand for this key."""
    given = arguments.flags_and_pairs_in(file.words)
    return [each for each in given if option_name(each.name) == option_name(key)]


def _is_bare(flag: Argument, file: ConfigFile) -> bool:
    return flag.holder is None or flag.holder is file.word


def _negations(file: ConfigFile, key: str) -> list[Argument]:
    """Such as `--no_compile` and `--compile.no-enable`."""
    section, dot, name = key.rpartition(".")
    return [*_overrides(file, f"no-{key}"), *(_overrides(file, f"{section}.no-{name}") if dot else ())]


def _location(file: ConfigFile, key: str) -> KnobLocation:
    for negation in _negations(file, key):
        return KnobLocation(f"the argument {negation.name}, which overrides {file.name}", "false")
    overrides = _overrides(file, key)
    if overrides:
        last = overrides[-1]
        present = "true" if _is_bare(last, file) else known(last.value or "")
        return KnobLocation(f"the argument {last.name}, which overrides {file.name}", present)
    found = find_key(file.data(), key)
    where = f"{key if found else f'a new {key}'} in {shown(file.path)}, from {file.origin}"
    present = known(value_text(found[1])) if found else None
    if not (file.option or file.word):
        caution = f"Nothing names {file.name}, so {key} counts only if the program opens that file."
        return KnobLocation(where, present, caution, file.path)
    if found and isinstance(found[1], dict) and found[1]:
        example = f"{key}.{next(iter(found[1]))}"
        caution = f"{key} is a whole section, which each value replaces. Name one key, such as {example}."
        return KnobLocation(where, present, caution)
    return KnobLocation(where, present)


def _splices(file: ConfigFile, key: str, text: str) -> list[Splice]:
    overrides = _overrides(file, key)
    for negation in _negations(file, key):
        return [] if text.lower() == "false" else negation.word.position.remove()
    for each in overrides:
        if _is_bare(each, file) and text.lower() == "false":
            return each.word.position.remove()
        if each.value != text and not (_is_bare(each, file) and text.lower() == "true"):
            return each.set_to(text)
    # To some parsers, a file beats the arguments that stand before it.
    if overrides and not (file.word and file.words.index(overrides[-1].word) < file.words.index(file.word)):
        return []
    found = find_key(file.data(), key)
    return file.splices_for(key, typed_value(text, found[1] if found else None))
