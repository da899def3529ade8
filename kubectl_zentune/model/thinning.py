"""A series of any length in bounded memory."""

from typing import Generic, TypeVar

T = TypeVar("T")


class Thinned(Generic[T]):
    """Keeps at most `most` items: the first, the latest, and evenly spaced ones between them."""

    def __init__(self, most: int) -> None:
        self.count = 0  # of all that were added
        self._most = most
        self._kept: list[T] = []  # every `_stride`th item, and then the latest
        self._stride = 1

    def add(self, item: T) -> None:
        if (self.count - 1) % self._stride:
            self._kept.pop()  # it was kept only for being the latest
        if len(self._kept) >= self._most:
            self._kept, self._stride = self._kept[::2], 2 * self._stride
        self._kept.append(item)
        self.count += 1

    @property
    def latest(self) -> T:
        """Needs one item. Setting it replaces that item, and adds none."""
        return self._kept[-1]

    @latest.setter
    def latest(self, item: T) -> None:
        self._kept[-1] = item

    @property
    def items(self) -> list[T]:
        return list(self._kept)
