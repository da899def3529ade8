"""From a point to a trial's manifest: clone, patches, knobs, the user's hook, then identity and safety."""

from __future__ import annotations

import copy
import os

import optuna

from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.probe_settings import probe_settings
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.pods import INSTANCE_TYPE
from kubectl_zentune.model.jobs.trial import TrialIdentity
from kubectl_zentune.model.knob import settings_for
from kubectl_zentune.model.result import TrialRecord
from kubectl_zentune.model.space import Params
from kubectl_zentune.planning.hooks import Hooks
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.pods.probe import add_probe
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.study.trials.deadlines import cluster_deadline
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.trials import as_trial, trial_name


class CannotCarryProbe(InputError):
    """The job's pods cannot be given an annotation or a volume."""


class TrialBuilder:
    def __init__(self, study: str, facts: StudyRecord) -> None:
        self._study = study
        self._facts = facts
        self._plan = facts.plan
        self._source = facts.source.workload()
        self.base = patched_clone(self._source, self._plan.patches)

    def tuned(self, params: Params) -> Workload:
        return self.base.with_settings(settings_for(self._plan.knobs, params), self._plan.program)

    def converted(self, trial: optuna.Trial, params: Params, hooks: Hooks) -> Workload:
        """The job for a search trial. The hook may add parameters to `trial`."""
        job = self.tuned(params)
        if hooks.convert is None:
            return job
        manifest = copy.deepcopy(job.manifest)
        manifest.setdefault("metadata", {})["name"] = self._name(job, trial.number, 0)
        return job.with_manifest(hooks.convert(trial, manifest))

    def unchanged(self, number: int) -> Workload:
        """A trial of the job as it is, for checks that need no point."""
        return self.finished(self.base, TrialRecord(number, "baseline"))

    def finished(self, job: Workload, record: TrialRecord, deadline: int | None = None) -> Workload:
        texts = {knob.name: knob.space.text for knob in self._plan.knobs}
        label = ",".join(f"{name}={texts.get(name, str)(value)}" for name, value in record.params.items())
        identity = TrialIdentity(
            name=record.job or self._name(job, record.number, record.attempt),
            source=self._source.name,
            namespace=self._facts.site.namespace,
            study_id=self._facts.study_id,
            number=record.number,
            env={
                "ZENITH_TUNE_ENABLED": "1",
                "ZENITH_TUNE_TRIAL_ID": str(record.number),
                "ZENITH_TUNE_PARAMS_LABEL": label,
            },
            local_folder=os.getcwd() if self._facts.site.backend == "local" else None,
        )
        job.validate()
        trial = as_trial(job, identity, self._plan.protection, self._plan.program)
        if self._facts.site.backend == "local":  # no pods to carry the probe, and it ends with the plugin
            return trial
        trial = self._on_baselines_nodes(trial, record)
        trial = trial.with_deadline(deadline or cluster_deadline(self._plan)) or trial
        settings = self.probe_settings(record)
        if settings is None:
            return trial
        # After the safety edits, which need not see through its wrapper. It shares nothing with other pods.
        try:
            return trial.with_training_pods(lambda pod: add_probe(pod, settings))
        except InputError as error:
            raise CannotCarryProbe(error.message, "Pass --no-probe.") from error

    def _on_baselines_nodes(self, trial: Workload, record: TrialRecord) -> Workload:
        """Runs on other hardware do not compare. A queue picks the nodes itself, and might not pick these."""
        kinds = self._facts.node_kinds
        if not kinds or record.is_first_baseline or trial.queue() or self._facts.has_converter:
            return trial
        spec_knobs = [knob.target for knob in self._plan.knobs if KNOB_KINDS[knob.kind].changes_spec]
        if any(word in target for target in spec_knobs for word in ("nodeSelector", "nodeName", "affinity")):
            return trial

        def pin(pod: TrainingPod) -> None:
            labels = dict(kinds.get(pod.name.lower(), {}))
            if spec_knobs:
                labels.pop(INSTANCE_TYPE, None)  # a larger pod may not fit on it
            spec = pod.template["spec"]
            if labels and not spec.get("nodeName"):
                spec["nodeSelector"] = labels | (spec.get("nodeSelector") or {})

        try:
            return trial.with_training_pods(pin)
        except InputError:
            return trial

    def probe_settings(self, record: TrialRecord) -> dict[str, object] | None:
        """What the probe is told in this trial; None if the trial runs without it."""
        forward_at = record.long_run.bring_forward_at if record.long_run else None
        return probe_settings(self._plan, record.params, self._facts.inspection, forward_at)

    def _name(self, job: Workload, number: int, attempt: int) -> str:
        return trial_name(job, self._study, self._facts.study_id, number, attempt)
