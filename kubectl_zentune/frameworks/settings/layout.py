"""A micro-batch under a given global batch, and the sizes of tensor and pipeline parallelism."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kubectl_zentune.frameworks.settings.base import MAY_NOT_LOAD, Offer, Test, Tie, never
from kubectl_zentune.frameworks.settings.batch import Update, larger_batch, sizes_near
from kubectl_zentune.frameworks.traits import JobTraits, Place
from kubectl_zentune.model.plan import Allowance

_MICRO = "Larger passes use the GPU better. The global batch is given, so each update has the same samples."
_DEPENDS = "Larger passes use the GPU better. This model's loss depends on the samples in a pass."
_LAYOUT = "A model that is split over fewer GPUs needs more memory on each, and less traffic between them."


def _unknown(_traits: JobTraits) -> Sequence[int | None]:
    return [None]


def _one(_traits: JobTraits) -> int:
    return 1


@dataclass(frozen=True)
class Degree:
    """One size of the parallel layout."""

    key: str
    divides: Callable[[JobTraits], Sequence[int | None]] = _unknown  # the model's dimensions that it splits
    least: Callable[[JobTraits], int] = _one
    fixed: Test = never
    within_node: bool = False

    def sizes(self, traits: JobTraits, present: int) -> list[int]:
        # A divisor of a size that works divides all that this one does, known or not.
        sizes = [size for size in range(1, min(present, traits.world_size) + 1) if present % size == 0]
        larger = 2 * present
        fits = larger <= (traits.processes if self.within_node else traits.world_size)
        if present > 1 and fits and all(each and each % larger == 0 for each in self.divides(traits)):
            sizes.append(larger)
        return [size for size in sizes if size >= self.least(traits)]


@dataclass(frozen=True)
class GlobalBatch:
    """The framework accumulates as many micro-batches as the global batch needs."""

    micro_key: str
    total_key: str
    degrees: tuple[Degree, ...] = ()
    fixed: Test = never
    loss_depends: Test = never
    whole_rounds: Test = never  # an interleaved pipeline needs a multiple of its stages in micro-batches

    def offers(self, traits: JobTraits) -> Iterator[Offer]:
        micro = traits.find(self.micro_key)
        if micro and micro.number and not self.fixed(traits):
            yield from self.offers_at(traits, micro, traits.find(self.total_key))

    def update(self, traits: JobTraits) -> Update | None:
        total = traits.find(self.total_key)
        if not (total and total.number) or self.fixed(traits):
            return None
        sizes = (traits.number(degree.key) or 1 for degree in self.degrees)
        return Update(adds_passes=True, split=math.prod(sizes))

    def offers_at(self, traits: JobTraits, micro: Place, total: Place | None) -> Iterator[Offer]:
        if total and total.text is None and total.is_written:
            return
        if not (total and total.number and micro.number):
            yield from larger_batch(micro)
            return
        degrees = {}
        for degree in self.degrees:
            place = traits.find(degree.key)
            if place and place.number:
                degrees[place] = degree
        split = math.prod(place.number or 1 for place in degrees)
        # A size that was not seen counts as 1, which asks more of a micro-batch than the framework does.
        copies = traits.world_size if self.whole_rounds(traits) else max(traits.world_size // split, 1)
        if traits.world_size % split or total.number % (copies * micro.number):
            return
        depends = self.loss_depends(traits)
        needs: Allowance | None = "batch" if depends else None
        ties: tuple[Tie, ...] = ()
        layout = {} if self.whole_rounds(traits) else _layout(traits, degrees)
        if layout:
            product = " * ".join(f"{{{index}}}" for index in range(len(degrees)))
            world, passes = traits.world_size, f"{{{len(degrees)}}}"
            ties = (
                Tie(f"{world} % ({product}) == 0", tuple(degrees)),
                Tie(f"{total.number} * {product} % ({world} * {passes}) == 0", (*degrees, micro)),
            )
            yield Offer(
                "layout", layout, _LAYOUT, ties, spends_memory=True, needs=needs, caution=MAY_NOT_LOAD
            )
        sizes = sizes_near(traits, micro.number, total.number // copies)
        if len(sizes) > 1:
            yield Offer(
                "batch", {micro: sizes}, _DEPENDS if depends else _MICRO, spends_memory=True, needs=needs
            )


def _layout(traits: JobTraits, degrees: dict[Place, Degree]) -> dict[Place, list[int]]:
    sizes = {
        place: degree.sizes(traits, place.number or 1)
        for place, degree in degrees.items()
        if not degree.fixed(traits)
    }
    return {place: values for place, values in sizes.items() if len(values) > 1}
