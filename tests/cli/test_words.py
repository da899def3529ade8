"""How a command line is read, and what reading it costs."""

import subprocess
import sys

import click
import pytest

from kubectl_zentune.cli.group import zentune
from kubectl_zentune.cli.options import needs_value, options_by_name

CONNECTING = [
    verb for verb, command in zentune.commands.items() if "context" in [p.name for p in command.params]
]


@pytest.mark.parametrize(
    ("words", "position"),
    [
        ("tune watch", 0),
        ("-n metrics tune job", 2),
        ("--context=list -n logs watch", 3),
        ("--dry-run tune job", 1),
        ("-A watch", 1),
        ("-n report", None),
    ],
)
def test_the_verb_may_follow_options_and_is_never_the_value_of_one(words, position):
    assert zentune.verb_position(words.split()) == position


@pytest.mark.parametrize("verb", [verb for verb in CONNECTING if verb != "watch"])
def test_a_boolean_flag_of_kubectl_never_takes_the_next_word(verb):
    given = zentune.commands[verb].make_context(verb, ["--insecure-skip-tls-verify", "name"]).params
    assert (given["insecure_skip_tls_verify"], given.get("target") or given["study"]) == (True, "name")


def test_help_imports_no_heavy_library():
    script = "import sys, kubectl_zentune.cli.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"jinja2", "kubernetes", "numpy", "optuna", "pydantic", "rich", "tree_sitter", "yaml"}


@pytest.mark.parametrize("verb", zentune.commands)
def test_an_options_value_may_begin_with_a_dash_and_may_not_be_left_out(verb):
    command = zentune.commands[verb]
    parser = command.make_parser(click.Context(command))
    for name, option in options_by_name(command).items():
        if needs_value(command, name):
            assert parser.parse_args([name, "-1"])[0][option.name] in ("-1", ["-1"])
            with pytest.raises(click.UsageError, match="requires an argument"):
                parser.parse_args([name])


def test_a_dry_run_imports_no_library_that_only_a_real_run_needs():
    script = "import sys, kubectl_zentune.cli.tune_run; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"jinja2", "kubernetes", "rich", "sqlalchemy"}
