"""`PyTorchJobTuningScheduler`: `watch` over all namespaces, driven from a script."""

import os
import signal
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from optuna.samplers import BaseSampler

from kubectl_zentune.api.hooks import adapt_hooks
from kubectl_zentune.api.logging import LoggingListener, logger, show_progress_by_default
from kubectl_zentune.api.rules import TuningRule, rule_as_data, rule_from_file
from kubectl_zentune.config.loading import format_path, load_file, validate
from kubectl_zentune.config.rules import Rules, SchedulerSettings
from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.storage.folders import state_folder
from kubectl_zentune.study.signals import catching_signals
from kubectl_zentune.watch.context import WatchScope
from kubectl_zentune.watch.rules.rules import RuleSet
from kubectl_zentune.watch.watcher import Scheduler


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
        given = load_file(Rules, path)
        return cls(list(map(rule_from_file, given.tuning_rules)), **given.scheduler.model_dump())

    def run(self) -> None:
        """Blocks until `shutdown` or a signal. The first lets trials finish; the second deletes them."""
        show_progress_by_default()
        book, cluster = self._rulebook(), connect(ConnectionOptions())
        home = state_folder(book.rules[0].settings.output_dir)
        scheduler = Scheduler(cluster, book, home, WatchScope(None), LoggingListener(), self._launched)
        finished = threading.Event()
        self._active = (scheduler, threading.current_thread(), finished)
        try:
            if self._is_shut:
                return
            with catching_signals(scheduler.pause, scheduler.interrupt) as caught:
                summary = scheduler.run()
        finally:
            cluster.close()
            finished.set()
        logger.info("%s", summary.headline())
        if summary.fault:
            raise summary.fault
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

    def _rulebook(self) -> RuleSet:
        if not all(isinstance(rule, TuningRule) for rule in self.tuning_rules or ()):
            raise InputError(
                "tuning_rules must be a list of TuningRule.", "Use TuningRule(JobFilter(), TuningConfig())."
            )
        data = {
            "scheduler": {key: getattr(self, key) for key in SchedulerSettings.model_fields},
            "tuning_rules": list(map(rule_as_data, self.tuning_rules or ())),
        }
        book = RuleSet.of(validate(Rules, data, lambda path: format_path(path).removeprefix("scheduler.")))
        rules = []
        for rule, config in zip(book.rules, (rule.tuning_config for rule in self.tuning_rules), strict=True):
            hooks = adapt_hooks(config.job_converter, config.value_extractor, logger.warning)
            sampler = config.sampler if isinstance(config.sampler, BaseSampler) else None
            rules.append(replace(rule, hooks=hooks, sampler=sampler))
        return replace(book, rules=tuple(rules))
