"""Clients that speak to the network from another language, held at their Python entry points."""

from __future__ import annotations

import functools
import gc
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from kubectl_zentune.probe.fence import gate

_ARROW_REMOTES = ("s3", "gcs", "abfs", "hdfs")
_ARROW_CHANGES = ("create_dir", "delete_dir", "delete_dir_contents", "delete_file", "move", "copy_file")
_WANDB_CHANGES = (
    r'(create|delete|update|upload|upsert|add|remove|stop|link|mark)_|.*query: "(\s|\\n)*mutation'
)


def _hold(
    holder: Any, name: str, place: Callable[..., Any], instead: Callable[[], Any] | None = None
) -> None:
    """`place` gets a call's arguments, and gives the remote address that it would change, if any."""
    original = getattr(holder, name, None)
    if original is None:
        return  # in this version

    @functools.wraps(original)
    def held(*args: Any, **kwargs: Any) -> Any:
        address = place(*args, **kwargs)
        if not (address and gate.holds("DELETE" if "delete" in name else "PUT", address)):
            return original(*args, **kwargs)
        if instead is None:
            raise PermissionError("A trial of kubectl zentune may not write there.")
        return instead()

    try:
        setattr(holder, name, held)
    except TypeError:  # an extension's class, whose dictionary is behind a read-only view
        gc.get_referents(vars(holder))[0][name] = held
        sys._clear_type_cache()


def _in_arrow(system: Any, path: Any = "", *_args: Any, **kwargs: Any) -> str | None:
    if system.type_name == "subtree":
        return _in_arrow(system.base_fs, f"{system.base_path}{path}")
    return f"{system.type_name}://{kwargs.get('src', path)}" if system.type_name in _ARROW_REMOTES else None


def fence_arrow(module: Any) -> None:
    for name in _ARROW_CHANGES:
        _hold(module.FileSystem, name, _in_arrow, lambda: None)
    for name in ("open_output_stream", "open_append_stream"):
        _hold(module.FileSystem, name, _in_arrow, sys.modules["pyarrow.lib"].MockOutputStream)
    for name in ("_copy_files", "_copy_files_selector"):
        _hold(module, name, lambda _source, _from, *target: _in_arrow(*target), lambda: None)


def fence_arrow_datasets(module: Any) -> None:
    def place(_data: Any, folder: str, _names: str, system: Any, *_rest: Any) -> str | None:
        return _in_arrow(system, folder)

    _hold(module, "_filesystemdataset_write", place, lambda: None)


def fence_hub_uploads(module: Any) -> None:
    """Xet and hf_transfer. The hub's client comes here only by ways that `replies` does not close."""

    def place(*args: Any, **kwargs: Any) -> str:
        found = re.search(
            r"https?://[^\s'\"]+", str([each for each in (*args, kwargs) if type(each) is not list])
        )
        return found[0] if found else os.environ.get("HF_ENDPOINT", "https://huggingface.co")

    for name in ("upload_files", "upload_bytes", "multipart_upload"):
        _hold(module, name, place)
    _hold(getattr(module, "XetSession", None), "new_upload_commit", place)


def fence_boto3(module: Any) -> None:
    module._should_use_crt = lambda _config: False  # its transfers then go through Python


def fence_crt(module: Any) -> None:
    def place(_client: Any, request: Any, **_kwargs: Any) -> str | None:
        is_read = request.method in ("GET", "HEAD")
        return None if is_read else f"https://{request.headers.get('host')}{request.path}"

    _hold(module.S3Client, "make_request", place)


def fence_s3_connector(module: Any) -> None:
    for name in ("put_object", "delete_object"):
        _hold(module.S3Client, name, lambda _client, bucket, key, *_args, **_kwargs: f"s3://{bucket}/{key}")


def fence_google_folders(module: Any) -> None:
    """gcsfs turns to gRPC by itself, in a bucket that has real folders."""

    def place(*args: Any, **kwargs: Any) -> str:
        found = re.search(r"/buckets/([\w.-]+)", f"{args}{kwargs}")
        return f"gs://{found[1] if found else ''}"

    for name in ("create_folder", "rename_folder", "delete_folder", "delete_folder_recursive"):
        _hold(module.StorageControlAsyncClient, name, place)
        _hold(module.StorageControlClient, name, place)


def fence_google_appends(module: Any) -> None:
    """So it does in a zonal bucket, for every write."""
    _hold(module.AsyncAppendableObjectWriter, "open", lambda self, *_, **__: f"gs://{self.bucket_name}")


def fence_tensorstore(module: Any) -> None:
    def place(store: Any, *_args: Any, **_kwargs: Any) -> str | None:
        """By its spec, since the bucket may lie below other drivers."""
        text = str(store.spec() if hasattr(store, "spec") else store)
        found = re.search(r"""(?:["']bucket["']: ["']|(?:gs|s3)://)([\w.-]+)""", text)
        return found and f"{'s3' if re.search(r'.s3[^a-z]', text) else 'gs'}://{found[1]}"

    def opened(spec: Any, **kwargs: Any) -> str | None:
        makes = re.search(r"(create|delete_existing)['\"]: [Tt]rue", f"{spec}{kwargs}")
        return place(f"{spec}{kwargs.get('kvstore')}") if makes else None

    _hold(module, "open", opened)
    for name in ("write", "__setitem__", "__delitem__", "delete_range", "resize"):
        _hold(module.KvStore, name, place)
        _hold(module.TensorStore, name, place)


def _wandb_server() -> str:
    return os.environ.get("WANDB_BASE_URL", "https://api.wandb.ai")


def fence_wandb(module: Any) -> None:
    """Its core is a program of its own, which a disabled run never starts."""
    original = module.init

    @functools.wraps(original)
    def init(*args: Any, **kwargs: Any) -> Any:
        mode = kwargs.get("mode") or os.environ.get("WANDB_MODE")
        is_off = mode == "disabled" and "settings" not in kwargs
        if not gate.may_write(_wandb_server()):
            if not is_off:
                gate.report("POST", f"{_wandb_server()}/graphql")
            kwargs["mode"] = "disabled"
        return original(*args, **kwargs)

    module.init = init


def fence_wandb_api(module: Any) -> None:
    def place(api: Any, request: Any, *_args: Any, **_kwargs: Any) -> str | None:
        return f"{api.base_url}/graphql" if re.match(_WANDB_CHANGES, str(request), re.DOTALL) else None

    _hold(module.ServiceApi, "send_api_request", place)


def fence_uvloop(module: Any) -> None:
    """Its sockets are libuv's, so programs get asyncio's own loop in its place."""
    module.Loop = sys.modules["asyncio"].SelectorEventLoop
