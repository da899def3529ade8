"""What presets know about a job: its command, its resources, its log and the scripts in its file."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from kubectl_zentune.model.knob import KnobKind
from kubectl_zentune.model.pods import Manifest
from kubectl_zentune.model.program import ProgramView
from kubectl_zentune.model.units import quantity
from kubectl_zentune.workloads.base import Workload


@dataclass(frozen=True)
class Place:
    """A flag, argument or variable that the job already has. `text` is None if only the run knows it."""

    kind: KnobKind
    name: str
    text: str | None

    @property
    def number(self) -> int | None:
        return int(self.text) if self.text and re.fullmatch(r"\d{1,9}", self.text, re.ASCII) else None


@dataclass(frozen=True)
class JobTraits:
    view: ProgramView
    nodes: int
    resources: Mapping[str, float]  # of the smallest training container: limits, else requests
    log: str = ""
    script: str | None = None  # the program's own text, where a ConfigMap in the job's file holds it

    @classmethod
    def of(cls, job: Workload, program: str | None, log: str, documents: Sequence[Manifest]) -> JobTraits:
        view = job.program_view(program)
        resources: dict[str, float] = {}
        training = [pod_set for pod_set in job.pod_sets() if pod_set.container]
        for pod_set in training:
            containers = pod_set.template["spec"]["containers"]
            asked = next(c for c in containers if c.get("name") == pod_set.container).get("resources") or {}
            for name, text in ((asked.get("requests") or {}) | (asked.get("limits") or {})).items():
                amount = quantity(text)
                if amount:
                    resources[name] = min(float(amount), resources.get(name, math.inf))
        files = {
            name: str(text)
            for document in documents
            if document.get("kind") == "ConfigMap" and isinstance(document.get("data"), dict)
            for name, text in document["data"].items()
        }
        script = files.get(PurePosixPath(view.name).name) if view.name else None
        return cls(view, sum(pod_set.replicas for pod_set in training), resources, log, script)

    @property
    def gpus(self) -> int:
        """On each node."""
        return int(sum(amount for name, amount in self.resources.items() if name.endswith("/gpu")))

    @property
    def processes(self) -> int:
        """On each node."""
        return self.view.nproc or self.gpus or 1

    @property
    def cores(self) -> int | None:
        """For each process."""
        return math.ceil(self.resources["cpu"] / self.processes) if "cpu" in self.resources else None

    def options(self, pattern: str) -> list[Place]:
        """The flags and arguments whose last part, written with `_`, is `pattern`: `data.num-workers`."""
        given: dict[KnobKind, Mapping[str, str | None]] = {"flag": self.view.flags, "arg": self.view.args}
        return [
            Place(kind, name, text)
            for kind, texts in given.items()
            for name, text in texts.items()
            if re.fullmatch(pattern, name.rpartition(".")[2].replace("-", "_"))
        ]

    def variables(self, pattern: str) -> list[Place]:
        return [
            Place("env", name, text) for name, text in self.view.env.items() if re.fullmatch(pattern, name)
        ]

    def number(self, pattern: str, default: int | None = None) -> int | None:
        """An option's whole number: `default` if the job lacks it, None if it cannot be read."""
        found = self.options(pattern)
        return found[0].number if found else default

    def says(self, pattern: str, text: str) -> bool:
        return any((place.text or "").lower() == text for place in self.options(pattern))
