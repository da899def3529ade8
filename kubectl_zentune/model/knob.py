"""A knob is a place in a job and the values to try there."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from kubectl_zentune.model.units import format_number, quantity

Value = bool | int | float | str
Params = dict[str, Value]

KnobKind = Literal["env", "flag", "switch", "arg", "key", "code", "loader", "field"]
KnobRole = Literal[
    "workers",  # of the data loader
    "loader",  # its other settings, as presets know them
    "micro-batch",
    "accumulation",
    "batch",  # any other size of a batch
    "sequence",  # the size of a sample
    "devices",
    "resources",  # a request or a limit of `cpu` or `memory`
    "threads",
    "runtime",  # a preset's variable for the allocator or the network
    "maths",  # it may change what is learned, but not the work in a step
    "speed",  # nothing else is known to change
]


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


class _Range:
    low: float
    high: float

    @property
    def sample_values(self) -> tuple[str, ...]:
        return str(self.low), str(self.high)

    def text(self, value: Value) -> str:
        return str(value)


@dataclass(frozen=True)
class IntRange(_Range):
    """Whole numbers from `low` to `high`; `high` lies on the step."""

    low: int
    high: int
    step: int = 1
    log: bool = False
    form: Literal["int"] = "int"

    @property
    def size(self) -> int | None:
        return (self.high - self.low) // self.step + 1


@dataclass(frozen=True)
class FloatRange(_Range):
    low: float
    high: float
    log: bool = False
    form: Literal["float"] = "float"

    @property
    def size(self) -> int | None:
        return 1 if self.low == self.high else None


Space = Choices | IntRange | FloatRange
SWITCH = Choices((False, True), ("false", "true"))


@dataclass(frozen=True)
class Knob:
    name: str  # the parameter's name
    kind: KnobKind
    target: str  # a variable, a flag without its dashes, a key, or a field
    space: Space
    reason: str = ""  # why a preset picked it
    role: KnobRole | None = None  # as a preset knew it; ask `knobs.roles.role_of`


@dataclass(frozen=True)
class Setting:
    """One value at one place. A switch's text is `true` or `false`."""

    kind: KnobKind
    target: str
    text: str


@dataclass(frozen=True)
class KnobLocation:
    """Where a knob takes effect in one pod set, and the value that the program gets today."""

    where: str  # for people: "Worker: export on line 3 of the script"
    present: str | None  # None when unset or known only at run time
    caution: str = ""  # a sentence, where the edit may do less than people expect
    unnamed_file: str = ""  # the mounted file that it changes, if the program is not told to read that


def settings_for(knobs: Iterable[Knob], params: Params) -> list[Setting]:
    return [
        Setting(knob.kind, knob.target, knob.space.text(params[knob.name]))
        for knob in knobs
        if knob.name in params
    ]


def agreed(values: Iterable[str | None]) -> str | None:
    """A setting's value, if every place that has the setting gives the same."""
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def format_value(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return format_number(value) if isinstance(value, float) else str(value).replace("\n", "\\n")


def format_params(params: Params) -> str:
    return " ".join(f"{name}={format_value(value)}" for name, value in params.items())
