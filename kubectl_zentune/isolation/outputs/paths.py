"""Finds the paths in a container's command, variables and config files, and their use by their names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from kubectl_zentune.commands import arguments
from kubectl_zentune.commands.container import BY_OPERATOR
from kubectl_zentune.commands.editor import Editor
from kubectl_zentune.commands.invocations import Invocation
from kubectl_zentune.commands.launchers import base_name
from kubectl_zentune.commands.programs import is_utility
from kubectl_zentune.commands.source_text import Text, excerpt, shown
from kubectl_zentune.commands.trace import REDIRECT
from kubectl_zentune.frameworks.table import role_of_path
from kubectl_zentune.isolation.volumes import SCRATCH
from kubectl_zentune.knobs.config_files import config_files
from kubectl_zentune.knobs.variables import receiving_invocations
from kubectl_zentune.model.jobs.manifests import is_within, normal_path

REMOTE = re.compile(r"(?:s3a?|gs|gcs|az|abfss?|wasbs?|hdfs|oss|r2|oci|hf)://")
PROGRAM = "the program's file"
_WRITES_ALL = {REDIRECT, "tee", "mkdir", "touch", "rm", "rmdir"}
_WRITES_LAST = {"cp", "mv", "rsync", "ln"}
_DOWNLOAD_TO = {"wget": "O", "curl": "o"}
_FETCHES = re.compile(r"fetch|download|prep|pull|stage|wget|rsync|\bcp\b")
_KEEPS_EXISTING = re.compile(
    r"--((skip|ignore|keep|no)[-_](if[-_])?(exist\w*|present|clobber|overwrite)|if[-_]missing)|-nc"
)
Use = Literal["output", "checkpoint", "cache", "resume", "input"]

_WRITE_CACHES = re.compile(
    r"tmp|te?mp(_?dir)?|(triton|torchinductor|numba|pip|uv|cupy|wandb|miopen_custom)_cache_dir|triton_home"
    r"|torch_extensions_dir|cuda_cache_path|pytorch_kernel_cache_path|mplconfigdir|pythonpycacheprefix"
    r"|hf_xet_cache|neuron_compile_cache_url|(nvme_path|offload_(dir|folder))"
    r"|nccl_(debug|topo_dump|graph_dump)_file|torch_nccl_debug_info_temp_file|wandb_(data|config|artifact)_dir"
)
_RESUMES = re.compile(r"\b(resume|restore|load)\b")
_READS = re.compile(r"\b(pretrained|pre trained|init|initial|base|teacher|ref|from|input|in|source|src)\b")
_WRITES = re.compile(
    r"\b(out(put)?s?(dir|path|file)?|saves?(dir|path)?|log(s|ging)?(dir|file)?|results?|artifacts?|dump|export"
    r"|tensorboard|tb|snapshots?|profil(e|er|ing)|traces?)\b"
    r"|\b(exp|experiments?|runs?|work|job|default root|wandb|summary|summaries) (dir|folder|root)\b"
    r"|\b(workdir|expdir|dirpath)\b"
)
_SETTINGS = re.compile(r"\b(config|conf|cfg|template|schema|script)( file| path)?$")
_CHECKPOINT = re.compile(r"\b(checkpoint|ckpt|chkpt)s?(dir)?\b")
_FOLDER = re.compile(r"(dir|directory|folder|root|dirpath)$")
_INPUTS = re.compile(r"\b(data|datasets?|models?|tokenizer|vocab|config|weights|train|val|valid|eval|test)\b")
_PLACE = re.compile(r"(dir|directory|folder|path|file|location|root|uri|url)$")


@dataclass(frozen=True)
class PathUse:
    """A value that may be a path."""

    name: str  # the flag, key, variable or utility
    text: Text
    folder: str | None  # what a relative path starts from
    use: Use | None = None
    is_variable: bool = False
    is_in_file: bool = False  # a value of a config file
    is_written: bool = False  # by the script itself
    is_after_training: bool = False
    is_fetched_once: bool = False  # by a download that leaves alone what is already there

    @property
    def path(self) -> str | None:
        """The absolute path that it had in the source."""
        value = self.text.value.removeprefix(SCRATCH)
        if value.startswith("/"):
            return normal_path(value)
        is_relative = self.is_written or names_a_place(self.name) or "/" in value
        if self.folder and is_relative and re.match(r"[\w.]", value) and ":" not in value:
            return normal_path(f"{self.folder}/{value}")
        return None

    @property
    def is_moved(self) -> bool:
        return is_within(self.text.value, SCRATCH)

    def __str__(self) -> str:
        return f"{self.name} {shown(self.text.value)}".strip()


def path_uses_in(editor: Editor) -> Iterator[PathUse]:
    training, invocations = receiving_invocations(editor), editor.trace.invocations
    for invocation in training:
        for name, variable in invocation.scope.variables.items():
            is_own = variable.exported and variable.where != BY_OPERATOR
            if is_own and ":/" not in REMOTE.sub("", variable.value):
                yield PathUse(name, variable.text, invocation.scope.folder, use_of(name), is_variable=True)
        for file in config_files(editor, invocation):
            for value in file.strings():
                name = re.sub(r"(\.\d+)+$", "", value.key)  # a list's items go by the list's name
                yield PathUse(name, value, invocation.scope.folder, use_of(name), is_in_file=True)
    last = max((at for at, each in enumerate(invocations) if each is training[-1]), default=len(invocations))
    for index, invocation in enumerate(invocations):
        is_fetched_once = _fetches_once(invocation)
        for path_use in _of_utility(invocation) if is_utility(invocation) else _of_program(invocation):
            yield replace(path_use, is_after_training=index > last, is_fetched_once=is_fetched_once)


def _fetches_once(invocation: Invocation) -> bool:
    words = [word.value for word in invocation.arguments]
    is_a_download = _FETCHES.search(" ".join([base_name(invocation.name or ""), *words[:1]]))
    return bool(is_a_download) and any(map(_KEEPS_EXISTING.fullmatch, words))


def _of_program(invocation: Invocation) -> Iterator[PathUse]:
    folder = invocation.scope.folder
    if invocation.program and not invocation.inline:
        yield PathUse(PROGRAM, invocation.program.text, folder, "input")
    for words in (invocation.launcher_arguments, invocation.arguments):
        named = [*arguments.pairs_in(words), *arguments.flags_in(words)]
        for each in named:
            if each.holder:
                is_flag = each.word.value.lstrip("+").startswith("-")
                name = each.word.value.partition("=")[0] if is_flag else each.name
                quoted = re.match("[\"']?", each.value or "")  # Hydra's own quotes
                text = excerpt(each.holder.text, each.offset + (quoted.end() if quoted else 0))
                yield PathUse(name, text, folder, use_of(each.name))
        taken = {id(word) for each in named for word in (each.word, each.holder)}
        yield from (PathUse("", word.text, folder) for word in words if id(word) not in taken)


def _of_utility(invocation: Invocation) -> Iterator[PathUse]:
    name = base_name(invocation.name or "")
    for index, word in enumerate(invocation.arguments):
        previous = invocation.arguments[index - 1].value if index else ""
        is_target = name in _DOWNLOAD_TO and re.fullmatch(rf"-[a-zA-Z]*{_DOWNLOAD_TO[name]}", previous)
        is_operand = not word.value.startswith("-") and previous != "-m"
        is_last = name in _WRITES_LAST and word is invocation.arguments[-1]
        is_written = is_operand and bool(name in _WRITES_ALL or is_last or is_target)
        yield PathUse(name, word.text, invocation.scope.folder, is_written=is_written)


@lru_cache(maxsize=2**16)  # a plan builds several trials, and each asks of every key in a recipe
def use_of(name: str) -> Use | None:
    """`checkpoint` stands for a name that programs use both for a model to load and for a place to save."""
    key = name.lower().replace("-", "_")
    described = role_of_path(key)
    if described:
        return described
    if _WRITE_CACHES.fullmatch(key.rpartition(".")[2]):
        return "cache"
    words = re.sub(r"[_.]", " ", key.rpartition(".")[2])
    if _RESUMES.search(words):
        return "resume"
    if _SETTINGS.search(words):
        return "input"
    if _WRITES.search(words) and (not _READS.search(words) or re.search(r"\bbase (out|log|res|save)", words)):
        return "output"
    if _READS.search(words):
        return "input"
    if _CHECKPOINT.search(key.replace("_", " ").replace(".", " ")):
        return "output" if _FOLDER.search(words) and "model" not in words else "checkpoint"
    if key.startswith(("output.", "logging.", "logger.", "hydra.run.")) or key == "o":
        return "output"
    return "input" if _INPUTS.search(words) else None


def holds_only_logs(name: str) -> bool:
    return bool(re.search(r"log|tensorboard|tb|profil|trace|wandb|summar", name.lower()))


def names_a_place(name: str) -> bool:
    """Whether the value is a path for sure, unlike that of `--save_steps` or `LOG_LEVEL`."""
    return bool(_PLACE.search(name.lower())) or name.lower() in ("save", "output", "out")


def names_a_file(name: str, path: str) -> bool:
    if _FOLDER.search(name.lower()):
        return False
    return name.lower().endswith("file") or bool(re.search(r"\.[A-Za-z]\w{0,11}$", path))
