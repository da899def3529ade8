"""The tool's own time: each verb through the executable, on an ordinary input and on ten times the usual.

    python -m benchmarks.verbs [WORD...]    # only the rows whose name has one of the words

Times are CPU seconds. So that a figure holds on any machine, each is also a ratio to a Python that only
imports Optuna, timed in the same run. The exit status is 1 if a ratio is well above the one its row holds.
"""

from __future__ import annotations

import json
import math
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing
from dataclasses import replace
from pathlib import Path

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.storage.folders import trial_folder
from tests.support.builders import pytorchjob
from tests.support.fake_cluster import FakeCluster
from tests.support.plugin import BIN
from tests.support.simulated import Script, simulated_loop, simulated_store
from tests.watch.jobs import shell_job

YARDSTICK = [sys.executable, "-c", "import optuna"]
RUNS = 3  # at most, of which the least counts: a busy machine only ever adds time
ROOM = 1.5  # for noise, over the ratio that a row holds
LOG_LINE = "{'loss': 1.25, 'grad_norm': 0.5, 'learning_rate': 2e-05, 'epoch': 0.5}\n"

# A row's name, its command, and the ratio that it holds.
ROWS = [
    ("--help", "--help", 0.5),
    ("tune, an ordinary job", "tune --dry-run -f ordinary.yaml", 4.7),
    ("tune, a 150 kB recipe", "tune --dry-run -f recipe.yaml --key batch_size=1,2", 11.8),
    ("tune, 1,000 variables", "tune --dry-run -f variables.yaml", 7.8),
    ("tune, 100 containers", "tune --dry-run -f containers.yaml", 5.5),
    ("profile, an ordinary job", "profile --dry-run -f ordinary.yaml", 4.9),
    ("profile, 1,000 variables", "profile --dry-run -f variables.yaml", 9.0),
    ("export, an ordinary job", "export -f ordinary.yaml --env X=1", 3.1),
    ("export, a 150 kB recipe", "export -f recipe.yaml --key batch_size=2", 6.5),
    ("export, 1,000 variables", "export -f variables.yaml --env X=1", 3.0),
    ("export, 10 trials", "export --output-dir small", 5.4),
    ("export, 100 trials", "export --output-dir large", 6.1),
    ("show, 10 trials", "show --output-dir small", 5.8),
    ("show, 100 trials", "show --output-dir large", 6.1),
    ("report, 10 trials", "report --output-dir small", 6.0),
    ("report, 100 trials", "report --output-dir large", 6.1),
    ("list, 1 study", "list --output-dir small", 0.6),
    ("list, 100 studies", "list --output-dir many", 0.9),
    ("clean, 1 study", "clean --output-dir small", 4.2),
    ("clean, 100 studies", "clean --output-dir many", 4.9),
    ("logs, 1 MB", "logs 0 --output-dir small", 0.5),
    ("logs, 10 MB", "logs 0 --output-dir large", 0.5),
    ("metrics, 1 MB", "metrics --log 1.log", 0.8),
    ("metrics, 10 MB", "metrics --log 10.log", 1.9),
    ("watch, 5 jobs", "watch --dry-run --existing -n few", 5.9),
    ("watch, 50 jobs", "watch --dry-run --existing -n many", 8.1),
]


def manifests() -> Iterator[tuple[str, list[dict]]]:
    command = "torchrun train.py --num-workers 2 --output_dir /out"
    variables = {f"VARIABLE_{number}": f"/data/{number}" for number in range(1000)}
    yield "variables", [pytorchjob(command, env=variables)]

    crowded = pytorchjob(command)
    sidecars = [{"name": f"c{n}", "image": "a", "command": ["sh", "-c", "sleep 9"]} for n in range(99)]
    pod_of(crowded)["containers"] += sidecars
    yield "containers", [crowded]

    recipe = "batch_size: 1\n" + "".join(f"part_{n}:\n  width: 1024\n  kind: dense\n" for n in range(3900))
    mounts = [{"name": "recipe", "mountPath": "/recipe"}]
    job = pytorchjob(f"{command} --config /recipe/train.yaml", volumeMounts=mounts)
    pod_of(job)["volumes"] = [{"name": "recipe", "configMap": {"name": "recipe"}}]
    holder = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "recipe"}}
    yield "recipe", [job, holder | {"data": {"train.yaml": recipe}}]


def pod_of(job: dict) -> dict:
    return job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]


def store_study(folder: Path, trials: int, log: str, server: str) -> None:
    knobs = (parse_knob("env", "A=1..50"), parse_knob("env", "B=1..50"))
    objective = Objective("duration", "minimize")
    plan = Plan(knobs=knobs, objective=objective, n_trials=trials, sampler="random", seed=0)
    with closing(simulated_store(folder, plan, on_disk=True)) as store:
        store.update(site=replace(store.facts.site, server=server, namespace="team"))
        loop, _ = simulated_loop(store, lambda trial: Script(100.0 - trial.params.get("A", 0)))
        loop.run()
    (trial_folder(folder, 0) / "worker-0.log").write_text(log)


def write_inputs(cluster: FakeCluster) -> None:
    shutil.copy(Path(__file__).parent.parent / "examples" / "hugging-face.yaml", "ordinary.yaml")
    for name, documents in manifests():
        Path(f"{name}.yaml").write_text("\n---\n".join(json.dumps(each, indent=1) for each in documents))
    for home, scale in (("small", 1), ("large", 10)):
        log = LOG_LINE * (scale * 10**6 // len(LOG_LINE))
        Path(f"{scale}.log").write_text(log)
        store_study(
            Path(home, "study").absolute(), 10 * scale, log, f"http://127.0.0.1:{cluster.server_port}"
        )
    for number in range(100):
        shutil.copytree("small/study", f"many/study-{number}", ignore=shutil.ignore_patterns("*.log"))
    for namespace, count in (("few", 5), ("many", 50)):
        for number in range(count):
            cluster.create(shell_job(f"job-{number}"), namespace)


def cpu_seconds(command: list, environment: dict[str, str]) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    began = spent()
    done = subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    assert done.returncode == 0, done.stderr.decode()
    return spent() - began


def main(words: list[str]) -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder, chdir(folder), closing(FakeCluster()) as cluster:
        write_inputs(cluster)
        own = {"ZENTUNE_HOME": f"{folder}/state", "KUBECONFIG": cluster.kubeconfig(Path(folder, "config"))}
        environment = os.environ | own
        yardstick = min(cpu_seconds(YARDSTICK, environment) for _ in range(RUNS))
        print(f"{'import optuna':26}{yardstick:6.2f} s")
        for name, command, held in ROWS:
            if words and not any(word in name for word in words):
                continue
            seconds, most = math.inf, held * ROOM * yardstick
            for _ in range(RUNS):
                seconds = min(seconds, cpu_seconds([BIN / "kubectl-zentune", *command.split()], environment))
                if seconds <= most:
                    break
            is_lost = seconds > most
            missed |= is_lost
            print(
                f"{name:26}{seconds:6.2f} s{seconds / yardstick:6.1f}x{'  LOST' * is_lost}",
                flush=True,
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
