"""What `list` shows. One damaged study hides no other, and is never taken for clean."""

import os
import sqlite3
from contextlib import closing

import pytest

from kubectl_zentune.cli.terminal.study_list import format_studies
from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan, Presets
from kubectl_zentune.model.result import Verdict
from kubectl_zentune.storage.record import RunLocation
from tests.storage.test_store import restore
from tests.support.builders import pytorchjob
from tests.support.simulated import Script, simulated_loop, simulated_store
from tests.support.trials import trial_record

DAMAGE = {
    "not-json": "UPDATE study_user_attributes SET value_json = '{' WHERE key = 'zentune'",
    "wrong-shape": "UPDATE study_user_attributes SET value_json = '[1]' WHERE key = 'zentune'",
    "no-study": "DELETE FROM studies",
    "no-table": "DROP TABLE trials",
}


@pytest.fixture
def home(plugin):
    for name in ("finished", "killed", "cut", *DAMAGE):
        store = simulated_store(plugin.home / name, Plan(), on_disk=True)
        store.update(site=RunLocation("local"), verdict=None if name == "killed" else Verdict("no-gain"))
        store.close()
    for name, statement in DAMAGE.items():
        with closing(sqlite3.connect(plugin.home / name / "study.db")) as database, database:
            database.execute(statement)
    (plugin.home / "cut/study.db").write_bytes((plugin.home / "cut/study.db").read_bytes()[:5000])


def test_list_and_clean_go_on_and_name_what_they_could_not_read(plugin, home):
    listed = {each["study"]: each["status"] for each in plugin.json("list")["studies"]}
    assert listed == {"finished": "finished", "killed": "paused"}
    assert sorted(plugin.json("clean", code=1)["skipped"]) == sorted(["cut", *DAMAGE])
    said = plugin.run("clean", code=1).stderr
    assert "trials may be left" in said and "No trial job" not in said


def test_list_gives_each_studys_cost_and_saving_with_totals_and_fits_a_terminal(plugin):
    job = pytorchjob("python train.py", workers=2, resources={"limits": {"nvidia.com/gpu": 4}})
    job["metadata"]["namespace"] = "research"
    plan = Plan((parse_knob("env", "THREADS=4"),), Objective("duration", "minimize", kind="run-time"))
    store = simulated_store(plugin.home / "llama-sft-nightly-3f9a2", plan, job, on_disk=True)
    simulated_loop(store, lambda record: Script(900 if record.params else 3600))[0].run()
    store.close()
    seconds = sum(trial.seconds for trial in store.history)
    restore(1, plugin.home)

    listed = plugin.json("list")
    old, new = sorted(listed["studies"], key=lambda each: each["created"] + each["study"], reverse=True)
    assert (new["namespace"], new["winner"], new["trial_seconds"]) == ("research", {"THREADS": 4}, seconds)
    assert (new["gpu_hours"], new["saved_seconds"]) == (8 * seconds / 3600, pytest.approx(2700))
    assert (old["winner"]["THREADS"], old["trial_seconds"], old["gpu_hours"]) == (6, 419, 0)
    totals = listed["totals"]
    assert (totals["improved"], totals["trial_seconds"]) == (2, seconds + 419)
    assert totals["saved_seconds"] == new["saved_seconds"] + (old["saved_seconds"] or 0)
    line = next(line for line in plugin.run("list").stdout.splitlines() if line.startswith("llama"))
    assert line.split()[-5:] == ["research", f"{new['gpu_hours']:.0f}", "GPU-h", "45m", "THREADS=4"]
    narrow = format_studies(listed["studies"], 80).splitlines()
    assert max(map(len, narrow)) <= 80 and "  winner: THREADS=4" in narrow


def test_list_names_only_what_a_presets_winner_changes(plugin):
    knobs = (parse_knob("env", "THREADS=1,4"), parse_knob("env", "WORKERS=0,2"))
    plan = Plan(knobs, presets=Presets(), present={"THREADS": 1, "WORKERS": 2})
    store = simulated_store(plugin.home / "job-1", plan, on_disk=True)
    store.update(verdict=Verdict("improved", params={"THREADS": 4, "WORKERS": 2}))
    store.close()
    [entry] = plugin.json("list")["studies"]
    assert (entry["winner"], entry["changes"]) == ({"THREADS": 4, "WORKERS": 2}, {"THREADS": 4})
    assert plugin.run("list").stdout.splitlines()[1].endswith("  THREADS=4")


def test_a_jobs_name_in_place_of_a_studys_points_to_its_newest(plugin):
    for made_at, name in enumerate(("job-a", "job-c", "job-b")):
        simulated_store(plugin.home / name, Plan(), on_disk=True).close()
        for path in (plugin.home / name, *(plugin.home / name).iterdir()):
            os.utime(path, (made_at, made_at))
    assert "Did you mean 'job-b'?" in plugin.run("show", "job", code=2).stderr


def test_list_tells_a_finished_profile_from_a_paused_study_and_calls_no_unfinished_one_failed(plugin):
    plan = Plan((parse_knob("env", "THREADS=4"),), Objective("duration", "minimize", kind="run-time"))
    stores = {name: simulated_store(plugin.home / name, plan, on_disk=True) for name in ("profile", "a", "b")}
    simulated_loop(stores["profile"], lambda _: Script(60), baseline_only=True)[0].run()
    stores["a"].save(trial_record(stores["a"].reserve_number(), "baseline"))
    stores["b"].save(trial_record(stores["b"].reserve_number(), "baseline", state="failed", reason="evicted"))
    for store in stores.values():
        store.close()
    listed = {each["study"]: (each["status"], each["verdict"]) for each in plugin.json("list")["studies"]}
    unfinished = ("paused", "unconfirmed")
    assert listed == {"profile": ("profiled", "unconfirmed"), "a": unfinished, "b": unfinished}
    assert "(profiled)" in plugin.run("show", "profile").stdout


def test_a_trial_that_the_budget_stopped_says_so_in_its_row(plugin):
    objective = Objective("duration", "minimize", kind="run-time")
    plan = Plan((parse_knob("env", "THREADS=4"),), objective, budget=30)
    with closing(simulated_store(plugin.home / "short", plan, on_disk=True)) as store:
        simulated_loop(store, lambda _: Script(60))[0].run()
    assert "because the study's --budget ran out" in plugin.run("show").stdout
    assert "stopped: out of budget" in plugin.run("report", "--file", "-").stdout
