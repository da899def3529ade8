"""Follows the calls of one early step, to learn what the loop's own lines do. No window has that step.

A line that adds to autograd's graph is of the forward pass, and one whose call returns a batch is input.
With no loader, `inputs` hears of the modules that are called, for up to two steps more.
"""

from __future__ import annotations

import atexit
import sys
from collections import Counter
from typing import Any

from kubectl_zentune.probe.adapters.pytorch.data import first_tensor
from kubectl_zentune.probe.adapters.pytorch.stream import stream
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import stacks
from kubectl_zentune.probe.meters.sampler import sampler

_MOST_EVENTS = 300_000  # which slow a step down by under a second
_READS = ("item", "tolist", "cpu", "nonzero")  # a tensor's methods that wait for its device
_MANY_READS = 4  # on one line for each backward pass; a loss or a norm is read once


class Tracer:
    def __init__(self) -> None:
        self.inputs: Any = None  # in a trial that carries that module
        self._events = 0
        self._reads: Counter[tuple[str, int]] = Counter()
        self._last: dict[tuple[str, str], tuple[int, int]] = {}  # a function's count of nodes, and its line
        autograd = getattr(getattr(sys.modules["torch"], "_C", None), "_autograd", None)
        self._nodes = getattr(autograd, "_get_sequence_nr", int)  # from PyTorch 2.1
        self._listener = guarded(self._heard)
        self._passes: int | None = None  # as the step began

    def stepped(self, _optimizer: Any) -> None:
        if self._passes is None and sys.getprofile() is None:
            self._passes = loop.backwards
            sys.setprofile(self._listener)
            atexit.register(self._end)  # a program of one step would be followed into Python's shutdown
        elif not (self.inputs and self.inputs.wants_more):
            loop.on_step.remove(self.stepped)
            self._end()

    def _end(self) -> None:
        if sys.getprofile() is not self._listener:
            return
        sys.setprofile(None)
        if self.inputs:
            guarded(self.inputs.conclude)()
        passes = max(loop.backwards - (self._passes or 0), 1)
        many = {line: count for line, count in self._reads.items() if count >= _MANY_READS * passes}
        stacks.reading_lines.update(many)
        sampler.facts["reads"] = sum(many.values()) // max(loop.steps - 1, 1)

    def _heard(self, frame: Any, event: str, value: Any) -> None:
        self._events += 1
        if self._events > _MOST_EVENTS:
            self._end()
        if event == "call" and self.inputs:
            self.inputs.called(frame)
        if event == "c_call" and getattr(value, "__name__", "") in _READS:
            device = getattr(value.__self__, "device", None)
            # An optimizer reads its count of steps, which is on the host.
            if str(device) == str(stream.device or "cpu") and "/torch/optim/" not in frame.f_code.co_filename:
                self._reads[frame.f_code.co_filename, frame.f_lineno] += 1
        owner = frame if event.startswith("c_") else frame.f_back
        function = owner and (owner.f_code.co_filename, owner.f_code.co_name)
        if function not in stacks.loop_functions:
            return
        nodes, line = self._nodes(), owner.f_lineno
        before, last_line = self._last.get(function, (nodes, line))
        self._last[function] = nodes, line
        if nodes > before:
            # Operators make no call, so between two calls it was one of the lines between them.
            for number in range(last_line + 1, line) if line > last_line + 1 else [line]:
                stacks.line_labels[function[0], number] = "forward"
        elif event == "return" and "/torch/nn/" not in frame.f_code.co_filename and _is_batch(value):
            stacks.line_labels.setdefault((function[0], line), "input")


def _is_batch(value: Any) -> bool:
    tensor = first_tensor(value)
    return tensor is not None and tensor.shape != (1,) and not getattr(tensor, "requires_grad", False)


tracer = Tracer()
loop.on_step.add(tracer.stepped)
