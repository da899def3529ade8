"""`clean`: deletes the jobs that a killed study left behind."""

import functools
import sys

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say, show, show_data, warn
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import ZentuneError
from kubectl_zentune.model.jobs.pods import STUDY_LABEL
from kubectl_zentune.storage.folders import find_study, state_folder, study_folders


@click.command("clean", cls=options.KubectlCommand, short_help="Delete leftover trial jobs.")
@click.argument("study", required=False)
@options.output_dir_option
@options.output_option
@options.connection_options
def command(
    study: str | None, output_dir: str | None, output: str | None, connection: ConnectionOptions
) -> None:
    """Delete the leftover trial jobs of this state folder's idle studies, and no others.

    Results and logs are kept. A study that a process is working on is left alone.

    \b
    Examples:
      kubectl zentune clean
      kubectl zentune clean job-training-3f9a2 --context staging
    """
    from kubectl_zentune.cli.job_source import connect_to
    from kubectl_zentune.storage.listing import UnreadableStudyError
    from kubectl_zentune.study.lifecycle import clean_study

    home = state_folder(output_dir)
    connect = functools.cache(lambda: connect_to(connection))
    deleted: list[str] = []
    skipped: list[str] = []
    failed = False
    for folder in [find_study(home, study)] if study else study_folders(home):
        try:
            deleted += clean_study(folder, connect)
        except ZentuneError as error:
            cannot_connect = connect.cache_info().misses > connect.cache_info().currsize  # called, but raised
            if study or cannot_connect:
                raise
            warn(f"Skipped {folder.name}: {error}")
            skipped.append(folder.name)
            failed |= error.exit_code == 1 or isinstance(error, UnreadableStudyError)
    if output:
        show_data({"version": 1, "deleted": deleted, "skipped": skipped}, output)
    elif deleted:
        show("\n".join(f"deleted {name}" for name in deleted))
    elif not skipped:
        say("No trial job was left.")
    if skipped:
        say(f"Not checked, so trials may be left: {', '.join(skipped)}.")
        say(f"To see their pods: kubectl get pods -l {STUDY_LABEL}")
    sys.exit(int(failed))
