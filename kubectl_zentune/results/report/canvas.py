"""A chart as a list of SVG elements. It holds no markup: the template writes that, and escapes all text."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from kubectl_zentune.model.units import format_number

WIDTH, HEIGHT = 440, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 428, 10, 226
_TICK_LETTERS = 9
_DOT, RING = 4, 7.5  # radii; a ring stands clear of the dot in it

Ticks = Sequence[tuple[float, str]]
Point = tuple[float, float]


class Scale:
    """Maps values to the range from 0 to 1, with ticks at round numbers."""

    def __init__(self, values: Iterable[float], *, label: Callable[[float], str] = format_number) -> None:
        listed = list(values)
        low, high = min(listed), max(listed)
        margin = (high / 20 - low / 20) or abs(high) / 10 or 1.0
        self._low = low - margin if low else 0.0
        self._high = high + margin
        self._label = label

    def __call__(self, value: float) -> float:
        return min(max((value - self._low) / (self._high - self._low), 0.0), 1.0)

    def ticks(self, steps: Sequence[float] = ()) -> Ticks:
        """At most six, a multiple of the first of `steps` that allows it; by default 1, 2 or 5."""
        least = (self._high - self._low) / 6
        if not 0 < least < math.inf:
            return []
        power = 10.0 ** math.floor(math.log10(least))
        sizes = [*steps, power, 2 * power, 5 * power, 10 * power]
        step = next(size for size in sizes if size >= least)
        counts = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        return [(self(count * step), self._label(count * step)) for count in counts]


@dataclass(frozen=True)
class Element:
    tag: str
    attributes: dict[str, str | float]
    text: str = ""
    tip: str = ""


@dataclass
class Canvas:
    """Positions run from 0 to 1, rightward and upward."""

    title: str
    note: str = ""
    legend: Sequence[tuple[str, str]] = ()  # a style and its meaning
    elements: list[Element] = field(default_factory=list)
    size = f"{WIDTH} {HEIGHT}"

    def axes(self, across: Ticks, up: Ticks, x_name: str, y_name: str) -> None:
        for position, text in up:
            self.line([(0, position), (1, position)], "grid")
            self._text(_LEFT - 5, _y(position) + 4, text, "end", _TICK_LETTERS)
        for position, text in across:
            self._text(_x(position), _BOTTOM + 16, text, "middle", max(50 // len(across), 7))
        self.line([(0, 0), (1, 0)], "axis")
        self._text(_x(0.5), HEIGHT - 6, x_name, "middle", 50)
        self._text(-_y(0.5), 11, y_name, "middle", 32, transform="rotate(-90)")

    def _text(self, x: float, y: float, text: str, anchor: str, letters: int, **more: str) -> None:
        # Long values tend to differ at their ends, as `expandable_segments:True` does.
        shown = text if len(text) <= letters else f"\u2026{text[1 - letters :]}"
        attributes: dict[str, str | float] = {"x": x, "y": y, "text-anchor": anchor, **more}
        self.elements.append(Element("text", attributes, shown, text if shown != text else ""))

    def dot(self, point: Point, style: str, tip: str = "", radius: float = _DOT) -> None:
        centre = {"cx": _x(point[0]), "cy": _y(point[1])}
        self.elements.append(Element("circle", {**centre, "r": radius, "class": style}, tip=tip))

    def line(self, points: Iterable[Point], style: str, tip: str = "") -> None:
        path = " ".join(f"{_x(x):g},{_y(y):g}" for x, y in points)
        self.elements.append(Element("polyline", {"points": path, "class": style}, tip=tip))

    def box(self, low: Point, high: Point, style: str, tip: str = "") -> None:
        x, y = _x(low[0]), _y(high[1])
        size = {"width": max(round(_x(high[0]) - x, 1), 1), "height": max(round(_y(low[1]) - y, 1), 0.5)}
        self.elements.append(Element("rect", {"x": x, "y": y, **size, "class": style}, tip=tip))


def _x(position: float) -> float:
    return round(_LEFT + position * (_RIGHT - _LEFT), 1)


def _y(position: float) -> float:
    return round(_BOTTOM - position * (_BOTTOM - _TOP), 1)
