"""`--loader` in real PyTorch, from the command line to the change that it asks for."""

from pathlib import Path

import pytest

from tests.support.builders import pytorchjob
from tests.support.paths import TORCHRUN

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
    job = plugin.write("job.yaml", pytorchjob(f"{Path(TORCHRUN).with_name('python')} {script}"))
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
