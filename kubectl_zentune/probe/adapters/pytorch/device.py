"""The loss, some gradients and the GPU's memory, read without ever waiting for the GPU."""

from __future__ import annotations

import sys
from typing import Any

from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import gauges, settings

_MOST_ELEMENTS = 1 << 20  # a look at a larger tensor would take memory and time from the job
_GRADIENTS_TRIED = 3  # the first parameters may be frozen, or too large


def _gpu() -> Any:
    """`torch.cuda`, if the program has started it."""
    cuda = sys.modules["torch"].cuda
    return cuda if cuda.is_initialized() else None


def _is_capturing() -> bool:
    """While a CUDA graph is recorded, a copy or a query would spoil it."""
    return bool(_gpu() and getattr(_gpu(), "is_current_stream_capturing", bool)())


class Tensors:
    """A tensor on a GPU is copied behind its work, and looked at later."""

    def __init__(self) -> None:
        self._copies: dict[str, tuple[Any, Any]] = {}

    def ask(self, name: str, tensor: Any) -> bool:
        """Returns whether `ready` will have it: its value, or its largest magnitude."""
        torch = sys.modules["torch"]
        tensor = getattr(tensor, "_local_tensor", tensor)  # of a sharded one
        if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or name in self._copies:
            return False
        if not 0 < tensor.numel() <= _MOST_ELEMENTS or tensor.device.type not in ("cpu", "cuda"):
            return False
        if _is_capturing():
            return False
        is_number = tensor.numel() == 1 and not tensor.is_complex()
        value = tensor.detach() if is_number else tensor.detach().abs().max()
        copied = None
        if value.is_cuda:
            stream = torch.cuda.current_stream(value.device)
            value = value.to("cpu", non_blocking=True)
            copied = stream.record_event()
        self._copies[name] = (value, copied)
        return True

    def ready(self) -> dict[str, float]:
        if _is_capturing():
            return {}
        names = [name for name, (_, copied) in self._copies.items() if copied is None or copied.query()]
        return {name: float(self._copies.pop(name)[0]) for name in names}


class Device:
    def __init__(self) -> None:
        self.wants_loss = True
        self._tensors = Tensors()
        self._overflow_flags: list[Any] = []
        self._peak_memory = 0

    def see_loss(self, tensors: Any) -> None:
        self.wants_loss = False
        self._tensors.ask("loss", tensors[0] if isinstance(tensors, (list, tuple)) and tensors else tensors)

    def see_overflow_flag(self, flag: Any) -> None:
        """A fused optimizer is called on overflow too, and skips the step on the device."""
        torch = sys.modules["torch"]
        if isinstance(flag, torch.Tensor) and flag.device.type in ("cpu", "cuda") and not _is_capturing():
            self._overflow_flags.append(flag)

    def read(self, optimizer: Any) -> dict[str, float]:
        if _is_capturing():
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
        cuda = _gpu()
        if cuda:
            self._peak_memory = max(self._peak_memory, cuda.max_memory_allocated())
            values["peak_gpu_memory"] = self._peak_memory
            values["gpu_memory"] = cuda.get_device_properties(cuda.current_device()).total_memory
        return values


device = Device()


def watch_torch(_torch: Any) -> None:
    gauges.readers["torch"] = device.read
    settings.describe("general", "gpu", _name)


def _name() -> dict[str, Any]:
    cuda = _gpu()
    return {"gpu": cuda and cuda.get_device_name(cuda.current_device())}
