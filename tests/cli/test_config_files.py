"""`tune` and `export` on a job whose settings are in a recipe."""

import codecs
import json
import shutil
import subprocess

import pytest
import yaml

from kubectl_zentune.cli.complete import complete
from tests.support.builders import batch_job, pytorchjob
from tests.support.plugin import Plugin
from tests.support.recipes import recipe_manifest, recipe_map

RECIPE = "# The team's recipe.\ncost: 9   # a guess\nname: x\n"
TUNED = RECIPE.replace("9", "2")
CONFIG_MAP = """\
apiVersion: v1
kind: ConfigMap
metadata: {name: recipe}
data:
  a.yaml: |
    # The team's recipe.
    cost: 9   # a guess
    name: x
"""
JOB = """\
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: job}
spec:
  pytorchReplicaSpecs:
    Worker:
      replicas: 1
      template:
        spec:
          containers:
          - name: pytorch
            image: none
            command: [python, -c, "import sys; print(open(sys.argv[1]).read().replace('#', '\\\\n'))", /cfg/a.yaml]
            volumeMounts: [{name: cfg, mountPath: /cfg}]
          volumes: [{name: cfg, configMap: {name: recipe}}]
"""  # noqa: E501
TUNE = ["--backend", "local", "--key", "cost=2", "--minimize", "cost", "--no-probe"]
needs_kubectl = pytest.mark.skipif(not shutil.which("kubectl"), reason="no kubectl")


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    plugin = Plugin(tmp_path_factory.mktemp("studies"))
    plugin.write("job.yaml", JOB)
    plugin.write("a.yaml", RECIPE)
    summary = plugin.run("tune", "-f", "job.yaml", "-f", "a.yaml", *TUNE).stdout
    assert "Improved" in summary
    assert "@@ a.yaml of ConfigMap recipe, line 2 @@\n  - cost: 9   # a guess\n  + cost: 2 " in summary
    assert "-f job.yaml -f a.yaml --in-place" in summary
    return plugin.home


@pytest.fixture
def tuned(plugin, studies):
    plugin.env["ZENTUNE_HOME"] = str(studies)
    plugin.write("job.yaml", JOB)
    return plugin


def as_on_windows(text):
    return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()


@pytest.mark.parametrize("with_job", [True, False])
@pytest.mark.parametrize(("name", "text"), [("a.yaml", RECIPE), ("map.yaml", CONFIG_MAP)])
def test_the_value_changes_where_it_is_written(tuned, name, text, with_job):
    (tuned.folder / name).write_bytes(as_on_windows(text))
    done = tuned.json("export", *(["-f", "job.yaml"] if with_job else []), "-f", name, "--in-place")
    assert done["changed"]
    assert (tuned.folder / name).read_bytes() == as_on_windows(text.replace("9", "2"))
    assert (tuned.folder / "job.yaml").read_text() == JOB


def test_one_file_may_hold_both(tuned):
    both = tuned.write("both.yaml", CONFIG_MAP, JOB).read_text()
    words = ["export", "-f", "both.yaml", "--key", "cost=2", "--env", "A=1"]
    config_map, job = yaml.safe_load_all(tuned.run(*words).stdout)
    assert tuned.json(*words)["items"] == [config_map, job]
    assert config_map["data"]["a.yaml"] == TUNED
    assert "'name': 'A'" in str(job)
    assert tuned.run("export", "-f", "both.yaml").stdout == both.replace("9", "2")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-f job.yaml --in-place", "belongs in a.yaml of the ConfigMap 'recipe'"),
        ("-f job.yaml -f a.yaml", "Add --in-place"),
        ("-f job.yaml -f b.yaml --in-place", "the job reads no file of that name"),
        ("-f job.yaml -f a.yaml -f old/a.yaml --in-place", "Two files are named a.yaml"),
        ("-f job.yaml -f old/a.yaml --in-place", "a.yaml, line 1"),
        ("-f job.yaml --kustomize --in-place", "writes no file"),
    ],
)
def test_a_refusal_writes_nothing(tuned, words, message):
    (tuned.folder / "old").mkdir()
    files = {"job.yaml": JOB, "a.yaml": RECIPE, "b.yaml": RECIPE, "old/a.yaml": "cost: [9"}
    for name, text in files.items():
        tuned.write(name, text)
    assert message in tuned.run("export", *words.split(), code=2).stderr
    assert {name: (tuned.folder / name).read_text() for name in files} == files


def test_a_new_job_gets_a_new_config_map(tuned):
    config_map, job = yaml.safe_load_all(tuned.run("export").stdout)
    name = config_map["metadata"]["name"]
    assert name.startswith("recipe-")
    assert config_map["data"] == {"a.yaml": TUNED}
    pod = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]
    assert pod["volumes"] == [{"name": "cfg", "configMap": {"name": name}}]


def test_a_file_of_the_image_is_tuned_and_exported_from_a_copy(plugin):
    plugin.write("job.yaml", JOB.replace("/cfg/a.yaml", "conf/a.yaml").split("            volumeMounts")[0])
    plugin.write("a.yaml", RECIPE)
    assert plugin.json("tune", "-f", "job.yaml", "-f", "a.yaml", *TUNE)["best"]["value"] == 2
    config_map, job = plugin.json("export")["items"]
    assert config_map["data"] == {"a.yaml": TUNED}
    assert json.dumps(job).count("/zentune-files/a.yaml") == 2  # the argument and its mount
    assert plugin.run("export", "-f", "a.yaml").stdout == TUNED


def test_a_hook_does_not_cost_confirmations_and_exports_their_key(plugin):
    plugin.write("both.yaml", CONFIG_MAP, JOB)
    plugin.write("hooks.py", "def job_converter(trial, job):\n    return job\n")
    result = plugin.json("tune", "-f", "both.yaml", *TUNE, "--hooks", "hooks.py", "--n-trials", "1")
    assert (result["verdict"], result["best"]["value"]) == ("improved", 2)
    assert plugin.json("export")["items"][0]["data"] == {"a.yaml": TUNED}


def test_pods_read_each_carried_file_however_it_is_mounted(plugin, namespace):
    files = {"a.yaml": as_on_windows("a: 1\n").decode(), "b.toml": "b = 1\n", "c.json": '{"c": 1}', "d": "1"}
    items = [{"key": "b.toml", "path": "in/b.toml"}, {"key": "d", "path": "d"}]
    volumes = [
        {"name": "all", "configMap": {"name": "recipe"}},
        {"name": "some", "configMap": {"name": "recipe", "items": items}},
    ]
    mounts = [
        {"name": "all", "mountPath": "/all"},
        {"name": "all", "mountPath": "/one/c.json", "subPath": "c.json"},
        {"name": "some", "mountPath": "/some"},
    ]
    program = "import sys\n"
    program += "print('score=', *(c for p in sys.argv[1:] for c in open(p).read() if c.isdigit()), sep='')"
    script = [
        "python",
        "-c",
        program,
        "/all/a.yaml",
        "/some/in/b.toml",
        "/one/c.json",
        "/image/e.yaml",
        "/some/d",
    ]
    namespace.create(recipe_map(files))
    namespace.create_source(pytorchjob(script, pod={"volumes": volumes}, volumeMounts=mounts))
    plugin.write("e.yaml", "e: 1\n")
    keys = "--key a=2 --key b=3 --key c=4 --key e=5 --minimize score --confirm 0 --no-probe"
    result = plugin.json("tune", "job", "-f", "e.yaml", *keys.split(), *namespace.flags)
    assert [trial["value"] for trial in result["trials"]] == [11111, 23451]
    assert namespace.items("configmaps")[-1]["data"] == files


def test_keys_are_completed(plugin):
    both = plugin.write("both.yaml", CONFIG_MAP, JOB)
    assert complete(["tune", "-f", str(both), "--key", "c"]) == ["cost=", ":6"]


def built(folder, component, **kustomization):
    (folder / "tuned").mkdir(exist_ok=True)
    (folder / "tuned/kustomization.yaml").write_text(component)
    (folder / "kustomization.yaml").write_text(json.dumps({"components": ["tuned"], **kustomization}))
    return subprocess.run(["kubectl", "kustomize", folder], capture_output=True, text=True)


@needs_kubectl
@pytest.mark.parametrize("place", ["in the overlay", "over the overlay"])
def test_kustomize_applies_the_component_to_an_overlay(plugin, place):
    for name in ("base", "prod"):
        (plugin.folder / name).mkdir()
    plugin.write("base/job.yaml", JOB)
    plugin.write("base/a.yaml", RECIPE)
    path = "spec/pytorchReplicaSpecs/Worker/template/spec/volumes/configMap/name"
    names = [{"kind": "ConfigMap", "fieldSpecs": [{"kind": "PyTorchJob", "path": path}]}]
    plugin.write("base/names.yaml", {"nameReference": names})
    generators = [{"name": "recipe", "files": ["a.yaml"]}]
    base = {"resources": ["job.yaml"], "configMapGenerator": generators, "configurations": ["names.yaml"]}
    plugin.write("base/kustomization.yaml", base)
    plugin.write("prod/kustomization.yaml", {"resources": ["../base"], "namePrefix": "prod-"})
    rendered = subprocess.check_output(["kubectl", "kustomize", plugin.folder / "prod"], text=True)
    if place == "in the overlay":
        rendered = subprocess.check_output(["kubectl", "kustomize", plugin.folder / "base"], text=True)
    component = plugin.run(
        "export", "-f", "-", "--key", "cost=2", "--env", "A=1", "--kustomize", input=rendered
    )
    inside = {"resources": ["base"], "namePrefix": "prod-"}
    done = built(
        plugin.folder, component.stdout, **inside if place == "in the overlay" else {"resources": ["prod"]}
    )
    config_map, job = yaml.safe_load_all(done.stdout)
    pod = job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]
    assert config_map["data"] == {"a.yaml": TUNED}
    assert pod["volumes"][0]["configMap"]["name"] == config_map["metadata"]["name"]
    assert pod["containers"][0]["env"] == [{"name": "A", "value": "1"}]


@needs_kubectl
def test_kustomize_makes_the_same_job_as_export_and_fails_on_one_that_changed(plugin):
    words = ["python", "t.py", "--amp", "--bs", "8", "a=1", "--x", "$(NEW)"]
    job = pytorchjob(words, master=True, env={"A": "1", "B": "$(NEW)"}, resources={"limits": {"cpu": 1}})
    plugin.write("chart.yaml", job)
    knobs = (
        "--flag bs=4 --flag w=2 --switch amp=false --arg b=2 --env A=on --env NEW=1 --set cpu=2 --set nodes=3"
    )
    component = plugin.run("export", "-f", "chart.yaml", *knobs.split(), "--kustomize").stdout
    done = built(plugin.folder, component, resources=["chart.yaml"])
    assert yaml.safe_load(done.stdout) == plugin.json("export", "-f", "chart.yaml", *knobs.split())
    plugin.write("chart.yaml", json.dumps(job).replace('"--amp", ', ""))
    assert "test" in built(plugin.folder, component, resources=["chart.yaml"]).stderr


@needs_kubectl
def test_kustomize_applies_a_studys_winner(tuned):
    tuned.write("chart.yaml", CONFIG_MAP, JOB)
    done = built(tuned.folder, tuned.run("export", "--kustomize").stdout, resources=["chart.yaml"])
    assert next(yaml.safe_load_all(done.stdout))["data"] == {"a.yaml": TUNED}


def test_a_shell_script_that_windows_checked_out_is_edited_as_the_cluster_runs_it(plugin):
    job = plugin.write("job.yaml", recipe_manifest("bash /cfg/run.sh"))
    script, text = plugin.folder / "run.sh", b"#!/bin/bash\r\npython t.py \\\r\n  --workers 0\r\n"
    script.write_bytes(text)
    plugin.run("export", "-f", job, "-f", script, "--flag", "workers=4", "--in-place")
    assert script.read_bytes() == text.replace(b"0", b"4")


def placed(name, namespace, **fields):
    job = batch_job("python t.py", name, **fields)
    job["metadata"]["namespace"] = namespace
    return job


@needs_kubectl
def test_the_component_changes_its_own_job_and_nothing_else_or_the_build_fails(plugin):
    own, others = placed("llama-train", "a"), [placed("train", "a"), placed("llama-train", "b")]
    plugin.write("own.yaml", own)
    component = plugin.run("export", "-f", "own.yaml", "--env", "A=1", "--kustomize").stdout

    def build(*jobs):
        plugin.write("chart.yaml", *jobs)
        return built(plugin.folder, component, resources=["chart.yaml"])

    jobs = list(yaml.safe_load_all(build(own, *others).stdout))
    assert [job for job in jobs if job not in others] == [placed("llama-train", "a", env={"A": "1"})]
    assert "test" in build(placed("llama-train", "a", env={"DATASET": "v2"})).stderr
    assert "nothing selected" in build(placed("llama-train-v2", "a"), *others).stderr


def test_a_config_map_that_another_job_uses_changes_only_when_asked(plugin):
    other = yaml.safe_load(JOB) | {"metadata": {"name": "other"}}
    file = plugin.write("all.yaml", CONFIG_MAP, JOB, other)
    before, words = (
        file.read_text(),
        ("export", "pytorchjob/other", "-f", file, "--key", "cost=2", "--in-place"),
    )
    assert "uses too" in plugin.run(*words, code=2).stderr and file.read_text() == before
    plugin.run(*words, "--force")
    assert file.read_text() != before
