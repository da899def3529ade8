"""`watch`: its options. The work is in `watch_run`, which is slow to import."""

from __future__ import annotations

import time
from typing import Any

import click

from kubectl_zentune.cli import options


@click.command("watch", cls=options.KubectlCommand, short_help="Tune new jobs by rule, until stopped.")
@click.option(
    "--config", type=options.file_path, metavar="FILE", help="The rules. Default: jobs with the annotation."
)
@click.option("-A", "--all-namespaces", is_flag=True, help="Cover the whole cluster, not one namespace.")
@click.option("--existing", is_flag=True, help="Take jobs from before the first start too.")
@click.option("--once", is_flag=True, help="Exit when nothing is left to tune.")
@click.option("--dry-run", is_flag=True, help="Create nothing; show which rule takes which job.")
@options.output_dir_option
@options.output_option
@options.connection_options
def command(**given: Any) -> None:
    """Tune each job that a rule matches, once, and tell its owner the outcome in an Event.

    The first Ctrl-C lets running trials finish, and the second deletes them.
    The next start goes on from there.

    \b
    Examples:
      kubectl zentune watch
      kubectl zentune watch --config rules.yaml -A
      kubectl zentune watch --config rules.yaml --existing --dry-run
      kubectl zentune watch --existing --once
    """
    launched = time.time()  # before the slow import, so that a job created meanwhile counts as new
    from kubectl_zentune.cli.watch_run import WatchOptions, run

    run(WatchOptions(**given, launched=launched))
