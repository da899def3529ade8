"""What the installed `watch` costs and how busy it keeps its slots.

    python -m benchmarks.watch_running [idle] [many] [slots]

`idle` and `many` run against an API server in memory (tests/support/fake_cluster.py).
`slots` needs the cluster that ZENTUNE_TEST_KUBECONFIG names. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import os
import secrets
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import psutil

from kubectl_zentune.kube.cluster import connect
from kubectl_zentune.kube.informer import Informer
from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.jobs.pods import CONFIG_ANNOTATION, STUDY_LABEL, Manifest
from kubectl_zentune.workloads.kinds import kind_named
from tests.support.builders import pytorchjob
from tests.support.cluster import Namespace, wait_until
from tests.support.fake_cluster import FakeCluster
from tests.support.plugin import Plugin
from tests.watch.jobs import ONE_RUN, rules_of, shell_job

IDLE_SECONDS = 120
WAVES = 6
MOST_GROWTH = 1.08  # of any wave over the first; the allocator's free lists take about 5%
MOST_KB_A_STUDY = 25  # kept over the later half of the waves, so that a slow leak shows too
ANNOTATED = {"annotations": {CONFIG_ANNOTATION: None}}


class Watcher:
    """The executable, with the time at which each of its lines came."""

    def __init__(self, plugin: Plugin, rules: dict, *words: str) -> None:
        self.process = plugin.start("watch", "--config", plugin.write("rules.yaml", rules), *words)
        self.lines: list[tuple[float, str]] = []
        threading.Thread(target=self._read, daemon=True).start()
        self.until("Watching")

    def _read(self) -> None:
        for line in self.process.stderr:
            self.lines.append((time.monotonic(), line.split(maxsplit=1)[-1]))

    def times(self, text: str) -> list[float]:
        return [at for at, line in self.lines if text in line]

    def until(self, text: str, count: int = 1) -> float:
        wait_until(lambda: len(self.times(text)) >= count or self.process.poll() is not None, 1800, text)
        assert len(self.times(text)) >= count, self.lines[-5:]
        return self.times(text)[count - 1]

    def megabytes(self) -> float:
        return psutil.Process(self.process.pid).memory_info().rss / 1e6

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


@contextmanager
def against(fake: FakeCluster, rules: dict, *words: str) -> Iterator[Watcher]:
    with tempfile.TemporaryDirectory() as name, closing(fake):
        flags = ("-A", "--kubeconfig", fake.kubeconfig(Path(name) / "kubeconfig"), *words)
        with closing(Watcher(Plugin(Path(name)), rules, *flags)) as watcher:
            yield watcher


def idle() -> bool:
    memory, met = {}, True
    for count in (2000, 20_000):
        fake, env = FakeCluster(), {f"SETTING_{number}": "x" * 40 for number in range(20)}
        for number in range(count):
            fake.create(
                pytorchjob("python train.py", f"job-{number}", master=True, env=env), f"team-{number % 50}"
            )
        with against(fake, rules_of(None, ANNOTATED, **ONE_RUN)) as watcher:
            time.sleep(2)
            before = len(fake.requests)
            time.sleep(IDLE_SECONDS)
            memory[count], rate = watcher.megabytes(), (len(fake.requests) - before) * 60 / IDLE_SECONDS
            delays = []
            for number in range(10):
                created = time.monotonic()
                fake.create(shell_job(f"new-{number}"))
                delays.append(watcher.until(f"team/new-{number}: Rule") - created)
        print(
            f"{count} unrelated jobs: {memory[count]:.0f} MB, {rate:.1f} requests a minute; a new job is "
            f"noticed in {statistics.median(delays):.3f} s (the slowest of 10: {max(delays):.3f} s)"
        )
        met &= rate <= 2 and max(delays) < 1
    print(f"Memory at 20,000 / at 2,000: {memory[20_000] / memory[2000]:.2f}")
    return met and memory[2000] < 90 and memory[20_000] <= 1.2 * memory[2000]


def many() -> bool:
    """Waves of 50 studies. Each is measured while all 50 have their second trial running."""
    fake, memory = FakeCluster(trial_seconds=None), []
    with against(fake, rules_of(None, ANNOTATED, **ONE_RUN | {"n_trials": 2})) as watcher:
        for wave in range(WAVES):
            jobs = [fake.create(shell_job(f"job-{wave}-{number}")) for number in range(50)]
            for trial in range(2):
                started = 50 * (2 * wave + trial + 1)
                wait_until(lambda: len(fake.trials) == started, 900)  # noqa: B023
                if trial:
                    time.sleep(3)
                    memory.append(watcher.megabytes())
                for pod in fake.running():
                    fake.finish(pod)
            watcher.until("finished ", 50 * (wave + 1))
            for job in jobs:
                fake.delete(job)
    growth, later = max(memory) / memory[0], WAVES // 2
    kept = (memory[-1] - memory[-1 - later]) * 1000 / (50 * later)
    print(f"50 studies at once, in {WAVES} waves: {', '.join(f'{each:.0f}' for each in memory)} MB")
    print(f"The highest / the first: {growth:.2f}; kept over the last {later} waves: {kept:.0f} kB a study")
    return growth <= MOST_GROWTH and kept <= MOST_KB_A_STUDY


def slots() -> bool:
    """Twelve jobs of two one-second trials each, in two slots."""
    space = Namespace(os.environ["ZENTUNE_TEST_KUBECONFIG"], f"slots-{secrets.token_hex(4)}")
    space.kubectl("create", "namespace", space.name)
    spans: dict[str, list[float]] = {}  # by study: its first trial's creation, and its last one's deletion

    def note(trial: Manifest | None) -> None:
        if trial:
            now = time.monotonic()
            spans.setdefault(trial["metadata"]["labels"][STUDY_LABEL], [now, now])[1] = now

    cluster, jobs = connect(ConnectionOptions(kubeconfig=space.kubeconfig)), kind_named("pytorchjob").resource
    trials = Informer(
        cluster,
        jobs,
        space.name,
        lambda action: action(),
        on_change=note,
        on_delete=lambda _uid, trial: note(trial),
        label_selector=STUDY_LABEL,
    ).start()
    rules = rules_of({"max_concurrent_tuning": 2}, **ONE_RUN | {"n_trials": 2})
    try:
        with (
            tempfile.TemporaryDirectory() as name,
            closing(Watcher(Plugin(Path(name)), rules, *space.flags)) as watcher,
        ):
            space.create(*(shell_job(f"job-{number}", "sleep 1") for number in range(12)))
            whole = watcher.until("finished ", 12) - watcher.until("queued ")
    finally:
        trials.stop()
        space.kubectl("delete", "namespace", space.name, "--wait=false")
    in_study = (sum(watcher.times("finished ")) - sum(watcher.times("started "))) / (2 * whole)
    in_trials = sum(end - start for start, end in spans.values()) / (2 * whole)
    print(
        f"Twelve jobs in two slots: {whole:.0f} s. Slots held a study for {in_study:.0%} of that time, "
        f"and were between a study's first trial and its last for {in_trials:.0%}."
    )
    return in_study >= 0.9


if __name__ == "__main__":
    parts = {"idle": idle, "many": many, "slots": slots}
    results = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(int(not all(results)))
