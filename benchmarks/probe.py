"""What the probe adds to a training step, as a share of a 10 ms step.

Usage: python -m benchmarks.probe PYTHON, where PYTHON has PyTorch.

A real step's noise is larger than the probe's cost. So the loop here does next to nothing, runs with the
probe and without it at the same time, and counts the processor time of all its threads.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.marks import Marks
from kubectl_zentune.backends.local.probe import with_probe
from kubectl_zentune.probe.protocol import PIPES_VARIABLE

STEP = 0.010
TARGET = 0.01
HELD = 0.28  # of the bare loop's time. The cost is so near TARGET that noise alone would cross that
ROUNDS = 5

# It sleeps, so that the probe reports as often for each step as in a real job.
LOOP = f"""
import time, torch
torch.set_num_threads(1)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.randn(1100, 4)), batch_size=1)
for step, (x,) in enumerate(loader):
    if step == 100:
        began = time.process_time()
    model(x).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    time.sleep({STEP})
print((time.process_time() - began) / 1000)
"""


def printed(python, code, env):
    return subprocess.run([python, "-c", code], env=env, capture_output=True, check=True).stdout


def side_by_side(python, sides):
    """Both sides meet the same machine, whose speed may change from one minute to the next."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda env: float(printed(python, LOOP, env)), sides))


def start_up(python, env):
    began = time.monotonic()
    printed(python, "pass", env)
    return time.monotonic() - began


def main(python):
    with tempfile.TemporaryDirectory() as folder:
        probed = with_probe(os.environ, Path(folder), {"heartbeat": True})
        probed |= {PIPES_VARIABLE: "/proc/self/fd/2", "PYTHONDONTWRITEBYTECODE": "1"}  # as in a pod
        sides = (dict(os.environ), probed)
        steps = [side_by_side(python, sides) for _ in range(ROUNDS)]
        starts = [[start_up(python, env) for env in sides] for _ in range(9)]
    cost = statistics.median(carried - bare for bare, carried in steps)
    print(
        "A step's processor time, without and with it:", [[f"{s * 1e3:.3f} ms" for s in row] for row in steps]
    )
    print(f"It adds {cost * 1e3:.3f} ms to a step: {cost / STEP:.2%} of 10 ms (target: under {TARGET:.0%}).")
    print(f"It adds {statistics.median(b - a for a, b in starts) * 1e3:.0f} ms to each start of Python.")
    marks = Marks()
    share = statistics.median(carried / bare - 1 for bare, carried in steps)
    marks.at_most("Of the bare loop's processor time", share, HELD)
    return marks.has_missed


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
