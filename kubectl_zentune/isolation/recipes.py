"""Turns off what a config file switches on: uploads and trackers."""

from __future__ import annotations

from collections.abc import Iterator

from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.launchers import option_name
from kubectl_zentune.commands.source_text import Uneditable
from kubectl_zentune.documents.config_file import dotted, leaves
from kubectl_zentune.isolation.trackers import TRACKERS
from kubectl_zentune.isolation.uploads import PUSHES
from kubectl_zentune.knobs.config_files import ConfigFile, config_files
from kubectl_zentune.knobs.variables import receiving_invocations
from kubectl_zentune.model.errors import InputError

# TRL's `env:` and axolotl's `wandb_mode` overwrite the pod's variables.
_VARIABLES = {name: value for variables in TRACKERS.values() for name, value in variables.items()}
_MAX_EDITS = 100


def with_harmless_recipes(editor: Editor) -> tuple[Editor, list[str], list[str]]:
    """The container with these off, the uploads that were stopped, and all that could not be."""
    stopped: list[str] = []
    failed: list[str] = []
    for _ in range(_MAX_EDITS):
        files = (file for each in receiving_invocations(editor) for file in config_files(editor, each))
        edits = ((file, *edit) for file in files if file.is_readable for edit in _edits(file))
        edit = next((each for each in edits if f"{each[1]} in {each[0].name}" not in failed), None)
        if edit is None:
            break
        file, key, value = edit
        try:
            editor = editor.spliced(file.splices_for(key, value))
        except (Uneditable, InputError):
            failed.append(f"{key} in {file.name}")
            continue
        if not isinstance(value, str):
            stopped.append(f"{key} in {file.name}")
    return editor, stopped, failed


def _edits(file: ConfigFile) -> Iterator[tuple[str, object]]:
    values = dict(leaves(file.data()))
    names = {keys: option_name(str(keys[-1]).lower()) for keys in values}
    for keys, value in values.items():
        wanted = value
        variable = str(keys[-1]).upper()
        if names[keys] in PUSHES and value:
            wanted = False
        elif names[keys] == "hub-model-id" and value and not set(PUSHES) & set(names.values()):
            wanted = None  # to axolotl, naming a repository asks for the upload
        elif variable in _VARIABLES and value is not None:
            wanted = _VARIABLES[variable]
        if wanted is not value and wanted != value:
            yield dotted(keys), wanted
