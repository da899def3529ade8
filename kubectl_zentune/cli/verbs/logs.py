"""`logs`: a trial's saved log."""

import shutil
import sys
from pathlib import Path

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say
from kubectl_zentune.model.errors import InputError, did_you_mean
from kubectl_zentune.model.masking import without_controls
from kubectl_zentune.storage.folders import find_study, saved_logs, state_folder, trial_folder


@click.command("logs", short_help="Print a trial's saved log.")
@click.argument("words", metavar="[STUDY] TRIAL", nargs=-1, required=True)
@click.option("--replica", metavar="NAME", help="One pod's log, like worker-0. Default: all, in rank order.")
@options.output_dir_option
def command(words: tuple[str, ...], replica: str | None, output_dir: str | None) -> None:
    """Print a trial's saved log. STUDY defaults to the newest.

    \b
    Examples:
      kubectl zentune logs job-training-3f9a2 3
      kubectl zentune logs 0 --replica worker-1
    """
    if len(words) > 2 or not words[-1].isdecimal():
        raise InputError("A trial is named by its number.", "Try: kubectl zentune logs STUDY 0")
    study = find_study(state_folder(output_dir), words[0] if len(words) == 2 else None)
    folder = trial_folder(study, int(words[-1]))
    listing = f"See its trials: kubectl zentune show {study.name}"
    if not folder.is_dir():
        raise InputError(f"The study '{study.name}' has no saved trial {words[-1]}.", listing)
    logs = saved_logs(folder)
    if replica and logs and replica not in logs:
        raise InputError(f"Trial {words[-1]} has no replica '{replica}'.", did_you_mean(replica, logs))
    if not logs:
        say(f"Trial {words[-1]} has no log, since none of its pods ran. {listing}")
    for name, path in logs.items():
        if replica is None and len(logs) > 1:
            say(f"==> {name} <==")
        if replica in (None, name):
            _copy_out(path)


def _copy_out(path: Path) -> None:
    with path.open("rb") as file:
        if sys.stdout.isatty():
            while line := file.readline(1 << 20):
                sys.stdout.write(without_controls(line.decode(errors="replace")))
        else:
            shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.flush()
