"""`--price` and `--max-slowdown`, as people write them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from kubectl_zentune.model.cost import Prices
from kubectl_zentune.model.errors import InputError, did_you_mean

_PRICE_HINT = "Write prices like gpu=2.5,cpu=0.04,memory=0.005, for an hour of a GPU, a core and a GiB."
_SLOWDOWN_HINT = "Write it like 5% or 0.05."
_MOST_PRICE = 1e12
_MOST_SLOWDOWN = 100.0


def parse_slowdown(value: Any) -> float:
    """A share: 0.05 for `5%`."""
    text = str(value).strip()
    number = _number(text.removesuffix("%"))
    if not 0 <= number <= 100 * _MOST_SLOWDOWN:
        raise InputError(f"'{text[:60]}' is not a slowdown.", _SLOWDOWN_HINT)
    if text.endswith("%"):
        return number / 100
    if number >= 1:
        raise InputError(f"'{text}' has no unit.", f"For a percentage, write {text}%.")
    return number


def parse_prices(value: Any) -> dict[str, float]:
    """From a mapping, or from text such as `gpu=2.5,cpu=0.04`. A price that is left out keeps its default."""
    if isinstance(value, Mapping):
        pairs = [(str(name), str(amount)) for name, amount in value.items()]
    else:
        texts = value if isinstance(value, list | tuple) else [value]
        parts = [part.partition("=") for text in texts for part in str(text).split(",")]
        for name, equals, _ in parts:
            if not equals:
                raise InputError(f"'{name[:60]}' is not NAME=PRICE.", _PRICE_HINT)
        pairs = [(name.strip(), amount) for name, _, amount in parts]
    known = [each.name for each in fields(Prices)]
    prices = {}
    for name, amount in pairs:
        if name.lower() not in known:
            raise InputError(f"Nothing named '{name[:60]}' has a price.", did_you_mean(name, known))
        price = _number(amount)
        if not 0 <= price <= _MOST_PRICE:
            raise InputError(f"The price of {name} cannot be '{amount[:60]}'.", _PRICE_HINT)
        prices[name.lower()] = price
    return prices


def _number(text: str) -> float:
    """NaN, which lies in no range, for anything else."""
    try:
        return float(text)
    except ValueError:
        return math.nan
