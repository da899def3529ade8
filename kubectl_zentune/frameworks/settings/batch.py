"""The split of an update into a per-device batch and a number of accumulated passes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

from kubectl_zentune.frameworks.settings.base import Offer, Test, Tie, never
from kubectl_zentune.frameworks.traits import JobTraits, Place

REACH = 8  # a batch this many times today's is the largest that is worth a trial
MOST_SIZES = 6

_SPLIT = (
    "Larger passes use the device better. Batch times accumulation is kept, and trials check each update."
)
_DEPENDS = "Larger passes use the device better. This model's loss depends on the samples in a pass."
_LARGER = "Larger passes use the device better. They may also make each update larger."


@dataclass(frozen=True)
class Update:
    """With no `size`, the program is given its global batch and shares that out itself."""

    size: Place | None = None  # the samples of one process in one pass
    steps: Place | None = None  # the passes that are accumulated
    adds_passes: bool = False  # the program accumulates as many as its global batch needs
    loss_depends: bool = False  # on which samples share a pass
    split: int = 1  # the processes that hold one copy of the model

    @property
    def accumulates(self) -> bool:
        """Whether fewer processes can keep the size of a pass."""
        return self.adds_passes or self.steps is not None


@runtime_checkable
class MakesUpdates(Protocol):
    """A speed setting that knows the job's batch."""

    def update(self, traits: JobTraits) -> Update | None:
        """None where the batch is not known, or must not change."""


def update_of(size: Place, steps: Place | None, *, loss_depends: bool = False) -> Update | None:
    """For a batch that is given for each process. An accumulation that was not seen is left alone."""
    if not size.number:
        return None
    return Update(size, steps if steps and steps.number else None, loss_depends=loss_depends)


def sizes_near(traits: JobTraits, present: int, total: int) -> list[int]:
    """The divisors of `total` that are worth a trial. A smaller one only makes room for other settings."""
    may_need_room = traits.has_gpu or traits.profile is None
    smaller = [size for size in range(present // 2, 0, -1)[:4096] if total % size == 0][:1]
    larger = [
        size for size in range(present + 1, min(total, present * REACH, 1 << 16) + 1) if total % size == 0
    ]
    if len(larger) > MOST_SIZES - 2:
        larger = [size for size in larger if size % present == 0][-(MOST_SIZES - 2) :] or larger[-1:]
    return [*(smaller if may_need_room and larger else []), present, *larger]


def larger_batch(size: Place) -> Iterator[Offer]:
    if size.number:
        sizes = [size.number * factor for factor in (1, 2, 4)]
        yield Offer(
            "batch", {size: sizes}, _LARGER, spends_memory=True, needs="batch", changes_global_batch=True
        )


def split_offers(
    traits: JobTraits, size: Place, steps: Place | None, *, loss_depends: bool = False
) -> Iterator[Offer]:
    """The last offer keeps the product. A factor that was not seen is never taken for its default."""
    if not size.number or not steps or not steps.number:
        yield from larger_batch(size)
        return
    total = size.number * steps.number
    sizes = sizes_near(traits, size.number, total)
    if len(sizes) == 1:
        yield from larger_batch(size)
        return
    values = {size: sizes, steps: [total // each for each in sizes]}
    same = Offer(
        "batch", values, _SPLIT, (Tie(f"{{0}} * {{1}} == {total}", (size, steps)),), spends_memory=True
    )
    if loss_depends:
        same = replace(same, reason=_DEPENDS, needs="batch")
    if sizes[-1] == total and 2 * total <= REACH * size.number:
        tie = Tie(f"{{0}} * {{1}} == {total} or ({{0}} > {total} and {{1}} == 1)", (size, steps))
        wider = {**values, size: [*sizes, 2 * total]}
        yield Offer(
            "batch", wider, _LARGER, (tie,), spends_memory=True, needs="batch", changes_global_batch=True
        )
    yield same


@dataclass(frozen=True)
class BatchSplit:
    size_key: str
    steps_key: str
    fixed: Test = never  # something else repeats or sets the numbers
    loss_depends: Test = never  # on which samples share a pass
    also_counts: str = ""  # a key that counts passes too, and has to change in step with the accumulation
    trainer_key: str = ""  # what the Trainer calls `size_key`

    def _places(self, traits: JobTraits) -> tuple[Place, Place | None] | None:
        size = traits.find(self.size_key) or traits.added(self.size_key)
        steps = traits.find(self.steps_key) or traits.added(self.steps_key)
        if size is None or self.fixed(traits):
            return None
        if size.text is None and self.trainer_key:
            size = replace(size, text=traits.seen(self.trainer_key))
        if not takes_effect(traits, size) or (steps and not takes_effect(traits, steps)):
            return None
        return size, steps

    def update(self, traits: JobTraits) -> Update | None:
        places = self._places(traits)
        if places is None or (self.also_counts and traits.written(self.also_counts)):
            return None
        return update_of(*places, loss_depends=bool(self.loss_depends(traits)))

    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        places = self._places(traits)
        if places is None:
            return
        size, steps = places
        offers = split_offers(traits, size, steps, loss_depends=bool(self.loss_depends(traits)))
        counts = traits.written(self.also_counts) if self.also_counts else []
        for offer in offers:
            if not counts:
                yield offer
            elif not offer.changes_global_batch and size.number and counts[0].number:
                yield _keeping(offer, size, counts[0], size.number * counts[0].number)


def takes_effect(traits: JobTraits, place: Place) -> bool:
    """False where the program was seen to run with another value than the one that the job gives it."""
    return traits.seen(place.name) in (None, place.text)


def _keeping(offer: Offer, size: Place, count: Place, product: int) -> Offer:
    counts = [product // int(each) for each in offer.values[size] if product % int(each) == 0]
    tie = Tie(f"{{0}} * {{1}} == {product}", (size, count))
    return replace(offer, values={**offer.values, count: counts}, ties=(*offer.ties, tie))
