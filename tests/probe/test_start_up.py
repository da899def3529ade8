"""The probe in other people's programs: it changes nothing that they can see, and tells no secret."""

import ast
import os
import subprocess
import sys

import pytest

from kubectl_zentune import probe
from kubectl_zentune.probe.sitecustomize import plain
from tests.probe.running import base_python, reported, run_probed

IS_LOADED = "import sys; print(type(sys.meta_path[0]).__name__ == 'ImportWatcher')"


def printed(done):
    assert (done.returncode, reported(done.stderr).text) == (0, b"")
    return done.stdout.decode().split()


def test_it_is_python_3_8_with_the_standard_library_alone():
    tree = ast.parse(probe.source(), feature_version=(3, 8))
    names = [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert {name.partition(".")[0] for name in names} <= sys.stdlib_module_names


def test_the_programs_own_path_and_sitecustomize_keep_working(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/sitecustomize.py").write_text("print('theirs'); VALUE = 7")
    code = f"{IS_LOADED}; import sitecustomize; print(sitecustomize.VALUE)"
    done = run_probed(tmp_path, sys.executable, "-c", code, env={"PYTHONPATH": str(tmp_path / "own")})
    assert printed(done) == ["theirs", "True", "7"]


def test_a_script_that_sets_pythonpath_anew_keeps_the_probe_and_its_user_packages(tmp_path):
    own = tmp_path / "user/lib/python{}.{}/site-packages".format(*sys.version_info)
    own.mkdir(parents=True)
    (own / "usercustomize.py").write_text("print('theirs')")
    (own / "mine.py").write_text("import os; print(os.environ['PYTHONUSERBASE'])")
    script = f'PYTHONPATH=/app {base_python()} -c "{IS_LOADED}; import mine"'
    done = run_probed(tmp_path, "sh", "-c", script, env={"PYTHONUSERBASE": str(tmp_path / "user")})
    assert printed(done) == ["theirs", "True", str(tmp_path / "user")]


def test_the_search_path_is_as_without_it(tmp_path):
    argv = [base_python(), "-c", "import sys; print(*sys.path)"]
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    without = subprocess.run(argv, env=clean, capture_output=True, cwd=tmp_path)
    assert printed(run_probed(tmp_path, *argv)) == printed(without)


def test_a_package_that_is_not_what_it_expects_runs_as_ever(tmp_path):
    (tmp_path / "torch/optim").mkdir(parents=True)
    (tmp_path / "torch/autograd.py").write_text("def backward(*given): return given")
    (tmp_path / "torch/optim/optimizer.py").write_text("raise KeyError('their own')")
    code = """
import torch.autograd
print(torch.autograd.backward(), torch.autograd.backward(1))
try: import torch.optim.optimizer
except KeyError: print("raised")
try: import torch.serialization
except ModuleNotFoundError: print("missing")
"""
    assert printed(run_probed(tmp_path, sys.executable, "-c", code)) == ["()", "(1,)", "raised", "missing"]


def test_its_lines_go_past_the_programs_redirections(tmp_path):
    (tmp_path / "train.py").write_text(
        "import argparse; p = argparse.ArgumentParser(); p.add_argument('--n', type=int)\n"
        "print(p.parse_args().n)"
    )
    script = (
        f"export {probe.PIPES_VARIABLE}=/proc/$$/fd/2; {sys.executable} train.py --n 3 2>&1 | tee out; true"
    )
    done = run_probed(tmp_path, "sh", "-c", script)
    assert (tmp_path / "out").read_text() == "3\n"
    assert reported(done.stderr).inspection.options["n"].value == 3


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hub_token", "abc"),
        ("db.password", 123456),
        ("wandb_api_key", "x"),
        ("remote", "https://me:pw@host/repo"),
        ("url", "https://host/file?sig=abc"),
        ("x", "hf_abc"),
        ("x", "AKIAIOSFODNN7EXAMPLE"),
        ("x", "0123456789abcdef" * 2),
        ("x", "123e4567-e89b-12d3-a456-426614174000"),
        ("x", "Bearer abc"),
        ("x", "run-hunter22"),
        ("x", ["a"]),
    ],
)
def test_what_may_be_a_secret_is_left_out(monkeypatch, name, value):
    monkeypatch.setenv("MY_SECRET", "hunter22")
    assert plain(name, value) is None


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_tokens", 4096),
        ("tokenizer_name", "gpt2"),
        ("dataloader_pin_memory", True),
        ("model", "meta-llama/Llama-3.1-8B-Instruct"),
        ("attn_implementation", "flash_attention_2"),
        ("output_dir", "/data/runs/sft-2026"),
    ],
)
def test_ordinary_settings_are_told(name, value):
    assert plain(name, value) == value
