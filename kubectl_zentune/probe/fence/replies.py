"""The success that a held request gets. A client retries an error, and dies of an answer that it cannot read.

What a write would have made is named MADE_UP. No server knows it, so reads of it are answered here as well.
"""

from __future__ import annotations

import json
import re
from typing import Any

from kubectl_zentune.probe.protocol import MADE_UP

_XML = f'<Result><UploadId>{MADE_UP}</UploadId><ETag>"{MADE_UP}"</ETag></Result>'


def reply(method: str, address: str, headers: dict[str, str], body: str) -> bytes:
    status, more, kind, text = 200, "", "json", json.dumps(_document(address, body))
    part = re.fullmatch(r"bytes \d+-(\d+)/\*", headers.get("content-range", ""))
    if "x-ms-version" in headers:  # Azure's clients take one status alone
        status = 202 if method == "DELETE" or "action=append" in address else 201 if method == "PUT" else 200
        text = ""
    elif "x-amz-date" in headers or re.search(r"[?&](uploads|uploadId=|delete$)", address):
        kind, text = "xml", _XML
    elif part:  # of an upload to Google's storage, and not the last
        status, more = 308, f"Range: bytes=0-{part[1]}\r\n"
    elif "uploadType=resumable" in address:
        more = f"Location: {address}&upload_id={MADE_UP}\r\n"
    head = f'HTTP/1.1 {status} OK\r\nConnection: close\r\nETag: "{MADE_UP}"\r\n{more}'
    head += f"Content-Type: application/{kind}\r\nContent-Length: {len(text)}\r\n\r\n"
    return (head + ("" if method == "HEAD" else text)).encode("latin-1")


def _document(address: str, body: str) -> dict[str, Any]:
    """One for all JSON APIs, with the keys that MLflow's and the hub's clients look for."""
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
    return {
        **made,
        "ok": True,
        "files": files,
        "run": run,
        "model": run,
        "run_info": made,
        "experiment": made,
    }
