"""The part of a search that the profile settles, as an expert would: all fixes at once, and then no more.

Where a point loses, the change at fault is found by halving. All follows from the finished runs alone, so a
resume agrees.
"""

import itertools
from collections.abc import Iterable
from functools import cached_property

from kubectl_zentune.model.budget import NOTABLE
from kubectl_zentune.model.expressions import Constraint, identifier
from kubectl_zentune.model.knob import Params
from kubectl_zentune.model.trial import MEMORY_FAULTS, TrialRecord
from kubectl_zentune.study import sameness
from kubectl_zentune.study.levers.costs import Costs
from kubectl_zentune.study.levers.credit import has_fallen, levers_in
from kubectl_zentune.study.levers.memory import load_of
from kubectl_zentune.study.levers.rungs import Lever
from kubectl_zentune.study.ranking import Ranking
from kubectl_zentune.study.significance import LEAST_GAIN, USUAL_SPREAD
from kubectl_zentune.study.soundness import MORE, SPARE

LONG_SHOT = 1.25  # of the memory; a trial that runs out costs only its start-up
MUCH_IDLE = 0.25  # as much as recomputing takes
MOST_POINTS = 2000  # that are weighed for one trial, the most promising first

Moves = dict[str, Params]  # the new setting of each lever that moves, by its name


class Guide:
    """Make one only where `runs.is_profiled`."""

    def __init__(self, runs: Ranking) -> None:
        assert runs.reference
        self._runs, self._plan = runs, runs.plan
        dropped = sameness.dropped_names(runs)
        self._levers = [
            lever for lever in levers_in(runs) if not any(knob.name in dropped for knob in lever.knobs)
        ]
        self._best = runs.reference
        self._losers: list[tuple[TrialRecord, TrialRecord]] = []  # each with the run that it lost to
        for run, loss in runs.standings:
            if run.role != "search" or run.state == "running":
                continue
            has_won = loss is not None and loss < runs.loss(self._best) - LEAST_GAIN
            if run.state == "complete" and run.measured.budget and has_won:
                self._best = run
            else:
                self._losers.append((run, self._best))
        self._seen, self._at = Costs(self._best), self._plan.present | self._best.params

    @cached_property
    def moves(self) -> Moves:
        """Those with grounds come first. A guess may go the other way than what has lost."""
        guesses = {each.name: each.guesses(self._seen, self._at, self._plan.present) for each in self._levers}
        return self.grounded or self._first(guesses, LONG_SHOT, [])

    @cached_property
    def grounded(self) -> Moves:
        """Every change that has grounds and room, and at most half of any that have lost together."""
        rungs = self._rungs(each for each in self._levers if each.role in ("threads", "resources"))
        frees_cpu = any(rungs.values()) and (self._seen.is_throttled or bool(rungs.get("cpu")))
        rungs = self._rungs(self._levers, frees_cpu=frees_cpu)
        switches = {each.name: rungs[each.name] for each in self._levers if not each.is_batch}
        moves = self._first(rungs, 1 - SPARE, self._suspects)
        # What a larger batch needs is known. Any other change may need less than is usual.
        moves = moves or self._first(switches, LONG_SHOT, self._suspects)
        costs = {lever.cost for lever in self._levers if lever.name in moves}
        # Workers that crowd the cores slow the step, which no share of the budget shows.
        share = 1.0 if self._seen.is_all_busy else sum(map(self._seen.bound, costs))
        return moves if share > self._runs.price_of_a_run(self._best) else {}

    @property
    def point(self) -> Params | None:
        return self._point(self.moves) if self.moves else None

    def _point(self, moves: Moves) -> Params:
        return self._at | {name: value for setting in moves.values() for name, value in setting.items()}

    def _rungs(self, levers: Iterable[Lever], *, frees_cpu: bool = False) -> dict[str, list[Params]]:
        workers = [self._at.get(each.name) for each in self._levers if each.role == "workers"]
        return {
            lever.name: lever.rungs(self._seen, self._at, self._plan.present, frees_cpu=frees_cpu)
            # The loader's other settings need workers, and are tried on the wait that those leave.
            if lever.settings and not (lever.role == "loader" and 0 in workers and "pin" not in lever.name)
            else []
            for lever in levers
        }

    def _first(self, rungs: dict[str, list[Params]], most_load: float, suspects: list[set[str]]) -> Moves:
        """Where not all fits, the batch gives way to the rest, unless small passes leave the device idle."""
        last = {each.name: each.is_batch != (self._seen.idle > MUCH_IDLE) for each in self._levers}
        names = sorted((name for name in rungs if rungs[name]), key=last.__getitem__)
        failed = (self._load(run.params) / MORE for run, _ in self._losers if self._is_too_big(run))
        most_load = max(min([most_load, *failed]), self._load(self._at))
        mixes = itertools.islice(itertools.product(*([*rungs[name], {}] for name in names)), MOST_POINTS)
        choices = ({name: each for name, each in zip(names, mix, strict=True) if each} for mix in mixes)
        halved = (each for each in choices if all(2 * len(each.keys() & s) <= len(s) for s in suspects))
        return next((moves for moves in halved if moves and self._may_try(moves, most_load)), {})

    def _load(self, params: Params) -> float:
        return load_of(self._plan, self._plan.present | params, self._best)

    def _is_too_big(self, run: TrialRecord) -> bool:
        """Whether it ran out of the memory that its changes are known to spend."""
        is_host = run.reason in ("oom-cpu", "shm") and "gpu_memory" in self._best.measured.gauges
        return run.reason in MEMORY_FAULTS and not is_host and self._load(run.params) > self._load(self._at)

    def _guarded_batches(self, run: TrialRecord) -> list[Params]:
        """Where it broke a guard, its larger batch is the likely cause, and a smaller one may keep it."""
        levers = (each for each in self._levers if each.is_batch and each.differs(run.params, self._at))
        settings = (setting for lever in levers for setting in lever.settings)
        return [each for each in settings if run.reason == "guard" and each.items() <= run.params.items()]

    def _may_try(self, moves: Moves, most_load: float) -> bool:
        point = self._point(moves)
        if any(point == self._plan.present | run.params for run, _ in self._runs.standings):
            return False
        if any(batch in moves.values() for run, _ in self._losers for batch in self._guarded_batches(run)):
            return False
        known = set(map(identifier, point))
        constraints = map(Constraint, self._plan.constraints)
        is_allowed = all(each.holds(point) for each in constraints if each.names <= known)
        return is_allowed and self._load(point) <= most_load

    @cached_property
    def _suspects(self) -> list[set[str]]:
        """Sets of levers, of which at least one does no good. A smaller set explains one that holds it."""
        found: list[set[str]] = []
        for run, rival in self._losers:
            point, before = self._plan.present | run.params, self._plan.present | rival.params
            moved = [each for each in levers_in(self._runs) if each.differs(point, before)]
            if self._is_too_big(run) or self._guarded_batches(run) or run.reason == "changes-training":
                continue  # it is known which change that was
            is_as_fast = run.value and self._runs.loss(run) - self._runs.loss(rival) < USUAL_SPREAD / 2
            names = {each.name for each in moved if each.differs(point, self._at)}
            if ignored := names & set(run.measured.ignored_knobs):
                found += [{name} for name in ignored]
            elif is_as_fast and not any(has_fallen(self._runs, each.cost, rival, run) for each in moved):
                found += [{name} for name in names]
            elif names:
                found.append(names)
        return [names for names in found if not any(other < names for other in found)]

    def _is_settled(self, lever: Lever) -> bool:
        """Whether the search may leave it as the best run has it."""
        seen = self._seen
        if self._plan.presets and lever.settings:
            return True
        if lever.role == "threads" and seen.limit and seen.limit <= 1:
            return self._at.get(lever.name) == 1
        if lever.role == "workers" and (seen.is_all_busy or seen.is_throttled):
            return seen.is_all_busy
        return lever.cost != "passes" and seen.bound(lever.cost) < NOTABLE

    @property
    def settled(self) -> list[str]:
        """Constraints that hold those knobs in the search."""
        if self._plan.presets or not self._is_trusted:
            return []  # another layout changes what fits in memory
        held = (each for each in self._levers if {each.name: self._at.get(each.name)} in each.settings)
        return [
            f"{identifier(each.name)} == {self._at[each.name]}" for each in held if self._is_settled(each)
        ]

    @property
    def _is_trusted(self) -> bool:
        """A knob that the user named gets one trial, in case it acts where the profile does not look."""
        if self._plan.presets:
            return True
        assert self._runs.reference
        if self._best is self._runs.reference:
            return bool(self._losers)
        return any(Costs(self._runs.reference).bound(each.cost) >= NOTABLE for each in self._levers)

    @property
    def settles_all(self) -> bool:
        """Whether the search is needless, once the guide has no more points."""
        return self._plan.n_trials is None and self._is_trusted and all(map(self._is_settled, self._levers))

    def why_finished(self) -> str:
        seen, tried = self._seen, [self._plan.present | run.params for run in self._runs.having("search")]
        time = seen.budget.time
        largest = sorted(time, key=lambda phase: -time[phase])[:2]
        parts = [f"Its time goes to {' and '.join(f'{each} ({time[each]:.0%})' for each in largest)}."]
        for lever in self._levers:
            if any(lever.differs(point, self._at) for point in tried):
                continue
            if lever.role in ("workers", "threads") and seen.is_all_busy:
                parts.append(f"It uses all of its CPU, so more {lever.role} cannot help.")
            elif (share := seen.bound(lever.cost)) < NOTABLE:
                parts.append(f"{lever.name} acts on {share:.0%} of it.")
            elif any(self._load(self._at | each) > 1 - SPARE for each in lever.settings):
                parts.append(f"A faster {lever.name} would not fit in the GPU's memory.")
        return " ".join(parts)
