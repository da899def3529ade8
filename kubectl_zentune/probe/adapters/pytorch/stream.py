"""The device's queue of work: whether it has run dry, and which phase it is at. It is never waited for."""

from __future__ import annotations

import _thread
import os
import sys
from collections import deque
from typing import Any

from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters.sampler import sampler

_MOST_MARKS = 1024  # a driver's queue holds no more launches than about this
_OWN_WORK = ("backward", "optimizer", "communication", "checkpoint")


class Stream:
    def __init__(self) -> None:
        self.device: Any = None  # the one that trains, unless that is the CPU
        self.module: Any = None  # as `torch.cuda` or `torch.xpu`
        self._stream: Any = None
        self._marks: deque[tuple[Any, str]] = deque(maxlen=_MOST_MARKS)  # each event ends that phase
        self._asking = _thread.allocate_lock()
        self._pauses = 0
        self._has_ended = False

    @property
    def is_followed(self) -> bool:
        return self._stream is not None

    @property
    def is_paused(self) -> bool:
        return bool(self._pauses)

    def follow(self, tensor: Any) -> None:
        device = getattr(tensor, "device", None)
        if device is None or device.type in ("cpu", "meta") or self._pauses:
            return
        self.device, self.module = device, getattr(sys.modules["torch"], device.type, None)
        if hasattr(self.module, "current_stream"):
            if self._stream is None:
                loop.dry_wait = 0.0
                loop.on_step.add(self._stepped)
            self._stream = self.module.current_stream(device)

    def _stepped(self, optimizer: Any) -> None:
        if optimizer is not None:
            self.mark("optimizer")

    def mark(self, phase: str) -> None:
        if self._stream is not None and not self._pauses:
            self._marks.append((self._stream.record_event(), phase))

    def phase(self, label: str) -> str | None:
        """In the sampler's thread. `label` is what the host is doing."""
        with self._asking:
            if self._stream is None or self._pauses or self._has_ended:
                return None
            self.module.set_device(self.device)  # or this thread would open a context on the first device
            while self._marks and self._marks[0][0].query():
                self._marks.popleft()
            if self._marks:
                return self._marks[0][1]
            if self._stream.query():
                return None
            return label if label in _OWN_WORK else "forward"

    def pause(self, *_args: Any, **_kwargs: Any) -> None:
        """A query from any thread would spoil a graph that is being captured."""
        with self._asking:
            self._pauses += 1

    def resume(self, *_args: Any, **_kwargs: Any) -> None:
        self._pauses -= 1

    def end(self) -> None:
        """The driver is shut down while the sampler's thread still runs."""
        with self._asking:
            self._has_ended = True


stream = Stream()
sampler.device_phase = stream.phase
loop.on_finish.add(stream.end)
os.register_at_fork(after_in_child=lambda: Stream.__init__(stream))  # the sampler may have held its lock


def watch_graphs(module: Any) -> None:
    observe(module.CUDAGraph, "capture_begin", before=stream.pause)
    observe(module.CUDAGraph, "capture_end", after=stream.resume)
