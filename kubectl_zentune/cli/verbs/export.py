"""`export`: the winner, as a new job or written into the user's file."""

from __future__ import annotations

import difflib
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say, show_data, show_diff, warn
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Knob, Setting, settings_for
from kubectl_zentune.storage.folders import find_study, state_folder

if TYPE_CHECKING:
    from kubectl_zentune.results.job_file import JobFile
    from kubectl_zentune.results.result import StudyResult
    from kubectl_zentune.workloads.base import Workload


@click.command(
    "export",
    cls=options.KubectlCommand,
    short_help="Print the tuned job, or write the winner into your file.",
)
@click.argument("study", required=False)
@click.option(
    "-f", "--filename", "path", type=options.file_path, metavar="FILE", help="Your manifest; - is stdin."
)
@click.option("--in-place", is_flag=True, help="Write FILE, and print the diff.")
@click.option("--force", is_flag=True, help="Allow another job's file, or a winner that is not confirmed.")
@options.knob_options
@options.program_option
@options.output_dir_option
@options.output_option
@options.connection_options
def command(
    study: str | None,
    path: Path | None,
    in_place: bool,
    force: bool,
    knobs: tuple[Knob, ...],
    program: str | None,
    output_dir: str | None,
    output: str | None,
    connection: ConnectionOptions,
) -> None:
    """Print the tuned job. With -f, print FILE with no byte changed but the tuned values.

    STUDY defaults to the newest. Knob options with one value each may stand in for it.

    \b
    Examples:
      kubectl zentune export | kubectl create -f -
      kubectl zentune export job-training-3f9a2 -f job.yaml --in-place
      kubectl zentune export -f job.yaml --env OMP_NUM_THREADS=1
    """
    from kubectl_zentune.cli.job_source import completed, job_file
    from kubectl_zentune.lookup.references import resolve_references
    from kubectl_zentune.results.result import StudyResult

    if in_place and path in (None, options.STDIN):
        raise InputError("--in-place needs a file to write.", "Add -f FILE.")
    if knobs and (study or not path):
        raise InputError("Knob options stand in for a study, and edit a file.", "Give -f FILE and no STUDY.")
    findings = None if knobs else StudyResult.read(find_study(state_folder(output_dir), study))
    if path is None:
        assert findings
        _check_winner(findings, force)
        return show_data(findings.tuned().as_export(), output or "yaml")
    file = job_file(path)
    if findings:
        # The job comes first: advice to force a winner must not be given for another job's study.
        _check_fits(findings, file, force)
        _check_winner(findings, force)
    known = findings.facts.source.references if findings else []
    job = completed(resolve_references(file.job, [*known, *file.documents], None, None), connection)
    if findings:
        plan = findings.facts.plan
        edited = file.edited(job, settings_for(plan.knobs, findings.verdict.params), program or plan.program)
    else:
        edited = file.edited(job, [_only_value(knob) for knob in knobs], program)
    for caution in job.cautions():
        warn(caution)
    if in_place:
        return _write(path, file, edited, output)
    return show_data(edited.job.manifest, output) if output else click.echo(edited.data, nl=False)


def _only_value(knob: Knob) -> Setting:
    space = knob.space
    if knob.kind == "switch" and space.size != 1:
        return Setting(knob.kind, knob.target, "true")
    if space.size != 1:
        raise InputError(
            f"'{knob.name}' has several values, and export writes one.", "Give one, or run tune."
        )
    return Setting(knob.kind, knob.target, space.sample_values[0])


def _check_winner(findings: StudyResult, force: bool) -> None:
    name, verdict = findings.name, findings.verdict
    if verdict.name == "failed":
        raise InputError(
            f"The study '{name}' has no winner: no trial gave a value.", f"See: kubectl zentune show {name}"
        )
    if verdict.name == "unconfirmed" and not verdict.params and findings.facts.verdict:
        raise InputError(
            f"The study '{name}' has no winner. {verdict.note}", f"See: kubectl zentune show {name}"
        )
    if verdict.name == "unconfirmed" and not verdict.params:
        raise InputError(
            f"The study '{name}' has not finished, and has no winner yet.",
            f"Wait for it, or go on with: kubectl zentune tune --resume {name}",
        )
    if verdict.name == "unconfirmed":
        doubt = f"The winner of '{name}' is not confirmed, so it may be no better than the job as it is."
        if not force:
            raise InputError(
                doubt, f"Use it anyway with --force, or see what is missing: kubectl zentune show {name}"
            )
        warn(doubt)
    if not verdict.params:
        say(f"The study '{name}' found no gain, so nothing is changed.")


def _check_fits(findings: StudyResult, file: JobFile, force: bool) -> None:
    if findings.facts.has_converter:
        raise InputError(
            f"The study '{findings.name}' was made with hooks, so its values have no place in a file.",
            "Leave -f out to print the tuned job, or name the values: export -f FILE --env NAME=VALUE",
        )
    source = findings.facts.source.workload()
    if not force and not file.describes(source):
        raise InputError(
            f"{file.source} holds {_title(file.job)}, but '{findings.name}' tuned {_title(source)}.",
            "Name the right study, or pass --force to use these values anyway.",
        )


def _title(job: Workload) -> str:
    namespace = job.metadata.get("namespace")
    return f"{job.resource.kind} '{job.name}'" + (f" in namespace '{namespace}'" if namespace else "")


def _write(path: Path, before: JobFile, after: JobFile, output: str | None) -> None:
    from kubectl_zentune.results.job_file import replace_file

    changed = after.data != before.data
    if changed:
        replace_file(path, before.data, after.data)
    else:
        say(f"{path} is unchanged.")
    lines = difflib.unified_diff(
        before.text.splitlines(), after.text.splitlines(), str(path), str(path), lineterm=""
    )
    diff = "\n".join(lines)
    if output:
        show_data({"version": 1, "file": str(path), "changed": changed, "diff": diff}, output)
    else:
        show_diff(diff)
