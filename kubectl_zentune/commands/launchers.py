"""What we know of the commands that stand between a shell and a training program."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from kubectl_zentune.commands.source_text import Word, is_known

SHELLS = {"sh", "bash", "dash", "ash", "zsh", "ksh"}
PYTHON = re.compile(r"(?:python|pypy)[\d.]*")

# Commands that prepare or tidy up, and never train.
UTILITIES = re.compile(
    r"[:\[>]|test|true|false|echo|printf|cat|tee|ls|ll|pwd|cp|mv|rm|rmdir|ln|mkdir|mktemp|touch|chmod|chown|sleep"
    r"|wait|kill|pkill|trap|ulimit|umask|shopt|alias|hash|type|which|whoami|id|date|hostname|uname|nproc|free|df|du"
    r"|ps|top|lscpu|printenv|env|exec|[ef]?grep|sed|awk|cut|tr|sort|uniq|head|tail|wc|find|xargs|jq|yq|ts|seq|stat"
    r"|tar|g?unzip|g?zip|curl|wget|git|git-lfs|rsync|scp|ssh\S*|service|nc|ping|nslookup|getent|dig|ip|ifconfig"
    r"|apt|apt-get|yum|dnf|apk|dpkg|pip[\d.]*|uv|poetry|conda|(?:micro)?mamba|make|cmake|gcc|nvcc|ldconfig|sync"
    r"|nvidia-smi|rocm-smi|dcgmi|neuron-ls|ibstat|ibv_\w+|fi_info|aws|gsutil|gcloud|az|azcopy|s5cmd|rclone|mc"
    r"|huggingface-cli|hf|wandb|mlflow|tensorboard|tensorboard\.main|jupyter|kubectl|module|ds_report|accelerate"
    r"|basename|dirname|realpath|readlink|expr|bc|cmp|diff|md5sum|sha256sum|pgrep|disown|jobs|logger|envsubst"
    r"|break|continue|return|popd|mount|sysctl|watch|venv|ensurepip|http\.server|torch\.utils\.collect_env|ray"
)


@dataclass(frozen=True)
class Launcher:
    switches: str = ""  # options that take no value; every other takes one
    pairs: str = ""  # options that take two
    operands: int = 0  # words of its own before the command
    distributed: bool = False


_TORCHRUN = Launcher("standalone m module no-python run-path use-env virtual-local-rank", distributed=True)
_ACCELERATE = Launcher(
    "cpu multi-gpu tpu ipex use-deepspeed use-fsdp use-megatron-lm use-xpu use-parallelism-config m module"
    " q quiet no-python debug same-network enable-cpu-affinity downcast-bf16 dynamo-use-fullgraph"
    " dynamo-use-dynamic",
    distributed=True,
)
_DEEPSPEED = Launcher(
    "module no-python no-local-rank no-ssh no-ssh-check force-multi save-pid elastic-training"
    " bind-cores-to-rank",
    distributed=True,
)
_MPIRUN = Launcher(
    "allow-run-as-root oversubscribe tag-output timestamp-output display-map report-bindings"
    " use-hwthread-cpus verbose v q l gloo mpi",
    "mca gmca prtemca genv env",
    distributed=True,
)
LAUNCHERS = {
    "torchrun": _TORCHRUN,
    "torch.distributed.run": _TORCHRUN,
    "torch.distributed.launch": _TORCHRUN,
    "hyperpodrun": _TORCHRUN,
    "colossalai run": _TORCHRUN,
    "fabric run": _TORCHRUN,
    "accelerate launch": _ACCELERATE,
    "accelerate-launch": _ACCELERATE,
    "accelerate.commands.launch": _ACCELERATE,
    "deepspeed": _DEEPSPEED,
    "deepspeed.launcher.runner": _DEEPSPEED,
    "mpirun": _MPIRUN,
    "mpiexec": _MPIRUN,
    "horovodrun": _MPIRUN,
    "ray job submit": Launcher("no-wait v verbose", distributed=True),
    "exec": Launcher("c l"),
    "command": Launcher("p"),
    "nohup": Launcher(),
    "nice": Launcher(),
    "ionice": Launcher("t"),
    "setsid": Launcher("w f c"),
    "stdbuf": Launcher("oL eL o0 e0 i0"),
    "unbuffer": Launcher("p"),
    "time": Launcher("v p verbose"),
    "timeout": Launcher("foreground preserve-status v verbose", operands=1),
    "taskset": Launcher("c cpu-list a", operands=1),
    "numactl": Launcher("l localalloc"),
    "tini": Launcher("s g v"),
    "dumb-init": Launcher("c single-child"),
    "gosu": Launcher(operands=1),
    "sudo": Launcher("E H n preserve-env"),
    "nsys profile": Launcher(),
    "uv run": Launcher("no-sync frozen locked active no-project all-extras m module"),
    "poetry run": Launcher(),
    "pixi run": Launcher("frozen locked"),
    "conda run": Launcher("no-capture-output live-stream"),
    "mamba run": Launcher("no-capture-output live-stream"),
    "micromamba run": Launcher(),
}


def base_name(text: str) -> str:
    return text.rpartition("/")[2]


def option_name(text: str) -> str:
    """An option's name without its dashes and value, with `_` read as `-`."""
    return text.lstrip("-").partition("=")[0].replace("_", "-")


def launcher_at(words: Sequence[Word]) -> tuple[str, int] | None:
    """The launcher that these words start with, and how many words name it."""
    for count in (3, 2, 1):
        name = " ".join([base_name(words[0].value), *(word.value for word in words[1:count])])
        if name in LAUNCHERS and len(words) >= count:
            return name, count
    return None


def starts_a_command(words: Sequence[Word]) -> bool:
    name = base_name(words[0].value)
    return bool(PYTHON.fullmatch(name) or name in SHELLS or launcher_at(words))


def _looks_like_a_program(words: Sequence[Word]) -> bool:
    return starts_a_command(words) or words[0].value.endswith((".py", ".sh"))


def own_word_count(launcher: Launcher, words: Sequence[Word]) -> int:
    """How many of the words after a launcher's name are its own."""
    operands = launcher.operands
    index = 0
    while index < len(words):
        text, rest = words[index].value, words[index + 1 :]
        name = option_name(text)
        if text.startswith("-"):
            if name in launcher.pairs.split():
                index += 2
            elif name and "=" not in text and name not in launcher.switches.split() and rest:
                is_value = not rest[0].value.startswith("-") and not _is_program_after(name, rest)
                index += is_value
        elif operands:
            operands -= 1
        elif is_known(text) or _looks_like_a_program(words[index:]) or not _program_follows(rest):
            break
        index += 1
    return min(index, len(words))


def _is_program_after(option: str, rest: Sequence[Word]) -> bool:
    takes_a_name = option in ("n", "name", "launcher", "role")  # `conda run -n deepspeed`
    return _looks_like_a_program(rest) and not takes_a_name


def _program_follows(words: Sequence[Word]) -> bool:
    """Whether the unknown word before these holds options, as in `torchrun $DISTRIBUTED_ARGS train.py`."""
    for index, word in enumerate(words):
        if _looks_like_a_program(words[index:]) or word.value in ("-m", "--module"):
            return not word.value.startswith("--") or "=" not in word.value
    return False
