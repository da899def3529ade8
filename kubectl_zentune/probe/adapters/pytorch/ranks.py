"""This process's rank, and how many ranks see samples that it does not."""

from __future__ import annotations

import math
import sys
from typing import Any

from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop

_SAME_SAMPLES = ("tp", "cp", "sp", "pp", "tensor_parallel")  # the ranks along these axes of a mesh share them

_mesh_split = 1


def watch_torch(torch: Any) -> None:
    def find_ranks() -> tuple[int, int, int]:
        rank, processes = 0, 1
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            rank, processes = torch.distributed.get_rank(), torch.distributed.get_world_size()
        return rank, processes, _shards(processes)

    loop.find_ranks = find_ranks


def _shards(processes: int) -> int:
    if loop.source and loop.source.shards:
        return loop.source.shards
    megatron = sys.modules.get("megatron.core.parallel_state")
    if megatron and megatron.model_parallel_is_initialized():
        return int(megatron.get_data_parallel_world_size())
    return max(processes // _mesh_split, 1)


def watch_meshes(module: Any) -> None:
    def made(_began: float, _result: Any, mesh: Any, *_args: Any, **_kwargs: Any) -> None:
        global _mesh_split
        if mesh.mesh_dim_names:
            sizes = zip(mesh.mesh_dim_names, mesh.shape)
            _mesh_split = max(_mesh_split, math.prod(size for name, size in sizes if name in _SAME_SAMPLES))

    if hasattr(module, "DeviceMesh"):
        observe(module.DeviceMesh, "__init__", after=made)
