"""The gradients of the first updates, each folded into a few sums.

An element's weight in a sum comes from its own value and its parameter's, and never from its position. So the
sums of any shards add up to those of the whole, however a framework flattens, pads or splits the model.
"""

from __future__ import annotations

import sys
from typing import Any
from zlib import crc32

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.actions.comparing.seeds import generators
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.protocol import COMPARED_UPDATES, WAVES

# Elements at a time: few enough for a CPU's cache, and to take little of a device's memory.
_CPU_CHUNK, _CHUNK = 1 << 14, 1 << 20
# Radians for each unit of a parameter, and of a gradient's logarithm: enough to tell elements apart, also
# in a layer that starts at zero, and too few to magnify rounding.
_BY_PARAMETER = 32.0
_BY_GRADIENT = 0.25
_TINY = 1e-30  # keeps the logarithm finite
_MOST_ROWS = 4  # of the first pass; a change to how samples are weighed or mixed shows in any
_EARLIEST = 32  # operations of the first pass, among which one is the first to make a row for each sample


def _fold_parameter(torch: Any, parameter: Any, sums: list[float]) -> None:
    gradient = parameter.grad
    if gradient is None or gradient.is_sparse or not gradient.is_floating_point():
        return
    for axis, placement in enumerate(getattr(gradient, "placements", ())):
        if placement.is_replicate() and gradient.device_mesh.get_local_rank(axis):
            return  # another rank has the same
    _fold(torch, gradient, parameter, sums)


def _fold(torch: Any, gradient: Any, parameter: Any, sums: list[float]) -> None:
    """Adds to a sum for each wave, and to the sum of squares."""
    flat = (getattr(each, "_local_tensor", each).detach().reshape(-1) for each in (gradient, parameter))
    waves = torch.arange(1, WAVES + 1, device=gradient.device)[:, None]
    size = _CPU_CHUNK if gradient.device.type == "cpu" else _CHUNK
    for values, weights in zip(*(each.split(size) for each in flat)):
        values = values.float()
        angles = (values.abs() + _TINY).log() * _BY_GRADIENT + weights.to(values) * _BY_PARAMETER
        parts = torch.cat([(waves * angles).cos_().mul_(values).sum(1), (values * values).sum()[None]])
        sums[:] = [total + part for total, part in zip(sums, parts.tolist())]


class Rows:
    """What the first pass's loss makes of each of its first samples: the gradient at the model's entrance.

    A loop that steps `if batch % passes == 0` has one pass in its first update. Under another split each
    update then begins at another sample, and only single samples can be compared.
    """

    def __init__(self) -> None:
        self.sums: list[list[float]] = []
        self.witness: Any = None  # a parameter, whose gradient shows whether the passes add up
        self.fresh_passes = 0  # after the first update, those that began with no gradient

    def watch(self, nodes: Any) -> None:
        for node in sorted(nodes, key=lambda each: each._sequence_nr())[:_EARLIEST]:
            node.register_prehook(self._reached)

    @guarded
    def _reached(self, gradients: Any) -> None:
        """The earliest operation is reached last."""
        # A framework may have drawn ahead, so the samples so far count only where no loader tells.
        rows, size = gradients[0], getattr(loop.source, "batch_size", None) or loop.samples
        if rows is not None and rows.ndim > 1 and len(rows) == size and rows.is_floating_point():
            self.sums = [[0.0] * (WAVES + 1) for _ in rows[:_MOST_ROWS]]
            for row, sums in zip(rows, self.sums):
                _fold(sys.modules["torch"], row, row * 0, sums)

    def began_pass(self) -> None:
        gradient = getattr(self.witness, "grad", None)
        self.fresh_passes += gradient is None or not gradient.any()


class Gradients:
    def __init__(self) -> None:
        self._rows = Rows()
        self._first_passes = 0
        self._sums = [[0.0] * (WAVES + 1) for _ in range(COMPARED_UPDATES)]
        self._rates = [0.0] * COMPARED_UPDATES
        self._update, self._passes, self._batches = 0, 0, 0
        self._states: set[int] = set()
        self._types: set[str] = set()
        self._is_sent = False

    def backward(self, loss: Any) -> None:
        """The types in its graph tell how much of a difference is rounding."""
        waiting, seen = [] if loop.backwards else [getattr(loss, "grad_fn", None)], set()
        while waiting:
            node = waiting.pop()
            if node is not None and node not in seen:
                seen.add(node)
                self._types.update(str(each.dtype) for each in getattr(node, "_input_metadata", ()))
                waiting += [each for each, _ in node.next_functions]
        if seen and hasattr(loss.grad_fn, "_sequence_nr"):  # from PyTorch 2.1
            self._rows.watch(seen)
        if 0 < loop.steps < COMPARED_UPDATES:
            self._rows.began_pass()

    def autocast(self, _began: float, _result: Any, autocast: Any, *_args: Any, **_kwargs: Any) -> None:
        """A compiled graph hides its types."""
        if autocast._enabled:
            self._types.add(str(autocast.fast_dtype))

    def stepped(self, optimizer: Any) -> None:
        """After the step, since a closure's backward pass runs within it. ZeRO steps in several parts."""
        if self._is_sent:
            return
        if (self._passes, self._batches) != (loop.backwards, loop.batches):
            if loop.steps >= COMPARED_UPDATES:
                self.send()
                return
            self._update, self._passes, self._batches = loop.steps, loop.backwards, loop.batches
        self._first_passes = self._first_passes or self._passes
        torch = sys.modules["torch"]
        states = [get_state() for get_state, _, _ in generators()]
        if torch.cuda.is_initialized():
            if torch.cuda.is_current_stream_capturing():
                return
            self._types.add("tf32")  # convolutions use it by default
            states.append(torch.cuda.get_rng_state().tolist())
        self._states.add(crc32(repr([states[0].tolist(), states[1:]]).encode()))
        for group in optimizer.param_groups:
            self._rates[self._update] = max(self._rates[self._update], float(group.get("lr") or 0))
            for parameter in group["params"]:
                _fold_parameter(torch, parameter, self._sums[self._update])
                if parameter.grad is not None and not parameter.grad.is_sparse and not loop.steps:
                    self._rows.witness = parameter if parameter.grad.any() else self._rows.witness

    def send(self) -> None:
        if not self._is_sent:
            self._is_sent, self._rows.witness = True, None
            rows = self._rows.sums if self._rows.fresh_passes < COMPARED_UPDATES else []
            channel.send_once(
                "updates", rank=loop.rank, ranks=loop.processes, sums=self._sums, rates=self._rates,
                passes=self._passes, types=sorted(self._types),
                has_chance=len(self._states) > 1 or loop.skipped > 0,
                first_passes=self._first_passes, rows=rows,
            )  # fmt: skip


def watch(torch: Any) -> None:
    gradients = Gradients()
    loop.on_backward.add(gradients.backward)
    loop.on_optimizer.add(gradients.stepped)
    loop.on_finish.add(gradients.send)
    if hasattr(torch, "autocast"):  # from PyTorch 1.10
        observe(torch.autocast, "__init__", after=gradients.autocast)
