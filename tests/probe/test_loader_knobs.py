"""`--loader` in real PyTorch, from the command line to the change that it asks for."""

import pytest

from tests.probe.running import reported, run_probed
from tests.support.builders import pytorchjob
from tests.support.paths import TORCH_PYTHON

pytestmark = pytest.mark.pytorch

PROGRAM = """\
import torch
from torch.utils.data import DataLoader, get_worker_info

class Data:
    def __len__(self): return 8
    def __getitem__(self, index): return torch.tensor([float(getattr(get_worker_info(), "num_workers", 0))])

validation = DataLoader(Data(), 4)
training = DataLoader(Data(), 4, False, None, None, 0)
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for batch in training:
    model(batch).sum().backward()
    optimizer.step()
print(f"workers={batch.max():.0f} others={next(iter(validation)).max():.0f}")
"""


def test_only_the_training_loader_is_set_and_the_result_names_its_line(plugin):
    script = plugin.write("train.py", PROGRAM)
    job = plugin.write("job.yaml", pytorchjob(f"{TORCH_PYTHON} {script}"))
    knobs = ["--loader", "num_workers=2", "--maximize", "workers", "--confirm", "0"]
    result = plugin.json("tune", "-f", job, "--backend", "local", *knobs)
    assert [(trial["value"], trial["metrics"]["others"]) for trial in result["trials"]] == [(0, 0), (2, 0)]
    assert result["best"]["code_changes"] == [
        {"file": str(script), "line": 9, "name": "num_workers", "value": 2}
    ]

    exported = plugin.run("export", "-f", job, "--force")
    assert exported.stdout == job.read_text()
    assert "line 9: pass num_workers=2" in " ".join(exported.stderr.split())
    assert "in your code" in plugin.run("export", "-f", job, "--loader", "num_workers=2", code=2).stderr


def test_a_knob_that_the_loader_cannot_take_does_not_count_as_tried(plugin):
    script = plugin.write("train.py", PROGRAM)
    job = plugin.write("job.yaml", pytorchjob(f"{TORCH_PYTHON} {script}"))
    knobs = ["--loader", "persistent_workers=true", "--maximize", "workers", "--confirm", "0"]
    done = plugin.run("tune", "-f", job, "--backend", "local", *knobs)
    assert "was not set: the DataLoader has no workers" in " ".join(done.stderr.split())
    assert [trial["state"] for trial in plugin.json("show")["trials"]] == ["complete", "failed"]


# It prints how many processes have loaded data in two epochs, beside its own.
TWO_EPOCHS = """\
import os, torch
class Data:
    def __len__(self): return 2
    def __getitem__(self, index): return os.getpid()
loader = torch.utils.data.DataLoader(Data(), {})
weight, loaded_by = torch.ones(1, requires_grad=True), set()
for batch in (batch for _ in range(2) for batch in loader):
    weight.sum().backward()
    loaded_by.add(batch.item())
print(len(loaded_by - {{os.getpid()}}))
"""
FOR_WORKERS = "persistent_workers=True, prefetch_factor=4, timeout=60, multiprocessing_context='fork'"


@pytest.mark.parametrize(
    ("written", "line", "arguments", "workers", "refused"),
    [
        ("num_workers=1", 5, {"persistent_workers": True}, 1, []),
        (f"num_workers=1, {FOR_WORKERS}", 5, {"num_workers": 0}, 0, []),
        ("num_workers=1", 6, {"persistent_workers": True}, 2, ["DataLoader.persistent_workers"]),
    ],
    ids=["persistent workers", "no workers", "another line"],
)
def test_arguments_are_bound_before_the_loader_is_made(tmp_path, written, line, arguments, workers, refused):
    script = tmp_path / "train.py"
    script.write_text(TWO_EPOCHS.format(written))
    settings = {"loader": {"file": str(script), "line": line, "arguments": arguments}}
    done = run_probed(tmp_path, TORCH_PYTHON, script, settings=settings)
    assert done.returncode == 0, done.stderr
    seen = reported(done.stderr)
    assert (int(done.stdout), list(seen.inspection.refused), seen.errors) == (workers, refused, [])
