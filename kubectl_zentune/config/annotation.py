"""What counts of a job's annotation. ZenithTune passes over what it does not use, so we only warn."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from kubectl_zentune.config.schema import KnobSetting, ObjectiveSettings, Settings
from kubectl_zentune.model.errors import did_you_mean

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


def usable_part(data: Any) -> tuple[Any, list[str]]:
    """The annotation's data for the schema, and a sentence for each part that is left out."""
    if not isinstance(data, dict):
        return data, []
    reserved = [key for key in data if key in Settings.model_fields and key not in ANNOTATION_KEYS]
    warnings = [
        f"it may not set '{key}', which is ignored. Give it as an option or in a rule." for key in reserved
    ]
    data = _known(
        {key: value for key, value in data.items() if key not in reserved}, ANNOTATION_KEYS, warnings
    )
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
