"""Where a job is no longer the one that a study measured, in what bears on its speed."""

from __future__ import annotations

from kubectl_zentune.capacity.amounts import format_amount, pod_amounts
from kubectl_zentune.model.jobs.manifests import container_named
from kubectl_zentune.model.masking import MASK, is_secret_name, masked
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.workloads.base import Workload

_MOST_NAMED = 12
_LONGEST_VALUE = 80


def changed_since(result: StudyResult, job: Workload) -> str | None:
    """A warning, if `job` has a value that neither the unchanged job nor the winner had."""
    program = result.facts.plan.program
    # A file that only one side could read is no difference.
    files = result.original.program_view(program).files.keys() & job.program_view(program).files.keys()
    before, tuned, now = (_traits(each, program, files) for each in (result.original, result.tuned(), job))
    changes = [
        f"{name} is {_shown(name, now.get(name))}, and was {_shown(name, before.get(name))}"
        for name in before | now
        if now.get(name) not in (before.get(name), tuned.get(name))
    ]
    if not changes:
        return None
    more = [f"and {len(changes) - _MOST_NAMED} more"] if len(changes) > _MOST_NAMED else []
    listed = "".join(f"\n  {change}" for change in [*changes[:_MOST_NAMED], *more])
    return (
        f"This job differs from the one that was measured, so the gain may not hold. Tune it again.{listed}"
    )


def _traits(job: Workload, program: str | None, files: set[str]) -> dict[str, str]:
    traits = {}
    for pods in job.clone().pod_sets():
        traits[f"{pods.name}: replicas"] = str(pods.replicas)
        if pods.container:
            traits[f"{pods.name}: image"] = str(container_named(pods.pod, pods.container).get("image"))
        for side in ("requests", "limits"):
            amounts = pod_amounts(pods.pod, side).items()
            traits |= {f"{pods.name}: {side}.{name}": format_amount(name, amount) for name, amount in amounts}
        for label, value in (pods.pod.get("nodeSelector") or {}).items():
            traits[f"{pods.name}: nodeSelector.{label}"] = str(value)
    view, injected = job.program_view(program), job.controller_env()
    settings = {"the program": view.name, "nproc": str(view.nproc or "auto"), **view.args}
    settings |= {f"--{name}": value for name, value in view.flags.items()}
    settings |= {f"${name}": value for name, value in view.env.items() if name not in injected}
    for path in sorted(files):
        settings |= {f"{path}: {key}": value for key, value in view.files[path].items()}
    return traits | {name: "set at run time" if value is None else value for name, value in settings.items()}


def _shown(name: str, value: str | None) -> str:
    if value is None:
        return "not set"
    return MASK if is_secret_name(name) else masked(value)[:_LONGEST_VALUE] or "set"
