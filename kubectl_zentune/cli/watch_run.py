"""`watch`: from its options to its summary."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_zentune.cli.terminal.output import say, show_data, show_table
from kubectl_zentune.cli.terminal.watch import WatchView, show_watch_summary
from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.storage.folders import state_folder
from kubectl_zentune.study.signals import catching_signals
from kubectl_zentune.watch.context import WatchScope
from kubectl_zentune.watch.rules.rules import RuleSet
from kubectl_zentune.watch.watcher import Scheduler

if TYPE_CHECKING:
    from kubectl_zentune.watch.dry_run import Prospect


@dataclass(frozen=True)
class WatchOptions:
    config: Path | None
    all_namespaces: bool
    existing: bool
    once: bool
    dry_run: bool
    output_dir: str | None
    output: str | None
    connection: ConnectionOptions
    launched: float


def run(given: WatchOptions) -> None:
    book = RuleSet.load(given.config)
    patterned = [rule.number for rule in book.rules if rule.filter.namespace_pattern]
    if patterned and not (given.all_namespaces or given.connection.namespace):
        raise InputError(
            f"Rule {patterned[0]} in {given.config} has a namespace_pattern, but watch covers one namespace.",
            "Pass -A for all namespaces, or -n NS for that one.",
        )
    home = state_folder(given.output_dir)
    with closing(connect(given.connection)) as cluster:
        scope = WatchScope(None if given.all_namespaces else cluster.namespace, given.existing, given.once)
        if given.dry_run:
            from kubectl_zentune.watch.dry_run import preview

            return _show_preview(preview(cluster, book, home, scope), book.kinds, given.output)
        view = WatchView()
        scheduler = Scheduler(cluster, book, home, scope, view, given.launched)
        with catching_signals(scheduler.pause, scheduler.interrupt) as caught, view:
            summary = scheduler.run()
    if given.output:
        show_data(summary.document(), given.output)
    else:
        show_watch_summary(summary)
    if summary.fault:
        raise summary.fault
    if given.once and not given.existing and not summary.jobs:
        say("Jobs from before this folder's first watch are left alone. --existing takes them too.")
    sys.exit(128 + caught[0] if caught else 0)


def _show_preview(prospects: Iterable[Prospect], kinds: list[str], output: str | None) -> None:
    if output:
        show_data({"version": 1, "jobs": list(map(asdict, prospects))}, output)
        return
    rows = [[p.job, str(p.rule or "-"), p.action, " ".join(p.message.split())] for p in prospects]
    if rows:
        show_table([["JOB", "RULE", "ACTION", "DETAIL"], *rows])
    else:
        say("There is no job to look at.")
    say(f"The rules cover {', '.join(kinds)}. A rule's job_filter names other kinds in `kinds`.")
