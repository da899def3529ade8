"""Share this machine's cores, GPUs and ports among trials."""

from __future__ import annotations

import math
import os
import socket
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import cycle, islice, takewhile

from kubectl_zentune.backends.local.environment import output_of
from kubectl_zentune.capacity.gpus import is_gpu
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.units import counted, quantity

_NVIDIA_SMI_SECONDS = 30


@dataclass(frozen=True)
class Need:
    """One replica's limits."""

    cpu: Fraction
    gpus: int
    memory: int | None

    @classmethod
    def of(cls, container: Manifest) -> Need:
        resources = container.get("resources") or {}
        limits = resources.get("limits") or {}
        amounts = {**(resources.get("requests") or {}), **limits}
        gpus = sum(quantity(amount) or 0 for name, amount in amounts.items() if is_gpu(name))
        memory = quantity(limits.get("memory"))
        return cls(quantity(limits.get("cpu")) or Fraction(0), int(gpus), int(memory) if memory else None)


@dataclass(frozen=True)
class Share:
    cores: tuple[int, ...] = ()
    gpus: tuple[str, ...] = ()


@dataclass(frozen=True)
class Lease:
    shares: list[Share]  # one for each replica
    port: int


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Machine:
    """Trials are served in order, so a large one is not starved."""

    def __init__(self) -> None:
        has_affinity = hasattr(os, "sched_getaffinity")
        self.cores = sorted(os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1))
        self._changed = threading.Condition()
        self._waiters: list[threading.Event] = []
        self._leases: list[Lease] = []

    @cached_property
    def gpus(self) -> list[str]:
        listed = os.environ.get("CUDA_VISIBLE_DEVICES")
        if listed is None:
            query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
            listed = os.fsdecode(output_of(query, _NVIDIA_SMI_SECONDS) or b"")
        # CUDA stops at the first entry that is no device, such as -1.
        names = listed.replace(",", " ").split()
        devices = takewhile(lambda name: name.isdigit() or name[:4] in ("GPU-", "MIG-"), names)
        return list(dict.fromkeys(devices))

    def check(self, needs: Sequence[Need]) -> list[str]:
        """Raise if these replicas can never fit. Returns warnings."""
        gpus, cpu = sum(need.gpus for need in needs), sum(need.cpu for need in needs)
        if gpus and gpus > len(self.gpus):
            raise InputError(
                f"The job needs {counted(gpus, 'GPU')}, and this machine has {len(self.gpus)}.",
                "Ask for fewer, as with --set gpu=N, or check CUDA_VISIBLE_DEVICES and nvidia-smi.",
            )
        if cpu > len(self.cores):
            return [
                f"The job's CPU limits add up to {float(cpu):g} cores. Trials get the {len(self.cores)} here."
            ]
        if cpu and not hasattr(os, "sched_setaffinity"):
            return ["This system cannot bind a process to cores. CPU limits only cap parallel trials."]
        return []

    def acquire(
        self, needs: Sequence[Need], on_wait: Callable[[], None], give_up: threading.Event
    ) -> Lease | None:
        """Wait until the replicas fit. After setting `give_up`, call `wake`."""
        with self._changed:
            self._waiters.append(give_up)
            try:
                if self._waiters[0] is not give_up or not self._fit(needs):
                    on_wait()
                while not give_up.is_set():
                    lease = self._fit(needs) if self._waiters[0] is give_up else None
                    if lease:
                        self._leases.append(lease)
                        return lease
                    self._changed.wait()
                return None
            finally:
                self._waiters.remove(give_up)
                self._changed.notify_all()

    def release(self, lease: Lease) -> None:
        with self._changed:
            self._leases.remove(lease)
            self._changed.notify_all()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _fit(self, needs: Sequence[Need]) -> Lease | None:
        taken = [share for lease in self._leases for share in lease.shares]
        counts = [min(math.ceil(need.cpu), len(self.cores)) for need in needs]
        gpu_count = sum(need.gpus for need in needs)
        cores = [core for core in self.cores if not any(core in share.cores for share in taken)]
        all_gpus = self.gpus if gpu_count else []  # a job that needs none never waits for nvidia-smi
        gpus = [gpu for gpu in all_gpus if not any(gpu in share.gpus for share in taken)]
        if len(cores) < min(sum(counts), len(self.cores)) or len(gpus) < gpu_count:
            return None
        next_core, next_gpu = cycle(cores), iter(gpus)  # replicas share cores only on too small a machine
        shares = [
            Share(tuple(islice(next_core, count)), tuple(islice(next_gpu, need.gpus)))
            for count, need in zip(counts, needs, strict=True)
        ]
        port = _free_port()
        while any(port == lease.port for lease in self._leases):
            port = _free_port()
        return Lease(shares, port)
