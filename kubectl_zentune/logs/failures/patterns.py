"""The lines that say why a program failed, or that it resumed from a checkpoint."""

import posixpath
import re

from kubectl_zentune.model.events import Failure, Reason

MAX_MESSAGE_LENGTH = 400
READ_ONLY_CURE = "Trials may not write there."

# Every pattern below, and in error_tracker.py, holds one of these. A line with none is never read.
KEYWORDS = (
    b"error", b"exception", b"traceback", b" memory", b"kill", b"exitcode", b"return code", b"watchdog",
    b"aborted", b"_alloc", b"oom when", b"read-only", b"argument", b"option", b"line flag", b"override",
    b"in struct", b"not found", b" fault", b"dumped", b"resum", b"restor", b" checkpoint", b"such file",
    b"space left", b"value for", b"consume arg",
)  # fmt: skip

_EXIT = r"(?:exitcode ?\s*[:=]|return code =) ?"
# The first reason that matches a line names its cause.
_FAILURE_PATTERNS: dict[Reason, tuple[str, ...]] = {
    "shm": (
        r"insufficient shared memory|out of shared memory|\bBus error\b",
        r"(?:/dev/shm|shared memory|</torch_).{0,200}No space left|No space left.{0,40}/dev/shm",
        r"Error while creating shared memory segment|unable to (?:open|allocate) shared memory",
        rf"{_EXIT}-7\b",
    ),
    "oom-gpu": (
        r"(?i:(?:cuda|hip|xpu|npu|mps backend)(?: error:| failure \d*)? ?'?out of memory)",
        r"(?:torch|cuda)\.OutOfMemoryError|CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED|CUDA_ERROR_OUT_OF_MEMORY",
        r"RESOURCE_EXHAUSTED: Out of memory|OOM when allocating tensor|cudaErrorMemoryAllocation",
        r"THCudaCheck FAIL.{0,200}out of memory|ran out of memory, skipping batch",
        r"No available memory for the cache blocks|larger than the available KV cache memory",
        r"number of tokens that can be stored in KV cache|less than desired GPU memory utilization",
    ),
    "oom-cpu": (
        rf"killed by signal: Killed|{_EXIT}-9\b|Signal 9 \(SIGKILL\)|terminated with signal SIGKILL",
        r"(?:^|\d )Killed(?:$|  )|(?:^|[ .])(?:_Array)?MemoryError(?::|$)|std::bad_alloc",
        r"DefaultCPUAllocator: (?:can't allocate|not enough) memory|Cannot allocate memory",
        r"ray\.exceptions\.OutOfMemoryError|killed due to (?:the node running low on memory|memory pressure)",
    ),
    "read-only": (r"[Rr]ead-only file system",),
    "bad-flag": (
        r"error: (?:unrecognized arguments|argument -|ambiguous option|no such option)",
        r"error: the following arguments are required|No such option:? '?-|Invalid value for '-",
        r"Could not override '|Key '[^']{1,200}' is not in struct|Error (?:pars|merg)ing override",
        r"arguments are not used by the HfArgumentParser|Unknown command line flag|Could not consume arg",
        r"Unrecognized options?:|: unrecognized option",
    ),
    "nccl": (
        r"Watchdog caught collective|NCCL (?:error|Error|communicator was aborted)|nccl\w{1,20}Error",
        r"DistBackendError|DistNetworkError|DistStoreError|NCCL watchdog thread terminated",
        r"Error.{0,200}gloo.{0,200}(?:Connection (?:closed|reset)|Timed out)|Rendezvous\w{1,20}Error",
    ),
    "crashed": (
        r"Segmentation fault|\(core dumped\)|Fatal Python error|^(?:\w+\.)*[A-Z]\w+Error: [^\d\s.-]",
        r"can't open file .{1,300}No such file|: command not found$|^\S{0,200}sh: .{1,200}: not found$",
    ),
}
_RULES = {reason: re.compile("|".join(each)) for reason, each in _FAILURE_PATTERNS.items()}
DIGITS_MATTER = re.compile(r"exitcode|return code|SIGKILL")
_PATH = re.compile(r"""['"‘`]([^'"’`\s]*/[^'"’`]*)['"’`]|(?<![\w.])(/[^\s:'",]+)""")  # noqa: RUF001

RESUMED = re.compile(
    r"\b(?:(?:auto-?)?resum(?:ing|ed)|Resume(?= (?:from|checkpoint|training)))\b.{0,60}?"
    r"(?:\bfrom\b|checkpoint|ckpt|\b(?:step|epoch|iteration) \d)"
    r"|Continuing training from checkpoint|Restor(?:ing|ed) (?:all )?states from"
    r"|restored .{0,40}from .{0,20}checkpoint"
    r"|(?:loaded|restored) checkpoint.{0,300}\b(?:epoch|iteration|step|updates)\b",
    re.IGNORECASE,
)
_NOT_RESUMED = re.compile(
    r"\b(?:no|not|cannot|can't|couldn't|unable|failed|without|if|will|would|to resume|scratch|none|false|"
    r"download\w*|pre-?trained|skip\w*)\b(?![/_.-])|(?:iteration|step) +0\b(?!\d)|^\++ |\s--\w|"
    r"resume from\w* ?[:=]|resume[ _]\w+ ?=",
    re.IGNORECASE,
)


def cause_of(line: str) -> Reason | None:
    return next((reason for reason, pattern in _RULES.items() if pattern.search(line)), None)


def is_resume(line: str) -> bool:
    return bool(RESUMED.search(line)) and not _NOT_RESUMED.search(line.partition(", will skip")[0])


def shortened(line: str) -> str:
    line = line.strip()
    return line if len(line) <= MAX_MESSAGE_LENGTH else line[: MAX_MESSAGE_LENGTH - 3] + "..."


def failure(reason: Reason, line: str) -> Failure:
    if reason != "read-only":
        return Failure(reason, shortened(line))
    paths = [quoted or bare for quoted, bare in _PATH.findall(line)]
    path = paths[-1] if paths else "PATH"
    # A folder cannot be mounted in a file's place.
    is_file = bool(posixpath.splitext(path)[1])
    folder = (posixpath.dirname(path) or "PATH") if is_file else f"{path} (if that is a file, its folder)"
    cure = f"{READ_ONLY_CURE} Pass --scratch {folder}, or --writable VOLUME."
    return Failure(reason, f"{shortened(line).rstrip('.')}. {cure}")
