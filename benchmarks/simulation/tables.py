"""Tables of throughput that was measured over a grid of settings, as jobs that a study can tune."""

import csv
import itertools
import random
from pathlib import Path

import numpy as np

from benchmarks.simulation.jobs import NEAR
from kubectl_zentune.model.expressions import MAX_LENGTH, identifier
from kubectl_zentune.model.knob import Choices, Knob

THROUGHPUT, PEAK = "throughput", "peak_memory_gb"
NOISE = 0.02
BEHIND = 0.9  # a study starts from a row with at most this share of the best throughput


def _value(text):
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    for number in (int, float):
        try:
            return number(text)
        except ValueError:
            continue
    return text


class Table:
    """A row is a tuple of the knobs' values. One that failed has no throughput."""

    def __init__(self, name, lines):
        self.name = name
        self.columns = [column for column in lines[0] if column not in (THROUGHPUT, PEAK)]
        self.throughput, self.peak = {}, {}
        for line in lines:
            row = tuple(_value(line[column]) for column in self.columns)
            self.throughput[row] = float(line[THROUGHPUT]) if line[THROUGHPUT] else None
            self.peak[row] = float(line[PEAK]) if line.get(PEAK) else None
        self.rows = list(self.throughput)
        self.best = max(filter(None, self.throughput.values()))
        self.starts = [row for row in self.rows if 0 < (self.throughput[row] or 0) <= BEHIND * self.best]
        self.values = [
            sorted(set(values), key=lambda value: (isinstance(value, str), value))
            for values in zip(*self.rows, strict=True)
        ]
        self._ranks = np.array([self._ranks_of(row) for row in self.rows])
        self.knobs = tuple(
            Knob(column, "env", column, Choices(tuple(values), tuple(map(str, values))))
            for column, values in zip(self.columns, self.values, strict=True)
        )
        self.constraints = self._constraints()

    @classmethod
    def read(cls, path):
        with open(path, newline="", encoding="utf-8-sig") as file:
            return cls(Path(path).stem, list(csv.DictReader(file)))

    def row(self, params):
        return tuple(params[column] for column in self.columns)

    def params(self, row):
        return dict(zip(self.columns, row, strict=True))

    def is_near_best(self, row):
        return NEAR * (self.throughput[row] or 0) >= self.best

    def start(self, seed):
        return random.Random(f"{self.name} {seed}").choice(self.starts)

    def nearest(self, row, rng, tried=()):
        """The untried row that is the fewest steps away, or None. Any change of a category is one step."""
        steps = np.abs(self._ranks - self._ranks_of(row))
        steps = np.where([isinstance(values[0], bool | str) for values in self.values], steps > 0, steps)
        distance = steps.sum(axis=1).astype(float)
        distance[[self.rows.index(each) for each in tried]] = np.inf
        if distance.min() == np.inf:
            return None
        return self.rows[rng.choice(np.flatnonzero(distance == distance.min()).tolist())]

    def _ranks_of(self, row):
        return [values.index(value) for values, value in zip(self.values, row, strict=True)]

    def measured(self, row, seed, number):
        """With the noise of a study's trial `number`, which is the same for every tuner."""
        noise = random.Random(f"{self.name} {seed} {number}").lognormvariate(0, NOISE)
        return self.throughput[row] and self.throughput[row] * noise

    def _constraints(self):
        """Rules that allow the listed rows alone: no row has any of these combinations of values."""
        absent, constraints = set(), []
        for count in range(2, len(self.columns) + 1):
            for columns in itertools.combinations(range(len(self.columns)), count):
                listed = {tuple(row[column] for column in columns) for row in self.rows}
                terms = []
                for values in itertools.product(*(self.values[column] for column in columns)):
                    pairs = tuple(zip(columns, values, strict=True))
                    if values in listed:
                        continue
                    if absent.isdisjoint(itertools.combinations(pairs, count - 1)):
                        terms.append(" or ".join(f"{identifier(self.columns[c])}!={v!r}" for c, v in pairs))
                    absent.add(pairs)
                constraints += _joined(terms)
        return tuple(constraints)


def _joined(terms):
    """As few constraints as their length allows."""
    constraints = []
    for term in terms:
        if constraints and len(constraints[-1]) + len(term) + len(" and ()") <= MAX_LENGTH:
            constraints[-1] += f" and ({term})"
        else:
            constraints.append(f"({term})")
    return constraints
