"""The winner's values that the probe set, and that only a change to the program's code can keep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.loader import loader_value
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.model.profile import Inspection


@dataclass(frozen=True)
class CodeChange:
    """Its fields are keys of the JSON result."""

    file: str | None
    line: int | None
    name: str
    value: int | bool

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: pass {self.name}={self.value}"


def code_changes(settings: Sequence[Setting], inspection: Inspection | None) -> list[CodeChange]:
    loader = inspection.loader if inspection else None
    if inspection is None or loader is None:
        return []
    file, line, prefix = loader.file, loader.line, ""
    if loader.in_library and inspection.framework == "transformers" and inspection.trainer_place:
        (file, line), prefix = inspection.trainer_place, "dataloader_"
    values = {
        setting.target: loader_value(setting.target, setting.text)
        for setting in settings
        if KNOB_KINDS[setting.kind].is_set_by_probe
    }
    if not values.get("num_workers", loader.arguments.get("num_workers")):
        # A DataLoader without workers refuses these two, and the probe had left them out.
        values = {name: value for name, value in values.items() if name in ("num_workers", "pin_memory")}
    return [
        CodeChange(file, line, prefix + name, value)
        for name, value in values.items()
        if value != loader.arguments.get(name)
    ]
