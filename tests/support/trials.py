"""Trial records for tests, from one list of keywords."""

from dataclasses import fields

from kubectl_zentune.model.trial import Measured, Order, Ruling, TrialRecord
from kubectl_zentune.study.ranking import Ranking


def trial_record(number, role, params=None, **given):
    """Each keyword goes to the part that has such a field."""

    def part(kind, *first):
        return kind(
            *first, **{each.name: given.pop(each.name) for each in fields(kind) if each.name in given}
        )

    return TrialRecord(number, part(Order, role, params or {}), part(Measured), part(Ruling), **given)


def standings(plan, history):
    return Ranking(plan, history).standings
