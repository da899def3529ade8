"""The options of programs whose parser the probe does not know, and what such a program prints."""

import subprocess

import pytest

from kubectl_zentune.model.profile import Option
from tests.probe.running import base_python, probed_environment, reported, run_probed

START = """
import dataclasses, sys, types, torch
from zentune_probe.loop import loop
Space = types.SimpleNamespace
"""
# The command, a program that holds what it says, and the options.
PROGRAMS = {
    "globals": (
        "config.py --batch_size=2 --compile=False",
        "batch_size, compile, tf32, api_key = 2, False, False, 'abc'\nloop.backward()",
        {
            "batch_size": Option(2, "--batch_size"),
            "compile": Option(False, "--compile"),
            "tf32": Option(False, "--tf32"),
        },
    ),
    "a dataclass": (
        "--env-id Cart --no-cuda --data.num-workers 2",
        "@dataclasses.dataclass\nclass Args:\n  env_id: str\n  data: object\n  cuda: bool\n"
        "  batch: int = 0\n"
        "args = Args('Cart', Space(num_workers=2, prefetch_factor=4), False)\n"
        "args.batch = 512\nloop.backward()",
        {
            "env_id": Option("Cart", "--env-id"),
            "cuda": Option(False, "--cuda", True),
            "data.num_workers": Option(2, "--data.num-workers"),
            "data.prefetch_factor": Option(4, "--data.prefetch-factor"),
        },
    ),
    "pairs, among a trainer's attributes": (
        "train batch=16 epochs=3",
        "class Trainer:\n  def train(self): loop.backward()\n"
        "def main():\n  given, trainer = dict(batch=16, epochs=3), Trainer()\n"
        "  vars(trainer).update(given, args=Space(workers=8, **given), model=print, a=1, b=2)\n"
        "  trainer.train()\nmain()",
        {"batch": Option(16, "batch="), "epochs": Option(3, "epochs="), "workers": Option(8, "workers=")},
    ),
    "a function's parameters": (
        "--batch_size 8",
        "def main(batch_size, amp=False):\n  workers = 4\n"
        "  loader = Space(batch_size=8, num_workers=4, timeout=0, collate=print)\n  loop.backward()\nmain(8)",
        {"batch_size": Option(8, "--batch_size"), "amp": Option(False, "--amp", True)},
    ),
    "flags that are objects": (
        "--lr=1e-3",
        "class Flags(Space): __call__ = print\n"
        "FLAGS = Flags(__flags=dict(lr=Space(_value=0.001), workers=Space(_value=2)))\nloop.backward()",
        {"lr": Option(0.001, "--lr"), "workers": Option(2, "--workers")},
    ),
    "other values of those names": ("--batch_size=2", "batch_size, workers = 3, 1\nloop.backward()", {}),
    "a known parser that hands its values on": (
        "--recompute",
        "import argparse\nparser = argparse.ArgumentParser()\n"
        "parser.add_argument('--recompute', nargs='?', const=True, default=True)\n"
        "given = parser.parse_args()\nargs = Space(**vars(given))\ndel given.recompute\nloop.backward()",
        {"recompute": Option(True, "--recompute", False, ("--recompute",))},
    ),
    "a parser that is known": (
        "-b 2 --epochs 3",
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('--epochs', type=int)\n"
        "epochs, workers = parser.parse_known_args()[0].epochs, 4\nloop.backward()",
        {"epochs": Option(3, "--epochs", spellings=("--epochs",))},
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_options_are_found_where_the_commands_words_have_gone(tmp_path, name):
    command, program, options = PROGRAMS[name]
    (tmp_path / "torch.py").write_text("__version__ = '2.0'")
    (tmp_path / "train.py").write_text(START + program)
    done = run_probed(tmp_path, base_python(), "train.py", *command.split(), settings={"options": True})
    seen = reported(done.stderr)
    assert done.returncode == 0, seen.text
    assert not [error for error in seen.errors if "options" in error]
    assert seen.inspection.options == options
    assert ("options" in seen.inspection.adapters) == any(not each.spellings for each in options.values())


def test_a_printed_line_is_not_held_back(tmp_path):
    argv = [base_python(), "-c", "import os; print('step 1'); os._exit(0)"]
    assert subprocess.run(argv, env=probed_environment(tmp_path), capture_output=True).stdout == b"step 1\n"
