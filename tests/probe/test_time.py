"""Where the probe says that the time goes, in real PyTorch: on the host, a simulated device and CUDA."""

from pathlib import Path

import pytest

from kubectl_zentune.measurement.budget import Ledger
from kubectl_zentune.measurement.findings import findings_in
from kubectl_zentune.model.events import TimeSpent
from kubectl_zentune.model.trial import Measured
from tests.probe.running import reported, run_probed
from tests.support.builders import pytorchjob
from tests.support.paths import TORCH_PYTHON

pytestmark = pytest.mark.pytorch

SLOW = Path(__file__).with_name("slow")
GIB = 2**30
CAUSES = {
    "draws_from_a_generator": "input",
    "calls_for_each_batch": "input",
    "evaluates_with_no_loader": "evaluation",
    "evaluates_with_no_mode": "evaluation",
    "saves_often": "checkpoint",
    "collects_garbage": "garbage-collection",
    "logs_slowly": "python",
    "pads_to_a_fixed_length": "padding",
    "one_rank_has_larger_batches": "straggler",
    "reduces_each_micro_batch": "communication",
}


def reports_of(folder, file, *words):
    """Each program's, with its budget and its findings. One run, since importing PyTorch takes longest."""
    done = run_probed(folder, TORCH_PYTHON, SLOW / file, folder, *words)
    seen = {path.name: reported(path.read_bytes()) for path in folder.glob("[a-z]*") if path.is_file()}
    assert done.returncode == 0, (done.stderr, {name: each.text for name, each in seen.items()})
    assert {name: each.errors for name, each in seen.items() if each.errors} == {}
    for each in seen.values():
        ledger = Ledger()
        for event in each.events:
            if isinstance(event, TimeSpent):
                ledger.add(event)
        each.budget = ledger.budget(Measured())
        each.findings = sorted(findings_in(each.budget), key=lambda finding: -finding.share)
    return seen


def line_of(finding):
    return Path(finding.file).read_text().splitlines()[finding.line - 1]


def test_each_cause_comes_first_with_its_line_and_a_healthy_loop_has_none(tmp_path):
    seen = reports_of(tmp_path, "on_the_host.py")
    first = {name: seen[name].findings[0] for name in CAUSES}
    assert {name: finding.cause for name, finding in first.items()} == CAUSES
    assert [name for name, finding in first.items() if name not in line_of(finding).partition("#")[2]] == []
    assert all(0.25 < finding.share < 0.95 for finding in first.values()), first

    straggler = first["one_rank_has_larger_batches"]
    assert straggler.rank == 1 and "4 times as large" in straggler.advice
    assert "4 all-reduces where 1 would do" in first["reduces_each_micro_batch"].advice
    assert "90% of the tokens" in first["pads_to_a_fixed_length"].advice
    assert "debugging" in [finding.cause for finding in seen["looks_for_anomalies"].findings]
    assert seen["compiles_each_step"].findings[0].cause == "recompiling"
    assert seen["compiles_each_step"].progress[-1].compiled_steps == 5
    for name in ("is_healthy", "has_no_module", "keeps_a_frozen_part"):
        assert seen[name].budget.time["forward"] > 0.7 and seen[name].budget.time["evaluation"] == 0, name
        assert [each for each in seen[name].findings if each.share > 0.15] == []  # a busy machine stalls it


@pytest.mark.parametrize("kind", ["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_on_a_device_the_time_is_the_devices_and_the_probe_never_waits_for_it(tmp_path, kind):
    seen = reports_of(tmp_path, "on_a_device.py", kind)

    starved = seen["waits_for_data"]
    assert starved.findings[0].cause == "input" and starved.values["input_wait"] > 0.6
    assert starved.budget.ranks[0].busy < 0.3

    busy = seen["hides_its_wait_behind_the_device"]
    assert busy.values["input_wait"] < 0.1 and busy.budget.ranks[0].busy > 0.85
    assert busy.budget.time["forward"] == pytest.approx(1 / 3, abs=0.15)
    assert busy.budget.time["backward"] == pytest.approx(2 / 3, abs=0.15)
    assert "input" not in [finding.cause for finding in busy.findings]

    [reads] = [each for each in seen["reads_each_norm"].findings if each.cause == "host-sync"]
    assert reads.share > 0.2 and "8 times a step" in reads.advice and "# the read" in line_of(reads)

    assert seen["has_large_gradients_that_overflow"].values["not_finite"] >= 2
    assert seen["captures_a_graph"].progress[-1].steps == 5

    peak, size = busy.values["peak_gpu_memory"], busy.values["gpu_memory"]
    if kind == "sim":  # the second device, with the other process's memory and without PyTorch's cache
        assert (peak, size, busy.inspection.gpu) == (14 * GIB, 16 * GIB, "Simulated")
    else:  # its tensors are a few bytes, and the context is far more
        assert GIB / 16 < peak <= size


@pytest.mark.gpu
def test_profile_sees_a_real_gpu_through_the_local_backend(plugin):
    code = """
import torch
net = torch.nn.Linear(4096, 4096).cuda()
optimizer, x = torch.optim.SGD(net.parameters(), 0.01), torch.ones(8192, 4096, device="cuda")
while True:
    net(x).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
"""
    job = plugin.write("job.yaml", pytorchjob([str(TORCH_PYTHON), "-c", code]))
    profile = plugin.json("profile", "-f", job, "--backend", "local")
    assert (profile["bottleneck"], profile["findings"]) == ("compute", [])
    assert profile["time"]["forward"] + profile["time"]["backward"] > 0.7
    assert 0 < profile["peak_gpu_memory"] <= profile["gpu_memory"]
