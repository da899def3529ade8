"""No dropout in the first updates, since its masks depend on how a batch is split and on the kernel.

Rates are changed where modules keep them. That reaches fused attention too, and `torch.compile` notices.
"""

from __future__ import annotations

import gc
import re
import sys
from typing import Any

from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.protocol import COMPARED_UPDATES

_RATE = r"(?i)\..*drop|(drop|stochastic)\w*\.p$"  # in `Class.attribute`

_changed: list[tuple[dict[str, Any], str, Any]] = []  # with what each was


def switch_off(*_args: Any, **_kwargs: Any) -> None:
    """As the first optimizer is made, when the model is there."""
    if loop.has_optimizer:
        return
    torch = sys.modules["torch"]
    for module in [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]:
        for name, value in vars(module).items():
            if type(value) is float and 0 < value < 1 and re.search(_RATE, f"{type(module).__name__}.{name}"):
                _change(module, name, 0.0)
    native = torch._VF.dropout

    def dropout(tensor: Any, rate: float, training: bool) -> Any:
        """For a rate that is written in the call. What a compiler traces with stand-ins would stay so."""
        return native(tensor, rate, training and type(tensor) is not torch.Tensor)

    torch.jit._builtins._register_builtin(dropout, "aten::dropout")  # TorchScript keeps the real one
    vars(torch._VF)["dropout"] = native
    _change(torch._VF, "dropout", dropout)
    loop.on_step.add(_switch_on)
    loop.on_batch.add(_switch_on)


def _change(holder: Any, name: str, value: Any) -> None:
    _changed.append((vars(holder), name, vars(holder)[name]))
    vars(holder)[name] = value


def _switch_on(*_args: Any) -> None:
    """Never within a backward pass, where a checkpoint's second forward pass must be as its first."""
    if _changed and loop.steps >= COMPARED_UPDATES and not loop.is_in_backward():
        for holder, name, value in _changed:
            holder[name] = value
        _changed.clear()
