import dataclasses
import gc
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy.sql.compiler import SQLCompiler

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.report.page import render_page
from kubectl_zentune.results.result import StudyResult
from kubectl_zentune.storage.migrations import FORMAT_VERSION
from kubectl_zentune.storage.store import FACTS_KEY, FORMAT_KEY, StudyStore
from tests.support.simulated import Script, simulated_loop, simulated_store

# Never edited: each is a study as a release wrote it, beside the result that the release showed.
RELEASED = Path(__file__).parent / "released_studies"


def restore(version, home):
    (folder := home / "released").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "study.db")) as database:
        database.executescript((RELEASED / f"format-{version}.sql").read_text())
    return folder


def stored_part(now, then):
    """`now`, less the keys that later releases added."""
    if isinstance(then, dict):
        return {key: stored_part(now[key], value) for key, value in then.items()}
    return [stored_part(*pair) for pair in zip(now, then, strict=True)] if isinstance(then, list) else now


@pytest.mark.parametrize("version", sorted(path.stem[len("format-") :] for path in RELEASED.glob("*.sql")))
def test_a_study_of_each_released_format_opens_whole_and_goes_on(version, tmp_path):
    folder = restore(version, tmp_path)
    findings, shown = StudyResult.read(folder), json.loads((RELEASED / f"format-{version}.json").read_text())
    assert stored_part(findings.document(), shown) == shown
    assert "The change" in render_page(findings)

    store = StudyStore.open(folder / "study.db")
    searched = sum(trial["role"] == "search" for trial in shown["trials"])
    store.update(plan=dataclasses.replace(store.facts.plan, n_trials=searched + 1, confirm=0))
    simulated_loop(store, lambda record: Script(9, [(at, 5.0) for at in range(9)]))[0].run()
    assert [trial.role for trial in store.history[len(shown["trials"]) :]] == ["search"]


def test_a_study_from_a_later_release_is_refused_with_the_cure(tmp_path):
    folder = restore(1, tmp_path)
    StudyStore.open(folder / "study.db").study.set_user_attr(FORMAT_KEY, FORMAT_VERSION + 1)
    with pytest.raises(InputError, match="Upgrade"):
        StudyResult.read(folder)


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_a_broken_study_is_named_and_hides_no_other(plugin, content):
    restore(1, plugin.home)
    (plugin.home / "broken").mkdir()
    (plugin.home / "broken/study.db").write_bytes(content)
    listed = plugin.run("list")
    assert "released" in listed.stdout and "broken" in listed.stderr
    assert (plugin.home / "broken/study.db").read_bytes() == content


def test_a_finished_study_leaves_no_compiled_statement_of_its_own_in_memory(tmp_path):
    plan = Plan((parse_knob("env", "X=1,2"),), Objective("loss", "minimize"), confirm=0)

    def statements_after(name):
        with closing(simulated_store(tmp_path / name, plan, on_disk=True)) as store:
            simulated_loop(store, lambda record: Script(1, [(1, 5.0)]))[0].run()
        gc.collect()
        return sum(issubclass(type(each), SQLCompiler) for each in gc.get_objects())

    counts = [statements_after(name) for name in "abcd"]
    assert counts[-1] <= counts[1]


def test_a_format_1_study_with_an_extractor_is_measured_by_it_and_is_not_changed_by_reading(tmp_path):
    database = restore(1, tmp_path) / "study.db"
    with closing(StudyStore.open(database)) as store:
        assert store.facts.plan.objective.source == "log"
        store.study.set_user_attr(FACTS_KEY, store.study.user_attrs[FACTS_KEY] | {"has_extractor": True})
    before = database.read_bytes()
    with closing(StudyStore.open(database)) as store:
        assert store.facts.plan.objective.source == "hook"
        assert database.read_bytes() == before
        store.update()
        assert store.study.user_attrs[FORMAT_KEY] == FORMAT_VERSION


def test_a_direction_that_the_baseline_decides_keeps_the_trials_so_far(tmp_path):
    store = simulated_store(tmp_path / "study", Plan((parse_knob("env", "X=1,2"),)), on_disk=True)
    simulated_loop(store, lambda record: Script(80 / record.params.get("X", 1), log="loss=0.5\n"))[0].run()
    stored = StudyStore.open(tmp_path / "study/study.db")
    assert (stored.direction, stored.study.best_params) == ("minimize", {"X": 2})
    assert stored.history == store.history
    assert stored.history[0].measured.metrics == {"loss": 0.5}
