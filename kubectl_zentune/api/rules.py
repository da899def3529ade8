"""A rules file's keys as dataclasses, for scripts. They are checked by the one schema."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

from optuna.samplers import BaseSampler

from kubectl_zentune.api.annotation_hooks import annotation_job_converter, annotation_value_extractor
from kubectl_zentune.api.hooks import SEARCH_ONLY, Hook
from kubectl_zentune.config.rules import Rule, RuleSettings


@dataclass
class JobFilter:
    """A job matches if all that is given holds. The patterns are for `re.match`."""

    labels: dict[str, str] | None = None
    annotations: dict[str, str | None] | None = None  # None asks only for the key
    name_pattern: str | None = None
    namespace_pattern: str | None = None
    kinds: Sequence[str] | None = None  # None is PyTorchJob


@dataclass
class TuningConfig:
    """A rule's `tuning_config`. Where a hook is None, the job's annotation does its work."""

    job_converter: Hook | None = None
    value_extractor: Hook | None = None
    n_trials: int | None = None
    output_dir: str | os.PathLike[str] = "outputs"
    sampler: BaseSampler | str | None = None
    maximize: bool | None = None
    default_params: dict[str, Any] | None = None
    default_custom_patches: dict[str, Any] | None = None
    wait_resources: bool = False
    submit_namespace: str | None = None
    _: KW_ONLY
    allow_paths: Sequence[str] = ()
    auto: bool = False
    trust_jobs: bool = False
    variables: Sequence[Any] = ()
    objective: dict[str, Any] | None = None
    constraints: Sequence[str] | None = None
    program: str | None = None
    custom_patches: dict[str, Any] | None = None
    budget: str | float | None = None
    parallel: int | None = None
    baseline: bool | None = None
    early_stop: bool | None = None
    confirm: int | None = None
    min_window: str | float | None = None
    seed: int | None = None
    timeout_per_trial: str | float | None = None
    start_timeout: str | float | None = None
    priority_class: str | None = None
    scratch: Sequence[str] | None = None
    writable: Sequence[str] | None = None
    cheapest: bool | None = None
    max_slowdown: str | float | None = None
    prices: dict[str, float] | None = None
    probe: bool | None = None
    history: bool = False  # a script counts on its `n_trials`
    reuse: str | float | None = None
    allow: Sequence[str] | None = None
    guards: Sequence[str] | None = None
    allow_writes: Sequence[str] | None = None

    def __post_init__(self) -> None:
        # Naming the defaults must not lift the limits on what an annotation may do.
        if self.job_converter is annotation_job_converter:
            self.job_converter = None
        if self.value_extractor is annotation_value_extractor:
            self.value_extractor = None


@dataclass
class TuningRule:
    job_filter: JobFilter
    tuning_config: TuningConfig


def rule_from_file(rule: Rule) -> TuningRule:
    said = rule.tuning_config
    config = {key: getattr(said, key) for key in said.model_fields_set}
    if "objective" in config:
        config["objective"] = said.objective.model_dump(exclude_none=True)
    return TuningRule(JobFilter(**rule.job_filter.model_dump(exclude_unset=True)), TuningConfig(**config))


def rule_as_data(rule: TuningRule) -> dict[str, Any]:
    """What a file would say, so without the hooks and an Optuna sampler."""
    config = rule.tuning_config
    said = {key: value for key in RuleSettings.model_fields if (value := getattr(config, key)) is not None}
    said["output_dir"] = os.path.abspath(os.path.expanduser(config.output_dir or "outputs"))
    if isinstance(config.sampler, BaseSampler):
        del said["sampler"]
    return {
        "job_filter": {field.name: getattr(rule.job_filter, field.name) for field in fields(JobFilter)},
        "tuning_config": (SEARCH_ONLY if config.job_converter else {}) | said,
    }
