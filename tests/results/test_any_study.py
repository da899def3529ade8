"""Whatever study ends, `show`, `export` and `report` work on it."""

import random

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.config.schema import ObjectiveSettings, Settings
from kubectl_zentune.documents.read import read_documents
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.events import Failure
from kubectl_zentune.study import lifecycle
from kubectl_zentune.study.request import Inputs, Request
from kubectl_zentune.workloads.kinds import workload_for
from tests.support.builders import container, pytorchjob
from tests.support.simulated import Script, simulated_loop

KNOBS = [
    ("env", "THREADS=1..4"),
    ("flag", "workers=0,2,4"),
    ("switch", "compile"),
    ("arg", "data.prefetch=1,2"),
    ("field", "cpu=1,2"),
]
COMMANDS = [None, "python train.py --workers 1 data.prefetch=1", ["python", "train.py"]]
TRIALS_ONLY = {"metadata": {"labels": {"only": "in-trials"}}}


def job_with(command):
    job = pytorchjob(command or "true")
    if command is None:
        del job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0]["command"]
    return job


def giving(command):
    worker = {"template": {"spec": {"containers": [container(command)]}}}
    return TRIALS_ONLY | {"spec": {"pytorchReplicaSpecs": {"Worker": worker}}}


def run_study(plugin, job, behave, **settings):
    objective = ObjectiveSettings(name="duration", direction="minimize")
    given = Settings(objective=objective, output_dir=str(plugin.home), n_trials=3, **settings)
    study = lifecycle.prepare(Request(workload_for(job), given, "local"), Inputs())
    with lifecycle.create(study.folder, study.facts) as store:
        return simulated_loop(store, behave)[0].run().verdict


def test_a_winner_that_lands_in_a_patch_is_exported_with_that_part_of_it(plugin):
    job, knobs = job_with(None), (parse_knob("flag", "workers=2"),)
    patch = giving(["python", "train.py"])
    verdict = run_study(
        plugin, job, lambda record: Script(10 if record.params else 80), variables=knobs, custom_patches=patch
    )
    assert verdict.name == "improved"
    assert "custom_patches" in plugin.run("show").stdout
    for words in ([], ["-f", plugin.write("job.json", job)]):
        [exported] = read_documents(plugin.run("export", *words).stdout, "the export")
        view = workload_for(exported).program_view()
        assert (view.name, view.flags) == ("train.py", {"workers": "2"})
        assert "in-trials" not in str(exported)


@pytest.mark.parametrize("seed", range(24))
def test_any_study_that_ends_can_be_shown_exported_and_reported(plugin, seed):
    rng = random.Random(seed)
    tuned_seconds, failure_rate = rng.choice([10, 10, 70, 80, 200]), rng.choice([0, 0, 0, 0.4, 1])

    def behave(record):
        failure = Failure("oom-gpu", "Out of memory.") if rng.random() < failure_rate else None
        return Script((tuned_seconds if record.params else 80) * rng.uniform(0.95, 1.05), failure=failure)

    verdict = None
    while verdict is None:
        job = job_with(rng.choice(COMMANDS))
        settings = {
            "variables": tuple(parse_knob(*knob) for knob in rng.sample(KNOBS, rng.randint(1, 3))),
            "custom_patches": rng.choice([None, TRIALS_ONLY, *map(giving, COMMANDS[1:])]),
            "baseline": rng.random() < 0.85,
            "budget": rng.choice([None, None, None, 50, 150]),
        }
        try:
            verdict = run_study(plugin, job, behave, **settings)
        except InputError:
            assert not plugin.home.exists()  # a refusal comes before the study begins

    assert plugin.json("show")["verdict"] == verdict.name
    plugin.run("show")
    plugin.run("report")
    has_result = verdict.name == "no-gain" or bool(verdict.params)
    for words in ([], ["-f", plugin.write("job.json", job)]):
        exported = plugin.run("export", "--force", *words, code=0 if has_result else 2).stdout
        assert "in-trials" not in exported
