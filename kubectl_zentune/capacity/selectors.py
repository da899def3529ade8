"""Label selectors, node selector terms and tolerations."""

import operator
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubectl_zentune.model.jobs.pods import Manifest


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def admits(self, value: str | None) -> bool:
        """`value` is None where the key is absent."""
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        compare = {"Gt": operator.gt, "Lt": operator.lt}.get(self.operator)
        texts = [value or "", *self.values]
        is_numeric = len(texts) == 2 and all(re.fullmatch(r"[+-]?[0-9]{1,19}", text) for text in texts)
        return bool(compare and is_numeric and compare(*map(int, texts)))


Requirements = tuple[Requirement, ...]


def expressions(listed: Sequence[Manifest] | None, key: str = "key") -> Requirements:
    return tuple(
        Requirement(str(each.get(key)), str(each.get("operator")), tuple(map(str, each.get("values") or ())))
        for each in listed or ()
    )


def equalities(labels: Mapping[str, object] | None) -> Requirements:
    return tuple(Requirement(key, "In", (str(value),)) for key, value in sorted((labels or {}).items()))


class Taint(NamedTuple):
    key: str
    value: str
    effect: str


class Toleration(NamedTuple):
    key: str
    operator: str
    value: str
    effect: str

    def tolerates(self, taint: Taint) -> bool:
        fits = self.effect in ("", taint.effect) and self.key in ("", taint.key)
        return fits and (self.operator == "Exists" or self.value == taint.value)
