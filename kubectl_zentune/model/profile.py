"""What the probe sees of a running program, and what the baseline shows about the job."""

from dataclasses import dataclass, field
from typing import Literal

from kubectl_zentune.model.budget import Cause, Finding
from kubectl_zentune.model.knob import Value

Bottleneck = Cause | Literal["compute", "unknown"]
LOADER = "DataLoader"  # as the name of a call: the one that training draws from
NOTABLE_WAIT = 0.1  # a loader that keeps up still takes a few percent
NOTABLE_THROTTLING = 0.25  # of the scheduler's periods; short bursts are throttled in any job with a limit


@dataclass(frozen=True)
class Pace:
    """Training work per second, by the clock."""

    value: float
    unit: Literal["samples/s", "steps/s"]
    source: Literal["probe", "log"]


@dataclass(frozen=True)
class Option:
    value: Value | None  # the one in effect; None also where it is too long, or may be a secret
    flag: str = ""  # as it is typed, with its dashes or its `=`; empty for a key of a config
    is_switch: bool = False  # the flag takes no value
    spellings: tuple[str, ...] = ()  # such as `-b` and `--batch-size`


@dataclass(frozen=True)
class Call:
    """A line of the user's code that leads to a call, or that does what a switch names."""

    name: str
    file: str
    line: int
    values: dict[str, Value | None] = field(default_factory=dict, hash=False)
    is_direct: bool = False  # the line itself makes it, and not a library that the line calls
    positional: tuple[str, ...] | None = None  # the arguments that it passes without their names
    digest: str | None = None  # of the file


@dataclass(frozen=True)
class Loader:
    """The `DataLoader` that training draws from."""

    arguments: dict[str, Value | None] = field(default_factory=dict)  # batch_size, num_workers, ...
    file: str | None = None  # where it is made
    line: int | None = None
    in_library: bool = False  # that file is an installed package's, and not the user's own
    batches: int | None = None  # in an epoch
    is_stream: bool = False  # its dataset is an IterableDataset
    shards_itself: bool = False  # the stream was seen to ask which worker it is in

    @property
    def may_repeat_data(self) -> bool:
        """Each worker reads the whole of a stream that does not share it out."""
        return self.is_stream and not self.shards_itself


@dataclass(frozen=True)
class Inspection:
    """A program's settings and hardware, as seen from inside. Stored with a study."""

    program: str | None = None
    options: dict[str, Option] = field(default_factory=dict)
    loader: Loader | None = None
    framework: str | None = None  # `transformers` or `lightning`, where its Trainer runs the loop
    trainer: dict[str, Value | None] = field(default_factory=dict)  # the Trainer's arguments
    model: dict[str, Value | None] = field(default_factory=dict)  # heads, layers, attention
    installed: tuple[str, ...] = ()  # of the kernel packages that presets may turn on
    torch: str | None = None  # its version
    adapters: tuple[str, ...] = ()  # those of the probe's optional parts that saw something, such as `jax`
    processes: int | None = None
    data_parallel: int | None = None  # how many of them see different samples
    gpu: str | None = None
    cpu: str | None = None
    variables: dict[str, Value | None] = field(default_factory=dict)  # those that the probe was asked about
    trainer_place: tuple[str, int] | None = None  # what earlier releases stored in place of `calls`
    calls: dict[str, Call] = field(default_factory=dict)  # in their order
    switches: dict[str, bool] = field(default_factory=dict)  # of the whole program
    trains: bool = False  # it has made an update, so it is the training program and not a helper
    refused: dict[str, str] = field(default_factory=dict)  # what the probe was to change and did not, and why

    def __post_init__(self) -> None:
        if self.torch:  # all that earlier releases stored to say so
            object.__setattr__(self, "trains", True)

    def calls_of(self, name: str) -> list[Call]:
        found = [call for call in self.calls.values() if call.name == name]
        if not found and name == LOADER and self.loader and self.loader.file and self.loader.line:
            return [Call(name, self.loader.file, self.loader.line)]
        if not found and name == "TrainingArguments" and self.trainer_place:
            return [Call(name, *self.trainer_place)]
        return found

    def option(self, name: str) -> Option | None:
        """By its flag, or else by its name, with `-` and `_` alike."""
        wanted = name.lstrip("+").replace("-", "_")
        by_flag = (each for each in self.options.values() if each.flag.replace("-", "_") == f"--{wanted}")
        return next(by_flag, None) or self.options.get(wanted)

    def text_of(self, name: str) -> str | None:
        """A setting's value in effect: the Trainer's, or else the option's."""
        key = name.replace("-", "_")
        value = None
        if self.framework == "transformers" or key.startswith("trainer."):
            value = self.trainer.get(key.removeprefix("trainer."))
        option = self.option(name)
        return value_text(option.value if value is None and option else value)


def value_text(value: Value | None) -> str | None:
    """As a command line would give it."""
    if value is None:
        return None
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Profile:
    """None is what is not known. Shares are from 0 to 1, and memory is in bytes."""

    pace: Pace | None
    startup_seconds: float | None
    projected_seconds: float | None
    bottleneck: Bottleneck
    input_wait: float | None
    cpu_throttled: float | None
    peak_memory: int | None
    peak_gpu_memory: int | None
    gpu_memory: int | None
    time: dict[str, float] | None = None  # by phase
    findings: list[Finding] = field(default_factory=list)  # the largest first

    @property
    def starved_of(self) -> Bottleneck:
        """Data or processor time, by the gauges alone, whatever else takes longer."""
        if self.cpu_throttled and self.cpu_throttled >= max(NOTABLE_THROTTLING, self.input_wait or 0.0):
            return "cpu-limit"
        if self.input_wait is None:
            return "unknown"
        return "input" if self.input_wait >= NOTABLE_WAIT else "compute"
