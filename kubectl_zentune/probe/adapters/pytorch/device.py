"""The loss, some gradients and the GPU's memory, read without ever waiting for the GPU."""

from __future__ import annotations

import sys
from typing import Any

from kubectl_zentune.probe.adapters.pytorch.stream import stream
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import gauges, settings
from kubectl_zentune.probe.meters.sampler import sampler

_MOST_ELEMENTS = 1 << 20  # a look at a larger tensor would take memory and time from the job
_GRADIENTS_TRIED = 3  # the first parameters may be frozen


def _is_readable(tensor: Any) -> bool:
    """Whether it is on the host, or on the kind of device that trains and has a stream."""
    kind = tensor.device.type
    return not stream.is_paused and (kind == "cpu" or (stream.is_followed and kind == stream.device.type))


class Tensors:
    """A tensor on a GPU is copied behind its work, and looked at later."""

    def __init__(self) -> None:
        self._copies: dict[str, tuple[Any, Any]] = {}

    def ask(self, name: str, tensor: Any) -> bool:
        """Returns whether `ready` will have it: its value, or its largest magnitude."""
        torch = sys.modules["torch"]
        tensor = getattr(tensor, "_local_tensor", tensor)  # of a sharded one
        if not isinstance(tensor, torch.Tensor) or tensor.layout != torch.strided or name in self._copies:
            return False
        if not (tensor.numel() and _is_readable(tensor)):
            return False
        while tensor.numel() > _MOST_ELEMENTS:  # views of its first rows, which copy nothing
            tensor = tensor.detach()[0] if tensor.ndim > 1 else tensor.detach()[:_MOST_ELEMENTS]
        is_number = tensor.numel() == 1 and not tensor.is_complex()
        value = tensor.detach() if is_number else tensor.detach().abs().max()
        copied = None
        if value.device.type != "cpu":
            own_stream = stream.module.current_stream(value.device)
            value = value.to("cpu", non_blocking=True)
            copied = own_stream.record_event()
        self._copies[name] = (value, copied)
        return True

    def ready(self) -> dict[str, float]:
        if stream.is_paused:
            return {}
        names = [name for name, (_, copied) in self._copies.items() if copied is None or copied.query()]
        return {name: float(self._copies.pop(name)[0]) for name in names}


class Device:
    def __init__(self) -> None:
        self.wants_loss = True
        self._tensors = Tensors()
        self._overflow_flags: list[Any] = []
        self._peaks: dict[int, tuple[int, int]] = {}  # by device: the most that was in use, and its size

    def see_loss(self, loss: Any) -> None:
        self.wants_loss = False
        self._tensors.ask("loss", loss)

    def see_overflow_flag(self, flag: Any) -> None:
        """A fused optimizer is called on overflow too, and skips the step on the device."""
        torch = sys.modules["torch"]
        if isinstance(flag, torch.Tensor) and _is_readable(flag):
            self._overflow_flags.append(flag)

    def read(self, optimizer: Any) -> dict[str, float]:
        if stream.is_paused:
            return {}
        self.wants_loss = True
        for group in getattr(optimizer, "param_groups", [])[:1]:
            for parameter in group["params"][:_GRADIENTS_TRIED]:
                self._tensors.ask("gradient", parameter.grad)
        flags = self._overflow_flags
        if flags and self._tensors.ask("overflows", sys.modules["torch"].stack(flags).ne(0).sum()):
            self._overflow_flags = []
        values = self._tensors.ready()
        loop.skipped += int(values.pop("overflows", 0))
        if hasattr(stream.module, "mem_get_info"):
            values["peak_gpu_memory"], values["gpu_memory"] = self._fullest(stream.module)
            sampler.facts["gpu_memory"] = values["peak_gpu_memory"]
        return values

    def _fullest(self, gpus: Any) -> tuple[int, int]:
        """PyTorch's tensors at their peak, and all that is not PyTorch's. Its cache is given up in need."""
        # To ask a device that is not in use would open a context on it.
        for index in list(self._peaks) or filter(gpus.memory_reserved, range(gpus.device_count())):
            free, size = gpus.mem_get_info(index)
            used = gpus.max_memory_allocated(index) + size - free - gpus.memory_reserved(index)
            # What a pass needs and gives back: the part that grows with the batch.
            sampler.facts["activations"] = gpus.max_memory_allocated(index) - gpus.memory_allocated(index)
            self._peaks[index] = max(self._peaks.get(index, (0, size)), (min(used, size), size))
        return max(self._peaks.values(), key=lambda peak: peak[0] / peak[1], default=(0, 0))


device = Device()


def watch_torch(_torch: Any) -> None:
    gauges.readers["torch"] = device.read
    settings.describe("general", "gpu", _name)


def _name() -> dict[str, Any]:
    name = getattr(stream.module, "get_device_name", lambda device: device.type)
    return {"gpu": stream.device and name(stream.device)}
