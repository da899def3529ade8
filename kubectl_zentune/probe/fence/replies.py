"""The success that a held request gets. A client retries an error, and dies of an answer that it cannot read.

What a write would have made is named MADE_UP. No server knows it, so reads of it are answered here as well.
"""

from __future__ import annotations

import json
import re
from typing import Any

from kubectl_zentune.probe.protocol import MADE_UP

_XML = f'<Result><UploadId>{MADE_UP}</UploadId><ETag>"{MADE_UP}"</ETag></Result>'
_DELETED = f"--{MADE_UP}\nContent-Type: application/http\n\nHTTP/1.1 204 OK\nContent-Length: 0\n\n\n"


def reply(method: str, address: str, headers: dict[str, str], body: str) -> bytes:
    status, more, kind, text = 200, "", "application/json", json.dumps(_document(address, headers, body))
    part = re.fullmatch(r"bytes \d+-(\d+)/\*", headers.get("content-range", ""))
    if "x-ms-version" in headers:  # Azure's clients take one status alone
        is_copy = "x-ms-copy-source" in headers and "x-ms-blob-type" not in headers and "comp=" not in address
        is_made = method == "PUT" and not re.search("comp=(metadata|properties|tier)", address)
        is_begun = method == "DELETE" or is_copy or "action=append" in address
        status, text = 202 if is_begun else 201 if is_made else 200, ""
    elif "x-amz-date" in headers or re.search(r"[?&](uploads|uploadId=|delete$)", address):
        kind, text = "application/xml", _XML
    elif address.endswith("/batch/storage/v1"):  # Google's way to delete several
        kind = f"multipart/mixed; boundary={MADE_UP}"
        text = _DELETED * body.count("\nDELETE ") + f"--{MADE_UP}--"
    elif part:  # of an upload to Google's storage, and not the last
        status, more = 308, f"Range: bytes=0-{part[1]}\r\n"
    elif "uploadType=resumable" in address:
        more = f"Location: {address}&upload_id={MADE_UP}\r\n"
    head = f'HTTP/1.1 {status} OK\r\nConnection: close\r\nETag: "{MADE_UP}"\r\n{more}'
    head += f"Content-Type: {kind}\r\nContent-Length: {len(text)}\r\n\r\n"
    return (head + ("" if method == "HEAD" else text)).encode("latin-1")


def _document(address: str, headers: dict[str, str], body: str) -> dict[str, Any]:
    """One for all JSON APIs, with the keys that MLflow's, the hub's and Google's clients look for."""
    try:
        asked = dict(json.loads(body))
    except (ValueError, TypeError):
        asked = {}
    site = "/".join(address.split("/")[:3])
    repository = f"{site}/{asked.get('organization') or MADE_UP}/{asked.get('name') or MADE_UP}"
    names = dict.fromkeys(("id", "name", "sha", "run_id", "run_uuid", "model_id", "commitOid"), MADE_UP)
    made = {**names, "experiment_id": asked.get("experiment_id", MADE_UP), "lifecycle_stage": "active"}
    made.update(artifact_uri=f"{site}/api/2.0/mlflow-artifacts/artifacts/{MADE_UP}", url=repository)
    made.update(commitUrl=f"{repository}/commit/0", pullRequestUrl=f"{repository}/discussions/0")
    # The hub's client uploads no file that it is told to ignore, and so never turns to Xet.
    paths = re.findall(r'"path": ?("(?:[^"\\]|\\.)*")', body) if "/preupload/" in address else []
    files = [{"path": json.loads(path), "uploadMode": "regular", "shouldIgnore": True} for path in paths]
    run = {"info": made}
    checksum = headers.get("x-goog-hash", "").partition("=")[2]  # the client compares it with its own
    return {
        **made,
        **dict.fromkeys(("crc32c", "md5Hash"), checksum),
        **dict.fromkeys(("totalBytesRewritten", "objectSize"), 0),
        "done": True,
        "resource": made,
        "ok": True,
        "files": files,
        "run": run,
        "model": run,
        "run_info": made,
        "experiment": made,
    }
