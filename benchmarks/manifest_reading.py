"""How long the worst manifests take to plan or to refuse, and a large kubeconfig to read.

    python -m benchmarks.manifest_reading

Each manifest is one job, filled up to the limit of size or of keys and values, and goes through
`tune --dry-run` and `export -f`. Times are CPU seconds, and ratios are to the same command on the job
alone, start-up included. The exit status is 1 if a target is missed.
"""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from kubectl_zentune.documents.nodes import MAX_NODES
from kubectl_zentune.documents.read import MAX_MANIFEST_BYTES, read_documents

MAX_RATIO = 20  # of a filled manifest to the job alone
MAX_GROWTH = 1.5  # of the time for each cluster, in a kubeconfig that is ten times as large

JOB = """\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: large}
spec:
  pytorchReplicaSpecs:
    Worker:
      template:
        spec:
          containers:
          - name: pytorch
            image: pytorch
            command: [python, train.py]
"""
BYTES = MAX_MANIFEST_BYTES - 1000
NODES = MAX_NODES - 1000
DEEP = "[" * 90 + "]" * 90 + ","

# What follows the job, as a key of its own spec: it is then read, copied, edited and printed.
FILLINGS = {
    "the job alone": "[]",
    "tiny values, too many": "[" + "a," * (BYTES // 2) + "]",
    "tiny values": "[" + "a," * NODES + "]",
    "short keys": "".join(f"\n    k{number}: value" for number in range(NODES // 2)),
    "deep nesting": "[" + DEEP * (NODES // 90) + "]",
    "too deep": "[" * BYTES,
    "one long word": "a" * BYTES,
    "a long quoted text": '"' + "a " * (BYTES // 2) + '"',
    "a long script": "|" + "\n    python train.py --steps 100" * (BYTES // 32),
    "comments": "[]" + "\n#" * (BYTES // 2),
    "aliases": "[&a a," + "*a," * NODES + "]",
    "aliases that double": "[&a0 a," + "".join(f"&a{n + 1} [*a{n}, *a{n}]," for n in range(60)) + "]",
}
PAST_A_LIMIT = ("tiny values, too many", "too deep", "aliases that double")
COMMANDS = (
    ["tune", "--dry-run", "--backend", "local", "--env", "THREADS=1,2"],
    ["export", "--env", "THREADS=2"],
)


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(words: list[str], file: Path) -> tuple[float, int]:
    """The CPU time and the exit status of one command."""
    environment = os.environ | {"ZENTUNE_HOME": str(file.parent), "KUBECONFIG": os.devnull}
    began = children_seconds()
    done = subprocess.run(["kubectl-zentune", *words, "-f", str(file)], env=environment, capture_output=True)
    return children_seconds() - began, done.returncode


def kubeconfig(clusters: int) -> str:
    """With a certificate inline for each cluster, and a certificate and a key for each user."""
    data = "QUJD" * 500
    entries: dict[str, Callable[[int], str]] = {
        "clusters": lambda n: f"cluster:\n    server: https://c{n}\n    certificate-authority-data: {data}",
        "contexts": lambda n: f"context:\n    cluster: c{n}\n    user: c{n}",
        "users": lambda n: f"user:\n    client-certificate-data: {data}\n    client-key-data: {data}",
    }
    lines = []
    for key, entry in entries.items():
        lines.append(f"{key}:")
        lines += [f"- name: c{n}\n  {entry(n)}" for n in range(clusters)]
    return "\n".join(lines)


def seconds_to_read(text: str) -> float:
    began = time.process_time()
    read_documents(text, "kubeconfig", max_bytes=64 * 2**20)
    return time.process_time() - began


def main() -> int:
    missed = False
    alone: dict[str, float] = {}
    print(f"{'':24}" + "".join(f"{words[0]:>26}" for words in COMMANDS))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "job.yaml")
        for shape, filling in FILLINGS.items():
            file.write_text(f"{JOB}  filling: {filling}\n")
            row = f"{shape:24}"
            for words in COMMANDS:
                seconds, status = run(words, file)
                ratio = seconds / alone.setdefault(words[0], seconds)
                outcome = {0: "done", 2: "refused"}.get(status, "FAILED")
                row += f"{outcome:>10}{seconds:7.1f} s{ratio:6.1f}x"
                if ratio > MAX_RATIO or outcome != ("refused" if shape in PAST_A_LIMIT else "done"):
                    missed = True
            print(row, flush=True)
    small, large = seconds_to_read(kubeconfig(100)), seconds_to_read(kubeconfig(1000))
    growth = large / small / 10
    print(f"\nkubeconfig: 100 clusters {small:.2f} s, 1,000 clusters {large:.2f} s, {growth:.2f}x for each")
    return int(missed or growth > MAX_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
