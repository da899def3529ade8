"""How the probe gets into a pod, and what it leaves in the log."""

import pytest

from kubectl_zentune.model.jobs.manifests import container_named
from kubectl_zentune.pods.probe import add_probe
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob, runtime, trainjob
from tests.support.lab_study import GATE, LabStudy

IS_LOADED = "import os, sys; print('loss:', int(type(sys.meta_path[0]).__name__ == 'ImportWatcher'))"


def carried(job, *references):
    [pod_set] = workload_for(job, references).with_training_pods(lambda pod: add_probe(pod, {})).pod_sets()
    container = container_named(pod_set.pod, pod_set.container)
    return container.get("command"), {entry["name"]: entry.get("value") for entry in container["env"]}


def test_with_no_command_to_wrap_it_joins_the_manifests_own_pythonpath():
    command, env = carried(pytorchjob(command=None, env={"PYTHONPATH": "/app"}))
    assert (command, env["PYTHONPATH"]) == (None, "/zentune-probe:/app")


def test_a_command_that_trainer_itself_completes_is_left_alone():
    command, env = carried(trainjob(), runtime(command=["tune", "run"]))
    assert (command, env["PYTHONUSERBASE"], "PYTHONPATH" in env) == (["tune", "run"], "/zentune-probe", False)


def test_it_never_writes_to_the_first_process_of_the_node():
    assert "ZENTUNE_PROBE_LOG" not in carried(pytorchjob(command=None, pod={"hostPID": True}))[1]


@pytest.mark.parametrize(
    "fields",
    [
        {"command": None, "args": ["python", "-c", IS_LOADED]},
        {"command": ["bash", "-c", f'PYTHONPATH=/app python -c "{IS_LOADED}"']},
    ],
    ids=["with no command", "with a new PYTHONPATH"],
)
def test_python_loads_it(plugin, namespace, fields):
    study = LabStudy(plugin, namespace)
    study.source("", **fields)
    assert study.tune()["trials"][0]["value"] == 1


def test_variables_of_a_config_map_reach_the_program_whatever_their_names(plugin, namespace):
    namespace.kubectl("create", "configmap", "odd", "--from-literal=model.size=7")
    code = f"{IS_LOADED}; print('loss:', os.environ['model.size'])"
    study = LabStudy(plugin, namespace)
    study.source(["python", "-c", code], envFrom=[{"configMapRef": {"name": "odd"}}])
    study.tune()
    assert (study.folder / "trials/0/worker-0.log").read_text() == "loss: 1\nloss: 7\n"


def test_a_bar_arrives_at_once_and_the_saved_log_is_exact_also_after_a_resume(plugin, namespace):
    code = f"""
import os
held = b"x" * 80_000_000
os.write(2, b"\\r 1/9")
os.system("{GATE}")
os.write(2, b" loss: 4")
"""
    study = LabStudy(plugin, namespace)
    study.source(["python", "-c", code])
    study.start()
    pod = study.until_logged("1/9")
    study.kill()
    study.resume()
    study.release(pod)
    [trial] = study.finish()["trials"]
    assert (study.folder / "trials/0/worker-0.log").read_bytes() == b"\r 1/9 loss: 4"
    assert 80e6 < trial["peak_memory"] < 200e6
    assert "zentune-probe" not in plugin.run("export", "--force").stdout
