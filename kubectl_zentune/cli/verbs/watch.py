"""`watch`: tunes new jobs by rule."""

import sys
import time
from contextlib import closing
from pathlib import Path

import click

from kubectl_zentune.cli import options
from kubectl_zentune.cli.terminal.output import say, show_data
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.storage.folders import state_folder
from kubectl_zentune.study.signals import catching_signals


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
def command(
    config: Path | None,
    all_namespaces: bool,
    existing: bool,
    once: bool,
    dry_run: bool,
    output_dir: str | None,
    output: str | None,
    connection: ConnectionOptions,
) -> None:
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
    from kubectl_zentune.cli.terminal.watch import WatchView, show_preview, show_watch_summary
    from kubectl_zentune.kube.cluster import connect
    from kubectl_zentune.watch.context import WatchScope
    from kubectl_zentune.watch.dry_run import preview
    from kubectl_zentune.watch.rules.rules import RuleSet
    from kubectl_zentune.watch.watcher import Scheduler

    book = RuleSet.load(config)
    patterned = [rule.number for rule in book.rules if rule.filter.namespace_pattern]
    if patterned and not (all_namespaces or connection.namespace):
        raise InputError(
            f"Rule {patterned[0]} in {config} has a namespace_pattern, but watch covers one namespace.",
            "Pass -A for all namespaces, or -n NS for that one.",
        )
    home = state_folder(output_dir)
    with closing(connect(connection)) as cluster:
        scope = WatchScope(None if all_namespaces else cluster.namespace, existing, once)
        if dry_run:
            return show_preview(preview(cluster, book, home, scope), book.kinds, output)
        view = WatchView()
        scheduler = Scheduler(cluster, book, home, scope, view, launched)
        with catching_signals(scheduler.pause, scheduler.interrupt) as caught, view:
            summary = scheduler.run()
    if output:
        show_data(summary.document(), output)
    else:
        show_watch_summary(summary)
    if summary.fault:
        raise summary.fault
    if once and not existing and not summary.jobs:
        say("Jobs from before this folder's first watch are left alone. --existing takes them too.")
    sys.exit(128 + caught[0] if caught else 0)
