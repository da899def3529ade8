"""`PyTorchJobTuner`: the study loop, driven from a script."""

import dataclasses
import os
import signal
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from optuna.samplers import BaseSampler

from kubectl_zentune.api.hooks import SEARCH_ONLY, Hook, adapt_hooks
from kubectl_zentune.api.logging import LoggingObserver, logger, show_progress_by_default
from kubectl_zentune.config.loading import validate
from kubectl_zentune.config.schema import Settings
from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.lookup.live_job import fetch_workload, read_logs
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.objective import Direction, Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage.folders import DATABASE
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.storage.store import StudyStore
from kubectl_zentune.study import lifecycle, phases
from kubectl_zentune.study.request import Inputs, Request, record_for
from kubectl_zentune.study.signals import catching_signals
from kubectl_zentune.workloads.kinds import kind_named


class PyTorchJobTuner:
    """Tunes a live PyTorchJob with the caller's own hooks. A study that already exists is resumed."""

    def __init__(
        self,
        job_name: str,
        get_namespace: str | None = None,
        submit_namespace: str | None = None,
        output_dir: str | os.PathLike[str] = "outputs",
        study_name: str | None = None,
        db_path: str | os.PathLike[str] | None = None,
        sampler: BaseSampler | None = None,
        maximize: bool = False,
        timeout_per_trial: float = 86400,
        wait_resources: bool = False,
        polling_interval: float = 60,
        *,
        writable: Sequence[str] = (),
        scratch: Sequence[str] = (),
        allow_writes: Sequence[str] = (),
    ) -> None:
        show_progress_by_default()
        if db_path is not None and not Path(db_path).is_file():
            raise FileNotFoundError(f"There is no study at {db_path}. Leave db_path out to start a new one.")
        self._cluster = connect(ConnectionOptions())
        self._sampler = sampler
        self.job_name = job_name
        self.get_namespace = get_namespace or self._cluster.namespace
        self.submit_namespace = submit_namespace or self._cluster.namespace
        self.timeout_per_trial = timeout_per_trial
        self.wait_resources = wait_resources
        self.polling_interval = polling_interval  # scripts may read it; nothing is polled
        self._protection = {"writable": writable, "scratch": scratch, "allow_writes": allow_writes}
        self._source = fetch_workload(self._cluster, job_name, self.get_namespace, kind_named("pytorchjob"))
        self._source.validate()

        direction: Direction = "maximize" if maximize else "minimize"
        plan = Plan(objective=Objective("value", direction, source="hook"), open_ended=True, **SEARCH_ONLY)
        settings = self._settings(output_dir=os.fspath(output_dir or "outputs"))
        request = Request(self._source, settings, study=study_name, allow_repeats=True)
        # The hooks come only with `optimize`, but a script may look at `self.study` before that.
        folder, self._facts = record_for(request, Inputs(self._cluster), plan)
        self._database = Path(db_path).absolute() if db_path is not None else folder / DATABASE
        self.is_load_study = self._database.exists()
        opened = self._reopen() if self.is_load_study else lifecycle.create(folder, self._facts)
        with opened as store:
            self.study = store.study
        self.study_name = store.name
        self.study_dir = str(store.folder)
        self.maximize = store.direction == "maximize"
        if sampler is not None:
            self.study.sampler = sampler
        if self.maximize != maximize:
            logger.warning("The stored study has maximize=%s, and keeps it.", self.maximize)

    def _settings(self, **more: Any) -> Settings:
        named = ("submit_namespace", "timeout_per_trial", "wait_resources")
        given = {name: getattr(self, name) for name in named} | self._protection | more
        return validate(Settings, given, lambda path: str(path[0]))

    def _reopen(self) -> AbstractContextManager[StudyStore]:
        return lifecycle.reopen(self._database, self._facts)

    def optimize(
        self,
        job_converter: Hook,
        value_extractor: Hook,
        n_trials: int = 10,
        default_params: dict[str, Any] | None = None,
    ) -> tuple[float | None, dict[str, Any]]:
        """Run `n_trials` more trials. Returns the study's best value and its parameters, or `(None, {})`."""
        if job_converter is None or value_extractor is None:
            raise InputError("optimize() needs both a job_converter and a value_extractor.")
        observer = LoggingObserver()
        hooks = adapt_hooks(job_converter, value_extractor, observer.warning)
        with self._reopen() as store:
            store.facts = _with_more_trials(store, n_trials, default_params or {})
            inputs = Inputs(self._cluster, hooks, sampler=self._sampler)
            study = lifecycle.resume(store, self._settings(history=False), inputs)
            for warning in study.check():
                observer.warning(warning)
            with catching_signals(study.controls.interrupt) as caught:
                outcome = study.run(store, observer)
        if caught:  # the trials are deleted; now the script's own handler has its turn
            signal.raise_signal(caught[0])
        if outcome.fault:
            logger.error("%s", outcome.fault)
        if not any(trial.role == "search" and trial.state == "complete" for trial in store.history):
            last = next((trial for trial in reversed(store.history) if trial.state == "failed"), None)
            logger.error("No trial gave a value. %s", last.message if last else "")
            return None, {}
        return self.study.best_value, self.study.best_params

    def analyze(
        self,
        plot_contour: bool = True,
        plot_importances: bool = True,
        plot_history: bool = True,
        plot_timeline: bool = True,
    ) -> None:
        """Write `report.html` into the study's folder."""
        from kubectl_zentune.results.report.page import render_page, write_report

        wanted = {
            "contour": plot_contour, "importances": plot_importances, "history": plot_history,
            "timeline": plot_timeline,
        }  # fmt: skip
        store = StudyStore.open(self._database, self._facts)
        store.close()
        result = StudyResult.of(store)
        page = render_page(result, without={name for name, shown in wanted.items() if not shown})
        logger.info("The report is in %s", write_report(result, page))

    def get_logs(self) -> str:
        """The source job's log: Worker 0's, else the first pod's that has one."""
        logs = sorted(read_logs(self._cluster, self._source), key=lambda log: log[0] != "worker-0")
        return next(filter(None, (b"".join(chunks) for _, chunks in logs)), b"").decode(errors="replace")


def _with_more_trials(store: StudyStore, count: int, default_params: dict[str, Any]) -> StudyRecord:
    """A script may also go on with a study that `tune` began, which had limits and a source of its own."""
    objective = store.facts.plan.objective or Objective("value", store.direction)
    plan = dataclasses.replace(
        store.facts.plan,
        objective=dataclasses.replace(objective, source="hook"),
        n_trials=phases.searched(store.history) + count,
        default_params={} if store.history else default_params,
        budget=None,
        probe=False,
        open_ended=True,
        allow_repeats=True,
        **SEARCH_ONLY,
    )
    return dataclasses.replace(store.facts, plan=plan)
