"""`PyTorchJobTuningScheduler`: `watch` over all namespaces, driven from a script."""

from __future__ import annotations

import logging
import os
import signal
import threading
import time
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Any, Self

from optuna.samplers import BaseSampler

from kubectl_zentune.api.hooks import Hook, adapt_hooks
from kubectl_zentune.api.logging import logger, show_progress_by_default
from kubectl_zentune.config.loading import KeyPath, load_file, validate
from kubectl_zentune.config.rules import Rules, RuleSettings
from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.pods import ConnectionOptions
from kubectl_zentune.tuning.folders import state_folder
from kubectl_zentune.tuning.signals import catching_signals
from kubectl_zentune.watch.roster import Scope
from kubectl_zentune.watch.rulebook import Rulebook
from kubectl_zentune.watch.scheduler import Scheduler
from kubectl_zentune.watch.status import Listener

# As under PyTorchJobTuner: a job may not run at all until the script's converter has had its say.
_WITH_A_CONVERTER = {"baseline": False, "confirm": 0, "early_stop": False}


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


@dataclass
class TuningRule:
    job_filter: JobFilter
    tuning_config: TuningConfig


class PyTorchJobTuningScheduler:
    """Tunes each new job in the cluster by the first rule that matches it.

    Its state is kept in the first rule's `output_dir`, so that the next run goes on from there.
    """

    def __init__(
        self,
        tuning_rules: Sequence[TuningRule],
        max_concurrent_tuning: int | None = None,
        max_concurrent_tuning_per_namespace: int | None = None,
        polling_interval: float = 60,
        timeout_per_trial: float = 1209600,
    ) -> None:
        self.tuning_rules = tuning_rules
        self.max_concurrent_tuning = max_concurrent_tuning
        self.max_concurrent_tuning_per_namespace = max_concurrent_tuning_per_namespace
        self.polling_interval = polling_interval
        self.timeout_per_trial = timeout_per_trial
        self._rulebook()  # so that a fault shows at the line that made it
        self._launched = time.time()
        self._is_shut = False
        self._active: tuple[Scheduler, threading.Thread, threading.Event] | None = None

    @classmethod
    def from_yaml(cls, config_path: str | os.PathLike[str]) -> Self:
        path = Path(config_path)
        path.stat()  # scripts catch FileNotFoundError
        given, rules = load_file(Rules, path), []
        for rule in given.tuning_rules:
            said = rule.tuning_config
            config = {key: getattr(said, key) for key in said.model_fields_set}
            if "objective" in config:
                config["objective"] = said.objective.model_dump(exclude_none=True)
            job_filter = JobFilter(**rule.job_filter.model_dump(exclude_unset=True))
            rules.append(TuningRule(job_filter, TuningConfig(**config)))
        return cls(rules, **given.scheduler.model_dump())

    def run(self) -> None:
        """Blocks until `shutdown` or a signal. The first lets trials finish; the second deletes them."""
        show_progress_by_default()
        book, cluster = self._rulebook(), connect(ConnectionOptions())
        home = state_folder(book.rules[0].settings.output_dir)
        scheduler = Scheduler(cluster, book, home, Scope(None), _LoggingListener(), self._launched)
        finished = threading.Event()
        self._active = (scheduler, threading.current_thread(), finished)
        try:
            if self._is_shut:
                return
            with catching_signals(scheduler.pause, scheduler.interrupt) as caught:
                counts = scheduler.run().document()["counts"]
        finally:
            cluster.close()
            finished.set()
        logger.info(
            "Jobs: %(finished)d tuned, %(failed)d failed, %(skipped)d skipped, %(left)d left.", counts
        )
        if caught and signal.getsignal(caught[0]) is not signal.default_int_handler:
            signal.raise_signal(caught[0])  # now the script's own handler has its turn

    def shutdown(self) -> None:
        """Take no more jobs, and wait until the running studies have finished."""
        self._is_shut = True
        if self._active:
            scheduler, thread, finished = self._active
            scheduler.drain()
            if thread is not threading.current_thread():
                finished.wait()

    def _rulebook(self) -> Rulebook:
        if not all(isinstance(rule, TuningRule) for rule in self.tuning_rules or ()):
            raise InputError(
                "tuning_rules must be a list of TuningRule.", "Use TuningRule(JobFilter(), TuningConfig())."
            )
        limits = (
            "max_concurrent_tuning",
            "max_concurrent_tuning_per_namespace",
            "polling_interval",
            "timeout_per_trial",
        )
        data = {
            "scheduler": {key: getattr(self, key) for key in limits},
            "tuning_rules": list(map(_as_data, self.tuning_rules or ())),
        }
        book = Rulebook.of(validate(Rules, data, _place))
        rules = []
        for rule, config in zip(book.rules, (rule.tuning_config for rule in self.tuning_rules), strict=True):
            hooks = adapt_hooks(config.job_converter, config.value_extractor, logger.warning)
            sampler = config.sampler if isinstance(config.sampler, BaseSampler) else None
            rules.append(replace(rule, hooks=hooks, sampler=sampler))
        return replace(book, rules=tuple(rules))


def _as_data(rule: TuningRule) -> dict[str, Any]:
    config = rule.tuning_config
    said = {key: value for key in RuleSettings.model_fields if (value := getattr(config, key)) is not None}
    said["output_dir"] = os.path.abspath(os.path.expanduser(config.output_dir or "outputs"))
    if isinstance(config.sampler, BaseSampler):
        del said["sampler"]
    return {
        "job_filter": {field.name: getattr(rule.job_filter, field.name) for field in fields(JobFilter)},
        "tuning_config": (_WITH_A_CONVERTER if config.job_converter else {}) | said,
    }


def _place(path: KeyPath) -> str:
    text = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return text.removeprefix(".scheduler").lstrip(".")


class _LoggingListener(Listener):
    def event(self, word: str, job: str, text: str) -> None:
        level = logging.WARNING if word in ("warning", "skipped", "failed") else logging.INFO
        logger.log(level, "%s: %s", f"{word} {job}".strip(), text)
