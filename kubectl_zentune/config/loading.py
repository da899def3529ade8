"""Reads settings from a file or an annotation, with errors that name the line."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kubectl_zentune.config.schema import KnobSetting, ObjectiveSettings, Settings, UnknownKey
from kubectl_zentune.documents.read import MAX_MANIFEST_BYTES, decode, line_of, read_documents
from kubectl_zentune.model.errors import InputError, did_you_mean, unreadable
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION, Manifest

MAX_ANNOTATION_BYTES = 64 * 1024
_ANNOTATION = f"The annotation {CONFIG_ANNOTATION}"

Model = TypeVar("Model", bound=BaseModel)
KeyPath = Sequence[str | int]

_EXPECTED = {
    "model_type": "a mapping", "dict_type": "a mapping", "tuple_type": "a list", "list_type": "a list",
    "bool_type": "true or false", "int_type": "a whole number", "string_type": "a string",
    "float_type": "a number", "float_parsing": "a number",
}  # fmt: skip

# An annotation is someone else's text, so it may not pick folders, namespaces or what is writable.
ANNOTATION_KEYS = (
    "variables", "objective", "constraints", "program", "scratch", "n_trials", "wait_resources",
    "cheapest", "max_slowdown",
    "custom_patches", "allow", "guards",
)  # fmt: skip
# To run the study without these would not be what was asked for, so they are refused and not passed over.
REFUSED_KEYS = (
    "writable", "submit_namespace", "output_dir", "parallel", "priority_class", "allow_paths", "trust_jobs",
    "auto", "allow_writes",
)  # fmt: skip


def read_file(path: Path) -> bytes:
    """A manifest or a config. One byte past the size limit is enough for the reader to refuse it."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_MANIFEST_BYTES + 1)
    except OSError as error:
        raise unreadable(path, error) from error
    if len(data) > MAX_MANIFEST_BYTES:
        raise InputError(
            f"{path} is larger than {MAX_MANIFEST_BYTES >> 20} MiB.", "Give only the job's file."
        )
    return data


def load_file(model: type[Model], path: Path) -> Model:
    text = decode(read_file(path), str(path))
    return _validate_text(model, _one_document(text, str(path), MAX_MANIFEST_BYTES), text, str(path))


def annotation_settings(job: Manifest) -> Settings:
    text, data = _annotation_of(job)
    for key in REFUSED_KEYS:
        if isinstance(data, dict) and key in data:
            raise InputError(
                f"{_ANNOTATION}, line {line_of(text, [key])}: an annotation may not set '{key}'.",
                f"Give it as an option, in --config or in a rule. Allowed: {', '.join(ANNOTATION_KEYS)}.",
            )
    return _validate_text(Settings, usable_part(data)[0], text, _ANNOTATION)


def usable_part(data: Any) -> tuple[Any, list[str]]:
    """The annotation's data for the schema, and a sentence for each part that is left out."""
    if not isinstance(data, dict):
        return data, []
    reserved = [key for key in data if key in Settings.model_fields and key not in ANNOTATION_KEYS]
    warnings = [
        f"it may not set '{key}', which is ignored. Give it as an option or in a rule." for key in reserved
    ]
    data = {key: value for key, value in data.items() if key not in reserved}
    data = _known(data, ANNOTATION_KEYS, warnings)
    allowed = data.get("allow") if isinstance(data.get("allow"), list) else [data.get("allow")]
    if "resources" in allowed:  # what presets add after the baseline is held to no limit on annotations
        data["allow"] = [each for each in allowed if each != "resources"]
        warnings.append("it may not allow 'resources', which is ignored. Give it as an option or in a rule.")
    if isinstance(data.get("objective"), dict):
        data["objective"] = _known(data["objective"], ObjectiveSettings.model_fields, warnings)
    if isinstance(data.get("variables"), list):
        data["variables"] = [_variable(each, warnings) for each in data["variables"]]
    return data, list(dict.fromkeys(warnings))


def _known(data: dict[Any, Any], keys: Collection[str], warnings: list[str]) -> dict[str, Any]:
    for key in data:
        if key not in keys:
            meant = ObjectiveSettings.other_spellings.get(key, "")
            hint = did_you_mean(meant if meant in keys else str(key), keys)
            warnings.append(f"the unknown key '{key}' is ignored. {hint}")
    return {key: value for key, value in data.items() if key in keys}


def _variable(data: Any, warnings: list[str]) -> Any:
    if not isinstance(data, dict):
        return data
    data = _known(data, KnobSetting.model_fields, warnings)
    if isinstance(data.get("choices"), list):  # the program gets each as Python prints it
        data["choices"] = [
            each if isinstance(each, int | float | str) else str(each) for each in data["choices"]
        ]
    has_step = data.get("step") is not None and (data.get("type"), data["step"]) != ("int", 1)
    starts_at_zero = isinstance(data.get("range"), list) and data["range"][:1] == [0]
    if data.get("log") and (has_step or (starts_at_zero and data.get("type") == "int")):
        unused = "log" if data.get("type") == "int" else "step"
        del data[unused]
        warnings.append(f"'{unused}' does not go with the rest of '{data.get('name')}', and is ignored.")
    return data


def annotation_warnings(job: Manifest) -> list[str]:
    """What `annotation_settings` passes over."""
    try:
        _, data = _annotation_of(job)
    except InputError:
        return []  # a script's hooks may tune a job whose annotation is broken
    return [f"{_ANNOTATION}: {text}" for text in usable_part(data)[1]]


def _annotation_of(job: Manifest) -> tuple[str, Any]:
    text = ((job.get("metadata") or {}).get("annotations") or {}).get(CONFIG_ANNOTATION)
    if text is None:
        return "", {}
    if not isinstance(text, str):
        raise InputError(f"{_ANNOTATION} is not a string.", "Put '|' after its key.")
    return text, _one_document(text, _ANNOTATION, MAX_ANNOTATION_BYTES)


def _one_document(text: str, source: str, max_bytes: int) -> Any:
    documents = read_documents(text, source, max_bytes=max_bytes)
    if len(documents) > 1:
        raise InputError(f"{source} holds {len(documents)} YAML documents.", "Join them into one.")
    return documents[0] if documents else {}


def _validate_text(model: type[Model], data: Any, text: str, source: str) -> Model:
    def place(path: KeyPath) -> str:
        line = f"{source}, line {line_of(text, path) or 1}"
        return f"{line} ({format_path(path)})" if path else line

    return validate(model, data, place)


def format_path(path: KeyPath) -> str:
    """`tuning_rules[0].job_filter`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def validate(model: type[Model], data: Any, place: Callable[[KeyPath], str]) -> Model:
    """`place` says, for people, where a path of keys was written."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        path, message, hint = _explain(error.errors()[0])
        where = place(path)
        raise InputError(f"{where}: {message}" if where else message, hint) from None


def _explain(detail: ErrorDetails) -> tuple[KeyPath, str, str]:
    path, given, context = list(detail["loc"]), detail["input"], detail.get("ctx", {})
    shown = "nothing" if given is None else f"'{str(given)[:60]}'"
    cause = context.get("error")
    if isinstance(cause, UnknownKey):
        path.append(cause.key)
    if isinstance(cause, InputError):
        return path, cause.message, cause.hint
    if detail["type"] == "literal_error":
        known = re.findall(r"'([^']*)'", context["expected"])
        return path, f"{shown} is not a known value.", did_you_mean(str(given).lower(), known)
    if detail["type"] == "missing":
        return path[:-1], f"The key '{path[-1]}' is missing.", "Add it."
    expected = _EXPECTED.get(detail["type"])
    if expected:
        is_quoted = isinstance(given, str) and re.fullmatch(r"-?\d+|true|false", given, re.I)
        hint = "Remove its quotes." if is_quoted else "Correct the value, and check its indentation."
        return path, f"Expected {expected}, not {shown}.", hint
    wish = re.sub(r"^\w+ should| after validation", "", detail["msg"])
    return path, f"{shown} should{wish}.", "Correct the value."
