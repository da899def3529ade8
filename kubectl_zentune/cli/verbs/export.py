"""`export`: the winner, as a new job or written into the user's file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say, show_data, show_diff, warn
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Knob
from kubectl_zentune.model.masking import masked, secrets_in
from kubectl_zentune.storage.folders import find_study, state_folder

if TYPE_CHECKING:
    from kubectl_zentune.model.jobs.pods import Manifest
    from kubectl_zentune.results.result import StudyResult
    from kubectl_zentune.results.user_files import UserFile
    from kubectl_zentune.workloads.base import Workload


@click.command(
    "export",
    cls=options.KubectlCommand,
    short_help="Print the tuned job, or write the winner into your file.",
)
@click.argument("study", required=False)
@click.option(
    "-f",
    "--filename",
    "paths",
    type=options.file_path,
    metavar="FILE",
    multiple=True,
    help="Your manifest, or a config file or script of the job; - is stdin.",
)
@click.option("--in-place", is_flag=True, help="Write each FILE, and print the diff.")
@click.option("--kustomize", is_flag=True, help="Print a kustomize Component with the tuned values.")
@click.option(
    "--force", is_flag=True, help="Allow another job's file, an unconfirmed winner, or code left unchanged."
)
@options.knob_options
@options.program_option
@options.output_dir_option
@options.output_option
@options.connection_options
def command(
    study: str | None,
    paths: tuple[Path, ...],
    in_place: bool,
    kustomize: bool,
    force: bool,
    knobs: tuple[Knob, ...],
    program: str | None,
    output_dir: str | None,
    output: str | None,
    connection: ConnectionOptions,
) -> None:
    """Print the tuned job. With -f, print FILE with no byte changed but the tuned values.

    STUDY defaults to the newest, of FILE's job if it has any. Knob options with one value each may stand
    in for it.

    \b
    Examples:
      kubectl zentune export | kubectl create -f -
      kubectl zentune export job-training-3f9a2 -f job.yaml --in-place
      kubectl zentune export -f job.yaml -f recipe.yaml --in-place
      kubectl zentune export -f job.yaml -f train.py --in-place
      kubectl zentune export --kustomize > tuned/kustomization.yaml
      kubectl zentune export -f job.yaml --env OMP_NUM_THREADS=1
    """
    from kubectl_zentune.cli.job_source import completed, read_files
    from kubectl_zentune.lookup.given_files import with_bare_files
    from kubectl_zentune.results import export
    from kubectl_zentune.results.kustomize import component
    from kubectl_zentune.results.new_job import new_objects
    from kubectl_zentune.results.result import StudyResult

    _check_options(paths, in_place, kustomize)
    target = study if knobs and study and "/" in study else None  # the KIND/NAME of one of the file's jobs
    if knobs and (study != target or not paths):
        raise InputError("Knob options stand in for a study, and edit a file.", "Give -f FILE and no STUDY.")
    values, home = [export.only_value(knob) for knob in knobs], state_folder(output_dir)
    files = read_files(paths) if paths else None
    folder = export.newest_study_of(files, home) if files and not (study or knobs) else None
    result = None if knobs else StudyResult.read(folder or find_study(home, study))
    program = program or (result.facts.plan.program if result else None)
    if files is None:
        assert result
        _check_winner(result, force)
        tuned = _with_code(result.tuned_but_for_code(), result, program, force)
        is_live = result.facts.source.file is None
        if kustomize:
            _show([component(result.original, tuned, is_live=is_live)], output)
        else:
            _show(new_objects(tuned, program), output)
        return

    own = export.own_job(files, result, target)
    job = own
    if result:
        # The job comes first: advice to force a winner must not be given for another job's study.
        export.check_fits(result, own, files.source, force)
        _check_winner(result, force)
        job = own or result.original
    assert job
    job = completed(export.job_to_edit(job, files, result), connection)
    job = with_bare_files(job, files.bare, program, result.scripts if result else ())
    if result:
        tuned = _with_code(export.with_winner(job, result, program), result, program, force)
        changes = export.changed_since(result, job)
        if changes:
            warn(changes)
    else:
        tuned = job.with_settings(values, program)
    for caution in job.cautions():
        warn(caution)
    if not force:
        export.check_no_other_job_changes(files, job, tuned)
    if kustomize:
        _show([component(job, tuned)], output)
        return
    edited = files.edited(own, job, tuned)
    if in_place:
        _write(files.files, edited, output, job)
    elif output:
        _show(_objects_in(edited[0], job, tuned), output)
    else:
        click.echo(edited[0].data, nl=False)


def _check_options(paths: tuple[Path, ...], in_place: bool, kustomize: bool) -> None:
    if in_place and kustomize:
        raise InputError("--kustomize prints a Component, and writes no file.", "Leave --in-place out.")
    if in_place and (not paths or options.STDIN in paths):
        raise InputError("--in-place needs a file to write.", "Add -f FILE.")
    if len(paths) > 1 and not (in_place or kustomize):
        raise InputError("Several files cannot be printed as one.", "Add --in-place to write them.")


def _show(objects: list[Manifest], output: str | None) -> None:
    if output == "json" and len(objects) > 1:
        objects = [{"apiVersion": "v1", "kind": "List", "items": objects}]
    for index, each in enumerate(objects):
        if index:
            click.echo("---")
        show_data(each, output or "yaml")


def _objects_in(file: UserFile, before: Workload, after: Workload) -> list[Manifest]:
    """What `-o` prints of an edited file: the changed ConfigMaps and the job."""
    from kubectl_zentune.pods.config_maps import edits_between
    from kubectl_zentune.results.user_files import UserFiles

    if file.is_bare:
        raise InputError(f"-o prints Kubernetes objects, and {file.source} holds none.", "Leave -o out.")
    edits = edits_between(before.references, after.references)
    documents = UserFiles([file]).documents
    changed = [each for each in documents if any(edit.source.is_in(each) for edit in edits)]
    return [*changed, *(each for each in documents if each == after.manifest)]


def _check_winner(result: StudyResult, force: bool) -> None:
    from kubectl_zentune.results.export import check_winner

    doubt = check_winner(result, force)
    if doubt:
        warn(doubt)
    if not result.verdict.params:
        say(f"The study '{result.name}' found no gain, so nothing is changed.")
        return
    for caution in result.cautions():
        warn(caution.text)


def _with_code(job: Workload, result: StudyResult, program: str | None, force: bool) -> Workload:
    from kubectl_zentune.results.export import with_winners_code

    job, left = with_winners_code(job, result, program, force)
    for sentence in left:
        say(sentence)
    return job


def _write(before: list[UserFile], after: list[UserFile], output: str | None, job: Workload) -> None:
    from kubectl_zentune.results.user_files import check_writable, replace_file

    changed = [(old, new) for old, new in zip(before, after, strict=True) if old.data != new.data]
    for old, _ in changed:  # all first, so that no file is written while another cannot be
        check_writable(Path(old.source))
    for old, new in changed:
        replace_file(Path(old.source), old.data, new.data)
    if not changed:
        for file in before:
            say(f"{file.source} is unchanged.")
    diff = masked("\n".join(old.diff(new) for old, new in changed), secrets_in(job.manifest))
    if output:
        document = {"version": 1, "file": before[0].source, "changed": bool(changed), "diff": diff}
        if len(before) > 1:
            document["changed_files"] = [old.source for old, _ in changed]
        show_data(document, output)
    else:
        show_diff(diff)
