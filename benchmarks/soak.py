"""Run one long study while its API connection is cut, its process killed and its pods evicted.

Usage: ZENTUNE_TEST_KUBECONFIG=FILE python -m benchmarks.soak [--trials 200] [--seed 1]

The seed fixes the order and length of the faults. What each one hits depends on timing.
"""

import argparse
import json
import os
import random
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

from tests.support.cluster import Namespace
from tests.support.lab_study import LabStudy, evict
from tests.support.plugin import Plugin
from tests.support.relay import Relay

LINES = 20
SCRIPT = f"for i in $(seq {LINES}); do echo line $i; sleep 0.0$((X % 10)); done; echo loss: $((3 * X))"
MOST_EVICTIONS = 2  # of one point; after a third, a study gives the point up


def point_of(pod_spec):
    return next(int(each["value"]) for each in pod_spec["containers"][0]["env"] if each["name"] == "X")


class Witness:
    """Records every trial job through real kubectl, on a connection that is never cut."""

    def __init__(self, namespace, path):
        self._path = path
        watch = ["get", "pytorchjobs", "-l", "zentune/study-id", "--watch", "-o", 'jsonpath={@}{"\\n"}']
        with path.open("w") as file:
            self._process = subprocess.Popen(["kubectl", *namespace.flags, *watch], stdout=file)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def jobs_by_point(self):
        found = defaultdict(set)
        for job in map(json.loads, self._path.read_text().splitlines()):
            pod_spec = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]
            found[point_of(pod_spec)].add(job["metadata"]["uid"])
        return found


class Chaos:
    def __init__(self, study, relay, trials, seed):
        self._study, self._relay, self._trials, self._seed = study, relay, trials, seed
        self._random = random.Random(seed)
        self.faults, self.evictions = Counter(), Counter()

    def run(self):
        self._begin()
        while True:
            pause, seconds, choice = (self._random.random() for _ in range(3))
            fault = self._random.choice([self._cut, self._cut, self._kill, self._evict, self._evict])
            # Paced by trials, so a slow machine gets as many faults. With none between, faults pile up.
            due = self._begun() + self._random.randrange(6)
            while self._begun() < due and self._study.process.poll() is None:
                time.sleep(0.2)
            time.sleep(3 * pause)
            if self._study.process.poll() is None:
                fault(5 * seconds, choice)
                continue
            # A process that begins during a cut says so, and is begun again as a user would.
            if self._study.process.returncode != 2 or "Cannot reach" not in self._study.stderr[-400:]:
                return
            self._begin()

    def _begun(self):
        return len(list(self._study.folder.glob("trials/*")))

    def _begin(self):
        if (self._study.folder / "study.db").exists():
            self._study.resume()
        else:
            options = ("--n-trials", self._trials, "--parallel", 4, "--sampler", "grid", "--seed", self._seed)
            self._study.start(*options, x=f"1..{self._trials}")
        # The result of so many trials fills a pipe, and the process could then never end.
        threading.Thread(target=self._study.process.stdout.read, daemon=True).start()

    def _cut(self, seconds, _choice):
        self.faults["cuts"] += 1
        self._relay.cut()
        time.sleep(seconds)
        self._relay.mend()

    def _kill(self, seconds, _choice):
        self.faults["kills"] += 1
        self._study.kill()
        time.sleep(seconds / 2)
        self._begin()

    def _evict(self, _seconds, choice):
        pods = self._study.namespace.running_trial_pods()
        if pods := [pod for pod in pods if self.evictions[point_of(pod["spec"])] < MOST_EVICTIONS]:
            pod = pods[int(choice * len(pods))]
            if evict(self._study.namespace, pod["metadata"]["name"], check=False):
                self.faults["evictions"] += 1
                self.evictions[point_of(pod["spec"])] += 1


def soak(namespace, folder, trials, seed):
    study, relay = LabStudy(Plugin(folder), namespace), Relay(namespace.kubeconfig, folder / "kubeconfig")
    study.flags = ["--kubeconfig", relay.kubeconfig, "-n", namespace.name]
    study.source(SCRIPT)
    witness, chaos = Witness(namespace, folder / "jobs"), Chaos(study, relay, trials, seed)
    began = time.time()
    try:
        chaos.run()
    finally:
        study.kill()
        witness.stop()
        relay.close()
    if study.process.returncode:
        sys.exit(study.stderr[-3000:])
    complete = [each for each in study.plugin.json("show")["trials"] if each["state"] == "complete"]
    right = {each["params"]["X"] for each in complete if each["value"] == 3 * each["params"]["X"]}
    lines = "".join(f"line {number + 1}\n" for number in range(LINES))
    jobs = witness.jobs_by_point()
    harm = {
        "results lost or wrong": trials - len(right),
        "logs not exact": sum(study.log(t["number"]) != f"{lines}loss: {t['value']:.0f}\n" for t in complete),
        "points the witness missed": trials - len(jobs),
        "points run again with no eviction": sum(len(jobs[x]) > 1 + chaos.evictions[x] for x in jobs),
        "jobs and pods left": len(namespace.items("pytorchjobs,pods", "zentune/study-id")),
    }
    facts = {"trials": trials, **chaos.faults, "jobs": sum(map(len, jobs.values()))}
    for name, count in (facts | {"seconds": round(time.time() - began)} | harm).items():
        print(f"{name:36}{count}")
    return any(harm.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="Leave the study in this new folder.")
    options = parser.parse_args()
    if not (kubeconfig := os.environ.get("ZENTUNE_TEST_KUBECONFIG")):
        parser.error("set ZENTUNE_TEST_KUBECONFIG to a test cluster's kubeconfig")
    namespace = Namespace(kubeconfig, f"soak-{secrets.token_hex(4)}")
    namespace.kubectl("create", "namespace", namespace.name)
    try:
        with tempfile.TemporaryDirectory() as temporary:
            folder = (options.keep or Path(temporary)).absolute()
            folder.mkdir(exist_ok=True)
            sys.exit(soak(namespace, folder, options.trials, options.seed))
    finally:
        namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")


if __name__ == "__main__":
    main()
