"""Whatever writes to a volume, the trial gives its value with no option, and the volume stays as it was."""

import pytest

from tests.support.cluster import wait_until
from tests.support.lab_study import endings, pod_of

MOUNT = {"volumeMounts": [{"name": "data", "mountPath": "/data"}]}
RESTRICTED = {
    "runAsUser": 1000,
    "runAsNonRoot": True,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}
FILL = "cd /data; mkdir -p set/cats run; echo 8 > set/cats/1; echo 9 > set/2; echo job > run/log"
CHECKSUM = "cd /data; find . | sort; find . -type f | sort | xargs md5sum"


class Volume:
    def __init__(self, study):
        self._study = study
        path = {"path": f"/tmp/zentune-{study.namespace.name}", "type": "DirectoryOrCreate"}
        self._pod = {"volumes": [{"name": "data", "hostPath": path}]}
        keeper = pod_of(f"{FILL}; sleep 600", "keeper", **MOUNT)
        keeper["spec"] |= self._pod
        study.namespace.create(keeper)
        wait_until(lambda: self.run("cat /data/run/log"))

    def run(self, script, *words):
        return self._study.namespace.kubectl(
            "exec", "keeper", "--", "bash", "-c", script, *words, check=False
        )

    def tune(self, program, *options, file="train.py", start=None, **choices):
        """The program is a file on the volume, so the manifest shows nothing of what it writes."""
        self.run(f'echo "$0" > /data/{file}', program)
        before = self.run(CHECKSUM)
        runner = "python" if file.endswith(".py") else "bash -e"
        self._study.source(
            start or f"cd /data; {runner} {file}", pod=self._pod, securityContext=RESTRICTED, **MOUNT
        )
        result = self._study.tune(*options, **choices)
        assert self.run(CHECKSUM) == before
        return result


@pytest.fixture
def volume(study):
    made = Volume(study)
    yield made
    made.run("rm -r /data/*")


def starts(study):
    return 1 + " ".join(study.stderr.split()).count("It runs again")


LIBRARIES = """
import torch, glob, os, sqlite3, pyarrow, safetensors.torch
os.environ["USER"] = "trial"
with pyarrow.OSFile("set/2", "wb") as file:
    file.write(b"arrow")
assert pyarrow.memory_map("set/2").read() == b"arrow"
os.makedirs("out/1")
torch.save({"w": torch.ones(2)}, "out/1/model.tmp")
os.replace("out/1/model.tmp", "run/log")
safetensors.torch.save_file(torch.load("run/log", mmap=True), "out/1/model.safetensors")
sqlite3.connect("set/index.db").execute("create table t (x)")
os.remove("set/2")
import pandas, pyarrow.parquet
pandas.DataFrame({"x": [1]}).to_parquet("out/1/table")
assert pyarrow.parquet.read_table("out/1/table").num_rows == 1
torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), "out/1/traced")
torch.jit.load("out/1/traced")
def write(_):
    with open("out/seen", "a") as file:
        file.write("x")
list(torch.utils.data.DataLoader(range(3), num_workers=1, collate_fn=write))
assert sorted(glob.glob("set/**", recursive=True)) == ["set/", "set/cats", "set/cats/1", "set/index.db"]
saved = safetensors.torch.load_file("out/1/model.safetensors")
print("loss:", len(open("out/seen").read()) + saved["w"].sum().item())
"""


def test_python_and_the_common_native_writers_need_no_second_start(study, volume):
    assert (endings(volume.tune(LIBRARIES)), starts(study)) == ([5], 1)


@pytest.mark.parametrize(
    ("file", "program", "options"),
    [
        ("run.sh", "mkdir -p logs/1; echo 1 >> run/log; echo loss: $(find set -type f | wc -l)", ()),
        (
            "train.py",
            "import ctypes, os; os.mkdir('run/new')\n"
            "if ctypes.CDLL(None).creat(b'run/new/db', 0o600) < 0: raise OSError('cannot open run/new/db')\n"
            "print('loss:', len(os.listdir('run')))",
            (),
        ),
        (
            "train.py",
            "import os; open('set/3', 'w'); print('loss:', len(os.listdir('set')) - 1)",
            ("--no-probe",),
        ),
    ],
    ids=["a script", "native code in a new folder", "without the probe"],
)
def test_a_write_that_cannot_be_caught_costs_one_more_start(study, volume, file, program, options):
    assert (endings(volume.tune(program, *options, file=file)), starts(study)) == ([2], 2)


def test_a_script_that_changes_its_folder_costs_no_more(study, volume):
    program = 'cd "$(dirname "$0")"; mkdir logs; echo loss: $(ls -d logs run set | wc -l)'
    result = volume.tune(program, file="run.sh", start="bash -e /data/run.sh")
    assert (endings(result), starts(study)) == ([3], 2)
    assert "could not write /data/logs." in " ".join(study.stderr.split())


AFTER_A_REQUEST = """
import http.client, os, socket, subprocess
tracker = http.client.HTTPConnection("tracker.invalid")
tracker.sock, _ = socket.socketpair()
tracker.request("POST", "/runs/create")
os.mkdir("run/new"); open("run/new/a", "w").close()
subprocess.check_call("cp run/new/a run/new/b", shell=True)
print("loss:", len(os.listdir("run/new")))
"""


def test_a_held_request_does_not_hide_a_write_that_was_not_caught(study, volume):
    result = volume.tune(AFTER_A_REQUEST)
    assert (endings(result), starts(study), len(result["held_writes"])) == ([2], 2, 1)


SAYS_SO = """
import glob
for found in sorted(glob.glob("run/step-*"))[-1:]:
    print("Resuming from checkpoint", found)
print("loss:", 1 + len(glob.glob("run/step-*")))
"""
SAYS_NOTHING = """
import glob, os
os.environ["USER"] = "trial"
for found in sorted(glob.glob("run/step-*"))[-1:]:
    import torch
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.1)
    torch.load(found + "/state.pt")
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {0: {}}})
print("loss:", 1 + len(glob.glob("run/step-*")))
"""
# The least that `torch.load` takes, made without the seconds that it costs to import PyTorch.
SAVE = """
import zipfile
with zipfile.ZipFile("/data/run/step-20/state.pt", "w") as file:
    file.writestr("state/data.pkl", b"\\x80\\x02}.")
    file.writestr("state/version", "3")
"""


@pytest.mark.parametrize("program", [SAYS_SO, SAYS_NOTHING], ids=["by the log", "by the probe"])
def test_a_checkpoint_that_only_the_program_knows_is_not_resumed(study, volume, program):
    volume.run('mkdir /data/run/step-10 /data/run/step-20; python -c "$0"', SAVE)
    assert (endings(volume.tune(program)), starts(study)) == ([1], 2)
