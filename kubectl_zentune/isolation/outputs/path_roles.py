"""Tells from a flag's, a key's or a variable's name what a program does at the path that it holds."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal

from kubectl_zentune.frameworks.table import role_of_path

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
