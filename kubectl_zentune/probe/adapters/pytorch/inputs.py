"""Where no loader tells, a backward pass's samples are the rows that went into the model for it.

The model is the first module with weights to train that is called with gradients on. So a rollout, an
evaluation, a transform and a frozen teacher do not count. Unless the first passes agree, nothing is said.
"""

from __future__ import annotations

import sys
from typing import Any

from kubectl_zentune.probe.adapters.pytorch.data import first_tensor
from kubectl_zentune.probe.adapters.pytorch.lines import tracer
from kubectl_zentune.probe.adapters.pytorch.phases import count_tokens
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import settings
from kubectl_zentune.probe.meters.sampler import sampler

_MODULE_CALLS = ("_wrapped_call_impl", "_call_impl")  # the first from PyTorch 2.1
_PASSES = 3  # that must agree, within as many steps
_MOST_VIEWS = 2  # of one batch; a model that is called more often for one pass goes through time


class Inputs:
    def __init__(self) -> None:
        self._seen: list[tuple[int, int]] = []  # for each pass: which model, and its rows
        self._model = self._calls = self._rows = 0  # of this pass
        self._shape: tuple[int, ...] = ()
        self._tokens: Any = {}

    @property
    def wants_more(self) -> bool:
        return loop.source is None and len(self._seen) < _PASSES and loop.steps <= _PASSES

    def called(self, frame: Any) -> None:
        if frame.f_code.co_name not in _MODULE_CALLS or not self.wants_more:
            return
        module, args, kwargs = (frame.f_locals.get(name, ()) for name in ("self", "args", "kwargs"))
        tensor = first_tensor([args, kwargs])
        if tensor is None or not sys.modules["torch"].is_grad_enabled() or loop.is_in_backward():
            return
        if not self._model and any(each.requires_grad for each in module.parameters()):
            self._model, self._shape = id(module), tuple(tensor.shape)
            self._rows = self._shape[0] if tensor.ndim > 1 else 0  # else one sample, or a packed row
            for name, count in count_tokens(kwargs or (args and args[0])).items():
                self._tokens[name] = self._tokens.get(name, 0) + count
        self._calls += id(module) == self._model and frame.f_back.f_code.co_name != "_wrapped_call_impl"
        is_time_first = vars(module).get("batch_first") is False and tensor.ndim > 2
        if is_time_first and tensor.shape[:2] == self._shape[:2]:
            self._rows = self._shape[1]

    def passed(self, _loss: Any) -> None:
        if self._model:
            self._seen.append((self._model, self._rows * (self._calls <= _MOST_VIEWS)))
        self._model = self._calls = 0

    def conclude(self) -> None:
        loop.on_backward.remove(self.passed)
        if loop.source is None and len(set(self._seen)) == 1:
            loop.rows = self._seen[0][1]
            loop.samples = loop.rows * loop.backwards
            sampler.facts.update(self._tokens)


def _surveyed() -> None:
    if loop.source is None:
        settings.adapters.add("inputs")


loop.on_survey.add(_surveyed, first=True)
tracer.inputs = Inputs()
loop.on_backward.add(tracer.inputs.passed)
