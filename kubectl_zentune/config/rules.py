"""A rules file: which jobs `watch` takes, and how it tunes them."""

import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from kubectl_zentune.config.schema import ONE_OR_MANY, Count, Seconds, Settings, Strict, Text
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION, Manifest
from kubectl_zentune.workloads.kinds import kind_named


def _checked_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        hint = "Write a Python regular expression, in which '.*' stands for any text."
        if "*" in pattern and ".*" not in pattern:
            hint = f"Did you mean '{pattern.replace('*', '.*')}'?"
        raise InputError(f"'{pattern}' is not a regular expression: {error}.", hint) from None
    return pattern


def _label_value(value: Any) -> Any:
    """YAML reads `tune: true` and `tier: 1` as other types, but a label is always text."""
    return str(value).lower() if isinstance(value, bool | int) else value


def _checked_kinds(kinds: tuple[str, ...]) -> tuple[str, ...]:
    if not kinds:
        raise InputError("The list of kinds is empty, so no job would match.", "Leave it out for PyTorchJob.")
    return tuple(kind_named(kind).resource.kind for kind in kinds)


Pattern = Annotated[str, AfterValidator(_checked_pattern)]
Wanted = dict[str, Annotated[str | None, BeforeValidator(_label_value)]]


class Filter(Strict):
    other_spellings: ClassVar[dict[str, str]] = {"kind": "kinds", "selector": "labels"}

    labels: Wanted | None = None
    annotations: Wanted | None = None
    name_pattern: Pattern = ""
    namespace_pattern: Pattern = ""
    kinds: Annotated[tuple[str, ...], ONE_OR_MANY, AfterValidator(_checked_kinds)] = ("PyTorchJob",)

    def matches(self, job: Manifest) -> bool:
        metadata = job["metadata"]
        return bool(
            job.get("kind") in self.kinds
            and _has(metadata.get("labels") or {}, self.labels)
            and _has(metadata.get("annotations") or {}, self.annotations)
            and re.match(self.name_pattern, metadata["name"])
            and re.match(self.namespace_pattern, metadata["namespace"])
        )


def _has(present: dict[str, str], wanted: Wanted | None) -> bool:
    """A wanted value of None asks only for the key."""
    return all(key in present and value in (None, present[key]) for key, value in (wanted or {}).items())


class RuleSettings(Settings):
    other_spellings: ClassVar[dict[str, str]] = {"direction": "maximize", "minimize": "maximize"}

    maximize: StrictBool | None = None
    default_custom_patches: dict[str, Any] | None = None
    allow_paths: Annotated[tuple[Text, ...], ONE_OR_MANY] = ()
    auto: StrictBool = False
    reuse: Seconds | None = None
    trust_jobs: StrictBool = False

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        direction = self.objective.direction
        if direction and self.maximize not in (None, direction == "maximize"):
            raise InputError("'maximize' and the objective's direction disagree.", "Keep one of them.")
        return self


class Rule(Strict):
    job_filter: Filter = Filter()
    tuning_config: RuleSettings = RuleSettings()


class SchedulerSettings(Strict):
    max_concurrent_tuning: Count | None = None
    max_concurrent_tuning_per_namespace: Count | None = None
    polling_interval: Seconds = 60.0
    timeout_per_trial: Seconds = 1209600.0


def _not_empty(rules: Any) -> Any:
    if not rules:
        raise InputError(
            "tuning_rules cannot be empty.", "Add a rule, such as: - job_filter: {labels: {team: ml}}"
        )
    return rules


class Rules(Strict):
    other_spellings: ClassVar[dict[str, str]] = {"rules": "tuning_rules"}

    scheduler: SchedulerSettings = SchedulerSettings()
    tuning_rules: Annotated[tuple[Rule, ...], BeforeValidator(_not_empty), Field(validate_default=True)] = ()


MOST_TRIALS_WITHOUT_RULES = 20
MOST_TRIALS_OF_AN_ANNOTATION = 200


def rules_without_a_file() -> Rules:
    """Jobs that ask for it, with limits that are safe on a shared cluster."""
    return Rules(
        scheduler=SchedulerSettings(max_concurrent_tuning=2),
        tuning_rules=(Rule(job_filter=Filter(annotations={CONFIG_ANNOTATION: None})),),
    )
