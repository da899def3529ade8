"""DataLoaders: where each is made, and each batch that is drawn from it."""

from __future__ import annotations

import _thread
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from time import monotonic as clock
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.adapters.pytorch.phases import see_batch
from kubectl_zentune.probe.errors import guarded, hide_frame
from kubectl_zentune.probe.hooks import caller, is_own, observe, place_of, replace
from kubectl_zentune.probe.loop import Source, loop
from kubectl_zentune.probe.meters import settings
from kubectl_zentune.probe.redaction import attributes

_ARGUMENTS = ("num_workers", "prefetch_factor", "pin_memory", "persistent_workers")
_SHARD_COUNTS = ("num_replicas", "num_processes", "data_parallel_size")
_PLAIN_SAMPLERS = ("torch.utils.data.", "accelerate.", "torchdata.")  # their `len` is arithmetic
# A batch's first tensor is looked for this deep, and among this many parts.
_DEEPEST = 3
_MOST_PARTS = 8


class Loader(Source):
    """What is known of one DataLoader."""

    def __init__(self, loader: Any, place: tuple[str, int] | None) -> None:
        super().__init__()
        self.place = place
        self.arguments = attributes(loader, _ARGUMENTS)
        sampler = loader.batch_sampler
        size = loader.batch_size or getattr(sampler, "batch_size", None)
        self.arguments["batch_size"] = self.batch_size = size if isinstance(size, int) else None
        self._takes_one_item = size == 1
        self.is_stream = isinstance(loader.dataset, sys.modules["torch.utils.data"].IterableDataset)
        for holder in (loader.dataset, loader.sampler, getattr(sampler, "sampler", None), sampler):
            held = getattr(holder, "__dict__", {})
            for name in _SHARD_COUNTS:
                # Without an index of its own among them, a sampler's processes only help it to pack.
                if isinstance(held.get(name), int) and (name != "num_processes" or "process_index" in held):
                    self.shards = 1 if held.get("split_batches") else held[name]

    def size_of(self, batch: Any, indexes: Any) -> int:
        if self._takes_one_item and (rows := _rows_of_an_item(batch)):
            self.batch_size = self.arguments["batch_size"] = max(self.batch_size or 0, rows)
            return rows
        if indexes and not self.is_stream:  # a packing sampler gives a list for each row
            return sum(map(len, indexes)) if isinstance(indexes[0], list) else len(indexes)
        # A packed batch has one row, whatever its samples, so rows count only where the loader cannot tell.
        if self.batch_size and self.drawn + 1 != self.batches:
            return self.batch_size
        tensor = first_tensor(batch)
        return min(filter(None, (tensor is not None and int(tensor.shape[0]), self.batch_size)), default=0)


def _rows_of_an_item(batch: Any) -> int:
    """Where a dataset makes whole batches, the inputs that come first have as many rows as the targets."""
    if not (isinstance(batch, (list, tuple)) and len(batch) > 1 and getattr(batch[0], "ndim", 0) > 1):
        return 0
    rows = len(batch[0])
    return rows if getattr(batch[-1], "ndim", 0) and len(batch[-1]) == rows else 0


def arrays_in(batch: Any, depth: int = _DEEPEST, most_parts: int | None = _MOST_PARTS) -> Iterator[Any]:
    if getattr(batch, "ndim", 0):
        if batch.shape[0]:
            yield batch
        return
    parts = list(batch.values()) if hasattr(batch, "keys") and hasattr(batch, "values") else batch
    if depth and isinstance(parts, (list, tuple)):
        for part in parts[:most_parts]:
            yield from arrays_in(part, depth - 1, most_parts)


def first_tensor(batch: Any) -> Any:
    return next(arrays_in(batch), None)


class InLoader(_thread._local):
    drawing: Loader | None = None  # the loader whose batch this thread is waiting for


_in_loader = InLoader()
_loaders: dict[int, Loader] = {}  # by id, since a subclass need not be hashable
_places: dict[int, tuple[str, int]] = {}  # by dataset, where its last loader outside a library was made
_stream_shards_itself = False


def place_of_loader(dataset: Any) -> tuple[str, int]:
    """The line that is making a loader of this dataset."""
    place = place_of(caller("/torch/utils/data/", "/torchdata/", "fabric/utilities/data.py"))
    if is_own(place[0]):
        _places[id(dataset)] = place
    # accelerate and Lightning make the user's loader again, around the same dataset.
    inner = getattr(dataset, "__dict__", {}).get("dataset")
    return _places.get(id(dataset)) or _places.get(id(inner)) or place


def _known(loader: Any, place: tuple[str, int] | None = None) -> Loader:
    """One that was copied or unpickled has no place."""
    if place or id(loader) not in _loaders:
        _loaders[id(loader)] = Loader(loader, place)
        weakref.finalize(loader, _loaders.pop, id(loader), None)
    return _loaders[id(loader)]


def _has_plain_length(sampler: Any) -> bool:
    """A sampler of the program's own may shuffle, or use itself up, to find its length."""
    if isinstance(sampler, (list, tuple, range)):
        return True
    held = getattr(sampler, "__dict__", {})
    inner = [held[name] for name in ("sampler", "batch_sampler") if name in held]
    length = getattr(type(sampler), "__len__", None)
    return getattr(length, "__module__", "").startswith(_PLAIN_SAMPLERS) and all(
        map(_has_plain_length, inner)
    )


def _has_gradients() -> Any:
    return sys.modules["torch"].is_grad_enabled()


def _made(_began: float, _result: Any, loader: Any, *_args: Any, **_kwargs: Any) -> None:
    _known(loader, place_of_loader(loader.dataset))


def _measured(_began: float, length: int, loader: Any) -> None:
    """The program has asked for the length itself."""
    _known(loader).batches = length


def _made_iterator(_began: float, _result: Any, iterator: Any, loader: Any, *_args: Any) -> None:
    if _in_loader.drawing:
        return
    known = iterator._zentune_loader = _known(loader)
    iterator._zentune_asked = []  # the indexes of the batches that are on their way
    if known.batches is None and not known.is_stream and _has_plain_length(loader._index_sampler):
        with suppress(TypeError, NotImplementedError):  # its dataset has no length
            known.batches = len(loader._index_sampler)


def _began_epoch(began: float, _iterator: Any, loader: Any) -> None:
    if not _in_loader.drawing:
        loop.began_epoch(_known(loader), began, _has_gradients())


def _asked(_began: float, indexes: Any, iterator: Any) -> None:
    if isinstance(indexes, list):
        getattr(iterator, "_zentune_asked", []).append(indexes)


@guarded
def _drew(known: Loader, began: float, batch: Any, asked: list[Any]) -> None:
    indexes = asked.pop(0) if asked else None
    loop.drew(known, began, _has_gradients(), known.size_of(batch, indexes))
    loop.on_batch.tell(known, batch, indexes)
    if known is loop.source:
        see_batch(batch, first_tensor)


@guarded
def _ended_epoch(known: Loader, began: float) -> None:
    if known.batches is None and not known.is_stream:
        known.batches = known.drawn
    loop.ended_epoch(known, began, _has_gradients())


def _description() -> dict[str, Any]:
    known = loop.source
    if not isinstance(known, Loader):
        return {}
    file, line = known.place or (None, None)
    place = {"file": file, "line": line, "in_library": not is_own(file or "")}
    data = {"batches": known.batches, "is_stream": known.is_stream, "shards_itself": _stream_shards_itself}
    return {"loader": {"arguments": known.arguments, **place, **data}}


def _watch_class(loader_class: Any) -> None:
    observe(loader_class, "__init__", after=_made)
    observe(loader_class, "__iter__", after=_began_epoch)


def watch_loaders(module: Any) -> None:
    draw = module._BaseDataLoaderIter.__next__

    def timed_draw(iterator: Any) -> Any:
        outer = _in_loader.drawing  # set in a dataset with a loader of its own
        known = None if outer else getattr(iterator, "_zentune_loader", None)
        began, _in_loader.drawing = clock(), outer or known
        try:
            batch = draw(iterator)
        except BaseException as error:
            if known and isinstance(error, StopIteration):
                _ended_epoch(known, began)
            hide_frame(error)
            raise
        finally:
            _in_loader.drawing = outer
        if known:
            _drew(known, began, batch, iterator._zentune_asked)
        return batch

    settings.describe("general", "loader", _description)
    _watch_class(module.DataLoader)
    observe(module.DataLoader, "__len__", after=_measured)
    # Every subclass comes by here, whatever it does in `__iter__`.
    observe(module._BaseDataLoaderIter, "__init__", after=_made_iterator)
    observe(module._BaseDataLoaderIter, "_next_index", after=_asked)
    replace(module._BaseDataLoaderIter, "__next__", timed_draw)


def watch_stateful_loaders(module: Any) -> None:
    """torchdata's loader calls neither `__init__` nor `__iter__` of its base."""
    _watch_class(module.StatefulDataLoader)


def _is_programs(code: Any) -> bool:
    return "/torch/utils/data/" not in code.co_filename and "/torchdata/" not in code.co_filename


def watch_workers(module: Any) -> None:
    def asked() -> None:
        global _stream_shards_itself
        code = caller().f_code
        in_stream = code.co_name == "__iter__" or (_in_loader.drawing and _in_loader.drawing.is_stream)
        if in_stream and _is_programs(code):
            _stream_shards_itself = True

    def read(info: Any, name: str) -> Any:
        """To share a stream out takes the number of workers. To seed each takes only its id."""
        if name == "num_workers" and not told and _is_programs(caller().f_code):
            told.append(name)
            if isinstance(info.dataset, sys.modules["torch.utils.data"].IterableDataset):
                channel.send_once("shared_out")
        return object.__getattribute__(info, name)

    told: list[str] = []
    observe(module, "get_worker_info", before=asked)
    module.WorkerInfo.__getattribute__ = read


def watch_dispatchers(module: Any) -> None:
    def made(_began: float, _result: Any, dispatcher: Any, *_args: Any, **_kwargs: Any) -> None:
        _known(getattr(dispatcher, "base_dataloader", dispatcher)).shards = 1  # rank 0 draws for all

    observe(module.DataLoaderDispatcher, "__init__", after=made)
