"""`list`: the stored studies."""

import shutil
import sys

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say, show, show_data, warn
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.storage.folders import state_folder, study_folders


@click.command("list", short_help="List the stored studies.")
@options.output_dir_option
@options.output_option
def command(output_dir: str | None, output: str | None) -> None:
    """List the stored studies, the newest first, with what each cost and what it saves.

    \b
    Examples:
      kubectl zentune list
      kubectl zentune list --output-dir outputs -o json
    """
    from kubectl_zentune.cli.terminal.study_list import format_studies
    from kubectl_zentune.results.overview import overview_of, totals_of

    home = state_folder(output_dir)
    entries = []
    for folder in study_folders(home):
        try:
            entries.append(overview_of(folder))
        except InputError as error:
            warn(error.message)
    if output:
        show_data({"version": 1, "studies": entries, "totals": totals_of(entries)}, output)
    elif entries:
        show(format_studies(entries, shutil.get_terminal_size().columns if sys.stdout.isatty() else None))
    else:
        say(f"There is no study in {home}. Start one with 'kubectl zentune tune'.")
