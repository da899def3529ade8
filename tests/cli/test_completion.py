import socket
import subprocess

import pytest

from kubectl_zentune.cli.complete import complete


@pytest.mark.parametrize(
    ("words", "answer"),
    [
        (["t"], ["tune", ":4"]),
        (["-n", "team", "sh"], ["show", ":4"]),
        (["-n", "metrics", "sh"], ["show", ":4"]),
        (["tune", "--dry-run", "--kee"], ["--keep-trials", ":4"]),
        (["tune", "--bogus=x"], [":4"]),
        (["tune", "--no-"], ["--no-baseline", "--no-early-stop", "--no-history", "--no-probe", ":4"]),
        (["tune", "--sampler", "r"], ["random", ":4"]),
        (["tune", "--dry-run=s"], ["server", ":4"]),
        (["tune", "-f", ""], [":0"]),
        (["tune", "--budget", ""], [":4"]),
        (["tune", "--resume", "ll"], ["llama-1", ":4"]),
        (["tune", "--from", "ll"], ["llama-1", ":4"]),
        (["show", ""], ["llama-1", ":4"]),
        (["logs", "llama-1", ""], [":4"]),
        (["show", "--output-dir", "/nowhere", ""], [":4"]),
        (["tune", "--bogus", "--n-trials", "x", "--kee"], ["--keep-trials", ":4"]),
    ],
)
def test_verbs_options_values_and_studies_are_completed(words, answer, tmp_path, monkeypatch):
    monkeypatch.setenv("ZENTUNE_HOME", str(tmp_path))
    (tmp_path / "llama-1").mkdir()
    (tmp_path / "llama-1/study.db").touch()
    assert [line.partition("\t")[0] for line in complete(words)] == answer


def test_a_server_that_never_answers_gives_no_jobs_and_no_noise(plugin):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        argv = ["kubectl_complete-zentune", "tune", "-s", f"http://127.0.0.1:{silent.getsockname()[1]}", ""]
        done = subprocess.run(argv, env=plugin.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (":4\n", "")


def test_the_printed_script_completes_too(plugin):
    script = plugin.write("completer", plugin.run("completion").stdout)
    assert subprocess.check_output(["sh", script, "ver"], env=plugin.env, text=True).startswith("version\t")
