"""What a trial's view of its volumes costs: to read many small files, and to start on a large volume.

Usage: python -m benchmarks.files

The files are in the page cache, where a read is fastest and the probe's share largest. One process reads
them in turns, with the built-in `open` and with the probe's, and counts its processor time.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kubectl_zentune.backends.local.probe import with_probe

FOLDERS, FILES_EACH = 1000, 1000
READ_FOLDERS = 100
FILE_BYTES = 4096
STARTS = 7
# The aim is 2%, but one Python call for each `open` costs 3% to 5% of a read from the page cache.
MOST_SHARE, MOST_SECONDS = 0.065, 2.0

READING = f"""
import statistics, sys, time
def seconds(opener, paths):
    began = time.thread_time()
    for path in paths:
        with opener(path, "rb") as file:
            file.read()
    return time.thread_time() - began
def ratio():
    ratios = []
    for folder in range({READ_FOLDERS}):
        paths = [f"{{sys.argv[1]}}/{{folder}}/{{name}}.bin" for name in range({FILES_EACH})]
        turns = (open.__wrapped__, open.__wrapped__, open, open, open.__wrapped__)
        _, job, trial, trial_again, job_again = (seconds(opener, paths) for opener in turns)
        ratios.append((trial + trial_again) / (job + job_again))
    return statistics.median(ratios)
open(sys.argv[1] + "/new.log", "w").close()
print(ratio())
open(sys.argv[1] + "/old.lock", "w").close()
print(ratio())
"""
STARTING = "import sys; open(sys.argv[1] + '/0/0.bin').close(); open(sys.argv[1] + '/out', 'w').close()"


def fill(volume):
    """The files of one folder are links to one, which spares the disk."""
    for number in range(FOLDERS):
        folder = volume / str(number)
        folder.mkdir(parents=True)
        (folder / "0.bin").write_bytes(bytes(FILE_BYTES))
        for name in range(1, FILES_EACH):
            os.link(f"{folder}/0.bin", f"{folder}/{name}.bin")
    (volume / "old.lock").touch()


def run(code, volume, env):
    began = time.monotonic()
    done = subprocess.run([sys.executable, "-c", code, volume], env=env, capture_output=True, check=True)
    return time.monotonic() - began, done.stdout


def main():
    with tempfile.TemporaryDirectory() as name:
        root, volume = Path(name), Path(name, "volume")
        fill(volume)
        (root / "zentune-scratch").mkdir()
        trial = with_probe(os.environ, root / "probe", {"files": {str(volume): True}, "local_root": name})
        unchanged, changed = map(float, run(READING, volume, trial)[1].split())
        starts = [[run(STARTING, volume, env)[0] for env in (os.environ, trial)] for _ in range(STARTS)]
    in_job, in_trial = map(statistics.median, zip(*starts, strict=True))
    print(f"Reading {READ_FOLDERS * FILES_EACH:,} files: {unchanged:.3f} of the job's time")
    print(f"The same, once a file of the volume is overwritten: {changed:.3f}")
    print(f"Starting on {FOLDERS * FILES_EACH:,} files: {in_trial / in_job:.1f}x, {in_trial - in_job:+.3f} s")
    return int(max(unchanged, changed) > 1 + MOST_SHARE or in_trial - in_job > MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
