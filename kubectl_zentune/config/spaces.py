"""Reads a SPACE (`1..8`, `16..512:x2`, `bf16,fp16`) and writes one back."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction

from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import SWITCH, Choices, FloatRange, IntRange, Space, Value
from kubectl_zentune.model.units import NUMBER, QUANTITY, SUFFIXES, quantity

MAX_CHOICES = 4096

_FORMS = "Write 1..8, 16..128:16, 16..512:x2, 1e-5..1e-2:log, a,b,c, or a JSON array such as '[\"0,1\"]'."
_WHOLE = re.compile(r"[+-]?\d+", re.ASCII)
_RANGE = re.compile(r"([^,:/]*?)\s*\.\.\s*([^,:/]*?)\s*(?::(.*))?")


def parse_space(text: str) -> Space:
    if text.lstrip().startswith("["):
        return _json_choices(text)
    # `x_000..049` is a value, but with a number at one end a range was meant.
    ends = _RANGE.fullmatch(text.strip())
    if ends and any(quantity(end) is not None for end in ends.group(1, 2)):
        return _range(text, *ends.groups())
    texts = [part.strip() for part in text.split(",")] if "," in text else [text]
    if "" in texts:
        raise InputError(f"'{text}' has an empty value.", _FORMS)
    if any(re.fullmatch(rf"{NUMBER}\.\.{NUMBER}(:.*)?", part) for part in texts):
        raise InputError(f"'{text}' mixes a range with choices.", "List every value, or give one range.")
    return choices(texts)


def typed(text: str) -> Value:
    """The number that a text spells, else the text."""
    if _WHOLE.fullmatch(text):
        return int(text)
    if re.fullmatch(NUMBER, text, re.ASCII) and math.isfinite(float(text)):
        return float(text)
    return text


def choices(texts: Iterable[str], values: Sequence[Value] | None = None) -> Choices:
    listed = list(texts)
    by_text = dict(zip(listed, values or map(typed, listed), strict=True))
    if len(by_text) > MAX_CHOICES:
        raise _too_many()
    if len(set(by_text.values())) < len(by_text):  # 1 and 1.0 are one number, but two texts
        by_text = {text: text for text in by_text}
    if all(quantity(text) is not None for text in by_text):
        by_text = dict(sorted(by_text.items(), key=lambda item: quantity(item[0]) or 0))
    return Choices(tuple(by_text.values()), tuple(by_text))


def fixed_switch(*, is_on: bool) -> Choices:
    return Choices((is_on,), (SWITCH.text(is_on),))


def whole_range(low: int, high: int, step: int = 1, *, log: bool = False) -> IntRange:
    _check_bounds(low, high, None if step == 1 else step, log=log)
    return IntRange(low, high - (high - low) % step, step, log)


def real_range(low: float, high: float, step: float | None = None, *, log: bool = False) -> Space:
    _check_bounds(low, high, step, log=log)
    if step is None:
        return FloatRange(float(low), float(high), log)
    amounts = _steps(Fraction(str(low)), Fraction(str(high)), Fraction(str(step)))
    return choices(str(float(amount)) for amount in amounts)


def _check_bounds(low: float, high: float, step: float | None, *, log: bool) -> None:
    if not all(abs(number) < 2**63 for number in (low, high, step or 0)):
        raise InputError("A range must have finite ends below 2^63.", _FORMS)
    if low > high:
        raise InputError(f"The range from {low:g} to {high:g} is empty.", "Put the lower end first.")
    if step is not None and step <= 0:
        raise InputError("A range's step must be above zero.", _FORMS)
    if step is not None and log:
        raise InputError("A range cannot have both a step and a log scale.", "Drop one of them.")
    if log and low <= 0:
        raise InputError(
            "A log or doubling range must start above zero.", "List the values instead: 0,1,2,4."
        )


def _too_many() -> InputError:
    return InputError(f"A space may list at most {MAX_CHOICES} values.", "Use a larger step.")


def _steps(low: Fraction, high: Fraction, step: Fraction) -> list[Fraction]:
    count = (high - low) // step + 1
    if count > MAX_CHOICES:
        raise _too_many()
    return [low + step * index for index in range(count)]


def _range(text: str, low_text: str, high_text: str, option: str | None) -> Space:
    low, high = quantity(low_text), quantity(high_text)
    if low is None or high is None:
        raise InputError(f"The range '{text}' needs a number or a quantity at both ends.", _FORMS)
    option = None if option is None else option.strip()
    factor = quantity(option[1:]) if option and option.startswith("x") else None
    step = quantity(option) if option else None
    if option not in (None, "log") and step is None and (factor is None or factor <= 1):
        raise InputError(f"Cannot read ':{option}' in '{text}'.", _FORMS)
    if max(abs(low), abs(high), abs(step or low)) >= 2**63:
        raise InputError(f"The numbers in '{text}' are too large.", _FORMS)
    is_log = option == "log" or factor is not None
    _check_bounds(float(low), float(high), None if step is None else float(step), log=is_log)
    ends = [QUANTITY.fullmatch(low_text), QUANTITY.fullmatch(high_text)]
    units = [end[2] for end in ends if end]
    unit = min(units, key=SUFFIXES.__getitem__)
    if factor or (any(units) and is_log):
        amounts: list[Fraction] = []
        amount = low
        while amount <= high and len(amounts) <= MAX_CHOICES:
            amounts.append(amount)
            amount *= factor or 2
        return choices(_spell(amount, units) for amount in amounts)
    if any(units):
        # Stepping 500m..4 or 512Mi..4Gi by one small unit would give thousands of values.
        by_default = SUFFIXES[unit] if (high - low) / SUFFIXES[unit] <= 64 or low <= 0 else low
        if step and option and _WHOLE.fullmatch(option) and units[0] == units[1]:
            step *= SUFFIXES[unit]  # 2Gi..8Gi:2
        return choices(_spell(amount, units) for amount in _steps(low, high, step or by_default))
    if _WHOLE.fullmatch(low_text) and _WHOLE.fullmatch(high_text) and (not step or step.denominator == 1):
        return whole_range(int(low), int(high), int(step or 1), log=is_log)
    return real_range(float(low), float(high), float(step) if step else None, log=is_log)


def _spell(amount: Fraction, units: Sequence[str]) -> str:
    """In the largest of the user's units that makes it whole."""
    by_size = sorted(units, key=SUFFIXES.__getitem__, reverse=True)
    unit = next((unit for unit in by_size if (amount / SUFFIXES[unit]).denominator == 1), by_size[-1])
    number = amount / SUFFIXES[unit]
    return f"{Decimal(number.numerator) / Decimal(number.denominator):f}{unit}"


class _AsTyped(str):
    """A JSON number's own spelling."""


def _json_choices(text: str) -> Choices:
    try:
        items = json.loads(text, parse_float=_AsTyped, parse_int=_AsTyped, parse_constant=str)
    except (ValueError, RecursionError):
        hint = f"To pass a value that starts with '[', wrap it: '{json.dumps([text])}'"
        raise InputError(f"'{text}' starts like a JSON array but is not one.", hint) from None
    if not items or not all(isinstance(item, str | bool) for item in items):
        raise InputError(f"'{text}' must list strings, numbers or Booleans.", _FORMS)
    texts = [json.dumps(item) if isinstance(item, bool) else str(item) for item in items]
    return choices(texts, [typed(str(item)) if isinstance(item, _AsTyped) else item for item in items])


def format_space(space: Space) -> str:
    """The text that `parse_space` reads back as this space."""
    if isinstance(space, Choices):
        plain = all(re.fullmatch(r"[^,\s\[]+", text) and ".." not in text for text in space.texts)
        return ",".join(space.texts) if plain else json.dumps(space.texts, separators=(",", ":"))
    step = f":{space.step}" if isinstance(space, IntRange) and space.step != 1 else ""
    option = ":log" if space.log else step
    return f"{space.low}..{space.high}{option}"


def value_in(space: Space, text: str) -> Value:
    """A text as this space's own value where it has one, so that `8.0` finds the choice `8`."""
    if isinstance(space, Choices):
        amount = quantity(text)
        for value, known in zip(space.values, space.texts, strict=True):
            same_truth = known.lower() == text.lower() and text.lower() in ("true", "false")
            if known == text or same_truth or (amount is not None and amount == quantity(known)):
                return value
    value = typed(text)
    return float(value) if isinstance(space, FloatRange) and isinstance(value, int) else value
