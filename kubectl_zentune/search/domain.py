"""All the points that a study may try: its axes, less what the constraints rule out."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from optuna.distributions import BaseDistribution

from kubectl_zentune.frameworks.meanings import Meaning, meaning_of
from kubectl_zentune.model.expressions import Constraint, identifier
from kubectl_zentune.model.knob import Params
from kubectl_zentune.search.axis import Axis, Floats, axis_of

# A constraint takes about 10 microseconds to check, so this many checks take a second or two, once.
MOST_CHECKS = 150_000
ENOUGH_SOLUTIONS = 2000


class ConstraintGroup:
    """Axes that constraints bind together, and the combinations of their codes that are allowed."""

    def __init__(self, axes: Mapping[str, Axis], columns: list[int], constraints: list[Constraint]) -> None:
        self.columns = columns
        self._axes = [list(axes.items())[column] for column in columns]
        self._constraints = constraints
        sizes = [axis.size or MOST_CHECKS + 1 for _, axis in self._axes]
        self._grid = self._solved(sizes) if math.prod(sizes) <= MOST_CHECKS else None
        self.is_complete = self._grid is not None
        found = self._sample_solutions() if self._grid is None else np.argwhere(self._grid)
        self.allowed = np.array(found, dtype=float).reshape(len(found), len(columns))

    def holds(self, codes: Iterable[float]) -> bool:
        if self._grid is not None:
            return bool(self._grid[tuple(map(int, codes))])
        params = _params(self._axes, codes)
        return all(constraint.holds(params) for constraint in self._constraints)

    def _solved(self, sizes: list[int]) -> NDArray[np.bool_]:
        """Whether each combination is allowed. A constraint is checked only over the axes that it names."""
        grid = np.ones(sizes, dtype=bool)
        for constraint in self._constraints:
            others = [i for i, (name, _) in enumerate(self._axes) if identifier(name) not in constraint.names]
            still_open = np.array(grid.any(axis=tuple(others), keepdims=True))
            for codes in np.argwhere(still_open).tolist():
                still_open[tuple(codes)] = constraint.holds(_params(self._axes, codes))
            grid &= still_open
        return grid

    def _sample_solutions(self) -> list[tuple[float, ...]]:
        """Random points; where those fail, as with an equation, round numbers and whole lines."""
        rng = np.random.default_rng(0)
        found: set[tuple[float, ...]] = set()
        round_codes = [_round_codes(axis) for _, axis in self._axes]
        for turn in range(MOST_CHECKS // 1000):
            rows = np.column_stack([axis.draw(rng, 1000) for _, axis in self._axes])
            if turn % 3:
                rows = np.column_stack([rng.choice(codes, 1000) for codes in round_codes])
            if turn % 3 == 2:
                column = turn // 3 % len(self._axes)
                size = self._axes[column][1].size
                if size is not None and size <= 1000:
                    rows = rows[np.arange(1000) // size]
                    rows[:, column] = np.arange(1000) % size
            candidates = {tuple(row) for row in rows.tolist()}
            found.update(row for row in candidates if self.holds(row))
            if len(found) >= ENOUGH_SOLUTIONS:
                break
        return sorted(found)


def _params(axes: Iterable[tuple[str, Axis]], codes: Iterable[float]) -> Params:
    return {name: axis.value(code) for (name, axis), code in zip(axes, codes, strict=True)}


def _round_codes(axis: Axis) -> Floats:
    """The ends of an axis, and its values that equations are usually solved by."""
    numbers = [base * 2**power for base in (1, 3, 5) for power in range(31)] + [n / 20 for n in range(20)]
    if axis.size is not None and axis.size <= 64:
        return np.arange(axis.size, dtype=float)
    ends = [0, 1] if axis.size is None else [*range(8), axis.size - 1]
    codes = [code for code in map(axis.code, numbers) if code is not None]
    return np.unique(np.array([*codes, *ends], dtype=float))


class Domain:
    """Points are rows of codes, with a column for each axis."""

    def __init__(
        self,
        distributions: Mapping[str, BaseDistribution],
        constraints: Sequence[str] = (),
        targets: Mapping[str, str] | None = None,
    ) -> None:
        """`targets` has the program's own names for the parameters."""
        self.distributions = dict(distributions)
        self.axes = {name: axis_of(distribution) for name, distribution in distributions.items()}
        self.ordered = np.array([axis.ordered for axis in self.axes.values()], dtype=bool)
        self.targets = dict(targets or {})
        self.meanings: dict[int, Meaning] = {}  # by column
        for column, (name, axis) in enumerate(self.axes.items()):
            values = axis.listed_values
            meaning = meaning_of(self.targets.get(name, name), values) or meaning_of(name, values)
            if meaning:
                self.meanings[column] = meaning
        self.constraint_groups = [
            ConstraintGroup(self.axes, sorted(columns), bound)
            for columns, bound in self._grouped(constraints)
        ]
        constrained = {column for group in self.constraint_groups for column in group.columns}
        self._free = [(i, axis) for i, axis in enumerate(self.axes.values()) if i not in constrained]

    def _grouped(self, expressions: Sequence[str]) -> list[tuple[set[int], list[Constraint]]]:
        column_of = {identifier(name): column for column, name in enumerate(self.axes)}
        groups: list[tuple[set[int], list[Constraint]]] = []
        for constraint in map(Constraint, expressions):
            if not constraint.names <= column_of.keys():
                continue  # it names a parameter that a hook has yet to suggest
            columns, bound = {column_of[name] for name in constraint.names}, [constraint]
            for group in [group for group in groups if group[0] & columns]:
                groups.remove(group)
                columns, bound = columns | group[0], bound + group[1]
            groups.append((columns, bound))
        return groups

    @property
    def size(self) -> float:
        """How many points `listed` knows; infinite with a free real range."""
        if any(len(group.allowed) == 0 for group in self.constraint_groups):
            return 0
        sizes = [axis.size or math.inf for _, axis in self._free]
        return math.prod(sizes + [len(group.allowed) for group in self.constraint_groups])

    def listed(self, count: int) -> Floats:
        """The first `count` points in grid order, where the last axis changes fastest."""
        rest = np.arange(int(min(count, self.size)))
        rows = np.zeros((len(rest), len(self.axes)))
        for column, axis in reversed(self._free):
            rest, rows[:, column] = np.divmod(rest, min(axis.size or count, count))
        for group in self.constraint_groups:
            rest, index = np.divmod(rest, max(1, len(group.allowed)))
            rows[:, group.columns] = group.allowed[index]
        return rows

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        rows = np.zeros((count, len(self.axes)))
        for column, axis in self._free:
            rows[:, column] = axis.draw(rng, count)
        for group in self.constraint_groups:
            rows[:, group.columns] = group.allowed[rng.integers(len(group.allowed), size=count)]
        return rows

    def repaired(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """`rows`, each moved to a nearby allowed point if it breaks a constraint."""
        rows = rows.copy()
        for group in self.constraint_groups:
            combinations, which = np.unique(rows[:, group.columns], axis=0, return_inverse=True)
            broken = np.array([not group.holds(row) for row in combinations.tolist()])[which.ravel()]
            options = self.draw(rng, 256)
            wanted, offered = (self.coords(some)[:, group.columns] for some in (rows[broken], options))
            distance = np.minimum(np.abs(wanted[:, None] - offered), 1).sum(axis=2)
            nearest = (distance + 0.1 * rng.random(distance.shape)).argmin(axis=1)
            rows[np.ix_(broken, np.array(group.columns, dtype=int))] = options[nearest][:, group.columns]
        return rows

    def allows(self, row: Floats) -> bool:
        return all(group.holds(row[group.columns]) for group in self.constraint_groups)

    def params(self, row: Floats) -> Params:
        return _params(self.axes.items(), row)

    def row(self, params: Params) -> Floats:
        """NaN where `params` has no value, or one outside the space."""
        codes = [axis.code(params[name]) if name in params else None for name, axis in self.axes.items()]
        return np.array([math.nan if code is None else code for code in codes], dtype=float)

    def coords(self, rows: Floats) -> Floats:
        coords = np.empty_like(rows)
        for column, axis in enumerate(self.axes.values()):
            coords[:, column] = axis.coords(rows[:, column])
        return coords

    def ratios(self, coords: Floats) -> Floats:
        """`coords` with the ordered knobs as logarithms, in which a product of knobs is a sum."""
        ratios = coords.copy()
        for column, axis in enumerate(self.axes.values()):
            if axis.ordered:
                ratios[:, column] = axis.ratios(coords[:, column])
        return ratios

    def amounts(self, coords: Floats) -> Floats:
        """A column for each of `meanings`: the logarithm of a size, or the level of a value."""
        axes = list(self.axes.values())
        amounts = np.zeros((len(coords), len(self.meanings)))
        for index, (column, meaning) in enumerate(self.meanings.items()):
            axis, own = axes[column], coords[:, column]
            if meaning.levels:
                places, levels = np.array(sorted((axis.coord(v), n) for v, n in meaning.levels.items())).T
                amounts[:, index] = np.where(np.isnan(own), levels.mean(), np.interp(own, places, levels))
            else:
                amounts[:, index] = axis.ratios(own)
        return amounts

    def coords_of(self, points: Sequence[Params]) -> Floats:
        coords = [[axis.coord(params.get(name)) for name, axis in self.axes.items()] for params in points]
        return np.array(coords, dtype=float).reshape(len(points), len(self.axes))

    def nearest(self, coords: Floats) -> Floats:
        """The row at or next to `coords`, whatever the constraints say; the middle for a NaN."""
        row = np.zeros(len(self.axes))
        for column, (axis, coord) in enumerate(zip(self.axes.values(), coords, strict=True)):
            if axis.ordered:
                row[column] = axis.codes_near(np.clip(np.nan_to_num([coord], nan=0.5), 0, 1))[0]
            elif not math.isnan(coord):
                row[column] = coord
        return row
