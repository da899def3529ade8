"""The plugin, with a state folder of its own.

`run` and `json` call it in this process, which saves a second of imports each time. `start` and
`run_executable` use the installed executable: they are for tests of signals, terminals and start-up, and for
tests that act while a command runs.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

from click.testing import CliRunner

from kubectl_zentune.cli.main import main
from kubectl_zentune.study.signals import ending_signals

BIN = Path(sys.executable).parent


def check_exit(process, code, stderr):
    """It has this exit code, and shows no traceback of ours."""
    assert process.returncode == code, stderr
    assert 'kubectl_zentune/cli/main.py", line' not in stderr, stderr


@contextlib.contextmanager
def as_a_new_process(argv, env, folder):
    """Give the code what a process starts with, and undo what would end with that process."""
    handlers = {number: signal.getsignal(number) for number in ending_signals()}
    modules = set(sys.modules)
    try:
        with (
            contextlib.chdir(folder),
            mock.patch.dict(os.environ, env, clear=True),
            mock.patch.multiple(sys, argv=argv, path=list(sys.path)),
            mock.patch("tempfile.tempdir", None),
        ):
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for name in set(sys.modules) - modules:  # those beside a hooks file
            if str(getattr(sys.modules[name], "__file__", "")).startswith(str(folder)):
                del sys.modules[name]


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
        """Run a verb to its end. An exception that would be a traceback fails the test."""
        argv, exit_code = ["kubectl-zentune", *map(str, words)], 0
        with as_a_new_process(argv, self.env, self.folder), CliRunner().isolation(input) as streams:
            try:
                main()
            except SystemExit as ending:
                exit_code = ending.code or 0
            sys.stdout.flush()
            sys.stderr.flush()
            stdout, stderr = (stream.getvalue().decode() for stream in streams[:2])
        done = subprocess.CompletedProcess(argv, exit_code, stdout, stderr)
        check_exit(done, code, stderr)
        return done

    def run_executable(self, *words, code=0, input=None):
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
