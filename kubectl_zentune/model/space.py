"""The values that a knob may take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kubectl_zentune.model.units import quantity

Value = bool | int | float | str
Params = dict[str, Value]


@dataclass(frozen=True)
class Choices:
    """Listed values. `texts` holds each as the program gets it, so `1e-4` is passed on as typed."""

    values: tuple[Value, ...]
    texts: tuple[str, ...]
    form: Literal["choices"] = "choices"

    @property
    def ordered(self) -> bool:
        """Whether every choice is a number or a quantity, so that neighbours behave alike."""
        return all(quantity(text) is not None for text in self.texts)

    @property
    def size(self) -> int | None:
        return len(self.values)

    @property
    def sample_values(self) -> tuple[str, ...]:
        """The values to rehearse or to size a job by: all that are listed, or the ends of a range."""
        return self.texts

    def text(self, value: Value) -> str:
        return self.texts[self.values.index(value)] if value in self.values else str(value)


@dataclass(frozen=True)
class IntRange:
    """Whole numbers from `low` to `high`; `high` lies on the step."""

    low: int
    high: int
    step: int = 1
    log: bool = False
    form: Literal["int"] = "int"

    @property
    def size(self) -> int | None:
        return (self.high - self.low) // self.step + 1

    @property
    def sample_values(self) -> tuple[str, ...]:
        return str(self.low), str(self.high)

    def text(self, value: Value) -> str:
        return str(value)


@dataclass(frozen=True)
class FloatRange:
    """Real numbers from `low` to `high`."""

    low: float
    high: float
    log: bool = False
    form: Literal["float"] = "float"

    @property
    def size(self) -> int | None:
        return 1 if self.low == self.high else None

    @property
    def sample_values(self) -> tuple[str, ...]:
        return str(self.low), str(self.high)

    def text(self, value: Value) -> str:
        return str(value)


Space = Choices | IntRange | FloatRange
SWITCH = Choices((False, True), ("false", "true"))
