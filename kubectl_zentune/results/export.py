"""What `export` may write: a sound winner that fits the file, or values that the user names."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from kubectl_zentune.capacity.amounts import format_amount, pod_amounts
from kubectl_zentune.knobs.kinds import KNOB_KINDS
from kubectl_zentune.lookup.given_files import place_of
from kubectl_zentune.lookup.references import resolve_references
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.jobs.manifests import dig
from kubectl_zentune.model.jobs.pods import Manifest
from kubectl_zentune.model.knob import Knob, Setting
from kubectl_zentune.model.masking import MASK, is_secret_name, masked
from kubectl_zentune.pods.config_maps import edits_between
from kubectl_zentune.pods.references import config_map_references
from kubectl_zentune.results.code_changes import code_changes, with_code
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.results.user_files import UserFiles, is_same_job
from kubectl_zentune.storage.folders import study_folders
from kubectl_zentune.workloads.base import Workload
from kubectl_zentune.workloads.kinds import jobs_among

_MOST_NAMED = 12
_LONGEST_VALUE = 80


def newest_study_of(files: UserFiles, home: Path) -> Path | None:
    jobs = jobs_among(files.documents)
    for folder in study_folders(home) if jobs else ():
        with suppress(ZentuneError):  # a damaged study is no reason to miss an older one
            source = StudyResult.read(folder).facts.source.workload()
            if any(is_same_job(job, source) for job in jobs):
                return folder
    return None


def check_winner(result: StudyResult, force: bool) -> str | None:
    """Refuses a study without a sound winner. Returns the warning for one that `force` lets through."""
    name, verdict = result.name, result.verdict
    see_study = f"See: kubectl zentune show {name}"
    if verdict.name == "failed":
        raise InputError(f"The study '{name}' has no winner: no trial gave a value.", see_study)
    if verdict.name != "unconfirmed":
        return None
    if not verdict.params and result.facts.verdict:
        raise InputError(f"The study '{name}' has no winner. {verdict.note}", see_study)
    if not verdict.params:
        raise InputError(
            f"The study '{name}' has not finished, and has no winner yet.",
            f"Unless it is running, go on with: kubectl zentune tune --resume {name}",
        )
    doubt = f"The winner of '{name}' is not confirmed, so it may be no better than the job as it is."
    if not force:
        hint = f"Use it anyway with --force, or see what is missing: kubectl zentune show {name}"
        raise InputError(doubt, hint)
    return doubt


def own_job(files: UserFiles, result: StudyResult | None, target: str | None = None) -> Workload | None:
    """The job in the files. They may also be only config files and ConfigMaps of the study's job."""
    if result and not files.has_job:
        job, program = result.original, result.facts.plan.program
        used = {(each.resource.kind, each.name) for each in job.needed_objects()}
        given = {(each.get("kind"), dig(each, "metadata", "name")) for each in files.documents}
        if used & given or any(name in result.scripts or place_of(job, name, program) for name in files.bare):
            return None
    return files.job_like(result.original) if result else files.job(target)


def check_fits(result: StudyResult, job: Workload | None, source_name: str, force: bool) -> None:
    if result.facts.plan.open_ended:
        raise InputError(
            f"The study '{result.name}' was made with hooks, so its values have no place in a file.",
            "Leave -f out to print the tuned job, or name the values: export -f FILE --env NAME=VALUE",
        )
    source = result.facts.source.workload()
    if job and not force and not is_same_job(job, source):
        raise InputError(
            f"{source_name} holds {_title(job)}, but '{result.name}' tuned {_title(source)}.",
            "Name the right study, or pass --force to use these values anyway.",
        )


def check_no_other_job_changes(files: UserFiles, before: Workload, after: Workload) -> None:
    """A ConfigMap that anything else in the files reads would change for that too."""
    edited = {edit.source.name for edit in edits_between(before.references, after.references)}
    namespace, own = before.metadata.get("namespace"), (before.resource.kind, before.name)
    for document in files.documents:
        metadata = dig(document, "metadata") or {}
        title = (document.get("kind"), metadata.get("name") or str(metadata.get("generateName")).rstrip("-"))
        if title == own or len({namespace, metadata.get("namespace")} - {None}) > 1:
            continue
        for each in config_map_references(_pods_in(document.get("spec"))):
            if each.name in edited and document not in before.references:
                raise InputError(
                    f"A tuned value belongs in the ConfigMap '{each.name}', which "
                    f"{title[0]} '{title[1]}' uses too.",
                    "Give the tuned job a ConfigMap of its own, or pass --force to change it for both.",
                )


def _pods_in(value: object) -> Iterator[Manifest]:
    """The pod specs of an object of any kind."""
    if isinstance(value, dict) and isinstance(value.get("containers"), list):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _pods_in(item)


def _title(job: Workload) -> str:
    title = f"{job.resource.kind} '{job.name}'"
    namespace = job.metadata.get("namespace")
    return f"{title} in namespace '{namespace}'" if namespace else title


def job_to_edit(job: Workload, files: UserFiles, result: StudyResult | None) -> Workload:
    """The job with what it refers to, from the study and from the files."""
    known = result.facts.source.references if result else []
    return resolve_references(type(job)(job.manifest), [*known, *files.documents], None, None)


def with_winner(job: Workload, result: StudyResult, program: str | None) -> Workload:
    program = program or result.facts.plan.program
    measured = result.with_room_for_winner(result.original)
    settings = [
        replace(each, target=KNOB_KINDS[each.kind].pinned(measured, each.target, result.facts.plan.program))
        for each in result.settings_in(job)
    ]
    return result.with_room_for_winner(job).with_settings(settings, program)


def with_winners_code(
    job: Workload, result: StudyResult, program: str | None, force: bool
) -> tuple[Workload, list[str]]:
    """With the scripts that are at hand changed, and a sentence for each change that is left to the user."""
    changes = code_changes(result.settings_in(job), result.facts.inspection)
    job, left = with_code(job, changes, program)
    for change, reason in left.items():
        if reason and not force:
            raise InputError(
                f"{posixpath.basename(change.call.file)} cannot be changed, because {reason}.",
                f"Make the edit by hand: {'; '.join(map(str, left))}. --force exports the rest.",
            )
    return job, [
        f"Change the code{f', since {reason}' if reason else ', or give export the file with -f'}: {change}"
        for change, reason in left.items()
    ]


def only_value(knob: Knob) -> Setting:
    if KNOB_KINDS[knob.kind].is_set_by_probe:
        raise InputError(
            f"{knob.name} has no place in a file: only a trial's probe sets it.",
            "Write the value in your code, or export a study that has measured it.",
        )
    if knob.space.size == 1:
        return Setting(knob.kind, knob.target, knob.space.sample_values[0])
    if KNOB_KINDS[knob.kind].is_on_off:
        return Setting(knob.kind, knob.target, "true")
    raise InputError(f"'{knob.name}' has several values, and export writes one.", "Give one, or run tune.")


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
    warning = "This job differs from the one that was measured, so the gain may not hold. Tune it again."
    return warning + listed


def _traits(job: Workload, program: str | None, files: set[str]) -> dict[str, str]:
    traits = {}
    for pods in job.clone().pod_sets():
        traits[f"{pods.name}: replicas"] = str(pods.replicas)
        if pods.container:
            traits[f"{pods.name}: image"] = str(pods.trainer.get("image"))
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
