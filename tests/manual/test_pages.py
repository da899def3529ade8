"""The manual's length, its links, and the commands that it shows."""

import re

import click
import pytest

from kubectl_zentune.cli.group import zentune
from kubectl_zentune.cli.options import options_by_name
from tests.support.manual import DOCS, PAGES, README, REFERENCE
from tests.support.paths import ROOT

MOST_WORDS = 15_000  # an hour's reading

LINKING = [*PAGES, ROOT / "CHANGELOG.md", ROOT / "benchmarks/README.md"]
each_page = pytest.mark.parametrize("page", LINKING, ids=lambda page: str(page.relative_to(ROOT)))


def links_on(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text())
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in links]


def anchors_in(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_manual_is_short_beside_its_reference():
    assert sum(len(page.read_text().split()) for page in PAGES if page not in REFERENCE) <= MOST_WORDS


@each_page
def test_a_pages_links_and_their_headings_are_real(page):
    for target, anchor in links_on(page):
        assert target.exists()
        assert not anchor or anchor in anchors_in(target), target


@each_page
def test_a_pages_commands_have_real_options(page):
    text = page.read_text().replace("\\\n", "")
    for verb, rest in re.findall(r"kubectl[ -]zentune (\w+)([^|>#`\n]*)", text):
        assert set(re.findall(r" (--?[a-zA-Z][a-z-]*)", rest)) <= set(options_by_name(zentune.commands[verb]))


@each_page
def test_a_page_names_nothing_that_a_clone_lacks(page):
    text = page.read_text()
    assert re.findall(r"\.\./shared|/work/|/var/tmp/|/opt/|/tmp/", text) == []
    paths = re.findall(r"\b(?:examples|tests)/[\w./-]*\w", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_index_lists_every_page():
    listed = {README, DOCS / "index.md", *(target for target, _ in links_on(DOCS / "index.md"))}
    assert [page for page in PAGES if page not in listed] == []


def test_each_page_that_the_code_or_an_example_names_is_real():
    files = [*ROOT.glob("kubectl_zentune/**/*.py"), *ROOT.glob("examples/*")]
    named = {name for path in files for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("page", sorted(DOCS.glob("guides/*.md")), ids=lambda page: page.name)
def test_a_guide_has_a_command_its_output_and_a_next_step(page):
    text = page.read_text()
    assert re.search(r"^\$ kubectl zentune .*\n[^$`]", text, re.M) and "\n## Next\n" in text


@pytest.mark.parametrize("verb", zentune.commands)
def test_every_help_has_examples_and_fits_80_columns(verb):
    command = zentune.commands[verb]
    text = command.get_help(click.Context(command, info_name=f"kubectl zentune {verb}", terminal_width=78))
    assert f"  kubectl zentune {verb}" in text.partition("Examples:")[2]
    assert max(map(len, text.splitlines())) <= 80
