"""One damaged study hides no other, and is never taken for clean."""

import sqlite3
from contextlib import closing

import pytest

from kubectl_zentune.model.plan import Plan
from kubectl_zentune.model.result import Verdict
from kubectl_zentune.storage.record import RunLocation
from tests.support.simulated import simulated_store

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
