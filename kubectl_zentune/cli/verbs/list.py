"""`list`: the stored studies."""

from __future__ import annotations

import time
from typing import Any

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say, show_data, show_table, warn
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.jobs.manifests import epoch
from kubectl_zentune.model.units import format_duration
from kubectl_zentune.storage.folders import state_folder, study_folders


@click.command("list", short_help="List the stored studies.")
@options.output_dir_option
@options.output_option
def command(output_dir: str | None, output: str | None) -> None:
    """List the stored studies, the newest first.

    \b
    Examples:
      kubectl zentune list
      kubectl zentune list --output-dir outputs -o json
    """
    from kubectl_zentune.results.overview import overview_of

    home = state_folder(output_dir)
    entries: list[dict[str, Any]] = []
    table = [["STUDY", "STATUS", "VERDICT", "SPEED-UP", "TRIALS", "AGE"]]
    for folder in study_folders(home):
        try:
            entry = overview_of(folder)
        except InputError as error:
            warn(error.message)
            continue
        entries.append(entry)
        speedup = f"{entry['speedup']:.2f}x" if entry["speedup"] else "-"
        age = format_duration(round(time.time() - (epoch(entry["created"]) or 0)))
        verdict = entry["verdict"] if entry["status"] == "finished" else "-"
        table.append([entry["study"], entry["status"], verdict, speedup, str(entry["trials"]), age])
    if output:
        show_data({"version": 1, "studies": entries}, output)
    elif entries:
        show_table(table)
    else:
        say(f"There is no study in {home}. Start one with 'kubectl zentune tune'.")
