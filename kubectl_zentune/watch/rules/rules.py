"""The rules as `watch` applies them, from a file or from Python, and what one makes of a job's annotation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from optuna.samplers import BaseSampler

from kubectl_zentune.config.loading import load_file
from kubectl_zentune.config.rules import (
    MOST_TRIALS_OF_AN_ANNOTATION,
    MOST_TRIALS_WITHOUT_RULES,
    Filter,
    Rules,
    RuleSettings,
    SchedulerSettings,
    rules_without_a_file,
)
from kubectl_zentune.config.schema import ObjectiveSettings, Settings
from kubectl_zentune.measurement.objectives import named_objective
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.planning.hooks import Hooks

DEFAULT_TRIALS = 10


@dataclass(frozen=True)
class WatchRule:
    number: int  # from 1
    filter: Filter
    settings: RuleSettings
    hooks: Hooks | None = None
    sampler: BaseSampler | None = None
    most_trials: int = MOST_TRIALS_OF_AN_ANNOTATION  # where the rule has no n_trials
    whole_run_timeout: float | None = None  # where none is given, and trials run to their end

    @property
    def converts(self) -> bool:
        return bool(self.hooks and self.hooks.convert)

    def own_part(self, annotation: Settings) -> Settings:
        """What counts of an annotation. A job_converter stands in for its variables and patches."""
        unused = {"variables": (), "constraints": None, "custom_patches": None}
        return annotation.model_copy(update=unused) if self.converts else annotation

    def over(self, annotation: Settings) -> tuple[Settings, list[str]]:
        """The study's settings, and a warning for each wish of the annotation that is overruled."""
        rule, warnings = self.settings, []
        merged = Settings(custom_patches=rule.default_custom_patches).under(annotation).under(rule)
        # A number makes a search go on to it, and presets should end once nothing is left to gain.
        asked = merged.n_trials or (DEFAULT_TRIALS if merged.variables or self.converts else None)
        n_trials = rule.n_trials or (asked and min(asked, self.most_trials))
        if annotation.n_trials not in (None, n_trials):
            why = f"rule {self.number}" if rule.n_trials else "the limit for annotations"
            warnings.append(
                f"The annotation asks for n_trials: {annotation.n_trials}; {why} makes it {n_trials}."
            )
        objective = merged.objective
        timeout, has_extractor = merged.timeout_per_trial, bool(self.hooks and self.hooks.extract)
        if objective.name or objective.regex or has_extractor:  # else the baseline decides
            ruled = {True: "maximize", False: "minimize", None: None}[rule.maximize]
            objective = objective.model_copy(update={"direction": ruled or objective.direction or "minimize"})
            if has_extractor or not _ends_trials_early(objective):
                timeout = timeout or self.whole_run_timeout
        if annotation.objective.direction not in (None, objective.direction):
            warnings.append(
                f"The annotation asks to {annotation.objective.direction}; "
                f"rule {self.number} says to {objective.direction}."
            )
        waits = rule.wait_resources if annotation.wait_resources is None else annotation.wait_resources
        decided = {"n_trials": n_trials, "objective": objective, "wait_resources": waits}
        if rule.guards and annotation.guards:  # neither may lift the other's
            merged = merged.model_copy(update={"guards": (*annotation.guards, *rule.guards)})
        return merged.model_copy(update=decided | {"timeout_per_trial": timeout}), warnings


def _ends_trials_early(given: ObjectiveSettings) -> bool:
    objective = named_objective(given.name or "", given.direction or "minimize", given.selector, given.regex)
    return objective.reduce == "steady"


@dataclass(frozen=True)
class RuleSet:
    rules: tuple[WatchRule, ...]
    limits: SchedulerSettings

    @classmethod
    def of(cls, given: Rules) -> RuleSet:
        """Each rule gets the scheduler's time limit unless it has its own."""
        rules, timeout = [], given.scheduler.timeout_per_trial
        is_given = "timeout_per_trial" in given.scheduler.model_fields_set
        for number, rule in enumerate(given.tuning_rules, 1):
            settings = rule.tuning_config
            if is_given and not settings.timeout_per_trial:
                settings = settings.model_copy(update={"timeout_per_trial": timeout})
            rules.append(WatchRule(number, rule.job_filter, settings, whole_run_timeout=timeout))
        return cls(tuple(rules), given.scheduler)

    @classmethod
    def load(cls, path: Path | None) -> RuleSet:
        if path:
            return cls.of(load_file(Rules, path))
        rule_set = cls.of(rules_without_a_file())
        rule = replace(rule_set.rules[0], most_trials=MOST_TRIALS_WITHOUT_RULES, whole_run_timeout=86400)
        return replace(rule_set, rules=(rule,))

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(kind for rule in self.rules for kind in rule.filter.kinds))

    def first_match(self, job: Manifest) -> WatchRule | None:
        return next((rule for rule in self.rules if rule.filter.matches(job)), None)
