"""A run's length, as its outermost loop shows it."""

import pytest

from tests.probe.running import base_python, reported, run_probed

# A module named torch is all that the probe needs to count steps.
START = """
import sys, types, torch
from zentune_probe.loop import loop
args = types.SimpleNamespace(rounds=7)
tqdm = lambda items, **more: items
def step(count=1):
    for _ in range(count):
        loop.stepped(args)
"""
LOOPS = {
    "for i in range(20): step()": 20,
    "for i in range(1, args.rounds + 1): step(3)": 21,
    "for i in tqdm(range(0, 40, 4), desc='x'): step(2)": 20,
    "def main(first, last):\n  for epoch in range(first, last): step(4)\nmain(2, 7)": 20,
    "for i in range(6):\n  for k in range(9):\n    step()\n    if k == 1: break": 12,
    "n, max_steps = 0, 12\nwhile n < max_steps: step(); n += 1": 12,
    "n, max_iters = 0, 12\nwhile True:\n  step(); n += 1\n  if n > max_iters: break": 13,
    "n, max_iters = 0, 12\nwhile True:\n  step(); n += 1\n  if n >= max_iters: break": 12,
    "n, max_steps = 0, 12\nwhile n < max_steps: step(); n += 2": None,
    "n, patience = 0, 12\nwhile n < patience: step(); n += 1": None,
    "for i in range(99):\n  step()\n  if i == 9: break": None,
    "def main():\n  for i in range(99):\n    step()\n    if i == 9: return\nmain()": None,
    "for i in range(99):\n  step()\n  if i == 9: sys.exit()": None,
    "for i in range(6): step(i + 1)": None,
    "for i in range(40):\n  if i % 4 == 0: step()": None,
    "for fold in 'ab':\n  for i in range(9): step()": None,
    "sizes = [9, 5]\nfor i in range(sizes.pop()): step()\nassert sizes == [9]": None,
}


@pytest.mark.parametrize("loop", LOOPS)
def test_only_a_loop_that_must_run_to_its_end_gives_a_length(tmp_path, loop):
    (tmp_path / "torch.py").write_text("__version__ = '2.0'")
    (tmp_path / "train.py").write_text(START + loop)
    done = run_probed(tmp_path, base_python(), "train.py")
    seen = reported(done.stderr)
    assert done.returncode == 0, seen.text
    assert seen.progress[-1].total_steps == LOOPS[loop]
    assert not [error for error in seen.errors if "length" in error]
