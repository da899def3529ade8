"""What a failed request means, and how long to keep trying it."""

import json
import random
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from kubectl_zentune.model.errors import ClusterError, InputError

T = TypeVar("T")

LONGEST_PAUSE = 3.0  # the most by which an outage is lengthened
DENIAL_SECONDS = 8.0  # a restarting API server refuses everyone until it has read its roles
LOGIN_HINT = "Log in to the cluster again, and check that `kubectl get pods` works."
_RBAC_HINT = (
    "Check -n and --context, or ask for this right. examples/role-tune.yaml lists all that is needed."
)
_RBAC_DENIAL = re.compile(r'cannot \w+ (resource|path) "')


class LoginError(ClusterError):
    """No credential could be had, so no request was sent."""


class UntrustedError(ClusterError):
    """The server's certificate is not one that the kubeconfig trusts."""


class UnusableError(ClusterError, InputError):
    """The cluster's fault was found before anything was created, so it counts as bad input."""


class NotServedError(UnusableError):
    """The cluster does not know this type of object."""


class BusyError(ClusterError):
    """A 429 or 5xx reply."""

    retry_after = 0.0


class CancelledError(Exception):
    """The caller stopped waiting."""


@contextmanager
def before_any_trial() -> Iterator[None]:
    try:
        yield
    except UnusableError:
        raise
    except ClusterError as error:
        raise UnusableError(error.message, error.hint, error.status) from error


def is_outage(error: ClusterError) -> bool:
    """Whether the same request may succeed later with no change to it."""
    return error.status == 0 or isinstance(error, BusyError)


def is_denial(error: ClusterError) -> bool:
    """Whether the user lacks a login or a right. A 403 may also come from admission or a quota."""
    return error.status == 401 or (error.status == 403 and bool(_RBAC_DENIAL.search(error.message)))


def refusal(status: int, body: str, retry_after: str | None) -> ClusterError:
    """The error for an HTTP reply, in the server's own words."""
    try:
        words = str(json.loads(body)["message"])
    except (ValueError, KeyError, TypeError):
        words = " ".join(re.sub(r"<[^>]*>", " ", body).split())[:300] or f"HTTP {status}"
    if status == 429 or status >= 500:
        busy = BusyError(f"The API server answered {status}: {words}", "Try again in a moment.", status)
        busy.retry_after = min(float(retry_after), 60.0) if retry_after and retry_after.isdecimal() else 0.0
        return busy
    if status == 401:
        return ClusterError(f"The API server did not accept your credentials: {words}", LOGIN_HINT, status)
    if status == 403 and _RBAC_DENIAL.search(words):
        return ClusterError(words, _RBAC_HINT, status)
    return ClusterError(words, status=status)


def as_object(data: bytes, server: str) -> dict[str, Any]:
    with suppress(ValueError):
        found = json.loads(data)
        if isinstance(found, dict):
            return found
    raise ClusterError(
        f"{server} does not answer as a Kubernetes API server.", "Check --server and --context."
    )


class Backoff:
    """Paces the attempts at one thing: an outage is waited out, and a denial only briefly."""

    def __init__(self) -> None:
        self._attempts = 0
        self._denied_since: float | None = None

    def reset(self) -> None:
        self._attempts, self._denied_since = 0, None

    def pause(self, error: ClusterError | None = None) -> float:
        """Seconds until the next attempt. The first is at once, since a pooled connection may be stale."""
        self._attempts += 1
        step = 0.0 if self._attempts == 1 else min(0.05 * 2.0 ** min(self._attempts, 10), LONGEST_PAUSE)
        return max(step * random.uniform(0.7, 1.0), error.retry_after if isinstance(error, BusyError) else 0)

    def should_retry(self, error: ClusterError) -> bool:
        if not is_denial(error):
            self._denied_since = None
            return is_outage(error)
        self._denied_since = self._denied_since or time.monotonic()
        return time.monotonic() - self._denied_since < DENIAL_SECONDS


def retry_until_answered(
    call: Callable[[], T], cancel: threading.Event, on_fault: Callable[[ClusterError], None] | None = None
) -> T:
    """Call until the cluster gives a real answer. Raises CancelledError once `cancel` is set."""
    backoff = Backoff()
    while True:
        try:
            return call()
        except ClusterError as error:
            if not backoff.should_retry(error):
                raise
            if on_fault:
                on_fault(error)
            if cancel.wait(backoff.pause(error)):
                raise CancelledError from error
