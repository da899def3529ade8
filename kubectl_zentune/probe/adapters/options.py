"""The program's options, from argparse, click, Hydra and LightningCLI.

Each is told as its value, its flag, whether that flag takes no value, and then any list of its spellings.
"""

from __future__ import annotations

import os
import sys
from typing import Any

from kubectl_zentune.probe import channel
from kubectl_zentune.probe.hooks import observe
from kubectl_zentune.probe.meters import settings
from kubectl_zentune.probe.redaction import flattened, plain

_MOST_PARSES = 16  # parsers that are kept, and parses that are told at once; some programs parse in a loop

_parsed: dict[int, tuple[Any, Any, Any]] = {}  # each parser, with what it last gave, and a copy of that


def _parsed_options() -> dict[str, Any]:
    options = {}
    for parser, namespace, given in list(_parsed.values()):
        values = {**given, **vars(namespace)}  # Hugging Face's parser empties its namespace
        for action in reversed(parser._actions):  # so that `--x` wins over the `--no-x` that follows it
            if action.dest in values:
                flag = max(action.option_strings, key=lambda each: each.startswith("--"), default="")
                value = plain(action.dest, values[action.dest])
                options[action.dest] = [value, flag, action.nargs == 0, action.option_strings]
    return options


def parsed_names() -> set[str]:
    """Those of all the parsers here, in each spelling and with `_` for `-`."""
    options = settings.read("options", but="held")
    spellings = (each for name, option in options.items() for each in (name, *(option[3:] or [()])[0]))
    return {each.lstrip("-").replace("-", "_") for each in spellings}


def watch_argparse(module: Any) -> None:
    told = 0

    def parsed(_began: float, result: Any, parser: Any, *_args: Any, **_kwargs: Any) -> None:
        nonlocal told
        if "/ray/" in sys.argv[0] and sys.argv[0].endswith("_worker.py"):
            return  # these are Ray's options, and not the program's
        if len(_parsed) < _MOST_PARSES or id(parser) in _parsed:
            _parsed[id(parser)] = (parser, result[0], dict(vars(result[0])))
        # A program without such a framework has no first update to wait for.
        is_all = not sys.modules.keys() & {"torch", "jax"} and os.environ.get("LOCAL_RANK", "0") == "0"
        if is_all and channel.pipes and told < _MOST_PARSES:
            told += 1
            settings.send()

    settings.describe("options", "argparse", _parsed_options)
    observe(module.ArgumentParser, "parse_known_args", after=parsed)


def watch_click(module: Any) -> None:
    options: dict[str, Any] = {}  # of a group, and then of its command

    def invoked(command: Any, context: Any) -> None:
        for each in command.params:
            if isinstance(each, module.Option) and each.name:
                value = plain(each.name, context.params.get(each.name))
                options[each.name] = [value, max(each.opts, key=len), each.is_flag, each.opts]
        settings.describe("options", "click", lambda: options)

    observe(module.Command, "invoke", before=invoked)


def watch_hydra(module: Any) -> None:
    def began(*_args: Any, config: Any, **_kwargs: Any) -> None:
        values = sys.modules["omegaconf"].OmegaConf.to_container(config, resolve=False)
        values.pop("hydra", None)
        options = {key: [value, "", False] for key, value in flattened(values).items()}
        settings.describe("options", "hydra", lambda: options)

    observe(module, "run_job", before=began)


def watch_lightning_cli(module: Any) -> None:
    def began(cli: Any, *_args: Any, **_kwargs: Any) -> None:
        values = flattened(cli.config.get(str(cli.subcommand), cli.config).as_dict())
        options = {key: [value, "--" + key, False] for key, value in values.items()}
        _parsed.clear()  # its own parsers, which hold only parts of the config
        settings.describe("options", "lightning", lambda: options)

    observe(module.LightningCLI, "instantiate_classes", before=began)
