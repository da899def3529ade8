"""How planning grows with a script, and `list` with the number of studies.

    python -m benchmarks.growth

Times are CPU seconds. The exit status is 1 if a target is missed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kubectl_zentune.config.schema import Settings
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import Verdict
from kubectl_zentune.study import lifecycle
from kubectl_zentune.study.request import Inputs, Request
from tests.support.plugin import BIN
from tests.support.simulated import simulated_store
from tests.support.trials import trial_record
from tests.workloads.jobs import DATA, job

MAX_GROWTH = 2.0  # of the time for each variable, in a script that is ten times as long
MAX_LIST_RATIO = 10.0  # of 1,000 studies to one, start-up included
STUDIES = 1000


def planning_seconds(variables, home):
    lines = (f"export LOG_DIR_{n}=/data/x{n}\nmkdir -p $LOG_DIR_{n}\n" for n in range(variables))
    source = job("".join(lines) + "python train.py", **DATA)
    knob = {"name": "X", "type": "int", "range": [1, 2]}
    settings = Settings.model_validate({"variables": [knob], "output_dir": str(home)})
    began = time.process_time()
    study = lifecycle.prepare(Request(source, settings), Inputs())
    study.warnings()
    seconds = time.process_time() - began
    assert str(study.next_trial.manifest).count("=/zentune-scratch/data/x") == variables
    return seconds


def list_seconds(home, count):
    began = sum(os.times()[2:4])
    command = [BIN / "kubectl-zentune", "list", "--output-dir", home, "-o", "json"]
    listed = subprocess.run(command, capture_output=True, check=True).stdout
    assert len(json.loads(listed)["studies"]) == count
    return sum(os.times()[2:4]) - began


def store_study(folder):
    store = simulated_store(folder, Plan(), on_disk=True)
    for _ in range(20):
        store.finalize(trial_record(store.reserve_number(), "confirm", state="complete", value=1.0))
    store.update(verdict=Verdict("improved", speedup=1.5))
    store.close()


def main():
    with tempfile.TemporaryDirectory() as temporary:
        home = Path(temporary)
        planning_seconds(1, home)  # imports
        short, long = planning_seconds(40, home), planning_seconds(400, home)
        store_study(home / "study")
        one = list_seconds(home, 1)
        for number in range(1, STUDIES):
            shutil.copytree(home / "study", home / f"study-{number}")
        many = list_seconds(home, STUDIES)
    growth, ratio = long / short / 10, many / one
    print(f"planning: {short:.2f} s for 40 output variables, {long:.2f} s for 400; growth {growth:.2f}")
    print(f"list: {one:.2f} s for one study, {many:.2f} s for {STUDIES}; ratio {ratio:.1f}")
    sys.exit(growth > MAX_GROWTH or ratio > MAX_LIST_RATIO)


if __name__ == "__main__":
    main()
