"""What a finished study tells its user to do next."""

import re

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import ObjectiveSettings, Settings
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.study import lifecycle
from kubectl_zentune.study.request import Inputs, Request
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import pytorchjob
from tests.support.simulated import Script, simulated_loop, simulated_store


def finish(plugin, space, **fields):
    plan = Plan(
        (parse_knob("env", f"X={space}"),), Objective("duration", "minimize", kind="run-time"), **fields
    )
    store = simulated_store(plugin.home / "study", plan, on_disk=True)
    return simulated_loop(store, lambda record: Script(50 if record.params else 100))[0].run().verdict


@pytest.mark.parametrize("budget", [100, 120])
def test_a_budget_that_left_nothing_measured_is_not_called_no_gain(plugin, budget):
    verdict = finish(plugin, "1..9", budget=budget)
    assert (verdict.name, verdict.speedup) == ("unconfirmed", None)
    assert "tune --resume study --budget" in plugin.run("show").stdout
    assert "The budget ran out" in plugin.run("export", "--force", code=2).stderr


@pytest.mark.parametrize(("space", "is_offered"), [("1..30", True), ("1..10", False)])
def test_a_search_that_the_default_limit_ended_offers_to_go_on(plugin, space, is_offered):
    finish(plugin, space, sampler="random")
    assert ("--n-trials 20" in plugin.run("show").stdout) is is_offered


def recipe_job():
    volumes = [{"name": "recipe", "configMap": {"name": "recipe"}}]
    mounts = [{"name": "recipe", "mountPath": "/config"}]
    return pytorchjob("python t.py --config /config/a.yaml", pod={"volumes": volumes}, volumeMounts=mounts)


RECIPE = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "recipe"}, "data": {"a.yaml": "k: 1"}}


@pytest.mark.parametrize("is_given", [True, False])
def test_the_export_command_asks_for_a_config_map_that_was_in_no_file(plugin, is_given):
    objective = ObjectiveSettings(name="duration", direction="minimize")
    settings = Settings(
        variables=(parse_knob("key", "k=2"),), objective=objective, output_dir=str(plugin.home)
    )
    request = Request(workload_for(recipe_job(), [RECIPE]), settings, file="job.yaml")
    study = lifecycle.prepare(request, Inputs(documents=[RECIPE] if is_given else []))
    with lifecycle.create(study.folder, study.facts) as store:
        simulated_loop(store, lambda record: Script(10 if record.params else 100))[0].run()
    files = "-f job.yaml" if is_given else "-f job.yaml -f CONFIGMAP.yaml"
    assert f"{files} --in-place" in plugin.run("show").stdout


@pytest.mark.parametrize("is_given", [True, False])
def test_a_dry_run_of_files_names_a_config_map_that_it_has_not_read(plugin, is_given):
    file = plugin.write("job.yaml", recipe_job(), *([RECIPE] if is_given else []))
    said = " ".join(plugin.run("tune", "-f", file, "--env", "X=1,2", "--dry-run").stderr.split())
    assert ("has not read the ConfigMap recipe" in said) is not is_given


def test_a_dry_run_of_files_reads_the_clusters_config_map_and_creates_nothing(plugin, fake):
    fake.create(RECIPE, "team")
    file = plugin.write("job.yaml", recipe_job())
    done = plugin.run("tune", "-f", file, "--key", "k=7,8", "--dry-run", "--kubeconfig", "kubeconfig")
    assert "has not read" not in done.stderr and re.search(r"zentune/file-\w+: \S+\s*k: [78]", done.stdout)
    assert {verb for _, verb, _ in fake.requests} == {"GET"}


def test_a_dry_run_of_files_asks_a_cluster_that_is_down_only_once(plugin, fake):
    fake.refuse = lambda verb, plural, name: (503, "down")
    file = plugin.write("job.yaml", recipe_job())
    done = plugin.run("tune", "-f", file, "--env", "X=1,2", "--dry-run", "--kubeconfig", "kubeconfig")
    assert "has not read the ConfigMap recipe" in " ".join(done.stderr.split())
    assert "kind: PyTorchJob" in done.stdout and len(fake.requests) == 1


def test_the_plan_hides_the_present_value_of_a_secret(plugin):
    file = plugin.write("job.yaml", pytorchjob("python t.py", env={"WANDB_API_KEY": "abcdef123456"}))
    assert "now ***" in plugin.run("tune", "-f", file, "--env", "WANDB_API_KEY=a,b", "--dry-run").stderr
