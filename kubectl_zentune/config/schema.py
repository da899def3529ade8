"""The one schema of `--config`, the job annotation and a rule's `tuning_config`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    StrictInt,
    model_validator,
)

from kubectl_zentune.config import spaces
from kubectl_zentune.config.knobs import check_distinct, make_knob, place_of
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.logs.metrics.user_regex import compile_pattern
from kubectl_zentune.model.cost import Prices
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.expressions import MAX_GUARDS, Constraint, Guard, overriding
from kubectl_zentune.model.jobs.manifests import apply_patch
from kubectl_zentune.model.knob import SWITCH, Knob, KnobKind, Space, Value
from kubectl_zentune.model.masking import masked
from kubectl_zentune.model.objective import Direction, Reduce
from kubectl_zentune.model.plan import Allowance, SamplerName
from kubectl_zentune.model.units import parse_duration

MAX_KNOBS = 64

_PRICE_HINT = "Write prices like gpu=2.5,cpu=0.04,memory=0.005, for an hour of a GPU, a core and a GiB."
_SLOWDOWN_HINT = "Write it like 5% or 0.05."
_MOST_PRICE = 1e12
_MOST_SLOWDOWN = 100.0


class UnknownKey(InputError):
    def __init__(self, key: str, hint: str) -> None:
        super().__init__(f"Unknown key '{key}'.", hint)
        self.key = key


class Strict(BaseModel):
    """An unknown key is an error that suggests the nearest one, and a null is a key left out."""

    model_config = ConfigDict(frozen=True, defer_build=True)
    other_spellings: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if key not in cls.model_fields:
                meant = cls.other_spellings.get(key, str(key))
                raise UnknownKey(str(key), did_you_mean(meant, cls.model_fields))
        return {key: value for key, value in data.items() if value is not None}


def _seconds(value: Any) -> float:
    return parse_duration(str(value))


def _slowdown(value: Any) -> float:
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


def _prices(value: Any) -> dict[str, float]:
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


def _scalar(value: Any) -> Value:
    if not isinstance(value, bool | int | float | str):
        raise InputError("Expected a string, a number or a Boolean.", "Put the value in quotes.")
    return value


def _checked_regex(pattern: str) -> str:
    compile_pattern(pattern)
    return pattern


def _checked_host(text: str) -> str:
    if not re.fullmatch(r"([\w.*-]+|\[[\da-fA-F:]+\])(:(\d+|\*))?", text):
        raise InputError(f"'{masked(text)}' is not a host.", "Give one like mlflow.team:5000 or '*.corp'.")
    return text


Host = Annotated[str, AfterValidator(_checked_host)]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Count = Annotated[StrictInt, Field(ge=1)]
Scalar = Annotated[Value, PlainValidator(_scalar)]
Text = Annotated[str, Field(min_length=1)]
Expression = Annotated[str, AfterValidator(lambda text: Constraint(text).expression)]
GuardText = Annotated[str, AfterValidator(lambda text: Guard(text).expression)]
ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class KnobSetting(Strict):
    name: Text
    type: Literal["int", "float", "categorical"] | None = None
    range: Annotated[list[float], Field(min_length=2, max_length=2)] | None = None
    step: float | None = None
    log: StrictBool = False
    choices: Annotated[list[Scalar], Field(min_length=1)] | None = None
    target_env: Text | None = None
    target_flag: Text | None = None
    target_switch: Text | None = None
    target_arg: Text | None = None
    target_key: Text | None = None
    target_loader: Text | None = None
    target_code: Text | None = None
    target_field: Text | None = None

    def knob(self) -> Knob:
        targets = {kind: getattr(self, f"target_{kind}") for kind in get_args(KnobKind)}
        named: list[tuple[KnobKind, str]] = [(kind, target) for kind, target in targets.items() if target]
        if len(named) > 1:
            raise InputError(f"The variable '{self.name}' has {len(named)} targets.", "Keep one of them.")
        kind, target = named[0] if named else ("env", self.name.upper())
        space = self._switch() if KNOB_KINDS[kind].is_on_off else self._space()
        return make_knob(self.name, kind, target, space)

    def _switch(self) -> Space:
        if self.range or not all(isinstance(choice, bool) for choice in self.choices or ()):
            raise InputError(f"The switch '{self.name}' can only be true or false.", "Use target_flag.")
        if self.choices and len(set(self.choices)) == 1:
            return spaces.fixed_switch(is_on=bool(self.choices[0]))
        return SWITCH

    def _space(self) -> Space:
        if self.type is None:
            raise InputError(
                f"The variable '{self.name}' has no type.", "Add type: int, float or categorical."
            )
        if self.type == "categorical":
            if self.choices is None:
                raise InputError(f"The variable '{self.name}' has no choices.", "Add choices: [a, b].")
            return spaces.choices(map(str, self.choices), self.choices)
        if self.range is None:
            raise InputError(f"The variable '{self.name}' has no range.", "Add range: [low, high].")
        low, high = self.range
        if self.type == "float":
            return spaces.real_range(low, high, self.step, log=self.log)
        step = 1.0 if self.step is None else self.step
        if not all(number.is_integer() for number in (low, high, step)):
            raise InputError(f"The int variable '{self.name}' needs whole numbers.", "Or use type: float.")
        return spaces.whole_range(int(low), int(high), int(step), log=self.log)


def _knob(value: Any) -> Knob:
    return value if isinstance(value, Knob) else KnobSetting.model_validate(value).knob()


def _distinct(knobs: tuple[Knob, ...]) -> tuple[Knob, ...]:
    check_distinct(knobs)
    return knobs


class ObjectiveSettings(Strict):
    other_spellings: ClassVar[dict[str, str]] = {"reduce": "selector", "metric": "name", "goal": "direction"}

    name: Text | None = None
    regex: Annotated[str, AfterValidator(_checked_regex)] | None = None
    direction: Direction | None = None
    selector: Reduce | None = None

    def under(self, upper: ObjectiveSettings) -> ObjectiveSettings:
        if upper.name and self.name and upper.name != self.name:
            return upper  # another metric: this one's pattern and selector do not describe it
        return self.model_copy(update=upper.model_dump(exclude_none=True))


class Settings(Strict):
    """What one source says about a study. None is "not said"."""

    variables: Annotated[
        tuple[Annotated[Knob, PlainValidator(_knob)], ...],
        Field(max_length=MAX_KNOBS),
        AfterValidator(_distinct),
    ] = ()
    objective: ObjectiveSettings = ObjectiveSettings()
    constraints: Annotated[tuple[Expression, ...], ONE_OR_MANY] | None = None
    allow: Annotated[tuple[Allowance, ...], ONE_OR_MANY] | None = None
    guards: Annotated[tuple[GuardText, ...], Field(max_length=MAX_GUARDS), ONE_OR_MANY] | None = None
    program: Text | None = None
    cheapest: StrictBool | None = None
    max_slowdown: Annotated[float, BeforeValidator(_slowdown)] | None = None
    prices: Annotated[dict[str, float], BeforeValidator(_prices)] | None = None
    default_params: dict[str, Scalar] | None = None
    custom_patches: dict[str, Any] | None = None
    n_trials: Count | None = None
    budget: Seconds | None = None
    parallel: Count | None = None
    baseline: StrictBool | None = None
    probe: StrictBool | None = None
    history: StrictBool | None = None
    early_stop: StrictBool | None = None
    confirm: Annotated[StrictInt, Field(ge=0)] | None = None
    min_window: Annotated[float, BeforeValidator(_seconds)] | None = None
    sampler: SamplerName | None = None
    seed: Annotated[StrictInt, Field(ge=0, lt=2**32)] | None = None
    timeout_per_trial: Seconds | None = None
    start_timeout: Seconds | None = None
    wait_resources: StrictBool | None = None
    priority_class: Text | None = None
    scratch: Annotated[tuple[Text, ...], ONE_OR_MANY] | None = None
    writable: Annotated[tuple[Text, ...], ONE_OR_MANY] | None = None
    allow_writes: Annotated[tuple[Host, ...], ONE_OR_MANY] | None = None
    submit_namespace: Text | None = None
    output_dir: Text | None = None

    def under(self, upper: Settings) -> Self:
        """These settings where `upper` is silent, and `upper`'s elsewhere."""
        said = {key: getattr(upper, key) for key in Settings.model_fields}
        merged = {key: value for key, value in said.items() if value is not None}
        taken = {key for knob in upper.variables for key in (knob.name, place_of(knob))}
        kept = [knob for knob in self.variables if not taken & {knob.name, place_of(knob)}]
        merged["variables"] = (*kept, *upper.variables)
        merged["objective"] = self.objective.under(upper.objective)
        if self.guards and upper.guards:
            merged["guards"] = overriding(self.guards, upper.guards)
        for key in ("custom_patches", "default_params", "prices"):
            if getattr(self, key) and getattr(upper, key):
                merged[key] = apply_patch(getattr(self, key), getattr(upper, key))
        return self.model_copy(update=merged)
