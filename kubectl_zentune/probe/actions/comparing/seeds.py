"""The same random numbers in each run: for the program, and for each sample of its first updates."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Iterator
from typing import Any
from zlib import crc32

from kubectl_zentune.probe.errors import guarded
from kubectl_zentune.probe.hooks import observe, replace
from kubectl_zentune.probe.loop import loop
from kubectl_zentune.probe.protocol import COMPARED_UPDATES


def own_seed() -> int:
    """Another in each rank, and in each process that one spawns, as it is in a program with no seed."""
    ranks = {rank for name, rank in os.environ.items() if name.endswith(("RANK", "PROCID", "_INDEX"))}
    process = sys.modules.get("multiprocessing.process")
    name = process.current_process().name if process else "MainProcess"
    return crc32(repr((sorted(ranks - {"0"}), name)).encode())


def generators() -> list[tuple[Any, Any, Any]]:
    """The global ones on the CPU, each as its functions to get its state, set that, and seed it."""
    torch, numpy = sys.modules["torch"].default_generator, sys.modules.get("numpy.random")
    found = [
        (torch.get_state, torch.set_state, torch.manual_seed),
        (random.getstate, random.setstate, random.seed),
    ]
    return [*found, (numpy.get_state, numpy.set_state, numpy.seed)] if numpy else found


class Seeded(list):  # type: ignore[type-arg]
    """A batch's indexes on their way to a worker, with a seed for each."""

    seeds: list[int]


class Seeding(Seeded):
    """The same while they are fetched. So a sample is augmented alike in any worker and in any batch."""

    def __iter__(self) -> Iterator[Any]:
        for index, seed in zip(super().__iter__(), self.seeds):
            for _, _, set_seed in generators():
                set_seed(seed)
            yield index


@guarded
def _seeded(iterator: Any, indexes: Any) -> Seeded | None:
    known = getattr(iterator, "_zentune_loader", None)
    if not known or known.is_stream or type(indexes) is not list:
        return None
    # A sample that is drawn again gets another seed, and so does one that other ranks may draw too.
    salt = (loop.steps, 0 if known.shards else sys.modules["torch"].initial_seed())
    salt, times = vars(iterator).setdefault("_zentune_seeds", (salt, {}))
    seeded = iterator._zentune_asked[-1] = Seeded(indexes)
    seeded.seeds = []
    for key in map(repr, indexes):
        times[key] = times.get(key, 0) + 1
        seeded.seeds.append(crc32(repr((salt, key, times[key])).encode()))
    return seeded


def spare_evaluations(module_class: Any) -> None:
    """An evaluation that comes before the compared updates gives back the random numbers that it drew.

    How many it draws may depend on the size of a batch, and a `get_batch()` would then go on elsewhere.
    """
    kept: dict[Any, Any] = {}

    def moment(module: Any) -> Any:
        return id(module), loop.backwards, sys.modules["torch"].initial_seed()

    def left(module: Any) -> None:
        if loop.has_optimizer and loop.steps < COMPARED_UPDATES and module.training:
            kept[moment(module)] = [(set_state, get_state()) for get_state, set_state, _ in generators()]

    def switched(_began: float, _result: Any, module: Any, *_args: Any, **_kwargs: Any) -> None:
        for set_state, state in kept.pop(moment(module), ()) if kept and module.training else ():
            set_state(state)

    observe(module_class, "eval", before=left)
    observe(module_class, "train", after=switched)


def seed_program(torch: Any) -> None:
    """The program's own seeds come later, and so still count."""
    random.seed(own_seed())
    torch.manual_seed(own_seed())
    iterators = torch.utils.data.dataloader._BaseDataLoaderIter
    fetchers = torch.utils.data._utils.fetch._MapDatasetFetcher
    next_index, fetch = iterators._next_index, fetchers.fetch

    def seeded_index(iterator: Any) -> Any:
        indexes = next_index(iterator)
        return (loop.steps < COMPARED_UPDATES and _seeded(iterator, indexes)) or indexes

    def seeded_fetch(fetcher: Any, indexes: Any) -> Any:
        if type(indexes) is not Seeded:
            return fetch(fetcher, indexes)
        states = [(set_state, get_state()) for get_state, set_state, _ in generators()]
        indexes.__class__ = Seeding
        try:
            return fetch(fetcher, indexes)
        finally:
            indexes.__class__ = Seeded
            for set_state, state in states:  # workers that the program has made alike must stay so
                set_state(state)

    replace(iterators, "_next_index", seeded_index)
    replace(fetchers, "fetch", seeded_fetch)
