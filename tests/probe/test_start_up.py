"""The probe in other people's programs: it changes nothing that they can see, and tells no secret."""

import subprocess
import sys

import pytest

from kubectl_zentune.probe.protocol import PIPES_VARIABLE
from kubectl_zentune.probe.redaction import plain
from tests.probe.running import base_python, clean_environment, reported, run_as_in_a_pod, run_probed

IS_LOADED = "import sys; print(type(sys.meta_path[0]).__name__ == 'ImportWatcher')"


def printed(done):
    assert (done.returncode, reported(done.stderr).text) == (0, b"")
    return done.stdout.decode().split()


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
    without = subprocess.run(argv, env=clean_environment(), capture_output=True, cwd=tmp_path)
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


def test_a_python_that_imports_nothing_watched_loads_next_to_nothing(tmp_path):
    argv = [base_python(), "-c", "import sys; print(*sys.modules)"]
    without = printed(subprocess.run(argv, env=clean_environment(), capture_output=True))
    done = run_as_in_a_pod(tmp_path, *argv)
    added = set(reported(done.stdout).text.decode().split()) - set(without)
    assert "zentune_probe.meters.heartbeat" in added
    assert not {name for name in added if name.endswith(("loop", "hooks", "settings")) or "adapters" in name}
    others = {name for name in added if not name.startswith(("zentune_probe", "sitecustomize"))}
    assert others <= {"_json", "atexit", "itertools", "_bz2"}


def test_a_signal_that_the_program_has_blocked_waits_for_it(tmp_path):
    code = """
import os, signal, time
print(len(signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])), len(os.listdir("/proc/self/task")))
os.kill(os.getpid(), signal.SIGUSR1)
time.sleep(0.2)
print(signal.sigwait([signal.SIGUSR1]).name)
"""
    done = run_as_in_a_pod(tmp_path, sys.executable, "-c", code)
    assert (done.returncode, reported(done.stdout).text.split()) == (0, [b"0", b"2", b"SIGUSR1"])


@pytest.mark.parametrize("descriptor", [6, 7])
def test_a_descriptor_that_a_script_takes_for_itself_gets_no_line(tmp_path, descriptor):
    script = f"""
mkfifo slots; exec {descriptor}<>slots
{sys.executable} -c pass 2>errors
echo mine >&{descriptor}; read first <&{descriptor}; echo "$first"
"""
    done = run_as_in_a_pod(tmp_path, "sh", "-c", script)
    assert (reported(done.stdout).text, (tmp_path / "errors").read_text()) == (b"mine\n", "")
    assert "container" in [record["kind"] for record in reported(done.stderr).records]


def test_variables_that_a_shell_would_drop_reach_the_program(tmp_path):
    odd = {
        "model.size": "large",
        "dry-run": 'it\'s $HOME `id`\n\\ "so"',
        "-x": "",
        "1st": "a=b",
        "PLAIN": "1",
    }
    code = f"import os; print({{name: os.environ.get(name) for name in {list(odd)}}}); {IS_LOADED}"
    done = run_as_in_a_pod(tmp_path, sys.executable, "-c", code, env=odd)
    assert reported(done.stdout).text.decode().splitlines() == [str(odd), "True"]


@pytest.mark.parametrize(
    ("start", "threads"),
    [
        ("os.execv(sys.executable, argv)", b"2"),
        ("os.execvp('sh', ['sh', '-c', '\"$@\"; true', 'sh', *argv])", b"2"),
        ("subprocess.run(argv)", b"1"),
    ],
    ids=["exec", "exec of a script", "a child"],
)
def test_one_heartbeat_goes_on_whatever_a_launcher_does(tmp_path, start, threads):
    argv = [sys.executable, "-c", "import os; print(len(os.listdir('/proc/self/task')))"]
    code = f"import os, subprocess, sys; argv = {argv}; {start}"
    assert reported(run_as_in_a_pod(tmp_path, sys.executable, "-c", code).stdout).text.strip() == threads


def test_the_programs_own_error_has_the_traceback_that_it_has_without(tmp_path):
    code = "import argparse; p = argparse.ArgumentParser(); p.add_argument('n', type=lambda _: 1 / 0)\n"
    argv = [sys.executable, "-c", code + "p.parse_args(['1'])"]
    without = subprocess.run(argv, env=clean_environment(), capture_output=True)
    assert b"ZeroDivisionError" in without.stderr
    assert reported(run_probed(tmp_path, *argv).stderr).text == without.stderr


def test_its_lines_go_past_the_programs_redirections(tmp_path):
    (tmp_path / "train.py").write_text(
        "import argparse; p = argparse.ArgumentParser(); p.add_argument('--n', type=int)\n"
        "print(p.parse_args().n)"
    )
    script = f"export {PIPES_VARIABLE}=/proc/$$/fd/2; {sys.executable} train.py --n 3 2>&1 | tee out; true"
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
