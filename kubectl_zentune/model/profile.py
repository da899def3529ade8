"""What the probe sees of a running program, and what the baseline shows about the job."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from kubectl_zentune.model.space import Value

Bottleneck = Literal["input", "cpu-limit", "compute", "unknown"]


@dataclass(frozen=True)
class Pace:
    """Training work per second, by the clock."""

    value: float
    unit: Literal["samples/s", "steps/s"]
    source: Literal["probe", "log"]


@dataclass(frozen=True)
class Option:
    value: Value | None  # the one in effect; None also where it is too long, or may be a secret
    flag: str = ""  # as it is typed, with its dashes; empty for a key of a config
    is_switch: bool = False  # the flag takes no value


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


@dataclass(frozen=True)
class Inspection:
    """A program's settings and hardware, as seen from inside. Stored with a study."""

    program: str | None = None
    options: dict[str, Option] = field(default_factory=dict)
    loader: Loader | None = None
    framework: str | None = None  # `transformers` or `lightning`, where its Trainer runs the loop
    trainer_class: str | None = None
    trainer: dict[str, Value | None] = field(default_factory=dict)  # the Trainer's arguments
    model: dict[str, Value | None] = field(default_factory=dict)  # heads, layers, attention, batch_norm
    installed: tuple[str, ...] = ()  # of the kernel packages that presets may turn on
    torch: str | None = None  # its version
    processes: int | None = None
    data_parallel: int | None = None  # how many of them see different samples
    gpu: str | None = None
    cpu: str | None = None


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
