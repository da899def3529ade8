"""Holds PyTorch to the job's share of a GPU's memory, which the scheduler grants and does not enforce."""

from __future__ import annotations

import os
from typing import Any

from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.meters import gauges
from kubectl_zentune.probe.orders import order


def limit_memory(torch: Any) -> None:
    cuda, share = torch.cuda, order("gpu_share")

    def limit() -> None:
        devices = cuda.device_count()
        sharers = max(int(os.environ.get("LOCAL_WORLD_SIZE", 1)) // devices, 1)
        for device in range(devices):
            total = cuda.get_device_properties(device).total_memory
            allowed = min(share.get("bytes") or share["fraction"] * total, total)
            cuda.set_per_process_memory_fraction(allowed / total / sharers, device)
        # So that the search and the margin of memory go by the share, and not by the whole card.
        gauges.readers["share"] = lambda _: {"gpu_memory": allowed}

    cuda._lazy_call(guarded(limit))  # once the program starts CUDA, which the probe must not do
