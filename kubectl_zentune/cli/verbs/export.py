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
from kubectl_zentune.storage.folders import find_study, state_folder

if TYPE_CHECKING:
    from kubectl_zentune.results.job_file import JobFile
    from kubectl_zentune.results.result import StudyResult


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
    from kubectl_zentune.results import export
    from kubectl_zentune.results.result import StudyResult

    if in_place and path in (None, options.STDIN):
        raise InputError("--in-place needs a file to write.", "Add -f FILE.")
    if knobs and (study or not path):
        raise InputError("Knob options stand in for a study, and edit a file.", "Give -f FILE and no STUDY.")
    result = None if knobs else StudyResult.read(find_study(state_folder(output_dir), study))
    if path is None:
        assert result
        _check_winner(result, force)
        show_data(result.tuned().as_export(), output or "yaml")
        return

    file = job_file(path)
    if result:
        # The job comes first: advice to force a winner must not be given for another job's study.
        export.check_fits(result, file, force)
        _check_winner(result, force)
    job = completed(export.job_to_edit(file, result), connection)
    if result:
        edited = export.with_winner(file, job, result, program)
    else:
        edited = export.with_values(file, job, knobs, program)
    for caution in job.cautions():
        warn(caution)
    if in_place:
        _write(path, file, edited, output)
    elif output:
        show_data(edited.job.manifest, output)
    else:
        click.echo(edited.data, nl=False)


def _check_winner(result: StudyResult, force: bool) -> None:
    from kubectl_zentune.results.export import check_winner

    doubt = check_winner(result, force)
    if doubt:
        warn(doubt)
    if not result.verdict.params:
        say(f"The study '{result.name}' found no gain, so nothing is changed.")


def _write(path: Path, before: JobFile, after: JobFile, output: str | None) -> None:
    from kubectl_zentune.results.job_file import replace_file

    changed = after.data != before.data
    if changed:
        replace_file(path, before.data, after.data)
    else:
        say(f"{path} is unchanged.")
    diff = before.diff(after)
    if output:
        show_data({"version": 1, "file": str(path), "changed": changed, "diff": diff}, output)
    else:
        show_diff(diff)
