"""JAX. A step is a call of a compiled function that takes a gradient, or a gradient outside of any.

A call returns before its work is done. So progress is told only of a step whose result has been waited for,
just before the next call and a few times a second at most.
"""

from __future__ import annotations

import math
import sys
from collections import Counter
from contextlib import suppress
from functools import partial
from time import monotonic as clock
from types import MethodType
from typing import Any

from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import caller, callers, observe, replace
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.meters import gauges, progress, settings, stacks
from kubectl_zentune.probe.meters.sampler import sampler

_LABELS = {
    "recompiling": r"/jax/_src/.*:(trace_to_jaxpr\w*|lower_jaxpr_to_module|compile_or_get_cached)$",
    "checkpoint": r"/orbax/.*:save$|/flax/training/checkpoints",
    "input": r"/grain/|/tensorflow/python/data/|/tensorflow_datasets/",
    "forward": r"/adapters/jax.py:(__call__|_through|catch_up)$"
    r"|/flax/nnx/|/equinox/|/optax/|/jax/_src/.*grad_f$",
}
_TRACING = ("trace", "lower", "eval_shape")  # after one of these, a call does not trace again
_EARLY = 3  # steps, from each of which the loop's lines are learned


class Steps:
    def __init__(self) -> None:
        self.gradients = 0  # that have been traced
        self.are_looped = False  # the last of them was, inside a `scan`; so rows are no samples
        self._result: Any = None  # a small part of the last step's
        self._told_at, self._told, self._stride = 0.0, 0, 1

    def differentiated(self, *_args: Any, **_kwargs: Any) -> None:
        self.gradients += 1
        if _is_running():
            self.catch_up()
            self.ran(None, None, 0)
        else:
            self.are_looped = any("/control_flow/" in each.f_code.co_filename for each in callers())

    def ran(self, function: Any, result: Any, rows: int) -> None:
        if loop.steps < _EARLY:
            stacks.learn_loop(caller())
            loop.untimed_steps, loop.has_optimizer = math.inf, True  # `catch_up` tells the progress
            loop.find_ranks, sampler.device_phase = _ranks, self.phase
            settings.adapters.add("jax")
            gauges.readers["jax"] = _memory
            settings.describe("general", "jax", _description)
        self._result, loop.rows = result, rows
        loop.backward()
        loop.updated(id(function), None)

    @guarded
    def catch_up(self) -> None:
        if loop.steps >= self._told + self._stride:
            self.wait()
            progress.send()
            fitting = int((loop.steps - self._told) * progress.EVERY / (clock() - self._told_at))
            self._told_at, self._told, self._stride = clock(), loop.steps, min(fitting, 2 * self._stride) or 1
        self._result = None  # the next call may reuse its memory

    def wait(self) -> None:
        with suppress(AttributeError, RuntimeError):  # there is none, or another call has taken it
            self._result.block_until_ready()
            loop.updated_at = clock()

    def finish(self) -> None:
        if self.phase(""):
            self.wait()

    def phase(self, _label: str) -> str | None:
        """The compiler has made the passes and the update into one."""
        with suppress(AttributeError, RuntimeError):
            return None if self._result.is_ready() else "forward"
        return None


class Compiled:
    """Stands for what `jit` or `pmap` returns, whose type cannot be hooked."""

    def __init__(self, function: Any, axes: int) -> None:
        vars(self).update(getattr(function, "__dict__", {}), _function=function, _axes=axes)
        self._trains = False
        self._places: tuple[int | None, int | None] | None = None  # see `_learn`

    def __getattr__(self, name: str) -> Any:
        found = getattr(vars(self).get("_function"), name)
        return partial(self._through, found) if name in _TRACING else found

    def __get__(self, instance: Any, _owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self._trains:
            steps.catch_up()
        result = self._through(self._function, *args, **kwargs)
        if self._trains:
            self._ran([*args, *kwargs.values()], result)
        return result

    def _through(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        gradients = steps.gradients
        try:
            return function(*args, **kwargs)
        finally:
            if steps.gradients > gradients:
                self._trains, self._places = True, None

    @guarded
    def _ran(self, args: list[Any], result: Any) -> None:
        if not _is_running():
            return
        results = _leaves(result)
        smallest, batch = self._places = self._places or self._learn(args, results)
        array = None if batch is None else _leaves(args[batch])[0]
        rows = 0 if array is None else math.prod(array.shape[: self._axes])
        if not getattr(array, "is_fully_addressable", True):
            rows //= sys.modules["jax"].process_count()  # it has the rows of all processes
        steps.ran(self, None if smallest is None else results[smallest], rows)

    def _learn(self, args: list[Any], results: list[Any]) -> tuple[int | None, int | None]:
        """Its smallest result, and its batch: arrays of one length, which unlike weights do not come back."""
        shapes = [getattr(each, "shape", ()) for each in results]
        unreturned = Counter(getattr(each, "shape", ()) for each in _leaves(args)) - Counter(shapes)
        batches = {}
        for index, arg in enumerate(args):
            arrays = [each for each in _leaves(arg) if not _is_key(each)]
            given = [getattr(each, "shape", ()) for each in arrays]
            rows = {shape[: self._axes] for shape in given}
            if len(rows) == 1 and len(given[0]) >= self._axes and unreturned.keys() & given:
                batches[rows.pop()] = index
        smallest = min(reversed(range(len(shapes))), key=lambda at: math.prod(shapes[at]), default=None)
        return smallest, batches.popitem()[1] if len(batches) == 1 and not steps.are_looped else None


def _is_running() -> Any:
    """False while JAX only traces."""
    return sys.modules["jax._src.core"].trace_state_clean()


def _leaves(tree: Any) -> Any:
    return sys.modules["jax"].tree_util.tree_leaves(tree)


def _is_key(array: Any) -> bool:
    kind = str(getattr(array, "dtype", ""))
    return kind.startswith("key") or (kind == "uint32" and array.shape[-1:] == (2,))


def _ranks() -> tuple[int, int, int]:
    jax = sys.modules["jax"]
    return jax.process_index(), jax.process_count(), jax.process_count()


def _description() -> dict[str, Any]:
    jax = sys.modules["jax"]
    device = jax.local_devices()[0]
    return {"gpu": None if device.platform == "cpu" else device.device_kind}


def _memory(_optimizer: Any) -> dict[str, float]:
    """Of the fullest device. Its size is that of the pool which JAX keeps to."""
    pools = (each.memory_stats() or {} for each in sys.modules["jax"].local_devices())
    peaks = [(each["peak_bytes_in_use"], each["bytes_limit"]) for each in pools if each.get("bytes_limit")]
    return dict(zip(("peak_gpu_memory", "gpu_memory"), max(peaks, default=())))


def _stand_in(jax: Any, name: str, axes: int) -> None:
    original = getattr(jax, name)

    def compiling(*args: Any, **kwargs: Any) -> Any:
        made = original(*args, **kwargs)
        if args or "fun" in kwargs:
            return Compiled(made, axes)
        return lambda function: Compiled(made(function), axes)  # a decorator with options

    replace(jax, name, compiling)


def watch_jax(jax: Any) -> None:
    stacks.add_labels(_LABELS)
    _stand_in(jax, "jit", 1)
    _stand_in(jax, "pmap", 2)  # a batch has an axis of devices first
    observe(sys.modules["jax._src.interpreters.ad"], "linearize", before=steps.differentiated)
    loop.on_finish.add(steps.finish, first=True)
    compiler = sys.modules["jax._src.compiler"]
    observe(compiler, "compile_or_get_cached", after=lambda began, *_args, **_kwargs: loop.compiled(began))


steps = Steps()
