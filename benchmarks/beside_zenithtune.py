"""Real runs beside ZenithTune, on the cluster that KUBECONFIG names. Needs ../shared/lab.

Usage: python -m benchmarks.beside_zenithtune ZENITHTUNE_PYTHON overhead|example|long
ZENITHTUNE_PYTHON is the interpreter of a virtual environment that has aibooster 0.5.0.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from benchmarks.marks import Marks
from tests.support.builders import pytorchjob
from tests.support.cluster import Namespace, wait_until
from tests.support.paths import SHARED

LAB = SHARED / "lab"
PLUGIN = Path(sys.executable).parent / "kubectl-zentune"
KNOBS = ["--env", "OMP_NUM_THREADS=1..8", "--flag", "num-workers=0..4"]
IDLE_TRIALS = 12
LONG_STEPS = 3000  # ten minutes

# One script for both tools: only the import lines differ.
SCRIPT = """
import json, re, sys
{imports}

def job_converter(trial, job):
    job.set_env("OMP_NUM_THREADS", str(trial.suggest_int("OMP_NUM_THREADS", 1, 8)))
    command = job.get_command()
    builder = CommandBuilder(command[-1].strip())
    builder.append(f"--num-workers {{trial.suggest_int('num-workers', 0, 4)}}")
    return job.set_command([*command[:-1], builder.get_command()])

def value_extractor(log_path, job):
    return float(re.search(r"Elapsed time: ([0-9.]+)", open(log_path).read())[1])

tuner = PyTorchJobTuner(sys.argv[1], get_namespace=sys.argv[2], submit_namespace=sys.argv[2])
value, params = tuner.optimize(job_converter, value_extractor, n_trials=int(sys.argv[3]))
print(json.dumps([value, params, sum(trial.value is not None for trial in tuner.study.trials)]))
"""
THEIR_IMPORTS = """
from aibooster.intelligence.zenith_tune.command import CommandBuilder
from aibooster.intelligence.zenith_tune.integration.kubernetes import PyTorchJobTuner
"""
OUR_IMPORTS = "from kubectl_zentune import CommandBuilder, PyTorchJobTuner"


def timed(*argv):
    """A program's standard output and wall time. It runs in a folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        done = subprocess.run(list(map(str, argv)), cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.monotonic() - start


def run_script(python, imports, name, namespace, trials):
    output, seconds = timed(python, "-c", SCRIPT.format(imports=imports), name, namespace.name, trials)
    value, params, finished = json.loads(output.splitlines()[-1])
    print(f"  ({finished} of {trials} trials gave a value)")
    return value, params, seconds


def run_plugin(name, namespace, *options):
    output, seconds = timed(
        PLUGIN, "tune", name, *namespace.flags, *options, "--output-dir", ".", "-o", "json"
    )
    return json.loads(output), seconds


def requests_in(namespace):
    return timed(LAB / "lab", "requests")[0].count(f"/namespaces/{namespace.name}/")


def overhead(python, namespace, marks):
    namespace.create(pytorchjob("/bin/echo Elapsed time: 1"))
    options = ["--env", "X=1..40", "--no-baseline", "--confirm", "0", "--n-trials"]
    options += [IDLE_TRIALS, "--minimize", "Elapsed time"]
    runs = {
        "ZenithTune": lambda: run_script(python, THEIR_IMPORTS, "job", namespace, IDLE_TRIALS)[-1],
        "the same script on kubectl_zentune": lambda: run_script(
            sys.executable, OUR_IMPORTS, "job", namespace, IDLE_TRIALS
        )[-1],
        "kubectl zentune tune": lambda: run_plugin("job", namespace, *options)[-1],
    }
    seconds = {}
    for name, run in runs.items():
        before = requests_in(namespace)
        seconds[name] = run()
        each = (requests_in(namespace) - before) / IDLE_TRIALS
        print(
            f"{name}: {seconds[name]:.1f} s, {seconds[name] / seconds['ZenithTune']:.2f} of ZenithTune's, "
            f"{each:.1f} requests a trial"
        )
    marks.at_most("Of ZenithTune's wall time", seconds["kubectl zentune tune"] / seconds["ZenithTune"], 0.6)
    helps, bare = (
        [timed(*argv)[1] for _ in range(11)] for argv in ([PLUGIN, "--help"], [sys.executable, "-c", ""])
    )
    print(
        f"--help: {statistics.median(helps):.3f} s, "
        f"{statistics.median(helps) / statistics.median(bare):.1f} times Python's own start"
    )


def run_again(namespace, job, params):
    """The run time that a whole run prints, with no tuner involved."""
    job = json.loads(json.dumps(job)) | {"metadata": {"name": f"again-{time.time_ns() % 10**9}"}}
    job["spec"].pop("runPolicy")
    container = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    if params:
        container["env"] = [{"name": "OMP_NUM_THREADS", "value": str(params["OMP_NUM_THREADS"])}]
        container["command"][-1] += f" --num-workers {params['num-workers']}"
    namespace.create(job)
    pod = f"{job['metadata']['name']}-worker-0"
    found = wait_until(
        lambda: (
            time.sleep(2) or re.search(r"Elapsed time: (\S+)", namespace.kubectl("logs", pod, check=False))
        ),
        3600,
    )
    namespace.kubectl("delete", "pytorchjob", job["metadata"]["name"])
    return float(found[1])


def compare(python, namespace, marks, *, long):
    scripts, job = yaml.safe_load_all((LAB / "job_training.yaml").read_text())
    container = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]
    container["command"][-1] = container["command"][-1].strip() + f" --steps {LONG_STEPS}" * long
    if long:
        container["resources"]["limits"]["cpu"] = "500m"
    # ZenithTune would copy `suspend` into its trials, so the source is a run that has ended.
    namespace.create(scripts, job)
    wait = ["wait", "--for=condition=Succeeded", "pytorchjob/job-training", "--timeout=1h"]
    namespace.kubectl(*wait)
    as_it_is = float(re.search(r"Elapsed time: (\S+)", namespace.kubectl("logs", "job-training-worker-0"))[1])
    print(f"the job as it is: {as_it_is:.1f} s")
    job["spec"]["runPolicy"] = {}

    def report(tool, seconds, params, claimed):
        again = statistics.median(run_again(namespace, job, params) for _ in range(1 if long else 3))
        print(
            f"{tool}: {seconds:.0f} s ({seconds / as_it_is:.2f} runs of the job); {params}; "
            f"claimed {claimed or 1:.2f}x, run again {as_it_is / again:.2f}x"
        )
        return seconds, again

    value, params, seconds = run_script(python, THEIR_IMPORTS, "job-training", namespace, 10)
    theirs = report("ZenithTune", seconds, params, as_it_is / value)
    result, seconds = run_plugin("job-training", namespace, *KNOBS)
    print(f"  ({result['verdict']}, {len(result['trials'])} trials, {result['trial_seconds']:.0f} s running)")
    ours = report("kubectl zentune", seconds, result["best"]["params"], result["speedup"])
    marks.at_least("The winner's speed, of ZenithTune's", theirs[1] / ours[1], 0.9)
    if long:
        marks.at_least("Times less cluster time", theirs[0] / ours[0], 12, "{:.1f}")


def main(python, case):
    sys.stdout.reconfigure(line_buffering=True)
    namespace = Namespace(os.environ["KUBECONFIG"], f"benchmark-{time.time_ns() % 10**9}")
    namespace.kubectl("create", "namespace", namespace.name)
    marks = Marks()
    try:
        wait_until(lambda: namespace.kubectl("get", "serviceaccount", "default", check=False))
        if case == "overhead":
            overhead(python, namespace, marks)
        else:
            compare(python, namespace, marks, long=case == "long")
    finally:
        namespace.kubectl("delete", "namespace", namespace.name, "--wait=false")
    return marks.has_missed


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[2] not in ("overhead", "example", "long"):
        sys.exit(__doc__)
    sys.exit(main(*sys.argv[1:]))
