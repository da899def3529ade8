"""`list`: the stored studies."""

from __future__ import annotations

import time
from typing import Any

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say, show_data, show_table, warn
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.units import format_duration, format_stamp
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
    from kubectl_zentune.results.result import StudyResult

    home = state_folder(output_dir)
    entries: list[dict[str, Any]] = []
    table = [["STUDY", "STATUS", "VERDICT", "SPEED-UP", "TRIALS", "AGE"]]
    for folder in study_folders(home):
        try:
            found = StudyResult.read(folder)
        except InputError as error:
            warn(error.message)
            continue
        verdict, created = found.verdict, found.facts.created_at
        entries.append(
            {
                "study": found.name,
                "job": found.original.name,
                "status": found.status,
                "verdict": verdict.name,
                "speedup": verdict.speedup,
                "trials": len(found.trials),
                "created": format_stamp(created),
            }
        )
        speedup = f"{verdict.speedup:.2f}x" if verdict.speedup else "-"
        age = format_duration(round(time.time() - created))
        name = verdict.name if found.facts.verdict else "-"
        table.append([found.name, found.status, name, speedup, str(len(found.trials)), age])
    if output:
        show_data({"version": 1, "studies": entries}, output)
    elif entries:
        show_table(table)
    else:
        say(f"There is no study in {home}. Start one with 'kubectl zentune tune'.")
