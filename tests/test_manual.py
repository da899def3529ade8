"""The manual against the real options, keys and files."""

import re
from typing import get_args

import click
import pytest

import kubectl_zentune
from kubectl_zentune.cli.group import zentune
from kubectl_zentune.config.schema import KnobSetting, ObjectiveSettings, Settings
from kubectl_zentune.model.events import Reason
from tests.support.paths import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text()
SECTIONS = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", REFERENCE, re.M | re.S))


def options_in(text):
    return set(re.findall(r"`(--?[a-zA-Z][a-z-]*)", text))


def options_of(verb):
    return {name for p in zentune.commands[verb].params if isinstance(p, click.Option) for name in p.opts}


@pytest.mark.parametrize("verb", zentune.commands)
def test_the_reference_has_each_option_of_a_verb_and_no_other(verb):
    shared = options_in(SECTIONS["Shared options"] + SECTIONS["Knobs"] + SECTIONS["Objective"])
    own = options_in(SECTIONS[verb].replace("`metrics --log", "`--log"))
    assert own <= options_of(verb) <= own | shared


def test_the_reference_has_every_config_key_and_reason():
    words = [
        *Settings.model_fields,
        *KnobSetting.model_fields,
        *ObjectiveSettings.model_fields,
        *get_args(Reason),
    ]
    assert [word for word in words if f"`{word}`" not in REFERENCE] == []


def test_every_python_name_is_described():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in kubectl_zentune.__all__ if f"`{name}" not in page] == []


@pytest.mark.parametrize("verb", zentune.commands)
def test_every_help_has_examples_and_fits_80_columns(verb):
    command = zentune.commands[verb]
    text = command.get_help(click.Context(command, info_name=f"kubectl zentune {verb}", terminal_width=78))
    assert f"  kubectl zentune {verb}" in text.partition("Examples:")[2]
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_and_commands_are_real(page):
    text = page.read_text().replace("\\\n", "")
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    for verb, rest in re.findall(r"^(?:\$ )?kubectl[ -]zentune (\w+)([^|>#\n]*)", text, re.M):
        assert set(re.findall(r" (--?[a-z][a-z-]*)", rest)) <= options_of(verb) | {"--help"}


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_to_headings_are_real(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text())
    for name, anchor in links:
        assert anchor in anchors_in(page.parent / name if name else page), name


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_troubleshooting_quotes_real_messages_and_has_a_cure_for_every_failure():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    source = "".join(path.read_text() for path in ROOT.glob("kubectl_zentune/**/*.py"))
    messages = re.findall(r"^\|(?: `[\w-]+` \|)? `([A-Z][^`]+)` \|", page, re.M)
    parts = [part for message in messages for part in message.split("...")]
    assert len(messages) > 10
    assert [part for part in parts if part not in source] == []
    failures = set(get_args(Reason)) - {"slower", "budget", "interrupted"}
    assert [reason for reason in failures if f"`{reason}`" not in page] == []
