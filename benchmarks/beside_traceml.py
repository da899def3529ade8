"""How many slow jobs' causes `profile` and TraceML name first, and what each adds to a step.

Usage: python -m benchmarks.beside_traceml PYTHON [FAULT ...], where PYTHON has PyTorch, transformers,
accelerate, Lightning and `pip install traceml-ai==0.5.0`.

TraceML speaks once a job ends, so it gets the job cut to a few steps. It sends nothing off the machine: its
ranks report to its own aggregator, on loopback.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kubectl_zentune.backends.local.probe import with_probe

JOB = str(Path(__file__).with_name("slow_job.py").resolve())
# Each fault's cause, its framework, and the steps of a whole run.
FAULTS = {
    "slow-data": ("input", "trainer", 10_000),
    "worker-restarts": ("input", "lightning", 10_000),
    "uneven-ranks": ("straggler", "trainer", 10_000),
    "all-reduces": ("communication", "lightning", 10_000),
    "evaluates": ("evaluation", "trainer", 10_000),
    "saves": ("checkpoint", "lightning", 10_000),
    "collects-garbage": ("garbage-collection", "trainer", 10_000),
    "anomaly-mode": ("debugging", "lightning", 10_000),
    "padding": ("padding", "trainer", 10_000),
    "reads-norms": ("host-sync", "lightning", 10_000),
    "recompiles": ("recompiling", "trainer", 500),
    "prepares-data": ("startup", "lightning", 100),
    "logs": ("python", "trainer", 10_000),
}
TWO_RANKS = ("uneven-ranks", "all-reduces")
SHORT_STEPS, COST_STEPS = 100, 500
# What counts as naming a cause. Its "residual" is all that is outside the step, and is taken for `python`.
TRACEML_CAUSES = {"INPUT_BOUND": "input", "STRAGGLER": "straggler", "RESIDUAL_HEAVY": "python"}
OFFLINE = {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
OFFLINE |= {"GLOO_SOCKET_IFNAME": "lo"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def output(words, folder, env=os.environ):
    done = subprocess.run(words, cwd=folder, env={**env, **OFFLINE}, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{words} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def by_profile(python, fault, folder):
    _, framework, steps = FAULTS[fault]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher = [*launcher, f"--master-port={free_port()}"] if fault in TWO_RANKS else []
    container = {
        "name": "job",
        "image": "none",
        "command": [python, *launcher, JOB, framework, fault, str(steps)],
    }
    pod = {"restartPolicy": "Never", "containers": [container]}
    job = {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": fault},
        "spec": {"template": {"spec": pod}},
    }
    Path(folder, "job.json").write_text(json.dumps(job))
    options = ["-f", "job.json", "--backend", "local", "--output-dir", "studies", "-o", "json"]
    profile = json.loads(
        output([Path(sys.executable).with_name("kubectl-zentune"), "profile", *options], folder)
    )
    return profile["bottleneck"], profile["findings"]


def traceml(python, framework, fault, steps):
    ports = ["--aggregator-port", free_port(), "--master-port", free_port()]
    options = ["--mode", "summary", "--nproc-per-node", str(1 + (fault in TWO_RANKS)), *ports]
    return [Path(python).with_name("traceml"), "run", JOB, *options, "--args", framework, fault, str(steps)]


def by_traceml(python, fault, folder):
    output(traceml(python, FAULTS[fault][1], fault, SHORT_STEPS), folder)
    [summary] = Path(folder).glob("logs/*/final_summary.json")
    return json.loads(summary.read_text())["primary_diagnosis"]["kind"]


def costs(python, framework):
    """Milliseconds of a step in the training process. All three run at once, to meet the same machine."""
    bare = [python, JOB, framework, "none", str(COST_STEPS)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        probed = with_probe(os.environ, Path(folder, "probe"), {})
        sides = [
            (bare, os.environ),
            (bare, probed),
            (traceml(python, framework, "none", COST_STEPS), os.environ),
        ]
        printed = "".join(pool.map(lambda side: output(side[0], folder, side[1]), sides))
        printed += "".join(path.read_text() for path in Path(folder).glob("logs/**/*stdout*"))
    return [1e3 * float(each) for each in re.findall(r"processor time of a step: (\S+)", printed)[:3]]


def main(python, *faults):
    ours = theirs = 0
    for fault in faults or FAULTS:
        cause, framework, _ = FAULTS[fault]
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
            runs = [pool.submit(tool, python, fault, folder) for tool in (by_profile, by_traceml)]
            (bottleneck, findings), diagnosis = (run.result() for run in runs)
        ours += bottleneck == cause
        theirs += any(kind in diagnosis and named == cause for kind, named in TRACEML_CAUSES.items())
        found = ", ".join("{cause} {share:.0%} (line {line})".format_map(each) for each in findings)
        print(f"{fault:17} {framework:10} TraceML: {diagnosis:20} profile: {found}", flush=True)
    print(f"Named first, of {len(faults or FAULTS)}: profile {ours}, TraceML {theirs}.")
    for framework in () if faults else ("trainer", "lightning"):
        print(f"{framework}: a step's processor time is", end=" ")
        print(
            "{:.2f} ms alone, {:.2f} with the probe, {:.2f} with TraceML.".format(*costs(python, framework))
        )
    return int(ours < 2 * theirs)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
