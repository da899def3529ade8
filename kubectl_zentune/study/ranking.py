"""How the trials stand once later runs are taken in, and which of them is put to confirmation."""

import math
from dataclasses import replace
from functools import cached_property

from kubectl_zentune.model.trial import BLAMELESS, Order, Ruling, Standing, TrialRecord
from kubectl_zentune.search.search import Search
from kubectl_zentune.study.confirmation.comparison import Comparison, Fall
from kubectl_zentune.study.guards.rulings import checks_of, first_broken
from kubectl_zentune.study.runs import Runs
from kubectl_zentune.study.trimming import trimmed

MOST_FALLS = 3  # each may have cost a long run


class Ranking(Runs):
    @cached_property
    def judged(self) -> list[TrialRecord]:
        """The trials, with those failed that later runs of the unchanged job have shown to break a guard."""
        return [self._judged(run) for run in self.trials]

    def _judged(self, run: TrialRecord) -> TrialRecord:
        if not run.is_candidate or run.state != "complete" or run.number in self._confirmed:
            return run
        broken = first_broken(self, checks_of(self, run))
        return replace(run, ruling=Ruling.of(broken)) if broken else run

    @cached_property
    def _confirmed(self) -> dict[int, TrialRecord]:
        by_number = {run.number: run for run in self.trials}
        return {number: by_number[number] for run in self.trials if (number := run.order.repeats) is not None}

    @cached_property
    def falls(self) -> dict[int, Fall]:
        """By the winner's number, in the order in which they came."""
        found = (Comparison(self, winner).fall for winner in self._confirmed.values())
        return {fall.winner.number: fall for fall in found if fall}

    @cached_property
    def standings(self) -> list[Standing]:
        """Confirmations are left out, so that the winner does not change while it is being confirmed."""
        standings = []
        fallen = {self.origin_of(fall.winner).number: fall for fall in self.falls.values()}
        for run in self.judged:
            if run.role == "confirm" or run.reason in BLAMELESS or self.other_hardware(run):
                continue
            if run.number in fallen:
                ruling = Ruling("failed", fallen[run.number].reason)
                standings.append(Standing(replace(run, ruling=ruling), None))
            else:
                standings.append(Standing(run, self._loss_or_bound(run) if run.is_ranked else None))
        return standings

    def _loss_or_bound(self, run: TrialRecord) -> float | None:
        if run.measured.value is not None:
            return self.loss(run)
        like = self.reference
        if not (like and like.measured.seconds and self.is_ratio):
            return None
        ratio = run.measured.seconds * self.price(run) / (like.measured.seconds * self.price(like))
        return self.loss(like) + math.log(ratio)

    @cached_property
    def best(self) -> TrialRecord | None:
        """Of the baseline and the search trials that still count, as each was measured."""
        complete = (each.trial for each in self.standings if each.trial.state == "complete")
        return min(complete, key=lambda run: (run.measured.resumed, self.loss(run)), default=None)

    def origin_of(self, run: TrialRecord) -> TrialRecord:
        """The search trial that a run is a trimmed form of, or else the run itself."""
        return next((each for each in self.trials if each.number == run.order.trims), run)

    def choice(self, search: Search | None = None) -> tuple[TrialRecord | None, Order | None]:
        """The run to confirm, and the run that has yet to show whether it needs all of its changes."""
        if self.reference is None:
            return None, None
        if self.confirming and self.confirming.number not in self.falls:
            return self.confirming, None
        if self.falls or self.drift():
            best = self._next_best()
        else:
            best = (search or Search(self.plan)).recommend(self.standings)
        if best is None or not Comparison(self, best).is_promising:
            return best, None
        winner, point = trimmed(self, best)
        if winner.number in self.falls or first_broken(self, checks_of(self, winner)):
            return best, None
        return winner, None if point is None else Order("confirm", point, trims=best.number)

    def _next_best(self) -> TrialRecord | None:
        """One that was stopped as slower than a fallen winner counts too."""
        last_search = max((run.number for run in self.having("search")), default=0)
        repeated = {run.order.repeats for run in self.trials if run.number > last_search}
        if len(self.falls.keys() & repeated) >= MOST_FALLS:
            return None
        promising = [
            run
            for run, loss in self.standings
            if run.role == "search"
            and loss is not None
            and run.measured.value is not None
            and run.reason != "guard"
            and not run.measured.resumed
            and Comparison(self, run).is_promising
        ]
        # The best trials are often neighbours with the same fault, so what all the fallen share is avoided.
        changes = (fall.winner.params.items() - self.plan.present.items() for fall in self.falls.values())
        suspects = set.intersection(*changes) if self.falls else set()
        is_last_chance = len(self.falls) == MOST_FALLS - 1

        def doubts(run: TrialRecord) -> tuple[bool, int, float, float]:
            shared = len(suspects & run.params.items())
            suspicion = shared if is_last_chance else int(bool(suspects) and shared == len(suspects))
            # One that was let pass for the sake of noise is likely to fall too.
            is_unsure = not all(each.holds for each in checks_of(self, run))
            return is_unsure, suspicion, -Comparison(self, run).lead, self.loss(run)

        return min(promising, key=doubts, default=None)
