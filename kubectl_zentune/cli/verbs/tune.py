"""`tune`: its options. The work is in `tune_run`, which is slow to import."""

from typing import Any, get_args

import click

from kubectl_zentune.cli import options
from kubectl_zentune.model.plan import Allowance, SamplerName


def _settings(**given: Any) -> dict[str, Any]:
    settings = {}
    for key, value in given.items():
        if key.startswith("no_") and value:
            settings[key.removeprefix("no_")] = False
        elif value is not None and value is not False and value != ():
            settings[key] = value
    return settings


def setting_options(*chosen: click.Option) -> options.Decorator:
    return options.option_group("settings", _settings, *chosen)


def _option(name: str, metavar: str, help: str, **more: Any) -> click.Option:
    form = {"metavar": metavar} if metavar else {"is_flag": True}  # is_flag=False makes the value optional
    return click.Option(name.split(), help=help, **(more | form))


_SEARCH_OPTIONS = (
    _option("--constraint constraints", "EXPR", "Only points where it holds: 'a * b == 256'.", multiple=True),
    _option("--n-trials", "N", "Search trials. Default: at most 30 with steady, else 10.", type=int),
    _option("--parallel", "N", "Search trials at once. Default: 1.", type=int),
    _option("--confirm", "N", "At most N fresh runs each of winner and baseline. Default: 3.", type=int),
    _option("--no-baseline", "", "Skip the run of the unchanged job."),
    _option("--no-early-stop", "", "Let trials that are clearly slower finish."),
    _option(
        "--sampler", "NAME", "auto (default), tpe, random or grid.", type=click.Choice(get_args(SamplerName))
    ),
    _option("--seed", "N", "Makes the search repeatable, and ignores earlier studies.", type=int),
    _option("--no-history", "", "Do not start from earlier studies of the same job."),
)
_COST_OPTIONS = (
    _option("--cheapest", "", "Minimise the price of the requests times the time."),
    _option("--max-slowdown", "SHARE", "How much slower --cheapest may make the job. Default: 5%."),
    _option("--price prices", "NAME=PRICE", "For an hour: gpu=2.5,cpu=0.04,memory=0.005.", multiple=True),
)
TRIAL_OPTIONS = (
    _option(
        "--allow",
        "WHAT",
        "Let presets change more: batch, precision or resources.",
        type=click.Choice(get_args(Allowance)),
        multiple=True,
    ),
    _option("--guard guards", "EXPR", "A trial counts only if it holds: 'loss <= baseline'.", multiple=True),
    _option("--budget", "DURATION", "The sum of all trials' run times, like 30m."),
    _option("--min-window", "DURATION", "The shortest span over which a steady level is measured."),
    _option("--timeout-per-trial", "DURATION", "A trial's run time. Default: 1h, or 24h for whole runs."),
    _option("--start-timeout", "DURATION", "The wait to start, less time in a queue. Default: 30m."),
    _option("--no-probe", "", "Measure trials by their logs alone."),
    _option("--submit-namespace", "NS", "Where trials run. Default: beside the source."),
    _option("--priority-class", "NAME", "The trials' priority class."),
    _option("--wait-resources", "", "Hold each trial until the cluster has room for it."),
    _option("--scratch", "PATH", "Give each trial an empty folder at PATH.", multiple=True),
    _option("--writable", "VOLUME", "Let trials write to this persistent volume.", multiple=True),
    _option("--allow-writes", "HOST", "Let trials send any request to this host[:port].", multiple=True),
)

file_option = click.option(
    "-f",
    "--filename",
    "files",
    type=options.file_path,
    metavar="FILE",
    multiple=True,
    help="A manifest, or a config file of the job; - is stdin.",
)
config_option = click.option(
    "--config", type=options.file_path, metavar="FILE", help="A tuning config. Options beat it."
)
backend_option = click.option(
    "--backend", type=click.Choice(["kubernetes", "local"]), help="local runs the commands here, as you."
)
study_option = click.option("--study", metavar="NAME", help="The new study's name.")
keep_trials_option = click.option(
    "--keep-trials", is_flag=True, help="Leave finished trial jobs in the cluster."
)
dry_run_option = click.option(
    "--dry-run",
    type=click.Choice(["client", "server", "none"]),
    is_flag=False,
    flag_value="client",
    default="none",
    metavar="[=client|server]",
    help="Create nothing; print the plan and the first trial.",
)


@click.command("tune", cls=options.KubectlCommand, short_help="Find faster settings for a job.")
@click.argument("target", metavar="[[KIND/]NAME]", required=False)
@file_option
@click.option("--resume", metavar="STUDY", help="Go on with a study, even if its source is gone.")
@click.option("--from", "start_from", metavar="STUDY", help="Start from this study: a name or a folder.")
@options.knob_options
@options.program_option
@options.objective_options
@config_option
@click.option(
    "--hooks", type=options.file_path, metavar="FILE.py", help="Your job_converter and value_extractor."
)
@backend_option
@setting_options(*_SEARCH_OPTIONS, *_COST_OPTIONS, *TRIAL_OPTIONS)
@study_option
@options.output_dir_option
@keep_trials_option
@dry_run_option
@options.output_option
@options.connection_options
def command(**given: Any) -> None:
    """Run copies of a job with other settings, and name the best. The job itself is never changed.

    With no knobs, presets pick them from the job. With no objective, it measures the pace of training.

    \b
    A SPACE is one of:
      1..8  16..128:16  16..512:x2   whole numbers: all, by a step, doubling
      0.1..0.9  1e-5..1e-2:log       real numbers
      bf16,fp16  '["0,1","2,3"]'     choices

    \b
    Examples:
      kubectl zentune tune llama-sft --budget 30m
      kubectl zentune tune job-training --env OMP_NUM_THREADS=1..8 \\
          --flag num-workers=0..4 --minimize 'Elapsed time'
      kubectl zentune tune llama-sft --cheapest --max-slowdown 10%
      kubectl zentune tune llama-sft --allow batch \\
          --guard 'eval_loss <= baseline * 1.01'
      kubectl zentune tune -f job.yaml --backend local
      kubectl zentune tune trainjob/llama-sft --dry-run
    """
    from kubectl_zentune.cli.tune_run import TuneOptions, run

    run(TuneOptions(**given))
