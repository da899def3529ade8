"""How fast a scheduling pass is, and how soon a simulated mixed queue is finished.

    python -m benchmarks.watch_planning

Both drive the shipped ledger, estimates and ordering, with no cluster. Times are CPU seconds.
The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import random
import statistics
import sys
import time
from dataclasses import dataclass, replace

from kubectl_zentune.capacity.demand import Demand, Placement
from kubectl_zentune.capacity.ledger import Ledger
from kubectl_zentune.model.jobs.pods import Manifest, PodSet
from kubectl_zentune.watch.estimates import DEFAULT_GUESS, Correction
from kubectl_zentune.watch.queue.ordering import Slots, Work, choose

GPU = "nvidia.com/gpu"
MOST_PASS_SECONDS = 1.0
SEEDS = 20


def spec_of(requests: Manifest, **more: object) -> Manifest:
    return {"containers": [{"resources": {"requests": requests}}], **more}


def cluster_of(nodes: int, busy_gpus: list[int]) -> Ledger:
    ledger, total = Ledger(), {"cpu": 96, "memory": "1Ti", GPU: 8, "pods": 110}
    for at in range(nodes):
        metadata = {"name": f"n{at}", "labels": {"pool": str(at % 10)}}
        ledger.put("Node", {"metadata": metadata, "status": {"allocatable": total}})
    for at, gpus in enumerate(busy_gpus):
        for number in range(10):
            spec = spec_of({"cpu": 1, "memory": "4Gi", GPU: gpus * (number == 0)}, nodeName=f"n{at}")
            ledger.put("Pod", {"metadata": {"name": f"p{at}-{number}", "namespace": "prod"}, "spec": spec})
    return ledger


def demand_of(replicas: int, requests: Manifest, namespace: str = "team", **more: object) -> Demand:
    return Demand.of([PodSet("Worker", replicas, {"spec": spec_of(requests, **more)}, "main")], namespace)


def time_passes(busy: range, *, distinct: bool) -> tuple[float, float, int]:
    """The seconds of a first pass and of a later one, and the studies that each starts."""
    rng = random.Random(0)
    ledger = cluster_of(1000, [rng.choice(busy) for _ in range(1000)])
    waiting = []
    for at in range(10_000):
        requests = {GPU: rng.choice([1, 2, 4, 8]), "cpu": 8, "memory": f"{32_000 + at * distinct}Mi"}
        namespace, pool = f"team{at % 20}", {"pool": str(at % 10)}
        demand = demand_of(rng.choice([1, 1, 2, 4]), requests, namespace, nodeSelector=pool)
        waiting.append(
            Work(str(at), namespace, str(at % 200), rng.uniform(60, 36_000), at % 3 > 0, at, demand)
        )
    seconds = []
    for _ in range(2):
        began = time.process_time()
        possible = [work for work in waiting if work.demand and not ledger.never_fits(work.demand)]
        chosen = choose(possible, [], Slots(), ledger.free())
        seconds.append(time.process_time() - began)
    return seconds[0], seconds[1], len(chosen)


@dataclass
class Study:
    work: Work
    trials: int
    trial_seconds: float

    @property
    def seconds(self) -> float:
        return self.trials * self.trial_seconds


def mixed_queue(rng: random.Random) -> list[Study]:
    """120 studies of 12 groups: one GPU to two whole nodes, and trials of 1 to 60 minutes."""
    sizes = [(1, 1), (1, 1), (1, 1), (1, 2), (1, 2), (1, 2), (1, 4), (1, 4), (1, 8), (1, 8), (2, 8), (2, 4)]
    groups = [(demand_of(nodes, {GPU: gpus}), 60 * 60 ** rng.random()) for nodes, gpus in sizes]
    studies = []
    for at in range(120):
        demand, typical = groups[group := rng.randrange(len(groups))]
        work = Work(str(at), "team", str(group), 0.0, False, at, demand)
        studies.append(Study(work, rng.choice([5, 10, 20]), typical * rng.lognormvariate(0, 0.25)))
    return studies


def simulate(studies: list[Study], *, in_order: bool) -> tuple[float, float]:
    """The time at which the last study ends, and the mean. The scheduler knows only finished trials."""
    ledger, waiting = cluster_of(4, []), {study.work.key: study for study in studies}
    running: dict[
        str, tuple[Study, list[Placement], float, int]
    ] = {}  # with its next trial's end and trials left
    corrections: dict[str, Correction] = {}
    now, ends = 0.0, []

    def estimated(study: Study, trials: int, placements: list[Placement]) -> Work:
        correction = corrections.get(study.work.group, Correction())
        seconds = trials * correction.of(DEFAULT_GUESS)
        return replace(study.work, seconds=seconds, measured=correction.trials > 0, placements=placements)

    while waiting or running:
        free = ledger.free()
        free.take(placement for _, placements, _, _ in running.values() for placement in placements)
        queue = [estimated(study, study.trials, []) for study in waiting.values()]
        active = [estimated(study, left, placements) for study, placements, _, left in running.values()]
        for work in queue if in_order else choose(queue, active, Slots(), free.copy()):
            if not (work.demand and (placements := free.fit(work.demand))):
                break
            free.take(placements)
            study = waiting.pop(work.key)
            running[work.key] = (study, placements, now + study.trial_seconds, study.trials)
        study, placements, now, left = running.pop(min(running, key=lambda key: running[key][2]))
        group = study.work.group
        corrections[group] = corrections.get(group, Correction()).after(DEFAULT_GUESS, study.trial_seconds)
        if left > 1:
            running[study.work.key] = (study, placements, now + study.trial_seconds, left - 1)
        else:
            ends.append(now)
    return now, statistics.mean(ends)


def lower_bound(studies: list[Study]) -> float:
    gpu_seconds = sum(study.seconds * study.work.demand.totals[GPU] for study in studies if study.work.demand)
    return max(gpu_seconds / 32, *(study.seconds for study in studies))


def main() -> int:
    slowest = 0.0
    print("One pass over 10,000 waiting studies, 1,000 nodes and 10,000 pods:")
    for name, busy, distinct in (
        ("a full cluster", range(7, 9), False),
        ("a half-empty cluster", range(9), False),
        ("half empty, no two studies alike", range(9), True),
    ):
        first, later, started = time_passes(busy, distinct=distinct)
        slowest = max(slowest, first, later)
        print(f"  {name:<33} first {first:.2f} s, later {later:.2f} s, {started} started")
    ratios: dict[str, list[float]] = {}
    for seed in range(SEEDS):
        studies = mixed_queue(random.Random(seed))
        (ours, our_mean), (theirs, their_mean) = (simulate(studies, in_order=each) for each in (False, True))
        for name, ratio in {
            "finish time / first come, first served": ours / theirs,
            "finish time / lower bound": ours / lower_bound(studies),
            "first come, first served / lower bound": theirs / lower_bound(studies),
            "mean end of a study / first come, first served": our_mean / their_mean,
        }.items():
            ratios.setdefault(name, []).append(ratio)
    print(f"120 mixed studies on 32 GPUs, median (and range) of {SEEDS} queues:")
    for name, values in ratios.items():
        print(f"  {name:<47} {statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})")
    is_sooner = statistics.median(ratios["finish time / first come, first served"]) < 1
    return int(slowest > MOST_PASS_SECONDS or not is_sooner)


if __name__ == "__main__":
    sys.exit(main())
