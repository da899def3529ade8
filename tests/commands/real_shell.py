"""Runs a container's command in a real shell, with stand-ins that note what each program received."""

import os
import re
import subprocess
from dataclasses import dataclass

STAND_INS = ("python", "python3", "torchrun", "accelerate", "deepspeed", "mpirun", "pip", "aws", "nproc")
RECORDER = """#!/bin/sh
{ printf '%s\\0' "${0##*/}" "$@"; printf '\\1'; env -0; } > "$CALLS/$$"
"""


@dataclass
class Call:
    argv: list
    env: dict

    @property
    def arguments(self):
        """What follows the training program, which these tests call `train.py` or `-m train`."""
        return self.argv[self.position + 1 :]

    @property
    def position(self):
        return next(
            (index for index, word in enumerate(self.argv) if re.search(r"(^|/)train(\.py)?$", word)), None
        )


def expand(text, variables):
    """Kubernetes' `$(NAME)` and `$$`."""
    return re.sub(r"\$\$|\$\(([^)]+)\)", lambda m: variables.get(m[1], m[0]) if m[1] else "$", str(text))


class RealShell:
    def __init__(self, folder):
        self.folder = folder
        self.runs = 0
        (folder / "bin").mkdir()
        for name in STAND_INS:
            (folder / "bin" / name).write_text(RECORDER)
            (folder / "bin" / name).chmod(0o755)

    def calls(self, container, **outside):
        self.runs += 1
        notes = self.folder / f"calls-{self.runs}"
        notes.mkdir()
        variables = dict(outside)
        for entry in container.get("env") or []:
            variables[entry["name"]] = expand(entry.get("value", "from elsewhere"), variables)
        argv = [expand(word, variables) for word in [*container["command"], *container.get("args", [])]]
        env = {"PATH": f"{self.folder}/bin:{os.defpath}", "CALLS": str(notes), **variables}
        subprocess.run(
            argv, env=env, cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
        )
        return [_call(path.read_text()) for path in notes.iterdir()]

    def training(self, container, **outside):
        """The one start of the training program."""
        [call] = [call for call in self.calls(container, **outside) if call.position is not None]
        return call


def _call(text):
    argv, env = (part.split("\0")[:-1] for part in text.split("\1"))
    return Call(argv, dict(item.split("=", 1) for item in env))
