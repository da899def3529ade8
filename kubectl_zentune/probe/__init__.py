"""The probe: one file that Python loads in each trial, to measure the program from inside.

`sitecustomize` runs in other people's programs, so it imports nothing of ours, and here it is only read.
`pods.probe` carries it into a trial's pods and the local backend into its processes. It reports in lines of
the container's log, which `logs.probe` cuts out again and turns into events.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files

FILE = "sitecustomize.py"
SETTINGS_VARIABLE = "ZENTUNE_PROBE"
PIPES_VARIABLE = "ZENTUNE_PROBE_LOG"
# Python looks in PYTHONUSERBASE by its own version, which an image does not tell.
USER_FILES = tuple(f"lib/python3.{minor}/site-packages/usercustomize.py" for minor in range(8, 17))


@cache
def source() -> str:
    return files(__name__).joinpath(FILE).read_text(encoding="utf-8")
