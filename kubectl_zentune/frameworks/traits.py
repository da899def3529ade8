"""What is known of a job: its manifest's settings and resources, and what its baseline showed."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from kubectl_zentune.model.jobs.program import ProgramView
from kubectl_zentune.model.knob import KnobKind
from kubectl_zentune.model.profile import NOTABLE_THROTTLING, Inspection, Loader, Option, Profile

FULL = 0.9  # of the memory; above it, a setting that needs more would most likely run out
_NOT_TRAINING = re.compile(r"(^|[._])(val|valid|validation|test|eval|predict|infer|inference)([._]|$)")
# DeepSpeed's and accelerate's own configs repeat the names of the program's settings.
DEEPSPEED_KEYS = r"zero_optimization\..*|train_micro_batch_size_per_gpu"
ACCELERATE_KEYS = "compute_environment|distributed_type"


@lru_cache(maxsize=1 << 15)  # asked of each key of a recipe, for each setting
def plain_key(name: str) -> str:
    return name.lstrip("+-").replace("-", "_").lower()


def is_named(name: str, pattern: str) -> bool:
    """Whether a name is `pattern`, in any spelling, and about evaluation only if the pattern is."""
    key = plain_key(name)
    return re.fullmatch(pattern, key) is not None and ("eval" in pattern or not _NOT_TRAINING.search(key))


@dataclass(frozen=True)
class Place:
    """Where a setting can be changed, and the value in effect: "" for a bare flag, None if not known."""

    kind: KnobKind
    name: str
    text: str | None
    file: str = ""  # given only where the name alone would be ambiguous
    is_written: bool = True  # the job spells it out
    is_dashed: bool = False  # an option of the program's parser
    is_on_off: bool = False  # it is there or not, and takes no value
    is_in_code: bool = False  # the argument of a call in the program

    @classmethod
    def flag(cls, name: str, text: str | None, *, is_written: bool = True) -> Place:
        return cls("flag", name, text, is_written=is_written, is_dashed=True)

    @classmethod
    def switch(cls, name: str, text: str | None, *, is_written: bool = True) -> Place:
        return cls("switch", name, text, is_written=is_written, is_dashed=True, is_on_off=True)

    @classmethod
    def code(cls, name: str, text: str | None) -> Place:
        return cls("code", name, text, is_written=False, is_in_code=True)

    @property
    def target(self) -> str:
        return f"{self.file}:{self.name}" if self.file else self.name

    @property
    def may_misread_false(self) -> bool:
        """argparse's `type=bool` reads any word as true. A parser with dotted names knows its types."""
        return self.is_dashed and not self.is_on_off and "." not in self.name

    @property
    def number(self) -> int | None:
        return int(self.text) if self.text and re.fullmatch(r"\d{1,9}", self.text, re.ASCII) else None

    @property
    def word(self) -> str | None:
        """The value in lower case; `true` for a bare flag."""
        return "true" if self.text == "" else self.text and self.text.lower()


# From a dotted key of the config and a value to the words that set it. A Boolean is `true` or `false`.
Override = Callable[[str, str], Place]


@dataclass(frozen=True)
class JobTraits:
    view: ProgramView
    nodes: int = 1
    gpus: int = 0  # on each node
    resources: Mapping[str, float] = field(default_factory=dict)  # of the smallest training container
    memory_limit: float | None = None
    override: Override | None = None  # of its framework
    inspection: Inspection | None = None
    profile: Profile | None = None
    log: str = ""  # the start of the baseline's

    @property
    def has_gpu(self) -> bool:
        return self.gpus > 0 or bool(self.inspection and self.inspection.gpu)

    @property
    def has_cuda(self) -> bool:
        """A GPU that is claimed, and has no vendor's resource, is taken for one of NVIDIA's."""
        is_other = any(re.search(r"intel|gaudi|ascend|neuron|tpu|npu", name) for name in self.resources)
        return self.has_gpu and not is_other and not self.has_rocm

    @property
    def has_rocm(self) -> bool:
        return "AMD" in self.gpu_name or any("amd.com" in name for name in self.resources)

    @property
    def gpu_name(self) -> str:
        return (self.inspection.gpu if self.inspection else None) or ""

    @property
    def processes(self) -> int:
        """On each node."""
        if self.inspection and self.inspection.processes:
            return max(self.inspection.processes // self.nodes, 1)
        return self.view.nproc or self.gpus or 1

    @property
    def world_size(self) -> int:
        seen = self.inspection.processes if self.inspection else None
        return seen or self.nodes * self.processes

    @property
    def cores(self) -> int | None:
        """For each process."""
        return math.ceil(self.resources["cpu"] / self.processes) if "cpu" in self.resources else None

    @property
    def loader(self) -> Loader | None:
        return self.inspection.loader if self.inspection else None

    @property
    def input_wait(self) -> float | None:
        return self.profile.input_wait if self.profile else None

    @property
    def is_throttled(self) -> bool:
        """Whether the CPU limit holds it back, even if it waits for data more."""
        return self.profile is not None and (self.profile.cpu_throttled or 0.0) >= NOTABLE_THROTTLING

    @property
    def is_memory_full(self) -> bool:
        """Whether the baseline all but filled the memory that holds the model."""
        if self.profile is None:
            return False
        if self.has_gpu:
            used, size = self.profile.peak_gpu_memory, float(self.profile.gpu_memory or math.inf)
        else:
            used, size = self.profile.peak_memory, self.memory_limit or math.inf
        return (used or 0) > FULL * size

    def has_installed(self, package: str) -> bool:
        return self.inspection is not None and package in self.inspection.installed

    # Looking up a setting. A pattern is matched against a whole dotted name, in lower case and with `_`.

    def written(self, pattern: str) -> list[Place]:
        """The program's arguments of this name, or else the keys of its config files."""
        arguments = [
            *(Place.flag(name, text) for name, text in self.view.flags.items()),
            *(Place("arg", name, text) for name, text in self.view.args.items()),
        ]
        for places in (arguments, self._program_keys):
            found = [self._with_seen_value(place) for place in places if is_named(place.name, pattern)]
            if found:
                return found
        return []

    def find_all(self, pattern: str) -> list[Place]:
        """As `written`, or else the options that the probe saw the program has."""
        options = self.inspection.options if self.inspection else {}
        found = (self._option(name, option) for name, option in options.items() if is_named(name, pattern))
        return self.written(pattern) or [place for place in found if place]

    def find(self, *patterns: str) -> Place | None:
        """The one place of the first name that the job writes, or else of the first that the probe saw."""
        for lookup in (self.written, self.find_all):
            for pattern in patterns:
                found = lookup(pattern)
                if found:
                    return found[0] if len(found) == 1 else None
        return None

    def variables(self, pattern: str) -> list[Place]:
        return [Place("env", name, text) for name, text in self.view.env.items() if is_named(name, pattern)]

    def added(self, key: str, default: str | None = None, wanted: str = "1") -> Place | None:
        """The framework's override of a key that the job does not write. `wanted` is a value to be tried."""
        if self.override is None:
            return self._of_trainer(key)
        place = self.override(key, wanted)
        options = self.inspection.options.values() if self.inspection else ()
        if place.is_dashed and any(option.flag for option in options):
            return None  # the probe saw this version's flags, and `find` would have found this one
        text = self.seen(key) or (None if self.view.unread_files else default)
        if place.is_on_off:
            return None if text == wanted else replace(place, text="false", is_written=False)
        return replace(place, text=text, is_written=False)

    def _of_trainer(self, key: str) -> Place | None:
        """In the code that makes a Trainer's arguments, or in the config that they are parsed from."""
        if not self.inspection or key not in self.inspection.trainer:
            return None
        for call in self.inspection.calls_of("TrainingArguments")[:1]:
            if key == "gradient_checkpointing" and call.values.get("activation_checkpointing"):
                key = "activation_checkpointing"  # its new name, which wins
            if call.is_direct:
                return Place.code(f"TrainingArguments.{key}", self.seen(key))
            for path in [path for path, values in self.view.files.items() if "output_dir" in values][:1]:
                return Place("key", key, self.seen(key), PurePosixPath(path).name, is_written=False)
        return None

    def seen(self, name: str) -> str | None:
        """The value that the probe saw in effect."""
        return self.inspection.text_of(name) if self.inspection else None

    def value(self, *patterns: str) -> str | None:
        """The value in effect, in lower case, wherever it is set. None if it is unset or not known."""
        place = self.find(*patterns)
        seen = (self.seen(pattern) for pattern in patterns)
        word = place.word if place else next(filter(None, seen), "").lower()
        return None if word in ("", "null", "none") and not (place and word == "none") else word

    def is_on(self, *patterns: str) -> bool:
        return self.value(*patterns) not in (None, "false", "0", "no", "none")

    def number(self, *patterns: str) -> int | None:
        return Place("arg", "", self.value(*patterns)).number

    def keys_of_file(self, marker: str) -> dict[str, Place]:
        """The keys of the config file that has one matching `marker`."""
        for path, values in self.view.files.items():
            if any(re.fullmatch(marker, key) for key in values):
                return {place.name: place for place in self._keys(path)}
        return {}

    @cached_property
    def _program_keys(self) -> list[Place]:
        marker = f"{DEEPSPEED_KEYS}|{ACCELERATE_KEYS}"
        return [
            place
            for path, values in self.view.files.items()
            if not any(re.fullmatch(marker, key) for key in values)
            for place in self._keys(path)
        ]

    def _keys(self, path: str) -> Iterator[Place]:
        holders = Counter(key for values in self.view.files.values() for key in values)
        names = Counter(PurePosixPath(each).name for each in self.view.files)
        name = PurePosixPath(path).name
        file = name if names[name] == 1 else path
        for key, text in self.view.files[path].items():
            yield Place("key", key, text, file if holders[key] > 1 else "")

    def _with_seen_value(self, place: Place) -> Place:
        return replace(place, text=self.seen(place.name)) if place.text is None else place

    def _option(self, name: str, option: Option) -> Place | None:
        text = self.seen(name)
        if not option.flag:  # Hydra's keys are dotted or not; argparse's positional arguments come alone
            assert self.inspection
            is_config = self.override is not None or any("." in each for each in self.inspection.options)
            return Place("arg", name, text, is_written=False) if is_config else None
        if option.flag.endswith("="):
            return Place("arg", name, text, is_written=False)
        if not option.flag.startswith("--"):
            return None
        if not option.is_switch:
            return Place.flag(option.flag[2:], text, is_written=False)
        # Adding a switch only turns it on, and `--no-x` would turn it off.
        is_plain = text == "false" and plain_key(option.flag) == plain_key(name)
        return Place.switch(option.flag[2:], text, is_written=False) if is_plain else None
