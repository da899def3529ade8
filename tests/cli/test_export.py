import codecs
import difflib
import json
import os
import re
import shutil

import pytest
import yaml

from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.model.errors import InputError, ZentuneError
from kubectl_zentune.model.knob import Setting
from kubectl_zentune.results.user_files import UserFile, UserFiles, replace_file
from tests.support.paths import SHARED, needs_corpus
from tests.support.plugin import Plugin

JOB = """\
# The team's job.
kind: ConfigMap
apiVersion: v1
metadata: {name: notes}
data: {COST: '9'}
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: job
spec:
  pytorchReplicaSpecs:
    Master: &replica
      replicas: 1
      template:
        spec:
          containers:
          - name: pytorch
            image: none
            command: [sh, -c, 'echo cost=$COST']
            env:
            - name: COST
              value: '9'   # a guess
    Worker:
      <<: *replica
"""
TUNED = JOB.replace("value: '9'", "value: '2'")
HOOKS = """
def job_converter(trial, job):
    return job.set_env("COST", str(trial.suggest_categorical("cost", [2])), replica_type="Master")
"""


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """A state folder with a study of each verdict. The newest is `improved`."""
    plugin = Plugin(tmp_path_factory.mktemp("studies"))
    plugin.write("job.yaml", JOB)
    plugin.write("hooks.py", HOOKS)
    for name, verdict, options in [
        ("hooked", "unconfirmed", "--hooks hooks.py --n-trials 1 --confirm 0 --minimize cost"),
        ("failed", "failed", "--env COST=2 --minimize absent"),
        ("unconfirmed", "unconfirmed", "--env COST=2 --confirm 0 --minimize cost"),
        ("no-gain", "no-gain", "--env COST=20 --minimize cost"),
        ("improved", "improved", "--env COST=2 --minimize cost"),
    ]:
        words = f"tune -f job.yaml --backend local --study {name} {options}".split()
        assert plugin.json(*words, code=int(verdict == "failed"))["verdict"] == verdict
    return plugin.home


@pytest.fixture
def file(plugin):
    return plugin.write("job.yaml", JOB)


@pytest.fixture
def tuned(plugin, studies, file):
    plugin.env["ZENTUNE_HOME"] = str(studies)
    return plugin


def costs(job):
    replicas = job["spec"]["pytorchReplicaSpecs"].values()
    return [replica["template"]["spec"]["containers"][0]["env"][0]["value"] for replica in replicas]


def test_with_no_file_the_newest_winner_is_printed_ready_to_create(tuned):
    job = yaml.safe_load(tuned.run("export").stdout)
    assert job["metadata"]["generateName"].startswith("job") and "name" not in job["metadata"]
    assert costs(job) == ["2", "2"]
    assert tuned.json("export", "improved") == job


def test_a_file_gets_the_newest_study_of_its_own_job(plugin, studies, file):
    shutil.copytree(studies / "improved", plugin.home / "improved")
    plugin.write("other.yaml", JOB.replace("name: job", "name: other"))
    words = "tune -f other.yaml --backend local --env COST=3 --minimize cost --study other"
    assert plugin.json(*words.split())["verdict"] == "improved"
    (plugin.home / "damaged").mkdir()
    (plugin.home / "damaged/study.db").write_text("no database")
    assert plugin.run("export", "-f", file).stdout == TUNED
    assert plugin.run("export", "-f", file, "--force").stdout == TUNED


def test_a_change_of_code_with_no_study_is_refused_for_that_and_not_for_its_script(plugin, file):
    script = plugin.write("model.py", "import torch\n")
    words = ["export", "-f", file, "-f", script, "--code", "AdamW.fused=true", "--in-place"]
    assert "export a study that has measured it" in plugin.run(*words, code=2).stderr


def test_a_script_that_the_job_does_not_run_is_not_read_as_yaml(tuned):
    script = tuned.write("copy.py", '"""Trains."""\nimport torch\n')
    assert "copy.py is no job's manifest" in tuned.run("export", "-f", script, "--in-place", code=2).stderr


def test_a_file_is_printed_with_only_the_value_changed(tuned, file):
    assert tuned.run("export", "-f", file).stdout == TUNED
    assert tuned.run("export", "-f", "-", input=JOB).stdout == TUNED
    assert file.read_text() == JOB


def test_in_place_writes_through_a_link_keeps_the_mode_and_prints_the_diff(tuned, file):
    file.chmod(0o640)
    (link := file.with_name("link.yaml")).symlink_to(file)
    diff = tuned.run("export", "-f", link, "--in-place").stdout
    assert re.findall(r"(?m)^([-+]) +value: '(.)'", diff) == [("-", "9"), ("+", "2")]
    assert (file.read_text(), file.stat().st_mode & 0o777, link.is_symlink()) == (TUNED, 0o640, True)
    assert sorted(os.listdir(file.parent)) == ["job.yaml", "link.yaml"]
    assert tuned.json("export", "-f", link, "--in-place")["changed"] is False


def test_no_gain_changes_nothing(tuned, file):
    done = tuned.run("export", "no-gain", "-f", file, "--in-place")
    assert (done.stdout, file.read_text()) == ("", JOB)
    assert "no gain" in done.stderr


@pytest.mark.parametrize(
    ("study", "name", "problem"),
    [
        ("unconfirmed", "job", "not confirmed"),
        ("improved", "other", "'other'"),
        ("unconfirmed", "other", "'other'"),
    ],
)
def test_a_doubtful_export_needs_force(tuned, file, study, name, problem):
    file.write_text(text := JOB.replace("name: job", f"name: {name}"))
    error = tuned.run("export", study, "-f", file, "--in-place", code=2).stderr
    assert problem in error and "--force" in error and file.read_text() == text
    forced = tuned.run("export", study, "-f", file, "--in-place", "--force")
    assert ("not confirmed" in forced.stderr) == (study == "unconfirmed")
    assert file.read_text() == TUNED.replace("name: job", f"name: {name}")


def test_a_study_with_hooks_gives_a_job_but_edits_no_file(tuned, file):
    assert costs(tuned.json("export", "hooked", "--force")) == ["2", "9"]
    assert "hooks" in tuned.run("export", "hooked", "-f", file, "--force", code=2).stderr


def test_a_failed_study_has_nothing_to_export(tuned):
    assert "no winner" in tuned.run("export", "failed", "--force", code=2).stderr


def test_knob_options_stand_in_for_a_study(plugin, file):
    file.write_text(text := JOB.replace("[sh, -c, 'echo cost=$COST']", "[python, train.py, --slow, lr=1]"))
    options = "--env COST=2 --flag mode=on --switch slow=false --switch fast --arg lr=3 --set nodes=3"
    printed = plugin.run("export", "-f", file, *options.split()).stdout
    assert re.search(r"\[python, train.py, (.*)\]", printed)[1].split(", ") == [
        "lr=3",
        "--mode",
        "'on'",
        "'--fast'",
    ]
    rest = re.sub(r"\[python.*", "", printed)
    assert rest == re.sub(r"\[python.*", "", text).replace("value: '9'", "value: '2'") + "      replicas: 2\n"


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("-f job.yaml --env COST=1..4", "several values"),
        ("--env COST=1", "-f FILE"),
        ("--in-place", "needs a file"),
        ("-f absent.yaml --env COST=1", "Cannot read absent.yaml"),
        ("-f job.yaml", "no stud"),
    ],
)
def test_bad_usage_is_explained(plugin, file, words, problem):
    assert problem in plugin.run("export", *words.split(), code=2).stderr


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: json.dumps({"kind": "List", "items": read_documents(text, "f")}, indent=4).encode(),
    ],
    ids=["notepad", "powershell", "json-list"],
)
def test_a_file_stays_as_it_was_saved(plugin, file, saved):
    file.write_bytes(saved(JOB))
    process = plugin.start(
        "export", "-f", file, "--env", "COST=2", stdout=(out := file.with_name("out").open("wb"))
    )
    with out:
        assert process.wait() == 0
    assert file.with_name("out").read_bytes() == saved(TUNED)


def test_a_failed_write_leaves_the_file_whole(file, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    with pytest.raises(ZentuneError, match="changed while"):
        replace_file(file, b"what it held before", b"new")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ZentuneError, match="No space left"):
        replace_file(file, JOB.encode(), b"new")
    assert file.read_text() == JOB and os.listdir(file.parent) == [file.name]


def test_the_cluster_accepts_an_exported_job(tuned, namespace):
    exported = tuned.run("export").stdout
    assert costs(
        json.loads(namespace.kubectl("create", "-f", "-", "--dry-run=server", "-o", "json", input=exported))
    ) == ["2", "2"]


def with_settings(file, *settings):
    files = UserFiles([file])
    job = files.job()
    tuned = job.with_settings(settings)
    [edited] = files.edited(job, job, tuned)
    assert UserFiles([UserFile.parse(edited.data, "f")]).job().manifest == tuned.manifest
    return edited


@needs_corpus
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_corpus_manifest_only_gains_text(newline):
    edited = 0
    for case in json.loads((SHARED / "corpus/manifests/expected.json").read_text()):
        if case["file"].startswith("trainjob"):
            continue
        data = re.sub(rb"\r?\n", newline, (SHARED / "corpus/manifests" / case["file"]).read_bytes())
        before = UserFile.parse(data, case["file"])
        assert with_settings(before).data == data
        after = with_settings(before, Setting("env", "ZZ_NEW", "on"))
        try:
            after = with_settings(after, Setting("flag", "zz-new", "0755"))
            edited += 1
        except InputError as refusal:
            assert "--env" in refusal.hint, case["file"]
        remaining = iter(after.data)
        assert all(byte in remaining for byte in data), case["file"]
        lines = difflib.ndiff(before.text.splitlines(), after.text.splitlines())
        added = [line for line in lines if line.startswith("+")]
        assert all(re.search(r"ZZ_NEW|\bon\b|env:|zz-new|0755|,\s*$", line) for line in added), added
    assert edited >= 25
