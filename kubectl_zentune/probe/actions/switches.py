"""`--code` switches of the whole program. Each takes effect at the line where `export` writes it.

The order has each switch's `value`, and the `places` that the baseline showed for it.
"""

from __future__ import annotations

import gc
import sys
from typing import Any

from kubectl_zentune.probe.actions.answers import answer
from kubectl_zentune.probe.adapters.pytorch.tunables import model_of
from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import observe, place_of, replace
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import calls
from kubectl_zentune.probe.orders import order

_wanted: dict[str, Any] = order("switches")
_refusals: dict[str, str | None] = dict.fromkeys(_wanted, "the program did not come by the line")


@guarded
def _is_due(name: str) -> bool:
    is_due = name in _wanted and list(place_of(calls.own_frame())) in _wanted[name]["places"]
    if is_due:
        _refusals[name] = None
    return is_due


def _leave_out(module: Any, function: str, name: str, result: Any) -> None:
    original = getattr(module, function)

    def call(*args: Any, **kwargs: Any) -> Any:
        return result if _is_due(name) else original(*args, **kwargs)

    if name in _wanted:
        _refusals[name] = None  # the line may come only after the first update
        replace(module, function, call)


def set_switches(torch: Any) -> None:
    flags = {
        "cudnn_benchmark": (torch.backends.cudnn, "benchmark"),
        "tf32": (torch.backends.cuda.matmul, "allow_tf32"),
    }

    def made(_began: float, _result: Any, optimizer: Any, *_args: Any, **_kwargs: Any) -> None:
        for name in filter(_is_due, flags):
            setattr(*flags[name], _wanted[name]["value"])
        if _is_due("compile"):
            model_of(optimizer)[1].compile()  # in place, so that its checkpoints keep their names

    def surveyed() -> None:
        for name in flags.keys() & _wanted.keys():
            if getattr(*flags[name]) != _wanted[name]["value"]:
                _refusals[name] = "the program sets it again later"
        counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {})
        if "compile" in _wanted and not counters.get("frames"):
            _refusals["compile"] = "the training step does not call the model as a whole"
        for name, refusal in _refusals.items():
            answer(name, refusal)

    _leave_out(gc, "collect", "gc_collect", 0)
    _leave_out(torch.cuda, "empty_cache", "empty_cache", None)
    _leave_out(torch, "set_anomaly_enabled", "detect_anomaly", None)
    observe(torch.optim.Optimizer, "__init__", after=made)
    loop.on_survey.add(surveyed, first=True)
