"""From a point to a trial's manifest: clone, patches, knobs, the user's hook, then identity and safety."""

import json
import math
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from kubectl_zentune.backends.base import TrialRun
from kubectl_zentune.capacity import gpus
from kubectl_zentune.isolation.volumes import Mounts, copy_folders, overlaid_folders
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.knobs.probe_settings import probe_settings
from kubectl_zentune.knobs.resources import requested
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.expressions import metrics_of
from kubectl_zentune.model.jobs.manifests import container_named, dig
from kubectl_zentune.model.jobs.pods import INSTANCE_TYPE
from kubectl_zentune.model.jobs.trial import TrialIdentity
from kubectl_zentune.model.knob import Params, settings_for
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.trial import Order, TrialRecord
from kubectl_zentune.model.units import quantity
from kubectl_zentune.planning.cost import requested_by
from kubectl_zentune.planning.patches import patched_clone
from kubectl_zentune.pods.edits import TrainingPod
from kubectl_zentune.pods.probe import add_probe
from kubectl_zentune.storage.folders import CONVERTED_FILE, trial_folder
from kubectl_zentune.storage.record import StudyRecord
from kubectl_zentune.storage.store import storage_errors
from kubectl_zentune.study.trials.retries import carries_probe
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.trials import as_trial, trial_name

_LEAST_START_SECONDS = 45.0  # for a pod whose image is on its node
_ABOVE_THE_PEAK = 1.25  # the allocator's own waste, and the tenth that a winner must keep spare
_LONGEST_DEADLINE = 2**31 - 1  # the API refuses more
_WITHOUT_FENCE = (
    "So nothing would hold back trials' writes over the network. To accept that, pass --allow-writes '*'."
)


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

    def name(self, number: int, attempt: int = 0) -> str:
        return trial_name(self.base, self._study, self._facts.study_id, number, attempt)

    def unchanged(self, number: int) -> Workload:
        """A trial of the job as it is, for checks that need no point."""
        return self.finished(self.base, TrialRecord(number, Order("baseline")))

    def job_of(self, record: TrialRecord, folder: Path) -> Workload:
        """`folder` is the study's. In an open-ended plan, the job is the one stored for its point."""
        job = self.tuned(record.params)
        if not self._plan.open_ended or record.is_unchanged_job:
            return job
        origin = record.number if record.order.repeats is None else record.order.repeats
        with storage_errors(folder):
            stored = (trial_folder(folder, origin) / CONVERTED_FILE).read_text()
        return job.with_manifest(json.loads(stored))  # `job` has its files

    def run_of(self, record: TrialRecord, folder: Path, deadline: int) -> tuple[TrialRecord, TrialRun]:
        """What the backend is given, and the record with the job's name and size."""
        plan, job = self._plan, self.job_of(record, folder)
        trial = self.finished(job, record, deadline)
        probe = self._probe_settings(record, job, trial)
        logs = trial_folder(folder, record.number)
        run = TrialRun(trial, logs, plan.objective, probe=probe, guarded=metrics_of(plan.guards))
        return replace(record, job=trial.name, order=self._with_resources(record.order, job)), run

    def _with_resources(self, order: Order, job: Workload) -> Order:
        """A limit is that of the largest training container, and there is none if one has none."""
        sets = [each for each in job.computing_sets() if each.replicas]
        asked = [container_named(each.pod, each.container).get("resources") for each in sets]
        limits = [quantity(dig(each, "limits", "memory")) for each in asked]
        if self._plan.cheapest:  # a pod that uses more than it requests is the first to be evicted
            limits = [limit or requested(each, "memory") for limit, each in zip(limits, asked, strict=True)]
        cores = [quantity(dig(each, "limits", "cpu")) or 0 for each in asked]
        return replace(
            order,
            cpu_limit=float(max(cores)) if cores and all(cores) else None,
            requested=requested_by(job),
            cpu_request=float(max((requested(each, "cpu") for each in asked), default=0)) or None,
            memory_limit=int(max(filter(None, limits))) if limits and all(limits) else None,
        )

    def finished(self, job: Workload, record: TrialRecord, deadline: int | None = None) -> Workload:
        texts = {knob.name: knob.space.text for knob in self._plan.knobs}
        label = ",".join(f"{name}={texts.get(name, str)(value)}" for name, value in record.params.items())
        identity = TrialIdentity(
            name=record.job or self.name(record.number, record.attempt),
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
        if self._facts.written:
            copy = partial(copy_folders, written=self._facts.written, may_add_containers=trial.owns_templates)
            with suppress(InputError):  # the write then fails as before, with its advice
                trial = trial.with_training_pods(copy)
        settings = self._probe_settings(record, job, trial)
        if settings is None:
            return trial
        # After the safety edits, which need not see through its wrapper. It shares nothing with other pods.
        try:
            return trial.with_training_pods(
                lambda pod: add_probe(pod, settings | self._gpu_share(pod, record))
            )
        except InputError as error:
            raise CannotCarryProbe(error.message, _WITHOUT_FENCE) from error

    def _gpu_share(self, pod: TrainingPod, record: TrialRecord) -> dict[str, object]:
        """A trial that took more of a shared GPU's memory would make its neighbours run out."""
        share, peak = gpus.share_of(pod.template), self._facts.gpu_peak
        nodes = self._facts.node_kinds.get(pod.name.lower(), {})
        is_sliced = gpus.is_time_sliced(pod.template["spec"], nodes)
        if not share and is_sliced and peak and not record.is_unchanged_job:
            share = {"bytes": _ABOVE_THE_PEAK * peak}
        return {"gpu_share": share} if share else {}

    def _on_baselines_nodes(self, trial: Workload, record: TrialRecord) -> Workload:
        """Runs on other hardware do not compare. A queue picks the nodes itself, and might not pick these."""
        kinds = self._facts.node_kinds
        if not kinds or record.is_first_baseline or trial.queue() or self._plan.open_ended:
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

    def _probe_settings(
        self, record: TrialRecord, job: Workload, trial: Workload
    ) -> dict[str, object] | None:
        """None if the trial carries nothing of it. The fence stays where the rest is left out."""
        protection = self._plan.protection
        fence = (
            {"fence": {"trial": trial.name, "allow": protection.allow_writes}} if protection.has_fence else {}
        )
        if not carries_probe(self._plan, record):
            # On this machine, only the probe keeps Python off the user's files. A fallback leaves that on.
            keeps_files = self._plan.probe and self._facts.site.backend == "local"
            return {"meters": False, **fence} if fence or keeps_files else None
        facts = self._facts
        baseline = None if record.is_first_baseline else facts.inspection
        settings = probe_settings(self._plan, record.params, baseline, record.order.goal.bring_forward_at)
        files = {"files": overlaid_folders(_mounts(job), _mounts(trial)), "hidden": facts.hidden}
        return settings | fence | {key: value for key, value in files.items() if value}


def _mounts(job: Workload) -> list[Mounts]:
    sets = [each for each in job.pod_sets() if each.container]
    return [Mounts.of(each.pod, container_named(each.pod, each.container)) for each in sets]


def cluster_deadline(plan: Plan, spent: float = 0.0, longest_start: float = 0.0) -> int:
    """Seconds after which the cluster ends a trial that no process follows: its own time, and time to start.

    The cluster's clock also counts an image pull and init containers. Allowing the whole start timeout for
    them would let a trial of seconds stay for half an hour, so the allowance follows the starts seen so far.
    """
    run = min(plan.timeout_per_trial, max((plan.budget or math.inf) - spent, 0.0))
    start = min(plan.start_timeout, max(_LEAST_START_SECONDS, run, 2 * longest_start))
    return math.ceil(min(run + start, _LONGEST_DEADLINE))
