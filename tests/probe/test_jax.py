"""What the probe counts in real JAX."""

import sys
from pathlib import Path

import pytest

from tests.probe.running import reported, run_probed
from tests.support.paths import CLIENTS

pytestmark = pytest.mark.clients


def test_a_step_is_a_compiled_call_that_takes_a_gradient_and_is_told_once_it_is_done(tmp_path):
    program = Path(__file__).with_name("with_jax.py")
    env = {"PYTHONPATH": f"{CLIENTS}/python", "PYTHONPYCACHEPREFIX": f"{CLIENTS}/compiled"}
    done = run_probed(tmp_path, sys.executable, program, env=env, settings={"jax": True})
    seen = reported(done.stderr)
    assert (done.returncode, seen.errors) == (0, []), seen.text
    assert b"not done" not in seen.text
    last = seen.progress[-1]
    assert (last.steps, last.samples, last.total_steps) == (24, 24 * 1024, 24)
    assert len(seen.progress) > 3
    assert (seen.inspection.trains, seen.inspection.adapters) == (True, ("jax",))
