"""The table of knob kinds."""

from __future__ import annotations

from kubectl_zentune.knobs.arguments import FlagKind, KeyValueKind, SwitchKind
from kubectl_zentune.knobs.base import BaseKnobKind
from kubectl_zentune.knobs.code import CODE_KINDS
from kubectl_zentune.knobs.fields import FieldKind
from kubectl_zentune.knobs.keys import KeyKind
from kubectl_zentune.knobs.variables import VariableKind
from kubectl_zentune.model.knob import KnobKind

KNOB_KINDS: dict[KnobKind, BaseKnobKind] = {
    kind.name: kind
    for kind in (
        VariableKind(),
        FlagKind(),
        SwitchKind(),
        KeyValueKind(),
        KeyKind(),
        *CODE_KINDS.values(),
        FieldKind(),
    )
}
