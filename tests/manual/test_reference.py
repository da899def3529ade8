"""The reference against the code."""

import inspect
import re

import pytest

import kubectl_zentune
from kubectl_zentune.model.budget import PHASES
from tests.support.builders import pytorchjob
from tests.support.manual import DOCS, REFERENCE
from tests.support.paths import ROOT
from tools import reference


def section(page, heading):
    return (DOCS / "reference" / page).read_text().partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def keys_of_rows(text):
    return {key for cell in re.findall(r"^\| (`.*?) \|", text, re.M) for key in re.findall(r"`(\w+)`", cell)}


@pytest.mark.parametrize("page", REFERENCE, ids=lambda page: page.name)
def test_a_page_is_up_to_date_with_the_code(page):
    text = page.read_text()
    assert text == reference.renewed(text), "Run: python -m tools.reference"
    assert reference.UNWRITTEN not in text


def test_each_generated_part_stands_once():
    parts = [name for page in REFERENCE for name in re.findall(r"generated: (\w+)", page.read_text())]
    assert sorted(parts) == sorted(reference.PARTS)


def test_the_code_decides_the_rows_and_the_page_keeps_their_words():
    rows = "| `shm` | Filled it | Mount a \\| b |\n| `gone` | Was removed | Nothing |\n"
    text = reference.renewed(f"<!-- generated: reasons -->\n{rows}<!-- end -->")
    assert "| `shm` | Filled it | Mount a \\| b |\n" in text and "`gone`" not in text
    assert "| `nccl` | UNWRITTEN | UNWRITTEN |\n" in text


def test_the_results_have_the_keys_that_are_listed_and_no_other(plugin):
    plugin.write("job.yaml", pytorchjob('echo "score=$X"', env={"X": "2"}))
    local = ["-f", "job.yaml", "--backend", "local"]
    result = plugin.json("tune", *local, "--env", "X=1", "--minimize", "score", "--confirm", "0")
    documents = {
        "tune and show": result,
        "list": plugin.json("list")["studies"][0],
        "profile": plugin.json("profile", *local),
    }
    for heading, document in documents.items():
        assert keys_of_rows(section("results.md", heading)) == set(document)
    inner = [*result["trials"][0], *result["best"], *result["objective"]]
    assert [key for key in inner if f"`{key}`" not in section("results.md", "tune and show")] == []
    assert [phase for phase in PHASES if f"`{phase}`" not in section("results.md", "profile")] == []


@pytest.mark.parametrize("name", kubectl_zentune.__all__)
def test_every_python_name_is_described(name):
    page = (DOCS / "reference/python.md").read_text()
    named = getattr(kubectl_zentune, name)
    methods = [key for key, value in vars(named).items() if inspect.isfunction(value) and key[0] != "_"]
    assert f"`{name}" in page
    assert [method for method in methods if not re.search(rf"`\.?{method}\(", page)] == []


def test_the_messages_that_are_explained_are_real():
    source = "".join(path.read_text() for path in ROOT.glob("kubectl_zentune/**/*.py"))
    messages = re.findall(r"^\| `([A-Z][^`]+)` \|", section("failures.md", "Messages"), re.M)
    parts = [part for message in messages for part in message.split("...")]
    assert len(messages) > 10
    assert [part for part in parts if part not in source] == []
