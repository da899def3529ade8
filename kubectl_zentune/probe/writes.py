"""What changes something elsewhere: which requests, and which command lines. The host asks this too."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

SAFE_METHODS = ("GET", "HEAD", "OPTIONS", "CONNECT", "PROPFIND")
UNKNOWN = "\ue000\ue001"  # what the host's reader of scripts puts for text that only a run can tell
_PORTS = {"http": 80, "https": 443}

# Reads that are sent as POSTs: logins, look-ups, and questions to a model. A bucket's key may end alike, but
# a POST to a key has a query.
_READING_PATH = (
    r"[^?]*([/:](token|login|generate(Access|Id)Token|sign(Blob|Jwt)|validate-yaml|git-upload-pack|_?search"
    r"|get-latest-versions|completions|embeddings|embed|generate(Content)?|score|rerank|classify|predict"
    r"|infer|invocations|(de)?tokenize|v1/messages|v1/responses)/?(\?(api-version|key|alt)=[^&]*)?$"
    r"|/api/\w+/[^?]+/paths-info/|\?select&)"
)
_READING_FORM = r"(\S*&)?(grant_type=|Action=(AssumeRole|Get|List|Describe))"  # OAuth's, and AWS's
_READING_TARGET = r"[\w.]+\.(Get|BatchGet|List|Describe|Query|Scan|Decrypt)"  # of AWS's other APIs
_READING_BY_PATH = {
    "/graphql": r'"query": ?"(\s|\\n)*(query\b|\{)',
    "/objects/batch": r'"operation": ?"download"',  # Git LFS
}

_VERBS = {
    **dict.fromkeys(("hf", "huggingface-cli"), r"upload\S*|repo(-files)? delete"),
    **dict.fromkeys(("git-lfs", "docker", "podman", "oras"), "push"),
    "git": r"((lfs|subtree) )?push",
    "gh": r"release (upload|create)",
    "kubectl": r"apply|create|delete|patch|replace|scale",
    "wandb": r"sync|artifact put",
    "az": r"storage (blob|file) (upload|delete|sync)\S*",
    "aws": r"s3api (put|delete|copy)-\S+",
}
_TO_BUCKETS = ("aws", "gsutil", "gcloud", "s5cmd", "s3cmd", "azcopy", "ossutil")
_TO_HOSTS = ("rsync", "scp")  # these have no verb
_COPIES = ("cp", "copy", "copyto", "sync", "rsync", "put", "mirror")
_REMOVES = ("mv", "move", "moveto", "rm", "rb", "del", "delete", "deletefile", "remove", "purge")
_STREAMS = ("pipe", "rcat")  # from standard input
_SENDING = (
    r"(?:-[fgiknqsvGJLNOS#]*([XTdF])|--(request|method|upload-file|(?:data|form|json|post)[\w-]*)=?)(.*)"
)


def is_read(method: str, address: str, body: str, aws_target: str = "") -> bool:
    if method != "POST":
        return method in SAFE_METHODS or address.endswith("/latest/api/token")  # EC2's login is a PUT
    if (
        re.match(_READING_PATH, address)
        or re.match(_READING_FORM, body)
        or re.match(_READING_TARGET, aws_target)
    ):
        return True
    path = address.partition("?")[0]
    return any(path.endswith(end) and re.search(each, body) for end, each in _READING_BY_PATH.items())


def host_and_port(address: str) -> tuple[str, int | None]:
    """A bucket's name counts as a host. `address` may also be scp's `user@host:path`."""
    try:
        parts = urlsplit(address if "://" in address else "//" + address.partition(":")[0])
        return parts.hostname or "", parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        return "", None


def is_allowed(address: str, allowed: Iterable[str]) -> bool:
    host, port = host_and_port(address)
    patterns = (re.escape(re.sub(r"[][]", "", each.lower())).replace(r"\*", ".*") for each in allowed)
    return any(re.fullmatch(each, host) or re.fullmatch(each, f"{host}:{port}") for each in patterns)


def without_secrets(address: str) -> str:
    return re.sub(r"[?#].*|[^/]*@(?=[^/]*(/|$))", "", address)


def write_by(tool: str, words: Sequence[str]) -> tuple[str, str] | None:
    """The method and the address of what a command changes. Its verb stands for an address that it hides."""
    if tool in ("curl", "wget"):
        return _request_by(tool, words)
    # Each with whether it is sure to be an operand, and not an option's value.
    operands = [
        (word, not before.startswith("-") or "=" in before or before == "-")
        for before, word in zip(["", *words], words)
        if (word == "-" or not word.startswith("-")) and before != "--endpoint-url"
    ]
    for index, (_, is_sure) in enumerate(operands if tool in _VERBS else ()):
        # Options may stand before a verb and between its words, as in `git -C dir push`.
        first, *rest = operands[index:]
        for others in (rest, [each for each in rest if each[1]]):
            verb = re.match(f"(?:{_VERBS[tool]})(?= |$)", " ".join(word for word, _ in (first, *others)))
            if verb:
                return "POST", f"{tool} {verb[0]}"
        if is_sure:
            break
    return _copy_by(tool, operands) if tool in (*_TO_BUCKETS, *_TO_HOSTS, "rclone", "mc") else None


def _request_by(tool: str, words: Sequence[str]) -> tuple[str, str] | None:
    method, content = "GET", ""
    for word, after in zip(words, [*words[1:], ""]):
        option = re.fullmatch(_SENDING, word, re.DOTALL) if tool == "curl" or word[:2] == "--" else None
        if option and (option[1] or option[2]) in ("X", "request", "method"):
            method = (option[3] or after).upper()
        elif option:
            content += f"&{option[3] or after}"
            if method == "GET" and not {"-G", "--get"} & set(words):
                method = "PUT" if (option[1] or option[2]) in ("T", "upload-file") else "POST"
    operands = [word for before, word in zip(["", *words], words) if before not in ("-x", "--proxy", "-e")]
    addresses = [word for word in operands if re.match(r"\w+://|[\w.-]+:\d+(/|$)", word)] or [tool]
    address = addresses[-1] if "://" in addresses[-1] or addresses == [tool] else f"http://{addresses[-1]}"
    return None if is_read(method, address, content) else (method, address)


def _copy_by(tool: str, operands: list[tuple[str, bool]]) -> tuple[str, str] | None:
    verb = next((word for word, _ in operands if word in (*_COPIES, *_REMOVES, *_STREAMS)), "")
    if tool not in _TO_HOSTS:
        operands = operands[[word for word, _ in operands].index(verb) + 1 :] if verb else []
    local = ("/", ".", "~", *UNKNOWN)
    places = [at for at, (word, is_sure) in enumerate(operands) if is_sure or word.startswith(local)]
    for index, (word, _) in enumerate(operands):
        is_target = bool(places and places[0] < index) or (index > 0 and not (places and places[-1] > index))
        is_alias = tool == "mc" and re.match(r"[\w-]+/", word) and not os.path.isdir(word.partition("/")[0])
        is_elsewhere = is_alias or re.match(rf"[\w@.{UNKNOWN}-]*:", word)
        if is_elsewhere and (is_target or verb in (*_REMOVES, *_STREAMS)):
            return "PUT" if is_target or verb in _STREAMS else "DELETE", word
    # A tool that needs a bucket at one end, with a local folder at the other.
    ends = [operands[index][0] for index in places]
    if tool in _TO_BUCKETS and ends and ends[0].startswith(("/", ".")) and ends[-1][:1] in UNKNOWN:
        return "PUT", ends[-1]
    return None
