import dataclasses
import html
import json
import re
import subprocess

import pytest

from kubectl_zentune.config.knobs import parse_knob
from kubectl_zentune.model.events import Failure, Reading
from kubectl_zentune.model.objective import Objective
from kubectl_zentune.model.plan import Plan
from kubectl_zentune.results.report.effects import Effects
from kubectl_zentune.results.report.markdown import render_markdown
from kubectl_zentune.results.report.page import render_page
from kubectl_zentune.results.result import StudyResult
from tests.support.simulated import Script, simulated_loop, simulated_store

HOSTILE = '<img src=x onerror="document.title=1">{{7*7}}\x1b[2J'
SPEED = Objective("samples/s </title><b>", "maximize", "steady", kind="rate")
KNOBS = (
    parse_knob("env", "BIG=1..6"),
    parse_knob("flag", "small=1..3"),
    parse_knob("env", "NONE=<i>a,[b](c)"),
)


def behave(record):
    big, small = record.params.get("BIG", 1), record.params.get("small", 1)
    if big == 6:
        return Script(4, failure=Failure("oom-gpu", HOSTILE + "x" * 300))
    speed = 100 * big * (1 + small / 5)
    return Script(
        300, [(at, Reading(SPEED.name, speed * min(at / 5, 1), at)) for at in range(1, 300)], wait=3
    )


def findings_of(folder, plan, behave):
    store = simulated_store(folder / "study", plan, on_disk=True)
    simulated_loop(store, behave)[0].run()
    return StudyResult.of(store)


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    plan = Plan(KNOBS, SPEED, sampler="random", n_trials=24, default_params={"BIG": 6})
    return findings_of(tmp_path_factory.mktemp("report"), plan, behave)


def test_the_knob_that_matters_most_comes_first(findings):
    effects = Effects(findings.trials)
    assert [axis.name for axis in effects.axes] == ["BIG", "small", "NONE"]
    assert effects.shares["BIG"] > 0.7 and sum(effects.shares.values()) == pytest.approx(1)


def test_two_knobs_that_a_constraint_ties_are_not_plotted_against_each_other(tmp_path):
    knobs = tuple(parse_knob("env", text) for text in ("BIG=1,2,4", "parts=1,2,4", "small=1..3"))
    plan = Plan(knobs, SPEED, constraints=("BIG * parts == 4",), sampler="grid", n_trials=9)
    trials = list(findings_of(tmp_path, plan, behave).trials)
    for first in range(len(trials)):  # each order of the sums rounds the two equal shares in its own way
        effects = Effects(trials[first:] + trials[:first])
        assert [axis.name for axis in effects.axes] == ["BIG", "parts", "small"]
        assert [axis.name for axis in effects.leading_pair()] == ["BIG", "small"]


def test_the_page_has_every_part_and_keeps_text_as_text(findings):
    page = render_page(findings)
    parts = [
        "Improved: ",
        "The change",
        "History",
        "Importance",
        "matter most",
        "Timeline",
        " window",
        "oom-gpu",
    ]
    assert [part for part in parts if part not in page] == []
    assert page.count("<tr><td>") == len(findings.trials)
    assert "&lt;img src=x" in page and not re.search(r"<img|<i>a|</title><b>|\x1b|<script|https?://", page)


def test_a_large_study_stays_under_a_megabyte_and_lists_every_trial(findings):
    many = [
        dataclasses.replace(
            trial, number=number, ruling=dataclasses.replace(trial.ruling, message="<" * 3000)
        )
        for number, trial in enumerate(findings.trials[1:25] * 40)
    ]
    page = render_page(dataclasses.replace(findings, history=many))
    assert len(page.encode()) < 1_000_000 and page.count("<tr><td>") == len(many)


@pytest.mark.parametrize("value", [0.0, -3.0, 1e300])
def test_a_study_with_flat_values_is_drawn(tmp_path, value):
    found = findings_of(
        tmp_path, Plan(KNOBS, Objective("loss", "minimize")), lambda _: Script(5, [(1, value), (2, value)])
    )
    page = render_page(found)
    assert "No gain: keep" in page and "History" in page and not re.search(r"\bnan\b", page)


def test_no_gain_says_when_nothing_but_the_unchanged_job_ran(tmp_path):
    def script(record):
        if record.params:
            return Script(1, failure=Failure("oom-gpu", "CUDA out of memory"))
        return Script(5, [(1, 3.0), (2, 3.0)])

    found = findings_of(tmp_path, Plan(KNOBS, Objective("loss", "minimize"), n_trials=2), script)
    assert found.verdict.name == "no-gain"
    assert "every trial with other settings failed" in render_page(found)


def test_a_failed_study_shows_why(tmp_path):
    found = findings_of(tmp_path, Plan(KNOBS), lambda _: Script(0, failure=Failure("image", "no such tag")))
    assert "no such tag" in render_page(found)


def test_markdown_is_short_and_no_name_becomes_markup(findings):
    prose, _, diff = render_markdown(findings).partition("```diff")
    assert "**Improved: " in prose and "\n+" in diff
    assert not re.search(r"(?<!\\)[<\[]", prose)


def test_both_forms_warn_of_a_winner_that_may_change_what_is_learned(tmp_path):
    plan = Plan((parse_knob("flag", "lr=0.1"),), Objective("duration", "minimize", kind="run-time"))
    found = findings_of(tmp_path, plan, lambda record: Script(5 if record.params else 50))
    assert all(
        "may change what the model learns" in render(found) for render in (render_page, render_markdown)
    )


def test_the_verb_writes_the_file_that_it_names(findings, plugin):
    where = ["--output-dir", findings.folder.parent]
    assert plugin.run("report", *where).stdout.strip() == str(findings.folder / "report.html")
    plugin.run("report", "study", "--file", "mine.html", *where)
    assert (plugin.folder / "mine.html").read_text() == (findings.folder / "report.html").read_text()
    assert "Cannot write" in plugin.run("report", "--file", "none/mine.html", *where, code=2).stderr


PROBE = """<iframe src="report.html" width="%d" height="800" onload="
  const page = this.contentDocument, style = this.contentWindow.getComputedStyle(page.body);
  document.body.textContent = JSON.stringify({
    title: page.title, text: page.body.innerText, overflow: page.documentElement.scrollWidth > this.width,
    charts: [...page.querySelectorAll('svg')].filter(svg => svg.getBoundingClientRect().height > 100).length,
    background: style.backgroundColor, images: page.images.length})"></iframe>"""


@pytest.mark.browser
@pytest.mark.parametrize(("width", "dark"), [(1200, False), (360, True)])
def test_a_browser_draws_it_wide_and_narrow_light_and_dark(findings, tmp_path, width, dark):
    (tmp_path / "report.html").write_text(render_page(findings))
    (tmp_path / "probe.html").write_text(PROBE % width)
    flags = [
        "--headless",
        "--no-sandbox",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}/profile",
    ]
    flags += [
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--blink-settings=preferredColorScheme={int(not dark)}",
    ]
    dom = subprocess.check_output(
        ["chromium", *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()], text=True
    )
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
    assert (seen["title"], seen["overflow"], seen["charts"], seen["images"]) == (
        "study: improved",
        False,
        7,
        0,
    )
    assert '<img src=x onerror="document.title=1">{{7*7}}' in seen["text"]
    assert (seen["background"] == "rgb(255, 255, 255)") is not dark
