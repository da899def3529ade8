"""The installed executable, with a state folder of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def check_exit(process, code, stderr):
    """It has this exit code, and shows no traceback of ours."""
    assert process.returncode == code, stderr
    assert 'kubectl_zentune/cli/main.py", line' not in stderr, stderr


class Plugin:
    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "state"
        self.env = os.environ | {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "ZENTUNE_HOME": str(self.home),
            "KUBECONFIG": str(folder / "no-kubeconfig"),  # never the developer's own cluster
        }
        self.env.pop("KUBERNETES_SERVICE_HOST", None)
        self.started = []

    def start(self, *words, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [BIN / "kubectl-zentune", *map(str, words)]
        process = subprocess.Popen(argv, cwd=self.folder, env=self.env, text=True, **pipes | options)
        self.started.append(process)
        return process

    def run(self, *words, code=0, input=None):
        """Run a verb to its end."""
        process = self.start(*words)
        stdout, stderr = process.communicate(input)
        check_exit(process, code, stderr)
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def json(self, *words, code=0):
        return json.loads(self.run(*words, "-o", "json", code=code).stdout)

    def write(self, name, *documents):
        """Write text or manifests into the working folder."""
        path = self.folder / name
        path.write_text("\n---\n".join(d if isinstance(d, str) else json.dumps(d) for d in documents))
        return path
