"""Options that several verbs share. Each group reaches a verb as one argument."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from kubectl_zentune.model.connection import ConnectionOptions
from kubectl_zentune.model.errors import InputError
from kubectl_zentune.model.knob import Knob, KnobKind
from kubectl_zentune.model.objective import Reduce
from kubectl_zentune.model.units import parse_duration

Verb = Callable[..., Any]
Decorator = Callable[[Verb], Verb]

STDIN = Path("-")


def option_group(argument: str, build: Callable[..., Any], *options: click.Option) -> Decorator:
    """Add `options` to a verb, and pass it `build(**their values)` as `argument`."""

    def decorate(verb: Verb) -> Verb:
        @functools.wraps(verb)
        def call(**given: Any) -> Any:
            own = {str(option.name): given.pop(str(option.name)) for option in options}
            return verb(**given, **{argument: build(**own)})

        call.__dict__["__click_params__"] = [*getattr(verb, "__click_params__", []), *reversed(options)]
        return call

    return decorate


def _connection(request_timeout: str | None, **given: Any) -> ConnectionOptions:
    del given["cache_dir"], given["disable_compression"]  # accepted as kubectl does; we cache nothing
    return ConnectionOptions(**given, request_timeout=parse_duration(request_timeout or 0) or None)


_RARER_FLAGS = (
    "cluster", "user", "token", "username", "password", "as-uid", "certificate-authority",
    "client-certificate", "client-key", "tls-server-name", "request-timeout", "cache-dir",
)  # fmt: skip
_KUBECTL_BOOLEAN: dict[str, Any] = {"type": bool, "is_flag": False, "flag_value": True, "default": None}

connection_options = option_group(
    "connection",
    _connection,
    click.Option(["-n", "--namespace"], metavar="NS", help="The namespace; default: the context's."),
    click.Option(["--context"], metavar="NAME", help="The kubeconfig context."),
    click.Option(["--kubeconfig"], metavar="FILE", help="kubectl's other connection flags work too."),
    click.Option(["-s", "--server"], hidden=True),
    click.Option(["--as", "as_user"], hidden=True),
    click.Option(["--as-group", "as_groups"], multiple=True, hidden=True),
    click.Option(["--insecure-skip-tls-verify"], hidden=True, **_KUBECTL_BOOLEAN),
    click.Option(["--disable-compression"], hidden=True, **_KUBECTL_BOOLEAN),
    *(click.Option([f"--{name}"], hidden=True) for name in _RARER_FLAGS),
)


def _knobs(**given: tuple[str, ...]) -> tuple[Knob, ...]:
    from kubectl_zentune.config.knobs import check_distinct, parse_knob

    knobs = tuple(parse_knob(kind, text) for kind in get_args(KnobKind) for text in given[kind])
    check_distinct(knobs)
    return knobs


knob_options = option_group(
    "knobs",
    _knobs,
    click.Option(["--env"], multiple=True, metavar="NAME=SPACE", help="An environment variable."),
    click.Option(["--flag"], multiple=True, metavar="NAME=SPACE", help="The program's --NAME value."),
    click.Option(["--switch"], multiple=True, metavar="NAME", help="Whether the bare flag --NAME is there."),
    click.Option(["--arg"], multiple=True, metavar="KEY=SPACE", help="A key=value argument, as for Hydra."),
    click.Option(["--key"], multiple=True, metavar="[FILE:]PATH=SPACE", help="A key of a config file."),
    click.Option(
        ["--loader"], multiple=True, metavar="NAME=SPACE", help="An argument of the training DataLoader."
    ),
    click.Option(
        ["--code"], multiple=True, metavar="NAME=SPACE", help="A setting in the code, like AdamW.fused."
    ),
    click.Option(
        ["--set", "field"],
        multiple=True,
        metavar="FIELD=SPACE",
        help="nodes, nproc, cpu, memory, gpu or spec.PATH.",
    ),
)


def _objective(
    minimize: str | None, maximize: str | None, regex: str | None, reduce: str | None
) -> dict[str, Any]:
    if minimize is not None and maximize is not None:
        raise InputError("A study has one objective.", "Give --minimize or --maximize, not both.")
    if "" in (minimize, maximize):
        raise InputError(
            "The objective's name is empty.", "Name a metric as the log prints it, or 'duration'."
        )
    direction = "minimize" if minimize else "maximize" if maximize else None
    return {"name": minimize or maximize, "direction": direction, "regex": regex, "selector": reduce}


objective_options = option_group(
    "objective",
    _objective,
    click.Option(["--minimize"], metavar="NAME", help="A metric as the log prints it, or 'duration'."),
    click.Option(["--maximize"], metavar="NAME", help="The same, where more is better."),
    click.Option(["--regex"], metavar="PATTERN", help="How to read the metric; it has one group."),
    click.Option(
        ["--reduce"],
        type=click.Choice(get_args(Reduce)),
        metavar="HOW",
        help=f"{', '.join(get_args(Reduce))}. Default: steady for a speed, else last.",
    ),
)

output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data, not text."
)
output_dir_option = click.option(
    "--output-dir",
    metavar="DIR",
    help="Where studies are kept; default: $ZENTUNE_HOME, else the XDG state folder.",
)
program_option = click.option("--program", metavar="WORD", help="The training program, if there are several.")
file_path = click.Path(path_type=Path, allow_dash=True, readable=False)


def _implied_value(option: click.Option) -> str | bool | None:
    """What an option means alone, if its value may be left out."""
    return option.flag_value if not option.is_flag and isinstance(option.flag_value, str | bool) else None


def options_by_name(command: click.Command) -> dict[str, click.Option]:
    return {name: each for each in command.params if isinstance(each, click.Option) for name in each.opts}


def needs_value(command: click.Command, word: str) -> bool:
    """Whether `word` is an option of `command` that takes the next word."""
    option = options_by_name(command).get(word)
    return option is not None and not option.is_flag and _implied_value(option) is None


class KubectlCommand(click.Command):
    """As in kubectl, an option whose value may be left out takes one only after `=`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spelled_out = {
            name: f"{name}={value}"
            for name, option in options_by_name(self).items()
            if (value := _implied_value(option)) is not None
        }
        return super().parse_args(ctx, [spelled_out.get(word, word) for word in args])
