"""`--code` in real PyTorch, from the command line to the script that `export` writes."""

import codecs
import subprocess

import pytest

from tests.probe.running import reported, run_probed
from tests.support.builders import pytorchjob
from tests.support.paths import TORCH_PYTHON

pytestmark = pytest.mark.pytorch

# Each setting that reaches it is a digit of its score.
PROGRAM = """\
import argparse, dataclasses, gc, textwrap, torch
parser = argparse.ArgumentParser()
parser.add_argument("-b", "--batch-size", type=int)
batch, full = parser.parse_args().batch_size, []
torch.autograd.set_detect_anomaly(True)
gc.disable(), gc.callbacks.append(lambda phase, _: full.append(phase))
lines = textwrap.wrap("a b", 9)
def optimizer_for(net):
\treturn torch.optim.AdamW(net.parameters(), lr=0.1)  # 学習率
model = torch.nn.Linear(1, 1)
optimizer = optimizer_for(model)
@dataclasses.dataclass
class Config:
\tis_fast: bool = False
class Model:
\tdef fit(self, size=0): return size
def own(level=0): return level
in_script = [Config().is_fast, own(), Model().fit()]
for _ in range(4):
\tmodel(torch.ones(1)).backward()
\toptimizer.step()
\tgc.collect()
digits = [optimizer.defaults["fused"], not full, not torch.is_anomaly_enabled()]
digits += [torch.backends.cudnn.benchmark, *in_script]
print(f"score={sum(10**at * bool(on) for at, on in enumerate([*digits, len(lines) - 1, batch - 8]))}")
"""
KNOBS = (
    "AdamW.fused=true", "gc_collect=false", "detect_anomaly=false", "cudnn_benchmark=true", "wrap.width=1",
    "Config.is_fast=true", "own.level=1", "fit.size=1",
)  # fmt: skip


def test_the_exported_script_does_what_the_winner_did(plugin):
    script = plugin.write("train.py", PROGRAM)
    job = plugin.write("job.yaml", pytorchjob(f"{TORCH_PYTHON} {script} -b 8"))
    knobs = [word for knob in KNOBS for word in ("--code", knob)] + ["--flag", "batch-size=16"]
    result = plugin.json(
        "tune", "-f", job, "--backend", "local", *knobs, "--maximize", "score", "--confirm", "0"
    )
    assert [trial["value"] for trial in result["trials"]] == [0, 111111111]

    written = job.read_text()
    script.write_text(PROGRAM + "print()\n")
    refused = plugin.run("export", "-f", job, "-f", script, "--in-place", code=2)
    assert job.read_text() == written and "not confirmed" in refused.stderr
    forced = plugin.run("export", "-f", job, "-f", script, "--in-place", "--force")
    assert "line 9: pass fused=True" in " ".join(forced.stderr.split())
    assert script.read_text() == PROGRAM + "print()\n" and job.read_text() == written.replace("-b 8", "-b 16")

    script.write_bytes(codecs.BOM_UTF8 + PROGRAM.replace("\n", "\r\n").encode())
    plugin.run("export", "-f", job, "-f", script, "--in-place", "--force")
    expected = (
        PROGRAM.replace("anomaly(True)", "anomaly(False)")
        .replace('"a b", 9', '"a b", 1')
        .replace("\treturn", "\ttorch.backends.cudnn.benchmark = True\n\treturn")
        .replace("lr=0.1", "lr=0.1, fused=True")
        .replace("Config().is_fast, own()", "Config(is_fast=True).is_fast, own(level=1)")
        .replace("fit()", "fit(size=1)")
        .replace("\tgc.collect()\n", "")
    )
    assert script.read_bytes() == codecs.BOM_UTF8 + expected.replace("\n", "\r\n").encode()
    assert subprocess.check_output([TORCH_PYTHON, script, "-b", "16"], text=True) == "score=111111111\n"


COMPILED = """\
import torch
graphs, compile = [], torch.compile
torch.compile = lambda function: compile(function, backend=lambda graph, _: graphs.append(graph) or graph)
class Net(torch.nn.Linear):
    def forward(self, x): return super().forward(x).sin()
net = Net(1, 1)
optimizer = torch.optim.SGD(net.parameters(), 0.1)
torch.backends.cuda.matmul.allow_tf32 = False
for _ in range(20):
    net(torch.ones(1)).backward()
    optimizer.step()
print(len(graphs), *net.state_dict())
"""


def test_a_model_is_compiled_in_place_and_a_mode_that_the_program_undoes_is_refused(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(COMPILED)
    order = {"value": True, "places": [[str(script), 7]]}
    done = run_probed(
        tmp_path, TORCH_PYTHON, script, settings={"switches": {"compile": order, "tf32": order}}
    )
    seen = reported(done.stderr)
    assert (done.stdout.split(), seen.errors) == ([b"1", b"weight", b"bias"], [])
    assert seen.inspection.refused == {"tf32": "the program sets it again later"}


SPARSE = """\
import torch
table = torch.nn.Embedding(4, 1, sparse=True)
optimizer = torch.optim.SGD(table.parameters(), 0.1)
table(torch.tensor(0)).backward()
optimizer.step()
"""


def test_sparse_gradients_are_seen(tmp_path):
    seen = reported(run_probed(tmp_path, TORCH_PYTHON, "-c", SPARSE, settings={"tunables": True}).stderr)
    assert (seen.inspection.switches["cannot_fuse"], seen.errors) == (True, [])
