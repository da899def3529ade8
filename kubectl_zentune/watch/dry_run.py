"""A dry run: which rule takes which job, with nothing created and nothing stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kubectl_zentune.config.knobs import format_knob
from kubectl_zentune.kube.cluster import Cluster
from kubectl_zentune.kube.objects import created_at
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.process.time_limit import time_limit
from kubectl_zentune.watch.context import WatchScope
from kubectl_zentune.watch.judge import JUDGING_SECONDS
from kubectl_zentune.watch.outcome import instead_of_study
from kubectl_zentune.watch.rules import eligibility
from kubectl_zentune.watch.rules.rules import RuleSet, WatchRule
from kubectl_zentune.watch.state import WatchState, peek_state
from kubectl_zentune.watch.study_thread import inputs_of, prepare


@dataclass(frozen=True)
class Prospect:
    job: str
    kind: str
    rule: int | None
    action: str  # tune, reuse, older, wait, skip, done or ignore
    message: str


def preview(cluster: Cluster, rule_set: RuleSet, home: Path, scope: WatchScope) -> Iterator[Prospect]:
    resources, _ = eligibility.served_kinds(cluster, rule_set, scope.namespace)
    with peek_state(home) as state:
        for resource in resources:
            for job in cluster.list(resource, scope.namespace):
                label = "{namespace}/{name}".format(**job["metadata"])
                rule = eligibility.rule_for(job, rule_set)
                if rule:
                    action, message = _action(job, rule, cluster, home, scope, state)
                elif rule_set.first_match(job):
                    action, message = "ignore", "It is a trial, or is being deleted."
                else:
                    action, message = "ignore", "No rule matches."
                yield Prospect(label, resource.kind, rule.number if rule else None, action, message)


def _action(
    job: Manifest, rule: WatchRule, cluster: Cluster, home: Path, scope: WatchScope, state: WatchState
) -> tuple[str, str]:
    record = state.get(job["metadata"]["uid"])
    if record and record.status in ("finished", "failed"):
        return "done", record.message
    if record and record.status == "running":
        return "tune", f"The study {Path(record.study).name} goes on."
    try:
        with time_limit(JUDGING_SECONDS):
            accepted = eligibility.judge(job, rule, cluster)
            if accepted == "suspended":
                return "wait", "The job is suspended."
            planned = prepare(accepted, home, inputs_of(rule, cluster))
        seconds, plan = rule.settings.reuse, planned.facts.plan
        instead = instead_of_study(planned.folder, planned.facts, seconds) if seconds else None
    except Exception as error:
        if eligibility.may_pass(error):
            raise
        return "skip", eligibility.explain(error)
    since = state.first_start
    is_new = record.status != "older" if record else since is not None and created_at(job) >= since
    study = " ".join([*map(format_knob, plan.knobs), f"--n-trials {plan.trial_limit}"])
    if planned.facts.earlier:
        study += f", starting from {', '.join(earlier.name for earlier in planned.facts.earlier)}"
    action = "tune"
    if instead:
        action, study = "reuse" if instead.reused else "wait", instead.message
    return (action, study) if is_new or scope.existing else ("older", f"With --existing: {study}")
