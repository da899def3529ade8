"""A program may do anything to its volume, sees what it would see there, and leaves the volume as it was."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.probe.running import reported, run_probed

# Prints the outcome of each of many random operations, and then all that can be seen of the folder.
SHUFFLE = """
import glob, os, pathlib, random, shutil, sys, tempfile
os.chdir(sys.argv[1])
def write(path, mode):
    with open(path, mode) as file:
        file.write(str(step))
def temporary(path):
    with tempfile.NamedTemporaryFile("w", dir=os.path.dirname(path) or ".", delete=False) as file:
        file.write("whole")
    try:
        os.replace(file.name, path)
    except OSError:
        os.remove(file.name)
def within(path):
    here = os.getcwd()
    os.chdir(path)
    try:
        return os.path.relpath(os.getcwd(), here), sorted(os.listdir()), sorted(os.listdir(".."))
    finally:
        os.chdir(here)
ONE = [
    lambda p: write(p, "w"), lambda p: write(p, "a"), lambda p: write(p, "x"), lambda p: write(p, "r+"),
    os.mkdir, os.mkdir, os.rmdir, os.remove, shutil.rmtree, temporary, within, os.path.exists, os.path.isdir,
    lambda p: pathlib.Path(p).read_text(), lambda p: sorted(os.listdir(os.fsencode(p))),
    lambda p: pathlib.Path(p).touch(), lambda p: os.access(p, os.W_OK), lambda p: os.truncate(p, 1),
    lambda p: os.symlink(os.path.abspath("a/f"), p),
]
TWO = [os.rename, os.replace, shutil.copy2, shutil.move]
for seed in range(25):
    draw, top = random.Random(seed), os.getcwd()
    os.chdir(str(seed))
    name = lambda: "/".join([*draw.choices("ab", k=draw.randint(0, 2)), draw.choice("abfg")])
    for step in range(40):
        operation = draw.choice(ONE + TWO)
        paths = [name() for _ in range(1 + (operation in TWO))]
        try:
            outcome = operation(*paths)
        except (OSError, shutil.Error) as error:
            outcome = "missing" if isinstance(error, (FileNotFoundError, NotADirectoryError)) else "refused"
        print(seed, step, (ONE + TWO).index(operation), paths, outcome)
    print(sorted((folder, sorted(below), sorted(files)) for folder, below, files in os.walk(".")))
    print(sorted(glob.glob("**", recursive=True)))
    print([(str(p), p.is_file() and p.read_text()) for p in sorted(pathlib.Path().rglob("*"))])
    os.chdir(top)
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def volume(tmp_path):
    (tmp_path / "zentune-scratch").mkdir()
    folder = tmp_path / "volume"
    folder.mkdir()
    (folder / "old").write_text("job")
    return folder


def run_on(volume, code, *args, python=sys.executable, **orders):
    """What it reports. Nothing but the probe keeps it off the volume here."""
    before = contents(volume)
    settings = {"files": {str(volume): True}, "local_root": str(volume.parent), **orders}
    done = run_probed(volume.parent, python, "-c", code, volume, *args, settings=settings, timeout=120)
    report = reported(done.stderr)
    assert (done.returncode, report.errors) == (0, []), report.text.decode()
    assert contents(volume) == before
    return done.stdout.decode(), report


def test_any_sequence_of_operations_ends_as_it_does_on_a_real_folder(volume, tmp_path):
    for seed in range(25):
        for file in ("f", "a/f", "a/g", "a/b/f", "b/g"):
            (volume / str(seed) / file).parent.mkdir(parents=True, exist_ok=True)
            (volume / str(seed) / file).write_text(file)
    twin = shutil.copytree(volume, tmp_path / "twin")
    expected = subprocess.run(
        [sys.executable, "-c", SHUFFLE, twin], capture_output=True, text=True, check=True
    )
    assert run_on(volume, SHUFFLE)[0].splitlines() == expected.stdout.splitlines()


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        (
            "import subprocess; read = lambda: open('old').read(); first = read()\n"
            'subprocess.run([sys.executable, \'-c\', \'open("old", "a").write("+rank")\'])\n'
            "print(first, read())",
            "job job+rank",
        ),
        (
            "import multiprocessing as m\n"
            "with m.get_context('spawn').Pool(1) as pool: pool.map(os.remove, ['old'])\n"
            "print(os.listdir())",
            "[]",
        ),
        (
            "import fcntl; one, other = open('old', 'w'), open('old', 'w'); fcntl.flock(one, fcntl.LOCK_EX)\n"
            "try: fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
            "except BlockingIOError: print('held')",
            "held",
        ),
        (
            "import sqlite3; sqlite3.connect('runs.db').execute('create table t (x)')\n"
            "print(sorted(os.listdir()))",
            "['old', 'runs.db']",
        ),
        (
            "os.mkdir('made'); open('made/by_the_job.py', 'w').write('print(1)'); sys.path.append('made')\n"
            "import by_the_job",
            "1",
        ),
        (
            "import subprocess; open('new.txt', 'w').write('for cat'); subprocess.run(['cat', 'new.txt'])",
            "for cat",
        ),
        (
            "import pickle\n"
            "class Accessor: stat = os.stat\n"
            "print(Accessor().stat('old').st_size, pickle.loads(pickle.dumps(open)) is open)",
            "3 True",
        ),
        ("os.mkfifo('pipe'); print(sorted(os.listdir()))", "['old', 'pipe']"),
    ],
    ids=[
        "another process",
        "a worker",
        "a lock",
        "sqlite",
        "an import",
        "a child program",
        "as built-ins",
        "a pipe",
    ],
)
def test_what_one_part_of_a_program_writes_the_others_see(volume, code, printed):
    assert run_on(volume, f"import os, sys; os.chdir(sys.argv[1])\n{code}")[0].strip() == printed


def test_a_hidden_checkpoint_is_not_found_and_its_name_is_free(volume):
    (volume / "step-5").mkdir()
    (volume / "step-5/model").write_text("job")
    code = (
        "import os, sys; os.chdir(sys.argv[1]); print(os.listdir(), os.path.exists('step-5/model'))\n"
        "os.mkdir('step-5'); print(os.listdir('step-5'))"
    )
    assert run_on(volume, code, hidden=[f"{volume}/step-[0-9]*"])[0] == "['old'] False\n[]\n"


def test_a_native_writer_is_given_the_file_in_scratch(volume):
    (volume.parent / "cv2.py").write_text(
        "from io import FileIO\n"  # which the overlay does not see
        "def imwrite(filename): FileIO(filename, 'w').write(b'trial')\n"
        "def imread(filename): return FileIO(filename).read()"
    )
    code = "import cv2, sys; old = sys.argv[1] + '/old'\n"
    code += "print(cv2.imread(old), cv2.imwrite(old), cv2.imread(old))"
    assert run_on(volume, code)[0] == "b'job' None b'trial'\n"


def test_a_data_set_that_is_opened_for_writing_does_not_fill_the_disk(volume):
    tokens = volume / "tokens.bin"
    tokens.touch()
    os.truncate(tokens, shutil.disk_usage(volume).free * 3 // 4)
    code = (
        "import numpy, sys\n"
        "array = numpy.memmap(sys.argv[1], 'uint16', shape=8); array[0] = 7; array.flush(); print(array[0])\n"
        "open(sys.argv[1], 'r+b')"
    )
    settings = {"files": {str(volume): True}, "local_root": str(volume.parent)}
    done = run_probed(volume.parent, sys.executable, "-c", code, tokens, settings=settings, timeout=60)
    assert done.stdout == b"7\n" and b"No space left on device" in done.stderr
    assert tokens.stat().st_blocks == 0
    assert not list((volume.parent / "zentune-scratch").rglob("tokens.bin"))
